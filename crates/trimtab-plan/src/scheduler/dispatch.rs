//! Gives waiting tasks to slots.

use std::num::NonZeroUsize;
use std::ops::Bound;
use std::time::Duration;

use super::lane::{Lane, LaneId, Ticket};
use super::pace::Pace;
use super::stage::Standing;
use super::{Command, Running, Scheduler, Seat};
use crate::{AttemptId, NodeId, TaskId};

/// A slot is given about this many seconds of short calls ahead, and at most this many calls. Waking
/// a thread or a process for each would cost more than the calls do.
const AHEAD: (f64, usize) = (0.002, 512);
/// A call that has waited this long behind others is taken back, since another slot may be idle.
const STALE: Duration = Duration::from_millis(10);

/// Both times are this much longer for slots that are a network's round trip away.
const FAR: u32 = 25;

impl Scheduler {
    /// One for slots on other machines.
    pub fn across_a_network() -> Scheduler {
        Scheduler { is_far: true, ..Scheduler::default() }
    }

    /// The seconds of [`AHEAD`], and [`STALE`].
    fn leeway(&self) -> (f64, Duration) {
        let factor = if self.is_far { FAR } else { 1 };
        (AHEAD.0 * f64::from(factor), STALE * factor)
    }

    /// Afterwards no free slot has a task that it should start. That was so before the event too, so
    /// of the queues by node only those `to_visit` need a look.
    pub(super) fn fill_slots(&mut self) {
        if self.nodes.idle_slots() == 0 {
            return;
        }
        let visits = std::mem::take(&mut self.to_visit);
        let mut after = Bound::Unbounded;
        while self.nodes.idle_slots() > 0
            && let Some((&lane, _)) = self.lanes.range((after, Bound::Unbounded)).next()
        {
            after = Bound::Excluded(lane);
            for offer in [Lane::planned_for, Lane::welcome_on] {
                self.deal(lane, &visits, |_, lane, node| offer(lane, node));
            }
            let remote = |scheduler: &Scheduler, tasks: &Lane, node| {
                let job = &scheduler.jobs[&lane.job];
                job.worth_taking(lane.stage.0, tasks.longest_backlog()?, node, scheduler.now)
            };
            while let Some(node) = { self.nodes.with_room().next() }
                && let Some(tasks) = self.lanes.get(&lane)
                && let Some(ticket) = tasks.for_anyone().or_else(|| remote(self, tasks, node))
            {
                self.start_from(lane, ticket, node);
            }
            self.deal(lane, &visits, remote);
        }
    }

    /// One task to each node in turn, for as long as any takes one.
    fn deal<'a>(
        &mut self,
        lane: LaneId,
        nodes: impl IntoIterator<Item = &'a NodeId>,
        offer: impl Fn(&Scheduler, &Lane, NodeId) -> Option<Ticket>,
    ) {
        let mut takes = |&node: &NodeId| {
            let tasks = self.lanes.get(&lane).filter(|_| self.nodes.has_room(node));
            let ticket = tasks.and_then(|tasks| offer(self, tasks, node));
            ticket.map(|ticket| self.start_from(lane, ticket, node)).is_some()
        };
        let mut takers: Vec<NodeId> = nodes.into_iter().copied().filter(&mut takes).collect();
        while !takers.is_empty() {
            takers.retain(&mut takes);
        }
    }

    fn start_from(&mut self, lane: LaneId, ticket: Ticket, node: NodeId) {
        if let Some(task) = self.dequeue(lane, ticket, node)
            && let Some(seat) = self.nodes.take_seat(node)
        {
            self.start(task, seat);
        }
    }

    /// `None` if the task has to wait for its server instead.
    fn dequeue(&mut self, lane: LaneId, ticket: Ticket, node: NodeId) -> Option<TaskId> {
        let (id, tasks) = (lane.task(ticket.index), self.lanes.get_mut(&lane)?);
        let task = self.jobs.get(&id.job)?.task(id);
        tasks.remove(ticket, &task.wish, node, self.now);
        if tasks.is_empty() {
            self.lanes.remove(&lane);
        }
        if task.shape.server.is_some() && !self.server_has_room(id) {
            self.park(id);
            return None;
        }
        Some(id)
    }

    pub(super) fn start(&mut self, id: TaskId, seat: Seat) -> AttemptId {
        let job = self.jobs.get_mut(&id.job).expect("only a live job has waiting tasks");
        let (is_call, task) = (job.shape.is_calls, job.task_mut(id));
        task.standing = Standing::Given;
        let server = task.shape.server.clone();
        if server.is_some() {
            // Its job's cap was looked at when it left its lane.
            let _ = self.reads.try_start(server.as_deref(), NonZeroUsize::MAX);
        }
        let attempt = AttemptId(self.attempts_started);
        self.attempts_started += 1;
        let running = Running {
            task: id,
            seat,
            since: self.now,
            pace: Pace::new(self.now),
            server,
            is_call,
            is_being_cut: false,
            refused_at: None,
            twin: None,
            is_unwanted: false,
            has_lost_input: false,
        };
        self.running.insert(attempt, running);
        let given = self.nodes.given(seat);
        given.push_back(attempt);
        self.commands.push(Command::Start { attempt, task: id, seat, is_behind: given.len() > 1 });
        attempt
    }

    /// Gives a slot more calls like the one that it is running, if they are short and next in line.
    pub(super) fn hand_ahead(&mut self, seat: Seat) {
        let given = self.nodes.given(seat);
        let (held, last) = (given.len(), given.back().map(|last| &self.running[last]));
        let Some(last) = last.filter(|last| last.is_call && !last.is_unwanted) else { return };
        let (job, stage) = (last.task.job, last.task.stage);
        let Some((seconds, _)) = self.jobs[&job].stages[stage.0].mean else { return };
        let depth = ((self.leeway().0 / seconds) as usize).min(AHEAD.1);
        // Only when half is used up, so that they go in batches.
        if held > depth / 2 {
            return;
        }
        self.with_backlog.insert(seat);
        for _ in held..depth {
            let offer = |(&lane, tasks): (&LaneId, &Lane)| match lane.job == job {
                true => Some(Some((lane, tasks.welcome_on(seat.node).or(tasks.for_anyone())?))),
                false => tasks.has_any_for(seat.node).then_some(None),
            };
            let Some(Some((lane, ticket))) = self.lanes.iter().find_map(offer) else { break };
            if let Some(task) = self.dequeue(lane, ticket, seat.node) {
                self.start(task, seat);
            }
        }
    }

    /// Takes back calls that have waited too long behind others, or else those that a task in the
    /// lanes should now go before.
    pub(super) fn recall(&mut self, for_priority: bool) {
        let (ahead, stale) = self.leeway();
        for seat in std::mem::take(&mut self.with_backlog) {
            let Some(next) = self.nodes.given(seat).get(1).map(|next| &self.running[next]) else {
                continue;
            };
            self.with_backlog.insert(seat);
            let Some(job) = self.jobs.get_mut(&next.task.job) else { continue };
            if for_priority {
                if self.lanes.keys().next().is_some_and(|first| first.job != job.id) {
                    self.commands.push(Command::Recall(seat));
                }
            } else if self.now > next.since + stale {
                job.stages[next.task.stage.0].mean = Some((ahead, 1.0));
                self.commands.push(Command::Recall(seat));
            }
        }
    }
}
