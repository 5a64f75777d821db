//! The memory tier: the most recently used blocks that fit.

use std::collections::{BTreeMap, HashMap};

use super::{Block, BlockId};

/// About what the two maps and the allocator spend on one block.
const OVERHEAD: u64 = 192;

pub(super) struct Memory {
    /// Each block, and the moment of its last use.
    blocks: HashMap<BlockId, (Block, u64)>,
    by_use: BTreeMap<u64, BlockId>,
    moment: u64,
    bytes: u64,
    limit: u64,
}

impl Memory {
    pub fn new(limit: u64) -> Memory {
        Memory { blocks: HashMap::new(), by_use: BTreeMap::new(), moment: 0, bytes: 0, limit }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Each block and its length.
    pub fn blocks(&self) -> impl Iterator<Item = (BlockId, u64)> {
        self.blocks.iter().map(|(&id, (block, _))| (id, block.len() as u64))
    }

    pub fn contains(&self, id: BlockId) -> bool {
        self.blocks.contains_key(&id)
    }

    pub fn get(&mut self, id: BlockId) -> Option<Block> {
        let (block, used) = self.blocks.get_mut(&id)?;
        self.moment += 1;
        self.by_use.remove(&std::mem::replace(used, self.moment));
        self.by_use.insert(self.moment, id);
        Some(block.clone())
    }

    /// The block must not be there yet.
    pub fn insert(&mut self, id: BlockId, block: Block) {
        self.moment += 1;
        self.bytes += block.len() as u64 + OVERHEAD;
        self.blocks.insert(id, (block, self.moment));
        self.by_use.insert(self.moment, id);
        while self.bytes > self.limit
            && let Some((_, oldest)) = self.by_use.pop_first()
            && let Some((block, _)) = self.blocks.remove(&oldest)
        {
            self.bytes -= block.len() as u64 + OVERHEAD;
        }
    }
}
