//! Frames in and out, through the Arrow C stream interface.

use std::path::PathBuf;

use arrow_pyarrow::FromPyArrow;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use trimtab::rows::arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use trimtab::rows::arrow_array::{RecordBatchIterator, RecordBatchReader};

use trimtab::rows::formats::{ParquetReader, ParquetWriter};
use trimtab::rows::{RecordBatch, Schema, SchemaRef};

use super::build::{Layout, append_plain, batch};
use crate::python::Failure;
use crate::values::each_value;

/// Rows that pyarrow, pandas, Polars and DuckDB can take without a copy.
#[pyclass(frozen, module = "trimtab._native")]
pub struct Batches(pub SchemaRef, pub Vec<RecordBatch>);

fn failure(error: impl ToString) -> Failure {
    Failure::of_record(error.to_string())
}

impl Batches {
    pub fn of_records<'a>(
        records: impl Iterator<Item = &'a [u8]>,
        layout: &Layout,
    ) -> Result<Batches, Failure> {
        let mut plain = Vec::new();
        records.into_iter().try_for_each(|record| append_plain(record, &mut plain))?;
        let rows = batch(each_value(&plain), layout)?;
        Ok(Batches(rows.schema(), vec![rows]))
    }
}

#[pymethods]
impl Batches {
    /// Reads the parts of one output.
    #[new]
    fn new(py: Python, parts: Vec<PathBuf>) -> Result<Batches, Failure> {
        py.detach(|| {
            let mut all = Batches(Schema::empty().into(), Vec::new());
            for part in parts {
                let reader = ParquetReader::open(&part).map_err(failure)?;
                all.0 = reader.schema().clone();
                for rows in reader.batches().map_err(failure)? {
                    all.1.push(rows.map_err(failure)?);
                }
            }
            Ok(all)
        })
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer ignore the request.
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.1.clone().into_iter().map(Ok), self.0.clone());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}

/// Copies a frame to a Parquet file, which workers can share.
#[pyfunction]
pub fn save_frame(frame: &Bound<PyAny>, path: PathBuf) -> PyResult<()> {
    let reader = RecordBatchStreamReader::from_pyarrow_bound(frame)?;
    let schema = reader.schema();
    if let Some(twin) = schema
        .fields()
        .iter()
        .enumerate()
        .find(|(at, field)| schema.index_of(field.name()).ok() != Some(*at))
    {
        return Err(
            failure(format!("two columns of the frame are named {:?}", twin.1.name())).into()
        );
    }
    let save = || {
        let mut writer =
            ParquetWriter::create(&path, reader.schema(), None, 16 << 20).map_err(failure)?;
        for rows in reader {
            writer.write(&rows?).map_err(failure)?;
        }
        writer.finish(false).map_err(failure)
    };
    Ok(frame.py().detach(save)?)
}
