//! Walks through consecutive records of one run.

use std::ops::Range;
use std::sync::Arc;

use crate::machine::prefetch;
use crate::record::{Header, Spans, window};
use crate::{MemoryRun, Record, Result, Run, RunFile};

/// Far enough to hide a miss in main memory.
const PREFETCH_DISTANCE: usize = 24;

enum Source {
    Memory { run: Arc<MemoryRun>, records: Range<usize> },
    File(FileSource),
}

struct FileSource {
    run: RunFile,
    next_block: u64,
    block: Vec<u8>,
    block_len: usize,
    records_left: u64,
}

/// It starts before its first record.
pub(crate) struct Cursor {
    source: Source,
    spans: Spans,
    /// The key is known to be that of the record before.
    pub repeats_key: bool,
}

impl Cursor {
    pub fn open(run: &Run, records: Range<u64>) -> Result<Cursor> {
        let (source, first) = match run {
            Run::Memory(run) => {
                let range = records.start as usize..records.end as usize;
                (Source::Memory { run: run.clone(), records: range }, records.start)
            }
            Run::File(run) => {
                let (next_block, first) = run.block_of(records.start)?;
                let (run, block, records_left) = (run.clone(), Vec::new(), records.end - first);
                (
                    Source::File(FileSource { run, next_block, block, block_len: 0, records_left }),
                    first,
                )
            }
        };
        let mut cursor = Cursor { source, spans: Spans::default(), repeats_key: false };
        for _ in first..records.start {
            cursor.advance()?;
        }
        Ok(cursor)
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        match &self.source {
            Source::Memory { run, .. } => &run.arena,
            Source::File(file) => &file.block,
        }
    }

    #[inline(always)]
    pub fn record(&self) -> Record<'_> {
        self.spans.record(self.bytes())
    }

    #[inline(always)]
    pub fn window(&self) -> u64 {
        window(self.bytes(), self.spans.key, self.spans.key_end)
    }

    #[inline(always)]
    pub fn key_span(&self) -> (&[u8], usize, usize) {
        (self.bytes(), self.spans.key, self.spans.key_end)
    }

    #[inline(always)]
    pub fn order_span(&self) -> (&[u8], usize, usize) {
        (self.bytes(), self.spans.order, self.spans.value)
    }

    #[inline(always)]
    pub fn has_order(&self) -> bool {
        self.spans.order != self.spans.value
    }

    /// Moves past up to `most` records that were only counted as copies of this one, and tells how many.
    #[inline(always)]
    pub fn skip_copies(&mut self, most: usize) -> usize {
        let Source::Memory { run, records } = &mut self.source else { return 0 };
        let at = MemoryRun::unpack(run.positions[records.start - 1]).0;
        let mut copies = 0;
        while copies < most.min(records.len())
            && MemoryRun::unpack(run.positions[records.start + copies]).0 == at
        {
            if let Some(&ahead) = run.positions.get(records.start + copies + PREFETCH_DISTANCE) {
                prefetch(&run.arena, MemoryRun::unpack(ahead).0);
            }
            copies += 1;
        }
        records.start += copies;
        copies
    }

    /// Moves to the next record, if there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        match &mut self.source {
            Source::Memory { run, records } => {
                let Some(index) = records.next() else { return Ok(false) };
                if let Some(&ahead) = run.positions.get(index + PREFETCH_DISTANCE) {
                    let at = MemoryRun::unpack(ahead).0;
                    // The next record is likely to be as long as this one.
                    let size = self.spans.end - self.spans.key;
                    prefetch(&run.arena, at);
                    if size > 32 {
                        prefetch(&run.arena, at + 64);
                        prefetch(&run.arena, at + size.min(128));
                    }
                    prefetch(&run.positions, index + 16 * PREFETCH_DISTANCE);
                }
                let (at, repeats_key) = MemoryRun::unpack(run.positions[index]);
                (self.spans, self.repeats_key) = (Spans::read(&run.arena, at), repeats_key);
                Ok(true)
            }
            Source::File(file) => {
                if file.records_left == 0 {
                    file.block = Vec::new();
                    return Ok(false);
                }
                file.records_left -= 1;
                if self.spans.end == file.block_len {
                    file.block_len = file.run.read_block(file.next_block, &mut file.block)?;
                    (file.next_block, self.spans.end) = (file.next_block + 1, 0);
                }
                let (header, mut order) = Header::read(&file.block, self.spans.end);
                self.repeats_key = header.key_code == 0;
                if !self.repeats_key {
                    self.spans.key = order;
                    order += header.key_code - 1;
                    self.spans.key_end = order;
                }
                (self.spans.order, self.spans.value) = (order, order + header.order);
                self.spans.end = self.spans.value + header.value;
                prefetch(&file.block, self.spans.end + 256);
                Ok(true)
            }
        }
    }
}
