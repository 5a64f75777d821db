//! What the coordinator knows of one job: each stage's tasks, and what came of them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use trimtab_io::Split;
use trimtab_plan::scheduler::{Event, JobShape};
use trimtab_plan::{AttemptId, Histogram, JobId, StageId, TaskId};

use super::handle::Status;
use super::tasks::{Tasks, map_tasks, reduce_tasks};
use crate::attempt::{Assignment, MapOutput, Success, Tally, path_of};
use crate::frontier::CutPoint;
use crate::job::BuiltJob;
use crate::plan::StageInput;
use crate::work::Work;
use crate::{Error, Progress, Result, Summary};

/// The last stage's files in order, and the job's counts.
pub(super) type StagesResult = Result<(Vec<PathBuf>, Summary)>;

struct Task {
    work: Work,
    units_done: u64,
    failures: u32,
    accepted: Option<(AttemptId, MapOutput, Tally)>,
}

#[derive(Default)]
struct Stage {
    /// By the scheduler's numbers, in which a stolen tail comes last.
    tasks: Vec<Task>,
    /// The same by their ranges, in which a tail follows the task that it was cut from.
    order: Vec<usize>,
    steals: usize,
    /// Of the shuffle that it writes.
    histogram: Histogram,
    units: u64,
    units_done: u64,
}

impl Stage {
    fn add_task(&mut self, work: Work, place: usize) {
        self.order.insert(place, self.tasks.len());
        self.tasks.push(Task { work, units_done: 0, failures: 0, accepted: None });
    }

    fn accepted(&self) -> impl Iterator<Item = &(AttemptId, MapOutput, Tally)> {
        self.order.iter().flat_map(|&index| &self.tasks[index].accepted)
    }

    /// The keys that lie in more than one task, ascending.
    fn chopped_keys(&self) -> Vec<Vec<u8>> {
        let mut keys: Vec<Vec<u8>> = Vec::new();
        for &index in &self.order {
            if let Work::Keys { ranges, .. } = &self.tasks[index].work {
                let inside = ranges.iter().filter(|range| range.start.rank > 0);
                keys.extend(inside.map(|range| range.start.key.clone()));
            }
        }
        keys.dedup();
        keys
    }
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
        JobShape {
            stage_inputs: self.built.plan.stages.iter().map(|stage| stage.input.stages()).collect(),
            priority: options.priority,
            retries: options.retries,
            may_speculate: options.speculate,
        }
    }

    /// Cuts a stage whose inputs are complete into tasks, and returns the scheduler's answer.
    pub fn plan(&mut self, job: JobId, stage: StageId, slots: usize) -> Event {
        let options = &self.built.spec.options;
        let Tasks { tasks, units, may_steal } = match self.built.plan.stages[stage.0].input {
            StageInput::Files { .. } => {
                map_tasks(std::mem::take(&mut self.splits[stage.0]), options)
            }
            StageInput::Shuffle(from, input) => {
                reduce_tasks(input, &self.stages[from.0].histogram, slots, options)
            }
        };
        let (work, tasks): (Vec<_>, _) = tasks.into_iter().unzip();
        let planned = &mut self.stages[stage.0];
        planned.units = units;
        work.into_iter().enumerate().for_each(|(place, work)| planned.add_task(work, place));
        self.show_progress(stage);
        Event::Planned { job, stage, tasks, may_steal }
    }

    pub fn assign(&mut self, attempt: AttemptId, task: TaskId, slot: usize) -> Assignment {
        let (mut map_outputs, mut chopped_keys) = (Vec::new(), Vec::new());
        for input in self.built.plan.stages[task.stage.0].input.stages() {
            map_outputs
                .extend(self.stages[input.0].accepted().map(|(_, output, _)| output.clone()));
            chopped_keys.extend(self.stages[input.0].chopped_keys());
        }
        let work = self.stages[task.stage.0].tasks[task.index].work.clone();
        let staging = self.staging.clone().into();
        Assignment { attempt, task, slot, work, map_outputs, chopped_keys, staging }
    }

    /// Shrinks a task, for its retries too, and makes a new one of its tail.
    pub fn cut(&mut self, task: TaskId, point: CutPoint) {
        let stage = &mut self.stages[task.stage.0];
        let tail = stage.tasks[task.index].work.split_off(point);
        let place = stage.order.iter().take_while(|&&index| index != task.index).count();
        stage.add_task(tail, place + 1);
        stage.steals += 1;
    }

    pub fn set_progress(&mut self, task: TaskId, units_done: u64) {
        let stage = &mut self.stages[task.stage.0];
        stage.units_done += units_done;
        stage.units_done -= std::mem::replace(&mut stage.tasks[task.index].units_done, units_done);
        self.show_progress(task.stage);
    }

    fn show_progress(&self, stage: StageId) {
        let Stage { units, units_done, .. } = self.stages[stage.0];
        let done = (units_done as f64 / units.max(1) as f64) as f32;
        self.status.set_progress(Progress { stage: stage.0 + 1, stages: self.stages.len(), done });
    }

    pub fn accept(&mut self, attempt: AttemptId, task: TaskId, success: Success) {
        let Success { output, histogram, tally } = success;
        self.set_progress(task, tally.units);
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
        let _ = self.done.send(self.check_tiling().map(|()| (self.parts(), self.summary())));
    }

    /// The last defence against a lost or doubled range: attempts say what they covered.
    fn check_tiling(&self) -> Result<()> {
        for (number, stage) in (1..).zip(&self.stages) {
            let covered: u64 = stage.accepted().map(|(_, _, tally)| tally.units).sum();
            if covered != stage.units {
                let message = format!(
                    "the tasks of stage {number} covered {covered} of {} units; this is a bug in trimtab",
                    stage.units
                );
                return Err(Error::Task { message, attempts: 1 });
            }
        }
        Ok(())
    }

    /// Empty parts are left out, unless their number is fixed or there is nothing else.
    fn parts(&self) -> Vec<PathBuf> {
        let (Some(last), Some(planned)) = (self.stages.last(), self.built.plan.stages.last())
        else {
            return Vec::new();
        };
        let is_fixed =
            matches!(planned.input, StageInput::Shuffle(_, input) if input.ranging.is_fixed());
        let mut kept: Vec<_> =
            last.accepted().filter(|(.., tally)| is_fixed || tally.records_written > 0).collect();
        if kept.is_empty() {
            kept.extend(last.accepted().next());
        }
        kept.iter().map(|(attempt, ..)| path_of(*attempt, &self.staging)).collect()
    }

    fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for (stage, planned) in self.stages.iter().zip(&self.built.plan.stages) {
            summary.retries += stage.tasks.iter().map(|task| task.failures).sum::<u32>();
            summary.steals += stage.steals;
            if matches!(planned.input, StageInput::Shuffle(..)) {
                summary.chopped_keys += stage.chopped_keys().len();
            }
            stage.accepted().for_each(|(_, _, tally)| summary.add(tally));
        }
        summary
    }

    pub fn fail(self) {
        let _ = self.done.send(Err(self.last_failure.unwrap_or(Error::Cancelled)));
    }
}
