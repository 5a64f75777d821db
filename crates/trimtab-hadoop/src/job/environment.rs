//! The variables that Hadoop gives a program.

use std::ffi::OsString;
use std::path::Path;

use trimtab::classic::Task;
use trimtab_io::Split;

use super::Spec;
use crate::paths::uri;

/// Linux starts no program with a longer variable.
const LONGEST: usize = (128 << 10) - 2;

/// Such as `1799064708_0001_m_000003`.
pub(super) fn task_id(spec: &Spec, task: &Task, is_map: bool) -> String {
    format!("{}_{}_{:06}", spec.id, if is_map { 'm' } else { 'r' }, task.index())
}

/// In rising order of precedence. `split` is a map task's first.
pub(super) fn of(
    spec: &Spec,
    task: &Task,
    split: Option<&Split>,
    [folder, temporary]: [&Path; 2],
) -> Vec<(OsString, OsString)> {
    let (properties, is_map) = (&spec.arguments.properties, split.is_some());
    let mut all: Vec<(String, String)> = Vec::new();
    let own = properties.get(if is_map { "mapreduce.map.env" } else { "mapreduce.reduce.env" });
    let list = own.or(properties.get("mapred.child.env")).unwrap_or_default();
    let listed = list.split(',').filter_map(|setting| setting.split_once('='));
    all.extend(listed.map(|(name, value)| (name.trim().into(), expanded(value))));

    let limit = properties.number("stream.jobconf.truncate.limit").ok().flatten();
    for (name, value) in properties.iter() {
        let name = name.replace(|char: char| !char.is_ascii_alphanumeric(), "_");
        let value: String = value.chars().take(limit.unwrap_or(usize::MAX)).collect();
        all.extend((name.len() + value.len() <= LONGEST).then_some((name, value)));
    }

    let id = task_id(spec, task, is_map);
    let mut per_task = vec![
        ("job_id", "mapred_job_id", format!("job_{}", spec.id)),
        ("job_maps", "mapred_map_tasks", task.map_tasks().to_string()),
        ("task_id", "mapred_tip_id", format!("task_{id}")),
        ("task_attempt_id", "mapred_task_id", format!("attempt_{id}_{}", task.attempt())),
        ("task_partition", "mapred_task_partition", task.index().to_string()),
        ("task_ismap", "mapred_task_is_map", is_map.to_string()),
        (
            "task_output_dir",
            "mapred_work_output_dir",
            uri(task.output_folder(), &spec.launch_folder),
        ),
    ];
    if let Some(split) = split {
        per_task.extend([
            ("map_input_file", "map_input_file", uri(split.name().as_ref(), &spec.launch_folder)),
            ("map_input_start", "map_input_start", split.bytes().start.to_string()),
            ("map_input_length", "map_input_length", split.size().to_string()),
        ]);
    }
    for (new, old, value) in per_task {
        all.extend([(format!("mapreduce_{new}"), value.clone()), (old.into(), value)]);
    }
    all.extend(spec.arguments.environment.iter().cloned());
    let texts = all.into_iter().map(|(name, value)| (name.into(), value.into()));
    texts.chain([("PWD".into(), folder.into()), ("TMPDIR".into(), temporary.into())]).collect()
}

/// YARN fills in `$NAME`, as in `PATH=$PATH:/opt/bin`.
fn expanded(value: &str) -> String {
    let mut pieces = value.split('$');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let end = piece.find(|char: char| !char.is_ascii_alphanumeric() && char != '_');
        let (name, rest) = match piece.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
            Some(braced) => braced,
            None => piece.split_at(end.unwrap_or(piece.len())),
        };
        text + &std::env::var(name).unwrap_or_default() + rest
    })
}
