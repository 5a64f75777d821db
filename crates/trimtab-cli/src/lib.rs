//! The `trimtab` command. It turns arguments into a job, with the public API alone.

mod count;
mod hadoop;
mod input;
mod join;
mod keys;
mod output;
mod plan;
mod regions;
mod run;
mod simulate;
mod sort;
mod submit;
mod table;
mod unit;
mod usage;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use trimtab::console::{self, Flags};
use trimtab::{Error, Job, Jobs, Plan, Report, UserResult};

const JOB: &str = "command";

/// MapReduce for your own code, on one machine with no set-up.
#[derive(Parser)]
#[command(name = "trimtab", version, max_term_width = 100)]
#[command(after_help = "Examples:
  trimtab count books/ -o words --words
  trimtab run logs/ --map ./mapper.py --reduce ./reducer.py --sample 100
  trimtab run logs/ --map ./mapper.py --reduce ./reducer.py -o out")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    Run(run::Run),
    Count(count::Count),
    Sort(sort::Sort),
    Join(join::Join),
    Plan(plan::Plan),
    Table(table::Table),
    Simulate(simulate::Simulate),
    Streaming(hadoop::Streaming),
    Hadoop(hadoop::Hadoop),
    Unit(unit::Unit),
    Submit(submit::Submit),
    Completions(usage::Completions),
    /// Show how a job went, and what to change
    #[command(after_help = "Example:
  trimtab report out")]
    Report {
        /// The job's output folder, or the folder that a failed job named
        #[arg(value_name = "OUT")]
        output: PathBuf,
    },
}

/// Runs a command line, whose first argument is the program's name. `python` is the interpreter
/// that the command runs in, if any.
pub fn main(arguments: Vec<OsString>, python: Option<&Path>) -> ExitCode {
    let jobs = jobs();
    trimtab::serve_if_worker(&jobs);
    if let Some(code) = trimtab_hadoop::run_if_ours(&jobs, &arguments) {
        return code;
    }
    match usage::parse(&arguments) {
        Cli { command: Command::Report { output }, .. } => console::exit_code(show_report(&output)),
        Cli { command: Command::Plan(plan), flags } => {
            console::exit_code(plan.make(&jobs, arguments, &flags))
        }
        Cli { command: Command::Table(table), flags } => table.run(jobs, arguments, flags),
        Cli { command: Command::Simulate(simulate), flags } => {
            console::exit_code(simulate.show(&flags))
        }
        Cli { command: Command::Unit(unit), flags } => console::exit_code(unit.run(flags.quiet)),
        Cli { command: Command::Submit(submit), flags } => {
            console::exit_code(submit.run(flags.engine.cluster.as_deref(), python).map(drop))
        }
        Cli { command: Command::Completions(completions), .. } => {
            console::exit_code(completions.print())
        }
        Cli { flags, .. } => console::run(jobs, JOB, arguments, flags),
    }
}

/// What a worker of the command must be able to run.
pub fn jobs() -> Jobs {
    trimtab_hadoop::with_job(Jobs::default().with(JOB, build))
}

fn show_report(output: &Path) -> trimtab::Result<()> {
    print(Report::open(output)?.to_string())
}

/// Writes a command's result.
fn print(text: impl AsRef<[u8]>) -> trimtab::Result<()> {
    let mut out = std::io::stdout();
    match out.write_all(text.as_ref()).and_then(|()| out.flush()) {
        // A reader such as `head` may leave early.
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|cause| Error::System("write to standard output", cause)),
    }
}

/// The job's arguments are the whole command line, from which any worker can rebuild it.
fn build(job: &Job) -> UserResult<Plan> {
    Ok(match Cli::try_parse_from(job.arguments())?.command {
        Command::Run(run) => run.programs.plan(job, run.input, run.output)?,
        Command::Plan(plan) => plan.programs.plan(job, plan.input, output::Output::standard())?,
        Command::Count(count) => count.plan(job)?,
        Command::Sort(sort) => sort.plan(job)?,
        Command::Join(join) => join.plan(job)?,
        Command::Table(table) => table.plan(job)?,
        _ => return Err("this command is not a job".into()),
    })
}
