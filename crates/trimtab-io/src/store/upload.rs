//! Publishes a finished output folder in a store, which has no rename.
//!
//! 1. `_UNFINISHED` is created, if it is not there. So of two jobs, only one writes.
//! 2. The files are uploaded.
//! 3. `_SUCCESS` is written, and `_UNFINISHED` removed.
//!
//! After a failure all of it is removed, `_SUCCESS` first and `_UNFINISHED` last. Whenever the job
//! is killed, what it leaves is therefore either whole or marked.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use object_store::path::Path as Key;
use object_store::{ObjectStoreExt, PutMode, PutPayload};

use super::{Bucket, UNFINISHED, failed_to, parse_key};
use crate::output::SUCCESS;
use crate::parallel::in_parallel;
use crate::{Error, Result};

/// A larger file goes in pieces of this size, or larger ones if it would have too many.
const PIECE_BYTES: u64 = 8 << 20;
const MOST_PIECES: u64 = 10_000;

struct Folder<'a> {
    url: &'a Path,
    bucket: Bucket,
    key: Key,
}

/// Refuses a place that holds anything, or that cannot be written.
pub(crate) fn check_output(url: &Path) -> Result<()> {
    let folder = Folder::claim(url)?;
    folder.remove(UNFINISHED).map_err(failed_to("write", url))
}

/// Uploads the files of `local`, of which `_SUCCESS` is one.
pub(crate) fn publish(local: &Path, url: &Path, cancelled: &AtomicBool) -> Result<()> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(local) {
        let entry = entry.map_err(Error::on("read", local))?;
        let name = entry.path().strip_prefix(local).unwrap_or(entry.path()).to_string_lossy();
        if entry.file_type().is_file() && name != SUCCESS {
            let size = entry.metadata().map_err(Error::on("read", local))?.len();
            files.push(Staged { name: name.into(), path: entry.into_path(), size });
        }
    }
    let folder = Folder::claim(url)?;
    let Err(cause) = folder.upload(&files, cancelled) else {
        // Beside `_SUCCESS` it means nothing.
        let _ = folder.remove(UNFINISHED);
        return Ok(());
    };
    let cleared = folder
        .remove(SUCCESS)
        .and_then(|()| in_parallel(files.len(), |index| folder.remove(&files[index].name)))
        .and_then(|()| folder.remove(UNFINISHED));
    match cleared {
        Ok(()) if cancelled.load(Ordering::Relaxed) => Err(Error::Cancelled),
        Ok(()) => Err(failed_to("write", url)(cause)),
        Err(_) => Err(failed_to("write", url)(io::Error::other(format!(
            "{cause}; what was uploaded could not be removed, so remove it before you try again"
        )))),
    }
}

struct Staged {
    /// Within the output.
    name: String,
    path: PathBuf,
    size: u64,
}

impl<'a> Folder<'a> {
    /// Marks an empty place as this job's.
    fn claim(url: &'a Path) -> Result<Folder<'a>> {
        let failed = failed_to("write", url);
        let (bucket, key) = Bucket::of(url).map_err(&failed)?;
        let folder = Folder { url, bucket, key: parse_key(key).map_err(&failed)? };
        folder.check_empty(None)?;
        let mark = folder.key_of(UNFINISHED).map_err(&failed)?;
        let marked = folder.bucket.ask(&mark, |store, key| async move {
            store.put_opts(&key, PutPayload::new(), PutMode::Create.into()).await
        });
        match marked {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(Error::NotEmpty(url.into()));
            }
            marked => marked.map_err(&failed)?,
        };
        // Another job may have published everything since the first look.
        folder.check_empty(Some(&mark)).inspect_err(|_| drop(folder.remove(UNFINISHED)))?;
        Ok(folder)
    }

    fn check_empty(&self, own_mark: Option<&Key>) -> Result<()> {
        let listed = self.bucket.list(&self.key, 3).map_err(failed_to("write", self.url))?;
        let is_other = |key: &Key| *key != self.key && Some(key) != own_mark;
        // A reader would take an object of the folder's own name for the output.
        let is_object = || {
            let head =
                self.bucket.ask(&self.key, |store, key| async move { store.head(&key).await });
            head.is_ok_and(|object| object.size > 0)
        };
        match listed.iter().any(|object| is_other(&object.location)) {
            false if own_mark.is_some() || self.key.is_root() || !is_object() => Ok(()),
            _ => Err(Error::NotEmpty(self.url.into())),
        }
    }

    fn key_of(&self, name: &str) -> io::Result<Key> {
        parse_key(&format!("{}/{name}", self.key))
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let key = self.key_of(name)?;
        self.bucket
            .ask(&key, |store, key| async move { store.put(&key, bytes.into()).await })
            .map(drop)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let key = self.key_of(name)?;
        match self.bucket.ask(&key, |store, key| async move { store.delete(&key).await }) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn upload(&self, files: &[Staged], cancelled: &AtomicBool) -> io::Result<()> {
        let go_on = || match cancelled.load(Ordering::Relaxed) {
            true => Err(io::Error::other("cancelled")),
            false => Ok(()),
        };
        let (small, large): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| file.size <= PIECE_BYTES);
        in_parallel(small.len(), |index| {
            go_on()?;
            self.put(&small[index].name, std::fs::read(&small[index].path)?)
        })?;
        large.into_iter().try_for_each(|file| self.put_in_pieces(file, go_on))?;
        go_on().and_then(|()| self.put(SUCCESS, Vec::new()))
    }

    fn put_in_pieces(
        &self,
        staged: &Staged,
        go_on: impl Fn() -> io::Result<()> + Sync,
    ) -> io::Result<()> {
        let (file, key) = (File::open(&staged.path)?, self.key_of(&staged.name)?);
        let piece_bytes = PIECE_BYTES.max(staged.size.div_ceil(MOST_PIECES));
        let upload =
            self.bucket.ask(&key, |store, key| async move { store.put_multipart(&key).await })?;
        // Pieces are numbered in the order in which they are handed over.
        let next = Mutex::new((upload, 0));
        let sent = in_parallel(staged.size.div_ceil(piece_bytes) as usize, |_| {
            go_on()?;
            let mut next = crate::lock(&next);
            let mut piece = vec![0; piece_bytes.min(staged.size - next.1) as usize];
            file.read_exact_at(&mut piece, next.1)?;
            next.1 += piece_bytes;
            let request = next.0.put_part(piece.into());
            drop(next);
            self.bucket.wait(request)
        });
        let (mut upload, _) = next.into_inner().unwrap_or_else(PoisonError::into_inner);
        let is_whole = sent.is_ok();
        let ended = self.bucket.wait(async move {
            let completed = if is_whole { upload.complete().await.map(drop) } else { Ok(()) };
            if !is_whole || completed.is_err() {
                let _ = upload.abort().await;
            }
            completed
        });
        sent.and(ended)
    }
}
