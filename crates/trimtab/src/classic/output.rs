//! Makes one output of the folders that the accepted attempts have written.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use trimtab_io::Part;

use crate::job::BuiltJob;
use crate::plan::Destination;
use crate::{Error, Result};

/// The files in a folder at any depth, each with the folder that it is in below that one.
fn files_in(top: &Path, below: &Path, files: &mut Vec<Part>) -> io::Result<()> {
    for entry in fs::read_dir(top.join(below))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files_in(top, &below.join(entry.file_name()), files)?;
        } else {
            let (folder, name) = (below.into(), Some(entry.file_name()));
            files.push(Part { folder, name, ..Part::plain(entry.path(), None) });
        }
    }
    Ok(())
}

/// What a link leads to may vanish with the attempt, or be on this machine only.
pub(super) fn replace_links(folder: &Path) -> io::Result<()> {
    let mut files = Vec::new();
    files_in(folder, Path::new(""), &mut files)?;
    for link in files.iter().map(|file| &file.staged).filter(|path| path.is_symlink()) {
        let Some(source) = link.canonicalize().ok().filter(|source| source.is_file()) else {
            let name = link.strip_prefix(folder).unwrap_or(link).display();
            return Err(io::Error::other(format!("{name} is a symbolic link, and not to a file")));
        };
        fs::remove_file(link)?;
        fs::copy(source, link)?;
    }
    Ok(())
}

/// Waits until an attempt's files are on the disk, whoever wrote them.
pub(super) fn sync(folder: &Path) -> io::Result<()> {
    let mut files = Vec::new();
    files_in(folder, Path::new(""), &mut files)?;
    let mut plain = files.iter().filter(|file| file.staged.is_file());
    plain.try_for_each(|file| File::open(&file.staged)?.sync_all())
}

pub(super) fn gather(folders: &[PathBuf], job: &BuiltJob) -> Result<Vec<Part>> {
    let mut files = Vec::new();
    for folder in folders.iter().filter(|folder| folder.exists()) {
        files_in(folder, Path::new(""), &mut files)
            .map_err(trimtab_io::Error::on("read", folder))?;
    }
    let path = |file: &Part| file.folder.join(file.name.as_deref().unwrap_or_default());
    // The job makes its own, last of all.
    files.retain(|file| path(file) != Path::new("_SUCCESS"));
    let mut seen = HashSet::new();
    if let Some(twice) = files.iter().map(path).find(|path| !seen.insert(path.clone())) {
        return Err(Error::Record(format!("two tasks wrote {} to the output", twice.display())));
    }
    let is_part = |file: &Part| path(file).as_os_str().as_encoded_bytes().starts_with(b"part-");
    files.retain(|file| job.spec.options.sample.is_none() || is_part(file));
    if matches!(job.plan.destination.place(), Destination::StandardOutput)
        && let Some(other) = files.iter().find(|file| !is_part(file))
    {
        let name = path(other).display().to_string();
        return Err(Error::Record(format!("a task wrote {name}, which needs an output folder")));
    }
    Ok(files)
}
