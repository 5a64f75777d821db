//! Rows of a known schema into exactly one file, which needs no folder and no arranging.

use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::file::FileWriter;
use super::parts::stored;
use super::{Resources, Target};
use crate::{Error, Result, conform};

/// See [`Target::single_writer`].
pub struct SingleWriter<'a> {
    target: &'a Target,
    given: &'a SchemaRef,
    stored: SchemaRef,
    file: FileWriter,
    sync: bool,
}

impl Target {
    /// Creates a file, which may stay without rows. The options must have a schema, and no partitions.
    pub fn single_writer(&self, path: &Path, resources: Resources) -> Result<SingleWriter<'_>> {
        let (Some(given), Some(stored), []) =
            (&self.options.schema, self.given_schema()?, &self.options.partition_by[..])
        else {
            return Err(Error::Options("a single file takes a schema, and no partitions".into()));
        };
        let stored = self.widen(&stored, &stored)?;
        let file = FileWriter::create(path, self, &stored, self.has_header(), resources)?;
        Ok(SingleWriter { target: self, given, stored, file, sync: resources.sync })
    }
}

impl SingleWriter<'_> {
    /// Appends rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = stored(&conform(batch, self.given)?, &[], self.target.format)?;
        self.file.write(&self.target.conform(&batch, &self.stored)?)
    }

    /// Completes the file.
    pub fn finish(self) -> Result<()> {
        self.file.finish(self.sync)
    }
}
