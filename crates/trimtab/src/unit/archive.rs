//! A unit's files as one `.tar.zst`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use trimtab_io::Error as IoError;
use walkdir::WalkDir;

use crate::{Error, Result};

const EXECUTABLE: u32 = 0o100;

/// SHA-256, in hexadecimal.
pub(super) fn hash(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Hidden files, such as `.env` and `.git`, may hold credentials.
fn is_left_out(path: &Path) -> bool {
    matches!(path.file_name().unwrap_or_default().as_bytes(), [b'.', ..] | b"__pycache__")
}

/// Each file's name in the unit, and its path.
fn gather(paths: &[PathBuf], store: &Path) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    // Each version would otherwise hold all before it.
    let store = identity(store);
    let is_wanted =
        |path: &Path| !is_left_out(path) && (store.is_none() || identity(path) != store);
    let mut files = BTreeMap::new();
    for path in paths {
        trimtab_io::refuse_url(path, "reading the files of a new unit")?;
        // A Python package needs its name to be imported.
        let keeps_name = !path.is_dir() || path.join("__init__.py").exists();
        let top: PathBuf = match path.file_name() {
            _ if !keeps_name => PathBuf::new(),
            Some(name) => name.into(),
            None => trimtab_io::resolve(path)?.file_name().unwrap_or_default().into(),
        };
        let walk = WalkDir::new(path).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || is_wanted(entry.path())) {
            let entry = match entry {
                // Editors leave dangling links such as `.#notes` behind.
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_left_out) => {
                    continue;
                }
                Err(error) => {
                    let place = error.path().unwrap_or(path).to_owned();
                    let cause = error.into_io_error().unwrap_or(rustix::io::Errno::LOOP.into());
                    return Err(IoError::on("read", &place)(cause).into());
                }
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) if entry.path().is_file() => entry.into_path(),
                Ok(entry) => return Err(IoError::NotAFile(entry.into_path()).into()),
            };
            let name: PathBuf = top.iter().chain(entry.iter().skip(path.iter().count())).collect();
            if files.insert(name.clone(), entry).is_some() {
                return Err(twice(&name));
            }
        }
    }
    match files.keys().flat_map(|name| name.ancestors().skip(1)).find(|up| files.contains_key(*up))
    {
        Some(both) => Err(twice(both)),
        None if files.is_empty() => Err(Error::Usage("there are no files to deploy".into())),
        None => Ok(files),
    }
}

fn twice(name: &Path) -> Error {
    Error::Usage(format!("two of the unit's paths would both be {}", name.display()))
}

/// Times and owners are left out, so that the same files give the same bytes.
pub(super) fn pack(paths: &[PathBuf], store: &Path) -> Result<Vec<u8>> {
    let failed = |cause| Error::System("pack the unit", cause);
    let mut archive = tar::Builder::new(zstd::Encoder::new(Vec::new(), 0).map_err(failed)?);
    for (name, path) in gather(paths, store)? {
        let mut append = || {
            // Read whole, since the header's size must hold even if the file is being written.
            let (bytes, mut header) = (fs::read(&path)?, tar::Header::new_gnu());
            header.set_size(bytes.len() as u64);
            header.set_mode(if path.metadata()?.mode() & EXECUTABLE == 0 { 0o644 } else { 0o755 });
            archive.append_data(&mut header, &name, &bytes[..])
        };
        append().map_err(IoError::on("read", &path))?;
    }
    archive.into_inner().and_then(zstd::Encoder::finish).map_err(failed)
}

/// Fills an empty folder. Nothing can be written outside it, since no link is ever made and every
/// name leads downwards.
pub(super) fn unpack(archive: &[u8], folder: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(zstd::Decoder::new(archive)?).entries()? {
        let mut entry = entry?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        let refuse = |why| Err(io::Error::other(format!("its entry {name:?} {why}")));
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return refuse("leads outside the unit");
        } else if kind.is_file() {
            let mode = 0o400 | entry.header().mode()? & EXECUTABLE;
            write_read_only(&folder.join(&name), mode, &mut entry)?;
        } else if !kind.is_dir() {
            return refuse("is a link or a device, not a file or a folder");
        }
    }
    Ok(())
}

fn write_read_only(path: &Path, mode: u32, bytes: &mut impl Read) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    io::copy(bytes, &mut file)?;
    // An installed unit is never checked again, so it must be whole after a power cut.
    file.sync_all()
}
