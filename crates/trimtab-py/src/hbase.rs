//! HBase tables. Jobs read them as any other rows.

use pyo3::prelude::*;
use trimtab::hbase::{self, Partition, Scan};
use trimtab::rows::ReadOptions;

use crate::arrow::stream::Batches;
use crate::python::Failure;

/// The regions of a scan.
#[pyclass(frozen, module = "trimtab._native")]
pub struct Regions(hbase::Table);

/// A region's number, first key, stop key, server and URL.
type Described = (u32, Vec<u8>, Vec<u8>, String, String);

#[pymethods]
impl Regions {
    #[new]
    fn new(py: Python, url: &str) -> Result<Regions, Failure> {
        Ok(Regions(py.detach(|| hbase::Table::open(&url.parse()?))?))
    }

    fn partitions(&self) -> Vec<Described> {
        let describe = |Partition { number, scan, server }| {
            let url = scan.to_string();
            (number, scan.start, scan.stop, server, url)
        };
        self.0.partitions().iter().cloned().map(describe).collect()
    }

    fn partition_of(&self, key: &[u8]) -> Result<u32, Failure> {
        Ok(self.0.partition_of(key)?.number)
    }
}

fn parse(url: &str, options: &str) -> trimtab::Result<(Scan, ReadOptions)> {
    let options = serde_json::from_str(options).map_err(crate::graph::usage)?;
    Ok((url.parse()?, options))
}

/// The names of a scan's columns. `options` are [`ReadOptions`] as JSON.
#[pyfunction]
pub fn columns_of_scan(url: &str, options: &str) -> Result<Vec<String>, Failure> {
    let (scan, options) = parse(url, options)?;
    Ok(hbase::schema(&scan, &options)?.fields().iter().map(|field| field.name().clone()).collect())
}

/// All the records of a scan.
#[pyfunction]
pub fn read_scan(py: Python, url: &str, options: &str) -> Result<Batches, Failure> {
    let (scan, options) = parse(url, options)?;
    py.detach(|| {
        let batches = hbase::batches(&scan, &options)?.collect::<trimtab::Result<_>>()?;
        Ok(Batches(hbase::schema(&scan, &options)?, batches))
    })
}
