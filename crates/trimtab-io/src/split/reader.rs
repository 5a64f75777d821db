//! Reads the lines of a split.

use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::Path;

use super::Split;
use crate::{Codec, Error, Filled, Input, LineBuffer, Result, count_lines};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// How a Parquet file begins. The last byte starts a page's header or the footer, and is in no text.
pub const PARQUET_START: [u8; 5] = *b"PAR1\x15";
/// The most that is fetched ahead beyond a split.
const OVERHANG: u64 = 32 << 10;

/// Gives a split's lines in blocks, without a byte order mark or the CR of a CRLF.
pub struct SplitReader<'a> {
    split: &'a Split,
    buffer: &'a mut LineBuffer,
    /// Shares its position with `stream`.
    file: Input,
    stream: Box<dyn Read>,
    codec: Option<Codec>,
    /// For a plain file, where its next line starts.
    offset: u64,
    /// How much of the buffer's lines has been given out.
    taken: usize,
    lines_given: u64,
}

impl<'a> SplitReader<'a> {
    /// Opens the split. `buffer` only lends its memory.
    pub fn open(split: &'a Split, buffer: &'a mut LineBuffer) -> Result<SplitReader<'a>> {
        let open = || {
            let (file, Range { start, end }) = (split.open_file()?, split.bytes());
            // The last line ends after the split, and asking for its end then would be one more wait.
            file.will_read(start.saturating_sub(1)..end + (split.size() / 1024).min(OVERHANG));
            let codec = match start == 0 || file.is_remote() {
                true => Codec::of_file(split.name.as_ref(), &file)?,
                false => None,
            };
            let (stream, offset): (Box<dyn Read>, _) = match (codec, start) {
                (Some(codec), 0) => (codec.decoder(file.clone())?, 0),
                (Some(_), _) => (Box::new(io::empty()), 0),
                (None, 0) => (Box::new(file.clone()), 0),
                (None, _) => (Box::new(file.clone()), split.seek_line(&file, start)?),
            };
            io::Result::Ok((file, stream, codec, offset))
        };
        let (file, stream, codec, offset) =
            open().map_err(Error::on("read", split.name.as_ref()))?;
        buffer.clear();
        Ok(SplitReader { split, buffer, file, stream, codec, offset, taken: 0, lines_given: 0 })
    }

    /// The next whole lines, and their number. Of a plain file, only those that start less than
    /// `until` bytes into the split. `growing` hears of the memory that a long line is taking.
    pub fn next_block(
        &mut self,
        until: u64,
        growing: &mut dyn FnMut(usize),
    ) -> Result<Option<(&[u8], u64)>> {
        // The last split reads to the end, since some files are longer than they claim to be.
        let end = match self.split.bytes.end {
            _ if self.codec.is_some() => u64::MAX,
            _ if until < self.split.size() => self.split.bytes.start + until,
            end if end == self.split.file_size => u64::MAX,
            end => end,
        };
        let left = end.saturating_sub(self.offset);
        if left == 0 || (self.taken == self.buffer.lines().len() && !self.fill(growing)?) {
            return Ok(None);
        }
        let mut block = &mut self.buffer.lines()[self.taken..];
        if left < block.len() as u64 {
            let last = left as usize - 1;
            let end = last + memchr::memchr(b'\n', &block[last..]).map_or(0, |at| at + 1);
            block = &mut block[..end];
        }
        self.taken += block.len();
        let at_start = self.offset == 0;
        self.offset += block.len() as u64;
        let lines = count_lines(block);
        self.lines_given += lines;
        if at_start && block.starts_with(BYTE_ORDER_MARK) {
            block = &mut block[BYTE_ORDER_MARK.len()..];
        } else if at_start && block.starts_with(&PARQUET_START) {
            return Err(Error::NotLines(self.split.name.clone()));
        }
        Ok(Some((drop_carriage_returns(block), lines)))
    }

    /// How much of [`Split::size`] has been read.
    pub fn bytes_done(&self) -> u64 {
        let position = match self.codec {
            Some(_) => (&self.file).stream_position().unwrap_or(0),
            None => self.offset,
        };
        position.min(self.split.bytes.end).saturating_sub(self.split.bytes.start)
    }

    fn fill(&mut self, growing: &mut dyn FnMut(usize)) -> Result<bool> {
        self.taken = 0;
        let place = || self.split.place(self.lines_given);
        loop {
            match (self.buffer.fill(&mut self.stream), self.codec) {
                (Ok(Filled::Lines), _) => return Ok(true),
                (Ok(Filled::PartOfALine), _) => growing(self.buffer.held()),
                (Ok(Filled::TooLong), _) => {
                    let limit = self.buffer.longest_line();
                    return Err(Error::LineTooLong { place: place(), limit });
                }
                (Ok(Filled::End), None) if self.is_shrunk() => {
                    return Err(Error::Shrunk(self.split.name.clone()));
                }
                (Ok(Filled::End), _) => return Ok(false),
                (Err(cause), _) if self.file.failure().is_some() => {
                    return Err(Error::on("read", self.split.name.as_ref())(cause));
                }
                (Err(cause), Some(codec)) if cause.raw_os_error().is_none() => {
                    return Err(Error::Damaged { place: place(), codec, cause });
                }
                (Err(cause), _) => return Err(Error::on("read", Path::new(&place()))(cause)),
            }
        }
    }

    fn is_shrunk(&self) -> bool {
        let size = self.split.file_size;
        self.offset <= size && self.file.size().is_ok_and(|now| now < size)
    }
}

/// Turns each CRLF into LF, in place.
fn drop_carriage_returns(block: &mut [u8]) -> &[u8] {
    let (mut kept, mut from, mut searched) = (0, 0, 0);
    while let Some(found) = memchr::memchr(b'\r', &block[searched..]) {
        searched += found + 1;
        if block[searched] == b'\n' {
            block.copy_within(from..searched - 1, kept);
            kept += searched - 1 - from;
            from = searched;
        }
    }
    if from > 0 {
        block.copy_within(from.., kept);
    }
    &block[..kept + block.len() - from]
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn read(split: &Split, block: usize) -> Result<Vec<u8>> {
        let mut buffer = LineBuffer::new(block, 1000);
        let mut reader = SplitReader::open(split, &mut buffer)?;
        let mut lines = Vec::new();
        while let Some((block, _)) = reader.next_block(reader.bytes_done() + 3, &mut |_| {})? {
            lines.extend(block);
        }
        Ok(lines)
    }

    fn split(file: &tempfile::NamedTempFile, bytes: Range<u64>, file_size: u64) -> Split {
        let (path, name) = (file.path().into(), "in".into());
        Split { path, name, bytes, file_size, remote: None, route: None }
    }

    #[test]
    fn a_file_that_shrank_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a\nb\n").unwrap();
        assert!(matches!(read(&split(&file, 0..9, 9), 64), Err(Error::Shrunk(_))));
    }

    proptest! {
        #[test]
        fn any_cuts_give_each_line_once(
            text in "\u{feff}?[ab\r\n]{1,60}",
            cuts in prop::collection::btree_set(1..64u64, 0..9),
            block in 1..20usize,
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &text).unwrap();
            let size = text.len() as u64;
            let (mut start, mut lines) = (0, Vec::new());
            for end in cuts.into_iter().filter(|&cut| cut < size).chain([size]) {
                let split = split(&file, start..end, size);
                prop_assert_eq!(split.place(0), format!("in, line {}", count_lines(&lines) + 1));
                lines.extend(read(&split, block).unwrap());
                start = end;
            }
            let ended = if text.ends_with('\n') { text } else { text + "\n" };
            let expected = ended.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            prop_assert_eq!(String::from_utf8(lines).unwrap(), expected);
        }
    }
}
