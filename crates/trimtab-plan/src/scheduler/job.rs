//! The tasks of one job, and which of them should run.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::{Command, JobShape, Weight};
use crate::{AttemptId, JobId, NodeId, StageId, TaskId};

struct Task {
    weight: Weight,
    failures: u32,
    /// The accepted attempt, for as long as its output exists.
    output: Option<(AttemptId, NodeId)>,
}

#[derive(Default, PartialEq)]
enum Planning {
    #[default]
    NotAsked,
    Asked,
    Done,
}

#[derive(Default)]
pub(super) struct Stage {
    pub may_steal: bool,
    /// The least and the most time that its attempts have taken to get going.
    pub warm_ups: Option<(Duration, Duration)>,
    /// The units per second of its accepted attempts, ascending.
    rates: Vec<f64>,
    planning: Planning,
    tasks: Vec<Task>,
    /// Tasks that have neither output nor a running attempt, heaviest first.
    waiting: BTreeSet<(Reverse<Weight>, usize)>,
    with_output: usize,
}

impl Stage {
    pub fn usual_rate(&self) -> Option<f64> {
        self.rates.get(self.rates.len() / 2).copied()
    }

    pub fn note_rate(&mut self, rate: f64) {
        self.rates.insert(self.rates.partition_point(|other| *other < rate), rate);
    }

    pub fn note_warm_up(&mut self, warm_up: Option<Duration>) {
        if let Some(new) = warm_up {
            let (least, most) = self.warm_ups.unwrap_or((new, new));
            self.warm_ups = Some((least.min(new), most.max(new)));
        }
    }

    pub fn add_task(&mut self, weight: Weight) {
        self.tasks.push(Task { weight, failures: 0, output: None });
        self.enqueue(self.tasks.len() - 1);
    }

    fn is_complete(&self) -> bool {
        self.planning == Planning::Done && self.with_output == self.tasks.len()
    }

    fn enqueue(&mut self, index: usize) {
        self.waiting.insert((Reverse(self.tasks[index].weight), index));
    }

    /// Forgets the outputs on the chosen nodes. Their tasks run again if the stage is needed.
    fn forget_outputs(&mut self, on: impl Fn(NodeId) -> bool) -> Vec<(AttemptId, NodeId)> {
        let mut forgotten = Vec::new();
        for index in 0..self.tasks.len() {
            if let Some(output) = self.tasks[index].output.take_if(|(_, node)| on(*node)) {
                forgotten.push(output);
                self.enqueue(index);
            }
        }
        self.with_output -= forgotten.len();
        forgotten
    }

    fn discard_outputs(&mut self, commands: &mut Vec<Command>) {
        if self.with_output > 0 {
            let outputs = self.forget_outputs(|_| true).into_iter();
            commands.extend(outputs.map(|(attempt, node)| Command::Discard { attempt, node }));
        }
    }
}

pub(super) struct Job {
    id: JobId,
    shape: JobShape,
    stages: Vec<Stage>,
    /// Stages that are needed and whose inputs are complete, as of the last `advance`.
    runnable: Vec<StageId>,
}

impl Job {
    pub fn new(id: JobId, shape: JobShape) -> Job {
        let stages = shape.stage_inputs.iter().map(|_| Stage::default()).collect();
        Job { id, shape, stages, runnable: Vec::new() }
    }

    pub fn id(&self) -> JobId {
        self.id
    }

    pub fn priority(&self) -> i32 {
        self.shape.priority
    }

    pub fn is_complete(&self) -> bool {
        self.stages.last().is_none_or(Stage::is_complete)
    }

    pub fn awaits_a_plan(&self) -> bool {
        self.stages.iter().any(|stage| stage.planning == Planning::Asked)
    }

    pub fn may_speculate(&self) -> bool {
        self.shape.may_speculate
    }

    pub fn stage(&self, stage: StageId) -> &Stage {
        &self.stages[stage.0]
    }

    pub fn stage_mut(&mut self, stage: StageId) -> &mut Stage {
        &mut self.stages[stage.0]
    }

    pub fn set_tasks(&mut self, stage: StageId, tasks: Vec<Weight>, may_steal: bool) {
        let stage = &mut self.stages[stage.0];
        (stage.planning, stage.may_steal) = (Planning::Done, may_steal);
        tasks.into_iter().for_each(|weight| stage.add_task(weight));
    }

    pub fn accept(&mut self, task: TaskId, attempt: AttemptId, node: NodeId) {
        let stage = &mut self.stages[task.stage.0];
        stage.tasks[task.index].output = Some((attempt, node));
        stage.with_output += 1;
    }

    /// Counts a failure, and tells whether the task may be tried again.
    pub fn spend_retry(&mut self, task: TaskId) -> bool {
        let failures = &mut self.stages[task.stage.0].tasks[task.index].failures;
        *failures += 1;
        *failures <= self.shape.retries
    }

    pub fn enqueue(&mut self, task: TaskId) {
        self.stages[task.stage.0].enqueue(task.index);
    }

    pub fn has_inputs(&self, stage: StageId) -> bool {
        self.shape.stage_inputs[stage.0].iter().all(|input| self.stages[input.0].is_complete())
    }

    /// The last stage writes to the job's output, which outlives any node.
    fn shuffling_stages(&mut self) -> impl Iterator<Item = &mut Stage> {
        self.stages.iter_mut().rev().skip(1)
    }

    pub fn lose_node(&mut self, lost: NodeId) {
        for stage in self.shuffling_stages() {
            stage.forget_outputs(|node| node == lost);
        }
    }

    pub fn discard_shuffles(&mut self, commands: &mut Vec<Command>) {
        self.shuffling_stages().for_each(|stage| stage.discard_outputs(commands));
    }

    /// Works back from the last stage: an incomplete stage needs its inputs. Output that nothing
    /// needs is freed, and would be computed again if a later loss made it needed.
    pub fn advance(&mut self, commands: &mut Vec<Command>) {
        self.runnable.clear();
        let mut needed = vec![false; self.stages.len()];
        if let Some(last) = needed.last_mut() {
            *last = true;
        }
        for id in (0..self.stages.len()).rev().map(StageId) {
            if !needed[id.0] {
                self.stages[id.0].discard_outputs(commands);
            } else if !self.stages[id.0].is_complete() {
                self.shape.stage_inputs[id.0].iter().for_each(|input| needed[input.0] = true);
                if self.has_inputs(id) {
                    self.runnable.push(id);
                }
            }
        }
        for &stage in &self.runnable {
            if self.stages[stage.0].planning == Planning::NotAsked {
                self.stages[stage.0].planning = Planning::Asked;
                commands.push(Command::Plan { job: self.id, stage });
            }
        }
    }

    pub fn take_next_task(&mut self) -> Option<TaskId> {
        self.runnable.iter().rev().find_map(|&stage| {
            let (_, index) = self.stages[stage.0].waiting.pop_first()?;
            Some(TaskId { job: self.id, stage, index })
        })
    }
}
