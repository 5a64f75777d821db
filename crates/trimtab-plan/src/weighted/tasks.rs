//! A stage's tasks in the form that the planner works on: flat arrays of numbers.

use super::cluster::{Cluster, Split};
use super::weights::Weights;

/// Sizes are scaled down to about this total, so that loads are exact in a `u64` and in an `f64`.
const TOTAL_SIZE_BITS: u32 = 32;

/// The tasks' sizes, and the hosts on which each is local.
pub(super) struct Tasks {
    /// In proportion to bytes, and at least 1.
    pub sizes: Vec<u32>,
    /// Where each task's holders start, and where the last one's end.
    starts: Vec<u32>,
    /// Each task's hosts, those that hold most first.
    holders: Vec<u32>,
    /// How much of its task's size each holder has. Empty if they all have all.
    held: Vec<u32>,
    pub local_weight: u64,
    pub remote_weight: u64,
}

impl Tasks {
    pub fn mappers(cluster: &Cluster, weights: Weights, splits: &[Split]) -> Tasks {
        let mut tasks = Tasks {
            sizes: scaled_sizes(splits.iter().map(|split| split.bytes)),
            starts: Vec::with_capacity(splits.len() + 1),
            holders: Vec::with_capacity(splits.iter().map(|split| split.holders.len()).sum()),
            held: Vec::new(),
            local_weight: weights.local_mapper.into(),
            remote_weight: weights.remote_mapper.into(),
        };
        tasks.starts.push(0);
        let mut partial = Vec::new();
        for (task, split) in splits.iter().enumerate() {
            let start = tasks.holders.len();
            let mut is_partial = false;
            for holder in &split.holders {
                is_partial |= holder.bytes.is_some();
                if holder.bytes != Some(0)
                    && let Some(host) = cluster.host_of(&holder.place)
                    && !tasks.holders[start..].contains(&host)
                {
                    tasks.holders.push(host);
                }
            }
            tasks.starts.push(u32::try_from(tasks.holders.len()).expect("under 2^32 holders"));
            if is_partial && split.bytes > 0 {
                partial.push(task);
            }
        }
        if !partial.is_empty() {
            tasks.rank_holders(cluster, splits, &partial);
        }
        tasks
    }

    fn rank_holders(&mut self, cluster: &Cluster, splits: &[Split], partial: &[usize]) {
        self.held = (0..self.len() as u32)
            .flat_map(|task| self.holders(task).iter().map(move |_| task))
            .map(|task| self.sizes[task as usize])
            .collect();
        for &task in partial {
            let (split, size) = (&splits[task], u128::from(self.sizes[task]));
            let share = |&host| {
                let bytes = u128::from(bytes_on(cluster, split, host).unwrap_or(0));
                ((size * bytes / u128::from(split.bytes)).max(1) as u32, host)
            };
            let mut ranked: Vec<_> = self.holders(task as u32).iter().map(share).collect();
            ranked.sort_by_key(|&(held, _)| std::cmp::Reverse(held));
            for (at, (held, host)) in (self.starts[task] as usize..).zip(ranked) {
                (self.held[at], self.holders[at]) = (held, host);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.sizes.len()
    }

    #[inline]
    pub fn size(&self, task: u32) -> u64 {
        self.sizes[task as usize].into()
    }

    pub fn are_largest_first(&self) -> bool {
        self.sizes.is_sorted_by(|a, b| a >= b)
    }

    /// Each task's size and holders.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u32, &[u32])> {
        let holders =
            self.starts.windows(2).map(|at| &self.holders[at[0] as usize..at[1] as usize]);
        self.sizes.iter().copied().zip(holders)
    }

    pub fn mean_size(&self) -> f64 {
        mean(&self.sizes)
    }

    #[inline]
    pub fn holders(&self, task: u32) -> &[u32] {
        &self.holders[self.starts[task as usize] as usize..self.starts[task as usize + 1] as usize]
    }

    /// Whether some holder has only a part of its split.
    pub fn has_partial_holders(&self) -> bool {
        !self.held.is_empty()
    }

    /// How much of the task's size its holder of this rank has.
    #[inline]
    pub fn held_by_rank(&self, task: u32, rank: usize) -> u64 {
        if self.has_partial_holders() {
            self.held[self.starts[task as usize] as usize + rank].into()
        } else {
            self.size(task)
        }
    }

    /// How much of the task's size is local on the host.
    #[inline]
    pub fn held(&self, task: u32, host: u32) -> u64 {
        let rank = self.holders(task).iter().position(|&holder| holder == host);
        rank.map_or(0, |rank| self.held_by_rank(task, rank))
    }

    #[inline]
    pub fn is_local(&self, task: u32, host: u32) -> bool {
        // Without an early exit there is no branch to mispredict.
        self.holders(task).iter().fold(false, |found, &holder| found | (holder == host))
    }

    /// What the task adds to the host's load.
    #[inline]
    pub fn cost(&self, task: u32, host: u32) -> u64 {
        let is_local = self.is_local(task, host);
        self.size(task) * if is_local { self.local_weight } else { self.remote_weight }
    }

    /// The same tasks, or some of them, in another order.
    pub fn select(&self, order: &[u32]) -> Tasks {
        // Separate passes, so that the cache misses of each overlap.
        let span = |&task: &u32| (self.starts[task as usize], self.starts[task as usize + 1]);
        let spans: Vec<(u32, u32)> = order.iter().map(span).collect();
        let mut starts = Vec::with_capacity(order.len() + 1);
        starts.push(0);
        starts.extend(spans.iter().scan(0, |total, (start, end)| {
            *total += end - start;
            Some(*total)
        }));
        let gather = |from: &[u32]| {
            let mut to = Vec::with_capacity(starts[order.len()] as usize);
            for &(start, end) in &spans {
                for &value in &from[start as usize..end as usize] {
                    to.push(value);
                }
            }
            to
        };
        Tasks {
            sizes: order.iter().map(|&task| self.sizes[task as usize]).collect(),
            holders: gather(&self.holders),
            held: if self.has_partial_holders() { gather(&self.held) } else { Vec::new() },
            starts,
            ..*self
        }
    }
}

/// How many of the split's bytes the host has, if it is a holder.
pub(super) fn bytes_on(cluster: &Cluster, split: &Split, host: u32) -> Option<u64> {
    let here = |holder: &&super::Holder| {
        holder.bytes != Some(0) && cluster.host_of(&holder.place) == Some(host)
    };
    let bytes = split.holders.iter().filter(here).map(|holder| holder.bytes.unwrap_or(u64::MAX));
    bytes.max().map(|bytes| bytes.min(split.bytes))
}

/// Sizes in proportion to `bytes`, where 0 stands for the average of the others.
pub(super) fn scaled_sizes(bytes: impl Iterator<Item = u64> + Clone) -> Vec<u32> {
    let (mut total, mut known, mut count) = (0u128, 0u128, 0);
    for bytes in bytes.clone() {
        total += u128::from(bytes);
        known += u128::from(bytes > 0);
        count += 1;
    }
    let average = total / known.max(1);
    total += average * (count - known);
    let shift = (u128::BITS - total.leading_zeros()).saturating_sub(TOTAL_SIZE_BITS);
    let scale = |bytes| if bytes == 0 { average as u64 } else { bytes }.unbounded_shr(shift).max(1);
    bytes.map(|bytes| scale(bytes) as u32).collect()
}

pub(super) fn mean(sizes: &[u32]) -> f64 {
    sizes.iter().map(|&size| u64::from(size)).sum::<u64>().max(1) as f64 / sizes.len().max(1) as f64
}

/// Sorts task numbers by descending size, and then by number.
pub(super) fn largest_first(sizes: &[u32], tasks: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut keys: Vec<u64> =
        tasks.map(|task| u64::from(!sizes[task as usize]) << 32 | u64::from(task)).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| key as u32).collect()
}
