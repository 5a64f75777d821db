//! A job as the engine sees it: stages, and where the result goes.

use std::any::TypeId;
use std::path::PathBuf;

use trimtab_plan::{Histogram, StageId};
use trimtab_shuffle::{Layout, Run};

use crate::Result;
use crate::attempt::Attempt;

/// A complete job, from input to output. Nothing has been read yet.
#[must_use = "a plan does nothing until the job's function returns it"]
pub struct Plan {
    /// Each reads only from earlier ones. The last writes to `destination`, the rest to shuffles.
    pub(crate) stages: Vec<Stage>,
    pub(crate) destination: Destination,
}

pub(crate) struct Stage {
    pub input: StageInput,
    #[allow(clippy::type_complexity)]
    pub run: Box<dyn Fn(&Attempt) -> Result<Shuffled> + Send + Sync>,
}

/// What a task gave to the next shuffle. The last stage gives nothing.
pub(crate) type Shuffled = (Vec<Run>, Histogram);

pub(crate) enum StageInput {
    Files { paths: Vec<PathBuf>, has_programs: bool },
    Shuffle(StageId, ShuffleInput),
}

/// What the planner must know of a shuffle and its reducer.
#[derive(Clone, Copy)]
pub(crate) struct ShuffleInput {
    pub layout: Layout,
    pub ranging: Ranging,
    /// Whether the job has declared that its keys may be cut.
    pub may_chop: bool,
}

/// How a shuffle is cut into reduce tasks.
#[derive(Clone, Copy)]
pub(crate) enum Ranging {
    /// Into as many as the load is worth. Stealing makes more.
    ByLoad,
    /// Like `ByLoad`, but every slot starts with a task: see `map_task_count`.
    ForPrograms,
    /// Like `ByLoad`, but never stolen from: a task merges its chopped keys before it reads on.
    ForMerging,
    /// Into this many of about equal load, in the shuffle's order.
    InOrder(usize),
    /// Into this many of about equal load, with heavy keys wherever they fit best.
    Packed(usize),
    /// Into one for each partition.
    Partitions(u32),
}

impl Ranging {
    /// Whether the job relies on the number of tasks, so that none may be stolen from or left out.
    pub fn is_fixed(self) -> bool {
        !matches!(self, Ranging::ByLoad | Ranging::ForPrograms | Ranging::ForMerging)
    }
}

pub(crate) enum Destination {
    Folder(PathBuf),
    StandardOutput,
    /// Back to the caller, as records of this type.
    Caller(TypeId),
}

impl Destination {
    pub fn of_path(path: PathBuf) -> Destination {
        if path.as_os_str() == "-" {
            Destination::StandardOutput
        } else {
            Destination::Folder(path)
        }
    }
}

impl StageInput {
    pub fn stages(&self) -> Vec<StageId> {
        match self {
            StageInput::Files { .. } => Vec::new(),
            StageInput::Shuffle(from, _) => vec![*from],
        }
    }
}
