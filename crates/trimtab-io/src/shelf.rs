//! Small files that are each written whole, in a folder, in an object store or on HDFS.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::hdfs::{self, Place};
use crate::{Error, Result, Scratch, is_url, store};

/// A place for files that several processes, on any machines, add and remove at once.
#[derive(Clone, Debug)]
pub struct Shelf(PathBuf);

impl Shelf {
    /// Nothing is created until a file is put there.
    pub fn new(place: &Path) -> Result<Shelf> {
        if is_url(place) {
            return Ok(Shelf(place.into()));
        }
        std::path::absolute(place).map(Shelf).map_err(Error::on("read", place))
    }

    /// Its URL, or its absolute path.
    pub fn place(&self) -> &Path {
        &self.0
    }

    /// The names of the files in one of its folders, in no order.
    pub fn files(&self, folder: &str) -> Result<Vec<String>> {
        self.names(folder, false)
    }

    /// The names of its folders, in no order.
    pub fn folders(&self) -> Result<Vec<String>> {
        self.names("", true)
    }

    fn names(&self, folder: &str, of_folders: bool) -> Result<Vec<String>> {
        let path = self.0.join(folder);
        if hdfs::is_url(&path) {
            let entries = Place::of(&path)?.entries().map_err(Error::on("read", &path));
            let entries = unless(ErrorKind::NotFound, entries)?.into_iter().flatten();
            let wanted = entries.filter(|(_, status)| status.is_folder() == of_folders);
            return Ok(wanted.map(|(_, status)| status.name().into()).collect());
        } else if is_url(&path) {
            return store::single::names(&path, of_folders);
        }
        let list = || {
            let mut names = Vec::new();
            for entry in fs::read_dir(&path)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() == of_folders {
                    names.extend(entry.file_name().into_string().ok());
                }
            }
            Ok(names)
        };
        Ok(unless(ErrorKind::NotFound, list().map_err(Error::on::<io::Error>("read", &path)))?
            .unwrap_or_default())
    }

    /// `None` if there is no such file.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match crate::read_file(&self.0.join(name)) {
            Err(Error::Missing(_)) => Ok(None),
            read => unless(ErrorKind::NotFound, read),
        }
    }

    /// Tells whether it was written. Of several that create one file at once, only one succeeds.
    pub fn put(&self, name: &str, bytes: Vec<u8>, overwrite: bool) -> Result<bool> {
        let path = self.0.join(name);
        let written = match is_url(&path) {
            true if hdfs::is_url(&path) => put_on_hdfs(&path, &bytes, overwrite),
            true => store::single::put(&path, bytes, overwrite),
            false => put_file(&path, &bytes, overwrite),
        };
        Ok(unless(ErrorKind::AlreadyExists, written)?.is_some())
    }

    /// It need not exist.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.0.join(name);
        let removed = match is_url(&path) {
            true if hdfs::is_url(&path) => {
                Place::of(&path)?.remove(false).map(drop).map_err(Error::on("remove", &path))
            }
            true => store::single::remove(&path),
            false => fs::remove_file(&path).map_err(Error::on("remove", &path)),
        };
        unless(ErrorKind::NotFound, removed).map(drop)
    }
}

fn unless<T>(harmless: ErrorKind, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::File { cause, .. }) if cause.kind() == harmless => Ok(None),
        result => result.map(Some),
    }
}

fn put_on_hdfs(url: &Path, bytes: &[u8], overwrite: bool) -> Result<()> {
    let place = Place::of(url)?;
    let put = || {
        let mut staged = tempfile::NamedTempFile::new()?;
        staged.write_all(bytes)?;
        place.put(staged.path(), overwrite)
    };
    put().map_err(Error::on("write", url))
}

fn put_file(path: &Path, bytes: &[u8], overwrite: bool) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    // A file in the folder's place must not pass for the file that is to be written.
    let staging = unless(ErrorKind::AlreadyExists, Scratch::create(folder))?
        .ok_or_else(|| Error::on("write", path)(ErrorKind::NotADirectory))?;
    let staged = staging.path().join("file");
    let write = || {
        let mut file = File::create_new(&staged)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        // A link is refused if its name is taken, on NFS too.
        if overwrite { fs::rename(&staged, path) } else { fs::hard_link(&staged, path) }?;
        File::open(folder)?.sync_all()
    };
    write().map_err(Error::on("write", path))
}
