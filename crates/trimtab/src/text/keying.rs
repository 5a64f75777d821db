//! Turns lines into shuffle records and back, unchanged.

use trimtab_shuffle::bytes::append;
use trimtab_shuffle::{Layout, Merge, Record, ShuffleWriter};

use super::scan::keys_and_rests;
use super::{BlockBuilder, Columns, for_each_line};
use crate::Result;
use crate::attempt::Attempt;
use crate::dataset::Sink;
use crate::work::Shuffle;

const BATCH: usize = 128;

/// A blank line is no row, so it is not held to having the columns that a job names.
pub(crate) const BLANK_LINES: &str = "blank lines skipped";

/// Calls `each` with the lines of a block, but counts and skips blank ones if `skip_blank`.
#[inline]
pub(super) fn for_each_row(
    attempt: &Attempt,
    block: &[u8],
    skip_blank: bool,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    for_each_line(block, |line| {
        if skip_blank && line.is_empty() {
            attempt.tally.borrow_mut().count(BLANK_LINES, 1);
            return Ok(());
        }
        each(line)
    })
}

pub(super) struct Keying {
    pub key: Columns,
    pub layout: Layout,
    order: Option<Columns>,
    /// The value is then the rest of the line, and otherwise all of it.
    key_is_line_start: bool,
}

impl Keying {
    pub fn new(key: Columns, order: Option<Columns>, layout: Layout) -> Keying {
        Keying { key_is_line_start: key.is_line_start(), key, layout, order }
    }

    /// Gives each line of a block to `push` as a record.
    #[inline]
    pub fn records(
        &self,
        attempt: &Attempt,
        block: &[u8],
        mut push: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let (mut key, mut order) = (Vec::new(), Vec::new());
        let skip_blank = self.order.iter().chain([&self.key]).any(Columns::needs_a_tab);
        for_each_row(attempt, block, skip_blank, |line| {
            let key = self.key.encode(line, &mut key)?;
            let order = match &self.order {
                Some(columns) => columns.encode(line, &mut order)?,
                None => &[],
            };
            let value = if self.key_is_line_start { &line[key.len()..] } else { line };
            push(Record { key, order, value })
        })
    }

    /// Writes each line of a block to a shuffle.
    pub fn write(&self, attempt: &Attempt, block: &[u8], writer: &mut ShuffleWriter) -> Result<()> {
        if self.order.is_some() || self.key != Columns::first() {
            return self.records(attempt, block, |record| Ok(writer.push(0, record)?));
        }
        // The usual case. No line can be at fault, and the records borrow only from the block.
        let mut batch = Vec::with_capacity(BATCH);
        for (key, value) in keys_and_rests(block) {
            batch.push(Record { key, order: &[], value });
            if batch.len() == BATCH {
                writer.push_batch(&batch)?;
                batch.clear();
            }
        }
        Ok(writer.push_batch(&batch)?)
    }

    /// Appends the line, without a newline. `key` has no layout prefix.
    #[inline(always)]
    pub fn append_line(&self, key: &[u8], value: &[u8], out: &mut Vec<u8>) {
        if self.key_is_line_start {
            append(out, key);
        }
        append(out, value);
    }

    /// Appends all lines of a merge.
    pub fn append_all(
        &self,
        mut merge: Merge,
        block: &mut BlockBuilder,
        sink: Sink<[u8]>,
    ) -> Result<()> {
        while merge.advance()? {
            self.append_record(merge.record(), block, sink)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn append_record(
        &self,
        record: Record,
        block: &mut BlockBuilder,
        sink: Sink<[u8]>,
    ) -> Result<()> {
        let key = &record.key[self.layout.prefix_len()..];
        block.line(
            sink,
            #[inline(always)]
            |line| self.append_line(key, record.value, line),
        )
    }

    /// Gives a task's lines to `sink`, one claimed batch at a time. `keep` sees each line's key, with
    /// its layout's prefix, and may append lines of its own.
    pub fn blocks_with(
        &self,
        attempt: &Attempt,
        shuffle: Shuffle,
        sink: Sink<[u8]>,
        mut keep: impl FnMut(&[u8], &mut BlockBuilder, Sink<[u8]>) -> Result<bool>,
    ) -> Result<()> {
        let mut block = BlockBuilder::new(attempt);
        shuffle.for_each_record(
            #[inline(always)]
            |record| match record {
                Some(record) if keep(record.key, &mut block, sink)? => {
                    self.append_record(record, &mut block, sink)
                }
                Some(_) => Ok(()),
                None => block.flush(sink),
            },
        )
    }
}
