//! Finds the host that would be lightest with one more task.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// Hosts in one heap for each capacity and weight: only a heap's top can be the best choice.
pub(super) struct Lightest {
    classes: Vec<Class>,
}

struct Class {
    capacity: f64,
    weight: f64,
    /// The bits of a load, which order as the load does, above the host's number.
    hosts: BinaryHeap<Reverse<u128>>,
}

/// A host that may be given tasks.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub host: u32,
    pub load: f64,
    pub capacity: f64,
    /// What each unit of a task's size would add to its load.
    pub weight: f64,
}

fn key(load: f64, host: u32) -> Reverse<u128> {
    Reverse(u128::from(load.to_bits()) << 32 | u128::from(host))
}

fn load_of(key: &Reverse<u128>) -> f64 {
    f64::from_bits((key.0 >> 32) as u64)
}

impl Lightest {
    pub fn new(candidates: impl Iterator<Item = Candidate>) -> Lightest {
        let mut classes = BTreeMap::new();
        for Candidate { host, load, capacity, weight } in candidates {
            // In this order, a tie goes to the class that adds least.
            let class = classes.entry((weight.to_bits(), Reverse(capacity.to_bits())));
            let class = class.or_insert(Class { capacity, weight, hosts: BinaryHeap::new() });
            class.hosts.push(key(load, host));
        }
        Lightest { classes: classes.into_values().collect() }
    }

    /// Chooses the host for a task, unless none is left. `place` gives it the task, and returns its
    /// new load, or `None` if it takes no more.
    #[inline]
    pub fn place(&mut self, size: f64, place: impl FnOnce(u32) -> Option<f64>) -> Option<u32> {
        let outcome = |class: &Class| {
            let load = class.hosts.peek().map_or(f64::INFINITY, load_of);
            (load + size * class.weight) / class.capacity
        };
        let class = self.classes.iter_mut().min_by(|a, b| outcome(a).total_cmp(&outcome(b)))?;
        let mut top = class.hosts.peek_mut()?;
        let host = top.0 as u32;
        match place(host) {
            Some(load) => *top = key(load, host),
            None => drop(std::collections::binary_heap::PeekMut::pop(top)),
        }
        Some(host)
    }
}
