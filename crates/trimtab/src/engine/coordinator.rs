//! Passes events to the scheduler, and carries out its commands.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use trimtab_plan::scheduler::{Command, Ending, Event, Outcome, Scheduler};
use trimtab_plan::{AttemptId, JobId, TaskId};

use super::stages::{Prepared, RunningJob};
use crate::attempt::{Report, Success};
use crate::executor::{Executor, Notice, TICK};
use crate::frontier::Cut;

pub(super) enum Message {
    Submit(JobId, Box<Prepared>),
    Cancel(JobId),
    Notice(Notice),
    Stop,
}

struct Coordinator {
    scheduler: Scheduler,
    executor: Box<dyn Executor>,
    started: Instant,
    slots: usize,
    jobs: HashMap<JobId, RunningJob>,
    /// Without those that were cancelled, whose news is of no interest.
    running: HashMap<AttemptId, TaskId>,
    /// Reported, until the scheduler accepts or discards them.
    successes: HashMap<AttemptId, Success>,
}

pub(super) fn run(executor: Box<dyn Executor>, inbox: Receiver<Message>) {
    let (scheduler, slots, jobs, running, successes) = Default::default();
    let started = Instant::now();
    let mut coordinator =
        Coordinator { scheduler, executor, started, slots, jobs, running, successes };
    for (node, slots) in coordinator.executor.nodes() {
        coordinator.slots += slots;
        coordinator.tell(Event::NodeJoined { node, slots });
    }
    let mut next_tick = Instant::now();
    loop {
        let message = match coordinator.running.is_empty() {
            true => inbox.recv().map_err(RecvTimeoutError::from),
            false => inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now())),
        };
        match message {
            Ok(Message::Submit(id, job)) => coordinator.on_submit(id, *job),
            Ok(Message::Cancel(id)) => coordinator.tell(Event::Cancelled(id)),
            Ok(Message::Notice(Notice::Cut(attempt, cut))) => coordinator.on_cut(attempt, cut),
            Ok(Message::Notice(Notice::Ended(attempt, report))) => {
                coordinator.on_ended(attempt, *report)
            }
            Err(RecvTimeoutError::Timeout) => {}
            Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => break,
        }
        if Instant::now() >= next_tick {
            next_tick = Instant::now() + TICK;
            coordinator.on_tick();
        }
    }
}

impl Coordinator {
    fn on_submit(&mut self, id: JobId, job: Prepared) {
        // Its cancel message may have come first.
        if !job.status.cancelled.load(Ordering::Relaxed) {
            let job = RunningJob::new(job, self.slots);
            let shape = job.shape();
            self.jobs.insert(id, job);
            self.tell(Event::Submitted { job: id, shape });
        }
    }

    fn task_of(&mut self, attempt: AttemptId) -> Option<(&mut RunningJob, TaskId)> {
        let task = *self.running.get(&attempt)?;
        Some((self.jobs.get_mut(&task.job)?, task))
    }

    fn on_tick(&mut self) {
        let readings = self.executor.readings();
        for &(attempt, reading) in &readings {
            if let Some((job, task)) = self.task_of(attempt) {
                job.set_progress(task, reading.done);
            }
        }
        self.tell(Event::Progress(readings));
    }

    fn on_cut(&mut self, attempt: AttemptId, cut: Option<Cut>) {
        let left = cut.zip(self.task_of(attempt)).map(|(Cut { point, left }, (job, task))| {
            job.cut(task, point);
            left
        });
        self.tell(Event::Cut { attempt, left });
    }

    fn on_ended(&mut self, attempt: AttemptId, report: Report) {
        let outcome = match report {
            Ok(success) => {
                self.successes.insert(attempt, success);
                Outcome::Succeeded
            }
            Err(failure) => {
                if let Some((job, task)) = self.task_of(attempt) {
                    job.note_failure(attempt, task, failure.message);
                }
                if failure.is_worth_a_retry { Outcome::Failed } else { Outcome::FailedForGood }
            }
        };
        self.running.remove(&attempt);
        self.tell(Event::Ended { attempt, outcome });
    }

    fn tell(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for command in self.scheduler.handle(event, self.started.elapsed()) {
                events.extend(self.obey(command));
            }
        }
    }

    fn obey(&mut self, command: Command) -> Option<Event> {
        match command {
            Command::Plan { job, stage } => {
                return Some(self.jobs.get_mut(&job)?.plan(job, stage));
            }
            Command::Cut { attempt, pieces, .. } => self.executor.cut(attempt, pieces),
            Command::Start { attempt, task, node, slot } => {
                let job = self.jobs.get_mut(&task.job)?;
                self.running.insert(attempt, task);
                let assignment = job.assign(attempt, task, slot);
                self.executor.start(node, &job.job.built, assignment);
            }
            Command::Cancel { attempt, .. } => {
                if let Some((job, task)) = self.task_of(attempt) {
                    job.note_end(attempt, task, false);
                }
                self.running.remove(&attempt);
                self.executor.cancel(attempt);
            }
            Command::Accept { attempt, task, .. } => {
                let success = self.successes.remove(&attempt)?;
                self.jobs.get_mut(&task.job)?.accept(attempt, task, success);
            }
            Command::Discard { attempt, .. } => {
                self.successes.remove(&attempt);
                self.executor.discard(attempt);
            }
            Command::Finish { job, ending } => match (self.jobs.remove(&job)?, ending) {
                (job, Ending::Succeeded) => job.succeed(),
                (job, Ending::Failed(_)) => job.fail(),
                (job, Ending::Cancelled) => drop(job),
            },
        }
        None
    }
}
