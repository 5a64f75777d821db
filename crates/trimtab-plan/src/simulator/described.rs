//! A job made up from a few numbers.

use std::f64::consts::TAU;

use super::{Stage, Task};
use crate::{NodeId, StageId, stable_hash};

/// A map stage and a reduce stage.
#[derive(Clone, Copy, Debug)]
pub struct Described {
    /// How many map tasks there are.
    pub maps: usize,
    /// Their mean.
    pub map_seconds: f64,
    /// Their times are log-normal, with this standard deviation of the logarithm.
    pub spread: f64,
    /// Each has its input on this many nodes, chosen at random.
    pub copies: usize,
    /// The part of the nodes that hold no input.
    pub empty_nodes: f64,
    /// The work of all reducers together.
    pub reduce_seconds: f64,
    /// Into how many tasks that is cut. By default there is one for each slot.
    pub reducers: Option<usize>,
    /// Whether tasks can be cut while they run.
    pub may_steal: bool,
    /// Chooses the times and the holders.
    pub seed: u64,
}

impl Described {
    /// For nodes numbered from 0. The tasks' times do not depend on the cluster.
    pub fn stages(&self, nodes: usize, slots_per_node: usize) -> Vec<Stage> {
        let holding = ((nodes as f64 * (1.0 - self.empty_nodes)).round() as usize).max(1);
        let map = |index: usize| {
            let mut random = (0u64..).map(|draw| {
                let words = [self.seed, index as u64, draw].map(u64::to_le_bytes);
                (stable_hash(words.as_flattened()) >> 11) as f64 / (1u64 << 53) as f64
            });
            let mut uniform = || random.next().unwrap_or_default();
            // Box and Muller's transform.
            let normal = (-2.0 * (1.0 - uniform()).ln()).sqrt() * (TAU * uniform()).cos();
            let factor = (self.spread * normal - self.spread.powi(2) / 2.0).exp();
            let mut holders = Vec::new();
            while holders.len() < self.copies.min(holding) {
                let node = NodeId((uniform() * holding as f64) as u32);
                holders.extend(Some(node).filter(|node| !holders.contains(node)));
            }
            Task { seconds: self.map_seconds * factor, whole_seconds: 0.0, holders }
        };
        let (tasks, may_steal) = ((0..self.maps).map(map).collect(), self.may_steal);
        let mut stages = vec![Stage { inputs: Vec::new(), tasks, may_steal }];
        if self.reduce_seconds > 0.0 {
            let count = self.reducers.unwrap_or(nodes * slots_per_node);
            let task = Task { seconds: self.reduce_seconds / count as f64, ..Task::default() };
            stages.push(Stage { inputs: vec![StageId(0)], tasks: vec![task; count], may_steal });
        }
        stages
    }
}
