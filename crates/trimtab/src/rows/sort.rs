//! Sorts rows as they are. By way of lines, each value would be spelled and parsed again.

use std::sync::Arc;

use trimtab_formats::RowCodec;
use trimtab_formats::lines::Fields;
use trimtab_shuffle::{Layout, Record, ShuffleWriter};

use super::{RecordBatch, Rows, SchemaRef};
use crate::dataset::Sink;
use crate::plan::{Ranging, ShuffleInput};
use crate::{Columns, Dataset, Error, Result, UserResult, panics};

/// Takes the sort key of a batch's next row.
pub type SortKeys<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

impl Rows {
    /// Orders the rows as `key` orders the lines of [`Rows::into_text`]. Ties keep their order.
    pub fn sort(self, key: Columns) -> Result<Rows> {
        let (Rows { schema, batches }, shown) = (self, key.clone());
        let keys = move |batch: &RecordBatch, take: SortKeys| {
            let columns = batch.columns().iter().zip(batch.schema_ref().fields()).enumerate();
            let columns = columns.take(key.width()).map(|(index, (array, field))| {
                key.reads(index).then(|| Fields::new(array, field)).transpose()
            });
            let columns =
                columns.collect::<trimtab_formats::Result<Vec<_>>>().map_err(Error::from)?;
            let (mut line, mut buffer) = (Vec::new(), Vec::new());
            for row in 0..batch.num_rows() {
                line.clear();
                for column in &columns {
                    column.iter().for_each(|column| column.write(row, &mut line));
                    line.push(b'\t');
                }
                line.pop();
                take(key.encode(&line, &mut buffer).map_err(|error| error.in_row(row))?)?;
            }
            Ok(())
        };
        let batches = batches.sort_rows(schema.clone(), keys, move |key| shown.show(key))?;
        Ok(Rows { schema, batches })
    }
}

impl Dataset<RecordBatch> {
    /// Orders the rows by bytes, which `keys` gives for each row of a batch in turn, and which `show`
    /// spells for messages. Ties keep their order. Every batch is made to fit `schema`.
    pub fn sort_rows(
        self,
        schema: SchemaRef,
        keys: impl Fn(&RecordBatch, SortKeys) -> UserResult + Send + Sync + 'static,
        show: impl Fn(&[u8]) -> String + Send + Sync + 'static,
    ) -> Result<Dataset<RecordBatch>> {
        let (codec, show) = (Arc::new(RowCodec::new(schema)?), Arc::new(show));
        let (mut upstream, produce) = self.into_parts();
        let input = ShuffleInput::new(Layout::Sorted, Ranging::ByLoad, true, true, show.clone());
        let input = upstream.plan(input);
        let (layout, plan, encoder) = (input.layout, input.plan.clone(), codec.clone());
        let shuffled = upstream.shuffle(input, move |attempt| {
            let memory = attempt.workspace.budget.sort_memory();
            let mut writer =
                ShuffleWriter::new(layout, memory, &attempt.workspace)?.following(plan.clone());
            produce(attempt, &mut |batch| {
                let (rows, mut row) = (encoder.encode(batch)?, 0);
                let mut push = |key: &[u8]| {
                    let pushed = writer.push(0, Record { key, order: &[], value: rows.get(row) });
                    pushed.map(|()| row += 1).map_err(|error| Error::from(error).in_row(row))
                };
                keys(batch, &mut push).map_err(Error::user)?;
                assert_eq!(row, batch.num_rows(), "each row has one key");
                Ok(())
            })?;
            Ok(writer.finish()?)
        });
        Ok(shuffled.produce(move |attempt, sink: Sink<RecordBatch>| {
            let (mut held, most) = (Held::default(), attempt.workspace.budget.io_block());
            attempt.open_shuffle()?.for_each_record(|record| {
                record
                    .inspect(|record| held.push(&record.key[layout.prefix_len()..], record.value));
                if held.ends.is_empty() || (record.is_some() && held.bytes.len() < most) {
                    return Ok(());
                }
                let batch = codec.decode((0..held.ends.len()).map(|row| held.get(row).1))?;
                let sent = panics::catch(|| sink(&batch));
                sent.map_err(|error| {
                    error.at(|row| format!("key {}", show(held.get(row as usize).0)))
                })?;
                held.bytes.clear();
                held.ends.clear();
                Ok(())
            })
        }))
    }
}

/// The keys and rows of the next batch.
#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    ends: Vec<(usize, usize)>,
}

impl Held {
    #[inline]
    fn push(&mut self, key: &[u8], row: &[u8]) {
        let key_end = self.bytes.len() + key.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(row);
        self.ends.push((key_end, self.bytes.len()));
    }

    #[inline]
    fn get(&self, index: usize) -> (&[u8], &[u8]) {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before].1);
        let (key_end, end) = self.ends[index];
        (&self.bytes[start..key_end], &self.bytes[key_end..end])
    }
}
