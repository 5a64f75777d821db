//! Who does what, and when?
//!
//! Everything here is a pure function or a state machine: no I/O, threads or clock.
//!
//! - [`scheduler`] turns events into commands, for any number of jobs and nodes.
//! - [`cut_files`] cuts a job's input into map tasks.
//! - [`Cutting`] cuts a shuffle into reduce tasks, from the [`Histogram`] of what the maps wrote.

mod cost;
mod cutting;
mod files;
mod histogram;
mod ids;
mod range;
pub mod scheduler;

pub use cost::{CostModel, Load};
pub use cutting::{Cutting, Share};
pub use files::{FilePiece, cut_files};
pub use histogram::{Histogram, Mark};
pub use ids::{AttemptId, JobId, NodeId, StageId, TaskId};
pub use range::{KeyRange, Position};
