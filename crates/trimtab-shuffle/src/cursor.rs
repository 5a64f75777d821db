//! Walks through a key range of one run.

use std::ops::Range;
use std::sync::Arc;

use trimtab_plan::KeyRange;

use crate::machine::prefetch;
use crate::record::{Header, Spans, window};
use crate::{MemoryRun, Record, Result, Run, RunFile};

/// Far enough to hide a miss in main memory.
const PREFETCH_DISTANCE: usize = 12;

enum Source {
    Memory { run: Arc<MemoryRun>, records: Range<usize> },
    File(FileSource),
}

struct FileSource {
    run: RunFile,
    blocks: Range<u64>,
    block: Vec<u8>,
    block_len: usize,
    /// Only the first and last blocks can hold keys outside it.
    range: KeyRange,
    before_start: bool,
}

/// It starts before its first record.
pub(crate) struct Cursor {
    source: Source,
    spans: Spans,
    /// The key is known to be that of the record before.
    pub repeats_key: bool,
}

impl Cursor {
    pub fn open(run: &Run, range: &KeyRange) -> Result<Cursor> {
        let end = range.end.as_deref();
        let source = match run {
            Run::Memory(run) => {
                let end = end.map_or(run.positions.len(), |end| run.rank(end));
                Source::Memory { run: run.clone(), records: run.rank(&range.start)..end }
            }
            Run::File(run) => {
                let end = end.map_or(Ok(run.blocks), |end| run.blocks_before(end))?;
                let blocks = run.blocks_before(&range.start)?.saturating_sub(1)..end;
                let (run, range, block) = (run.clone(), range.clone(), Vec::new());
                Source::File(FileSource {
                    run,
                    blocks,
                    block,
                    block_len: 0,
                    range,
                    before_start: true,
                })
            }
        };
        Ok(Cursor { source, spans: Spans::default(), repeats_key: false })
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
                    prefetch(&run.arena, at + size.min(64));
                    prefetch(&run.arena, at + size.min(128));
                }
                let (at, repeats_key) = MemoryRun::unpack(run.positions[index]);
                (self.spans, self.repeats_key) = (Spans::read(&run.arena, at), repeats_key);
                Ok(true)
            }
            Source::File(file) => loop {
                if self.spans.end == file.block_len {
                    let Some(block) = file.blocks.next() else { return Ok(file.close()) };
                    file.block_len = file.run.read_block(block, &mut file.block)?;
                    self.spans.end = 0;
                }
                let (header, mut order) = Header::read(&file.block, self.spans.end);
                self.repeats_key = header.key_code == 0;
                if !self.repeats_key {
                    self.spans.key = order;
                    order += header.key_code - 1;
                    self.spans.key_end = order;
                    let key = || self.spans.key(&file.block);
                    let is_past = |end: &Vec<u8>| key() >= &end[..];
                    if file.blocks.is_empty() && file.range.end.as_ref().is_some_and(is_past) {
                        return Ok(file.close());
                    }
                    file.before_start = file.before_start && key() < &file.range.start[..];
                }
                (self.spans.order, self.spans.value) = (order, order + header.order);
                self.spans.end = self.spans.value + header.value;
                if !file.before_start {
                    prefetch(&file.block, self.spans.end + 256);
                    return Ok(true);
                }
            },
        }
    }
}

impl FileSource {
    /// Frees the buffer. Returns false, for "no more records".
    fn close(&mut self) -> bool {
        self.block = Vec::new();
        false
    }
}
