//! How does a Hadoop user call trimtab? `trimtab streaming` and `trimtab hadoop`.
//!
//! ```text
//! words -> Arguments -> Spec -> Settings -> a classic job
//!          (as given)   (what travels      (checked, in
//!                        to each worker)    every process)
//! ```

mod arguments;
mod classes;
mod flags;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod input;
mod job;
mod keys;
mod log;
mod paths;
mod properties;
mod records;
mod settings;
mod shell;
mod shipping;
mod submit;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use trimtab::{Error, Jobs, Result};

use flags::Words;

const JOB: &str = "streaming";
/// The release that the tests compare with. mrjob reads it, and chooses its calls by it.
const HADOOP_VERSION: &str = "3.4.2";
const USAGE: &str = "\
Usage: hadoop COMMAND

  jar STREAMING-JAR ARGS...   Run a Streaming job: see `trimtab streaming -help`
  fs -COMMAND ARGS...         Work with files: see `hadoop fs -help`
  version                     Print the version

This is trimtab, which runs no Java. Its own flags, such as --workers, may come first.

Examples:
  trimtab hadoop jar hadoop-streaming.jar -input logs -output out -mapper cat -reducer uniq
  trimtab hadoop fs -ls out";

/// Adds the job that a worker must be able to run.
pub fn with_job(jobs: Jobs) -> Jobs {
    jobs.with(JOB, job::build)
}

/// Runs a command line, with the program's name first, if it is one of Hadoop's. Those have long
/// options with one dash, so the usual parser must not see them.
pub fn run_if_ours(jobs: &Jobs, arguments: &[OsString]) -> Option<ExitCode> {
    let (program, rest) = arguments.split_first()?;
    let mut words = Words::new(rest);
    let result = if Path::new(program).file_name()? == "hadoop" {
        hadoop(jobs, words)
    } else {
        match &words.next_after_flags().ok()??[..] {
            "streaming" => submit::run(jobs, words, None),
            "hadoop" => hadoop(jobs, words),
            _ => return None,
        }
    };
    Some(result.unwrap_or_else(|error| log::refusal(&error)))
}

fn hadoop(jobs: &Jobs, mut words: Words) -> Result<ExitCode> {
    match words.next_after_flags()?.as_deref() {
        Some("jar") => {
            let jar = words.value_of("jar")?;
            words.skip("org.apache.hadoop.streaming.HadoopStreaming");
            submit::run(jobs, words, Some(&jar))
        }
        Some("fs" | "dfs") => shell::run(words),
        Some("version") => {
            let ours = env!("CARGO_PKG_VERSION");
            Ok(log::print(&format!(
                "Hadoop {HADOOP_VERSION}\nas far as trimtab {ours} provides it"
            )))
        }
        None | Some("-h" | "-help" | "--help") => Ok(log::print(USAGE)),
        Some(other) => {
            usage(format!("there is no `hadoop {other}` here, only jar, fs and version"))
        }
    }
}

fn usage<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Usage(why.into()))
}
