//! Turns a stream of bytes into blocks of whole lines.

use std::io::{self, Read};

/// The number of newlines in `bytes`.
pub fn count_lines(bytes: &[u8]) -> u64 {
    // Sums of one byte each become vector code that is twice as fast as `memchr`'s count.
    let (rows, rest) = bytes.as_chunks::<64>();
    let mut total = memchr::memchr_iter(b'\n', rest).count() as u64;
    for rows in rows.chunks(u8::MAX.into()) {
        let mut sums = [0; 64];
        for row in rows {
            sums.iter_mut().zip(row).for_each(|(sum, &byte)| *sum += u8::from(byte == b'\n'));
        }
        total += sums.into_iter().map(u64::from).sum::<u64>();
    }
    total
}

/// What one read brought.
#[derive(Debug, PartialEq, Eq)]
pub enum Filled {
    /// [`LineBuffer::lines`] holds at least one line.
    Lines,
    /// No line has ended yet.
    PartOfALine,
    /// The next line is longer than the limit.
    TooLong,
    /// The stream is over, and all its lines were given out.
    End,
}

/// Holds one block of whole lines and the start of the next line.
pub struct LineBuffer {
    bytes: Vec<u8>,
    /// `bytes[..lines_end]` are whole lines, and `bytes[lines_end..filled]` has no newline.
    lines_end: usize,
    filled: usize,
    block: usize,
    longest_line: usize,
}

impl LineBuffer {
    /// Reads up to `block` bytes at a time, and refuses lines longer than `longest_line`.
    pub fn new(block: usize, longest_line: usize) -> LineBuffer {
        let block = block.min(longest_line);
        LineBuffer { bytes: Vec::new(), lines_end: 0, filled: 0, block, longest_line }
    }

    /// Drops the lines held and reads once. A last line without a newline is given one.
    pub fn fill(&mut self, stream: &mut dyn Read) -> io::Result<Filled> {
        if self.lines_end > 0 {
            self.bytes.copy_within(self.lines_end..self.filled, 0);
            self.filled -= std::mem::take(&mut self.lines_end);
            if self.bytes.len() > 4 * self.block {
                self.bytes.truncate(self.filled);
                self.bytes.shrink_to_fit();
            }
        }
        let start = self.filled;
        if self.bytes.len() < start + self.block {
            self.bytes.resize(start + self.block, 0);
        }
        let fresh = &mut self.bytes[start..start + self.block];
        let read = loop {
            match stream.read(fresh) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) if start == 0 => return Ok(Filled::End),
                Ok(0) => break (&b"\n"[..]).read(fresh)?,
                other => break other?,
            }
        };
        let fresh = &fresh[..read];
        self.filled += read;
        // Later lines lie within one read, which is never longer than the limit.
        if start + memchr::memchr(b'\n', fresh).unwrap_or(read) > self.longest_line {
            return Ok(Filled::TooLong);
        }
        let Some(last) = memchr::memrchr(b'\n', fresh) else { return Ok(Filled::PartOfALine) };
        self.lines_end = start + last + 1;
        Ok(Filled::Lines)
    }

    /// Whole lines, each with its newline.
    pub fn lines(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.lines_end]
    }

    /// Forgets the stream so far.
    pub(crate) fn clear(&mut self) {
        (self.lines_end, self.filled) = (0, 0);
    }

    /// The limit on a line's length, without its newline.
    pub fn longest_line(&self) -> usize {
        self.longest_line
    }

    /// The bytes held, which grow with a long line.
    pub fn held(&self) -> usize {
        self.filled
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_sum_of_newlines_overflows() {
        for length in [0, 63, 64, 255 * 64, 256 * 64 + 1, 100_000] {
            assert_eq!(super::count_lines(&vec![b'\n'; length]), length as u64);
            assert_eq!(super::count_lines(&b"a\nb".repeat(length)), length as u64);
        }
    }
}
