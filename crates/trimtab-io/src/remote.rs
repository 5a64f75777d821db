//! Input files that are costly to read, and the way by which a task reads them.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::cache::{BlockCache, CachedFile, ContentId, MountedFile, RemoteFile, Version};
use crate::prefetch::{Chunk, Prefetcher};
use crate::{Error, Input, InputFile, Result, hdfs, is_url, resolve, store};

/// What is known of an input file on a store or a marked mount.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remote {
    /// The bucket, the cluster or the mount.
    pub server: Arc<str>,
    /// Names it in the same way on every node.
    pub identity: Arc<str>,
    /// What it was when it was listed. All tasks of a job read this version, or fail.
    pub version: Version,
    /// The way to a file on HDFS.
    pub hdfs: Option<hdfs::Place>,
}

impl Remote {
    /// Its name in [`BlockCache::residency`].
    pub fn content(&self) -> ContentId {
        ContentId::new(&self.identity, &self.version)
    }

    pub(crate) fn open(&self, path: &Path, route: &Route) -> io::Result<Input> {
        let file = match &self.hdfs {
            Some(place) => place.remote_file(),
            None if is_url(path) => store::open(path)?,
            None => Box::new(MountedFile::new(path)?),
        };
        let file = Counted { file, traffic: route.traffic.clone() };
        let way = match &route.cache {
            Some(cache) => Way::Cached(cache.open_version(file, self.version.clone())),
            None => Way::Direct(file),
        };
        let (version, traffic) = (self.version.clone(), route.traffic.clone());
        let source = Source { way, version, traffic, failure: OnceLock::new() };
        Ok(Input::remote(Prefetcher::new(source.into(), route.ahead)))
    }
}

/// Makes remote files of those that lie under one of the `mounts`.
pub fn mark_mounted(files: &mut [InputFile], mounts: &[impl AsRef<Path>]) -> Result<()> {
    for mount in mounts {
        crate::refuse_url(mount.as_ref(), "--remote")?;
        let mount = resolve(mount.as_ref())?;
        let server: Arc<str> = mount.to_string_lossy().into();
        for file in files.iter_mut().filter(|file| file.remote.is_none()) {
            let Some(path) = file.resolved.as_ref().filter(|path| path.starts_with(&mount)) else {
                continue;
            };
            let unreadable = Error::on::<io::Error>("read", Path::new(&file.name));
            let mounted = MountedFile::new(path).map_err(&unreadable)?;
            let version = mounted.version().map_err(unreadable)?;
            (file.path, file.size) = (path.clone(), Some(version.size));
            let (server, identity) = (server.clone(), mounted.identity().into());
            file.remote = Some(Remote { server, identity, version, hdfs: None });
        }
    }
    Ok(())
}

/// How one task reads remote files. Clones count together.
#[derive(Clone)]
pub struct Route {
    cache: Option<BlockCache>,
    ahead: u64,
    traffic: Arc<Traffic>,
}

#[derive(Default)]
struct Traffic {
    /// Whether from the source or from the cache.
    received: AtomicU64,
    fetched: AtomicU64,
}

impl Traffic {
    fn count(&self, bytes: usize) {
        self.fetched.fetch_add(bytes as u64, Ordering::Relaxed);
        self.received.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}

impl Default for Route {
    fn default() -> Route {
        Route::new(None, 8 << 20)
    }
}

impl std::fmt::Debug for Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Route").field("ahead", &self.ahead).finish_non_exhaustive()
    }
}

impl Route {
    /// An open file holds about `ahead` bytes that have not been read yet.
    pub fn new(cache: Option<BlockCache>, ahead: u64) -> Route {
        Route { cache, ahead, traffic: Arc::default() }
    }

    /// The bytes that have come from stores and mounts.
    pub fn source_bytes(&self) -> u64 {
        self.traffic.fetched.load(Ordering::Relaxed)
    }

    /// Counts bytes that came from a source that is not a file.
    pub(crate) fn count(&self, bytes: usize) {
        self.traffic.count(bytes);
    }

    /// The bytes that were found in the cache.
    pub fn cached_bytes(&self) -> u64 {
        self.traffic.received.load(Ordering::Relaxed).saturating_sub(self.source_bytes())
    }
}

struct Counted {
    file: Box<dyn RemoteFile>,
    traffic: Arc<Traffic>,
}

impl RemoteFile for Counted {
    fn identity(&self) -> &str {
        self.file.identity()
    }

    fn version(&self) -> io::Result<Version> {
        self.file.version()
    }

    fn read_at(&self, version: &Version, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_at(version, offset, buffer)?;
        self.traffic.fetched.fetch_add(buffer.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    fn read_pieces(&self, version: &Version, bytes: Range<u64>) -> io::Result<Vec<Bytes>> {
        let pieces = self.file.read_pieces(version, bytes.clone())?;
        self.traffic.fetched.fetch_add(bytes.end - bytes.start, Ordering::Relaxed);
        Ok(pieces)
    }
}

enum Way {
    Direct(Counted),
    Cached(CachedFile),
}

/// One version of a remote file, which any thread may fetch from.
pub(crate) struct Source {
    way: Way,
    pub version: Version,
    traffic: Arc<Traffic>,
    /// The first error that a reader was given.
    pub failure: OnceLock<String>,
}

impl Source {
    /// Fetches that end at a multiple of this share no block.
    pub fn grain(&self) -> u64 {
        if let Way::Cached(file) = &self.way { file.block_bytes() } else { 1 }
    }

    /// See [`RemoteFile::stream`]. Its reader reports to [`Source::count`].
    pub fn stream(&self, bytes: Range<u64>) -> Option<Box<dyn Read + Send>> {
        let Way::Direct(Counted { file, .. }) = &self.way else { return None };
        file.stream(&self.version, bytes)
    }

    pub fn count(&self, streamed: usize) {
        self.traffic.count(streamed);
    }

    /// At least these bytes, which lie within the file.
    pub fn fetch(&self, bytes: Range<u64>) -> io::Result<Chunk> {
        let chunk = match &self.way {
            Way::Direct(file) => Chunk::new(bytes.start, file.read_pieces(&self.version, bytes)?),
            Way::Cached(file) => {
                let start = bytes.start - bytes.start % file.block_bytes();
                Chunk::new(start, file.whole_blocks(bytes)?)
            }
        };
        let Range { start, end } = chunk.bytes();
        self.traffic.received.fetch_add(end - start, Ordering::Relaxed);
        Ok(chunk)
    }
}
