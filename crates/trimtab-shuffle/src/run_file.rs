//! A sorted run on disk.
//!
//! ```text
//! file:   block...  index
//! block:  record...                            the first has its own key; later ones may repeat it
//! index:  (offset, checksum, rank, seal)...    one for each block, and one more offset for the end
//! ```
//!
//! A block's rank is the number of records before it. Its seal is a checksum of all that a search
//! looks at: the rank, and the first record's header and key. Both are part of its checksum.
//! The index holds no keys, since keys may be huge, and is never loaded whole.

use std::ffi::OsString;
use std::fs::File;
use std::hash::Hasher;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trimtab_io::{leave_behind, write_behind};
use twox_hash::XxHash3_64;

use crate::bytes::{array, put};
use crate::record::{Header, PADDING};
use crate::{Error, Record, Result, Workspace};

const INDEX_ENTRY: u64 = 32;
/// A small run has about this many blocks, of at least this size. Every task reads a whole block at
/// each end of its range, in each run, perhaps across a network.
const BLOCKS: (usize, usize) = (512, 4 << 10);

/// Where a run lies. Its files live only as long as one engine, so the format has no version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFile {
    path: OsString,
    index_offset: u64,
    blocks: u64,
    pub(crate) records: u64,
    pub(crate) has_orders: bool,
    pub(crate) largest_block: usize,
    /// It was written by an attempt that had already spilled more than the whole budget.
    pub is_uncached: bool,
    /// On a cluster, who has the file. 0 is the coordinator.
    pub holder: u32,
    #[serde(skip)]
    source: Option<Arc<dyn RunSource>>,
}

/// Stands in for a run's file.
pub trait RunSource: std::fmt::Debug + Send + Sync {
    /// Fills `buffer` with the file's bytes from `offset` on.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

enum Opened<'a> {
    File(File),
    Source(&'a dyn RunSource),
}

impl Opened<'_> {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Opened::File(file) => file.read_exact_at(buffer, offset),
            Opened::Source(source) => source.read_exact_at(buffer, offset),
        }
    }
}

struct Block {
    offset: u64,
    length: usize,
    checksum: u64,
    rank: u64,
    seal: u64,
}

impl Block {
    fn check_seal(&self, file: &Opened) -> io::Result<()> {
        let mut head = vec![0; Header::MOST_BYTES];
        file.read_exact_at(&mut head[..self.length.min(Header::MOST_BYTES)], self.offset)?;
        head.resize(head_length(&head).min(self.length), 0);
        file.read_exact_at(&mut head, self.offset)?;
        let intact = bind(XxHash3_64::oneshot(&head), self.rank) == self.seal;
        intact.then_some(()).ok_or_else(damaged)
    }
}

/// Unlike with XOR, the same damage to two words of an index entry does not cancel out.
fn bind(checksum: u64, word: u64) -> u64 {
    XxHash3_64::oneshot_with_seed(word, &checksum.to_le_bytes())
}

/// Of the header and the key that a block starts with.
fn head_length(block: &[u8]) -> usize {
    let (header, key) = Header::read(block, 0);
    key + header.key_code.saturating_sub(1)
}

impl RunFile {
    /// Where it is, on its holder's machine.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// The same run, once its file has been moved to another folder.
    #[must_use]
    pub fn in_folder(self, folder: &Path) -> RunFile {
        RunFile { path: folder.join(self.path().file_name().unwrap_or_default()).into(), ..self }
    }

    /// The same run, read through `source` in this process.
    #[must_use]
    pub fn read_from(self, source: Arc<dyn RunSource>) -> RunFile {
        RunFile { source: Some(source), ..self }
    }

    /// Where the blocks of some records are in the file, and their index entries.
    pub fn bytes_of(&self, Range { start, end }: Range<u64>) -> Result<[Range<u64>; 2]> {
        if start >= end {
            return Ok([0..0, 0..0]);
        }
        let (first, last) = (self.block_of(start)?.0, self.block_of(end - 1)?.0);
        let entry = |block| self.index_offset + block * INDEX_ENTRY;
        self.with_file(|file| {
            let (from, to) = (self.locate(file, first)?, self.locate(file, last)?);
            Ok([from.offset..to.offset + to.length as u64, entry(first)..entry(last + 1) + 8])
        })
    }

    /// Opens the file anew for each use, so that a merge of any width needs one descriptor.
    fn with_file<T>(&self, read: impl FnOnce(&Opened) -> io::Result<T>) -> Result<T> {
        let result = match &self.source {
            Some(source) => read(&Opened::Source(&**source)),
            None => File::open(&self.path).and_then(|file| read(&Opened::File(file))),
        };
        result.map_err(|cause| Error::Read { path: self.path.clone().into(), cause })
    }

    fn locate(&self, file: &Opened, block: u64) -> io::Result<Block> {
        let mut entry = [0; INDEX_ENTRY as usize + 8];
        file.read_exact_at(&mut entry, self.index_offset + block * INDEX_ENTRY)?;
        let [offset, checksum, rank, seal, end] =
            [0, 8, 16, 24, 32].map(|at| u64::from_le_bytes(array(&entry, at)));
        let length = end.checked_sub(offset).filter(|&length| length <= self.largest_block as u64);
        let length = length.filter(|_| rank < self.records);
        Ok(Block { offset, length: length.ok_or_else(damaged)? as usize, checksum, rank, seal })
    }

    /// Reads and checks a block, pads it, and returns its length.
    pub(crate) fn read_block(&self, block: u64, into: &mut Vec<u8>) -> Result<usize> {
        self.with_file(|file| {
            let Block { offset, length, checksum, rank, seal } = self.locate(file, block)?;
            if into.len() < length + PADDING {
                // The old bytes are dropped first, so that two large blocks are never held.
                drop(std::mem::take(into));
                *into = vec![0; length + length / 64 + PADDING];
            }
            file.read_exact_at(&mut into[..length], offset)?;
            if let (Opened::File(file), true) = (file, self.is_uncached) {
                leave_behind(file, offset..offset + length as u64);
            }
            let intact = bind(XxHash3_64::oneshot(&into[..length]) ^ rank, seal) == checksum;
            intact.then_some(length).ok_or_else(damaged)
        })
    }

    /// The number and rank of the last block that `is_early`, or of the first if none is.
    ///
    /// A damaged block may mislead it, and is then the one found or the next. The caller checks those.
    fn search(
        &self,
        mut is_early: impl FnMut(&Opened, &Block) -> io::Result<bool>,
    ) -> Result<(u64, u64)> {
        self.with_file(|file| {
            let (mut found, mut high) = ((0, 0), self.blocks);
            while found.0 + 1 < high {
                let middle = found.0.midpoint(high);
                let block = self.locate(file, middle)?;
                if is_early(file, &block)? { found = (middle, block.rank) } else { high = middle }
            }
            Ok(found)
        })
    }

    /// The number and rank of the block that holds a record.
    pub(crate) fn block_of(&self, record: u64) -> Result<(u64, u64)> {
        self.search(|_, block| Ok(block.rank <= record))
    }

    /// The ranks between which that of `key` lies. A block of one record, which may be huge, is
    /// decided by its first bytes.
    pub(crate) fn ranks_around(&self, key: &[u8]) -> Result<Range<u64>> {
        let mut start = vec![0; Header::MOST_BYTES + key.len()];
        let mut is_early = |file: &Opened, block: &Block| {
            let read = block.length.min(start.len());
            file.read_exact_at(&mut start[..read], block.offset)?;
            let (header, at) = Header::read(&start, 0);
            Ok(start[at..at + header.key_code.saturating_sub(1).min(key.len())] < *key)
        };
        let number = self.search(&mut is_early)?.0;
        self.with_file(|file| {
            // The task that reads these blocks may have done so before the damage.
            let sealed = |number| {
                self.locate(file, number).and_then(|block| block.check_seal(file).map(|()| block))
            };
            let found = sealed(number)?;
            if !is_early(file, &found)? {
                return Ok(found.rank..found.rank);
            }
            let is_last = number + 1 == self.blocks;
            Ok(found.rank + 1..if is_last { self.records } else { sealed(number + 1)?.rank })
        })
    }

    pub(crate) fn move_to(self, path: PathBuf) -> Result<RunFile> {
        match std::fs::rename(&self.path, &path) {
            Ok(()) => Ok(RunFile { path: path.into(), ..self }),
            Err(cause) => Err(Error::Write { path, cause }),
        }
    }

    /// Frees the disk early. Whatever stays goes with the attempt's folder.
    pub(crate) fn remove(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

pub(crate) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}

/// Writes records, which must come in shuffle order, as a run.
pub(crate) struct RunWriter<'a> {
    workspace: &'a Workspace,
    path: PathBuf,
    file: File,
    /// Whole blocks and then, at `block_start..filled`, the open one.
    buffer: Vec<u8>,
    block_start: usize,
    filled: usize,
    block_size: usize,
    /// The file offset at which the open block will start.
    offset: u64,
    /// The records before the open block, and in all.
    block_rank: u64,
    records: u64,
    has_orders: bool,
    index: Vec<u8>,
    largest_block: usize,
    is_uncached: bool,
}

impl<'a> RunWriter<'a> {
    /// `bytes` is about how large the run will be, or more.
    pub fn create(workspace: &'a Workspace, bytes: usize) -> Result<RunWriter<'a>> {
        let (path, file) = workspace.create_file()?;
        let block_size = workspace.budget.run_block().min((bytes / BLOCKS.0).max(BLOCKS.1));
        let buffer = vec![0; workspace.budget.io_block() + block_size];
        let (block_start, filled, offset, index, largest_block) = Default::default();
        Ok(RunWriter {
            workspace,
            path,
            file,
            buffer,
            block_start,
            filled,
            block_size,
            offset,
            block_rank: 0,
            records: 0,
            has_orders: false,
            index,
            largest_block,
            is_uncached: workspace.spilled_bytes() > workspace.budget.total() as u64,
        })
    }

    /// `repeats_key` may be false for a key that does repeat; it only saves space and time.
    #[inline(always)]
    pub fn push(&mut self, record: Record, repeats_key: bool) -> Result<()> {
        let Record { key, order, value } = record;
        let most = Header::MOST_BYTES + key.len() + order.len() + value.len();
        if self.filled - self.block_start + most > self.block_size {
            self.end_block()?;
            if most > self.block_size {
                return self.push_alone(&[], record);
            }
        }
        self.count(record);
        let repeats_key = repeats_key && self.filled > self.block_start;
        let (key_code, key) = if repeats_key { (0, &[][..]) } else { (key.len() + 1, key) };
        let to = &mut self.buffer[self.filled..];
        let mut at = Header { key_code, order: order.len(), value: value.len() }.write(to);
        at = put(to, at, key);
        at = put(to, at, order);
        self.filled += put(to, at, value);
        Ok(())
    }

    /// Writes a record as a block of its own, without copying it. No block may be open.
    pub fn push_alone(&mut self, key_prefix: &[u8], record: Record) -> Result<()> {
        self.flush()?;
        self.count(record);
        let Record { key, order, value } = record;
        let key_code = key_prefix.len() + key.len() + 1;
        let mut header = [0; Header::MOST_BYTES];
        let end = Header { key_code, order: order.len(), value: value.len() }.write(&mut header);
        let parts = [&header[..end], key_prefix, key, order, value];
        let mut checksum = XxHash3_64::new();
        parts[..3].iter().for_each(|part| checksum.write(part));
        let of_head = checksum.finish();
        parts[3..].iter().for_each(|part| checksum.write(part));
        parts.iter().try_for_each(|part| self.write(part))?;
        self.index_block(parts.iter().map(|part| part.len()).sum(), checksum.finish(), of_head);
        Ok(())
    }

    #[inline(always)]
    fn count(&mut self, record: Record) {
        self.records += 1;
        self.has_orders |= !record.order.is_empty();
    }

    fn end_block(&mut self) -> Result<()> {
        let block = &self.buffer[self.block_start..self.filled];
        if !block.is_empty() {
            let of_head = XxHash3_64::oneshot(&block[..head_length(block)]);
            self.index_block(block.len(), XxHash3_64::oneshot(block), of_head);
            self.block_start = self.filled;
        }
        if self.filled + self.block_size > self.buffer.len() { self.flush() } else { Ok(()) }
    }

    fn index_block(&mut self, length: usize, checksum: u64, of_head: u64) {
        let rank = std::mem::replace(&mut self.block_rank, self.records);
        let seal = bind(of_head, rank);
        let entry = [self.offset, bind(checksum ^ rank, seal), rank, seal];
        self.index.extend(entry.map(u64::to_le_bytes).as_flattened());
        self.offset += length as u64;
        self.largest_block = self.largest_block.max(length);
    }

    fn flush(&mut self) -> Result<()> {
        self.write(&self.buffer[..self.filled])?;
        (self.block_start, self.filled) = (0, 0);
        Ok(())
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        self.workspace.check_cancelled()?;
        self.workspace.spilled.update(|spilled| spilled + bytes.len() as u64);
        let written = write_behind(&self.file, bytes, self.is_uncached);
        written.map_err(|cause| Error::Write { path: self.path.clone(), cause })
    }

    pub fn finish(mut self) -> Result<RunFile> {
        self.end_block()?;
        self.flush()?;
        let blocks = self.index.len() as u64 / INDEX_ENTRY;
        self.index.extend(self.offset.to_le_bytes());
        self.write(&self.index)?;
        let RunWriter { path, offset, records, has_orders, largest_block, is_uncached, .. } = self;
        Ok(RunFile {
            path: path.into(),
            index_offset: offset,
            blocks,
            records,
            has_orders,
            largest_block,
            is_uncached,
            holder: 0,
            source: None,
        })
    }
}
