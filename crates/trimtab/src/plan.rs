//! A job as the engine sees it: stages, and where the result goes.

use std::any::TypeId;
use std::path::PathBuf;
use std::sync::Arc;

use trimtab_io::Part;
use trimtab_plan::{Chopping, Histogram, Placement, StageId};
use trimtab_shuffle::{Budget, Layout, Planned, Run};

use crate::attempt::Attempt;
use crate::job::BuiltJob;
use crate::{Error, Result};

/// A complete job, from input to output. Nothing has been read yet.
#[must_use = "a plan does nothing until the job's function returns it"]
pub struct Plan {
    /// Each reads only from earlier ones. The last writes to `destination`, the rest to shuffles.
    pub(crate) stages: Vec<Stage>,
    pub(crate) destination: Destination,
}

impl Plan {
    /// The shuffle that a sampled plan is for. The sides of a join must be partitioned alike, and a
    /// plan knows only one of them.
    pub(crate) fn first_shuffle(&self) -> Result<&ShuffleInput> {
        if self.stages[0].partitions.is_some() {
            return Err(Error::Usage(
                "a table is read by partition, which a plan cannot sample; read it as Parquet"
                    .into(),
            ));
        }
        let has_join = self.stages.iter().any(|stage| stage.input.stages().len() > 1);
        match self.stages.get(1).map(|stage| &stage.input) {
            Some(StageInput::Shuffle(_, input)) if !has_join => Ok(input),
            _ => Err(Error::Usage(
                "a plan needs a job that shuffles one input, without a join".into(),
            )),
        }
    }

    pub(crate) fn check_placement(&self, placement: &Placement) -> Result<()> {
        let shuffle = self.first_shuffle()?;
        shuffle.check_plan(placement.reducers(), placement.chopping())?;
        let unfit = || Error::Usage("a plan cannot partition shared or persisted data".into());
        shuffle.plan.as_ref().map(drop).ok_or_else(unfit)
    }
}

#[derive(Clone)]
pub(crate) struct Stage {
    pub input: StageInput,
    /// Also its identity.
    pub run: Arc<RunTask>,
    /// If its files are those of tables, one table after another: how many each has. Its tasks then
    /// take one partition of them all, or without `local_sides` some whole partitions of the one.
    pub partitions: Option<u32>,
    /// How many sides each task groups by itself, in place of a shuffle.
    pub local_sides: usize,
    /// The job, if it lists and cuts its own input.
    pub classic: Option<Arc<dyn crate::classic::MapReduce>>,
}

impl Stage {
    /// What a report calls it, if it reads files.
    pub fn kind_of_files(&self) -> &'static str {
        ["map", "colocated reduce", "colocated join"][self.local_sides]
    }
}

/// How a table's rows are divided.
#[derive(Clone)]
pub(crate) struct Partitioning {
    pub count: u32,
    pub columns: Vec<String>,
    pub types: Vec<String>,
}

impl Partitioning {
    /// Whether equal keys have the same partition in both.
    pub fn is_like(&self, other: &Partitioning) -> bool {
        (self.count, &self.types) == (other.count, &other.types)
    }
}

pub(crate) type RunTask = dyn Fn(&Attempt) -> Result<Shuffled> + Send + Sync;

/// What a task gave to the next shuffle. The last stage gives nothing.
pub(crate) type Shuffled = (Vec<Run>, Histogram);

#[derive(Clone)]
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
    /// Whether the pieces of a key are merged, and its values have a declared order.
    pub merges_in_order: bool,
    /// Whether its reader only merges the pieces of the keys that the stage before chopped.
    pub is_merge: bool,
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
        ShuffleInput {
            layout,
            ranging,
            may_chop,
            show_key,
            is_sorted,
            merges_in_order: false,
            is_merge: false,
            plan: None,
        }
    }

    /// How it is really cut.
    pub fn planned_ranging(&self) -> Ranging {
        self.plan
            .as_ref()
            .map_or(self.ranging, |plan| Ranging::Partitions(plan.placement.reducers()))
    }

    /// Refuses a sampled plan that would change the job's result.
    pub fn check_plan(&self, reducers: u32, chopping: Option<Chopping>) -> Result<()> {
        let asked = match self.ranging {
            Ranging::Packed(count) | Ranging::InOrder(count) => count as u32,
            Ranging::Partitions(count) => count,
            _ => reducers,
        };
        let why = if self.is_sorted {
            "a plan cannot keep keys in order across parts".into()
        } else if asked != reducers {
            format!("the plan is for {reducers} reducers, but the job has {asked}")
        } else if chopping.is_some() && !self.may_chop {
            "the plan chops keys, but the job does not allow that: see --chop and --merge".into()
        } else if self.merges_in_order && chopping.is_some_and(|how| how != Chopping::Range) {
            "the job merges values in a declared order, which only --chopping range keeps".into()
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
    /// To a folder or to standard output, once the tasks' files have been made into parts.
    Arranged(Box<Destination>, Box<Arrange>),
}

/// It gets the last stage's files, and its attempts' notes one after another.
pub(crate) type Arrange =
    dyn Fn(&[PathBuf], &[u8], &BuiltJob, Budget) -> Result<Vec<Part>> + Send + Sync;

impl BuiltJob {
    /// Whether its parts must be on the disk before they are published.
    pub fn must_sync(&self) -> bool {
        matches!(self.plan.destination.place(), Destination::Folder(path) if !trimtab_io::is_url(path))
            && !self.spec.options.no_sync
    }
}

impl Destination {
    /// Where the parts go, however they are made.
    pub fn place(&self) -> &Destination {
        match self {
            Destination::Arranged(place, _) => place,
            place => place,
        }
    }

    /// For a job that is only being tried on a sample.
    pub fn print_instead(&mut self) {
        match self {
            Destination::Folder(_) => *self = Destination::StandardOutput,
            Destination::Arranged(place, _) => place.print_instead(),
            Destination::StandardOutput | Destination::Caller(_) => {}
        }
    }

    pub fn of_path(path: PathBuf) -> Destination {
        if path.as_os_str() == "-" {
            Destination::StandardOutput
        } else {
            Destination::Folder(path)
        }
    }
}

impl StageInput {
    /// Gives a stage one task.
    pub fn nothing() -> StageInput {
        StageInput::Files { paths: Vec::new(), has_programs: false }
    }

    pub fn stages(&self) -> Vec<StageId> {
        match self {
            StageInput::Files { .. } => Vec::new(),
            StageInput::Shuffle(from, _) => from.clone(),
        }
    }
}
