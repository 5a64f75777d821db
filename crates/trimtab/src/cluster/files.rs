//! Whole files between peers. A peer reads and writes only below its own scratch folder for others.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use super::exchange::Asks;
use super::wire::{Answer, CHUNK, COORDINATOR, Peer, Question, Refusal, encode, refusal};
use crate::BString;

pub(super) fn failed(verb: &str, path: &Path) -> impl Fn(io::Error) -> Refusal {
    let place = format!("cannot {verb} {}", path.display());
    move |cause| refusal(format!("{place}: {cause}"))
}

/// `path` with its links followed, if that is still below `root`.
pub(super) fn confine(root: &Path, path: &Path) -> Result<PathBuf, Refusal> {
    let [root, real] = [root, path].map(|one| one.canonicalize().map_err(failed("find", one)));
    let (root, real) = (root?, real?);
    let foreign = || refusal(format!("{} is not one of this engine's files", path.display()));
    real.starts_with(root).then_some(real).ok_or_else(foreign)
}

pub(super) fn read_range(path: &Path, bytes: Range<u64>) -> io::Result<BString> {
    let wanted = bytes.end.saturating_sub(bytes.start).min(CHUNK);
    let (mut file, mut read) = (File::open(path)?, Vec::with_capacity(wanted as usize));
    file.seek(SeekFrom::Start(bytes.start))?;
    file.take(wanted).read_to_end(&mut read).map(|_| read.into())
}

/// Answers [`Question::Pieces`] for files below `root`, and for those that are shipped.
pub(super) fn serve_pieces(
    root: &Path,
    is_shipped: impl Fn(&OsString) -> bool,
    pieces: Vec<(OsString, Range<u64>)>,
) -> Answer {
    let read = |(path, bytes): (OsString, _)| {
        let path = if is_shipped(&path) { path.into() } else { confine(root, path.as_ref())? };
        read_range(&path, bytes).map_err(failed("read", &path))
    };
    encode(&pieces.into_iter().map(read).collect::<Result<Vec<_>, Refusal>>()?)
}

/// Asks a peer for one piece of a file.
pub(super) fn fetch_piece(
    line: &impl Asks,
    holder: Peer,
    path: &Path,
    bytes: Range<u64>,
) -> Result<BString, Refusal> {
    let mut pieces: Vec<BString> =
        line.ask(holder, Question::Pieces(vec![(path.into(), bytes)]))?;
    pieces.pop().ok_or_else(|| refusal("the answer is empty"))
}

/// Answers [`Question::Write`]. The file's own folder must exist, so that a late attempt cannot
/// bring back the staging folder of a job that is over.
pub(super) fn serve_write(
    root: &Path,
    (folder, name): (&OsStr, &OsStr),
    offset: u64,
    bytes: Option<BString>,
) -> Answer {
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(refusal(format!("{} is not a name within a folder", name.display())));
    }
    let wanted = Path::new(folder).join(name);
    let path = confine(root, wanted.parent().unwrap_or(&wanted))?
        .join(wanted.file_name().unwrap_or_default());
    let written = match bytes {
        None => fs::create_dir(&path),
        Some(bytes) if offset == 0 => {
            File::create_new(&path).and_then(|mut to| to.write_all(&bytes))
        }
        Some(bytes) => File::options()
            .write(true)
            .open(confine(root, &path)?)
            .and_then(|to| to.write_all_at(&bytes, offset)),
    };
    encode(&written.map_err(failed("write", &path))?)
}

/// Copies one of the coordinator's files.
pub(super) fn download(line: &impl Asks, from: &Path, to: &Path) -> Result<(), Refusal> {
    let unwritable = failed("write", to);
    fs::create_dir_all(to.parent().unwrap_or(to)).map_err(&unwritable)?;
    let mut file = File::create(to).map_err(&unwritable)?;
    for offset in (0..).step_by(CHUNK as usize) {
        let chunk = fetch_piece(line, COORDINATOR, from, offset..offset + CHUNK)?;
        file.write_all(&chunk).map_err(&unwritable)?;
        if (chunk.len() as u64) < CHUNK {
            break;
        }
    }
    Ok(())
}

/// Copies all that is in `local`, or in its subfolder `within`, into a folder of the coordinator's.
pub(super) fn upload(
    line: &impl Asks,
    local: &Path,
    within: &Path,
    folder: &OsStr,
) -> Result<(), Refusal> {
    let unreadable = failed("read", local);
    let entries = match fs::read_dir(local.join(within)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(&unreadable)?,
    };
    for entry in entries {
        let entry = entry.map_err(&unreadable)?;
        let (name, found) =
            (within.join(entry.file_name()), entry.metadata().map_err(&unreadable)?);
        let write = |offset, bytes| {
            let (folder, name) = (folder.into(), name.clone().into());
            line.ask::<()>(COORDINATOR, Question::Write { folder, name, offset, bytes })
        };
        if found.is_dir() {
            write(0, None).and_then(|()| upload(line, local, &name, folder))?;
            continue;
        }
        for offset in (0..found.len().max(1)).step_by(CHUNK as usize) {
            let chunk = read_range(&entry.path(), offset..u64::MAX).map_err(&unreadable)?;
            write(offset, Some(chunk))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_below_the_root_is_read_or_written() {
        let outer = tempfile::tempdir().unwrap();
        let (root, secret) = (outer.path().join("root"), outer.path().join("root-of-another"));
        fs::create_dir(&root).unwrap();
        fs::write(&secret, "kept").unwrap();
        fs::write(root.join("own"), "").unwrap();
        std::os::unix::fs::symlink(&secret, root.join("link")).unwrap();
        std::os::unix::fs::symlink(outer.path(), root.join("up")).unwrap();

        assert!(confine(&root, &root.join("own")).is_ok());
        for path in [secret.clone(), root.join("../root-of-another"), root.join("link")] {
            let refused = confine(&root, &path).unwrap_err().to_string();
            assert!(refused.contains("not one of this engine's files"), "{refused}");
        }
        let write = |name: &OsStr, offset| {
            serve_write(&root, (root.as_ref(), name), offset, Some("new".into())).is_ok()
        };
        for name in ["../new", "link", "up/new", "gone/new", secret.to_str().unwrap()] {
            assert!(!write(name.as_ref(), 0) && !write(name.as_ref(), 1), "{name}");
        }
        assert!(write("new".as_ref(), 0));
        assert_eq!(fs::read(secret).unwrap(), b"kept");
    }
}
