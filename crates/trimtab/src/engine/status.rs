//! What a job's handle, its driver and the coordinator share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, SystemTime};

use trimtab_plan::{JobId, StageId, TaskId};

use crate::executor::lock;

/// How far a job is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The running stage, from 1. It is 0 while the input is being listed, read from a pipe or split.
    pub stage: usize,
    /// How many stages the job has.
    pub stages: usize,
    /// How much of the running stage is done, from 0 to 1.
    pub done: f32,
}

/// Where a job or a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It waits for a slot. A task comes back here before a retry, and when its node is lost.
    Queued,
    /// It has started.
    Running,
    /// It was cancelled, and has not stopped yet.
    Cancelling,
    /// It was cancelled, or another task of its job failed.
    Cancelled,
    /// It succeeded.
    Completed,
    /// It failed, and will not be tried again.
    Failed,
}

/// A job, at the moment when its handle was asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobState {
    /// Unique within its engine.
    pub id: JobId,
    /// Where it is in its life.
    pub state: State,
    /// The latest that it was given.
    pub priority: i32,
    /// When it was submitted.
    pub created: SystemTime,
    /// When its first task started.
    pub started: Option<SystemTime>,
    /// When its result was ready.
    pub finished: Option<SystemTime>,
}

/// A task, at the moment when its job's handle was asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskState {
    /// The same for all its attempts. In a compute job, `index` is its place in the split.
    pub id: TaskId,
    /// Where it is in its life.
    pub state: State,
    /// The node of its latest attempt, or of the accepted one.
    pub node: Option<Arc<str>>,
    /// How many attempts have started, on lost nodes too.
    pub attempts: u32,
    /// When it was first queued.
    pub created: SystemTime,
    /// When its latest attempt started.
    pub started: Option<SystemTime>,
    /// When it reached its last state.
    pub finished: Option<SystemTime>,
    /// How many attempts are running.
    live: u32,
}

impl TaskState {
    fn end(&mut self, state: State, now: SystemTime) {
        (self.state, self.finished) = (state, Some(now));
    }
}

pub(crate) struct Status {
    pub cancelled: AtomicBool,
    /// It has begun to publish its output in a store.
    pub is_uploading: AtomicBool,
    record: Mutex<Record>,
    finished: Condvar,
}

pub(super) struct Record {
    pub job: JobState,
    pub progress: Progress,
    /// By stage.
    pub tasks: Vec<Vec<TaskState>>,
    pub waker: Option<Waker>,
}

impl Status {
    pub(super) fn new(id: JobId, priority: i32) -> Status {
        let (state, created) = (State::Queued, SystemTime::now());
        let job = JobState { id, state, priority, created, started: None, finished: None };
        let record = Record { job, progress: Progress::default(), tasks: Vec::new(), waker: None };
        let (cancelled, is_uploading) = Default::default();
        Status { cancelled, is_uploading, record: record.into(), finished: Condvar::new() }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        lock(&self.record)
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        self.record().progress = progress;
    }

    pub(super) fn finish(&self, state: State) {
        let mut record = self.record();
        (record.job.state, record.job.finished) = (state, Some(SystemTime::now()));
        let waker = record.waker.take();
        drop(record);
        self.finished.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn ends_within(&self, time: Duration) -> bool {
        let is_running = |record: &mut Record| record.job.finished.is_none();
        let waited = self.finished.wait_timeout_while(self.record(), time, is_running);
        waited.unwrap_or_else(PoisonError::into_inner).0.job.finished.is_some()
    }
}

impl Record {
    pub fn add_tasks(&mut self, stage: StageId, count: usize) {
        self.tasks.resize(self.tasks.len().max(stage.0 + 1), Vec::new());
        let (tasks, created) = (&mut self.tasks[stage.0], SystemTime::now());
        tasks.extend((tasks.len()..tasks.len() + count).map(|index| TaskState {
            id: TaskId { job: self.job.id, stage, index },
            state: State::Queued,
            node: None,
            attempts: 0,
            created,
            started: None,
            finished: None,
            live: 0,
        }));
    }

    fn task(&mut self, id: TaskId) -> Option<&mut TaskState> {
        self.tasks.get_mut(id.stage.0)?.get_mut(id.index)
    }

    pub fn begin_attempt(&mut self, id: TaskId, node: Arc<str>) {
        if self.job.state == State::Queued {
            self.job.state = State::Running;
        }
        self.watch_attempt(id);
        self.count_attempt(id, node);
    }

    /// Notes an attempt that may be running.
    pub fn watch_attempt(&mut self, id: TaskId) {
        if let Some(task) = self.task(id) {
            (task.state, task.finished, task.live) = (State::Running, None, task.live + 1);
        }
    }

    pub fn count_attempt(&mut self, id: TaskId, node: Arc<str>) {
        let now = SystemTime::now();
        self.job.started.get_or_insert(now);
        if let Some(task) = self.task(id) {
            (task.node, task.started, task.attempts) = (Some(node), Some(now), task.attempts + 1);
        }
    }

    /// For each one that is watched. `is_counted_rightly` is false if it was counted, and its slot gave
    /// it back after all.
    pub fn end_attempt(&mut self, id: TaskId, is_counted_rightly: bool) {
        let Some(task) = self.task(id).filter(|task| task.live > 0) else { return };
        task.live -= 1;
        task.attempts -= u32::from(!is_counted_rightly);
        match task.state {
            State::Running if task.live == 0 => task.state = State::Queued,
            State::Cancelling if task.live == 0 => task.end(State::Cancelled, SystemTime::now()),
            _ => {}
        }
    }

    pub fn end_task(&mut self, id: TaskId, state: State, node: Option<Arc<str>>) {
        if let Some(task) = self.task(id) {
            task.end(state, SystemTime::now());
            task.node = node.or(task.node.take());
        }
    }

    /// `are_watched` if the running ones will still be heard of.
    pub fn cancel_tasks(&mut self, are_watched: bool) {
        let now = SystemTime::now();
        for task in self.tasks.iter_mut().flatten().filter(|task| task.finished.is_none()) {
            match task.state {
                State::Running if are_watched => task.state = State::Cancelling,
                _ => task.end(State::Cancelled, now),
            }
        }
    }

    /// Whether any task is waiting for a slot, or is still to be made.
    pub fn has_tasks_to_start(&self) -> bool {
        let is_queued = |task: &TaskState| task.state == State::Queued;
        let has_stages = self.progress.stage == 0 || self.progress.stage < self.progress.stages;
        matches!(self.job.state, State::Queued | State::Running)
            && (has_stages || self.tasks.iter().flatten().any(is_queued))
    }
}
