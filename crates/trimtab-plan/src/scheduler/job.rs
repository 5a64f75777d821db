//! The stages of one job, and which of them should run.

use std::cmp::Reverse;

use super::lane::LaneId;
use super::stage::{Planning, Stage, Task};
use super::{Command, JobShape};
use crate::{JobId, StageId, TaskId};

pub(super) struct Job {
    pub id: JobId,
    pub shape: JobShape,
    /// Its own id and 0, or after a change of priority the latest id and the number of that change.
    pub arrival: (JobId, u64),
    pub stages: Vec<Stage>,
}

impl Job {
    pub fn new(id: JobId, shape: JobShape) -> Job {
        let stages = shape.stage_inputs.iter().map(|_| Stage::default()).collect();
        Job { id, shape, arrival: (id, 0), stages }
    }

    pub fn is_complete(&self) -> bool {
        self.stages.last().is_none_or(Stage::is_complete)
    }

    pub fn task(&self, task: TaskId) -> &Task {
        &self.stages[task.stage.0].tasks[task.index]
    }

    pub fn task_mut(&mut self, task: TaskId) -> &mut Task {
        &mut self.stages[task.stage.0].tasks[task.index]
    }

    pub fn lane(&self, stage: StageId, task_priority: i32) -> LaneId {
        let priority = Reverse(i64::from(self.shape.priority) + i64::from(task_priority));
        LaneId { priority, arrival: self.arrival, job: self.id, stage: Reverse(stage) }
    }

    pub fn lane_of(&self, task: TaskId) -> LaneId {
        self.lane(task.stage, self.task(task).shape.priority)
    }

    /// Counts a failure, and tells whether the task may be tried again.
    pub fn spend_retry(&mut self, task: TaskId) -> bool {
        let retries = self.task(task).shape.retries.unwrap_or(self.shape.retries);
        let failures = &mut self.task_mut(task).failures;
        *failures = failures.saturating_add(1);
        *failures <= retries
    }

    pub fn inputs(&self, stage: StageId) -> &[StageId] {
        &self.shape.stage_inputs[stage.0]
    }

    pub fn has_inputs(&self, stage: StageId) -> bool {
        self.inputs(stage).iter().all(|input| self.stages[input.0].is_complete())
    }

    /// The last stage writes to the job's output, which outlives any node.
    pub fn shuffling_stages(&mut self) -> impl Iterator<Item = (StageId, &mut Stage)> {
        self.stages.iter_mut().enumerate().rev().skip(1).map(|(id, stage)| (StageId(id), stage))
    }

    /// The planned stages that were made, directly or not, from this one's output.
    pub fn derived_from(&self, source: StageId) -> Vec<StageId> {
        let mut derived = Vec::new();
        for stage in (source.0 + 1..self.stages.len()).map(StageId) {
            let is_tainted = |input: &StageId| *input == source || derived.contains(input);
            if self.stages[stage.0].planning == Planning::Done
                && self.inputs(stage).iter().any(is_tainted)
            {
                derived.push(stage);
            }
        }
        derived
    }

    /// For each stage, whether it should run now. Works back from the last: an incomplete stage needs
    /// its inputs. Output that nothing needs is freed, and would be computed again if a later loss
    /// made it needed.
    pub fn runnable(&mut self, commands: &mut Vec<Command>) -> Vec<bool> {
        let (mut needed, mut runnable) = (vec![false; self.stages.len()], Vec::new());
        if let Some(last) = needed.last_mut() {
            *last = true;
        }
        for id in (0..self.stages.len()).rev().map(StageId) {
            let is_due = needed[id.0] && !self.stages[id.0].is_complete();
            if is_due {
                self.inputs(id).iter().for_each(|input| needed[input.0] = true);
            } else if !needed[id.0] {
                self.stages[id.0].discard_outputs(|_| true, commands);
            }
            runnable.push(is_due && self.has_inputs(id));
        }
        runnable.reverse();
        runnable
    }
}
