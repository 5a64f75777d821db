//! `trimtab streaming` and `trimtab hadoop`. interop/test_streaming.py compares them with Hadoop.

mod balance;
mod cases;
mod files;
mod inputs;
mod refusals;
mod reruns;
mod shell;
mod tasks;

/// A job from `in` to standard output.
const JOB: &str = "trimtab streaming -input in -output -";
