//! A job as the engine sees it: stages, and where the result goes.

use std::any::TypeId;
use std::path::PathBuf;
use std::sync::Arc;

use trimtab_plan::{Histogram, Placement, StageId};
use trimtab_shuffle::{Layout, Planned, Run};

use crate::attempt::Attempt;
use crate::{Error, Result};

/// A complete job, from input to output. Nothing has been read yet.
#[must_use = "a plan does nothing until the job's function returns it"]
pub struct Plan {
    /// Each reads only from earlier ones. The last writes to `destination`, the rest to shuffles.
    pub(crate) stages: Vec<Stage>,
    pub(crate) destination: Destination,
}

impl Plan {
    pub(crate) fn check_placement(&self, placement: &Placement) -> Result<()> {
        let mut planned = self.stages.iter().filter_map(|stage| match &stage.input {
            StageInput::Shuffle(from, input) if input.plan.is_some() => Some((from.len(), input)),
            _ => None,
        });
        match (planned.next(), planned.next()) {
            (Some((1, input)), None) => {
                input.check_plan(placement.reducers(), !placement.chopped_keys().is_empty())
            }
            _ => Err(Error::Usage("a plan needs a job that shuffles one input".into())),
        }
    }
}

pub(crate) struct Stage {
    pub input: StageInput,
    #[allow(clippy::type_complexity)]
    pub run: Box<dyn Fn(&Attempt) -> Result<Shuffled> + Send + Sync>,
}

/// What a task gave to the next shuffle. The last stage gives nothing.
pub(crate) type Shuffled = (Vec<Run>, Histogram);

pub(crate) enum StageInput {
    Files {
        paths: Vec<PathBuf>,
        has_programs: bool,
    },
    /// Of one stage, or of the two sides of a join.
    Shuffle(Vec<StageId>, ShuffleInput),
}

/// What the planner must know of a shuffle and its reducer.
#[derive(Clone)]
pub(crate) struct ShuffleInput {
    pub layout: Layout,
    pub ranging: Ranging,
    /// Whether the job has declared that its keys may be cut.
    pub may_chop: bool,
    /// Quotes and escapes a key for people.
    pub show_key: Arc<ShowKey>,
    /// Whether the job wants its keys in order across all parts.
    pub is_sorted: bool,
    /// The sampled plan that the maps follow. `ranging` stays what the job asked for.
    pub plan: Option<Planned>,
}

pub(crate) type ShowKey = dyn Fn(&[u8]) -> String + Send + Sync;

impl ShuffleInput {
    pub fn new(
        layout: Layout,
        ranging: Ranging,
        may_chop: bool,
        is_sorted: bool,
        show_key: Arc<ShowKey>,
    ) -> ShuffleInput {
        ShuffleInput { layout, ranging, may_chop, show_key, is_sorted, plan: None }
    }

    /// How it is really cut.
    pub fn planned_ranging(&self) -> Ranging {
        self.plan
            .as_ref()
            .map_or(self.ranging, |plan| Ranging::Partitions(plan.placement.reducers()))
    }

    /// Refuses a sampled plan that would change the job's result.
    pub fn check_plan(&self, reducers: u32, chops: bool) -> Result<()> {
        let asked = match self.ranging {
            Ranging::Packed(count) | Ranging::InOrder(count) => count as u32,
            Ranging::Partitions(count) => count,
            _ => reducers,
        };
        let why = if self.is_sorted {
            "a plan cannot keep keys in order across parts".into()
        } else if asked != reducers {
            format!("the plan is for {reducers} reducers, but the job has {asked}")
        } else if chops && !self.may_chop {
            "the plan chops keys, but the job does not allow that: see --chop and --merge".into()
        } else {
            return Ok(());
        };
        Err(Error::Usage(why))
    }

    pub fn show(&self, shuffled_key: &[u8]) -> String {
        (self.show_key)(&shuffled_key[self.layout.prefix_len()..])
    }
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
            StageInput::Shuffle(from, _) => from.clone(),
        }
    }
}
