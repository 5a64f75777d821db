//! What the coordinator knows of one job: each stage's tasks, and what came of them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use trimtab_io::{InputFile, Split};
use trimtab_plan::scheduler::JobShape;
use trimtab_plan::{AttemptId, Histogram, KeyRange, Load, StageId, TaskId};
use trimtab_shuffle::{Budget, Layout};

use super::handle::Status;
use crate::attempt::{Assignment, MapOutput, Success, Tally, Work, path_of};
use crate::job::BuiltJob;
use crate::plan::{Ranging, StageInput};
use crate::{Error, Progress, Result, Summary};

/// Less than this is not worth a task of its own, in bytes of input or units of cost.
const SMALLEST_TASK: u64 = 32 << 10;
/// More than this is too much to do again after a failure.
const LARGEST_MAP_TASK: u64 = 2 << 30;
/// Several, because their cost is only an estimate.
const REDUCE_TASKS_PER_SLOT: usize = 4;

/// One for each slot if possible: fewer tasks combine better, and leave fewer runs to merge.
pub(super) fn map_task_count(files: &[InputFile], budget: Budget) -> usize {
    let bytes: u64 = files.iter().filter_map(|file| file.size).sum();
    let slots = budget.slots() as u64;
    let worth = (bytes / SMALLEST_TASK).max(files.len() as u64);
    worth.clamp(1, slots * bytes.div_ceil(slots * LARGEST_MAP_TASK).max(1)) as usize
}

/// The last stage's files in order, and the job's counts.
pub(super) type StagesResult = Result<(Vec<PathBuf>, Summary)>;

struct Task {
    work: Work,
    cost: u64,
    done: f32,
    failures: u32,
    accepted: Option<(AttemptId, MapOutput, Tally)>,
}

#[derive(Default)]
struct Stage {
    tasks: Vec<Task>,
    /// Of the shuffle that it writes.
    histogram: Histogram,
    cost: f64,
    cost_done: f64,
}

pub(super) struct RunningJob {
    pub built: Arc<BuiltJob>,
    pub status: Arc<Status>,
    splits: Vec<Vec<Vec<Split>>>,
    stages: Vec<Stage>,
    staging: PathBuf,
    last_failure: Option<Error>,
    done: mpsc::Sender<StagesResult>,
}

impl RunningJob {
    /// `splits` has the tasks of each stage that reads files.
    pub fn new(
        built: Arc<BuiltJob>,
        splits: Vec<Vec<Vec<Split>>>,
        staging: &Path,
        status: Arc<Status>,
        done: mpsc::Sender<StagesResult>,
    ) -> RunningJob {
        let stages = built.plan.stages.iter().map(|_| Stage::default()).collect();
        RunningJob {
            built,
            status,
            splits,
            stages,
            staging: staging.into(),
            last_failure: None,
            done,
        }
    }

    pub fn shape(&self) -> JobShape {
        let options = &self.built.spec.options;
        let stage_inputs =
            self.built.plan.stages.iter().map(|stage| stage.input.stages()).collect();
        JobShape { stage_inputs, priority: options.priority, retries: options.retries }
    }

    /// Cuts a stage whose inputs are complete into tasks, and returns their costs.
    pub fn plan(&mut self, stage: StageId, slots: usize) -> Vec<u64> {
        let work: Vec<(Work, u64)> = match self.built.plan.stages[stage.0].input {
            StageInput::Files(_) => {
                let mut tasks = std::mem::take(&mut self.splits[stage.0]);
                // An empty input still gives an output with a part.
                tasks.resize(tasks.len().max(1), Vec::new());
                let work = |splits: Vec<Split>| {
                    let bytes = splits.iter().map(Split::size).sum();
                    (Work::Splits(splits.into()), bytes)
                };
                tasks.into_iter().map(work).collect()
            }
            StageInput::Shuffle { from, ranging } => {
                let work = |(range, load): (KeyRange, Load)| {
                    (Work::Keys { range, expected_records: load.records }, load.cost())
                };
                key_ranges(&self.stages[from.0].histogram, ranging, slots)
                    .into_iter()
                    .map(work)
                    .collect()
            }
        };
        let task = |(work, cost)| Task { work, cost, done: 0.0, failures: 0, accepted: None };
        let stages = self.stages.len();
        self.status.set_progress(Progress { stage: stage.0 + 1, stages, done: 0.0 });
        let planned = &mut self.stages[stage.0];
        planned.tasks = work.into_iter().map(task).collect();
        planned.cost = planned.tasks.iter().map(|task| task.cost as f64).sum();
        planned.tasks.iter().map(|task| task.cost).collect()
    }

    pub fn assign(&mut self, attempt: AttemptId, task: TaskId) -> Assignment {
        self.set_progress(task, 0.0);
        let inputs = self.built.plan.stages[task.stage.0].input.stages();
        let maps = inputs.iter().flat_map(|input| &self.stages[input.0].tasks);
        let map_outputs = maps.flat_map(|map| &map.accepted).map(|(_, output, _)| output.clone());
        Assignment {
            attempt,
            task,
            work: self.stages[task.stage.0].tasks[task.index].work.clone(),
            map_outputs: map_outputs.collect(),
            staging: self.staging.clone().into(),
        }
    }

    pub fn set_progress(&mut self, task: TaskId, done: f32) {
        let stages = self.stages.len();
        let stage = &mut self.stages[task.stage.0];
        let changed = &mut stage.tasks[task.index];
        stage.cost_done += changed.cost as f64 * f64::from(done - changed.done);
        changed.done = done;
        let done = (stage.cost_done / stage.cost.max(1.0)).clamp(0.0, 1.0) as f32;
        self.status.set_progress(Progress { stage: task.stage.0 + 1, stages, done });
    }

    pub fn accept(&mut self, attempt: AttemptId, task: TaskId, success: Success) {
        self.set_progress(task, 1.0);
        let Success { output, histogram, tally } = success;
        let stage = &mut self.stages[task.stage.0];
        stage.histogram.add(histogram.into_marks());
        stage.tasks[task.index].accepted = Some((attempt, output, tally));
    }

    pub fn note_failure(&mut self, attempt: AttemptId, task: TaskId, message: String) {
        let failures = &mut self.stages[task.stage.0].tasks[task.index].failures;
        *failures += 1;
        self.last_failure = Some(Error::Task { message, attempts: *failures });
        let _ = std::fs::remove_file(path_of(attempt, &self.staging));
    }

    pub fn succeed(self) {
        let mut summary = Summary::default();
        for task in self.stages.iter().flat_map(|stage| &stage.tasks) {
            summary.retries += task.failures;
            task.accepted.iter().for_each(|(_, _, tally)| summary.add(tally));
        }
        let last = self.stages.last().into_iter().flat_map(|stage| &stage.tasks);
        let accepted = last.flat_map(|task| &task.accepted);
        let parts = accepted.map(|(attempt, ..)| path_of(*attempt, &self.staging)).collect();
        let _ = self.done.send(Ok((parts, summary)));
    }

    pub fn fail(self) {
        let _ = self.done.send(Err(self.last_failure.unwrap_or(Error::Cancelled)));
    }
}

fn key_ranges(histogram: &Histogram, ranging: Ranging, slots: usize) -> Vec<(KeyRange, Load)> {
    let worth = (histogram.total().cost() / SMALLEST_TASK / 8) as usize;
    match ranging {
        Ranging::ByLoad => histogram.ranges(worth.clamp(1, slots * REDUCE_TASKS_PER_SLOT)),
        Ranging::ForPrograms => histogram.ranges(slots),
        Ranging::Partitions(count) => histogram.ranges_at((1..count).map(Layout::partition_start)),
        Ranging::Exactly(count) => {
            let mut ranges = histogram.ranges(count);
            let nothing = KeyRange { start: Vec::new(), end: Some(Vec::new()) };
            ranges.resize(count, (nothing, Load::default()));
            ranges
        }
    }
}
