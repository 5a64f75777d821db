//! The file systems that `hadoop fs` works on.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use trimtab_io::{Input, InputFile, Split, list_inputs};

#[derive(Clone, Default)]
pub(super) struct Status {
    pub is_folder: bool,
    pub size: u64,
    pub copies: u16,
    /// In seconds since 1970.
    pub modified: i64,
    pub mode: u32,
    pub owner: String,
    pub group: String,
}

/// Paths are resolved, and never patterns. What must not be replaced has been checked.
pub(super) trait Files {
    fn status(&self, path: &str) -> io::Result<Option<Status>>;
    fn list(&self, folder: &str) -> io::Result<BTreeMap<String, Status>>;
    fn open(&self, file: &str) -> io::Result<Input>;
    /// The file appears whole or not at all, with any folders above it.
    fn write(&self, file: &str, bytes: &mut dyn Read) -> io::Result<()>;
    /// The same, of a file of this machine.
    fn put(&self, local: &Path, file: &str) -> io::Result<()> {
        self.write(file, &mut File::open(local)?)
    }
    /// Returns where it is now, or does nothing if there is no trash for it.
    fn move_to_trash(&self, _: &str) -> io::Result<Option<String>> {
        Ok(None)
    }
    /// With its parents.
    fn make_folder(&self, folder: &str) -> io::Result<()>;
    /// With all that is in it.
    fn remove(&self, path: &str) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
}

pub(super) fn of(path: &str) -> &'static dyn Files {
    match Path::new(path) {
        url if trimtab_io::hdfs::is_url(url) => &super::hdfs::Hdfs,
        url if trimtab_io::is_url(url) => &Store,
        _ => &Local,
    }
}

struct Local;

impl From<Metadata> for Status {
    fn from(found: Metadata) -> Status {
        Status {
            is_folder: found.is_dir(),
            size: if found.is_dir() { 0 } else { found.len() },
            copies: 1,
            modified: found.mtime(),
            mode: found.mode(),
            owner: found.uid().to_string(),
            group: found.gid().to_string(),
        }
    }
}

impl Files for Local {
    fn status(&self, path: &str) -> io::Result<Option<Status>> {
        match fs::metadata(path).or_else(|_| fs::symlink_metadata(path)) {
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(None)
            }
            found => Ok(Some(found?.into())),
        }
    }

    fn list(&self, folder: &str) -> io::Result<BTreeMap<String, Status>> {
        let entry = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let unusable = |name| io::Error::other(format!("the name {name:?} is not UTF-8"));
            let name = entry.file_name().into_string().map_err(unusable)?;
            Ok((name, fs::metadata(entry.path()).or_else(|_| entry.metadata())?.into()))
        };
        fs::read_dir(folder)?.map(entry).collect()
    }

    fn open(&self, file: &str) -> io::Result<Input> {
        File::open(file).map(Input::from)
    }

    fn write(&self, file: &str, bytes: &mut dyn Read) -> io::Result<()> {
        // A device or a pipe, such as `/dev/stdout`, must not be replaced.
        if fs::metadata(file).is_ok_and(|found| !found.is_file()) {
            return io::copy(bytes, &mut File::create(file)?).map(drop);
        }
        let file = std::path::absolute(file)?;
        let folder = file.parent().unwrap_or(&file);
        fs::create_dir_all(folder)?;
        let mut unfinished = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        io::copy(&mut io::BufReader::with_capacity(1 << 20, bytes), &mut unfinished)?;
        Ok(unfinished.persist(file).map(drop)?)
    }

    fn make_folder(&self, folder: &str) -> io::Result<()> {
        fs::create_dir_all(folder)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        // With a slash at its end, a link would stand for the folder that it leads to.
        let path = path.trim_end_matches('/');
        match fs::symlink_metadata(path)?.is_dir() {
            true => fs::remove_dir_all(path),
            false => fs::remove_file(path),
        }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(from, to)
    }
}

/// An object store, as a job's input sees it: read-only, and without hidden names in its folders.
struct Store;

fn objects(url: &str) -> io::Result<Vec<InputFile>> {
    match list_inputs(&[url.into()]) {
        Err(trimtab_io::Error::Missing(_) | trimtab_io::Error::NoMatch(_)) => Ok(Vec::new()),
        listed => listed.map_err(io::Error::other),
    }
}

fn stored(is_folder: bool, object: &InputFile) -> Status {
    let size = object.size.filter(|_| !is_folder).unwrap_or(0);
    Status {
        is_folder,
        size,
        copies: 1,
        modified: 0,
        mode: 0o444,
        owner: "-".into(),
        group: "-".into(),
    }
}

fn read_only<T>() -> io::Result<T> {
    Err(io::Error::new(ErrorKind::Unsupported, "`hadoop fs` only reads object stores"))
}

impl Files for Store {
    fn status(&self, path: &str) -> io::Result<Option<Status>> {
        Ok(objects(path)?.first().map(|first| stored(first.path != Path::new(path), first)))
    }

    fn list(&self, folder: &str) -> io::Result<BTreeMap<String, Status>> {
        let entry = |object: &InputFile| {
            let below = object.name.strip_prefix(folder)?.trim_start_matches('/');
            Some((below.split('/').next()?.into(), stored(below.contains('/'), object)))
        };
        Ok(objects(folder)?.iter().filter_map(entry).collect())
    }

    fn open(&self, file: &str) -> io::Result<Input> {
        let object = objects(file)?.pop().ok_or(ErrorKind::NotFound)?;
        let input = Split::of(&object, 0..0).open().map_err(io::Error::other)?;
        input.will_read(0..u64::MAX);
        Ok(input)
    }

    fn write(&self, _: &str, _: &mut dyn Read) -> io::Result<()> {
        read_only()
    }

    fn make_folder(&self, _: &str) -> io::Result<()> {
        read_only()
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        read_only()
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        read_only()
    }
}
