//! Sorted sequences of records.

use std::path::PathBuf;
use std::sync::Arc;

use memmap2::MmapMut;

use crate::budget::Claim;
use crate::cursor::Cursor;
use crate::record::Spans;
use crate::run_file::damaged;
use crate::{Error, Merge, Result, RunFile, Workspace};

/// Records in shuffle order. Of two runs, the earlier one holds the earlier input.
#[derive(Clone)]
pub enum Run {
    /// Readable in this process only.
    Memory(Arc<MemoryRun>),
    /// Readable by every process on the node.
    File(RunFile),
}

impl Run {
    /// Makes a file of it that outlives its attempt. `path` is on the workspace's file system.
    pub fn keep_at(self, path: PathBuf, workspace: &Workspace) -> Result<RunFile> {
        match self {
            Run::File(file) => file,
            Run::Memory(ref run) => {
                Merge::of([self.clone()])?.write_run(workspace, run.footprint())?
            }
        }
        .move_to(path)
    }

    pub(crate) fn records(&self) -> u64 {
        match self {
            Run::Memory(run) => run.positions.len() as u64,
            Run::File(file) => file.records,
        }
    }

    pub(crate) fn has_orders(&self) -> bool {
        match self {
            Run::Memory(run) => run.has_orders,
            Run::File(file) => file.has_orders,
        }
    }

    /// How many records have a lesser key.
    pub(crate) fn rank(&self, key: &[u8]) -> Result<u64> {
        let ranks = match self {
            _ if key.is_empty() => return Ok(0),
            Run::Memory(run) => return Ok(run.rank(key) as u64),
            Run::File(file) => file.ranks_around(key)?,
        };
        let mut rank = ranks.start;
        if ranks.is_empty() {
            return Ok(rank);
        }
        let mut cursor = Cursor::open(self, ranks)?;
        while cursor.advance()? && cursor.record().key < key {
            rank += 1;
        }
        Ok(rank)
    }

    pub(crate) fn damaged(&self) -> Error {
        let Run::File(file) = self else { unreachable!("a run in memory is searched exactly") };
        Error::Read { path: file.path().into(), cause: damaged() }
    }

    pub(crate) fn key_at(&self, record: u64) -> Result<Vec<u8>> {
        let mut cursor = Cursor::open(self, record..record + 1)?;
        cursor.advance()?;
        Ok(cursor.record().key.into())
    }
}

/// A sorted [`crate::SortBuffer`].
pub struct MemoryRun {
    pub(crate) arena: MmapMut,
    used: usize,
    /// Each record's place in the arena, times two, plus one if its key is that of the one before.
    pub(crate) positions: Vec<u32>,
    has_orders: bool,
    pub(crate) claim: Option<Claim>,
}

/// A job ends with this, while its other threads are idle.
impl Drop for MemoryRun {
    fn drop(&mut self) {
        crate::machine::release(&mut self.arena[..self.used]);
    }
}

impl MemoryRun {
    pub(crate) fn new(
        arena: MmapMut,
        used: usize,
        positions: Vec<u32>,
        has_orders: bool,
    ) -> MemoryRun {
        MemoryRun { arena, used, positions, has_orders, claim: None }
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

    fn rank(&self, key: &[u8]) -> usize {
        let key_at = |position| Spans::read(&self.arena, MemoryRun::unpack(position).0);
        self.positions.partition_point(|&position| key_at(position).key(&self.arena) < key)
    }
}
