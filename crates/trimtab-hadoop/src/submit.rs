//! The coordinator's part of a Streaming job: from its words to its exit code.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use trimtab::console::{self, Flags};
use trimtab::{Error, Jobs, Result};
use trimtab_io::Scratch;
use trimtab_io::hbase::is_table;

use crate::arguments::{Arguments, HELP};
use crate::flags::{self, Words};
use crate::input::at_commas;
use crate::job::{Spec, find_program, words};
use crate::log::{self, JobLog};
use crate::paths::{Paths, uri};
use crate::settings::{BALANCE, Settings};
use crate::{JOB, shipping, usage};

/// Hadoop tries a task four times.
const RETRIES: u32 = 3;

/// `jar` is what `hadoop jar` was given. It is never opened.
pub(crate) fn run(jobs: &Jobs, mut words: Words, jar: Option<&str>) -> Result<ExitCode> {
    let parsed = Arguments::parse(&mut words);
    // Another program's `-input` and `-output` must not pass for a job that copies its input.
    let has_programs = |given: &Option<Arguments>| {
        given.as_ref().is_none_or(|given| given.mapper.is_some() || given.reducer.is_some())
    };
    if let Some(jar) = jar.filter(|jar| !jar.contains("streaming"))
        && !parsed.as_ref().is_ok_and(has_programs)
    {
        let more = parsed.err().map(|error| format!(" ({error})")).unwrap_or_default();
        return usage(format!("{jar} is not Streaming's jar, and trimtab runs no Java{more}"));
    }
    let Some(mut arguments) = parsed? else {
        return Ok(log::print(&format!("{HELP}\n\n{}", flags::help().trim_end())));
    };
    for command in [&mut arguments.mapper, &mut arguments.combiner, &mut arguments.reducer] {
        let renamed = command.as_ref().and_then(|c| shipping::by_shipped_name(c, &arguments.named));
        *command = renamed.or(command.take());
    }
    let settings = Settings::new(&arguments)?;
    let flags = job_flags(&words, &settings)?;
    let is_public = arguments.environment.is_empty() && !arguments.properties.may_hold_a_secret();
    let (spec, scratch) = prepare(arguments, &settings, &flags)?;
    if spec.arguments.is_verbose {
        log::log("INFO", "trimtab", &format!("Properties:{}", spec.arguments.properties.shown()));
    }
    let json = serde_json::to_string(&spec).or_else(|error| usage(error.to_string()))?;
    let mut log = JobLog::new(&spec.id, flags.quiet);
    let progress = &mut log;
    let result = console::supervise(jobs.clone(), JOB, vec![json.into()], &flags, move |now| {
        // Owned here, so that it is removed even if a signal ends the process.
        let _ = &scratch;
        progress.progress(now);
    });
    Ok(match result {
        Ok(summary) if flags.job.rerun.is_some() => {
            summary.warnings.iter().for_each(|warning| log::log("WARN", "trimtab", warning));
            ExitCode::SUCCESS
        }
        Ok(summary) => log.success(summary, spec.arguments.output.as_deref().unwrap_or("-")),
        Err(error) => {
            let code = log.failure(&error);
            let advice = console::rerun_advice(&error, &flags, is_public);
            advice.inspect(|advice| log::log("INFO", "trimtab", advice));
            code
        }
    })
}

fn job_flags(words: &Words, settings: &Settings) -> Result<Flags> {
    let mut flags = words.flags()?;
    let unfit = ["--plan", "--balance", "--check-contract"];
    if let Some(flag) = unfit.iter().find(|flag| words.has_flag(flag)) {
        return usage(format!("{flag} does not apply to a Streaming job; see -D {BALANCE}=true"));
    }
    flags.job.compress = flags.job.compress.or(settings.codec);
    if !words.has_flag("--retries") {
        flags.job.retries = RETRIES;
    }
    Ok(flags)
}

/// Resolves the job's paths, and gathers its files in a folder that lasts as long as the scratch.
fn prepare(
    mut arguments: Arguments,
    settings: &Settings,
    flags: &Flags,
) -> Result<(Spec, Option<Scratch>)> {
    let launch_folder =
        std::env::current_dir().map_err(|cause| Error::System("find the current folder", cause))?;
    arguments.properties.apply_to_file_systems()?;
    let paths = Paths::new(&arguments.properties)?;
    // A table's URL has commas of its own.
    let inputs = arguments.inputs.iter().flat_map(|list| match is_table(list) {
        true => vec![&list[..]],
        false => at_commas(list).collect(),
    });
    let inputs = inputs.map(|input| paths.resolve(input)).collect::<Result<Vec<_>>>()?;
    let output = arguments.output.as_deref().or(flags.job.sample.map(|_| "-"));
    let (Some(output), [_, ..]) = (output, &inputs[..]) else {
        return usage("a job needs -input and -output; see `trimtab streaming -help`");
    };
    let output = paths.resolve(output)?;

    let mut shipped: Option<(Scratch, PathBuf)> = None;
    if !arguments.named.is_empty() {
        let scratch = Scratch::create(&flags.engine.scratch())?;
        let folder = scratch.path().join("files");
        shipping::gather(&arguments.named, &paths, &folder, scratch.path())
            .or_else(|error| usage(error.to_string()))?;
        shipped = Some((scratch, folder));
    }
    let (scratch, shipped) = shipped.unzip();
    let unit_folders = shipping::unit_folders();
    let folders = shipped.iter().chain(&unit_folders).chain([&launch_folder]);
    let folders: Vec<&Path> = folders.map(|path| &**path).collect();
    // A cluster's nodes have programs of their own.
    for command in settings.commands().filter(|_| flags.engine.cluster().is_none()) {
        find_program(words(command).next().unwrap_or_default(), &folders)?;
    }
    let properties = &mut arguments.properties;
    let boundaries =
        properties.get("mapreduce.totalorderpartitioner.path").unwrap_or("_partition.lst");
    let boundaries = match shipped.iter().map(|all| all.join(boundaries)).find(|one| one.is_file())
    {
        Some(shipped) => shipped.display().to_string(),
        // Few jobs read it, and only those must fail if its file system is not one of ours.
        None => paths.resolve(boundaries).unwrap_or_else(|_| paths.on_default_fs(boundaries)),
    };

    let uri = |path: &String| uri(path.as_ref(), &launch_folder);
    let all_inputs = inputs.iter().map(uri).collect::<Vec<_>>().join(",");
    properties.set("mapreduce.job.reduces", &settings.reducers.to_string());
    properties.set("mapreduce.input.fileinputformat.inputdir", &all_inputs);
    properties.set("mapreduce.output.fileoutputformat.outputdir", &uri(&output));
    properties.set_default("mapreduce.job.name", "streamjob");
    properties.set_default("mapreduce.job.user.name", &crate::paths::user());
    properties.set_default("mapreduce.task.timeout", "600000");
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let id = format!("{seconds}{}_0001", std::process::id());
    Ok((
        Spec { arguments, inputs, output, boundaries, id, shipped, unit_folders, launch_folder },
        scratch,
    ))
}
