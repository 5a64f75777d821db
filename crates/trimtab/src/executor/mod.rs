//! Where attempts run.

mod launch;
mod processes;
mod protocol;
mod threads;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use trimtab_plan::scheduler::Reading;
use trimtab_plan::{AttemptId, NodeId};
use trimtab_shuffle::Budget;

use crate::ExecutorKind;
use crate::attempt::{Assignment, Report};
use crate::frontier::Cut;
use crate::job::BuiltJob;
pub use launch::start_workers_with;
pub use worker::serve_if_worker;

/// The one node of the local executors.
const THIS_MACHINE: NodeId = NodeId(0);

/// How long cancelled attempts get to end their programs before we leave them to the watchdog.
const GRACE: Duration = Duration::from_millis(500);

/// How often the scheduler hears how far the attempts are.
pub(crate) const TICK: Duration = Duration::from_millis(15);

/// What an executor tells the coordinator.
pub(crate) enum Notice {
    /// The answer to [`Executor::cut`]. It never comes after the attempt's end if it is a cut.
    Cut(AttemptId, Option<Cut>),
    /// Comes exactly once for each started attempt, cancelled or not.
    Ended(AttemptId, Box<Report>),
}

pub(crate) type Notify = Arc<dyn Fn(Notice) + Send + Sync>;

/// Runs attempts and keeps their output. It decides nothing, and none of its methods waits for an
/// attempt. Dropping it cancels them all.
pub(crate) trait Executor: Send {
    /// Each node with its number of slots.
    fn nodes(&self) -> Vec<(NodeId, usize)>;

    /// Starts an attempt in a free slot of `node`.
    fn start(&mut self, node: NodeId, job: &Arc<BuiltJob>, assignment: Assignment);

    /// The latest news of each running attempt.
    fn readings(&self) -> Vec<(AttemptId, Reading)>;

    /// Asks an attempt to give up the last of `pieces` pieces of what it has not read.
    fn cut(&mut self, attempt: AttemptId, pieces: u32);

    /// Asks an attempt to end soon.
    fn cancel(&mut self, attempt: AttemptId);

    /// Frees the shuffle output of an attempt that has ended.
    fn discard(&mut self, attempt: AttemptId);
}

pub(crate) fn start(
    kind: ExecutorKind,
    budget: Budget,
    scratch: &Path,
    notify: Notify,
) -> Box<dyn Executor> {
    match kind {
        ExecutorKind::Threads => Box::new(threads::Threads::new(budget, scratch, notify)),
        ExecutorKind::Processes => Box::new(processes::Processes::new(budget, scratch, notify)),
    }
}

fn remove_files_of(attempt: AttemptId, scratch: &Path) {
    // Most attempts have no folder, and whatever stays goes with the scratch folder.
    let _ = std::fs::remove_dir_all(crate::attempt::path_of(attempt, scratch));
}
