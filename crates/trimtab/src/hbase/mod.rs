//! HBase tables, read through a Thrift2 gateway.
//!
//! [`crate::Job::read_rows`] and [`crate::Job::read_text`] take an `hbase://` URL, or a [`Scan`],
//! wherever they take a path. A [`Table`] gives the regions to compute tasks.

mod batches;
mod read;
mod records;

use serde::{Deserialize, Serialize};
use trimtab_io::Route;
use trimtab_io::hbase::{Limits, Region, Scanner, regions};

use crate::rows::{ReadOptions, RecordBatch, SchemaRef};
use crate::{Error, Result};
use batches::Decoder;
pub(crate) use read::{read_lines, read_rows};
pub use trimtab_io::hbase::{Cell, Column, Layout, Row, Scan, decode, encode, is_table};

/// The regions that a scan touches, as they were when it was opened. They stay valid as ranges of
/// keys, however the table's regions change later.
#[derive(Clone, Debug)]
pub struct Table {
    partitions: Vec<Partition>,
}

impl Table {
    /// Asks the gateway for the regions.
    pub fn open(scan: &Scan) -> Result<Table> {
        // Parsing checks the fields that a program has set.
        let regions = regions(&scan.to_string().parse()?)?;
        let partition = |(number, Region { scan, server })| Partition { number, scan, server };
        Ok(Table { partitions: (0..).zip(regions).map(partition).collect() })
    }

    /// One for each region, in key order.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// Where the row with this key is, or would be. Fails if it is outside the scan's range.
    pub fn partition_of(&self, key: &[u8]) -> Result<&Partition> {
        let after = self.partitions.partition_point(|one| *one.scan.start <= *key);
        let outside = || format!("the key {} is outside the scan's range", encode(key));
        let found = self.partitions[..after].last().filter(|one| one.scan.holds(key));
        found.ok_or_else(|| Error::Usage(outside()))
    }
}

/// The part of a scan that lies in one region. It is small, and can be a compute task's argument.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// Counted from 0, among those of the scan.
    pub number: u32,
    /// With the range narrowed to the region's.
    pub scan: Scan,
    /// The region server's `HOST:PORT`.
    pub server: String,
}

/// The rows of a scan as HBase has them, here and without a job.
pub fn rows(scan: &Scan) -> impl Iterator<Item = Result<Row>> + use<> {
    pages(scan).flat_map(|page| {
        let (rows, error) = page.map_or_else(|error| (vec![], Some(error)), |rows| (rows, None));
        rows.into_iter().map(Ok).chain(error.map(Err))
    })
}

/// The columns that [`crate::Job::read_rows`] and [`batches()`] give. This makes no request.
pub fn schema(scan: &Scan, options: &ReadOptions) -> Result<SchemaRef> {
    Ok(Decoder::new(scan, options)?.schema)
}

/// What [`crate::Job::read_rows`] gives, here and without a job.
pub fn batches(
    scan: &Scan,
    options: &ReadOptions,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let (decoder, scan) = (Decoder::new(scan, options)?, scan.clone());
    Ok(pages(&scan).map(move |page| decoder.decode(&scan, &page?)))
}

fn pages(scan: &Scan) -> impl Iterator<Item = Result<Vec<Row>>> + use<> {
    Scanner::new(scan.clone(), Limits::default(), Route::default()).map(|page| Ok(page?))
}

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/hbase.md")]
struct Manual;
