//! Reads the rows of a Parquet file that belong to a range of its bytes.
//!
//! The rows are taken to be spread evenly over the file. So any cut of the bytes is a cut of the
//! rows, even within a row group, and a reader touches only the row groups that hold its own.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::FieldRef;

use super::Decoded;
use crate::cells::{Faults, retype};
use crate::conform::conform_array;
use crate::{Error, ParquetBatches, ParquetReader, Result};

pub(super) struct ParquetSplit {
    name: String,
    batches: ParquetBatches,
    /// Each column's field, and whether the user declared its type.
    fields: Vec<(FieldRef, bool)>,
    /// What has been decoded but not given out.
    held: Option<RecordBatch>,
    /// The last batch, as the file has it.
    pub last: Option<RecordBatch>,
    /// The rows of the last batch, in the file.
    given: Range<u64>,
    bytes: Range<u64>,
    spread: Spread,
}

#[derive(Clone, Copy)]
struct Spread {
    rows: u128,
    bytes: u128,
}

impl Spread {
    fn rows_before(self, byte: u64) -> u64 {
        (u128::from(byte) * self.rows).div_ceil(self.bytes) as u64
    }

    fn byte_of(self, row: u64) -> u64 {
        (u128::from(row) * self.bytes).checked_div(self.rows).unwrap_or(self.bytes) as u64
    }
}

impl ParquetSplit {
    pub fn new(
        file: ParquetReader,
        name: &str,
        picks: &[usize],
        fields: Vec<(FieldRef, bool)>,
        (bytes, file_size): (Range<u64>, u64),
        batch_bytes: usize,
    ) -> Result<ParquetSplit> {
        let spread = Spread { rows: file.rows().into(), bytes: file_size.max(1).into() };
        let rows = spread.rows_before(bytes.start)..spread.rows_before(bytes.end);
        let (given, batches) = (rows.start..rows.start, file.read(picks, rows, batch_bytes)?);
        Ok(ParquetSplit {
            name: name.into(),
            batches,
            fields,
            held: None,
            last: None,
            given,
            bytes,
            spread,
        })
    }

    pub fn bytes_done(&self) -> u64 {
        self.spread.byte_of(self.given.end).clamp(self.bytes.start, self.bytes.end)
            - self.bytes.start
    }

    pub fn next(&mut self, until: u64) -> Result<Option<Decoded>> {
        let end =
            self.spread.rows_before(self.bytes.start.saturating_add(until).min(self.bytes.end));
        if self.given.end >= end {
            return Ok(None);
        }
        let Some(held) = self.held.take().map(Ok).or_else(|| self.batches.next()).transpose()?
        else {
            return Ok(None);
        };
        let rows = held.num_rows().min((end - self.given.end) as usize);
        self.held = (rows < held.num_rows()).then(|| held.slice(rows, held.num_rows() - rows));
        self.given = self.given.end..self.given.end + rows as u64;
        let (batch, mut faults) = (self.last.insert(held.slice(0, rows)), Faults::default());
        let column = |(field, is_declared): &(FieldRef, bool)| {
            let index = batch.schema_ref().index_of(field.name())?;
            let (array, stored) = (batch.column(index), batch.schema_ref().field(index));
            match is_declared {
                true => retype(array, stored, field, &mut faults),
                false => conform_array(array, stored, field).map_err(|why| {
                    Error::at(
                        &self.name,
                        format!("{why}, as in the first file; give it a type with --types"),
                    )
                }),
            }
        };
        let columns = self.fields.iter().map(column).collect::<Result<_>>()?;
        Ok(Some(Decoded { columns, rows, faults, lines: rows as u64, blank: 0 }))
    }

    /// The number in the file of a row of the last batch.
    pub fn row_number(&self, row: usize) -> u64 {
        self.given.start + row as u64 + 1
    }
}
