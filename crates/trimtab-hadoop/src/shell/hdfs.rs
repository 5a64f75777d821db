//! `hadoop fs` on a real HDFS.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use trimtab_io::{Input, hdfs};

use super::files::{Files, Status};

pub(super) struct Hdfs;

pub(super) const TRASH: &str = "fs.trash.interval";

/// Takes the value of [`TRASH`]. One that is misspelled must not delete for good.
pub(super) fn has_trash(minutes: Option<&str>) -> io::Result<bool> {
    let text = minutes.unwrap_or("0").trim();
    let wrong = |_| io::Error::other(format!("{TRASH} is {text:?}, and not a number of minutes"));
    Ok(text.parse::<f64>().map_err(wrong)? > 0.0)
}

fn place(url: &str) -> io::Result<hdfs::Place> {
    hdfs::Place::of(url.as_ref()).map_err(io::Error::other)
}

impl From<hdfs::Status> for Status {
    fn from(found: hdfs::Status) -> Status {
        Status {
            is_folder: found.is_folder(),
            size: found.length,
            copies: found.replication,
            modified: found.modification_time / 1000,
            mode: u32::from_str_radix(&found.permission, 8).unwrap_or(0),
            owner: found.owner,
            group: found.group,
        }
    }
}

impl Files for Hdfs {
    fn status(&self, path: &str) -> io::Result<Option<Status>> {
        Ok(place(path)?.status()?.map(Status::from))
    }

    fn list(&self, folder: &str) -> io::Result<BTreeMap<String, Status>> {
        let entries = place(folder)?.entries()?.into_iter();
        Ok(entries.map(|(_, status)| (status.name().into(), status.into())).collect())
    }

    fn open(&self, file: &str) -> io::Result<Input> {
        let input = place(file)?.open().map_err(io::Error::other)?;
        input.will_read(0..u64::MAX);
        Ok(input)
    }

    /// An upload may be tried again, so it needs a file.
    fn write(&self, file: &str, bytes: &mut dyn Read) -> io::Result<()> {
        let mut copy = tempfile::NamedTempFile::new()?;
        io::copy(bytes, &mut copy)?;
        self.put(copy.path(), file)
    }

    fn put(&self, local: &Path, file: &str) -> io::Result<()> {
        place(file)?.put(local, true)
    }

    fn make_folder(&self, folder: &str) -> io::Result<()> {
        place(folder)?.make_folder()
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        place(path)?.remove(true).map(drop)
    }

    fn move_to_trash(&self, path: &str) -> io::Result<Option<String>> {
        let old = place(path)?;
        let trash = format!("/user/{}/.Trash", old.user().unwrap_or(&crate::paths::user()));
        if !has_trash(hdfs::setting(TRASH)?.as_deref())?
            || Path::new(old.path()).starts_with(&trash)
        {
            return Ok(None);
        }
        let to_root = "../".repeat(old.path().matches('/').count());
        let mut kept = format!("{trash}/Current{}", old.path());
        if old.join(&format!("{to_root}{kept}")).status()?.is_some() {
            kept += &chrono::Utc::now().timestamp_millis().to_string();
        }
        let new = old.join(&format!("{to_root}{kept}"));
        new.join("..").make_folder()?;
        old.rename(&new, false).map(|()| Some(kept))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        place(from)?.rename(&place(to)?, false)
    }
}
