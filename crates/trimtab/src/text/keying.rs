//! Turns lines into shuffle records and back, unchanged.

use std::num::NonZeroU32;

use trimtab_shuffle::bytes::append;
use trimtab_shuffle::{Layout, Merge, Record, stable_hash};

use super::{BlockBuilder, Columns, for_each_line};
use crate::Result;
use crate::attempt::Attempt;
use crate::dataset::Sink;

/// A blank line is no row, so it is not held to having the columns that a job names.
const BLANK_LINES: &str = "blank lines skipped";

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
    partitions: Option<NonZeroU32>,
    /// The value is then the rest of the line, and otherwise all of it.
    key_is_line_start: bool,
}

impl Keying {
    pub fn new(
        key: Columns,
        order: Option<Columns>,
        layout: Layout,
        reducers: Option<NonZeroU32>,
    ) -> Keying {
        let partitions = reducers.filter(|_| layout == Layout::Partitioned);
        Keying { key_is_line_start: key.is_line_start(), key, layout, order, partitions }
    }

    /// Gives each line of a block to `push` as a partition and a record.
    #[inline]
    pub fn records(
        &self,
        attempt: &Attempt,
        block: &[u8],
        mut push: impl FnMut(u32, Record) -> Result<()>,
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
            let partition = |count: NonZeroU32| (stable_hash(key) % u64::from(count.get())) as u32;
            push(self.partitions.map_or(0, partition), Record { key, order, value })
        })
    }

    /// Appends the line, without a newline. `key` has no layout prefix.
    #[inline(always)]
    pub fn append_line(&self, key: &[u8], value: &[u8], out: &mut Vec<u8>) {
        if self.key_is_line_start {
            append(out, key);
        }
        append(out, value);
    }

    /// Gives all lines of a merge to `sink` in blocks, and tells `progress` how many there have been.
    pub fn blocks(
        &self,
        attempt: &Attempt,
        mut merge: Merge,
        sink: Sink<[u8]>,
        progress: impl Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let prefix_len = self.layout.prefix_len();
        let (mut block, mut lines) = (BlockBuilder::new(attempt), 0);
        while merge.advance()? {
            let Record { key, value, .. } = merge.record();
            lines += 1;
            if block.line(sink, |line| self.append_line(&key[prefix_len..], value, line))? {
                progress(lines)?;
            }
        }
        block.flush(sink)
    }
}
