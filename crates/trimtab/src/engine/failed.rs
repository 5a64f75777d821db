//! Keeps the reports of failed jobs, which have no output folder to put them in.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::{Report, Result};

const MOST_KEPT: usize = 20;
const PREFIX: &str = "failed-";

/// Saves the report, and those of the named `files` that there are, in a new folder within `folder`.
/// Removes the oldest beyond the limit.
pub(super) fn keep(
    report: &Report,
    files: [(&str, Option<&[u8]>); 2],
    folder: &Path,
) -> Result<PathBuf> {
    let failed = trimtab_io::Error::on("write the report in", folder);
    // Reports show keys, which are the user's data.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(&failed)?;
    let path = folder.join(format!("{PREFIX}{}", report.job_id));
    report.save(&path)?;
    for (name, bytes) in files {
        bytes.map_or(Ok(()), |bytes| fs::write(path.join(name), bytes)).map_err(&failed)?;
    }
    let entries = fs::read_dir(folder).map_err(&failed)?.flatten();
    let is_report = |entry: &fs::DirEntry| {
        entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.path().join("report.json").is_file()
    };
    let mut kept: Vec<PathBuf> = entries.filter(is_report).map(|entry| entry.path()).collect();
    // A job's id starts with the time.
    kept.sort();
    kept.iter().rev().skip(MOST_KEPT).for_each(|old| drop(fs::remove_dir_all(old)));
    Ok(path)
}
