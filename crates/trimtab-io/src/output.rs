//! Publishes a job's output folder whole, or not at all.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{Codec, Error, Result, Scratch, resolve};

const SUCCESS: &str = "_SUCCESS";
/// Where in an output folder the job's report lies.
pub const REPORT_FOLDER: &str = "_balancer";

/// Refuses a destination that a job may not write. `inputs` are resolved paths.
pub fn check_output<'a>(
    destination: &Path,
    overwrite: bool,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    if !exists(destination)? {
        return Ok(());
    }
    // A dangling link or `/dev/stdout` has no resolved path, and is refused below.
    let resolved = resolve(destination).unwrap_or_else(|_| destination.into());
    if let Some(input) = inputs.into_iter().find(|input| input.starts_with(&resolved)) {
        return Err(Error::OutputContainsInput { output: destination.into(), input: input.into() });
    }
    if !overwrite {
        return Err(Error::OutputExists(destination.into()));
    }
    let refuse = |why: String| Err(Error::NotAnOutput { path: destination.into(), why });
    if !resolved.is_dir() {
        return refuse("is not a folder".into());
    }
    for entry in fs::read_dir(&resolved).map_err(Error::on("read", destination))? {
        let name = entry.map_err(Error::on("read", destination))?.file_name();
        if !name.to_str().is_some_and(is_written_by_jobs) {
            return refuse(format!("holds {}", name.display()));
        } else if !resolved.join(SUCCESS).exists() {
            return refuse(format!("has no {SUCCESS}"));
        }
    }
    Ok(())
}

fn exists(path: &Path) -> Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true).map_err(Error::on("create", path)),
    }
}

fn is_written_by_jobs(name: &str) -> bool {
    let Some(part) = name.strip_prefix("part-") else {
        return [SUCCESS, REPORT_FOLDER].contains(&name);
    };
    let extension = part.trim_start_matches(|digit: char| digit.is_ascii_digit());
    extension.len() < part.len()
        && (extension.is_empty()
            || extension.strip_prefix('.').is_some_and(|codec| codec.parse::<Codec>().is_ok()))
}

/// Writes a small file whole or not at all.
pub fn write_file(path: &Path, bytes: &[u8], overwrite: bool) -> Result<()> {
    if !overwrite && exists(path)? {
        return Err(Error::OutputExists(path.into()));
    }
    let path = &std::path::absolute(path).map_err(Error::on("write", path))?;
    let staging = Scratch::create(path.parent().unwrap_or(path))?;
    let staged = staging.path().join("file");
    fs::write(&staged, bytes)
        .and_then(|()| fs::rename(staged, path))
        .map_err(Error::on("write", path))
}

/// An output folder in the making. Dropping it leaves the destination as it was.
#[derive(Debug)]
pub struct Output {
    destination: PathBuf,
    overwrite: bool,
    /// Beside the destination, so that one rename publishes it.
    staging: Scratch,
}

impl Output {
    /// Prepares to write `destination`, which has passed [`check_output`].
    pub fn stage(destination: &Path, overwrite: bool) -> Result<Output> {
        let destination = match exists(destination)? {
            true => resolve(destination)?,
            false => std::path::absolute(destination).map_err(Error::on("create", destination))?,
        };
        let staging = Scratch::create(destination.parent().unwrap_or(&destination))?;
        Ok(Output { destination, overwrite, staging })
    }

    /// Where attempts write their files.
    pub fn staging(&self) -> &Scratch {
        &self.staging
    }

    /// Makes the given staged files the parts of the destination, in order. A staged
    /// [`REPORT_FOLDER`] goes with them.
    pub fn publish(self, parts: &[PathBuf], codec: Option<Codec>, sync: bool) -> Result<()> {
        let Output { destination, overwrite, staging } = &self;
        let failed = Error::on("publish", destination);
        let flush = |path: &Path| if sync { File::open(path)?.sync_all() } else { Ok(()) };

        let folder = staging.path().join("output");
        fs::create_dir(&folder).map_err(&failed)?;
        let extension = codec.map_or("", Codec::extension);
        // One width for all, so that the order by name is the order of the parts.
        let width = parts.len().saturating_sub(1).to_string().len().max(5);
        for (index, part) in parts.iter().enumerate() {
            let named = folder.join(format!("part-{index:0width$}")).with_extension(extension);
            fs::rename(part, named).map_err(&failed)?;
        }
        let _ = fs::rename(staging.path().join(REPORT_FOLDER), folder.join(REPORT_FOLDER));
        File::create_new(folder.join(SUCCESS)).map_err(&failed)?;

        // The job may have run for hours since the first look.
        check_output(destination, *overwrite, [])?;
        if let Ok(old) = fs::metadata(destination) {
            // Someone may have made the old output private.
            fs::set_permissions(&folder, old.permissions()).map_err(&failed)?;
            flush(&folder).map_err(&failed)?;
            renameat_with(CWD, &folder, CWD, destination, RenameFlags::EXCHANGE)
                .map_err(Error::on("atomically replace", destination))?;
        } else {
            flush(&folder).and_then(|()| fs::rename(&folder, destination)).map_err(&failed)?;
        }
        flush(destination.parent().unwrap_or(destination)).map_err(&failed)
    }
}
