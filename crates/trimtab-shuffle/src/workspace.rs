//! What one attempt may use.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::{Budget, Error, HeldMemory, Result};

/// An attempt's memory, its scratch folder, and the signal to stop.
pub struct Workspace {
    /// The node's budget, of which the attempt has one share.
    pub budget: Budget,
    pub(crate) held: Option<HeldMemory>,
    folder: PathBuf,
    cancelled: Arc<AtomicBool>,
    files_named: Arc<AtomicU64>,
    pub(crate) spilled: Cell<u64>,
    large_record_turn: OnceCell<Option<File>>,
}

impl Workspace {
    /// `folder` is made when it is first needed. Its parent is shared by the node's attempts.
    /// Without `held`, every run goes to a file, where other processes can read it.
    pub fn new(
        budget: Budget,
        held: Option<HeldMemory>,
        folder: PathBuf,
        cancelled: Arc<AtomicBool>,
    ) -> Workspace {
        let (files_named, spilled, large_record_turn) = Default::default();
        Workspace { budget, held, folder, cancelled, files_named, spilled, large_record_turn }
    }

    /// The same folder and signal, for reading again what this workspace has made room for.
    pub fn fork(&self) -> Workspace {
        Workspace {
            files_named: self.files_named.clone(),
            large_record_turn: None.into(),
            ..Workspace::new(self.budget, None, self.folder.clone(), self.cancelled.clone())
        }
    }

    /// A free name in scratch space, for a folder that the caller makes and removes.
    pub fn spare_path(&self) -> PathBuf {
        self.folder.with_extension("own")
    }

    /// Where its runs go.
    pub fn folder(&self) -> &std::path::Path {
        &self.folder
    }

    /// Fails once the attempt is cancelled.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Bytes written to scratch files so far.
    pub fn spilled_bytes(&self) -> u64 {
        self.spilled.get()
    }

    /// Call before a record's buffer grows to `bytes`. If that is more than a slot's share allows,
    /// this waits until no other attempt on the node has such a record.
    ///
    /// The turn lasts until the attempt ends, and its holder waits for no one, so there is no
    /// deadlock. It is a file lock because attempts may be in different processes.
    pub fn make_room_for(&self, bytes: usize) {
        if bytes > self.budget.large_record() {
            // A scratch folder that fails here fails the job at its next spill, with a better message.
            self.large_record_turn.get_or_init(|| {
                let lock = File::create(self.folder.with_file_name("large-record-turn")).ok()?;
                lock.lock().ok().map(|()| lock)
            });
        }
    }

    pub(crate) fn create_file(&self) -> Result<(PathBuf, File)> {
        let number = self.files_named.fetch_add(1, Ordering::Relaxed);
        let path = self.folder.join(format!("run-{number}"));
        // Never the parent too: a cancelled attempt must not bring back a removed scratch folder.
        let folder = if number == 0 { std::fs::create_dir(&self.folder) } else { Ok(()) };
        match folder.and_then(|()| File::create_new(&path)) {
            Ok(file) => Ok((path, file)),
            Err(cause) => Err(Error::Write { path, cause }),
        }
    }
}
