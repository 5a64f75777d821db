//! Runs a compute job as a command.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use super::{advice_for, exit_code, say, supervise_any};
use crate::compute::{Cluster, ComputeOptions, Results, Task};
use crate::{Engine, EngineOptions, Error, Jobs, UserResult};

/// A trimtab compute job.
#[derive(Parser)]
struct ComputeCommand {
    /// The job's own arguments. Put `--` before any that start with a dash
    arguments: Vec<OsString>,
    /// How often a failed task is tried again
    #[arg(long, value_name = "N", default_value_t)]
    retries: u32,
    /// Run only this task of the split, and do not reduce
    #[arg(long, value_name = "TASK")]
    rerun: Option<usize>,
    #[command(flatten)]
    engine: EngineOptions,
}

/// Like [`super::main`], for a program that is one [compute job](crate::compute). `split` gets the
/// arguments that are not flags, and `reduce` prints or saves the result.
pub fn compute(
    jobs: Jobs,
    split: impl FnOnce(&Cluster, Vec<OsString>) -> UserResult<Vec<Task>> + Send + 'static,
    reduce: impl FnOnce(Results) -> UserResult + Send + 'static,
) -> ExitCode {
    crate::serve_if_worker(&jobs);
    let ComputeCommand { arguments, retries, rerun, engine } = ComputeCommand::parse();
    let options = ComputeOptions { retries, rerun, ..ComputeOptions::default() };
    let submit = |engine: &Engine| engine.compute(options, |nodes| split(nodes, arguments), reduce);
    match supervise_any(jobs, &engine, submit, drop) {
        Ok(()) => ExitCode::SUCCESS,
        Err(success @ Error::RerunSucceeded) => {
            say(&format!("trimtab: {success}"));
            ExitCode::SUCCESS
        }
        Err(mut error) => {
            let task = error.take_failed_call();
            let code = exit_code(Err(error));
            let advice = task.and_then(|task| advice_for(task.to_string().as_ref(), true));
            advice.inspect(|advice| say(advice));
            code
        }
    }
}
