//! Who does what, and when?
//!
//! Everything here is a pure function or a state machine: no I/O, threads or clock.
//!
//! - [`scheduler`] turns events into commands, for any number of jobs and nodes.
//! - [`cut_files`] cuts a job's input into map tasks.
//! - [`Cutting`] cuts a shuffle into reduce tasks, from the [`Histogram`] of what the maps wrote.
//! - [`Goal`] makes a [`Placement`] before a job runs, from a sample.

pub mod affinity;
mod cost;
mod cutting;
mod files;
mod fit;
mod histogram;
mod ids;
mod placement;
mod range;
pub mod round_robin;
mod sampling;
pub mod scheduler;
pub mod simulator;
pub mod weighted;

pub use cost::{CostModel, Load};
pub use cutting::{Cutting, JOIN_GRAIN, Share};
pub use files::{FilePiece, cut_files};
pub use fit::{Measurements, Terms};
pub use histogram::{Histogram, Mark};
pub use ids::{AttemptId, IdHasher, IdMap, JobId, NodeId, StageId, TaskId};
pub use placement::{Chopping, PlacedKey, Placement, stable_hash};
pub use range::{KeyRange, Position};
pub use sampling::{Estimate, Goal, Sighting, shuffled};
