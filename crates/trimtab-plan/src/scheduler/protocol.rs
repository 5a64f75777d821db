//! What the scheduler hears, and what it answers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{AttemptId, JobId, NodeId, StageId, TaskId};

/// All that the scheduler knows of a job when it is submitted.
#[derive(Clone, Debug, Default)]
pub struct JobShape {
    /// For each stage, the earlier stages whose output it reads. The last stage is the result.
    pub stage_inputs: Vec<Vec<StageId>>,
    /// A free slot goes to the job of highest priority, then to the one that came first.
    pub priority: i32,
    /// How often a task may fail and be tried again.
    pub retries: u32,
    /// Whether a slow task that cannot be cut may get a second attempt beside the first.
    pub may_speculate: bool,
}

/// What the scheduler knows of a task. Heavier tasks start first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    /// The cost of its largest piece that cannot be cut. It counts first, since the rest can be stolen.
    pub indivisible: u64,
    /// Its whole cost.
    pub total: u64,
}

/// How far an attempt is, in units of its stage: bytes or records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// What it has handed to the user's code.
    pub done: u64,
    /// The rest of its range.
    pub left: u64,
    /// How long it took until the user's code was taking records, once it is.
    pub warm_up: Option<Duration>,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its output is complete, on its node.
    Succeeded,
    /// It failed, and another attempt might not.
    Failed,
    /// It failed as every attempt would.
    FailedForGood,
}

/// Something that happened. Events about jobs or attempts that are over do no harm.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are identifiers")]
pub enum Event {
    /// A node offers its slots.
    NodeJoined { node: NodeId, slots: usize },
    /// A node is gone, with its attempts and the shuffle output that it kept.
    NodeLost(NodeId),
    /// A new job.
    Submitted { job: JobId, shape: JobShape },
    /// The answer to [`Command::Plan`]: the stage's tasks, and whether they may be cut.
    Planned { job: JobId, stage: StageId, tasks: Vec<Weight>, may_steal: bool },
    /// News of running attempts. It should come every few hundredths of a second, even if empty.
    Progress(Vec<(AttemptId, Reading)>),
    /// The answer to [`Command::Cut`], which must come before the attempt's end: the units that the
    /// attempt has left, or `None` if it refused. The tail is now the stage's last task.
    Cut { attempt: AttemptId, left: Option<u64> },
    /// An attempt is over, and its slot is free. Cancelled attempts report this too.
    Ended { attempt: AttemptId, outcome: Outcome },
    /// The user gave up on a job.
    Cancelled(JobId),
}

/// How a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every task of the last stage has an accepted attempt.
    Succeeded,
    /// This attempt's failure was one too many.
    Failed(AttemptId),
    /// See [`Event::Cancelled`].
    Cancelled,
}

/// Something to do. Commands are to be carried out in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are identifiers")]
pub enum Command {
    /// The stage's inputs are complete: cut it into tasks and answer with [`Event::Planned`].
    Plan { job: JobId, stage: StageId },
    /// Run an attempt in a free slot of the node.
    Start { attempt: AttemptId, task: TaskId, node: NodeId, slot: usize },
    /// Ask an attempt to give up the last of `pieces` equal pieces of what it has not read.
    Cut { attempt: AttemptId, node: NodeId, pieces: u32 },
    /// Ask a running attempt to stop.
    Cancel { attempt: AttemptId, node: NodeId },
    /// This attempt's output and counters are now the task's, in place of any earlier ones.
    Accept { attempt: AttemptId, task: TaskId, node: NodeId, ran: std::ops::Range<Duration> },
    /// Nothing will read what this attempt wrote: free it.
    Discard { attempt: AttemptId, node: NodeId },
    /// The job is over. Only cancelled attempts of it may still be running.
    Finish { job: JobId, ending: Ending },
}
