//! Parquet files that are partitioned by a key.
//!
//! Partition `n` of every table has the same home node. So tables with the same key types and number
//! of partitions are grouped and joined on their key where they are, without a shuffle.
//!
//! ```
//! # use trimtab::{Job, Plan, UserResult};
//! use trimtab::rows::ReadOptions;
//!
//! fn create(job: &Job) -> UserResult<Plan> {
//!     let orders = job.read_rows(["orders.parquet"], ReadOptions::default())?;
//!     Ok(orders.write_table("orders", ["user"], 16)?)
//! }
//!
//! fn join(job: &Job) -> UserResult<Plan> {
//!     let orders = job.read_table("orders")?.group_by_key::<i64, f64>(["price"])?;
//!     let users = job.read_table("users")?.group_by_key::<i64, String>(["name"])?;
//!     Ok(orders.join(users).write_tsv("out"))
//! }
//! ```

mod chunk;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod key;
mod location;
mod manifest;
mod partition;
mod read;
mod scalar;
mod write;

use std::path::Path;

use crate::rows::SchemaRef;
use crate::{Error, Result};
pub use key::{KeyColumn, KeyType};
use location::Location;
use manifest::Manifest;
pub use partition::Partition;
pub use read::TableRows;
pub use scalar::{FromScalars, Scalar};

/// The most partitions that a table can have.
pub const MOST_PARTITIONS: u32 = 1 << 16;

/// A table as it was when it was opened. If it is replaced later, reading it fails.
#[derive(Clone, Debug)]
pub struct Table {
    folder: Location,
    manifest: Manifest,
    schema: SchemaRef,
}

impl Table {
    /// Fails if a file is missing, is not the table's, or has another size than was written.
    pub fn open(folder: impl AsRef<Path>) -> Result<Table> {
        let folder = folder.as_ref();
        if crate::hbase::is_table(folder) {
            let why = "open a table of HBase with read_hbase, or in Rust with hbase::Table";
            return Err(Error::Usage(why.into()));
        }
        location::refuse_store(folder)?;
        let manifest = Manifest::read(folder)?;
        manifest.check_files(folder)?;
        Table::new(Location::of(folder)?, manifest)
    }

    fn new(folder: Location, manifest: Manifest) -> Result<Table> {
        let first = folder.join(&manifest::file_name(0));
        let schema = first.parquet(first.open()?)?.schema().clone();
        Ok(Table { folder, manifest, schema })
    }

    /// Its folder, with all links followed, or its URL.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Of all its columns, the key's included.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The columns that decide a row's partition.
    pub fn key(&self) -> &[KeyColumn] {
        &self.manifest.key
    }

    /// In all partitions.
    pub fn rows(&self) -> u64 {
        self.manifest.partitions.iter().map(|file| file.rows).sum()
    }

    /// All of them in order, the empty ones too.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = Partition> {
        (0..self.count()).map(|number| self.partition(number))
    }

    /// Where the rows with this key are, or would be. It has a value for each of [`Table::key`].
    pub fn partition_of<'a>(
        &self,
        key: impl IntoIterator<Item = impl Into<Scalar<'a>>>,
    ) -> Result<Partition> {
        let values: Vec<Scalar> = key.into_iter().map(Into::into).collect();
        self.check_width(values.len())?;
        self.key().iter().zip(&values).try_for_each(|(column, value)| column.check(*value))?;
        Ok(self.partition(key::partition(values, self.count(), &mut Vec::new())))
    }

    /// Like [`Table::partition_of`], for values as CSV would have them. `None` is null.
    pub fn partition_of_text(&self, key: &[Option<&str>]) -> Result<Partition> {
        self.check_width(key.len())?;
        let parse = |(column, text): (&KeyColumn, &Option<_>)| {
            text.map_or(Ok(Scalar::Null), |text| column.parse(text))
        };
        self.partition_of(self.key().iter().zip(key).map(parse).collect::<Result<Vec<_>>>()?)
    }

    fn check_width(&self, values: usize) -> Result<()> {
        let names: Vec<_> = self.key().iter().map(|column| &column.name).collect();
        let wrong = || {
            format!(
                "the table's key is {names:?}, which takes {} values, not {values}",
                names.len()
            )
        };
        if values == names.len() { Ok(()) } else { Err(Error::Usage(wrong())) }
    }

    fn count(&self) -> u32 {
        self.manifest.partitions.len() as u32
    }

    fn partition(&self, number: u32) -> Partition {
        Partition::new(&self.folder, number, self.manifest.partitions[number as usize].clone())
    }
}

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/tables.md")]
struct Manual;
