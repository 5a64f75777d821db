//! The scheduler: a state machine that takes events and the time, and returns commands.
//!
//! It owns queues, priorities, retries, cancellation and the recomputing of lost output. It knows
//! tasks only by number and cost; what they do is the coordinator's business.

mod job;
mod protocol;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::{AttemptId, JobId, NodeId, TaskId};
use job::Job;
pub use protocol::{Command, Ending, Event, JobShape, Outcome};

struct Running {
    task: TaskId,
    node: NodeId,
    since: Duration,
}

/// Shares the slots of all nodes among all jobs.
#[derive(Default)]
pub struct Scheduler {
    /// In the order in which they get slots.
    jobs: Vec<Job>,
    free_slots: BTreeMap<NodeId, usize>,
    running: BTreeMap<AttemptId, Running>,
    attempts_started: u64,
    commands: Vec<Command>,
}

impl Scheduler {
    /// Takes an event that happened at `now`, measured from any fixed moment.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Command> {
        match event {
            Event::NodeJoined { node, slots } => {
                self.free_slots.insert(node, slots);
            }
            Event::NodeLost(node) => self.on_node_lost(node),
            Event::Submitted { job, shape } => {
                let place = self.jobs.partition_point(|other| other.priority() >= shape.priority);
                self.jobs.insert(place, Job::new(job, shape));
                self.advance(job);
            }
            Event::Planned { job, stage, costs } => {
                if let Some(planned) = find(&mut self.jobs, job) {
                    planned.set_tasks(stage, costs);
                    self.advance(job);
                }
            }
            Event::Ended { attempt, outcome } => self.on_ended(attempt, outcome, now),
            Event::Cancelled(job) => self.finish(job, Ending::Cancelled),
        }
        self.fill_slots(now);
        std::mem::take(&mut self.commands)
    }

    fn on_node_lost(&mut self, node: NodeId) {
        self.free_slots.remove(&node);
        for (_, running) in self.running.extract_if(.., |_, running| running.node == node) {
            if let Some(job) = find(&mut self.jobs, running.task.job) {
                job.enqueue(running.task);
            }
        }
        for job in &mut self.jobs {
            job.lose_node(node);
            job.advance(&mut self.commands);
        }
    }

    fn on_ended(&mut self, attempt: AttemptId, outcome: Outcome, now: Duration) {
        let Some(Running { task, node, since }) = self.running.remove(&attempt) else { return };
        self.free_slots.entry(node).and_modify(|free| *free += 1);
        let job = find(&mut self.jobs, task.job);
        if outcome != Outcome::Succeeded || job.is_none() {
            self.commands.push(Command::Discard { attempt, node });
        }
        let Some(job) = job else { return };
        match outcome {
            Outcome::Succeeded => {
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
            if running.task.job == id {
                self.commands.push(Command::Cancel { attempt, node: running.node });
            }
        }
        self.jobs.remove(place).discard_shuffles(&mut self.commands);
        self.commands.push(Command::Finish { job: id, ending });
    }

    fn fill_slots(&mut self, now: Duration) {
        while let Some((&node, free)) =
            self.free_slots.iter_mut().min_by_key(|(_, free)| Reverse(**free))
            && *free > 0
            && let Some(task) = next_task(&mut self.jobs)
        {
            *free -= 1;
            let attempt = AttemptId(self.attempts_started);
            self.attempts_started += 1;
            self.running.insert(attempt, Running { task, node, since: now });
            self.commands.push(Command::Start { attempt, task, node });
        }
    }
}

/// A job that is between stages keeps its place: its next tasks are only an answer away.
fn next_task(jobs: &mut [Job]) -> Option<TaskId> {
    jobs.iter_mut().take_while(|job| !job.awaits_a_plan()).find_map(Job::take_next_task)
}

fn find(jobs: &mut [Job], id: JobId) -> Option<&mut Job> {
    jobs.iter_mut().find(|job| job.id() == id)
}
