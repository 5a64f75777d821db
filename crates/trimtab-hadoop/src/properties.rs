//! A job's properties, under their present names.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use trimtab::Result;

use crate::arguments::pair;
use crate::usage;

/// Each old name that matters here or to a program, and what follows `mapreduce.` in the new one.
const RENAMED: &[(&str, &str)] = &[
    ("mapred.reduce.tasks", "job.reduces"),
    ("mapred.map.tasks", "job.maps"),
    ("mapred.job.name", "job.name"),
    ("mapred.job.queue.name", "job.queuename"),
    ("mapred.job.priority", "job.priority"),
    ("mapred.output.key.comparator.class", "job.output.key.comparator.class"),
    ("mapred.output.value.groupfn.class", "job.output.group.comparator.class"),
    ("mapred.text.key.comparator.options", "partition.keycomparator.options"),
    ("mapred.text.key.partitioner.options", "partition.keypartitioner.options"),
    ("map.output.key.field.separator", "map.output.key.field.separator"),
    ("mapred.textoutputformat.separator", "output.textoutputformat.separator"),
    ("mapred.output.compress", "output.fileoutputformat.compress"),
    ("mapred.output.compression.codec", "output.fileoutputformat.compress.codec"),
    ("mapred.output.compression.type", "output.fileoutputformat.compress.type"),
    ("mapred.compress.map.output", "map.output.compress"),
    ("mapred.input.dir.recursive", "input.fileinputformat.input.dir.recursive"),
    ("mapred.input.pathFilter.class", "input.pathFilter.class"),
    ("mapred.min.split.size", "input.fileinputformat.split.minsize"),
    ("mapred.max.split.size", "input.fileinputformat.split.maxsize"),
    ("mapred.line.input.format.linespermap", "input.lineinputformat.linespermap"),
    ("key.value.separator.in.input.line", "input.keyvaluelinerecordreader.key.value.separator"),
    ("mapred.task.timeout", "task.timeout"),
    ("mapred.map.max.attempts", "map.maxattempts"),
    ("mapred.reduce.max.attempts", "reduce.maxattempts"),
    ("mapred.map.tasks.speculative.execution", "map.speculative"),
    ("mapred.reduce.tasks.speculative.execution", "reduce.speculative"),
    ("mapred.job.map.memory.mb", "map.memory.mb"),
    ("mapred.job.reduce.memory.mb", "reduce.memory.mb"),
    ("mapred.map.child.env", "map.env"),
    ("mapred.reduce.child.env", "reduce.env"),
    ("mapred.cache.files", "job.cache.files"),
    ("mapred.cache.archives", "job.cache.archives"),
];

/// Those that trimtab reads, apart from lists of variables or of URLs. Any other may hold a secret,
/// whatever its name, so its value is not shown.
const SHOWN: &str = "
    dfs.blocksize dfs.replication fs.permissions.umask-mode num.key.fields.for.partition
    mapred.combiner.class mapred.mapper.class mapred.partitioner.class mapred.reducer.class
    mapreduce.input.fileinputformat.input.dir.recursive
    mapreduce.input.fileinputformat.split.maxsize mapreduce.input.fileinputformat.split.minsize
    mapreduce.input.keyvaluelinerecordreader.key.value.separator
    mapreduce.input.lineinputformat.linespermap mapreduce.job.maps mapreduce.job.reduces
    mapreduce.job.output.group.comparator.class mapreduce.job.output.key.comparator.class
    mapreduce.job.partitioner.class mapreduce.map.maxattempts mapreduce.reduce.maxattempts
    mapreduce.map.output.key.field.separator mapreduce.output.fileoutputformat.compress
    mapreduce.output.fileoutputformat.compress.codec mapreduce.output.textoutputformat.separator
    mapreduce.partition.keycomparator.options mapreduce.partition.keypartitioner.options
    mapreduce.task.timeout stream.jobconf.truncate.limit stream.non.zero.exit.is.failure
    stream.map.input stream.map.input.field.separator stream.map.input.ignoreKey
    stream.map.output stream.map.output.field.separator stream.num.map.output.key.fields
    stream.reduce.input stream.reduce.input.field.separator stream.stderr.reporter.prefix
    stream.reduce.output stream.reduce.output.field.separator stream.num.reduce.output.key.fields
    textinputformat.record.delimiter trimtab.balance";

/// An empty value is kept, since it hides what a file has set, but it counts as none.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Properties(BTreeMap<String, String>);

impl Properties {
    pub fn set(&mut self, name: &str, value: &str) {
        let name = match RENAMED.iter().find(|(old, _)| *old == name) {
            Some((_, new)) => format!("mapreduce.{new}"),
            None if name == "fs.default.name" => "fs.defaultFS".into(),
            None => name.into(),
        };
        self.0.insert(name, value.into());
    }

    /// Takes `NAME=VALUE`.
    pub fn assign(&mut self, setting: &str) -> Result<()> {
        pair(setting, "a property").map(|(name, value)| self.set(&name, &value))
    }

    pub fn set_default(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.set(name, value);
        }
    }

    /// Takes those of one of Hadoop's XML files.
    pub fn read(&mut self, path: &str) -> Result<()> {
        let found = trimtab_io::hdfs::properties_in(path.trim_start_matches("file:").as_ref());
        let found = found.or_else(|why| usage(format!("cannot read -conf {why}")))?;
        BTreeMap::from_iter(found).iter().for_each(|(name, value)| self.set(name, value));
        Ok(())
    }

    pub fn fall_back_on(&mut self, mut defaults: Properties) {
        defaults.0.append(&mut self.0);
        *self = defaults;
    }

    /// Lays them over Hadoop's configuration, for the rest of this process.
    pub fn apply_to_file_systems(&self) -> Result<()> {
        trimtab_io::hdfs::override_settings(self.iter()).or_else(|why| usage(why.to_string()))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.0.iter().map(|(name, value)| (&name[..], &value[..]));
        all.filter(|(_, value)| !value.is_empty())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A tab by default.
    pub fn separator(&self, name: &str) -> Vec<u8> {
        self.get(name).unwrap_or("\t").into()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        value.trim().parse().map(Some).or_else(|_| {
            usage(format!("{name} is {value:?}, which is not a whole number in its range"))
        })
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let parsed = value.trim().to_ascii_lowercase().parse();
        parsed.map(Some).or_else(|_| usage(format!("{name} is {value:?}, and not true or false")))
    }

    /// A line for each.
    pub fn shown(&self) -> String {
        let line = |(name, value): (&str, &str)| {
            format!("\n\t{name}={}", if is_shown(name) { value } else { "(hidden)" })
        };
        self.iter().map(line).collect()
    }

    pub fn may_hold_a_secret(&self) -> bool {
        self.iter().any(|(name, _)| !is_shown(name))
    }
}

fn is_shown(name: &str) -> bool {
    SHOWN.split_whitespace().any(|shown| shown == name)
}
