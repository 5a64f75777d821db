//! One partition of a table.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use trimtab_formats::ParquetReader;
use trimtab_io::Input;
use trimtab_plan::affinity::{AffinityKey, Rendezvous};
use trimtab_plan::weighted::Node;

use super::location::Location;
use super::manifest::{Stored, changed, file_name};
use crate::compute::Target;
use crate::rows::{Column, RecordBatch, Schema, SchemaRef};
use crate::{Error, Result};

const BATCH_BYTES: usize = 1 << 20;

/// One partition of a table. It is small, and can be a compute task's argument.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    file: Location,
    number: u32,
    stored: Stored,
}

/// The indices of some columns.
pub(super) fn find(
    schema: &Schema,
    columns: impl IntoIterator<Item = impl Into<Column>>,
) -> Result<Vec<usize>> {
    let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
    columns.into_iter().map(|column| column.into().find(&names).map_err(Error::Usage)).collect()
}

impl Partition {
    pub(super) fn new(folder: &Location, number: u32, stored: Stored) -> Partition {
        Partition { file: folder.join(&file_name(number)), number, stored }
    }

    /// Counted from 0.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Its Parquet file.
    pub fn path(&self) -> PathBuf {
        self.file.path().into()
    }

    /// How many rows it has.
    pub fn rows(&self) -> u64 {
        self.stored.rows
    }

    /// The size of its file.
    pub fn bytes(&self) -> u64 {
        self.stored.bytes
    }

    /// Runs a compute task on its node.
    pub fn target(&self) -> Target {
        Target::Partition(self.number)
    }

    /// Its home among [`crate::Engine::nodes`]; `None` if there are none.
    pub fn node<'a>(&self, nodes: &'a [Node]) -> Option<&'a Node> {
        let home = Rendezvous::new(nodes).ok()?.primary(AffinityKey::of_partition(self.number));
        nodes.iter().find(|node| node.id == home)
    }

    /// Its rows in the order in which they were written. Fails at once if the file has changed.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let file = self.checked(self.file.open()?)?;
        let columns = (0..file.schema().fields().len()).collect();
        self.decode(file, columns, BATCH_BYTES)
    }

    /// Like [`Partition::batches`], with only these columns, in this order.
    pub fn read<C: Into<Column>, I: IntoIterator<Item = C>>(
        &self,
        columns: I,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<C, I>> {
        let file = self.checked(self.file.open()?)?;
        let columns = find(file.schema(), columns)?;
        self.decode(file, columns, BATCH_BYTES)
    }

    /// That of the batches that [`Partition::read`] gives, which an empty partition has none of.
    pub fn schema_of(
        &self,
        columns: impl IntoIterator<Item = impl Into<Column>>,
    ) -> Result<SchemaRef> {
        let all = self.file.parquet(self.file.open()?)?.schema().clone();
        Ok(all.project(&find(&all, columns)?).map_err(trimtab_formats::Error::from)?.into())
    }

    /// `file` is its own, opened. What is checked is what is read, even if the table is replaced.
    pub(super) fn checked(&self, file: Input) -> Result<ParquetReader> {
        let path = self.file.path();
        if Stored::of_file(&file, path, self.stored.rows)? != self.stored {
            return Err(changed(path, "its checksum is not the one that it was written with"));
        }
        self.file.parquet(file)
    }

    pub(super) fn decode(
        &self,
        file: ParquetReader,
        columns: Vec<usize>,
        batch_bytes: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        // The file gives each column once, in its own order.
        let mut decoded = columns.clone();
        decoded.sort_unstable();
        decoded.dedup();
        let place = |column| decoded.partition_point(|other| other < column);
        let order: Vec<_> = columns.iter().map(place).collect();
        Ok(file
            .read(&decoded, 0..self.stored.rows, batch_bytes)?
            .map(move |batch| Ok(batch?.project(&order).map_err(trimtab_formats::Error::from)?)))
    }
}
