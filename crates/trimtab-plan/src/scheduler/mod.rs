//! The scheduler: a state machine that takes events and the time, and returns commands.
//!
//! It owns queues, priorities, retries, cancellation, stealing and the recomputing of lost output.
//! It knows tasks only by number and weight; what they do is the coordinator's business.

mod job;
mod pace;
mod protocol;
mod stealing;

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::{AttemptId, JobId, NodeId, TaskId};
use job::Job;
use pace::Pace;
pub use protocol::{Command, Ending, Event, JobShape, Outcome, Reading, Weight};

struct Running {
    task: TaskId,
    node: NodeId,
    slot: usize,
    since: Duration,
    pace: Pace,
    is_being_cut: bool,
    refused_at: Option<Duration>,
    /// Its task has had two attempts at once. They must keep the same range, so neither is cut.
    has_twin: bool,
    /// Its twin was accepted.
    has_lost: bool,
}

/// Shares the slots of all nodes among all jobs.
#[derive(Default)]
pub struct Scheduler {
    /// In the order in which they get slots.
    jobs: Vec<Job>,
    /// Longest idle first, so that a retry or a tail tends not to land where the trouble was.
    free_slots: BTreeMap<NodeId, VecDeque<usize>>,
    running: BTreeMap<AttemptId, Running>,
    attempts_started: u64,
    commands: Vec<Command>,
}

impl Scheduler {
    /// Takes an event that happened at `now`, measured from any fixed moment.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Command> {
        match event {
            Event::NodeJoined { node, slots } => {
                self.free_slots.insert(node, (0..slots).collect());
            }
            Event::NodeLost(node) => self.on_node_lost(node),
            Event::Submitted { job, shape } => {
                let place = self.jobs.partition_point(|other| other.priority() >= shape.priority);
                self.jobs.insert(place, Job::new(job, shape));
                self.advance(job);
            }
            Event::Planned { job, stage, tasks, may_steal } => {
                if let Some(planned) = find(&mut self.jobs, job) {
                    planned.set_tasks(stage, tasks, may_steal);
                    self.advance(job);
                }
            }
            Event::Progress(readings) => {
                readings
                    .into_iter()
                    .for_each(|(attempt, reading)| self.on_reading(attempt, reading, now));
            }
            Event::Cut { attempt, left } => self.on_cut(attempt, left, now),
            Event::Ended { attempt, outcome } => self.on_ended(attempt, outcome, now),
            Event::Cancelled(job) => self.finish(job, Ending::Cancelled),
        }
        self.fill_slots(now);
        self.steal(now);
        std::mem::take(&mut self.commands)
    }

    fn on_reading(&mut self, attempt: AttemptId, reading: Reading, now: Duration) {
        if let Some(running) = self.running.get_mut(&attempt)
            && let Some(job) = find(&mut self.jobs, running.task.job)
        {
            running.pace.observe(reading, now);
            job.stage_mut(running.task.stage).note_warm_up(reading.warm_up);
        }
    }

    fn on_cut(&mut self, attempt: AttemptId, left: Option<u64>, now: Duration) {
        let Some(running) = self.running.get_mut(&attempt) else { return };
        running.is_being_cut = false;
        running.refused_at = left.is_none().then_some(now);
        if let (Some(left), Some(job)) = (left, find(&mut self.jobs, running.task.job)) {
            running.pace.reading.left = left;
            job.stage_mut(running.task.stage).add_task(Weight::default());
        }
    }

    /// Another attempt at the task that may still be accepted.
    fn twin_of(&mut self, ended: &Running) -> Option<(&AttemptId, &mut Running)> {
        let is_twin = |other: &Running| other.task == ended.task && !other.has_lost;
        ended.has_twin.then(|| self.running.iter_mut().find(|(_, other)| is_twin(other)))?
    }

    fn on_node_lost(&mut self, node: NodeId) {
        self.free_slots.remove(&node);
        let lost: Vec<_> = self.running.extract_if(.., |_, running| running.node == node).collect();
        for (_, running) in lost {
            if !running.has_lost
                && self.twin_of(&running).is_none()
                && let Some(job) = find(&mut self.jobs, running.task.job)
            {
                job.enqueue(running.task);
            }
        }
        for job in &mut self.jobs {
            job.lose_node(node);
            job.advance(&mut self.commands);
        }
    }

    fn on_ended(&mut self, attempt: AttemptId, outcome: Outcome, now: Duration) {
        let Some(ended) = self.running.remove(&attempt) else { return };
        let Running { task, node, slot, since, .. } = ended;
        self.free_slots.entry(node).and_modify(|free| free.push_back(slot));
        let is_wanted = !ended.has_lost && find(&mut self.jobs, task.job).is_some();
        if outcome != Outcome::Succeeded || !is_wanted {
            self.commands.push(Command::Discard { attempt, node });
        }
        if !is_wanted {
            return;
        } else if let Some((&twin, other)) = self.twin_of(&ended) {
            if outcome != Outcome::Succeeded {
                return;
            }
            other.has_lost = true;
            let cancel = Command::Cancel { attempt: twin, node: other.node };
            self.commands.push(cancel);
        }
        let Some(job) = find(&mut self.jobs, task.job) else { return };
        match outcome {
            Outcome::Succeeded => {
                let units = ended.pace.reading.done + ended.pace.reading.left;
                if units > 0 && now > since {
                    job.stage_mut(task.stage).note_rate(units as f64 / (now - since).as_secs_f64());
                }
                job.accept(task, attempt, node);
                self.commands.push(Command::Accept { attempt, task, node, ran: since..now });
                self.advance(task.job);
            }
            // An attempt whose input was lost under it is not to blame.
            _ if !job.has_inputs(task.stage) => job.enqueue(task),
            Outcome::Failed if job.spend_retry(task) => job.enqueue(task),
            _ => self.finish(task.job, Ending::Failed(attempt)),
        }
    }

    fn advance(&mut self, id: JobId) {
        match find(&mut self.jobs, id) {
            Some(job) if job.is_complete() => self.finish(id, Ending::Succeeded),
            Some(job) => job.advance(&mut self.commands),
            None => {}
        }
    }

    fn finish(&mut self, id: JobId, ending: Ending) {
        let Some(place) = self.jobs.iter().position(|job| job.id() == id) else { return };
        for (&attempt, running) in &self.running {
            if running.task.job == id && !running.has_lost {
                self.commands.push(Command::Cancel { attempt, node: running.node });
            }
        }
        self.jobs.remove(place).discard_shuffles(&mut self.commands);
        self.commands.push(Command::Finish { job: id, ending });
    }

    fn fill_slots(&mut self, now: Duration) {
        while self.free_slots.values().any(|free| !free.is_empty())
            && let Some(task) = next_task(&mut self.jobs)
        {
            self.start(task, now);
        }
    }

    /// On the node with the most free slots. The caller knows that there is one.
    fn start(&mut self, task: TaskId, now: Duration) {
        let freest = self.free_slots.iter_mut().min_by_key(|(_, free)| Reverse(free.len()));
        let slot = freest.and_then(|(&node, free)| Some((node, free.pop_front()?)));
        let (node, slot) = slot.expect("a slot is free");
        let attempt = AttemptId(self.attempts_started);
        self.attempts_started += 1;
        let (is_being_cut, refused_at, has_twin, has_lost) = Default::default();
        let (since, pace) = (now, Pace::new(now));
        let running =
            Running { task, node, slot, since, pace, is_being_cut, refused_at, has_twin, has_lost };
        self.running.insert(attempt, running);
        self.commands.push(Command::Start { attempt, task, node, slot });
    }
}

/// A job that is between stages keeps its place: its next tasks are only an answer away.
fn next_task(jobs: &mut [Job]) -> Option<TaskId> {
    jobs.iter_mut().take_while(|job| !job.awaits_a_plan()).find_map(Job::take_next_task)
}

fn find(jobs: &mut [Job], id: JobId) -> Option<&mut Job> {
    jobs.iter_mut().find(|job| job.id() == id)
}
