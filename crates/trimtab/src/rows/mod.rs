//! CSV, TSV, JSON Lines and Parquet. Rows move as Arrow [`RecordBatch`]es.
//!
//! ```
//! # use trimtab::{Job, Plan, UserResult};
//! use trimtab::rows::{ColumnType, Format, ReadOptions, WriteOptions};
//!
//! fn by_day(job: &Job) -> UserResult<Plan> {
//!     let sales = job.read_rows(["sales/*.csv.gz"], ReadOptions::default().typed("cents", ColumnType::Int))?;
//!     let options = WriteOptions { partition_by: vec!["day".into()], ..Format::Parquet.into() };
//!     Ok(sales.write_rows("out", options)?)
//! }
//! ```

mod aside;
mod read;
mod records;
mod sort;
pub(crate) mod write;

use std::path::PathBuf;

pub use read::FoundFormat;
pub use trimtab_formats::{
    self as formats, Column, ColumnType, Format, Quoting, ReadOptions, RecordBatch, Schema,
    SchemaRef, WriteOptions, arrow_array, arrow_buffer, arrow_cast, arrow_schema, arrow_select,
};

pub use sort::SortKeys;

use crate::{Dataset, Plan, Result, Text};

/// The rows of some files, whose columns are known. See [`crate::Job::read_rows`].
#[must_use = "rows do nothing until they are written"]
pub struct Rows {
    pub(crate) schema: SchemaRef,
    pub(crate) batches: Dataset<RecordBatch>,
}

impl Rows {
    /// That of every batch, the same in every worker.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The rows in input order. No batch is empty, and each is about as much as the later steps
    /// get through in a few milliseconds. [`crate::Error::in_row`] places an error within one.
    pub fn batches(self) -> Dataset<RecordBatch> {
        self.batches
    }

    /// A line for each row, as other programs get it: see [`formats::lines`].
    pub fn into_text(self) -> Text {
        let (upstream, produce) = self.batches.into_parts();
        let blocks = upstream.produce(move |attempt, sink: crate::dataset::Sink<[u8]>| {
            let mut block = Vec::new();
            produce(attempt, &mut |batch| {
                block.clear();
                formats::lines::write(batch, &mut block)?;
                sink(&block)
            })
        });
        Text { blocks }
    }

    /// Like [`Dataset::write_rows`], and an empty output has the columns too.
    pub fn write_rows(self, output: impl Into<PathBuf>, options: WriteOptions) -> Result<Plan> {
        let schema = options.schema.or(Some(self.schema));
        self.batches.write_rows(output, WriteOptions { schema, ..options })
    }
}

impl Text {
    /// Reads each line as a row of tab-separated fields. With `is_escaped`, it undoes
    /// [`Rows::into_text`]; without, a backslash is a character like any other.
    pub fn into_rows(self, schema: SchemaRef, is_escaped: bool) -> Rows {
        let columns = schema.clone();
        let batches = self
            .blocks
            .step(move |block, sink| sink(&formats::lines::read(block, &columns, is_escaped)?));
        Rows { schema, batches }
    }
}
