//! Finds the files that a user's paths and patterns stand for.

use std::fs::{self, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::{
    Codec, Error, Input, Remote, Result, Route, TABLE_MANIFEST, hbase, hdfs, is_url, store,
};

pub(crate) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// One file of a job's input.
#[derive(Clone, Debug)]
pub struct InputFile {
    /// Where it is read from.
    pub path: PathBuf,
    /// What messages call it, and what gives its extension.
    pub name: String,
    /// `None` for standard input or a pipe, which [`crate::spool`] turns into a file.
    pub size: Option<u64>,
    /// Where it is once all links are followed.
    pub resolved: Option<PathBuf>,
    /// `None` for a file of this machine.
    pub remote: Option<Remote>,
}

impl InputFile {
    pub(crate) fn open(&self) -> std::io::Result<Input> {
        match &self.remote {
            Some(remote) => remote.open(&self.path, &Route::default()),
            None => fs::File::open(&self.path).map(Input::from),
        }
    }

    /// Whether it is a region of HBase, whose path is the URL of its part of a scan.
    pub fn is_region(&self) -> bool {
        hbase::is_table(&self.path)
    }

    /// Whether it is worth more than one split. A file that cannot be opened stays whole, and its
    /// task reports why. A remote file goes by its name alone, which saves a round trip: if it is
    /// compressed after all, its first split has all the lines.
    pub fn may_be_cut(&self) -> bool {
        let name = Path::new(&self.name);
        match self.remote {
            Some(_) => Codec::of_name(name).is_none(),
            None => matches!(self.open().and_then(|file| Codec::of_file(name, &file)), Ok(None)),
        }
    }
}

/// Follows all links in a path that exists.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    fs::canonicalize(path).map_err(Error::on("read", path))
}

fn list_url(url: &Path) -> Result<Vec<InputFile>> {
    if hdfs::is_url(url) { hdfs::list(url) } else { store::list(url) }
}

/// The bytes of one small file or object.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    hbase::refuse(path, "a file")?;
    if !is_url(path) {
        return fs::read(path).map_err(Error::on("read", path));
    }
    let listed = list_url(path)?;
    let object = listed.iter().find(|object| object.path == path);
    let (object, mut bytes) =
        (object.ok_or_else(|| Error::on("read", path)(ErrorKind::IsADirectory))?, Vec::new());
    let read = object.open().and_then(|mut object| {
        object.will_read(0..u64::MAX);
        object.read_to_end(&mut bytes)
    });
    read.map(|_| bytes).map_err(Error::on("read", path))
}

/// Lists files in the order given, and by name within a folder or pattern.
///
/// Folders are read at any depth. Names that start with `.` or `_` are passed over unless they are
/// asked for, so that one job's output can be another's input. `-` is standard input.
pub fn list_inputs(inputs: &[PathBuf]) -> Result<Vec<InputFile>> {
    list_inputs_noting(inputs, &mut Vec::new())
}

/// Like [`list_inputs`]. `left_out` gets the files that it passes over in this machine's folders
/// although they look like data, such as `__init__.py`.
pub fn list_inputs_noting(
    inputs: &[PathBuf],
    left_out: &mut Vec<PathBuf>,
) -> Result<Vec<InputFile>> {
    let mut files = Vec::new();
    for input in inputs {
        if input == Path::new("-") {
            let name = "standard input".into();
            let (size, resolved, remote) = Default::default();
            files.push(InputFile { path: input.clone(), name, size, resolved, remote });
            continue;
        } else if hbase::is_table(input) {
            files.extend(hbase::list(input)?);
            continue;
        } else if is_url(input) {
            files.extend(list_url(input)?);
            continue;
        }
        match fs::metadata(input) {
            Ok(metadata) => add(input, &metadata, &mut files, left_out)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                add_matches(input, &mut files, left_out)?
            }
            Err(error) => return Err(Error::on("read", input)(error)),
        }
    }
    Ok(files)
}

/// The names that [`list_inputs`] would give, in no order. It is much quicker for a large folder,
/// and passes over what cannot be listed.
pub fn input_names(inputs: &[PathBuf]) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for input in inputs {
        if input.is_dir() && input != Path::new("-") {
            let walk = walkdir::WalkDir::new(input).min_depth(1).follow_links(true).into_iter();
            let entries = walk.filter_entry(|entry| !is_hidden(entry.path())).flatten();
            names.extend(
                entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()),
            );
        } else {
            let files = list_inputs(std::slice::from_ref(input)).unwrap_or_default();
            names.extend(files.into_iter().map(|file| file.name.into()));
        }
    }
    names
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_bytes(), [b'.' | b'_', ..]))
}

fn add_matches(
    input: &Path,
    files: &mut Vec<InputFile>,
    left_out: &mut Vec<PathBuf>,
) -> Result<()> {
    // The option keeps `**` from walking `.git`, but with it even `.*` would match nothing.
    let is_dotted = |piece| matches!(piece, Component::Normal(name) if name.as_bytes()[0] == b'.');
    let require_literal_leading_dot = !input.components().any(is_dotted);
    let options = glob::MatchOptions { require_literal_leading_dot, ..glob::MatchOptions::new() };
    let pattern = input.to_str().filter(|pattern| pattern.contains(WILDCARDS));
    let matches = pattern.and_then(|pattern| glob::glob_with(pattern, options).ok());
    let mut found: Option<PathBuf> = None;
    for path in matches.ok_or_else(|| Error::Missing(input.into()))? {
        let path = path.map_err(|error| {
            let path = error.path().to_owned();
            Error::on("read", &path)(std::io::Error::from(error))
        })?;
        // `logs/**/*` matches a folder and then each file in it, which must not be read twice.
        let already_listed = found.as_ref().is_some_and(|folder| path.starts_with(folder));
        if !already_listed && is_asked_for(&path, input) {
            add(&path, &fs::metadata(&path).map_err(Error::on("read", &path))?, files, left_out)?;
            found = Some(path);
        }
    }
    found.map(drop).ok_or_else(|| Error::NoMatch(input.into()))
}

/// Whether each hidden name in a match is spelled out, at least in its first character, by the
/// pattern. `*` would otherwise enter `_temporary`, and `.*` the whole of `..`.
///
/// An extension asks for a file too, so that `*.py` has `__init__.py` as in a shell.
pub(crate) fn is_asked_for(path: &Path, pattern: &Path) -> bool {
    let has_extension = path.extension().is_some() && path.extension() == pattern.extension();
    let path = path.parent().filter(|_| is_underscored(path) && has_extension).unwrap_or(path);
    let (path, pattern) = (path.to_string_lossy(), pattern.to_string_lossy());
    path.split('/').filter(|name| name.starts_with(['.', '_'])).all(|name| {
        pattern.split('/').filter(|piece| piece.starts_with(&name[..1])).any(|piece| match name {
            "." | ".." => piece == name,
            _ => glob::Pattern::new(piece).is_ok_and(|piece| piece.matches(name)),
        })
    })
}

/// Jobs' own files, such as `_SUCCESS` and `_metadata`, have no extension.
fn is_hidden_data(path: &Path) -> bool {
    is_underscored(path)
        && path.extension().is_some()
        && !path.ends_with(TABLE_MANIFEST)
        && path.is_file()
}

fn is_underscored(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"_"))
}

fn add(
    path: &Path,
    metadata: &Metadata,
    files: &mut Vec<InputFile>,
    left_out: &mut Vec<PathBuf>,
) -> Result<()> {
    if !metadata.is_dir() {
        // `/dev/stdin` means another file to a worker process, so tasks open the resolved path.
        // What has none, such as a deleted file that is still open, is copied like a pipe.
        let resolved = metadata.is_file().then(|| resolve(path).ok()).flatten();
        files.push(InputFile {
            name: path.display().to_string(),
            path: resolved.clone().unwrap_or_else(|| path.into()),
            size: resolved.is_some().then_some(metadata.len()),
            resolved,
            remote: None,
        });
        return Ok(());
    }
    let unreadable = |error: walkdir::Error| {
        let path = error.path().unwrap_or(path).to_owned();
        let cause = error.into_io_error();
        Error::on("read", &path)(cause.unwrap_or_else(|| rustix::io::Errno::LOOP.into()))
    };
    // The resolved path of each folder above the entry, which spares resolving every file.
    let mut resolved_folders = vec![resolve(path)?];
    let walk = walkdir::WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name();
    let is_wanted = |entry: &walkdir::DirEntry| {
        left_out.extend(is_hidden_data(entry.path()).then(|| entry.path().into()));
        !is_hidden(entry.path())
    };
    for entry in walk.into_iter().filter_entry(is_wanted) {
        let entry = match entry {
            // Editors leave dangling links such as `.#notes` behind.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => continue,
            entry => entry.map_err(unreadable)?,
        };
        resolved_folders.truncate(entry.depth());
        let resolved = match entry.path_is_symlink() {
            true => resolve(entry.path())?,
            false => resolved_folders[entry.depth() - 1].join(entry.file_name()),
        };
        if entry.file_type().is_dir() {
            resolved_folders.push(resolved);
        } else if entry.file_type().is_file() {
            let size = Some(entry.metadata().map_err(unreadable)?.len());
            let (name, resolved) = (entry.path().display().to_string(), Some(resolved));
            files.push(InputFile { path: entry.into_path(), name, size, resolved, remote: None });
        } else {
            return Err(Error::NotAFile(entry.into_path()));
        }
    }
    Ok(())
}
