//! Starts an attempt's programs as Hadoop does, and hears what they report.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use trimtab::classic::{Direct, Role, Task};
use trimtab::{Error, Result};
use trimtab_io::Split;

use super::output::Sink;
use super::{Streaming, environment, folder};

/// Cuts a command at spaces. A quote groups, and also ends a word. Nothing else is special.
pub(crate) fn words(command: &str) -> impl Iterator<Item = &str> {
    let mut open = None;
    let ends_word = move |char| match (open, char) {
        (None, '\'' | '"') => open.replace(char).is_none(),
        (Some(quote), _) if quote == char => open.take().is_some(),
        _ => open.is_none() && char == ' ',
    };
    command.split(ends_word).filter(|word| !word.is_empty())
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// Looks in the folders, and then on `PATH`.
pub(crate) fn find_program(name: &str, folders: &[&Path]) -> Result<PathBuf> {
    let own = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    let on_path = || {
        let path = std::env::var_os("PATH")?;
        let mut all = std::env::split_paths(&path).map(|folder| folder.join(name));
        std::path::absolute(all.find(|path| is_executable(path))?).ok()
    };
    own.or_else(on_path).ok_or_else(|| {
        Error::Usage(format!(
            "there is no program {name:?} among the job's files, in this folder or on PATH"
        ))
    })
}

/// The words that run a file. Hadoop would make it executable, but it may be the user's own.
fn starter(file: PathBuf) -> Vec<OsString> {
    let mut start = Vec::new();
    let _ = File::open(&file).and_then(|file| file.take(256).read_to_end(&mut start));
    let first_line = start.split_str("\n").next().unwrap_or_default();
    let interpreter = match first_line.strip_prefix(b"#!") {
        None if start.is_empty() || start.starts_with(b"\x7fELF") => vec![],
        None => vec![&b"/bin/sh"[..]],
        Some(_) if is_executable(&file) => vec![],
        Some(line) => line.trim_ascii().splitn(2, |byte| b" \t".contains(byte)).collect(),
    };
    let words = interpreter.into_iter().map(|word| OsStr::from_bytes(word.trim_ascii()).into());
    words.chain([file.into()]).collect()
}

/// Takes a line that starts with the reporter's prefix, which is given without it.
fn report(line: &[u8]) {
    let Some(counter) = line.strip_prefix(b"counter:") else { return };
    let counter = counter.trim_ascii().to_str_lossy().replace(char::is_control, "\u{fffd}");
    if let [group, name, amount] = counter.trim_end_matches(',').split(',').collect::<Vec<_>>()[..]
        && let Ok(amount) = amount.parse()
    {
        let _ = trimtab::count(&format!("{group},{name}"), amount);
    }
}

pub(super) struct Programs<'a> {
    job: &'a Streaming,
    task: &'a Task<'a>,
    split: Option<&'a Split>,
    /// Set when the folders have been made.
    environment: OnceCell<Vec<(OsString, OsString)>>,
}

impl<'a> Programs<'a> {
    /// `split` is a map task's first.
    pub fn new(job: &'a Streaming, task: &'a Task, split: Option<&'a Split>) -> Programs<'a> {
        Programs { job, task, split, environment: OnceCell::new() }
    }

    /// Starts the message of a failure with the attempt's id, which clients look for.
    pub fn name_in_errors<T>(&self, attempt: impl FnOnce() -> Result<T>) -> Result<T> {
        attempt().map_err(|error| match error {
            Error::Cancelled => error,
            error => {
                let task = environment::task_id(&self.job.spec, self.task, self.split.is_some());
                Error::At(format!("attempt_{task}_{}", self.task.attempt()), error.into())
            }
        })
    }

    pub fn run(
        &self,
        role: Role,
        command: &str,
        output: Sink,
        input: impl FnOnce(Sink) -> Result<()>,
    ) -> Result<()> {
        self.task.pipe(self.prepare(role, command, report)?, output, input)
    }

    /// Hadoop starts a reducer that has no input, and drops what it writes and counts.
    pub fn run_unheard(&self, command: &str) -> Result<()> {
        self.task.pipe(self.prepare(Role::Reducer, command, |_| ())?, &mut |_| Ok(()), |_| Ok(()))
    }

    fn prepare(&self, role: Role, command: &str, report: fn(&[u8])) -> Result<Direct> {
        let Streaming { spec, settings, .. } = self.job;
        let [folder, temporary] = ["work", "tmp"].map(|name| self.task.private_folder().join(name));
        if self.environment.get().is_none() {
            let made = folder::fill(&folder, spec).and_then(|()| fs::create_dir(&temporary));
            made.map_err(trimtab_io::Error::on("fill", &folder))?;
        }
        let environment = || environment::of(spec, self.task, self.split, [&folder, &temporary]);
        let environment = self.environment.get_or_init(environment).clone();
        // No link can stand in for the launch folder's parent.
        let mut words = words(command).map(|word| match std::path::absolute(word) {
            Ok(above) if word.starts_with("../") && above.exists() => above.into_os_string(),
            _ => word.into(),
        });
        let name = words.next().unwrap_or_default();
        let mut arguments = starter(find_program(&name.to_string_lossy(), &[&folder])?);
        arguments.extend(words);
        let prefix = spec.arguments.properties.get("stream.stderr.reporter.prefix");
        let prefix = prefix.unwrap_or("reporter:").as_bytes().to_vec();
        Ok(Direct {
            role,
            shown: command.into(),
            program: arguments.remove(0).into(),
            arguments,
            folder,
            environment,
            timeout: settings.timeout,
            may_fail: settings.may_fail,
            to_allow_failure: "-D stream.non.zero.exit.is.failure=false",
            take_report: Arc::new(move |line| line.strip_prefix(&prefix[..]).map(report).is_some()),
        })
    }
}
