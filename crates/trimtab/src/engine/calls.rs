//! What the coordinator knows of one compute job.

use std::sync::{Arc, mpsc};

use trimtab_plan::TaskId;
use trimtab_plan::scheduler::{Ending, JobShape, TaskShape};

use super::Status;
use crate::compute::{Call, ComputeOptions, Request};
use crate::{BString, Error, Progress, Result};

/// Each task's result and node, in split order.
pub(crate) type Answers = Vec<Option<(BString, Arc<str>)>>;

pub(crate) struct CallsJob {
    pub status: Arc<Status>,
    requests: Vec<Arc<Request>>,
    /// Until the scheduler asks for them.
    shapes: Vec<TaskShape>,
    retries: u32,
    /// The place in the split of its only task, if it is a rerun.
    rerun: Option<usize>,
    failures: Vec<u32>,
    last_failure: String,
    answers: Answers,
    answered: usize,
    done: mpsc::Sender<Result<Answers>>,
}

impl CallsJob {
    pub fn new(
        status: Arc<Status>,
        tasks: Vec<(Arc<Request>, TaskShape)>,
        &ComputeOptions { retries, rerun, .. }: &ComputeOptions,
        done: mpsc::Sender<Result<Answers>>,
    ) -> CallsJob {
        let (failures, answers) = (vec![0; tasks.len()], vec![None; tasks.len()]);
        let (requests, shapes) = tasks.into_iter().unzip();
        let (last_failure, answered) = Default::default();
        CallsJob {
            status,
            requests,
            shapes,
            retries,
            rerun,
            failures,
            last_failure,
            answers,
            answered,
            done,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    pub(super) fn shape(&self) -> JobShape {
        let stage_inputs = vec![Vec::new()];
        JobShape { stage_inputs, retries: self.retries, is_calls: true, ..JobShape::default() }
    }

    pub(super) fn plan(&mut self) -> Vec<TaskShape> {
        self.show_progress();
        std::mem::take(&mut self.shapes)
    }

    fn show_progress(&self) {
        let done = self.answered as f32 / self.len().max(1) as f32;
        self.status.set_progress(Progress { stage: 1, stages: 1, done });
    }

    pub(super) fn call(&self, task: TaskId) -> Call {
        let (request, failures) = (self.requests[task.index].clone(), self.failures[task.index]);
        Call { request, task: TaskId { index: self.place(task), ..task }, failures }
    }

    fn place(&self, task: TaskId) -> usize {
        self.rerun.unwrap_or(task.index)
    }

    pub(super) fn accept(&mut self, task: TaskId, answer: BString, node: Arc<str>) {
        self.answers[task.index] = Some((answer, node));
        self.answered += 1;
        self.show_progress();
    }

    fn describe(&self, task: TaskId) -> String {
        format!("task {}, a call of {:?}", self.place(task), self.requests[task.index].function)
    }

    pub(super) fn note_failure(&mut self, task: TaskId, node: &str, message: &str) {
        self.failures[task.index] = self.failures[task.index].saturating_add(1);
        self.last_failure = format!("{} on node {node:?}: {message}", self.describe(task));
    }

    pub(super) fn finish(self, ending: Ending) {
        let result = match ending {
            Ending::Succeeded => Ok(self.answers),
            Ending::Failed(task) => Err(Error::Task {
                message: self.last_failure,
                attempts: self.failures[task.index],
                report: None,
                call: self.rerun.is_none().then_some(task.index),
            }),
            Ending::Stranded(task) => {
                let task = self.describe(task);
                Err(Error::task(format!("{task}: every node that may run it has left"), 1))
            }
            Ending::Cancelled => Err(Error::Cancelled),
        };
        let _ = self.done.send(result);
    }

    pub(super) fn refuse(self, error: Error) {
        let _ = self.done.send(Err(error));
    }
}
