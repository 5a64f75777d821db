//! A running job, as its submitter sees it.

use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll};
use std::time::Duration;

use trimtab_plan::JobId;

use super::coordinator::Message;
pub(super) use super::status::Status;
use super::status::{JobState, Progress, State, TaskState};
use crate::executor::lock;
use crate::{Error, Result, Summary};

/// A submitted job, whose result is a `T`. Dropping the handle leaves the job running.
///
/// Threads may share it. It is also a [`Future`] of the result, for any runtime or none.
pub struct JobHandle<T = Summary> {
    pub(super) id: JobId,
    pub(super) status: Arc<Status>,
    /// From the job's end until it is taken.
    pub(super) result: Arc<Mutex<Option<Result<T>>>>,
    pub(super) messages: mpsc::Sender<Message>,
}

impl<T> JobHandle<T> {
    /// Unique within its engine.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// How far the job is now.
    pub fn progress(&self) -> Progress {
        self.status.record().progress
    }

    /// The job's state and times.
    pub fn state(&self) -> JobState {
        self.status.record().job.clone()
    }

    /// Every task that has been made so far, stage by stage. A compute job's are in split order.
    pub fn tasks(&self) -> Vec<TaskState> {
        self.status.record().tasks.concat()
    }

    /// Ends the job and its programs. Nothing is published, unless that has begun already.
    pub fn cancel(&self) {
        self.status.cancelled.store(true, Ordering::Relaxed);
        let mut record = self.status.record();
        if record.job.finished.is_none() {
            record.job.state = State::Cancelling;
            let _ = self.messages.send(Message::Cancel(self.id));
        }
    }

    /// Moves the job's waiting tasks behind those of the other jobs of that priority. Running tasks
    /// are never put aside. Returns false, and changes nothing, if the job has that priority already
    /// or has nothing left to start.
    pub fn set_priority(&self, priority: i32) -> bool {
        let mut record = self.status.record();
        let is_changed = record.job.priority != priority && record.has_tasks_to_start();
        if is_changed {
            record.job.priority = priority;
            let _ = self.messages.send(Message::Prioritize(self.id, priority));
        }
        is_changed
    }

    /// Waits at most `time` for the job to end, and tells whether it has.
    pub fn ends_within(&self, time: Duration) -> bool {
        self.status.ends_within(time)
    }

    /// Waits until the job has ended and any output is published.
    pub fn wait(self) -> Result<T> {
        self.take_result()
    }

    /// [`JobHandle::wait`] for a handle that is shared, or still wanted. Only the first call gets the
    /// result, and later ones an error.
    pub fn take_result(&self) -> Result<T> {
        while !self.ends_within(Duration::MAX) {}
        let taken = || Err(Error::Usage("the job's result has been taken already".into()));
        lock(&self.result).take().unwrap_or_else(taken)
    }
}

impl<T> Future for JobHandle<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        let mut record = self.status.record();
        if record.job.finished.is_none() {
            record.waker = Some(context.waker().clone());
            return Poll::Pending;
        }
        drop(record);
        Poll::Ready(self.take_result())
    }
}
