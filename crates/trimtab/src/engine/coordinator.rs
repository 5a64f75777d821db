//! Passes events to the scheduler, and carries out its commands.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use trimtab_plan::scheduler::{Command, Ending, Event, Outcome, Scheduler};
use trimtab_plan::{AttemptId, JobId, TaskId};

use super::stages::RunningJob;
use crate::attempt::{Report, Success};
use crate::executor::{Executor, Notice};

pub(super) enum Message {
    Submit(JobId, Box<RunningJob>),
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
    for message in inbox {
        match message {
            Message::Submit(id, job) => coordinator.on_submit(id, *job),
            Message::Cancel(id) => coordinator.tell(Event::Cancelled(id)),
            Message::Notice(Notice::Progress(attempt, done)) => {
                coordinator.on_progress(attempt, done)
            }
            Message::Notice(Notice::Ended(attempt, report)) => {
                coordinator.on_ended(attempt, *report)
            }
            Message::Stop => break,
        }
    }
}

impl Coordinator {
    fn on_submit(&mut self, id: JobId, job: RunningJob) {
        // Its cancel message may have come first.
        if !job.status.cancelled.load(Ordering::Relaxed) {
            let shape = job.shape();
            self.jobs.insert(id, job);
            self.tell(Event::Submitted { job: id, shape });
        }
    }

    fn on_progress(&mut self, attempt: AttemptId, done: f32) {
        if let Some(&task) = self.running.get(&attempt)
            && let Some(job) = self.jobs.get_mut(&task.job)
        {
            job.set_progress(task, done);
        }
    }

    fn on_ended(&mut self, attempt: AttemptId, report: Report) {
        let Some(task) = self.running.remove(&attempt) else { return };
        let outcome = match report {
            Ok(success) => {
                self.successes.insert(attempt, success);
                Outcome::Succeeded
            }
            Err(failure) => {
                if let Some(job) = self.jobs.get_mut(&task.job) {
                    job.note_failure(attempt, task, failure.message);
                }
                if failure.is_worth_a_retry { Outcome::Failed } else { Outcome::FailedForGood }
            }
        };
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
                let costs = self.jobs.get_mut(&job)?.plan(stage, self.slots);
                return Some(Event::Planned { job, stage, costs });
            }
            Command::Start { attempt, task, node } => {
                let job = self.jobs.get_mut(&task.job)?;
                self.running.insert(attempt, task);
                let assignment = job.assign(attempt, task);
                self.executor.start(node, &job.built, assignment);
            }
            Command::Cancel { attempt, .. } => self.executor.cancel(attempt),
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
