//! The tasks of one stage, and what their attempts have shown.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::lane::{Ticket, Wish};
use super::{Command, TaskShape};
use crate::weighted::Plan;
use crate::{AttemptId, NodeId, round_robin};

/// The usual rate is the median of this many of the latest.
const RATES_KEPT: usize = 255;
/// The weight of the latest attempt in a running mean.
const LATEST: f64 = 1.0 / 16.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    /// It is in a lane whenever its stage is open.
    Waiting,
    /// Its server is at its cap.
    Parked,
    Given,
    /// By this attempt, for as long as its output exists.
    Done(AttemptId, NodeId),
}

pub(super) struct Task {
    pub shape: TaskShape,
    pub turn: usize,
    pub wish: Wish,
    /// Its node in the latest plan that it was part of.
    pub planned: Option<NodeId>,
    pub standing: Standing,
    pub failures: u32,
    /// Its range is fixed from then on, so that new output can be compared with the old.
    pub was_done: bool,
}

impl Task {
    pub fn new(shape: TaskShape, turn: usize) -> Task {
        let (wish, planned, failures, was_done) = Default::default();
        Task { shape, turn, wish, planned, standing: Standing::Waiting, failures, was_done }
    }

    pub fn ticket(&self, index: usize) -> Ticket {
        Ticket { turn: self.turn, weight: Reverse(self.shape.weight), index }
    }
}

#[derive(Default, PartialEq)]
pub(super) enum Planning {
    #[default]
    NotAsked,
    Asked,
    Done,
}

#[derive(Default)]
pub(super) struct Stage {
    pub may_steal: bool,
    pub planning: Planning,
    /// It is needed and its inputs are complete.
    pub is_open: bool,
    pub tasks: Vec<Task>,
    pub done: usize,
    /// Those that its tasks have. Each has a lane.
    pub priorities: BTreeSet<i32>,
    /// The latest, without its list of nodes.
    pub plan: Option<Plan>,
    /// For a stage that reads a shuffle, the nodes that wrote some of it.
    pub writers: BTreeSet<NodeId>,
    /// The least and the most time that its attempts have taken to get going.
    pub warm_ups: Option<(Duration, Duration)>,
    /// What an attempt has lately taken, and what one has weighed.
    pub mean: Option<(f64, f64)>,
    /// The units per second of its latest accepted attempts, as they came and ascending.
    rates: (VecDeque<f64>, Vec<f64>),
}

impl Stage {
    pub fn usual_rate(&self) -> Option<f64> {
        self.rates.1.get(self.rates.1.len() / 2).copied()
    }

    pub fn note_rate(&mut self, rate: f64) {
        let (latest, sorted) = &mut self.rates;
        latest.push_back(rate);
        sorted.insert(sorted.partition_point(|other| *other < rate), rate);
        if latest.len() > RATES_KEPT
            && let Some(oldest) = latest.pop_front()
        {
            sorted.remove(sorted.partition_point(|other| *other < oldest));
        }
    }

    pub fn note_time(&mut self, index: usize, took: Duration) {
        let new = (took.as_secs_f64(), self.tasks[index].ticket(index).size() as f64);
        let old = self.mean.unwrap_or(new);
        self.mean = Some((old.0 + LATEST * (new.0 - old.0), old.1 + LATEST * (new.1 - old.1)));
    }

    pub fn note_warm_up(&mut self, warm_up: Option<Duration>) {
        if let Some(new) = warm_up {
            let (least, most) = self.warm_ups.unwrap_or((new, new));
            self.warm_ups = Some((least.min(new), most.max(new)));
        }
    }

    pub fn set_tasks(&mut self, shapes: Vec<TaskShape>, may_steal: bool) {
        (self.planning, self.may_steal) = (Planning::Done, may_steal);
        self.tasks = shapes.into_iter().map(|shape| Task::new(shape, 0)).collect();
        for equals in self.tasks.chunk_by(|a, b| a.shape.priority == b.shape.priority) {
            self.priorities.insert(equals[0].shape.priority);
        }
        if self.tasks.iter().all(|task| task.shape.server.is_none()) {
            return;
        }
        let order =
            round_robin::dispatch_order(self.tasks.iter().map(|task| task.shape.server.as_deref()));
        for (turn, index) in (1..).zip(order) {
            if self.tasks[index].shape.server.is_some() {
                self.tasks[index].turn = turn;
            }
        }
    }

    pub fn is_complete(&self) -> bool {
        self.planning == Planning::Done && self.done == self.tasks.len()
    }

    /// Frees the outputs on the chosen nodes, and tells whether there were any. Their tasks run again
    /// if the stage is opened.
    pub fn discard_outputs(
        &mut self,
        on: impl Fn(NodeId) -> bool,
        commands: &mut Vec<Command>,
    ) -> bool {
        let before = self.done;
        for task in self.tasks.iter_mut().take_while(|_| before > 0) {
            if let Standing::Done(attempt, node) = task.standing
                && on(node)
            {
                task.standing = Standing::Waiting;
                self.done -= 1;
                commands.push(Command::Discard { attempt, node });
            }
        }
        self.done < before
    }
}
