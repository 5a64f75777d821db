//! Private folders that are removed by their owner or, if it was killed, by the next run.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::{Error, Result};

/// With a mark of this host: a lock on a folder does not reach across NFS, so another host's folders
/// would look abandoned.
static PREFIX: LazyLock<String> = LazyLock::new(|| {
    let host =
        trimtab_plan::stable_hash(&fs::read("/proc/sys/kernel/hostname").unwrap_or_default());
    format!(".trimtab-scratch-{:08x}-", host as u32)
});
const RANDOM_CHARACTERS: usize = 10;

/// A folder that only this user can enter. It is removed when dropped.
///
/// Its owner holds a lock on it, which the system releases however the owner dies. So a folder
/// that is not locked is a leftover.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
    /// A forked child has a copy of this value, but not the right to remove the folder.
    owner: u32,
}

impl Scratch {
    /// Clears the leftovers in `parent`, and makes a new folder there.
    pub fn create(parent: &Path) -> Result<Scratch> {
        crate::refuse_url(parent, "scratch space")?;
        let create = || {
            let parent = std::path::absolute(parent)?;
            // "File exists" would hide why it cannot be used, which making our folder in it tells.
            if let Err(error) = fs::create_dir_all(&parent)
                && error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(error);
            }
            for entry in fs::read_dir(&parent).into_iter().flatten().flatten() {
                remove_if_abandoned(&entry.path());
            }
            loop {
                let made = tempfile::Builder::new()
                    .prefix(&*PREFIX)
                    .rand_bytes(RANDOM_CHARACTERS)
                    .permissions(fs::Permissions::from_mode(0o700))
                    .tempdir_in(&parent)?;
                // Until it is locked, another run may take the folder for a leftover.
                match File::open(&made).and_then(|folder| folder.lock().map(|()| folder)) {
                    Ok(lock) if fs::exists(&made)? => {
                        let (path, owner) = (made.keep(), std::process::id());
                        return Ok(Scratch { path, _lock: lock, owner });
                    }
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
        };
        create().map_err(Error::on("create a folder in", parent))
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves a note in another scratch folder, so that whoever clears that one clears this one too.
    pub(crate) fn note_in(&self, other: &Path) -> Result<()> {
        if self.path.starts_with(other) {
            return Ok(());
        }
        let link = other.join(self.path.file_name().unwrap_or_default());
        std::os::unix::fs::symlink(&self.path, &link).map_err(Error::on("write", &link))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A cancelled attempt may add a file while the folder is being emptied.
        for _ in 0..10 {
            if self.owner != std::process::id() || fs::remove_dir_all(&self.path).is_ok() {
                break;
            }
        }
    }
}

fn remove_if_abandoned(path: &Path) {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_ours = name.starts_with(PREFIX.as_bytes())
        && name.len() == PREFIX.len() + RANDOM_CHARACTERS
        && fs::symlink_metadata(path).is_ok_and(|found| {
            found.is_dir() && found.uid() == rustix::process::geteuid().as_raw()
        });
    if is_ours
        && let Ok(lock) = File::open(path)
        && lock.try_lock().is_ok()
    {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if let Ok(remembered) = fs::read_link(entry.path()) {
                remove_if_abandoned(&remembered);
            }
        }
        drop(Scratch { path: path.into(), _lock: lock, owner: std::process::id() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leftovers_go_and_everything_else_stays() {
        let parent = tempfile::tempdir().unwrap();
        let leftover = parent.path().join(format!("{}0123456789", *PREFIX));
        let users = parent.path().join(format!("{}notes", *PREFIX));
        fs::create_dir(&leftover).unwrap();
        fs::create_dir(&users).unwrap();
        std::os::unix::fs::symlink(&users, leftover.join("link")).unwrap();
        let first = Scratch::create(parent.path()).unwrap();
        let _second = Scratch::create(parent.path()).unwrap();
        assert!(!leftover.exists() && users.exists());
        assert_eq!(fs::metadata(first.path()).unwrap().mode() & 0o777, 0o700);
    }
}
