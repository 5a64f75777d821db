//! One try at a task: what it is given, what it may use, and what it reports.

mod assignment;
mod report;

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trimtab_io::{PartWriter, Route, Split};
use trimtab_plan::{AttemptId, KeyRange};
use trimtab_shuffle::{Run, Workspace};

use crate::frontier::{Claims, CutPoint, Frontier};
use crate::job::BuiltJob;
use crate::meter::Meter;
use crate::plan::{Destination, RunTask, StageInput};
use crate::report::Reads;
use crate::work::{NextCut, Shuffle, Work, open_splits};
use crate::{Result, counters, panics, remote};
pub(crate) use assignment::{Assignment, InputRuns, MapOutput};
pub(crate) use report::{Failure, Report, Success, Tally};

/// The file or folder of an attempt within a folder that attempts share.
pub(crate) fn path_of(attempt: AttemptId, within: &Path) -> PathBuf {
    within.join(format!("attempt-{}", attempt.0))
}

/// A running attempt, as its stage's code sees it.
pub(crate) struct Attempt<'a> {
    pub workspace: Workspace,
    pub tally: RefCell<Tally>,
    /// The split being read, and how many of its lines have been handed on.
    pub read_to: Cell<Option<(usize, u64)>>,
    job: &'a BuiltJob,
    assignment: &'a Assignment,
    runs: InputRuns,
    frontier: &'a Frontier,
    meter: Option<RefCell<Meter>>,
    local: OnceCell<LocalShuffle>,
    /// If some of its splits are remote: the way to them, and all its splits by that way.
    routed: OnceCell<(Route, Arc<[Split]>)>,
}

/// A shuffle that an attempt has written for itself. Its range is still its files, so it reads all
/// of this behind a frontier that nobody else sees.
struct LocalShuffle {
    runs: InputRuns,
    all: KeyRange,
    frontier: Frontier,
}

impl<'a> Attempt<'a> {
    /// `runs` are those of the assignment's `map_outputs`.
    pub fn new(
        job: &'a BuiltJob,
        assignment: &'a Assignment,
        runs: InputRuns,
        workspace: Workspace,
        frontier: &'a Frontier,
    ) -> Attempt<'a> {
        let (tally, read_to, local, routed) = Default::default();
        let meter = job.spec.options.count_keys.then(RefCell::default);
        Attempt { workspace, tally, read_to, job, assignment, runs, frontier, meter, local, routed }
    }

    /// Runs it to the end. `keep` takes the runs that it wrote.
    pub fn run(self, keep: impl FnOnce(Vec<Run>) -> MapOutput) -> Report {
        let result = counters::counting(&self.job.counter_names, &self.tally, || {
            self.find_route()?;
            panics::catch(|| (self.job.plan.stages[self.assignment.task.stage.0].run)(&self))
        });
        let units = self.frontier.close();
        let (runs, histogram) = result?;
        let mut tally = self.tally.into_inner();
        (tally.units, tally.bytes_spilled) = (units, self.workspace.spilled_bytes());
        tally.key_times = self.meter.map(|meter| meter.into_inner().finish()).unwrap_or_default();
        tally.reads = self.routed.get().map(|(route, _)| Reads {
            node: self.assignment.node.to_string(),
            tasks: 1,
            local_tasks: 0,
            cached_bytes: route.cached_bytes(),
            source_bytes: route.source_bytes(),
        });
        Ok(Success { output: keep(runs), histogram, tally })
    }

    fn find_route(&self) -> Result<()> {
        if let Work::Splits(splits) = &self.assignment.work
            && splits.iter().any(|split| split.remote().is_some())
        {
            let (options, budget) = (&self.job.spec.options.remote, self.workspace.budget);
            let cache = self.job.caches.of(&self.assignment.node, options, budget)?;
            let route = Route::new(cache, remote::ahead(budget));
            let splits = splits.iter().map(|split| split.by(&route)).collect();
            self.routed.get_or_init(|| (route, splits));
        }
        Ok(())
    }

    /// Names the input that it has read so far.
    pub fn describe_input(&self) -> String {
        let (Work::Splits(splits), Some((index, lines))) =
            (&self.assignment.work, self.read_to.get())
        else {
            return self.assignment.describe();
        };
        match index {
            0 => format!("{} to line {}", splits[0].place(0), splits[0].line_number(lines - 1)),
            _ => format!("{} to {}", splits[0].place(0), splits[index].place(lines - 1)),
        }
    }

    /// The input of a map task.
    pub fn open_splits(&self, next_cut: NextCut) -> (&[Split], Claims<'_>) {
        let Work::Splits(splits) = &self.assignment.work else {
            unreachable!("a stage that reads files is planned as splits")
        };
        let splits = self.routed.get().map_or(splits, |(_, routed)| routed);
        (splits, open_splits(splits, next_cut, self.frontier, &self.workspace))
    }

    /// How many records of its input a job reads: with `--sample`, only so many.
    pub fn records_wanted(&self) -> u64 {
        self.job.spec.options.sample.map_or(u64::MAX, u64::from)
    }

    /// Runs what writes each side, if there is any, and makes that the shuffle that it reads.
    pub fn shuffle_locally(&self, sides: &[Arc<RunTask>]) -> Result<()> {
        let mut runs = InputRuns { all: Vec::new(), last_side: 0 };
        for write in sides {
            runs.last_side = runs.all.len();
            runs.all.extend(write(self)?.0);
        }
        if !sides.is_empty() {
            let (all, frontier) = Default::default();
            self.local.get_or_init(|| LocalShuffle { runs, all, frontier });
        }
        Ok(())
    }

    fn input_runs(&self) -> &InputRuns {
        self.local.get().map_or(&self.runs, |local| &local.runs)
    }

    /// The input of a reduce task.
    pub fn open_shuffle(&self) -> Result<Shuffle<'_>> {
        if let Some(LocalShuffle { runs, all, frontier }) = self.local.get() {
            return Shuffle::open(
                &runs.all,
                std::slice::from_ref(all),
                false,
                frontier,
                &self.workspace,
            );
        }
        let Work::Keys { ranges, may_chop } = &self.assignment.work else {
            unreachable!("a stage that reads a shuffle is planned as key ranges")
        };
        let mut shuffle =
            Shuffle::open(self.runs(), ranges, *may_chop, self.frontier, &self.workspace)?;
        shuffle.meter = self.meter.as_ref();
        Ok(shuffle)
    }

    /// Reads ranges that are not its own, and that nobody can steal from.
    pub fn with_ranges<T>(
        &self,
        ranges: &[KeyRange],
        read: impl FnOnce(Shuffle) -> Result<T>,
    ) -> Result<T> {
        read(Shuffle::open(self.runs(), ranges, false, &Frontier::default(), &self.workspace)?)
    }

    /// The range of a join's task, which always has exactly one.
    pub fn key_range(&self) -> &KeyRange {
        if let Some(local) = self.local.get() {
            return &local.all;
        }
        let Work::Keys { ranges, .. } = &self.assignment.work else {
            unreachable!("a join is planned as key ranges")
        };
        &ranges[0]
    }

    /// See [`Frontier::open`].
    pub fn open_frontier(
        &self,
        units: u64,
        largest_batch: u64,
        cutter: impl Fn(Range<u64>, u64) -> Option<(u64, CutPoint)> + Send + Sync + 'static,
    ) -> Claims<'_> {
        let frontier = self.local.get().map_or(self.frontier, |local| &local.frontier);
        frontier.open(units, largest_batch, &self.workspace, cutter)
    }

    /// The runs of a join's left and right side.
    pub fn sides(&self) -> [&[Run]; 2] {
        self.runs().split_at(self.input_runs().last_side).into()
    }

    pub fn sample_keys(&self) -> &[Vec<u8>] {
        &self.assignment.sample_keys
    }

    pub fn show_key(&self, shuffled_key: &[u8]) -> String {
        match &self.job.plan.stages[self.assignment.task.stage.0].input {
            StageInput::Shuffle(_, input) => input.show(shuffled_key),
            StageInput::Files { .. } => unreachable!("only a shuffle has keys"),
        }
    }

    /// Runs users' code on trial: what it counts is forgotten.
    pub fn without_counting<T>(&self, trial: impl FnOnce() -> T) -> T {
        let before = self.tally.take();
        let result = counters::without_counting(trial);
        self.tally.replace(before);
        result
    }

    /// All runs of the shuffle that it reads.
    pub fn runs(&self) -> &[Run] {
        &self.input_runs().all
    }

    /// The keys in its range that the stage before reduced in pieces, ascending.
    pub fn chopped_keys(&self) -> Vec<&Vec<u8>> {
        let Work::Keys { ranges, .. } = &self.assignment.work else { return Vec::new() };
        let is_ours = |key: &&Vec<u8>| ranges.iter().any(|range| range.holds_start_of(key));
        self.assignment.chopped_keys.iter().filter(is_ours).collect()
    }

    pub fn slot(&self) -> usize {
        self.assignment.slot
    }

    pub fn create_part(&self) -> Result<PartWriter> {
        let is_text = !matches!(self.job.plan.destination, Destination::Caller(_));
        let codec = self.job.spec.options.compress.filter(|_| is_text);
        let mut part =
            PartWriter::create(self.staged_path(), codec, self.workspace.budget.io_block())?;
        part.is_uncached =
            self.runs().iter().any(|run| matches!(run, Run::File(file) if file.is_uncached));
        Ok(part)
    }

    pub fn finish_part(&self, part: PartWriter, records: u64) -> Result<()> {
        self.tally.borrow_mut().records_written += records;
        Ok(part.finish(self.job.must_sync())?)
    }

    /// Where its output goes, until the job publishes it.
    pub fn staged_path(&self) -> PathBuf {
        path_of(self.assignment.attempt, self.assignment.staging.as_ref())
    }

    pub fn assignment(&self) -> &Assignment {
        self.assignment
    }

    pub fn job(&self) -> &BuiltJob {
        self.job
    }
}
