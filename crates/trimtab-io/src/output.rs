//! Publishes a job's output folder whole, or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::{Codec, Error, Result, Scratch, hdfs, is_url, refuse_url, resolve, store};

pub(crate) const SUCCESS: &str = "_SUCCESS";
/// The extensions that parts of rows have.
const FORMATS: [&str; 4] = ["csv", "tsv", "jsonl", "parquet"];
/// Where in an output folder the job's report lies.
pub const REPORT_FOLDER: &str = "_balancer";
/// What makes an output folder a table.
pub const TABLE_MANIFEST: &str = "_table.json";

/// Refuses a destination that a job may not write. `inputs` are resolved paths.
pub fn check_output<'a>(
    destination: &Path,
    overwrite: bool,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    crate::hbase::refuse(destination, "the output")?;
    if hdfs::is_url(destination) {
        return hdfs::check_output(destination, overwrite, &inputs.into_iter().collect());
    } else if overwrite {
        // The old output could not stay whole until the new one is.
        refuse_url(destination, "--overwrite")?;
    }
    if is_url(destination) {
        return store::check_output(destination);
    } else if !exists(destination)? {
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
    let is_folder = match fs::metadata(&resolved) {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        found => found.map_err(Error::on("read", destination))?.is_dir(),
    };
    if !is_folder {
        return Err(Error::NotAnOutput { path: destination.into(), why: "is not a folder".into() });
    }
    let is_in_report = |entry: &walkdir::DirEntry| {
        entry.depth() == 2 && entry.path().parent().is_some_and(|up| up.ends_with(REPORT_FOLDER))
    };
    let walk = walkdir::WalkDir::new(&resolved).min_depth(1).into_iter();
    let entries = walk.filter_entry(|entry| !is_in_report(entry)).map(|entry| {
        let entry = entry.map_err(Error::on("read", destination))?;
        let name = entry.path().strip_prefix(&resolved).unwrap_or(entry.path());
        Ok((name.into(), entry.file_type().is_dir()))
    });
    check_replaceable(destination, entries)
}

/// Refuses a folder that is neither empty nor a job's output. Each of `entries` is a path within it,
/// and whether that is a folder. They leave out what is in the [`REPORT_FOLDER`].
pub(crate) fn check_replaceable(
    destination: &Path,
    entries: impl Iterator<Item = Result<(PathBuf, bool)>>,
) -> Result<()> {
    let refuse = |why: String| Err(Error::NotAnOutput { path: destination.into(), why });
    let (mut is_empty, mut is_finished) = (true, false);
    for entry in entries {
        let (path, is_folder) = entry?;
        let name = path.file_name().and_then(|name| name.to_str());
        if path != Path::new(REPORT_FOLDER)
            && !name.is_some_and(|name| is_written_by_jobs(name, is_folder))
        {
            return refuse(format!("holds {}", path.display()));
        }
        is_empty = false;
        is_finished |= path == Path::new(SUCCESS);
    }
    if is_empty || is_finished { Ok(()) } else { refuse(format!("has no {SUCCESS}")) }
}

fn exists(path: &Path) -> Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true).map_err(Error::on("create", path)),
    }
}

fn is_written_by_jobs(name: &str, is_folder: bool) -> bool {
    if is_folder {
        return name.contains('=');
    }
    let Some(part) = name.strip_prefix("part-") else {
        return name == SUCCESS || name == TABLE_MANIFEST;
    };
    let mut pieces = part.split('.');
    pieces.next().is_some_and(|number| number.parse::<u64>().is_ok())
        && pieces.all(|piece| FORMATS.contains(&piece) || piece.parse::<Codec>().is_ok())
}

/// A staged file, and what it becomes in an output folder.
#[derive(Debug)]
pub struct Part {
    /// Where it is now.
    pub staged: PathBuf,
    /// The folder within the output, such as `day=3`, or nothing.
    pub folder: PathBuf,
    /// Without the first dot, such as `csv.gz`, or nothing.
    pub extension: String,
    /// In place of `part-`, its number and the extension.
    pub name: Option<OsString>,
}

impl Part {
    /// One at the top of the output, with no format.
    pub fn plain(staged: PathBuf, codec: Option<Codec>) -> Part {
        Part {
            staged,
            folder: PathBuf::new(),
            extension: codec.map_or("", Codec::extension).into(),
            name: None,
        }
    }

    /// One at the top of the output, whose name ends in `format` and then the codec's extension.
    pub fn of_format(staged: PathBuf, format: &str, codec: Option<Codec>) -> Part {
        let extension =
            codec.map_or(format.into(), |codec| format!("{format}.{}", codec.extension()));
        Part { extension, ..Part::plain(staged, None) }
    }
}

/// Writes a small file whole or not at all.
pub fn write_file(path: &Path, bytes: &[u8], overwrite: bool) -> Result<()> {
    fill_file(path, overwrite, |file| file.write_all(bytes))
}

/// Makes a file whole or not at all, of what `fill` writes.
pub fn fill_file(
    path: &Path,
    overwrite: bool,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    refuse_url(path, "writing a single file")?;
    if !overwrite && exists(path)? {
        return Err(Error::OutputExists(path.into()));
    }
    let path = &std::path::absolute(path).map_err(Error::on("write", path))?;
    let staging = Scratch::create(path.parent().unwrap_or(path))?;
    let staged = staging.path().join("file");
    File::create_new(&staged)
        .and_then(|mut file| fill(&mut file))
        .and_then(|()| fs::rename(staged, path))
        .map_err(Error::on("write", path))
}

/// An output folder in the making. Dropping it leaves the destination as it was.
#[derive(Debug)]
pub struct Output {
    destination: PathBuf,
    overwrite: bool,
    /// Beside a destination on a file system, so that one rename publishes it.
    staging: Scratch,
}

impl Output {
    /// Prepares to write `destination`, which has passed [`check_output`]. What is meant for a
    /// store waits in the folder `scratch`.
    pub fn stage(destination: &Path, overwrite: bool, scratch: &Path) -> Result<Output> {
        if is_url(destination) {
            let staging = Scratch::create(scratch)?;
            return Ok(Output { destination: destination.into(), overwrite, staging });
        }
        let destination = match exists(destination)? {
            true => resolve(destination)?,
            false => std::path::absolute(destination).map_err(Error::on("create", destination))?,
        };
        let staging = Scratch::create(destination.parent().unwrap_or(&destination))?;
        staging.note_in(scratch)?;
        Ok(Output { destination, overwrite, staging })
    }

    /// Where attempts write their files.
    pub fn staging(&self) -> &Scratch {
        &self.staging
    }

    /// Makes the given staged files the parts of the destination, in order. A staged
    /// [`REPORT_FOLDER`] or [`TABLE_MANIFEST`] goes with them. `cancelled` stops an upload.
    pub fn publish(self, parts: &[Part], sync: bool, cancelled: &AtomicBool) -> Result<()> {
        let Output { destination, overwrite, staging } = &self;
        let failed = Error::on("publish", destination);
        let flush = |path: &Path| if sync { File::open(path)?.sync_all() } else { Ok(()) };

        let folder = staging.path().join("output");
        fs::create_dir(&folder).map_err(&failed)?;
        // One width for all, so that the order by name is the order of the parts.
        let width = parts.len().saturating_sub(1).to_string().len().max(5);
        let mut counts = BTreeMap::<&Path, usize>::new();
        for part in parts {
            let (within, index) =
                (folder.join(&part.folder), counts.entry(&part.folder).or_default());
            if *index == 0 && within != folder {
                fs::create_dir_all(&within).map_err(&failed)?;
            }
            let named = match &part.name {
                Some(name) => within.join(name),
                None => {
                    within.join(format!("part-{index:0width$}")).with_extension(&part.extension)
                }
            };
            fs::rename(&part.staged, named).map_err(&failed)?;
            *index += 1;
        }
        let mut inner: BTreeSet<_> = counts.keys().flat_map(|path| path.ancestors()).collect();
        inner.remove(Path::new(""));
        inner.iter().try_for_each(|path| flush(&folder.join(path))).map_err(&failed)?;
        let _ = fs::rename(staging.path().join(REPORT_FOLDER), folder.join(REPORT_FOLDER));
        let manifest = staging.path().join(TABLE_MANIFEST);
        if exists(&manifest)? {
            fs::rename(manifest, folder.join(TABLE_MANIFEST)).map_err(&failed)?;
        }
        File::create_new(folder.join(SUCCESS)).map_err(&failed)?;
        if hdfs::is_url(destination) {
            return hdfs::publish(&folder, destination, *overwrite, cancelled);
        } else if is_url(destination) {
            return store::publish(&folder, destination, cancelled);
        }

        // The job may have run for hours since the first look.
        check_output(destination, *overwrite, [])?;
        let replaces = exists(destination)?;
        if replaces {
            // Someone may have made the old output private.
            let old = fs::metadata(destination).map_err(&failed)?;
            fs::set_permissions(&folder, old.permissions()).map_err(&failed)?;
        }
        let shift = |from: &Path, to: &Path| match replaces {
            true => renameat_with(CWD, from, CWD, to, RenameFlags::EXCHANGE)
                .map_err(Error::on("atomically replace", destination)),
            false => fs::rename(from, to).map_err(&failed),
        };
        flush(&folder).map_err(&failed)?;
        shift(&folder, destination)?;
        // A job that fails has published nothing, even if this is all that failed.
        flush(destination.parent().unwrap_or(destination))
            .inspect_err(|_| drop(shift(destination, &folder)))
            .map_err(&failed)
    }
}
