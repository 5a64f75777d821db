//! Divides a node's memory.
//!
//! ```text
//! |  a half: one share for each slot  |  a quarter: held runs  |  a quarter: one large record  |
//!    sort 5/8, merge 2/8, I/O 1/8
//! ```
//!
//! The division is fixed, so worker processes keep to it without talking to each other, and no
//! attempt can starve another.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};

/// The bound on a node's buffers, and the sizes that follow from it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Budget {
    total: usize,
    slots: usize,
}

impl Budget {
    /// The least that one slot can work with.
    pub const LEAST_PER_SLOT: usize = 32 << 10;

    /// `None` if there is too little for that many slots.
    pub fn new(total: usize, slots: usize) -> Option<Budget> {
        (total.checked_div(slots)? >= Budget::LEAST_PER_SLOT).then_some(Budget { total, slots })
    }

    /// How many attempts may run at once.
    pub fn slots(&self) -> usize {
        self.slots
    }

    pub(crate) fn total(&self) -> usize {
        self.total
    }

    /// The largest line, key or value.
    pub fn record_limit(&self) -> usize {
        (self.total / 4).min(1 << 30)
    }

    /// The size of each of an attempt's few read and write buffers.
    pub fn io_block(&self) -> usize {
        (self.share() / 32).clamp(512, 256 << 10)
    }

    /// What an attempt may use to combine and sort the records that it writes.
    pub fn sort_memory(&self) -> usize {
        self.share() / 8 * 5
    }

    pub(crate) fn merge_memory(&self) -> usize {
        self.share() / 4
    }

    /// Small enough that a merge can read at least 64 runs at once, except on a tiny budget.
    pub(crate) fn run_block(&self) -> usize {
        (self.merge_memory() / 128).clamp(512, 64 << 10)
    }

    /// Beyond this, a record's buffer is charged to the quarter that attempts take turns with.
    pub(crate) fn large_record(&self) -> usize {
        (self.share() / 8).max(256 << 10)
    }

    fn share(&self) -> usize {
        self.total / 2 / self.slots
    }
}

/// The part of a budget in which finished runs stay, instead of going to disk.
#[derive(Clone, Debug)]
pub struct HeldMemory {
    free: Arc<AtomicUsize>,
}

/// Held memory that is given back on drop.
pub(crate) struct Claim {
    from: HeldMemory,
    bytes: usize,
}

impl HeldMemory {
    /// One for each node.
    pub fn new(budget: Budget) -> HeldMemory {
        HeldMemory { free: Arc::new(AtomicUsize::new(budget.total / 4)) }
    }

    pub(crate) fn claim(&self, bytes: usize) -> Option<Claim> {
        let take = |free: usize| free.checked_sub(bytes);
        self.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        Some(Claim { from: self.clone(), bytes })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.from.free.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
