//! The nodes, and what each of their slots has been given.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Seat;
use crate::affinity::{AffinityKey, Rendezvous};
use crate::weighted::Node;
use crate::{AttemptId, NodeId};

struct Member {
    node: Node,
    /// Longest idle first, so that a retry or a tail tends not to land where the trouble was.
    free: VecDeque<usize>,
    /// For each slot, its running attempt and then those behind it.
    given: Vec<VecDeque<AttemptId>>,
}

#[derive(Default)]
pub(super) struct Nodes {
    members: BTreeMap<NodeId, Member>,
    /// Those with free slots, most first.
    with_room: BTreeSet<(Reverse<usize>, NodeId)>,
    idle_slots: usize,
    /// Made when first asked for.
    homes: Option<Rendezvous>,
}

impl Nodes {
    pub fn join(&mut self, node: Node) {
        let (id, slots) = (node.id, node.slots);
        let given = vec![VecDeque::new(); slots];
        self.members.insert(id, Member { node, free: VecDeque::new(), given });
        self.change_free(id, |free| free.extend(0..slots));
        self.homes = None;
    }

    /// Returns the attempts that it had.
    pub fn leave(&mut self, node: NodeId) -> Vec<AttemptId> {
        self.change_free(node, VecDeque::clear);
        self.homes = None;
        self.members.remove(&node).into_iter().flat_map(|member| member.given).flatten().collect()
    }

    fn change_free<T>(
        &mut self,
        node: NodeId,
        change: impl FnOnce(&mut VecDeque<usize>) -> T,
    ) -> Option<T> {
        let free = &mut self.members.get_mut(&node)?.free;
        self.with_room.remove(&(Reverse(free.len()), node));
        self.idle_slots -= free.len();
        let result = change(free);
        self.idle_slots += free.len();
        if !free.is_empty() {
            self.with_room.insert((Reverse(free.len()), node));
        }
        Some(result)
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn list(&self) -> Vec<Node> {
        self.members.values().map(|member| member.node.clone()).collect()
    }

    /// 0 if it is not there.
    pub fn slots(&self, node: NodeId) -> usize {
        self.members.get(&node).map_or(0, |member| member.given.len())
    }

    pub fn home(&mut self, key: AffinityKey) -> Option<NodeId> {
        if self.homes.is_none() {
            self.homes = Rendezvous::new(&self.list()).ok();
        }
        Some(self.homes.as_ref()?.primary(key))
    }

    pub fn idle_slots(&self) -> usize {
        self.idle_slots
    }

    /// The one with the most free slots comes first.
    pub fn with_room(&self) -> impl Iterator<Item = NodeId> {
        self.with_room.iter().map(|&(_, node)| node)
    }

    pub fn has_room(&self, node: NodeId) -> bool {
        self.members.get(&node).is_some_and(|member| !member.free.is_empty())
    }

    pub fn take_seat(&mut self, node: NodeId) -> Option<Seat> {
        Some(Seat { node, slot: self.change_free(node, VecDeque::pop_front)?? })
    }

    pub fn given(&mut self, seat: Seat) -> &mut VecDeque<AttemptId> {
        let member = self.members.get_mut(&seat.node).expect("a node's attempts leave with it");
        &mut member.given[seat.slot]
    }

    pub fn free_seat(&mut self, seat: Seat) {
        self.change_free(seat.node, |free| free.push_back(seat.slot));
    }
}
