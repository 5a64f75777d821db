//! Writes records as rows.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Deserialize;
use trimtab::rows::arrow_schema::Fields;
use trimtab::rows::formats::{is_json, lines::holds_json_strings};
use trimtab::rows::{ColumnType, Format, WriteOptions};
use trimtab::{Dataset, Plan, UserResult};

use super::Known;
use super::build::{Holding, Layout, append_object, append_plain, batch};
use crate::python::Failure;
use crate::steps::{Object, Records};
use crate::values::{each_value, json};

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
    pub fn write(self, records: Records, known: &Known) -> UserResult<Plan> {
        let RowsSink { path, mut options, columns: names, types } = self;
        let holding = match options.format.or(Format::of_path(&path)) {
            _ if types.is_some() => Holding::Types,
            Some(Format::Csv | Format::Tsv) => Holding::Text,
            Some(Format::Jsonl) => Holding::Json,
            _ => Holding::Types,
        };
        let fields: Fields = match (&names, &types) {
            (Some(names), Some(types)) => {
                types.iter().zip(names).map(|(of, name)| of.field(name)).collect()
            }
            _ => known.schema().map(|schema| schema.fields().clone()).unwrap_or_default(),
        };
        // A column of JSON gets the type of its values. The writer itself makes text of strings.
        let is_ready = holding != Holding::Types
            || fields.iter().all(|field| !is_json(field) || holds_json_strings(field));
        let batches = match records {
            Records::Rows(rows) if !rows.is_whole_objects && names.is_none() && is_ready => {
                options.schema = Some(rows.schema);
                rows.batches
            }
            // Columns would give every line all keys.
            records
                if holding == Holding::Json
                    && names.is_none()
                    && options.partition_by.is_empty() =>
            {
                let lines = plain(records, 0, |record| {
                    let mut line = Vec::with_capacity(2 * record.len());
                    json::write(record, &mut line).map(|()| line)
                });
                return Ok(lines.write_lines_as(path, "jsonl"));
            }
            records => {
                let layout = Layout {
                    names,
                    fields,
                    are_declared: types.is_some(),
                    holding,
                    is_one_cell: false,
                };
                plain(records, BATCH_BYTES, move |packed| batch(each_value(packed), &layout))
            }
        };
        Ok(batches.write_rows(path, options)?)
    }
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
