//! Runs a job as a command: flags, Ctrl-C, a progress bar, and a summary or one error.

mod compute;
mod display;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use clap::Parser;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::{
    Engine, EngineOptions, Error, Job, JobHandle, JobOptions, Jobs, Plan, Progress, Result,
    Summary, UserResult,
};

pub use compute::compute;
pub use display::summary;

/// Holds the shell's assignments by which a command gets what `trimtab submit` gave this one.
pub const SUBMITTED_WITH: &str = "TRIMTAB_SUBMITTED_WITH";

const TICK: Duration = Duration::from_millis(50);

/// The flags that every job has.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// See [`EngineOptions`].
    #[command(flatten)]
    pub engine: EngineOptions,
    /// See [`JobOptions`].
    #[command(flatten)]
    pub job: JobOptions,
    /// Print nothing unless the job fails
    #[arg(long, short, global = true, help_heading = None)]
    pub quiet: bool,
}

/// A trimtab job.
#[derive(Parser)]
struct JobCommand {
    /// The job's own arguments. Put `--` before any that start with a dash
    arguments: Vec<OsString>,
    #[command(flatten)]
    flags: Flags,
}

/// The whole `main` of a program that is one job. It takes the shared flags, such as `--workers`
/// and `--overwrite`, and gives the other arguments to `build`.
///
/// Worker processes start the same program, so call this before doing anything else.
pub fn main(build: impl Fn(&Job) -> UserResult<Plan> + Send + Sync + 'static) -> ExitCode {
    let jobs = Jobs::default().with("main", build);
    crate::serve_if_worker(&jobs);
    let JobCommand { arguments, flags } = JobCommand::parse();
    run(jobs, "main", arguments, flags)
}

/// Runs the job of that name to its end. The exit code is 2 for wrong arguments and 1 for any other
/// failure. After SIGINT, SIGTERM or SIGHUP it cleans up and dies of that signal.
pub fn run(jobs: Jobs, name: &str, arguments: Vec<OsString>, flags: Flags) -> ExitCode {
    let mut bar = display::Bar::new(flags.quiet);
    match supervise(jobs, name, arguments, &flags, move |progress| bar.show(progress)) {
        Ok(summary) => {
            summary
                .warnings
                .iter()
                .for_each(|warning| say(&format!("trimtab: warning: {warning}")));
            if !flags.quiet {
                say(&display::summary(&summary));
            }
            ExitCode::SUCCESS
        }
        Err(error) => {
            let advice = rerun_advice(&error, &flags, true);
            let code = exit_code(Err(error));
            advice.inspect(|advice| say(advice));
            code
        }
    }
}

/// Tells how to rerun the task that failed: with this process's command line and one more flag, or
/// with that flag alone if the line may hold a secret.
pub fn rerun_advice(error: &Error, flags: &Flags, shows_command: bool) -> Option<String> {
    let task = error.failed_task().filter(|_| flags.job.rerun.is_none())?;
    advice_for(task.as_ref(), shows_command)
}

fn advice_for(task: &OsStr, shows_command: bool) -> Option<String> {
    let words = std::env::args_os().filter(|_| shows_command).map(|word| word.into_string().ok());
    let mut words: Vec<_> = words.collect::<Option<_>>()?;
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end..end, ["--rerun".into(), task.to_str()?.into()]);
    let line = shlex::try_join(words.iter().map(String::as_str)).ok()?;
    let (how, setting) = match shows_command {
        true => ("", std::env::var(SUBMITTED_WITH).unwrap_or_default()),
        false => (", add this to the same command", String::new()),
    };
    Some(format!("To run only that task again{how}:\n  {setting}{line}"))
}

/// Like [`run`], for a command that prints in its own way. `show` is dropped when the job has ended,
/// even if a signal then ends the process.
pub fn supervise(
    jobs: Jobs,
    name: &str,
    arguments: Vec<OsString>,
    flags: &Flags,
    show: impl FnMut(Progress),
) -> Result<Summary> {
    let options = JobOptions { failed_reports: state_folder(), ..flags.job.clone() };
    supervise_any(jobs, &flags.engine, |engine| engine.submit(name, arguments, options), show)
}

fn supervise_any<T>(
    jobs: Jobs,
    options: &EngineOptions,
    submit: impl FnOnce(&Engine) -> Result<JobHandle<T>>,
    show: impl FnMut(Progress),
) -> Result<T> {
    let signal = Arc::new(AtomicUsize::new(0));
    let result = watch(jobs, options, submit, &signal, show);
    let signal = signal.load(Ordering::Relaxed) as i32;
    if result.is_err() && signal != 0 {
        say("trimtab: interrupted");
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    result
}

/// Prints the error, if there is one, and returns the exit code for it.
pub fn exit_code(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    say(&format!("trimtab: {error}"));
    ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
}

/// A closed standard error is no reason to fail a job, or to panic.
fn say(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

fn watch<T>(
    jobs: Jobs,
    options: &EngineOptions,
    submit: impl FnOnce(&Engine) -> Result<JobHandle<T>>,
    signal: &Arc<AtomicUsize>,
    mut show: impl FnMut(Progress),
) -> Result<T> {
    let listen =
        |number| signal_hook::flag::register_usize(number, signal.clone(), number as usize);
    listen(SIGINT)
        .and_then(|_| listen(SIGTERM))
        .and_then(|_| if dies_of_hang_up() { listen(SIGHUP).map(drop) } else { Ok(()) })
        .and_then(|()| survive_file_size_limit())
        .map_err(|cause| Error::System("handle signals", cause))?;
    let engine = Engine::start(jobs, options)?;
    let job = submit(&engine)?;
    while !job.ends_within(TICK) {
        if signal.load(Ordering::Relaxed) != 0 {
            job.cancel();
            // It cannot end while it is writing to a pipe that nobody reads.
            if !job.ends_within(40 * TICK) {
                return Err(Error::Cancelled);
            }
        }
        show(job.progress());
    }
    job.wait()
}

/// It does not under `nohup`. This reads `/proc`, since asking `sigaction` would need `unsafe`.
fn dies_of_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) == 0)
}

/// Where commands keep the reports of failed jobs.
pub fn state_folder() -> Option<PathBuf> {
    xdg_folder("XDG_STATE_HOME", ".local/state")
}

/// trimtab's part of one of the user's XDG folders.
pub(crate) fn xdg_folder(variable: &str, within_home: &str) -> Option<PathBuf> {
    let configured =
        std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(configured.or_else(|| Some(std::env::home_dir()?.join(within_home)))?.join("trimtab"))
}

/// Makes a write past `ulimit -f` an error like a full disk, instead of death without cleaning up.
pub(crate) fn survive_file_size_limit() -> io::Result<()> {
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
}
