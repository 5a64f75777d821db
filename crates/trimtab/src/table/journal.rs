//! How tasks tell what the manifest should say of their staged files. Each slot appends to one file:
//! making and unlinking one for each partition would cost more than a small partition does.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::manifest::Stored;
use crate::Result;

const FOLDER: &str = "journals";

pub(super) fn staging_of(file: &Path) -> &Path {
    file.parent().expect("it is in the staging folder")
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}

pub(super) fn note(file: &Path, stored: &Stored, slot: usize) -> Result<()> {
    let folder = staging_of(file).join(FOLDER);
    // Not `create_dir_all`, which would bring back the staging folder of a job that is over.
    let _ = fs::create_dir(&folder);
    let path = folder.join(slot.to_string());
    // The newline comes first, since a failed attempt may have left half a line.
    let line = format!("\n{}", serde_json::json!([name_of(file), stored]));
    let journal = File::options().create(true).append(true).open(&path);
    let written = journal.and_then(|mut journal| journal.write_all(line.as_bytes()));
    Ok(written.map_err(trimtab_io::Error::on("write", &path))?)
}

/// What was noted of each file. There is at least one.
pub(super) fn look_up(files: &[PathBuf]) -> Result<Vec<Stored>> {
    let folder = staging_of(&files[0]).join(FOLDER);
    let read = || {
        let mut noted = HashMap::<String, Stored>::new();
        for journal in fs::read_dir(&folder)? {
            let text = fs::read_to_string(journal?.path())?;
            noted.extend(text.lines().flat_map(serde_json::from_str::<(String, Stored)>));
        }
        let missing = || io::Error::other("a partition's entry is missing");
        files.iter().map(|file| noted.remove(&name_of(file)).ok_or_else(missing)).collect()
    };
    let stored: io::Result<_> = read();
    Ok(stored.map_err(trimtab_io::Error::on("read", &folder))?)
}
