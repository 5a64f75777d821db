//! Where a table's folder or one of its files is.

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;

use serde::{Deserialize, Serialize};
use trimtab_io::hdfs::{self, Place};
use trimtab_io::{Input, Result};

use crate::rows::formats::ParquetReader;

/// It means the same to every process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Location {
    Mounted(OsString),
    Hdfs(Place),
}

/// An object store has no rename, so it could not publish a table whole.
pub(super) fn refuse_store(folder: &Path) -> Result<()> {
    if hdfs::is_url(folder) { Ok(()) } else { trimtab_io::refuse_url(folder, "a table") }
}

impl Location {
    /// With all links followed.
    pub fn of(folder: &Path) -> Result<Location> {
        Ok(match hdfs::is_url(folder) {
            true => Location::Hdfs(Place::of(folder)?),
            false => Location::Mounted(trimtab_io::resolve(folder)?.into()),
        })
    }

    pub fn path(&self) -> &Path {
        match self {
            Location::Mounted(path) => path.as_ref(),
            Location::Hdfs(place) => place.url().as_ref(),
        }
    }

    pub fn join(&self, name: &str) -> Location {
        match self {
            Location::Mounted(_) => Location::Mounted(self.path().join(name).into()),
            Location::Hdfs(place) => Location::Hdfs(place.join(name)),
        }
    }

    pub fn open(&self) -> Result<Input> {
        match self {
            Location::Mounted(path) => File::open(path)
                .map(Input::from)
                .map_err(trimtab_io::Error::on("read", self.path())),
            Location::Hdfs(place) => place.open(),
        }
    }

    /// `file` is this one, opened.
    pub fn parquet(&self, file: Input) -> crate::Result<ParquetReader> {
        Ok(ParquetReader::of_file(file, &self.path().display().to_string())?)
    }
}
