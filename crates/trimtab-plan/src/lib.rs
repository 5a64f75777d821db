//! Who does what, and when?
//!
//! Everything here is a pure function or a state machine: no I/O, threads or clock.
//!
//! - [`scheduler`] turns events into commands, for any number of jobs and nodes.
//! - [`cut_files`] cuts a job's input into map tasks.
//! - [`Histogram`] cuts a shuffle into reduce tasks, from what the maps wrote.

mod files;
mod histogram;
mod ids;
pub mod scheduler;

pub use files::{FilePiece, cut_files};
pub use histogram::{Histogram, KeyRange, Load, Mark};
pub use ids::{AttemptId, JobId, NodeId, StageId, TaskId};
