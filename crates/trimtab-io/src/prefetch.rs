//! Reads a remote file in few large requests, several of them at once.
//!
//! The range that was announced is fetched ahead of the reader, in chunks. Anything else, such as a
//! header or the end of a split's last line, is fetched when it is asked for and held aside, so
//! that it does not disturb those fetches.
//!
//! A source that can stream the announced range needs no chunks, for as long as that goes well.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::thread::JoinHandle;

use bytes::Bytes;

use crate::remote::Source;

/// How many fetches of an announced range are under way at once.
const DEPTH: u64 = 3;
/// A reader that leaves its stream more often than this is served better by chunks.
const MOST_JUMPS: u32 = 2;
const SMALLEST_FETCH: u64 = 32 << 10;

/// Consecutive bytes of a file, in the pieces in which they came.
#[derive(Default)]
pub(crate) struct Chunk {
    start: u64,
    /// Each with the offset of its end.
    pieces: Vec<(u64, Bytes)>,
}

impl Chunk {
    pub fn new(start: u64, pieces: Vec<Bytes>) -> Chunk {
        let mut end = start;
        let placed = |piece: Bytes| {
            end += piece.len() as u64;
            (end, piece)
        };
        Chunk { start, pieces: pieces.into_iter().map(placed).collect() }
    }

    pub fn bytes(&self) -> Range<u64> {
        self.start..self.pieces.last().map_or(self.start, |(end, _)| *end)
    }

    /// `offset` is within the chunk.
    fn copy(&self, buffer: &mut [u8], offset: u64) -> usize {
        let mut filled = 0;
        for (end, piece) in &self.pieces[self.pieces.partition_point(|(end, _)| *end <= offset)..] {
            let rest = &piece[piece.len() - (end - offset - filled as u64) as usize..];
            let length = rest.len().min(buffer.len() - filled);
            buffer[filled..][..length].copy_from_slice(&rest[..length]);
            filled += length;
            if filled == buffer.len() {
                break;
            }
        }
        filled
    }
}

pub(crate) struct Prefetcher {
    pub position: u64,
    source: Arc<Source>,
    chunk_bytes: u64,
    announced: Range<u64>,
    /// Where the next fetch of the announced range starts.
    next: u64,
    /// Ascending. A fetch that is dropped runs to its end unheard.
    pending: VecDeque<(Range<u64>, JoinHandle<io::Result<Chunk>>)>,
    current: Chunk,
    aside: Chunk,
    /// With the offset of its next byte. There are then no pending fetches.
    stream: Option<(u64, Box<dyn Read + Send>)>,
    jumps: u32,
}

impl Prefetcher {
    pub fn new(source: Arc<Source>, ahead: u64) -> Prefetcher {
        let chunk_bytes = 1 << (ahead / (DEPTH + 1)).max(SMALLEST_FETCH).ilog2();
        let (position, announced, next, pending, current, aside) = Default::default();
        let (stream, jumps) = (None, 0);
        Prefetcher {
            position,
            source,
            chunk_bytes,
            announced,
            next,
            pending,
            current,
            aside,
            stream,
            jumps,
        }
    }

    pub fn fork(&self, bytes: Range<u64>, streams: usize) -> Prefetcher {
        let ahead = self.chunk_bytes * (DEPTH + 1) / streams.max(1) as u64;
        let mut fork = Prefetcher::new(self.source.clone(), ahead);
        // Streams side by side would each hold a connection.
        fork.jumps = u32::MAX;
        fork.will_read(bytes);
        fork
    }

    pub fn size(&self) -> u64 {
        self.source.version.size
    }

    pub fn failure(&self) -> Option<io::Error> {
        self.source.failure.get().map(|why| io::Error::other(why.clone()))
    }

    pub fn will_read(&mut self, bytes: Range<u64>) {
        self.pending.clear();
        (self.next, self.announced) = (bytes.start, bytes.start..bytes.end.min(self.size()));
        self.open_stream(bytes.start);
        if self.stream.is_none() {
            // Whoever reads finds out if no thread can be started.
            let _ = self.fetch_ahead();
        }
    }

    fn open_stream(&mut self, offset: u64) {
        let rest = Some(offset..self.announced.end)
            .filter(|rest| !rest.is_empty() && self.jumps <= MOST_JUMPS);
        self.stream = rest.and_then(|rest| self.source.stream(rest)).map(|stream| (offset, stream));
    }

    /// `None` leaves it to chunks, which also try again what has failed here, or say why it did.
    fn read_streamed(&mut self, buffer: &mut [u8], offset: u64) -> Option<usize> {
        let (next, _) = self.stream.as_ref().filter(|_| self.announced.contains(&offset))?;
        if *next != offset {
            self.jumps += 1;
            self.open_stream(offset);
        }
        // A stream that has ended is followed by one more.
        for _ in 0..2 {
            let (next, stream) = self.stream.as_mut()?;
            match stream.read(buffer) {
                Ok(0) => self.open_stream(offset),
                Ok(length) => {
                    *next += length as u64;
                    self.source.count(length);
                    return Some(length);
                }
                Err(_) => break,
            }
        }
        self.stream = None;
        None
    }

    fn fetch_ahead(&mut self) -> io::Result<()> {
        while self.pending.len() < DEPTH as usize && self.next < self.announced.end {
            // A store keeps an object in pieces, and is quickest for ranges that match them.
            let end = (self.next + 1).next_multiple_of(self.chunk_bytes);
            let end = end.next_multiple_of(self.source.grain());
            let bytes = self.next..end.min(self.announced.end);
            let (source, wanted) = (self.source.clone(), bytes.clone());
            let fetch = std::thread::Builder::new().spawn(move || source.fetch(wanted))?;
            self.next = bytes.end;
            self.pending.push_back((bytes, fetch));
        }
        Ok(())
    }

    /// Fills `buffer` as far as the announced range goes, or else from one fetch.
    pub fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let length = self.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        let mut filled = 0;
        while filled < length {
            let at = offset + filled as u64;
            // A reader asks for whole blocks, but may need nothing past the announced range.
            if filled > 0 && !self.announced.contains(&at) {
                break;
            }
            if let Some(streamed) = self.read_streamed(&mut buffer[filled..length], at) {
                filled += streamed;
                continue;
            }
            match self.chunk_at(at) {
                Ok(chunk) => filled += chunk.copy(&mut buffer[filled..length], at),
                Err(cause) => {
                    self.source.failure.get_or_init(|| cause.to_string());
                    return Err(cause);
                }
            }
        }
        Ok(filled)
    }

    fn chunk_at(&mut self, offset: u64) -> io::Result<&Chunk> {
        if self.current.bytes().contains(&offset) {
            return Ok(&self.current);
        } else if self.aside.bytes().contains(&offset) {
            return Ok(&self.aside);
        } else if !self.announced.contains(&offset) {
            // Whoever goes on in order gets more each time.
            let last = self.aside.bytes();
            let grown = if last.end == offset { 4 * (last.end - last.start) } else { 0 };
            let length = grown.clamp(SMALLEST_FETCH, self.chunk_bytes);
            self.aside = self.source.fetch(offset..(offset + length).min(self.size()))?;
            return Ok(&self.aside);
        }
        while self.pending.pop_front_if(|(bytes, _)| !bytes.contains(&offset)).is_some() {}
        if self.pending.is_empty() {
            self.next = offset;
            self.fetch_ahead()?;
        }
        let (_, fetch) = self.pending.pop_front().expect("one holds the offset");
        self.current = Chunk::default();
        self.fetch_ahead()?;
        self.current = fetch.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(&self.current)
    }
}
