//! This user's copies of units on this machine, each in a folder named by its content hash.
//!
//! A copy appears by one rename. Whoever uses it holds a shared lock on it, and whoever adds or
//! removes copies holds the lock on the folder of them all.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use trimtab_io::{Error as IoError, Scratch, Shelf};

use super::store::is_hash;
use super::{Release, archive, users_folder};
use crate::{Error, Result};

/// A copy that nobody has used for this long goes when another is installed.
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// A unit's files on this machine. They stay for at least as long as this does.
#[derive(Debug)]
pub struct Installed {
    path: PathBuf,
    lock: File,
}

impl Installed {
    /// The folder of its files.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Keeps the files for the programs that this process starts or turns into, too.
    pub fn share_with_programs(&self) -> Result<()> {
        rustix::io::fcntl_setfd(&self.lock, rustix::io::FdFlags::empty())
            .map_err(|cause| Error::System("keep the unit", cause.into()))
    }

    fn open(path: &Path) -> Result<Option<Installed>> {
        let open = || {
            let lock = File::open(path)?;
            lock.lock_shared()?;
            // It may have been removed while we waited.
            let is_there = path.metadata()?.ino() == lock.metadata()?.ino();
            lock.set_modified(SystemTime::now())?;
            io::Result::Ok(is_there.then(|| Installed { path: path.into(), lock }))
        };
        match open() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            opened => Ok(opened.map_err(IoError::on("read", path))?),
        }
    }
}

impl Release {
    /// Fetches and unpacks it, unless this user has its content on this machine already. Any number
    /// of processes may do so at once.
    pub fn install(&self) -> Result<Installed> {
        let copies = private_folder()?;
        let path = copies.join(self.sha256());
        if let Some(installed) = Installed::open(&path)? {
            return Ok(installed);
        }
        let lock = File::open(&copies).and_then(|folder| folder.lock().map(|()| folder));
        let _lock = lock.map_err(IoError::on("lock", &copies))?;
        loop {
            if let Some(installed) = Installed::open(&path)? {
                return Ok(installed);
            }
            let staging = Scratch::create(&copies)?;
            remove_unused(&copies, &staging);
            let (archive, staged) = (self.fetch()?, staging.path().join("unit"));
            let unpacked = fs::create_dir(&staged)
                .and_then(|()| archive::unpack(&archive, &staged))
                .and_then(|()| fs::rename(&staged, &path));
            unpacked.map_err(|cause| self.cannot_be_installed(cause))?;
        }
    }

    fn fetch(&self) -> Result<Vec<u8>> {
        let (store, name) = (Shelf::new(self.store.as_ref())?, self.archive_name());
        let why = match store.get(&name).map_err(|cause| self.cannot_be_installed(cause))? {
            Some(archive) if archive::hash(&archive) == self.sha256() => return Ok(archive),
            Some(_) => "is damaged: its SHA-256 is not the one that was deployed",
            None => "is missing; it was purged, or this machine cannot see the store",
        };
        Err(self.cannot_be_installed(format!("{} {why}", store.place().join(name).display())))
    }

    fn cannot_be_installed(&self, why: impl std::fmt::Display) -> Error {
        Error::Unit(format!("cannot install the unit {self}: {why}"))
    }
}

/// What it holds is run, so nobody else may be able to put anything there.
fn private_folder() -> Result<PathBuf> {
    let folder = users_folder("XDG_CACHE_HOME", ".cache")?;
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    let found = made.and_then(|()| folder.metadata()).map_err(IoError::on("create", &folder))?;
    if found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
        return Err(Error::Unit(format!(
            "units are installed in {}, which must be yours and closed to others; remove it, or \
             set XDG_CACHE_HOME",
            folder.display()
        )));
    }
    Ok(folder)
}

/// They go with `bin`. What cannot be removed is no reason to fail a job.
fn remove_unused(copies: &Path, bin: &Scratch) {
    for entry in fs::read_dir(copies).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_hash)
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
            && let Ok(used) = lock.metadata().and_then(|found| found.modified())
            && used.elapsed().is_ok_and(|idle| idle > UNUSED_FOR)
        {
            let _ = fs::rename(entry.path(), bin.path().join(entry.file_name()));
        }
    }
}
