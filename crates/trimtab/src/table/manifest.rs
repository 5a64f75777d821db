//! The file that says how a folder of Parquet files is partitioned.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use trimtab_io::{Input, TABLE_MANIFEST, list_inputs, read_file};

use super::KeyColumn;
use crate::{Error, Result, stable_hash};

const VERSION: u64 = 1;
const CHECKSUM_BLOCK: usize = 16 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    version: u64,
    pub key: Vec<KeyColumn>,
    pub partitions: Vec<Stored>,
    /// Of the key and the partitions, since an edit of either would give wrong joins.
    checksum: String,
}

/// A partition's file as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stored {
    pub rows: u64,
    pub bytes: u64,
    checksum: String,
}

pub(super) fn file_name(partition: u32) -> String {
    format!("part-{partition:05}.parquet")
}

/// The partition of a path that ends in a [`file_name`].
pub(super) fn number_of(path: &str) -> u32 {
    let digits = path.rsplit('-').next().and_then(|end| end.strip_suffix(".parquet"));
    digits.and_then(|digits| digits.parse().ok()).expect("a table's stage reads only its files")
}

/// The error for a table whose files are not what was written.
pub(super) fn changed(place: &Path, why: impl std::fmt::Display) -> Error {
    let why = format!("{why}; a table's files cannot be changed, so create it again");
    Error::At(place.display().to_string(), Error::Record(why).into())
}

impl Stored {
    /// Reads all of a file, which has that many rows.
    pub fn of_file(file: &Input, path: &Path, rows: u64) -> Result<Stored> {
        let read = || {
            file.will_read(0..u64::MAX);
            let (mut file, mut block) = (file.from_offset(0), Vec::with_capacity(CHECKSUM_BLOCK));
            let (mut bytes, mut sum) = (0, 0);
            while (&mut file).take(CHECKSUM_BLOCK as u64).read_to_end(&mut block)? > 0 {
                sum = stable_hash([sum, stable_hash(&block)].map(u64::to_le_bytes).as_flattened());
                bytes += block.len() as u64;
                block.clear();
            }
            io::Result::Ok(Stored { rows, bytes, checksum: format!("{sum:016x}") })
        };
        Ok(read().map_err(trimtab_io::Error::on("read", path))?)
    }
}

impl Manifest {
    pub fn new(key: Vec<KeyColumn>, partitions: Vec<Stored>) -> Manifest {
        let json = serde_json::to_vec(&(&key, &partitions)).expect("it is plain data");
        Manifest {
            version: VERSION,
            key,
            partitions,
            checksum: format!("{:016x}", stable_hash(&json)),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        (serde_json::to_string_pretty(self).expect("it is plain data") + "\n").into()
    }

    pub fn write(&self, folder: &Path, sync: bool) -> Result<()> {
        let path = folder.join(TABLE_MANIFEST);
        let write = || {
            let mut file = File::create_new(&path)?;
            file.write_all(&self.to_json())?;
            if sync { file.sync_all() } else { Ok(()) }
        };
        Ok(write().map_err(trimtab_io::Error::on("write", &path))?)
    }

    pub fn read(folder: &Path) -> Result<Manifest> {
        use trimtab_io::Error::{File, Missing};
        match read_file(&folder.join(TABLE_MANIFEST)) {
            Ok(json) => return Manifest::from_json(&json, folder),
            Err(Missing(_)) => drop(list_inputs(&[folder.into()])?),
            Err(File { cause, .. })
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                    && folder.exists() => {}
            Err(File { cause, .. }) => {
                return Err(trimtab_io::Error::on("read the table", folder)(cause).into());
            }
            Err(error) => return Err(error.into()),
        }
        Err(Error::Usage(format!(
            "{} is not a table: it has no {TABLE_MANIFEST}",
            folder.display()
        )))
    }

    pub fn from_json(json: &[u8], folder: &Path) -> Result<Manifest> {
        /// All that a later version is bound to keep.
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let path = folder.join(TABLE_MANIFEST);
        let damaged = |why| changed(&path, format!("it is damaged ({why})"));
        let Versioned { version } = serde_json::from_slice(json).map_err(damaged)?;
        if version > VERSION {
            return Err(Error::Usage(format!(
                "{} is a table of version {version}, and this trimtab reads up to version {VERSION}; \
                 upgrade trimtab",
                folder.display()
            )));
        }
        let Manifest { key, partitions, checksum, .. } =
            serde_json::from_slice(json).map_err(damaged)?;
        Some(Manifest::new(key, partitions))
            .filter(|ours| (ours.version, &ours.checksum) == (version, &checksum))
            .filter(|ours| !ours.key.is_empty() && !ours.partitions.is_empty())
            .ok_or_else(|| changed(&path, "it has been edited"))
    }

    /// Any other reader of the folder must find the same rows as the table's own.
    pub fn check_files(&self, folder: &Path) -> Result<()> {
        let path = |number: usize| folder.join(file_name(number as u32));
        let listed = list_inputs(&[folder.into()])?;
        let mut sizes: std::collections::BTreeMap<_, _> = listed
            .iter()
            .map(|file| (std::path::PathBuf::from(&file.name), file.size.unwrap_or(0)))
            .collect();
        for (number, Stored { bytes, .. }) in self.partitions.iter().enumerate() {
            let why = match sizes.remove(&path(number)) {
                Some(size) if size == *bytes => continue,
                Some(size) => format!("it has {size} bytes, but was written with {bytes}"),
                None => "it is missing".into(),
            };
            return Err(changed(&path(number), why));
        }
        sizes
            .keys()
            .next()
            .map_or(Ok(()), |extra| Err(changed(extra, "it is not part of the table")))
    }
}
