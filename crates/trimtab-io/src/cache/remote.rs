//! What the cache needs from a source, and a source for files on slow or network mounts.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// A file that is costly to read.
pub trait RemoteFile: Send + Sync {
    /// Names the file among all sources, in the same way in every process. A URL, for example.
    fn identity(&self) -> &str;

    /// Asks the source what the file is now.
    fn version(&self) -> io::Result<Version>;

    /// Fills `buffer` from `offset` on, which is within `version`'s size.
    ///
    /// Must fail, preferably with [`FileChanged`], unless every byte belongs to `version`.
    fn read_at(&self, version: &Version, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The start of `bytes` as it arrives, if the source can give that more cheaply than in ranges.
    /// It may end or fail anywhere; what is left is then asked for again.
    fn stream(&self, _version: &Version, _bytes: Range<u64>) -> Option<Box<dyn Read + Send>> {
        None
    }

    /// Like [`RemoteFile::read_at`], in pieces of any sizes, which spares a source that has them so a copy.
    fn read_pieces(&self, version: &Version, bytes: Range<u64>) -> io::Result<Vec<Bytes>> {
        let mut buffer = vec![0; (bytes.end - bytes.start) as usize];
        self.read_at(version, bytes.start, &mut buffer)?;
        Ok(vec![buffer.into()])
    }
}

/// [`RemoteFile::read_at`] for a source that has its own [`RemoteFile::read_pieces`].
pub(crate) fn fill_from_pieces(
    file: &impl RemoteFile,
    version: &Version,
    offset: u64,
    buffer: &mut [u8],
) -> io::Result<()> {
    let mut filled = 0;
    for piece in file.read_pieces(version, offset..offset + buffer.len() as u64)? {
        filled += (&piece[..]).read(&mut buffer[filled..])?;
    }
    Ok(())
}

/// One state of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// Changes whenever the bytes do. An ETag, for example.
    pub tag: String,
    /// The file's length.
    pub size: u64,
    /// False if the bytes could still change under this tag. They are then not cached.
    pub is_settled: bool,
}

/// What the cache calls one version of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContentId(pub(super) [u64; 2]);

impl ContentId {
    /// The same in every process.
    pub fn new(identity: &str, version: &Version) -> ContentId {
        let name = format!("{} {identity} {} {}", identity.len(), version.size, version.tag);
        ContentId([0, 1].map(|seed| XxHash3_64::oneshot_with_seed(seed, name.as_bytes())))
    }
}

/// The cause of an [`io::Error`] when the version that was opened is gone. It holds the identity.
#[derive(Debug, thiserror::Error)]
#[error("{0} changed while it was being read")]
pub struct FileChanged(pub String);

impl From<FileChanged> for io::Error {
    fn from(changed: FileChanged) -> io::Error {
        io::Error::other(changed)
    }
}

/// A file on a slow or network mount. Its version is its inode, size and times of last change.
#[derive(Clone, Debug)]
pub struct MountedFile {
    path: PathBuf,
    identity: String,
    settling_time: Duration,
}

impl MountedFile {
    /// Does not touch the file yet.
    pub fn new(path: &Path) -> io::Result<MountedFile> {
        let path = std::path::absolute(path)?;
        // Unlike `display`, this keeps names apart that are not UTF-8.
        let identity = format!("{path:?}");
        Ok(MountedFile { path, identity, settling_time: Duration::from_secs(3) })
    }

    /// Two writes within one tick of the file system's clock leave the same times, so a file is
    /// cached only once it has been left alone for this long. The default of 3 s covers the coarsest
    /// ticks; add to it if the server's clock is behind ours.
    pub fn settled_after(self, settling_time: Duration) -> MountedFile {
        MountedFile { settling_time, ..self }
    }

    /// Every use opens the file anew, since that is when NFS checks its own caches.
    fn with_file<T>(&self, use_it: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        // Opening a named pipe would otherwise wait for a writer.
        let flags = OFlags::NONBLOCK.bits() as i32;
        let file = File::options().read(true).custom_flags(flags).open(&self.path);
        file.and_then(|file| use_it(&file)).map_err(|cause| {
            io::Error::new(cause.kind(), crate::Error::on("read", &self.path)(cause))
        })
    }

    fn version_of(&self, file: &File) -> io::Result<Version> {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let found = file.metadata()?;
        if !found.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        // A user can set the time of modification back, but not that of the last change of status.
        let changed = Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
        Ok(Version {
            tag: format!("{} {}.{} {changed:?}", found.ino(), found.mtime(), found.mtime_nsec()),
            size: found.len(),
            is_settled: now.saturating_sub(changed) > self.settling_time,
        })
    }
}

impl RemoteFile for MountedFile {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn version(&self) -> io::Result<Version> {
        self.with_file(|file| self.version_of(file))
    }

    fn read_at(&self, version: &Version, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let is_same = self.with_file(|file| {
            let outcome = file.read_exact_at(buffer, offset);
            // Asked afterwards, so that it covers writes during the read as well as before it.
            let found = self.version_of(file)?;
            let is_same = (&found.tag, found.size) == (&version.tag, version.size);
            if is_same { outcome.map(|()| true) } else { Ok(false) }
        })?;
        if is_same { Ok(()) } else { Err(FileChanged(self.identity.clone()).into()) }
    }
}
