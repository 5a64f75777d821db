//! Deals rows out to their partitions, as chunks of columns.

use arrow_array::RecordBatch;
use arrow_select::{concat::concat_batches, interleave::interleave_record_batch};

use crate::{Error, Result};

/// Rows are dealt out when there is this much of them for each partition. Less makes chunks that cost
/// more to handle than to copy, and more falls out of the cache.
const HELD_PER_PARTITION: usize = 64 << 10;
/// A row's place, with room to grow, and its index while it is dealt.
const BYTES_PER_ROW: usize = 2 * size_of::<(u32, u32, u32)>() + size_of::<(usize, usize)>();

/// Holds batches of one schema back until their partitions have enough rows each.
#[derive(Default)]
pub struct Dealer {
    held: Vec<RecordBatch>,
    held_bytes: usize,
    /// For each held row: its partition, which of `held`, and which row of that.
    places: Vec<(u32, u32, u32)>,
}

impl Dealer {
    /// How many [`Dealer::bytes`] are worth holding for that many partitions.
    pub fn enough_for(partitions: usize) -> usize {
        HELD_PER_PARTITION * partitions.max(64)
    }

    /// The memory that it has in use.
    pub fn bytes(&self) -> usize {
        self.held_bytes + self.places.len() * BYTES_PER_ROW
    }

    /// Takes a batch, and the partition of each of its rows.
    pub fn hold(
        &mut self,
        batch: &RecordBatch,
        partitions: impl IntoIterator<Item = u32>,
    ) -> Result<()> {
        let place = |(partition, row)| (partition, self.held.len() as u32, row);
        self.places.extend(partitions.into_iter().zip(0..).map(place));
        // A slice would keep all of the buffers that it was cut from.
        let batch = concat_batches(batch.schema_ref(), [batch, &batch.slice(0, 0)])?;
        self.held_bytes += batch.get_array_memory_size();
        self.held.push(batch);
        Ok(())
    }

    /// Gives all rows to `take`, in chunks of about `chunk_bytes` at most. Within a partition they
    /// keep their order.
    pub fn deal<E: From<Error>>(
        &mut self,
        partitions: usize,
        chunk_bytes: usize,
        mut take: impl FnMut(u32, RecordBatch) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        // A counting sort, after which each partition's rows end at its entry.
        let mut ends = vec![0; partitions + 1];
        self.places.iter().for_each(|&(partition, ..)| ends[partition as usize + 1] += 1);
        (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);
        let mut rows = vec![(0, 0); self.places.len()];
        for (partition, batch, row) in self.places.drain(..) {
            rows[ends[partition as usize]] = (batch as usize, row as usize);
            ends[partition as usize] += 1;
        }
        let (held, mut start) = (std::mem::take(&mut self.held), 0);
        let chunk_rows = rows.len() * chunk_bytes / std::mem::take(&mut self.held_bytes).max(1);
        for (partition, end) in (0..).zip(ends) {
            let rows = &mut rows[std::mem::replace(&mut start, end)..end];
            for rows in rows.chunks_mut(chunk_rows.max(1)) {
                take(partition, gather(&held, rows)?)?;
            }
        }
        Ok(())
    }
}

/// Arrow looks at every batch that it is given, so all of them for each partition would take quadratic
/// time. `rows` are in the order of `held`, and are spoilt.
fn gather(held: &[RecordBatch], rows: &mut [(usize, usize)]) -> Result<RecordBatch> {
    let mut touched = Vec::new();
    for of_one in rows.chunk_by_mut(|one, next| one.0 == next.0) {
        touched.push(&held[of_one[0].0]);
        of_one.iter_mut().for_each(|(batch, _)| *batch = touched.len() - 1);
    }
    Ok(interleave_record_batch(&touched, rows)?)
}
