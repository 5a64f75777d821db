//! Which nodes are home to a group of blocks or a partition?
//!
//! A file is cut into blocks, and consecutive blocks form a group with one [`AffinityKey`].
//! [`Rendezvous`] gives each key its nodes. The answers depend only on the key and on the nodes'
//! names, so every process and every version agrees on them without asking anyone.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::weighted::{Cluster, Node, PlacementError};
use crate::{NodeId, stable_hash};

/// A block is fetched and checked whole, so it must fit in memory many times over.
const MAX_BLOCK_BYTES: u64 = 64 << 20;

/// Data with equal keys lives on the same nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AffinityKey(pub u64);

impl AffinityKey {
    /// The key for a name of the user's choice.
    pub fn named(name: impl AsRef<[u8]>) -> AffinityKey {
        AffinityKey(stable_hash(name.as_ref()))
    }

    /// The key of a partition. It ignores the table, so tables partitioned alike are colocated.
    pub fn of_partition(partition: u32) -> AffinityKey {
        AffinityKey(partition.into())
    }

    /// Which of so many partitions the key falls into. Successive keys get successive partitions.
    pub fn partition(self, partitions: NonZeroU32) -> u32 {
        (self.0 % u64::from(partitions.get())) as u32
    }
}

/// How the groups of one file get their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileAffinity {
    /// Successive groups get successive keys from this one on, and so spread over the nodes.
    Spread(AffinityKey),
    /// Every group gets this key: the file stays together, and beside whatever shares the key.
    Pinned(AffinityKey),
}

impl FileAffinity {
    /// The default, from anything that identifies the file on every node, such as its URL.
    pub fn of_file(identity: impl AsRef<[u8]>) -> FileAffinity {
        // The spare bit keeps successive keys from wrapping.
        FileAffinity::Spread(AffinityKey(stable_hash(identity.as_ref()) >> 1))
    }

    /// The key of one of the file's groups.
    pub fn key(self, group: u64) -> AffinityKey {
        match self {
            FileAffinity::Spread(first) => AffinityKey(first.0.wrapping_add(group)),
            FileAffinity::Pinned(key) => key,
        }
    }
}

/// The size of a block, and how many of them stay together. The default is 64 KiB × 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "(u64, u64)", into = "(u64, u64)")]
pub struct BlockGroups {
    block_bytes: u64,
    group_blocks: u64,
}

impl Default for BlockGroups {
    fn default() -> BlockGroups {
        BlockGroups { block_bytes: 64 << 10, group_blocks: 1024 }
    }
}

impl TryFrom<(u64, u64)> for BlockGroups {
    type Error = PlacementError;

    fn try_from((block_bytes, group_blocks): (u64, u64)) -> Result<BlockGroups, PlacementError> {
        BlockGroups::new(block_bytes, group_blocks)
    }
}

impl From<BlockGroups> for (u64, u64) {
    fn from(groups: BlockGroups) -> (u64, u64) {
        (groups.block_bytes, groups.group_blocks)
    }
}

impl BlockGroups {
    /// Fails unless a block has 1 byte to 64 MiB, and a group at least one block.
    pub fn new(block_bytes: u64, group_blocks: u64) -> Result<BlockGroups, PlacementError> {
        if !(1..=MAX_BLOCK_BYTES).contains(&block_bytes) {
            return Err(PlacementError::BlockSize(block_bytes));
        }
        if group_blocks == 0 || block_bytes.checked_mul(group_blocks).is_none() {
            return Err(PlacementError::GroupSize(group_blocks));
        }
        Ok(BlockGroups { block_bytes, group_blocks })
    }

    /// The size of every block of a file but the last.
    pub fn block_bytes(self) -> u64 {
        self.block_bytes
    }

    /// How many blocks make a group.
    pub fn group_blocks(self) -> u64 {
        self.group_blocks
    }

    /// The size of every group of a file but the last.
    pub fn group_bytes(self) -> u64 {
        self.block_bytes * self.group_blocks
    }

    /// The key of a file's block.
    pub fn key(self, file: FileAffinity, block: u64) -> AffinityKey {
        file.key(block / self.group_blocks)
    }

    /// Cuts `bytes` of a file wherever its nodes change, which is only between groups.
    ///
    /// `max_bytes`, rounded down to whole blocks but to at least one, cuts longer pieces again.
    pub fn splits(
        self,
        file: FileAffinity,
        bytes: Range<u64>,
        homes: &Rendezvous,
        backups: usize,
        max_bytes: Option<u64>,
    ) -> Vec<GroupSplit> {
        let longest = max_bytes.map_or(u64::MAX, |max| (max / self.block_bytes).max(1));
        let mut splits: Vec<GroupSplit> = Vec::new();
        let mut start = bytes.start;
        while start < bytes.end {
            let group = start / self.group_bytes();
            let end = (group + 1).saturating_mul(self.group_bytes()).min(bytes.end);
            let nodes = homes.nodes(file.key(group), backups);
            if let Some(last) = splits.pop_if(|last| last.nodes == nodes) {
                start = last.bytes.start;
            }
            while start < end {
                let last_block = (start / self.block_bytes).saturating_add(longest);
                let cut = last_block.saturating_mul(self.block_bytes).min(end);
                splits.push(GroupSplit { bytes: start..cut, nodes: nodes.clone() });
                start = cut;
            }
        }
        splits
    }
}

/// Bytes of a file that all have the same homes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSplit {
    /// Not aligned to records: that is up to the reader.
    pub bytes: Range<u64>,
    /// The primary, then the backups.
    pub nodes: Vec<NodeId>,
}

/// Highest-random-weight placement: each key ranks all nodes by a hash of the key and their names.
///
/// A node that joins N others takes about 1/(N+1) of the keys, and no key moves between the others.
#[derive(Clone, Debug)]
pub struct Rendezvous {
    members: Vec<Member>,
}

#[derive(Clone, Copy, Debug)]
struct Member {
    id: NodeId,
    name_hash: u64,
    host: u32,
}

impl Member {
    fn score(&self, key: AffinityKey) -> (u64, u64) {
        let pair = [self.name_hash, key.0].map(u64::to_le_bytes);
        (stable_hash(pair.as_flattened()), self.name_hash)
    }
}

impl Rendezvous {
    /// Fails if there are no nodes, or two with one id or name. Their order does not matter.
    pub fn new(nodes: &[Node]) -> Result<Rendezvous, PlacementError> {
        let cluster = Cluster::new(nodes)?;
        let mut names = HashSet::new();
        if let Some(twin) = nodes.iter().find(|node| !names.insert(&node.name)) {
            return Err(PlacementError::SameName(twin.name.clone()));
        }
        let members = nodes.iter().zip(&cluster.nodes).map(|(node, known)| Member {
            id: node.id,
            name_hash: stable_hash(node.name.as_bytes()),
            host: known.host,
        });
        Ok(Rendezvous { members: members.collect() })
    }

    /// The key's first home.
    pub fn primary(&self, key: AffinityKey) -> NodeId {
        self.members.iter().max_by_key(|member| member.score(key)).expect("there are nodes").id
    }

    /// The key's primary, then up to `backups` more nodes. No two of them share a host.
    pub fn nodes(&self, key: AffinityKey, backups: usize) -> Vec<NodeId> {
        let mut rest: Vec<_> =
            self.members.iter().map(|member| (member.score(key), member)).collect();
        let mut nodes = Vec::new();
        while nodes.len() <= backups
            && let Some(&(_, best)) = rest.iter().max_by_key(|(score, _)| score)
        {
            nodes.push(best.id);
            rest.retain(|(_, member)| member.host != best.host);
        }
        nodes
    }
}
