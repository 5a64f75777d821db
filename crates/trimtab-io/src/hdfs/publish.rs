//! Publishes a finished output folder: it is uploaded beside its place, and renamed.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Place, Status};
use crate::output::{REPORT_FOLDER, check_replaceable};
use crate::parallel::in_parallel;
use crate::{Error, Result};

/// Refuses a destination that a job may not write, or cannot.
pub(crate) fn check_output(url: &Path, overwrite: bool, inputs: &HashSet<&Path>) -> Result<()> {
    let place = Place::of(url)?;
    old_output(&place, overwrite, inputs)?;
    let probe = place.hidden_sibling();
    probe
        .make_folder()
        .and_then(|()| probe.remove(false))
        .map(drop)
        .map_err(place.failed_to("write"))
}

/// What is there, if it may be replaced.
fn old_output(place: &Place, overwrite: bool, inputs: &HashSet<&Path>) -> Result<Option<Status>> {
    let (url, unreadable) = (Path::new(&place.url), place.failed_to("read"));
    let Some(old) = place.status().map_err(&unreadable)? else { return Ok(None) };
    if !overwrite {
        return Err(Error::OutputExists(url.into()));
    } else if !old.is_folder() || place.path == "/" {
        let why = if old.is_folder() { "is the root" } else { "is not a folder" };
        return Err(Error::NotAnOutput { path: url.into(), why: why.into() });
    }
    // A folder is listed only once it has passed, so a wrong destination is not walked to its end.
    let (mut folders, mut waiting) = (vec![place.clone()], Vec::<(Place, Status)>::new());
    let mut next = || {
        while waiting.is_empty() {
            let Some(folder) = folders.pop() else { return Ok(None) };
            waiting = folder.entries().map_err(&unreadable)?;
        }
        let (entry, status) = waiting.pop().expect("it is not empty");
        if inputs.contains(&*entry.resolved(&status)) {
            return Err(Error::OutputContainsInput { output: url.into(), input: entry.url.into() });
        }
        let name = PathBuf::from(&entry.path[place.path.len() + 1..]);
        if status.is_folder() && name != Path::new(REPORT_FOLDER) {
            folders.push(entry);
        }
        Ok(Some((name, status.is_folder())))
    };
    check_replaceable(url, std::iter::from_fn(|| next().transpose()))?;
    Ok(Some(old))
}

pub(crate) fn publish(
    local: &Path,
    url: &Path,
    overwrite: bool,
    cancelled: &AtomicBool,
) -> Result<()> {
    let place = Place::of(url)?;
    let (staged, failed) = (place.hidden_sibling(), place.failed_to("write"));
    // The job may have run for hours since the first look, and the upload may take as long.
    let look = || old_output(&place, overwrite, &HashSet::new());
    let publish = || {
        let old = look()?;
        staged.make_folder().map_err(&failed)?;
        if let Some(old) = old {
            // Someone may have made the old output private.
            staged
                .call("PUT", "SETPERMISSION", &[("permission", old.permission)])
                .map_err(&failed)?;
        }
        let uploaded = upload(local, &staged, cancelled);
        if cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        uploaded.map_err(&failed)?;
        let moved =
            if look()?.is_some() { replace(&place, &staged) } else { staged.rename(&place, false) };
        moved.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists if !overwrite => Error::OutputExists(url.into()),
            _ => failed(error),
        })
    };
    publish().inspect_err(|_| drop(staged.remove(true)))
}

fn upload(local: &Path, staged: &Place, cancelled: &AtomicBool) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(local).min_depth(1) {
        let entry = entry?;
        let name = entry.path().strip_prefix(local).ok().and_then(Path::to_str);
        let place = staged.join(name.ok_or_else(|| io::Error::other("a name is not UTF-8"))?);
        match entry.file_type().is_dir() {
            _ if cancelled.load(Ordering::Relaxed) => return Err(ErrorKind::Interrupted.into()),
            true => place.make_folder()?,
            false => files.push((entry.into_path(), place)),
        }
    }
    in_parallel(files.len(), |index| files[index].1.upload(&files[index].0, cancelled))
}

/// HDFS cannot exchange two folders, so between two renames there is none.
fn replace(place: &Place, staged: &Place) -> io::Result<()> {
    let old = place.hidden_sibling();
    place.rename(&old, false)?;
    let Err(error) = staged.rename(place, false) else {
        // The new output stands, whatever becomes of the old.
        let _ = old.remove(true);
        return Ok(());
    };
    Err(match old.rename(place, false) {
        Ok(()) => error,
        Err(_) => io::Error::other(format!("{error}; the old output is now {}", old.path)),
    })
}
