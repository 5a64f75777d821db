//! A running job, as its submitter sees it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use trimtab_plan::JobId;

use super::coordinator::Message;
use crate::{Result, Summary};

/// How far a job is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The running stage, from 1. It is 0 while the input is being listed or read from a pipe.
    pub stage: usize,
    /// How many stages the job has.
    pub stages: usize,
    /// How much of the running stage is done, from 0 to 1.
    pub done: f32,
}

/// What a job's handle, its driver and the coordinator share.
#[derive(Default)]
pub(super) struct Status {
    pub cancelled: AtomicBool,
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    progress: Progress,
    has_ended: bool,
    /// From the job's end until its handle takes it.
    result: Option<Result<Summary>>,
}

impl Status {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_progress(&self, progress: Progress) {
        self.state().progress = progress;
    }

    pub fn finish(&self, result: Result<Summary>) {
        let mut state = self.state();
        (state.has_ended, state.result) = (true, Some(result));
        self.finished.notify_all();
    }

    pub fn ends_within(&self, time: Duration) -> bool {
        let waited = self.finished.wait_timeout_while(self.state(), time, |state| !state.has_ended);
        waited.unwrap_or_else(PoisonError::into_inner).0.has_ended
    }
}

/// A submitted job. Dropping the handle leaves the job running.
pub struct JobHandle {
    id: JobId,
    status: Arc<Status>,
    messages: mpsc::Sender<Message>,
}

impl JobHandle {
    pub(super) fn new(
        id: JobId,
        status: Arc<Status>,
        messages: mpsc::Sender<Message>,
    ) -> JobHandle {
        JobHandle { id, status, messages }
    }

    /// How far the job is now.
    pub fn progress(&self) -> Progress {
        self.status.state().progress
    }

    /// Ends the job and its programs. Nothing is published, unless that has begun already.
    pub fn cancel(&self) {
        self.status.cancelled.store(true, Ordering::Relaxed);
        let _ = self.messages.send(Message::Cancel(self.id));
    }

    /// Waits at most `time` for the job to end, and tells whether it has.
    pub fn ends_within(&self, time: Duration) -> bool {
        self.status.ends_within(time)
    }

    /// Waits until the output is published, or the job has failed.
    pub fn wait(self) -> Result<Summary> {
        let mut state = self.status.state();
        loop {
            match state.result.take() {
                Some(result) => return result,
                None => {
                    state = self.status.finished.wait(state).unwrap_or_else(PoisonError::into_inner)
                }
            }
        }
    }
}
