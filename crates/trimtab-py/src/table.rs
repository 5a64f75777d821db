//! Partitioned tables.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Deserialize;
use trimtab::table::{self, KeyColumn, KeyType, Scalar};
use trimtab::{Error, Job, Plan, UserResult};

use crate::arrow::stream::Batches;
use crate::arrow::{ColumnName, RowsSource};
use crate::engine::Engine;
use crate::python::Failure;
use crate::steps::Records;
use crate::values::{Cell, Exactness, pack};

/// The rows that `source` would read from a table's folder, but a partition at a time.
pub fn read(
    source: &RowsSource,
    job: &Job,
    wanted: Option<Vec<ColumnName>>,
) -> UserResult<Records> {
    let table = job.read_table(&source.paths[0])?;
    let mut records = source.read(job, wanted)?;
    if let Records::Rows(rows) = &mut records {
        rows.batches = table.read(rows.schema.fields().iter().map(|field| &field.name()[..]))?;
    }
    Ok(records)
}

#[derive(Deserialize)]
pub struct TableSink {
    path: PathBuf,
    key: Vec<ColumnName>,
    partitions: u32,
}

impl TableSink {
    pub fn write(self, records: Records) -> UserResult<Plan> {
        let Records::Rows(rows) = records else {
            return Err("a table is made of the rows of files".into());
        };
        Ok(rows.batches.write_table(&rows.schema, self.path, self.key, self.partitions)?)
    }
}

/// An open table.
#[pyclass(frozen, module = "trimtab._native")]
pub struct Table(table::Table);

/// A partition's number, rows, bytes and file, and all of it as JSON for [`read_partition`].
type Described = (u32, u64, u64, PathBuf, String);

fn describe(partition: table::Partition) -> Described {
    let json = serde_json::to_string(&partition).expect("it is plain data");
    (partition.number(), partition.rows(), partition.bytes(), partition.path(), json)
}

fn undescribe(json: &str) -> trimtab::Result<table::Partition> {
    serde_json::from_str(json)
        .map_err(|why| Error::Usage(format!("this is not a partition: {why}")))
}

/// Numbers that Python calls equal have one partition, as they are one group.
fn scalar<'a>(column: &KeyColumn, cell: Cell<'a>) -> Option<Scalar<'a>> {
    let parse = |text: String| match column.parse(&text).ok()? {
        Scalar::Int(number) => Some(Scalar::Int(number)),
        Scalar::Float(number) => Some(Scalar::Float(number)),
        Scalar::Decimal(digits) => Some(Scalar::Decimal(digits)),
        _ => None,
    };
    let is_number = matches!(column.key_type, KeyType::Int | KeyType::Float | KeyType::Decimal(_));
    match cell {
        Cell::None => Some(Scalar::Null),
        Cell::Float(float) if is_number => parse(float.to_string()),
        Cell::Bool(truth) if is_number => parse(u8::from(truth).to_string()),
        Cell::Int(_) | Cell::BigInt(..) | Cell::Decimal(_) if is_number => parse(cell.to_string()),
        Cell::Bool(truth) => Some(Scalar::Bool(truth)),
        Cell::Text(text) => str::from_utf8(text).ok().map(Scalar::Text),
        Cell::Bytes(bytes) => Some(Scalar::Bytes(bytes)),
        Cell::Date(days) => Some(Scalar::Date(days)),
        Cell::Instant(nanos, has_zone) if has_zone == (column.key_type == KeyType::TimestampTz) => {
            Some(Scalar::Timestamp(nanos))
        }
        _ => None,
    }
}

#[pymethods]
impl Table {
    #[new]
    fn new(py: Python, path: PathBuf) -> Result<Table, Failure> {
        Ok(Table(py.detach(|| table::Table::open(path))?))
    }

    fn columns(&self) -> Vec<&str> {
        self.0.schema().fields().iter().map(|field| &field.name()[..]).collect()
    }

    fn key(&self) -> Vec<&str> {
        self.0.key().iter().map(|column| &column.name[..]).collect()
    }

    fn partitions(&self) -> Vec<Described> {
        self.0.partitions().map(describe).collect()
    }

    fn partition_of(&self, key: Vec<Bound<PyAny>>) -> Result<u32, Failure> {
        let mut packed = vec![Vec::new(); key.len()];
        let mut values = vec![Scalar::Null; key.len()];
        for (((object, packed), value), column) in
            key.iter().zip(&mut packed).zip(&mut values).zip(self.0.key())
        {
            pack(object, Exactness::Row, packed)?;
            *value = scalar(column, Cell::take(&mut &packed[..]))
                .ok_or_else(|| column.refuse(object))?;
        }
        Ok(self.0.partition_of(values)?.number())
    }
}

/// The name of a partition's node.
#[pyfunction]
pub fn node_of_partition(engine: &Engine, partition: &str) -> Result<String, Failure> {
    engine.with(|engine| {
        let name = undescribe(partition)?.node(&engine.nodes()?).map(|node| node.name.to_string());
        name.ok_or_else(|| Error::Usage("there are no nodes".into()))
    })
}

/// Some columns of a partition, which has been checked against its table's manifest.
#[pyfunction]
pub fn read_partition(
    py: Python,
    partition: &str,
    columns: Vec<String>,
) -> Result<Batches, Failure> {
    let (partition, names) = (undescribe(partition)?, || columns.iter().map(String::as_str));
    py.detach(|| {
        let batches = partition.read(names())?.collect::<trimtab::Result<_>>()?;
        Ok(Batches(partition.schema_of(names())?, batches))
    })
}
