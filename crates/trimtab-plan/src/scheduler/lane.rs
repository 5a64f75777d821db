//! The waiting tasks of one stage that have one priority, arranged by where they should run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Weight;
use crate::{JobId, NodeId, StageId, TaskId};

/// Lanes get slots in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId {
    pub priority: Reverse<i64>,
    pub arrival: (JobId, u64),
    pub job: JobId,
    /// Later stages first, since they free their input.
    pub stage: Reverse<StageId>,
}

impl LaneId {
    pub fn task(self, index: usize) -> TaskId {
        TaskId { job: self.job, stage: self.stage.0, index }
    }
}

/// The tasks of a lane start in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    /// Its place in the round robin, from 1. It is 0 for a task without a server.
    pub turn: usize,
    pub weight: Reverse<Weight>,
    pub index: usize,
}

impl Ticket {
    pub fn size(self) -> u64 {
        self.weight.0.total.max(1)
    }
}

/// Where a task waits.
#[derive(Clone, Default)]
pub(super) enum Wish {
    #[default]
    Anywhere,
    OneOf(Arc<[NodeId]>),
    /// For `node`. The `local` nodes would do as well, and any other at a price.
    Planned {
        node: NodeId,
        slots: usize,
        local: Arc<[NodeId]>,
    },
}

impl Wish {
    /// The nodes that may take the task without asking whether that is worthwhile.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        let planned = if let Wish::Planned { node, .. } = self { Some(*node) } else { None };
        self.welcoming().iter().copied().chain(planned)
    }

    fn welcoming(&self) -> &[NodeId] {
        match self {
            Wish::Anywhere => &[],
            Wish::OneOf(nodes) | Wish::Planned { local: nodes, .. } => nodes,
        }
    }
}

/// The tasks that are planned for one node.
pub(super) struct Backlog {
    pub tickets: BTreeSet<Ticket>,
    pub size: u128,
    pub slots: usize,
    /// When the node last took one, or the first was queued.
    pub moved: Duration,
}

impl Backlog {
    fn per_slot(&self) -> u128 {
        (self.size << 16) / self.slots as u128
    }
}

#[derive(Default)]
pub(super) struct Lane {
    /// In order. A stage adds its tasks that way, and one that comes back belongs near an end.
    anywhere: VecDeque<Ticket>,
    welcome: BTreeMap<NodeId, BTreeSet<Ticket>>,
    planned: BTreeMap<NodeId, Backlog>,
    by_backlog: BTreeSet<(u128, NodeId)>,
    len: usize,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn insert(&mut self, ticket: Ticket, wish: &Wish, now: Duration) {
        self.len += 1;
        for &node in wish.welcoming() {
            self.welcome.entry(node).or_default().insert(ticket);
        }
        match *wish {
            Wish::Anywhere if self.anywhere.back() < Some(&ticket) => {
                self.anywhere.push_back(ticket)
            }
            Wish::Anywhere => {
                self.anywhere.insert(self.anywhere.partition_point(|other| *other < ticket), ticket)
            }
            Wish::OneOf(_) => {}
            Wish::Planned { node, slots, .. } => {
                let new = || Backlog { tickets: BTreeSet::new(), size: 0, slots, moved: now };
                let backlog = self.planned.entry(node).or_insert_with(new);
                self.by_backlog.remove(&(backlog.per_slot(), node));
                backlog.tickets.insert(ticket);
                backlog.size += u128::from(ticket.size());
                self.by_backlog.insert((backlog.per_slot(), node));
            }
        }
    }

    pub fn remove(&mut self, ticket: Ticket, wish: &Wish, taker: NodeId, now: Duration) {
        self.len -= 1;
        for &node in wish.welcoming() {
            self.welcome.entry(node).or_default().remove(&ticket);
        }
        if let Wish::Anywhere = wish {
            // Such tasks only ever leave from the front.
            let first = self.anywhere.pop_front();
            debug_assert!(first == Some(ticket));
        }
        if let Wish::Planned { node, .. } = *wish
            && let Some(backlog) = self.planned.get_mut(&node)
        {
            self.by_backlog.remove(&(backlog.per_slot(), node));
            backlog.tickets.remove(&ticket);
            backlog.size -= u128::from(ticket.size());
            if taker == node {
                backlog.moved = now;
            }
            if backlog.tickets.is_empty() {
                self.planned.remove(&node);
            } else {
                self.by_backlog.insert((backlog.per_slot(), node));
            }
        }
    }

    pub fn planned_for(&self, node: NodeId) -> Option<Ticket> {
        self.planned.get(&node)?.tickets.first().copied()
    }

    pub fn welcome_on(&self, node: NodeId) -> Option<Ticket> {
        self.welcome.get(&node)?.first().copied()
    }

    pub fn for_anyone(&self) -> Option<Ticket> {
        self.anywhere.front().copied()
    }

    pub fn has_any_for(&self, node: NodeId) -> bool {
        !self.planned.is_empty() || self.welcome_on(node).or(self.for_anyone()).is_some()
    }

    /// The one that will take longest to get through.
    pub fn longest_backlog(&self) -> Option<&Backlog> {
        self.planned.get(&self.by_backlog.last()?.1)
    }
}
