//! Gives the Parquet decoder a file's bytes.
//!
//! It asks for one page header or page at a time, of each column in turn. From a remote file each
//! column chunk is therefore read as a stream of its own, and a row group's are started together.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};
use trimtab_io::{Input, InputCursor, lock};

/// No more streams are started before they are read from. Each has a request under way.
const MOST_STARTED_TOGETHER: usize = 16;

#[derive(Clone)]
pub(crate) struct ParquetBytes {
    pub input: Input,
    size: u64,
    /// By their starts, the column chunks that are still to be read.
    chunks: Arc<Mutex<BTreeMap<u64, ColumnChunk>>>,
}

struct ColumnChunk {
    end: u64,
    group: usize,
    /// How many of its group's are read.
    columns: usize,
    stream: Option<Input>,
}

impl ParquetBytes {
    pub fn new(input: Input) -> std::io::Result<ParquetBytes> {
        Ok(ParquetBytes { size: input.size()?, input, chunks: Arc::default() })
    }

    /// Announces the column chunks of one row group.
    pub fn will_read(&self, group: usize, ranges: impl Iterator<Item = Range<u64>>) {
        if self.input.is_remote() {
            let ranges: Vec<_> = ranges.collect();
            let chunk = |end| ColumnChunk { end, group, columns: ranges.len(), stream: None };
            let mut chunks = lock(&self.chunks);
            chunks.extend(ranges.iter().map(|bytes| (bytes.start, chunk(bytes.end))));
        }
    }

    fn input_for(&self, bytes: Range<u64>) -> Input {
        let mut chunks = lock(&self.chunks);
        let found = chunks.range(..=bytes.start).next_back();
        let Some((&start, &ColumnChunk { end, group, .. })) =
            found.filter(|(_, chunk)| bytes.start < chunk.end)
        else {
            return self.input.clone();
        };
        let following = chunks.range_mut(start..).take_while(|(_, chunk)| chunk.group == group);
        for (&start, chunk) in following.take(MOST_STARTED_TOGETHER) {
            chunk.stream.get_or_insert_with(|| self.input.stream(start..chunk.end, chunk.columns));
        }
        let stream = chunks[&start].stream.clone().expect("it is the first that was started");
        if bytes.end >= end {
            chunks.remove(&start);
        }
        stream
    }
}

impl Length for ParquetBytes {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for ParquetBytes {
    type T = BufReader<InputCursor>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        // A stream is in memory already, and reading past a header could take it past the page.
        let buffer = if self.input.is_remote() { 0 } else { 1 << 10 };
        Ok(BufReader::with_capacity(buffer, self.input_for(start..start).from_offset(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let end = start.checked_add(length as u64).filter(|&end| end <= self.size);
        let end = end.ok_or_else(|| ParquetError::EOF("a page lies past the end".into()))?;
        let mut bytes = vec![0; length];
        self.input_for(start..end).from_offset(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
