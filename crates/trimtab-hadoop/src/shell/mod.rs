//! `hadoop fs`: the commands that scripts use around their jobs.

mod commands;
mod files;
mod hdfs;
mod place;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use trimtab::{Error, Result};

use crate::arguments::without_value;
use crate::flags::Words;
use crate::paths::Paths;
use crate::properties::Properties;
use crate::{log, usage};
use commands::Shell;
use place::Place;

type Run = fn(&mut Shell, &[String]) -> io::Result<()>;

/// Each command's name, its flags, its paths, and what it does.
const COMMANDS: &[(&str, &str, &str, Run)] = &[
    ("cat", "-ignoreCrc", "PATH...", Shell::cat),
    ("copyFromLocal", "-f", "LOCAL... TO", Shell::put),
    ("copyToLocal", "-f -ignoreCrc", "PATH... [LOCAL]", Shell::get),
    ("cp", "-f", "PATH... TO", Shell::copy),
    ("du", "-s -h", "[PATH...]", Shell::disk_usage),
    ("get", "-f -ignoreCrc", "PATH... [LOCAL]", Shell::get),
    ("getmerge", "-nl", "PATH... LOCAL", Shell::merge),
    ("ls", "-R -d -C -h", "[PATH...]", Shell::list),
    ("mkdir", "-p", "PATH...", Shell::make_folders),
    ("mv", "", "PATH... TO", Shell::rename),
    ("put", "-f", "LOCAL... [TO]", Shell::put),
    ("rm", "-r -R -f -skipTrash", "PATH...", Shell::remove),
    ("test", "-e -d -f -s -z", "PATH", Shell::test),
    ("text", "-ignoreCrc", "PATH...", Shell::text),
    ("touchz", "", "PATH...", Shell::touch),
];

fn help() -> String {
    let line = |(name, flags, paths, _): &(&str, &str, &str, Run)| {
        let flags: String = flags.split_whitespace().map(|flag| format!("[{flag}] ")).collect();
        format!("\n  -{name} {flags}{paths}")
    };
    let commands: String = COMMANDS.iter().map(line).collect();
    let example = "Example:\n  trimtab hadoop fs -getmerge out result.tsv";
    format!(
        "Usage: hadoop fs [-fs URL] [-conf FILE] [-D NAME=VALUE] COMMAND\n{commands}\n\n{example}"
    )
}

pub(crate) fn run(mut words: Words) -> Result<ExitCode> {
    let (mut properties, mut defaults) = (Properties::default(), Properties::default());
    let command = loop {
        match words.next()?.as_deref() {
            None | Some("-help" | "-usage" | "-h" | "--help") => return Ok(log::print(&help())),
            Some("-fs") => properties.set("fs.defaultFS", &words.value_of("-fs")?),
            Some("-conf") => defaults.read(&words.value_of("-conf")?)?,
            Some("-D") => properties.assign(&words.value_of("-D")?)?,
            Some(word) if word.starts_with("-D") => properties.assign(&word[2..])?,
            Some(command) => break command.to_owned(),
        }
    };
    properties.fall_back_on(defaults);
    let (name, mut flags) = match command.strip_prefix('-').unwrap_or_default() {
        old @ ("lsr" | "rmr") => (&old[..2], vec!["-R".to_owned()]),
        name => (name, Vec::new()),
    };
    let Some((name, allowed, wanted, run)) = COMMANDS.iter().find(|known| known.0 == name) else {
        let command = without_value(&command);
        return usage(format!("there is no `hadoop fs {command}` here; see `hadoop fs -help`"));
    };
    let mut paths = std::iter::from_fn(|| words.next().transpose()).collect::<Result<Vec<_>>>()?;
    let count = paths.iter().take_while(|word| word.starts_with('-') && word.len() > 1).count();
    flags.extend(paths.drain(..count).filter(|flag| flag != "--"));
    let least = wanted.split(' ').filter(|path| !path.starts_with('[')).count();
    if paths.len() < least || !flags.iter().all(|flag| allowed.split(' ').any(|one| one == flag)) {
        return usage(format!(
            "`hadoop fs -{name}` takes {}",
            format!("{allowed} {wanted}").trim()
        ));
    }
    properties.apply_to_file_systems()?;
    let wants_trash =
        hdfs::has_trash(properties.get(hdfs::TRASH)).or_else(|why| usage(why.to_string()))?;
    let mut shell = Shell {
        name,
        flags,
        paths: Paths::new(&properties)?,
        wants_trash,
        out: BufWriter::new(io::stdout().lock()),
        has_failed: false,
    };
    match run(&mut shell, &paths).and_then(|()| shell.out.flush()) {
        // Whoever reads, such as `head`, has all that it wants.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => shell.complain(&error),
        _ => {}
    }
    Ok(ExitCode::from(u8::from(shell.has_failed)))
}

/// Copies a file or a folder from any file system to a new name on this machine.
pub(crate) fn download(resolved: &str, to: &Path) -> Result<()> {
    let from = Place::resolved(resolved);
    let to = Place::resolved(&to.to_string_lossy());
    let copied = from.existing().and_then(|status| from.copy_to(&status, &to, false));
    copied.map_err(|cause| Error::System("fetch the job's files", cause))
}
