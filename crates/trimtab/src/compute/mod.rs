//! Compute jobs: `split` makes tasks, each task calls a registered function on a node of your choice,
//! and `reduce` gets the results. There is no shuffle.
//!
//! ```
//! use trimtab::compute::{ComputeOptions, Task};
//! use trimtab::{Engine, EngineOptions, Jobs};
//!
//! let jobs = Jobs::default().with_function("square", |_, number: u64| Ok(number * number));
//! let engine = Engine::start(jobs, &EngineOptions::default())?;
//! let job = engine.compute(
//!     ComputeOptions::default(),
//!     |_| Ok((1..=4u64).map(|number| Task::new("square", number)).collect()),
//!     |results| Ok(results.values::<u64>()?),
//! )?;
//! assert_eq!(job.wait()?, [1, 4, 9, 16]);
//! # trimtab::UserResult::Ok(())
//! ```

mod function;
mod submit;
mod task;
mod units;

use std::any::{TypeId, type_name};

pub use trimtab_plan::affinity::AffinityKey;
pub use trimtab_plan::weighted::{Node, Weights};
pub use trimtab_plan::{JobId, TaskId};

pub use crate::engine::{JobState, State, TaskState};
pub use function::TaskContext;
pub(crate) use function::{Call, Function, Request};
pub use submit::{Cluster, ComputeOptions};
pub use task::{Results, Target, Task, TaskResult};

/// Values cross as bytes that do not describe themselves, so a wrong type has to be caught by this.
#[derive(Clone, Copy, Debug)]
struct Type {
    id: TypeId,
    name: &'static str,
}

impl Type {
    fn of<T: 'static>() -> Type {
        Type { id: TypeId::of::<T>(), name: type_name::<T>() }
    }
}

fn encode<T: crate::Value>(value: &T) -> crate::Result<crate::BString> {
    let mut bytes = Vec::new();
    crate::dataset::append_value(value, &mut bytes).map(|()| bytes.into())
}

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/compute.md")]
struct Manual;
