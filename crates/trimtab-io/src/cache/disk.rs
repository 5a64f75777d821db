//! The disk tier: one sparse file with a fixed number of slots, like a processor's cache.
//!
//! ```text
//!   | entries of set 0 | entries of set 1 | … | way 0 of every set | way 1 of every set | … |
//! ```
//!
//! A block may lie in any way of one set, and replaces the one that was used longest ago.
//! Consecutive blocks have consecutive sets, so a file spreads evenly and mostly lies in order.
//!
//! The layout itself keeps the bound, so processes share the file without locks, and a crash leaves
//! nothing to repair. An entry names its block and carries the checksum of its bytes: a write that
//! was torn, overtaken or lost looks like any other damage, and is a miss.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use twox_hash::XxHash3_64;

use super::{Block, BlockId, ContentId};
use crate::{Error, Result};

const WAYS: u64 = 16;
const ENTRY_BYTES: usize = 56;
const PAGE: u64 = 4096;
const FILE_PREFIX: &str = "blocks-";
/// Part of the file's name, so that no other layout is ever read as this one.
const FORMAT: u32 = 1;
/// Keeps offsets far from overflow, whatever bound is asked for.
const MAX_BYTES: u64 = 1 << 43;

pub(super) struct Disk {
    file: File,
    block_bytes: u64,
    sets: u64,
    ways: u64,
    /// Keep this process's threads from choosing the same slot. A set has one of them.
    locks: [Mutex<()>; 32],
}

pub(super) enum Lookup {
    Found(Block),
    Absent,
    Damaged,
}

#[derive(Clone, Copy)]
struct Entry {
    id: BlockId,
    length: u64,
    checksum: u64,
    used: u64,
}

impl Entry {
    fn encode(self) -> [[u8; 8]; 7] {
        let [high, low] = self.id.content.0;
        let words = [high, low, self.id.index, self.length, self.checksum, self.used, 0];
        let mut words = words.map(u64::to_le_bytes);
        words[6] = XxHash3_64::oneshot(words[..6].as_flattened()).to_le_bytes();
        words
    }

    /// `None` if the slot is empty or its entry damaged.
    fn decode(bytes: &[u8; ENTRY_BYTES]) -> Option<Entry> {
        let [high, low, index, length, checksum, used, seal] =
            std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
        let id = BlockId { content: ContentId([high, low]), index };
        (seal == XxHash3_64::oneshot(&bytes[..48])).then_some(Entry { id, length, checksum, used })
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

impl Disk {
    /// `None` if the bound or the disk has no room for a block.
    pub fn open(parent: &Path, block_bytes: u64, limit: u64) -> Result<Option<Disk>> {
        let slots = limit.min(MAX_BYTES).saturating_sub(PAGE) / (block_bytes + ENTRY_BYTES as u64);
        if slots == 0 {
            return Ok(None);
        }
        let sets = slots.div_ceil(WAYS);
        let ways = slots / sets;
        let user = rustix::process::geteuid().as_raw();
        let folder = parent.join(format!("trimtab-cache-{user}"));
        let name = format!("{FILE_PREFIX}{FORMAT}-{block_bytes}-{sets}-{ways}");
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let found = fs::symlink_metadata(&folder)?;
            if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
                let why = "it must be a folder that only this user can enter";
                return Err(io::Error::new(ErrorKind::PermissionDenied, why));
            }
            // What was cached under other settings would count against the bound for ever.
            for entry in fs::read_dir(&folder)?.flatten() {
                let other = entry.file_name();
                if other != *name && other.as_encoded_bytes().starts_with(FILE_PREFIX.as_bytes()) {
                    let _ = fs::remove_file(entry.path());
                }
            }
            let mut options = File::options();
            options.read(true).write(true).create(true).mode(0o600).open(folder.join(&name))
        };
        match open() {
            Ok(file) => Ok(Some(Disk { file, block_bytes, sets, ways, locks: Default::default() })),
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                Ok(None)
            }
            Err(error) => Err(Error::on("keep a cache in", &folder)(error)),
        }
    }

    pub fn read(&self, id: BlockId, length: usize) -> Lookup {
        let set = self.set_of(id);
        let Some((way, entry)) = self.find(set, id) else { return Lookup::Absent };
        let mut bytes = vec![0; length];
        let is_intact = self.file.read_exact_at(&mut bytes, self.slot_offset(set, way)).is_ok()
            && XxHash3_64::oneshot(&bytes) == entry.checksum;
        if !is_intact {
            return Lookup::Damaged;
        }
        let _lock = self.locks[set as usize % self.locks.len()].lock();
        // Another thread may have taken the slot since.
        if self.find(set, id).is_some_and(|found| found.0 == way) {
            let _ = self.write_entry(set, way, Entry { used: now(), ..entry });
        }
        Lookup::Found(bytes.into())
    }

    pub fn write(&self, id: BlockId, block: &[u8]) -> io::Result<()> {
        let set = self.set_of(id);
        let checksum = XxHash3_64::oneshot(block);
        let _lock = self.locks[set as usize % self.locks.len()].lock();
        // The block's own damaged copy goes first, then an empty slot, then the stalest.
        let rank = |entry: Option<Entry>| entry.map_or((true, 0), |old| (old.id != id, old.used));
        let ways = (0..).zip(self.entries(set..set + 1));
        let way = ways.min_by_key(|&(_, entry)| rank(entry)).map_or(0, |(way, _)| way);
        self.file.write_all_at(block, self.slot_offset(set, way))?;
        self.write_entry(set, way, Entry { id, length: block.len() as u64, checksum, used: now() })
    }

    /// Each listed block and its length.
    pub fn blocks(&self) -> Vec<(BlockId, u64)> {
        let batches = (0..self.sets).step_by(1024).map(|set| set..self.sets.min(set + 1024));
        let entries = batches.flat_map(|sets| self.entries(sets)).flatten();
        entries.map(|entry| (entry.id, entry.length)).collect()
    }

    fn set_of(&self, id: BlockId) -> u64 {
        id.content.0[0].wrapping_add(id.index) % self.sets
    }

    fn find(&self, set: u64, id: BlockId) -> Option<(u64, Entry)> {
        let mut ways = (0..).zip(self.entries(set..set + 1));
        ways.find_map(|(way, entry)| Some((way, entry.filter(|entry| entry.id == id)?)))
    }

    fn entries(&self, sets: std::ops::Range<u64>) -> Vec<Option<Entry>> {
        let mut bytes = vec![0; self.entry_offset(sets.end - sets.start, 0) as usize];
        // What cannot be read stays zero, and so is empty.
        let _ = self.file.read_exact_at(&mut bytes, self.entry_offset(sets.start, 0));
        bytes.as_chunks().0.iter().map(Entry::decode).collect()
    }

    fn write_entry(&self, set: u64, way: u64, entry: Entry) -> io::Result<()> {
        self.file.write_all_at(entry.encode().as_flattened(), self.entry_offset(set, way))
    }

    fn entry_offset(&self, set: u64, way: u64) -> u64 {
        (set * self.ways + way) * ENTRY_BYTES as u64
    }

    fn slot_offset(&self, set: u64, way: u64) -> u64 {
        let first = self.entry_offset(self.sets, 0).next_multiple_of(PAGE);
        first + (way * self.sets + set) * self.block_bytes
    }
}
