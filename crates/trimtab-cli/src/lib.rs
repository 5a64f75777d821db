//! The `trimtab` command. It turns arguments into a job, with the public API alone.

mod count;
mod run;
mod sort;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use trimtab::console::{self, Flags};
use trimtab::{Job, Jobs, Plan, UserResult};

/// MapReduce for your own code, on one machine with no set-up.
#[derive(Parser)]
#[command(name = "trimtab", version, max_term_width = 100)]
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
}

#[derive(clap::Args)]
struct Files {
    /// Files, folders or patterns, plain or compressed with gzip, zstd or bzip2; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// The folder to create; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

/// Runs the command that this process's arguments give.
pub fn main() -> ExitCode {
    let jobs = Jobs::default().with("command", build);
    trimtab::serve_if_worker(&jobs);
    console::run(jobs, "command", std::env::args_os().collect(), Cli::parse().flags)
}

/// The job's arguments are the whole command line, from which any worker can rebuild it.
fn build(job: &Job) -> UserResult<Plan> {
    Ok(match Cli::try_parse_from(job.arguments())?.command {
        Command::Run(run) => run.plan(job),
        Command::Count(count) => count.plan(job),
        Command::Sort(sort) => sort.plan(job),
    })
}
