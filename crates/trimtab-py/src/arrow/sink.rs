//! Writes records as rows.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Deserialize;
use trimtab::rows::{ColumnType, Format, RecordBatch, Schema, WriteOptions};
use trimtab::{Dataset, Plan, UserResult};

use super::build::{Holding, append_object, append_plain, batch};
use crate::python::Failure;
use crate::steps::{Object, Records};
use crate::values::{json, take_value};

const BATCH_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
pub struct RowsSink {
    path: PathBuf,
    options: WriteOptions,
    /// Of records that are not dicts; and the order of those that are.
    columns: Option<Vec<String>>,
    /// One for each of `columns`.
    types: Option<Vec<ColumnType>>,
}

impl RowsSink {
    pub fn write(self, records: Records) -> UserResult<Plan> {
        let RowsSink { path, mut options, columns, types } = self;
        let holding = match options.format {
            _ if types.is_some() => Holding::Types,
            Some(Format::Csv | Format::Tsv) => Holding::Text,
            Some(Format::Jsonl) => Holding::Json,
            _ => Holding::Types,
        };
        if let (Some(columns), Some(types)) = (&columns, types) {
            let fields =
                types.iter().zip(columns).map(|(column_type, name)| column_type.field(name));
            options.schema = Some(Schema::new(fields.collect::<Vec<_>>()).into());
        }
        let is_bare = columns.is_none() && options.partition_by.is_empty();
        let batches = match records {
            Records::Rows(rows) if !rows.is_whole_objects && columns.is_none() => {
                options.schema = Some(rows.schema);
                rows.batches
            }
            // Columns would give every line all keys.
            records if holding == Holding::Json && is_bare => {
                return Ok(plain(records, 0, |mut record| {
                    let mut line = Vec::with_capacity(2 * record.len());
                    json::write(take_value(&mut record), &mut line).map(|()| line)
                })
                .write_lines_as(path, "jsonl"));
            }
            records => {
                if let (Some(columns), None, true) =
                    (&columns, &options.schema, holding == Holding::Text)
                {
                    options.schema = Some(batch([].into_iter(), Some(columns), holding)?.schema());
                }
                batches(records, columns, holding)
            }
        };
        Ok(batches.write_rows(path, options)?)
    }
}

pub fn batches(
    records: Records,
    columns: Option<Vec<String>>,
    holding: Holding,
) -> Dataset<RecordBatch> {
    plain(records, BATCH_BYTES, move |mut rest| {
        let records = std::iter::from_fn(|| (!rest.is_empty()).then(|| take_value(&mut rest)));
        batch(records, columns.as_deref(), holding)
    })
}

/// Gives `make` just over `bytes` of records at a time, packed as cells alone.
fn plain<U>(
    records: Records,
    bytes: usize,
    make: impl Fn(&[u8]) -> Result<U, Failure> + Send + Sync + 'static,
) -> Dataset<U> {
    let make = move |packed: &[u8]| Ok(make(packed)?);
    match records {
        Records::Objects(objects) => objects.batched(
            bytes,
            |Object(record), out| Ok(Python::attach(|py| append_object(record.bind(py), out))?),
            make,
        ),
        other => other.packed().batched(bytes, |record, out| Ok(append_plain(record, out)?), make),
    }
}
