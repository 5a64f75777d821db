//! What mappers and reducers have in common: from hosts to nodes, and handing over to new nodes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::cluster::Cluster;
use super::{NodeLoad, Plan};

/// In place of a host's or a node's number.
pub(super) const NOWHERE: u32 = u32::MAX;

/// Tasks on their way to nodes.
pub(super) struct Stage<'a, W> {
    cluster: &'a Cluster,
    /// A task's weight on a host, and whether it is local there.
    weigh: W,
    /// Each task's node.
    nodes: Vec<u32>,
    /// Each node's weight, with that of earlier stages.
    weights: Vec<f64>,
}

impl<'a, W: Fn(u32, u32) -> (f64, bool)> Stage<'a, W> {
    /// Starts from the nodes' earlier weights, and from the tasks that have a node already.
    pub fn new(cluster: &'a Cluster, mut weights: Vec<f64>, nodes: Vec<u32>, weigh: W) -> Self {
        for (&node, task) in nodes.iter().zip(0..).filter(|&(&node, _)| node != NOWHERE) {
            weights[node as usize] += weigh(task, cluster.nodes[node as usize].host).0;
        }
        Stage { cluster, weigh, nodes, weights }
    }

    pub fn unplaced(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().zip(0..).filter(|&(&node, _)| node == NOWHERE).map(|(_, task)| task)
    }

    pub fn host_weights(&self) -> Vec<f64> {
        let weight = |nodes: &Vec<u32>| nodes.iter().map(|&node| self.weights[node as usize]).sum();
        self.cluster.hosts.iter().map(weight).collect()
    }

    /// Deals each host's tasks, given largest first, to its nodes. A node that `prefers` a task gets
    /// it while that leaves the node within its share of the host's weight.
    pub fn deal(&mut self, tasks: &[u32], hosts: &[u32], prefers: impl Fn(u32, u32) -> bool) {
        let cluster = self.cluster;
        let placed = || tasks.iter().copied().zip(hosts.iter().copied());
        let mut totals = self.host_weights();
        let is_shared = |host: u32| cluster.hosts[host as usize].len() > 1;
        for (task, host) in placed().filter(|&(_, host)| is_shared(host)) {
            totals[host as usize] += (self.weigh)(task, host).0;
        }
        for (task, host) in placed() {
            let weight = (self.weigh)(task, host).0;
            let node = match cluster.hosts[host as usize][..] {
                [only] => only,
                ref members => {
                    let share = totals[host as usize] / cluster.capacities[host as usize];
                    let rank = |&node: &u32| {
                        let outcome = self.per_slot(node, weight);
                        let is_preferred = prefers(task, node);
                        let is_due = is_preferred && outcome <= share * (1.0 + 1e-9);
                        (!is_due, outcome.to_bits(), !is_preferred)
                    };
                    members.iter().copied().min_by_key(rank).expect("a host has a node")
                }
            };
            self.nodes[task as usize] = node;
            self.weights[node as usize] += weight;
        }
    }

    fn per_slot(&self, node: u32, extra: f64) -> f64 {
        (self.weights[node as usize] + extra) / self.cluster.nodes[node as usize].capacity
    }

    /// Moves tasks from the heaviest nodes to those that `old` did not know, but only as many as it
    /// takes to lighten the heaviest node.
    pub fn hand_over(&mut self, old: &Plan) {
        let cluster = self.cluster;
        let host = |node: u32| cluster.nodes[node as usize].host;
        let mut is_new = vec![true; cluster.nodes.len()];
        for node in old.loads.iter().filter_map(|load| cluster.number(load.node)) {
            is_new[node as usize] = false;
        }
        let (new, donors): (Vec<u32>, Vec<u32>) =
            (0..is_new.len() as u32).partition(|&node| is_new[node as usize]);
        if new.is_empty() {
            return;
        }
        // Each node's tasks, with those that it parts with most readily last: first those that are
        // local on a new node, then those that are remote anyway, and of these the largest.
        let mut offers = vec![Vec::new(); is_new.len()];
        for (&node, task) in self.nodes.iter().zip(0..) {
            let (weight, is_local) = (self.weigh)(task, host(node));
            let gains = new.iter().any(|&to| (self.weigh)(task, host(to)).1);
            offers[node as usize].push((gains, !is_local, weight.to_bits(), task));
        }
        offers.iter_mut().for_each(|offers| offers.sort_unstable());
        let level = self.even_level();
        let mut heaviest: BinaryHeap<_> = donors
            .iter()
            .map(|&node| (self.per_slot(node, 0.0).to_bits(), Reverse(node)))
            .collect();
        let mut moves = Vec::new();
        let (mut best, mut needed, mut heaviest_new) = (f64::INFINITY, 0, 0.0);
        while let Some((bits, Reverse(from))) = heaviest.pop() {
            let peak = f64::from_bits(bits);
            heaviest_new =
                new.iter().map(|&to| self.per_slot(to, 0.0)).fold(heaviest_new, f64::max);
            if peak.max(heaviest_new) < best * (1.0 - 1e-9) {
                (best, needed) = (peak.max(heaviest_new), moves.len());
            }
            let taker = |task: u32, below: f64| {
                let outcomes = new.iter().map(|&to| {
                    let (weight, is_local) = (self.weigh)(task, host(to));
                    let outcome = self.per_slot(to, weight);
                    // Being local counts only up to the common level.
                    (!is_local || outcome > level, outcome.to_bits(), to)
                });
                outcomes.filter(|outcome| f64::from_bits(outcome.1) < below * (1.0 - 1e-9)).min()
            };
            // A task that takes its node far below the common level would use up room that the
            // other nodes need. Failing one that does not, the smallest will do.
            let surplus = (peak - level) * cluster.nodes[from as usize].capacity;
            let offers = &mut offers[from as usize];
            let open = |at: usize| taker(offers[at].3, peak).map(|(.., to)| (at, to));
            let weight = |at: &usize| f64::from_bits(offers[*at].2);
            let fitting = (0..offers.len()).rev().filter(|at| weight(at) <= surplus).find_map(open);
            let smallest = || {
                let open = (0..offers.len()).rev().filter_map(open);
                open.min_by_key(|&(at, _)| offers[at].2)
            };
            let Some((at, to)) = fitting.or_else(smallest) else { break };
            let task = offers.remove(at).3;
            self.shift(task, to);
            moves.push((task, from));
            heaviest.push((self.per_slot(from, 0.0).to_bits(), Reverse(from)));
        }
        for (task, from) in moves.split_off(needed) {
            self.shift(task, from);
        }
    }

    /// The weight per slot that all nodes would have if work could be divided at will.
    fn even_level(&self) -> f64 {
        self.weights.iter().sum::<f64>() / self.cluster.capacities.iter().sum::<f64>()
    }

    fn shift(&mut self, task: u32, to: u32) {
        let from = std::mem::replace(&mut self.nodes[task as usize], to);
        let weight = |node: u32| (self.weigh)(task, self.cluster.nodes[node as usize].host).0;
        let (lost, gained) = (weight(from), weight(to));
        self.weights[from as usize] = (self.weights[from as usize] - lost).max(0.0);
        self.weights[to as usize] += gained;
    }

    /// `local_bytes` says how much of a task's input is on a host where it is local.
    pub fn into_plan(
        self,
        bytes: impl Fn(u32) -> u64,
        local_bytes: impl Fn(u32, u32) -> u64,
    ) -> Plan {
        let known = &self.cluster.nodes;
        let load = |(node, weight): (&super::cluster::KnownNode, &f64)| NodeLoad {
            node: node.id,
            tasks: 0,
            weight: *weight,
        };
        let mut plan = Plan {
            nodes: self.nodes.iter().map(|&node| known[node as usize].id).collect(),
            loads: known.iter().zip(&self.weights).map(load).collect(),
            heaviest: (0..known.len() as u32)
                .map(|node| self.per_slot(node, 0.0))
                .fold(0.0, f64::max),
            local_tasks: 0,
            local_bytes: 0,
            bytes: 0,
        };
        for (&node, task) in self.nodes.iter().zip(0..) {
            plan.loads[node as usize].tasks += 1;
            plan.bytes = plan.bytes.saturating_add(bytes(task));
            let host = known[node as usize].host;
            if (self.weigh)(task, host).1 {
                plan.local_tasks += 1;
                plan.local_bytes = plan.local_bytes.saturating_add(local_bytes(task, host));
            }
        }
        plan
    }
}
