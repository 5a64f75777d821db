//! Deals rows out to their partitions, as chunks of columns.

use arrow_array::RecordBatch;
use arrow_select::{concat::concat_batches, interleave::interleave_record_batch};

use crate::Result;

/// Rows are dealt out when there is this much of them for each partition. Less makes chunks that cost
/// more to handle than to copy, and more falls out of the cache.
const HELD_PER_PARTITION: usize = 64 << 10;
/// The same for each column, since even an empty array takes some hundred bytes.
const HELD_PER_ARRAY: usize = 2 << 10;
/// A row's place, with room to grow, and its index while it is dealt.
const BYTES_PER_ROW: usize = 2 * size_of::<(u32, u32, u32)>() + size_of::<(u32, u32)>();

/// Holds batches of one schema back until their partitions have enough rows each.
#[derive(Default)]
pub struct Dealer {
    held: Vec<RecordBatch>,
    held_bytes: usize,
    /// For each held row: its partition, which of `held`, and which row of that.
    places: Vec<(u32, u32, u32)>,
}

impl Dealer {
    /// How many [`Dealer::bytes`] are worth holding for that many partitions and columns.
    pub fn enough_for(partitions: usize, columns: usize) -> usize {
        HELD_PER_PARTITION.max(HELD_PER_ARRAY * columns) * partitions.max(64)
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

    /// Gives up all its rows, to be gathered in chunks of about `chunk_bytes` at most.
    pub fn deal(&mut self, partitions: usize, chunk_bytes: usize) -> Hands {
        let Dealer { held, held_bytes, places } = std::mem::take(self);
        // A counting sort, which moves each partition's entry from its end to its start.
        let mut starts = vec![0; partitions + 1];
        places.iter().for_each(|&(partition, ..)| starts[partition as usize] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut rows = vec![(0, 0); places.len()];
        for (partition, batch, row) in places.into_iter().rev() {
            starts[partition as usize] -= 1;
            rows[starts[partition as usize]] = (batch, row);
        }
        let chunk_rows = (rows.len() * chunk_bytes / held_bytes.max(1)).max(1);
        Hands { held, rows, starts, chunk_rows }
    }
}

/// Rows that have been dealt, but not yet copied.
pub struct Hands {
    held: Vec<RecordBatch>,
    /// Which of `held`, and which row of that, for one partition after the other.
    rows: Vec<(u32, u32)>,
    starts: Vec<usize>,
    chunk_rows: usize,
}

impl Hands {
    /// A partition's rows, in their order.
    pub fn chunks(&self, partition: u32) -> impl Iterator<Item = Result<RecordBatch>> {
        let rows = &self.rows[self.starts[partition as usize]..self.starts[partition as usize + 1]];
        rows.chunks(self.chunk_rows).map(|rows| self.gather(rows))
    }

    /// Arrow looks at every batch that it is given, so all of them for each partition would take
    /// quadratic time.
    fn gather(&self, rows: &[(u32, u32)]) -> Result<RecordBatch> {
        let (mut touched, mut indices) = (Vec::new(), Vec::with_capacity(rows.len()));
        for of_one in rows.chunk_by(|one, next| one.0 == next.0) {
            indices.extend(of_one.iter().map(|&(_, row)| (touched.len(), row as usize)));
            touched.push(&self.held[of_one[0].0 as usize]);
        }
        Ok(interleave_record_batch(&touched, &indices)?)
    }
}
