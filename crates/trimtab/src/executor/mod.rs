//! Where attempts run.

mod digest;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod launch;
mod processes;
pub(crate) mod protocol;
mod slot;
mod sweeper;
mod threads;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_plan::scheduler::{Reading, Seat};
use trimtab_plan::{AttemptId, NodeId};
use trimtab_shuffle::Budget;

use crate::attempt::{Assignment, Failure, Success};
use crate::compute::Call;
use crate::frontier::Cut;
use crate::job::BuiltJob;
use crate::{BString, EngineOptions, Error, ExecutorKind, Jobs};
pub(crate) use digest::Digest;
pub use launch::start_workers_with;
pub(crate) use processes::Processes;
pub(crate) use trimtab_io::lock;
pub use worker::serve_if_worker;

/// How long cancelled attempts get to end by themselves.
const GRACE: Duration = Duration::from_millis(500);

/// What a program's main thread usually has, so that code which works there works here.
pub(crate) const STACK: usize = 8 << 20;

/// How often the scheduler hears how far the attempts are.
pub(crate) const TICK: Duration = Duration::from_millis(15);

/// What an executor tells the coordinator.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    /// The answer to [`Executor::cut`]. It never comes after the attempt's end if it is a cut.
    Cut(AttemptId, Option<Cut>),
    /// Comes exactly once for each attempt, cancelled or not.
    Ended(AttemptId, End),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum End {
    /// A stage's attempt succeeded.
    Shuffled(Box<Success>, Option<Digest>),
    /// A call succeeded, with this result.
    Answered(BString),
    Failed(Failure),
    /// It never began.
    Returned,
}

impl End {
    pub fn failure(error: Error) -> End {
        End::Failed(error.into())
    }
}

/// What an attempt at a stage needs to know of the nodes, as they are when it starts.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub budget: Budget,
    /// A digest costs a pass over the map output, and is of use only if a node can be lost.
    pub wants_digest: bool,
}

pub(crate) type Notify = Arc<dyn Fn(Notice) + Send + Sync>;

/// Runs attempts and keeps their output. It decides nothing, and none of its methods waits for an
/// attempt. Each slot runs what it is given in turn. Dropping the executor cancels everything.
pub(crate) trait Executor: Send {
    /// Comes before any of the node's slots is given anything.
    fn add_node(&mut self, node: NodeId, name: &str);

    /// Gives a slot an attempt at a stage of a shuffle job.
    fn start(&mut self, seat: Seat, job: &Arc<BuiltJob>, work: Assignment, settings: Settings);

    /// Gives a slot an attempt at a task of a compute job.
    fn call(&mut self, seat: Seat, attempt: AttemptId, call: Call);

    /// Until this is called, what the slots were told may be held back, to go in batches.
    fn flush(&mut self);

    /// Called every [`TICK`] while there are attempts. Returns the latest news of each running one.
    fn tick(&mut self) -> Vec<(AttemptId, Reading)>;

    /// Asks an attempt to give up the last of `pieces` pieces of what it has not read.
    fn cut(&mut self, seat: Seat, attempt: AttemptId, pieces: u32);

    /// Ends the attempts that a slot has not begun.
    fn recall(&mut self, seat: Seat);

    /// Asks an attempt to end soon.
    fn cancel(&mut self, seat: Seat, attempt: AttemptId);

    /// Soon frees the shuffle output and the scratch files of an attempt that has ended.
    fn discard(&mut self, attempt: AttemptId);

    /// Gives up a node's slots, and cancels their attempts.
    fn remove_node(&mut self, node: NodeId);
}

pub(crate) fn start(
    options: &EngineOptions,
    jobs: &Jobs,
    budget: Budget,
    scratch: &Path,
    notify: Notify,
) -> Box<dyn Executor> {
    match options.executor {
        ExecutorKind::Threads => Box::new(threads::Threads::new(jobs, budget, scratch, notify)),
        ExecutorKind::Processes => Box::new(Processes::new(scratch, notify)),
    }
}
