//! MapReduce for your own code.
//!
//! A job is a function that builds a [`Plan`] from its arguments. It may be called once in every
//! process that works on the job, so it must build the same plan each time.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     trimtab::main(|job| {
//!         let [input, output] = job.paths(["INPUT", "OUTPUT"])?;
//!         let words = job.read_lines([input]).group_pairs(|line, pairs| {
//!             trimtab::words(line).for_each(|word| pairs.emit(word, 1u64));
//!             Ok(())
//!         });
//!         Ok(words.combine(|total, more| *total += more).write_tsv(output))
//!     })
//! }
//! ```
//!
//! Start at [`Job`], then see [`Dataset`] and [`Grouped`] for your own functions, or [`Text`] for
//! other programs. [`main`] gives a job a command line; [`Engine`] runs jobs from within a program.

mod attempt;
mod balancer;
pub mod classic;
mod cluster;
pub mod compute;
pub mod console;
mod contract;
mod counters;
mod dataset;
mod engine;
mod error;
mod executor;
mod frontier;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(feature = "formats")]
pub mod hbase;
mod job;
mod meter;
mod options;
mod panics;
mod plan;
mod program;
mod remote;
pub mod report;
#[cfg(feature = "formats")]
pub mod rows;
#[cfg(feature = "formats")]
pub mod table;
mod text;
pub mod unit;
mod work;

pub use balancer::{Balancer, BalancerSettings, SampledPlan};
pub use bstr::{self, BStr, BString};
pub use cluster::{node_resources, send_home, shipped, start_nodes_with};
pub use console::main;
pub use counters::{Counter, count};
pub use dataset::{
    Dataset, Emitter, Grouped, Hooks, Pairs, Pass, Persisted, Replay, Row, Shared, Value, Values,
    append_value,
};
pub use engine::{Engine, JobHandle, Progress, Summary};
pub use error::{Error, Result, UserResult};
pub use executor::{serve_if_worker, start_workers_with};
pub use job::{Job, Jobs};
pub use options::{Balance, EngineOptions, ExecutorKind, JobOptions};
pub use panics::abort_task;
pub use plan::Plan;
pub use remote::RemoteOptions;
pub use report::Report;
pub use text::{Columns, Contract, GroupedText, Text, TextGrouping, fields, parse, words};
pub use trimtab_io::Codec;
pub use trimtab_plan::{Chopping, CostModel, simulator};
pub use trimtab_shuffle::key::Key;
pub use trimtab_shuffle::stable_hash;

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
