//! A node's cache of blocks of remote files.
//!
//! Blocks are named by their file's identity and version, so those of a changed file are never
//! found again, and age out. The cache only reads through and never holds the only copy: whatever
//! goes wrong with it costs another read of the source.
//!
//! ```
//! use trimtab_io::cache::{BlockCache, CacheSettings, MountedFile};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("input");
//! std::fs::write(&path, "far away")?;
//! let settings = CacheSettings { folder: Some(folder.path().into()), ..Default::default() };
//! let cache = BlockCache::new(&settings)?;
//! let mut word = [0; 4];
//! cache.open(MountedFile::new(&path)?)?.read_at(4, &mut word)?;
//! assert_eq!(&word, b"away");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod disk;
mod file;
mod memory;
mod remote;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use serde::{Deserialize, Serialize};
use trimtab_plan::affinity::BlockGroups;

use disk::Disk;
pub use file::CachedFile;
use memory::Memory;

use crate::parallel::lock;
pub(crate) use remote::fill_from_pieces;
pub use remote::{ContentId, FileChanged, MountedFile, RemoteFile, Version};

/// How large a cache is, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheSettings {
    /// A block is the unit of fetching and eviction.
    pub groups: BlockGroups,
    /// The bound on this process's memory tier. 64 MiB by default.
    pub memory_bytes: u64,
    /// Where the disk tier's private folder is made. By default there is no disk tier.
    pub folder: Option<PathBuf>,
    /// The bound on the disk tier, which all processes with these settings share. 4 GiB by default.
    pub disk_bytes: u64,
}

impl Default for CacheSettings {
    fn default() -> CacheSettings {
        let groups = BlockGroups::default();
        CacheSettings { groups, memory_bytes: 64 << 20, folder: None, disk_bytes: 4 << 30 }
    }
}

/// What one process's cache has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheCounts {
    /// Blocks that were in memory, or that another thread was already getting.
    pub memory_hits: u64,
    /// Blocks that were on disk.
    pub disk_hits: u64,
    /// Blocks that were fetched from their source.
    pub misses: u64,
    /// Ranged reads that fetched them.
    pub fetches: u64,
    /// Their size.
    pub fetched_bytes: u64,
    /// Blocks that were listed on disk, but unreadable or wrong.
    pub damaged: u64,
    /// Blocks that could not be written to disk, for example because it is full.
    pub unsaved: u64,
    /// What the memory tier holds now, with its bookkeeping.
    pub memory_bytes: u64,
}

/// One block of one version of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct BlockId {
    content: ContentId,
    index: u64,
}

type Block = Arc<[u8]>;
/// A block that one thread is getting, and others may wait for. `None` if that thread failed.
type Promise = Arc<OnceLock<Option<Block>>>;

/// A bounded read-through cache. Clones share it.
#[derive(Clone)]
pub struct BlockCache(Arc<Tiers>);

struct Tiers {
    groups: BlockGroups,
    disk: Option<Disk>,
    state: Mutex<State>,
}

/// Never locked during I/O.
struct State {
    memory: Memory,
    promises: HashMap<BlockId, Promise>,
    counts: CacheCounts,
}

impl BlockCache {
    /// Fails if the folder cannot be used safely. If its disk is merely full, only memory is used.
    pub fn new(settings: &CacheSettings) -> crate::Result<BlockCache> {
        let disk = match &settings.folder {
            Some(folder) => Disk::open(folder, settings.groups.block_bytes(), settings.disk_bytes)?,
            None => None,
        };
        let state = Mutex::new(State {
            memory: Memory::new(settings.memory_bytes),
            promises: HashMap::new(),
            counts: CacheCounts::default(),
        });
        Ok(BlockCache(Arc::new(Tiers { groups: settings.groups, disk, state })))
    }

    /// Asks the source for the file's present version. All reads of the result give that version.
    pub fn open(&self, file: impl RemoteFile + 'static) -> io::Result<CachedFile> {
        let version = file.version()?;
        Ok(self.open_version(file, version))
    }

    /// Opens a version that is known already, so that all tasks of a job read the same one.
    pub(crate) fn open_version(
        &self,
        file: impl RemoteFile + 'static,
        version: Version,
    ) -> CachedFile {
        CachedFile::new(self.clone(), Arc::new(file), version)
    }

    /// Hits, misses and faults so far.
    pub fn counts(&self) -> CacheCounts {
        let state = self.state();
        CacheCounts { memory_bytes: state.memory.bytes(), ..state.counts }
    }

    /// The bytes of each file that are in either tier, as ascending ranges. It is a hint for
    /// placement: the blocks are not checked, and may be evicted at any time.
    pub fn residency(&self) -> BTreeMap<ContentId, Vec<Range<u64>>> {
        let mut blocks = self.0.disk.as_ref().map(Disk::blocks).unwrap_or_default();
        blocks.extend(self.state().memory.blocks());
        blocks.sort_unstable();
        let mut files: BTreeMap<_, Vec<Range<u64>>> = BTreeMap::new();
        for (id, length) in blocks {
            let start = id.index * self.0.groups.block_bytes();
            let ranges = files.entry(id.content).or_default();
            match ranges.last_mut() {
                Some(last) if last.end >= start => last.end = start + length,
                _ => ranges.push(start..start + length),
            }
        }
        files
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }
}
