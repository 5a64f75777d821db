//! What the coordinator knows of one job: each stage's tasks, and what came of them.

mod ending;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use trimtab_plan::scheduler::{JobShape, TaskShape};
use trimtab_plan::weighted::Weights;
use trimtab_plan::{AttemptId, CostModel, Histogram, NodeId, StageId, TaskId};

use super::handle::Status;
use super::locality::MapTask;
use super::rerun::Rerun;
use super::stage::Stage;
use super::tasks::{Tasks, map_tasks, reduce_tasks};
use crate::attempt::{Assignment, Success, path_of};
use crate::executor::Digest;
use crate::frontier::CutPoint;
use crate::job::BuiltJob;
use crate::plan::{ShuffleInput, StageInput};
use crate::report::NodeReport;
use crate::{Error, Progress, Report, Result, Summary};

/// How many of the heaviest keys `--check-contract` tries, and how many others.
const SAMPLE_KEYS: usize = 6;
/// What a map task weighs away from its cache, unless the job has weights of its own.
const UNCACHED_MAPPER: u32 = 400;

/// The last stage's files in order and the job's counts, the report even of a failure, and the
/// task that failed.
pub(crate) type StagesResult = (Result<(Vec<PathBuf>, Summary)>, Report, Option<Rerun>);

/// What a job's driver has prepared.
pub(crate) struct Prepared {
    /// The one task to run of its stage, which is then the last.
    pub rerun: Option<Rerun>,
    pub built: Arc<BuiltJob>,
    pub status: Arc<Status>,
    /// The tasks of each stage that reads files.
    pub splits: Vec<Vec<MapTask>>,
    /// The cost model of each stage.
    pub costs: Vec<CostModel>,
    pub staging: PathBuf,
    pub job_id: String,
    pub started: Instant,
    pub done: mpsc::Sender<StagesResult>,
}

pub(super) struct RunningJob {
    pub job: Prepared,
    stages: Vec<Stage>,
    slots: usize,
    /// The most that there have been, which is what the report counts with.
    workers: usize,
    last_failure: Option<Error>,
    nodes: BTreeMap<String, NodeReport>,
}

impl RunningJob {
    pub fn new(job: Prepared, slots: usize) -> RunningJob {
        let stages = job.built.plan.stages.iter().map(|_| Stage::default()).collect();
        RunningJob {
            job,
            stages,
            slots,
            workers: slots,
            last_failure: None,
            nodes: BTreeMap::new(),
        }
    }

    pub fn set_slots(&mut self, slots: usize) {
        (self.slots, self.workers) = (slots, self.workers.max(slots));
    }

    fn now(&self) -> f64 {
        self.job.started.elapsed().as_secs_f64()
    }

    /// Of all that a stage reads.
    fn histogram(&self, inputs: &[StageId]) -> Cow<'_, Histogram> {
        let mut sum = Cow::Borrowed(&self.stages[inputs[0].0].histogram);
        for input in &inputs[1..] {
            sum.to_mut().add(self.stages[input.0].histogram.clone().into_marks());
        }
        sum
    }

    /// Of each side, if the stage that reads these is a join.
    fn sides(&self, inputs: &[StageId]) -> Option<[&Histogram; 2]> {
        let sides = <[StageId; 2]>::try_from(inputs).ok()?;
        Some(sides.map(|side| &self.stages[side.0].histogram))
    }

    pub fn shape(&self) -> JobShape {
        let options = &self.job.built.spec.options;
        JobShape {
            stage_inputs: self
                .job
                .built
                .plan
                .stages
                .iter()
                .take(self.job.rerun.as_ref().map_or(usize::MAX, |rerun| rerun.stage.0 + 1))
                .map(|stage| stage.input.stages())
                .collect(),
            priority: options.priority,
            retries: options.retries,
            may_speculate: options.speculate,
            is_calls: false,
            weights: match options.remote.cache.is_some() && options.placement == Weights::default()
            {
                true => Weights { remote_mapper: UNCACHED_MAPPER, ..options.placement },
                false => options.placement,
            },
            reads_per_server: options.reads_per_server,
        }
    }

    /// Cuts a stage whose inputs are complete into tasks, and tells whether they may be cut again.
    pub fn plan(&mut self, stage: StageId) -> (Vec<TaskShape>, bool) {
        self.stages.iter_mut().for_each(Stage::renew_histogram);
        let options = &self.job.built.spec.options;
        let Tasks { tasks, units, may_steal } = match &self.job.built.plan.stages[stage.0].input {
            _ if let Some(rerun) = self.job.rerun.as_ref().filter(|it| it.stage == stage) => {
                let tasks = vec![(rerun.work.clone(), TaskShape::default())];
                Tasks { tasks, units: 0, may_steal: false }
            }
            StageInput::Files { .. } => {
                let tasks = std::mem::take(&mut self.job.splits[stage.0]);
                self.stages[stage.0].near = tasks.iter().map(|task| task.near.clone()).collect();
                map_tasks(&self.job.built.plan.stages[stage.0], tasks, options)
            }
            StageInput::Shuffle(from, input) => reduce_tasks(
                input,
                &self.histogram(from),
                self.sides(from),
                self.job.costs[stage.0],
                self.slots,
                options,
            ),
        };
        let (work, mut tasks): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
        if let Some(job) = &self.job.built.plan.stages[stage.0].classic {
            tasks.iter_mut().for_each(|task| task.retries = job.retries()[stage.0]);
        }
        let planned = &mut self.stages[stage.0];
        if let StageInput::Shuffle(_, ShuffleInput { plan: Some(plan), .. }) =
            &self.job.built.plan.stages[stage.0].input
        {
            planned.planned_chops = plan.placement.chopped_keys();
        }
        planned.units = units;
        planned.history.may_steal = may_steal;
        planned.history.weights = tasks.iter().map(|task| task.weight.total).collect();
        planned.history.roots = (0..tasks.len()).collect();
        work.into_iter().enumerate().for_each(|(place, work)| planned.add_task(work, place));
        self.show_progress(stage);
        (tasks, may_steal)
    }

    /// A task's number in its stage, and how many map tasks there are, in a run of the whole job.
    fn place_of(&self, task: TaskId) -> (usize, usize) {
        let rerun = self.job.rerun.as_ref().filter(|rerun| rerun.stage == task.stage);
        rerun.map_or((task.index, self.stages[0].tasks.len()), |it| (it.part, it.map_tasks))
    }

    pub fn assign(
        &mut self,
        attempt: AttemptId,
        task: TaskId,
        (id, node): (NodeId, Arc<str>),
        slot: usize,
    ) -> Assignment {
        let now = self.now();
        let stage = &mut self.stages[task.stage.0];
        if stage.near.get(stage.history.roots[task.index]).is_some_and(|near| near.contains(&id)) {
            stage.local_attempts.insert(attempt);
        }
        self.workers = self.workers.max(slot + 1);
        self.stages[task.stage.0].history.start(attempt, task.index, slot, now);
        let inputs = self.job.built.plan.stages[task.stage.0].input.stages();
        let (mut map_outputs, mut chopped_keys) = (Vec::new(), Vec::new());
        for input in inputs.iter().map(|input| &self.stages[input.0]) {
            map_outputs.push(input.outputs());
            chopped_keys.extend(input.chopped_keys());
        }
        let checks =
            self.job.built.spec.options.check_contract && task.index == 0 && !inputs.is_empty();
        let sample_keys =
            if checks { self.histogram(&inputs).sample_keys(SAMPLE_KEYS) } else { Vec::new() };
        let work = self.stages[task.stage.0].tasks[task.index].work.clone();
        let staging = self.job.staging.clone().into();
        let started = &mut self.stages[task.stage.0].tasks[task.index].attempts;
        let number = std::mem::replace(started, *started + 1);
        let (part, map_tasks) = self.place_of(task);
        Assignment {
            attempt,
            number,
            part,
            map_tasks,
            task,
            slot,
            node,
            work,
            map_outputs,
            sample_keys,
            chopped_keys,
            staging,
        }
    }

    /// Shrinks a task, for its retries too, and makes a new one of its tail.
    pub fn cut(&mut self, task: TaskId, point: CutPoint) {
        let stage = &mut self.stages[task.stage.0];
        let tail = stage.tasks[task.index].work.split_off(point);
        let place = stage.order.iter().take_while(|&&index| index != task.index).count();
        stage.add_task(tail, place + 1);
        stage.history.roots.push(stage.history.roots[task.index]);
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
        self.job.status.set_progress(Progress {
            stage: stage.0 + 1,
            stages: self.stages.len(),
            done,
        });
    }

    /// Whether the task has had output before, which this may not equal.
    pub fn would_change(&self, task: TaskId, digest: Option<Digest>) -> bool {
        let task = &self.stages[task.stage.0].tasks[task.index];
        task.accepted.is_some() && (digest.is_none() || digest != task.digest)
    }

    pub fn accept(
        &mut self,
        (attempt, id): (AttemptId, TaskId),
        node: &str,
        success: Success,
        digest: Option<Digest>,
    ) {
        let Success { output, histogram, tally } = success;
        let has_changed = self.would_change(id, digest);
        self.set_progress(id, tally.units);
        self.note_end(attempt, id, true);
        let node = self.node(node);
        (node.tasks, node.received_bytes) =
            (node.tasks + 1, node.received_bytes + tally.bytes_received);
        let stage = &mut self.stages[id.stage.0];
        stage.forget_outputs();
        let marks = postcard::to_stdvec(&histogram.one_of(stage.tasks.len())).expect("plain data");
        let task = &mut stage.tasks[id.index];
        (task.digest, task.marks) = (digest, marks);
        match &task.accepted {
            Some((lost, ..)) => stage.history.disown(*lost),
            None => {
                stage.history.add_times(&tally.key_times);
                stage.histogram.add(histogram.into_marks());
            }
        }
        task.accepted = Some((attempt, output, tally));
        stage.is_histogram_stale |= has_changed;
    }

    fn node(&mut self, name: &str) -> &mut NodeReport {
        let new = || NodeReport { name: name.into(), ..NodeReport::default() };
        self.nodes.entry(name.into()).or_insert_with(new)
    }

    pub fn note_loss(&mut self, node: &str) {
        self.node(node).losses += 1;
    }

    /// Forgets a stage whose input has changed, so that it can be planned again.
    pub fn reset(&mut self, stage: StageId) {
        for (attempt, ..) in std::mem::take(&mut self.stages[stage.0]).accepted() {
            let _ = std::fs::remove_file(path_of(*attempt, &self.job.staging));
        }
    }

    pub fn note_end(&mut self, attempt: AttemptId, task: TaskId, is_accepted: bool) {
        let now = self.now();
        self.stages[task.stage.0].history.end(attempt, is_accepted, now);
    }

    pub fn note_failure(&mut self, attempt: AttemptId, task: TaskId, message: String) {
        self.note_end(attempt, task, false);
        let failures = &mut self.stages[task.stage.0].tasks[task.index].failures;
        *failures += 1;
        self.last_failure = Some(Error::task(message, *failures));
        let _ = std::fs::remove_file(path_of(attempt, &self.job.staging));
    }

    pub fn excuse_failure(&mut self, task: TaskId) {
        self.stages[task.stage.0].tasks[task.index].failures -= 1;
    }
}
