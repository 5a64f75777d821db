//! What the scheduler hears, and what it answers.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::affinity::AffinityKey;
use crate::weighted::{Holder, Node, Weights};
use crate::{AttemptId, JobId, NodeId, StageId, TaskId};

/// All that the scheduler knows of a job when it is submitted.
#[derive(Clone, Debug, Default)]
pub struct JobShape {
    /// For each stage, the earlier stages whose output it reads. The last stage is the result.
    pub stage_inputs: Vec<Vec<StageId>>,
    /// A free slot goes to the job of highest priority, then to the one with the lowest id.
    pub priority: i32,
    /// How often a task may fail and be tried again.
    pub retries: u32,
    /// Whether a slow task that cannot be cut may get a second attempt beside the first.
    pub may_speculate: bool,
    /// Whether its tasks are calls, which leave nothing on their nodes. Calls are not planned onto
    /// nodes, and short ones are given to a slot many at a time.
    pub is_calls: bool,
    /// What the planner takes local and remote tasks to cost.
    pub weights: Weights,
    /// A task waits while this many, of any job, are reading from its server.
    pub reads_per_server: Option<NonZeroUsize>,
}

/// One slot of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seat {
    /// The node.
    pub node: NodeId,
    /// Counted from 0 on each node.
    pub slot: usize,
}

/// Where a task may run.
#[derive(Clone, Debug, Default)]
pub enum Target {
    /// On any node.
    #[default]
    Anywhere,
    /// On any node, but best where its input is.
    Near(Vec<Holder>),
    /// On one of these. The job fails if the task has to start when none is left.
    OneOf(Arc<[NodeId]>),
    /// On whichever node is the key's primary when the task starts.
    Home(AffinityKey),
    /// On any node, but best on the key's primary.
    NearHome(AffinityKey),
}

/// What the scheduler knows of a task.
#[derive(Clone, Debug, Default)]
pub struct TaskShape {
    /// For a stage that reads files, in bytes.
    pub weight: Weight,
    /// Added to its job's.
    pub priority: i32,
    /// In place of its job's.
    pub retries: Option<u32>,
    /// Where it may run.
    pub target: Target,
    /// The outside server that it reads from. Such tasks take turns by server, whatever they weigh.
    pub server: Option<Arc<str>>,
}

impl From<Weight> for TaskShape {
    fn from(weight: Weight) -> TaskShape {
        TaskShape { weight, ..TaskShape::default() }
    }
}

/// What a task costs. Heavier tasks start first.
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
    /// So is this one's, but it may differ from the lost output that it replaces.
    Differed,
    /// Its slot never began it.
    Returned,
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
    NodeJoined(Node),
    /// A node is gone, with its attempts and the shuffle output that it kept.
    NodeLost(NodeId),
    /// A new job.
    Submitted { job: JobId, shape: JobShape },
    /// The answer to [`Command::Plan`]: the stage's tasks, and whether they may be cut.
    Planned { job: JobId, stage: StageId, tasks: Vec<TaskShape>, may_steal: bool },
    /// News of running attempts. It should come every few hundredths of a second, even if empty.
    Progress(Vec<(AttemptId, Reading)>),
    /// The answer to [`Command::Cut`], which must come before the attempt's end: the units that the
    /// attempt has left, or `None` if it refused. The tail is now the stage's last task.
    Cut { attempt: AttemptId, left: Option<u64> },
    /// An attempt is over, and its slot is free. Cancelled attempts report this too.
    Ended { attempt: AttemptId, outcome: Outcome },
    /// A job gets another priority, and goes behind the others that have it.
    Prioritized { job: JobId, priority: i32 },
    /// The user gave up on a job.
    Cancelled(JobId),
}

/// How a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every task of the last stage has an accepted attempt.
    Succeeded,
    /// This task's last failure was one too many.
    Failed(TaskId),
    /// No node is left on which this task may run.
    Stranded(TaskId),
    /// See [`Event::Cancelled`].
    Cancelled,
}

/// Something to do. Commands are to be carried out in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are identifiers")]
pub enum Command {
    /// The stage's inputs are complete: cut it into tasks and answer with [`Event::Planned`].
    /// No attempt of any job starts until then.
    Plan { job: JobId, stage: StageId },
    /// Give a slot an attempt. If `is_behind`, the slot is busy, and runs it after what it has.
    Start { attempt: AttemptId, task: TaskId, seat: Seat, is_behind: bool },
    /// The attempts before this one in its slot have ended. There is nothing to do but to note it.
    Begun(AttemptId),
    /// Have a slot end all that it has not begun, as [`Outcome::Returned`].
    Recall(Seat),
    /// Ask an attempt to give up the last of `pieces` equal pieces of what it has not read.
    Cut { attempt: AttemptId, seat: Seat, pieces: u32 },
    /// Ask a running attempt to stop.
    Cancel { attempt: AttemptId, seat: Seat },
    /// This attempt's output and counters are now the task's, in place of any earlier ones.
    Accept { attempt: AttemptId, task: TaskId, node: NodeId },
    /// The task's latest failure does not count, since its input was lost. There is nothing to do but
    /// to note it.
    Excuse(TaskId),
    /// Nothing will read what this attempt wrote: free it.
    Discard { attempt: AttemptId, node: NodeId },
    /// The stage was made from output that has changed. Forget its tasks: it will be planned again.
    Reset { job: JobId, stage: StageId },
    /// The job is over. Only cancelled attempts of it may still be running.
    Finish { job: JobId, ending: Ending },
}
