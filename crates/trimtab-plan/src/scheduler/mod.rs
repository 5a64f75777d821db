//! The scheduler: a state machine that takes events and the time, and returns commands.
//!
//! It owns queues, placement, priorities, retries, cancellation, stealing and the recomputing of lost
//! output. It knows tasks only by their [`TaskShape`]; what they do is the coordinator's business.
//!
//! An event about one attempt costs time logarithmic in the number of nodes, tasks and attempts. A new
//! stage, a change of priority, and a node that joins or leaves cost a pass over the tasks concerned.

mod dispatch;
mod job;
mod lane;
mod nodes;
mod pace;
mod placing;
mod protocol;
mod queues;
mod stage;
mod stealing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::round_robin::ReadCounts;
use crate::{AttemptId, IdMap, JobId, NodeId, StageId, TaskId};
use job::Job;
use lane::{Lane, LaneId, Ticket};
use nodes::Nodes;
use pace::Pace;
pub use protocol::{
    Command, Ending, Event, JobShape, Outcome, Reading, Seat, Target, TaskShape, Weight,
};
use stage::{Stage, Standing, Task};

struct Running {
    task: TaskId,
    seat: Seat,
    /// When it began, or until then when it was given to its slot.
    since: Duration,
    pace: Pace,
    server: Option<Arc<str>>,
    is_call: bool,
    is_being_cut: bool,
    refused_at: Option<Duration>,
    /// An attempt at its task that ran at the same time. They must keep one range, so neither is cut.
    twin: Option<AttemptId>,
    /// It was cancelled. Its task, stage and job may be gone.
    is_unwanted: bool,
    /// A node with some of its input left while it ran, so it is not to blame if it fails.
    has_lost_input: bool,
}

/// Shares the slots of all nodes among all jobs.
#[derive(Default)]
pub struct Scheduler {
    is_far: bool,
    now: Duration,
    jobs: BTreeMap<JobId, Job>,
    latest_arrival: Option<(JobId, u64)>,
    /// A job that is between stages keeps its place: its next tasks are only an answer away.
    plans_awaited: BTreeSet<(JobId, StageId)>,
    /// None is empty.
    lanes: BTreeMap<LaneId, Lane>,
    /// Tasks that no node is left for. Their jobs fail before the event is over.
    stranded: Vec<TaskId>,
    reads: ReadCounts,
    /// By server.
    parked: BTreeMap<String, BTreeSet<(LaneId, Ticket)>>,
    nodes: Nodes,
    /// Nodes that have gained a free slot or a task since the slots were last filled.
    to_visit: BTreeSet<NodeId>,
    /// Every slot that has attempts behind its running one, and some that had.
    with_backlog: BTreeSet<Seat>,
    running: IdMap<AttemptId, Running>,
    attempts_started: u64,
    events_since_stealing: usize,
    commands: Vec<Command>,
}

impl Scheduler {
    /// Takes an event that happened at `now`, measured from any fixed moment.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Command> {
        self.now = now;
        let (is_tick, mut relieved) = (matches!(event, Event::Progress(_)), None);
        match event {
            Event::NodeJoined(node) => {
                self.on_node_lost(node.id);
                self.to_visit.insert(node.id);
                self.nodes.join(node);
                self.replan();
            }
            Event::NodeLost(node) => {
                self.on_node_lost(node);
                self.replan();
            }
            Event::Submitted { job, shape } => {
                self.latest_arrival = self.latest_arrival.max(Some((job, 0)));
                self.jobs.insert(job, Job::new(job, shape));
                self.advance(job);
            }
            Event::Planned { job, stage, tasks, may_steal } => {
                if self.plans_awaited.remove(&(job, stage))
                    && let Some(planned) = self.jobs.get_mut(&job)
                {
                    planned.stages[stage.0].set_tasks(tasks, may_steal);
                    self.advance(job);
                    self.recall(true);
                }
            }
            Event::Progress(readings) => {
                readings
                    .into_iter()
                    .for_each(|(attempt, reading)| self.on_reading(attempt, reading));
                self.recall(false);
                if !self.lanes.is_empty() {
                    self.to_visit.extend(self.nodes.with_room());
                }
            }
            Event::Cut { attempt, left } => self.on_cut(attempt, left),
            Event::Ended { attempt, outcome } => relieved = self.on_ended(attempt, outcome),
            Event::Prioritized { job, priority } => self.on_prioritized(job, priority),
            Event::Cancelled(job) => self.finish(job, Ending::Cancelled),
        }
        while let Some(task) = self.stranded.pop() {
            self.finish(task.job, Ending::Stranded(task));
        }
        if self.plans_awaited.is_empty() {
            self.fill_slots();
            relieved.into_iter().for_each(|seat| self.hand_ahead(seat));
            self.steal(is_tick);
        }
        std::mem::take(&mut self.commands)
    }

    /// Whether [`Event::Progress`] could start or cut anything now.
    pub(crate) fn has_idle_slots(&self) -> bool {
        self.nodes.idle_slots() > 0
    }

    fn on_reading(&mut self, attempt: AttemptId, reading: Reading) {
        if let Some(running) = self.running.get_mut(&attempt).filter(|one| !one.is_unwanted)
            && let Some(job) = self.jobs.get_mut(&running.task.job)
        {
            running.pace.observe(reading, self.now);
            job.stages[running.task.stage.0].note_warm_up(reading.warm_up);
        }
    }

    fn on_cut(&mut self, attempt: AttemptId, left: Option<u64>) {
        let Some(running) = self.running.get_mut(&attempt) else { return };
        running.is_being_cut = false;
        running.refused_at = left.is_none().then_some(self.now);
        let (task, left) = (running.task, left.filter(|_| !running.is_unwanted));
        if let (Some(left), Some(job)) = (left, self.jobs.get_mut(&task.job)) {
            running.pace.reading.left = left;
            let head = job.task(task);
            let (tail, turn) =
                (TaskShape { weight: Weight::default(), ..head.shape.clone() }, head.turn);
            let stage = &mut job.stages[task.stage.0];
            let index = stage.tasks.len();
            stage.tasks.push(Task::new(tail, turn));
            self.enqueue(TaskId { index, ..task });
        }
    }

    fn on_prioritized(&mut self, id: JobId, priority: i32) {
        self.close_all(id);
        if let (Some(job), Some(latest)) = (self.jobs.get_mut(&id), &mut self.latest_arrival) {
            latest.1 += 1;
            (job.shape.priority, job.arrival) = (priority, *latest);
        }
        self.advance(id);
        self.recall(true);
    }

    /// Another attempt at the task that may still be accepted.
    fn twin_of(&self, ended: &Running) -> Option<AttemptId> {
        ended.twin.filter(|twin| self.running.get(twin).is_some_and(|twin| !twin.is_unwanted))
    }

    fn on_node_lost(&mut self, node: NodeId) {
        if self.nodes.slots(node) == 0 {
            return;
        }
        self.with_backlog.retain(|seat| seat.node != node);
        for attempt in self.nodes.leave(node) {
            let Some(lost) = self.running.remove(&attempt) else { continue };
            lost.server.iter().for_each(|server| self.end_read(server));
            if !lost.is_unwanted && self.twin_of(&lost).is_none() {
                self.enqueue(lost.task);
            }
        }
        let mut damaged = BTreeSet::new();
        for (&id, job) in &mut self.jobs {
            for (stage_id, stage) in job.shuffling_stages() {
                if stage.discard_outputs(|holder| holder == node, &mut self.commands) {
                    damaged.insert((id, stage_id));
                }
            }
        }
        for running in self.running.values_mut().filter(|running| !running.is_unwanted) {
            let TaskId { job, stage, .. } = running.task;
            let is_damaged = |&input: &StageId| damaged.contains(&(job, input));
            running.has_lost_input |= self.jobs[&job].inputs(stage).iter().any(is_damaged);
        }
    }

    fn replan(&mut self) {
        for job in self.jobs.keys().copied().collect::<Vec<_>>() {
            self.close_all(job);
            self.advance(job);
        }
    }

    /// Returns its seat.
    fn on_ended(&mut self, attempt: AttemptId, outcome: Outcome) -> Option<Seat> {
        let ended = self.running.remove(&attempt)?;
        let Running { task, seat, .. } = ended;
        self.leave_seat(attempt, seat);
        ended.server.iter().for_each(|server| self.end_read(server));
        let is_success = matches!(outcome, Outcome::Succeeded | Outcome::Differed);
        if (!is_success || ended.is_unwanted) && !ended.is_call {
            self.commands.push(Command::Discard { attempt, node: seat.node });
        }
        let twin = self.twin_of(&ended);
        if ended.is_unwanted || (twin.is_some() && !is_success) {
            return Some(seat);
        }
        twin.into_iter().for_each(|twin| self.cancel(twin));
        let job = self.jobs.get_mut(&task.job)?;
        match outcome {
            Outcome::Succeeded => self.accept(attempt, &ended),
            Outcome::Differed => {
                job.derived_from(task.stage)
                    .into_iter()
                    .for_each(|stage| self.reset(task.job, stage));
                self.accept(attempt, &ended);
                self.advance(task.job);
            }
            Outcome::Returned => self.enqueue(task),
            _ if ended.has_lost_input || !job.has_inputs(task.stage) => {
                self.commands.push(Command::Excuse(task));
                self.enqueue(task);
            }
            Outcome::Failed if job.spend_retry(task) => self.enqueue(task),
            _ => self.finish(task.job, Ending::Failed(task)),
        }
        Some(seat)
    }

    fn leave_seat(&mut self, attempt: AttemptId, seat: Seat) {
        let given = self.nodes.given(seat);
        let place = given.iter().position(|other| *other == attempt);
        place.and_then(|place| given.remove(place));
        match given.front().copied() {
            None => {
                self.nodes.free_seat(seat);
                self.to_visit.insert(seat.node);
            }
            Some(next) if place == Some(0) => {
                self.running.entry(next).and_modify(|running| running.since = self.now);
                self.commands.push(Command::Begun(next));
            }
            Some(_) => {}
        }
    }

    fn accept(&mut self, attempt: AttemptId, ended: &Running) {
        let (id, node, took) = (ended.task, ended.seat.node, self.now.saturating_sub(ended.since));
        let Some(job) = self.jobs.get_mut(&id.job) else { return };
        let stage = &mut job.stages[id.stage.0];
        let units = ended.pace.reading.done + ended.pace.reading.left;
        if units > 0 && !took.is_zero() {
            stage.note_rate(units as f64 / took.as_secs_f64());
        }
        stage.note_time(id.index, took);
        let task = &mut stage.tasks[id.index];
        (task.standing, task.was_done) = (Standing::Done(attempt, node), true);
        stage.done += 1;
        self.commands.push(Command::Accept { attempt, task: id, node });
        if stage.is_complete() {
            self.advance(id.job);
        }
    }

    fn cancel(&mut self, attempt: AttemptId) {
        if let Some(running) = self.running.get_mut(&attempt)
            && !std::mem::replace(&mut running.is_unwanted, true)
        {
            self.commands.push(Command::Cancel { attempt, seat: running.seat });
        }
    }

    fn cancel_all(&mut self, of: impl Fn(TaskId) -> bool) {
        let ours = self.running.iter().filter(|(_, running)| of(running.task));
        let ours: Vec<_> = ours.map(|(&attempt, running)| (attempt, running.seat)).collect();
        // First, or a slot would begin the next call as soon as the one before is cancelled.
        let seats: BTreeSet<Seat> = ours.iter().map(|&(_, seat)| seat).collect();
        self.commands.extend(seats.intersection(&self.with_backlog).copied().map(Command::Recall));
        ours.into_iter().for_each(|(attempt, _)| self.cancel(attempt));
    }

    fn reset(&mut self, id: JobId, stage: StageId) {
        self.cancel_all(|task| (task.job, task.stage) == (id, stage));
        self.close(id, stage);
        if let Some(job) = self.jobs.get_mut(&id) {
            let mut old: Stage = std::mem::take(&mut job.stages[stage.0]);
            old.discard_outputs(|_| true, &mut self.commands);
            self.commands.push(Command::Reset { job: id, stage });
        }
    }

    fn finish(&mut self, id: JobId, ending: Ending) {
        self.close_all(id);
        let Some(mut job) = self.jobs.remove(&id) else { return };
        self.cancel_all(|task| task.job == id);
        self.plans_awaited.retain(|(job, _)| *job != id);
        for (_, stage) in job.shuffling_stages() {
            stage.discard_outputs(|_| true, &mut self.commands);
        }
        self.commands.push(Command::Finish { job: id, ending });
    }
}
