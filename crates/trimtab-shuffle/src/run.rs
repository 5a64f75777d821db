//! Sorted sequences of records.

use std::sync::Arc;

use memmap2::MmapMut;

use crate::RunFile;
use crate::budget::Claim;
use crate::record::Spans;

/// Records in shuffle order. Of two runs, the earlier one holds the earlier input.
#[derive(Clone)]
pub enum Run {
    /// Readable in this process only.
    Memory(Arc<MemoryRun>),
    /// Readable by every process on the node.
    File(RunFile),
}

/// A sorted [`crate::SortBuffer`].
pub struct MemoryRun {
    pub(crate) arena: MmapMut,
    used: usize,
    /// Each record's place in the arena, times two, plus one if its key is that of the one before.
    pub(crate) positions: Vec<u32>,
    pub(crate) claim: Option<Claim>,
}

impl MemoryRun {
    pub(crate) fn new(arena: MmapMut, used: usize, positions: Vec<u32>) -> MemoryRun {
        MemoryRun { arena, used, positions, claim: None }
    }

    #[inline]
    pub(crate) fn position(at: u32, repeats_key: bool) -> u32 {
        at << 1 | u32::from(repeats_key)
    }

    #[inline]
    pub(crate) fn unpack(position: u32) -> (usize, bool) {
        ((position >> 1) as usize, position & 1 == 1)
    }

    /// The memory that it keeps resident.
    pub(crate) fn footprint(&self) -> usize {
        let page = if self.used > 1 << 20 { 2 << 20 } else { 4 << 10 };
        self.used.next_multiple_of(page) + size_of_val(&self.positions[..])
    }

    /// How many records have a lesser key.
    pub(crate) fn rank(&self, key: &[u8]) -> usize {
        let key_at = |position| Spans::read(&self.arena, MemoryRun::unpack(position).0);
        self.positions.partition_point(|&position| key_at(position).key(&self.arena) < key)
    }
}
