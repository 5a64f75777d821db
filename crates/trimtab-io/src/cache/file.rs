//! Reading one version of one file through the cache.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::disk::Lookup;
use super::{Block, BlockCache, BlockId, ContentId, Promise, RemoteFile, Version};

/// The most that one ranged read fetches, unless a single block is larger.
const MAX_FETCH_BYTES: u64 = 4 << 20;

/// One version of a remote file. Reads give that version's bytes or fail. Clones are cheap.
#[derive(Clone)]
pub struct CachedFile {
    cache: BlockCache,
    remote: Arc<dyn RemoteFile>,
    version: Arc<Version>,
    content: ContentId,
}

/// Consecutive blocks that one thread has promised to get.
struct Claim<'a> {
    file: &'a CachedFile,
    first: u64,
    promises: Vec<Promise>,
}

impl Drop for Claim<'_> {
    /// After an error or a panic, this sends waiting threads to try for themselves.
    fn drop(&mut self) {
        let mut state = self.file.cache.state();
        for (index, promise) in (self.first..).zip(&self.promises) {
            let id = self.file.id(index);
            state.promises.remove(&id);
            if let Some(block) = promise.get_or_init(|| None) {
                state.memory.insert(id, block.clone());
            }
        }
    }
}

impl CachedFile {
    pub(super) fn new(cache: BlockCache, remote: Arc<dyn RemoteFile>, version: Version) -> Self {
        let content = ContentId::new(remote.identity(), &version);
        CachedFile { cache, remote, version: Arc::new(version), content }
    }

    /// The version that is read.
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// Its name in [`BlockCache::residency`].
    pub fn content(&self) -> ContentId {
        self.content
    }

    /// Fills `buffer` from `offset` on, as far as the file goes, and says how far that is.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.version.size.saturating_sub(offset).min(buffer.len() as u64);
        let (mut position, end) = (offset, offset + length);
        let block_bytes = self.block_bytes();
        while position < end {
            for block in self.blocks(position / block_bytes..end.div_ceil(block_bytes))? {
                let bytes = &block[(position % block_bytes) as usize..];
                let bytes = &bytes[..bytes.len().min((end - position) as usize)];
                buffer[(position - offset) as usize..][..bytes.len()].copy_from_slice(bytes);
                position += bytes.len() as u64;
            }
        }
        Ok(length as usize)
    }

    /// Every block that holds some of these bytes, which lie within the file.
    pub(crate) fn whole_blocks(&self, bytes: Range<u64>) -> io::Result<Vec<Bytes>> {
        let wanted = bytes.start / self.block_bytes()..bytes.end.div_ceil(self.block_bytes());
        let mut blocks = Vec::new();
        while let rest = (wanted.start + blocks.len() as u64..wanted.end)
            && !rest.is_empty()
        {
            blocks.extend(self.blocks(rest)?.into_iter().map(Bytes::from_owner));
        }
        Ok(blocks)
    }

    pub(crate) fn block_bytes(&self) -> u64 {
        self.cache.0.groups.block_bytes()
    }

    fn id(&self, index: u64) -> BlockId {
        BlockId { content: self.content, index }
    }

    fn length(&self, blocks: Range<u64>) -> usize {
        let offset = |index: u64| index.saturating_mul(self.block_bytes()).min(self.version.size);
        (offset(blocks.end) - offset(blocks.start)) as usize
    }

    /// The first of the `wanted` blocks, and perhaps more of them.
    ///
    /// A thread waits for others only while it has promised nothing, so there is no deadlock.
    fn blocks(&self, wanted: Range<u64>) -> io::Result<Vec<Block>> {
        let most = (MAX_FETCH_BYTES / self.block_bytes()).clamp(1, 4096);
        let wanted = wanted.start..wanted.end.min(wanted.start.saturating_add(most));
        if !self.version.is_settled {
            return self.fetch(wanted);
        }
        loop {
            let mut state = self.cache.state();
            let id = self.id(wanted.start);
            if let Some(block) = state.memory.get(id) {
                state.counts.memory_hits += 1;
                return Ok(vec![block]);
            }
            if let Some(promise) = state.promises.get(&id).cloned() {
                drop(state);
                let Some(block) = promise.wait() else { continue };
                self.cache.state().counts.memory_hits += 1;
                return Ok(vec![block.clone()]);
            }
            let mut promises = Vec::new();
            for id in wanted.clone().map(|index| self.id(index)) {
                if state.memory.contains(id) || state.promises.contains_key(&id) {
                    break;
                }
                promises.push(state.promises.entry(id).or_default().clone());
            }
            drop(state);
            return self.fulfil(&Claim { file: self, first: wanted.start, promises });
        }
    }

    /// Gets the claimed blocks from disk, and each run of those that are not there in one fetch.
    fn fulfil(&self, claim: &Claim) -> io::Result<Vec<Block>> {
        let disk = self.cache.0.disk.as_ref();
        let from_disk = |index: u64| match disk?.read(self.id(index), self.length(index..index + 1))
        {
            Lookup::Found(block) => {
                self.cache.state().counts.disk_hits += 1;
                Some(block)
            }
            Lookup::Damaged => {
                self.cache.state().counts.damaged += 1;
                None
            }
            Lookup::Absent => None,
        };
        let found: Vec<_> = (claim.first..).take(claim.promises.len()).map(from_disk).collect();
        let mut blocks = Vec::with_capacity(found.len());
        for run in found.chunk_by(|a, b| a.is_none() && b.is_none()) {
            if let [Some(block)] = run {
                blocks.push(block.clone());
                continue;
            }
            let first = claim.first + blocks.len() as u64;
            for (index, block) in (first..).zip(self.fetch(first..first + run.len() as u64)?) {
                if disk.is_some_and(|disk| disk.write(self.id(index), &block).is_err()) {
                    self.cache.state().counts.unsaved += 1;
                }
                blocks.push(block);
            }
        }
        for (promise, block) in claim.promises.iter().zip(&blocks) {
            promise.get_or_init(|| Some(block.clone()));
        }
        Ok(blocks)
    }

    fn fetch(&self, blocks: Range<u64>) -> io::Result<Vec<Block>> {
        let mut bytes = vec![0; self.length(blocks.clone())];
        self.remote.read_at(&self.version, blocks.start * self.block_bytes(), &mut bytes)?;
        {
            let counts = &mut self.cache.state().counts;
            counts.misses += blocks.end - blocks.start;
            counts.fetches += 1;
            counts.fetched_bytes += bytes.len() as u64;
        }
        Ok(bytes.chunks(self.block_bytes() as usize).map(Block::from).collect())
    }
}
