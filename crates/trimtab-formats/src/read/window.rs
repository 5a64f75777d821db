//! The unread text of a file, decompressed and in UTF-8.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use trimtab_io::{Codec, Input, count_lines};

use super::Limits;
use crate::{Error, ReadOptions, Result};

/// How much is read at first. Any reader of a file sees the same head, and makes the same of it.
const HEAD: usize = 64 << 10;

pub(super) struct Window {
    pub name: String,
    /// Shares its position with `stream`.
    pub file: Input,
    stream: Box<dyn Read>,
    codec: Option<Codec>,
    /// Whether the text is the file's own bytes, so that it can be read from the middle.
    pub is_plain: bool,
    has_lone_returns: bool,
    bytes: Vec<u8>,
    start: usize,
    filled: usize,
    is_over: bool,
    limits: Limits,
    /// Where the unread text starts.
    pub offset: u64,
    /// The lines between `origin` and the unread text.
    pub lines: u64,
    origin: u64,
    lines_before_origin: std::cell::OnceCell<u64>,
}

pub(super) fn encoding(options: &ReadOptions) -> Result<Option<&'static Encoding>> {
    let Some(label) = &options.encoding else { return Ok(None) };
    let unknown = || Error::Options(format!("{label:?} is not an encoding, such as windows-1252"));
    let label = if label == "latin-1" { "latin1" } else { label };
    let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)?;
    Ok((encoding != UTF_8).then_some(encoding))
}

impl Window {
    /// Opens a file at its head, past a byte order mark and the lines to skip.
    pub fn open(file: Input, name: &str, options: &ReadOptions, limits: Limits) -> Result<Window> {
        let open = || {
            let codec = Codec::of_file(name.as_ref(), &file)?;
            let copy = file.clone();
            io::Result::Ok(match codec {
                Some(codec) => (Some(codec), codec.decoder(copy)?),
                None => (None, Box::new(copy) as Box<dyn Read>),
            })
        };
        let (codec, stream) = open().map_err(trimtab_io::Error::on("read", name.as_ref()))?;
        let mut window = Window {
            name: name.into(),
            file,
            stream,
            codec,
            is_plain: codec.is_none(),
            has_lone_returns: false,
            bytes: Vec::new(),
            start: 0,
            filled: 0,
            is_over: false,
            limits,
            offset: 0,
            lines: 0,
            origin: 0,
            lines_before_origin: Default::default(),
        };
        window.read(4)?;
        match (Encoding::for_bom(window.unread()), encoding(options)?) {
            (Some((marked, length)), _) if marked == UTF_8 => window.consume(length, 0),
            (Some((encoding, _)), _) | (None, Some(encoding)) => window.decode(encoding),
            (None, None) => {}
        }
        window.read(HEAD)?;
        if window.unread().contains(&b'\r')
            && !window.unread().contains(&b'\n')
            && window.is_cr_only()
        {
            (window.is_plain, window.has_lone_returns) = (false, true);
            window.end_lines(window.start);
        }
        window.end_last_line();
        window.skip_lines(options.skip_rows)?;
        Ok(window)
    }

    /// A CR at the very end of the head may be half of a CRLF.
    fn is_cr_only(&self) -> bool {
        self.is_over || self.bytes[self.start..self.filled - 1].contains(&b'\r')
    }

    fn decode(&mut self, encoding: &'static Encoding) {
        let read = io::Cursor::new(self.unread().to_vec());
        let all = read.chain(std::mem::replace(&mut self.stream, Box::new(io::empty())));
        let mut decoder = DecodeReaderBytesBuilder::new();
        self.stream = Box::new(decoder.encoding(Some(encoding)).strip_bom(true).build(all));
        (self.is_plain, self.filled, self.is_over) = (false, 0, false);
    }

    /// What follows them is the new head.
    pub fn skip_lines(&mut self, lines: u64) -> Result<()> {
        let until = self.lines.saturating_add(lines);
        while self.lines < until {
            match memchr::memchr(b'\n', self.unread()) {
                Some(end) => self.consume(end + 1, 1),
                None if self.grow(&mut |_| {})? => {}
                None => break,
            }
        }
        if lines > 0 {
            self.read(HEAD.saturating_sub(self.unread().len()))?;
            self.end_last_line();
        }
        Ok(())
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..self.filled]
    }

    /// The unread text in which the rows of one batch may start.
    pub fn batch_bytes(&self) -> usize {
        self.limits.block
    }

    pub fn consume(&mut self, bytes: usize, lines: u64) {
        self.start += bytes;
        self.offset += bytes as u64;
        self.lines += lines;
    }

    /// Reads on, because the unread text is no whole row. Returns false if the file is over.
    pub fn grow(&mut self, growing: &mut dyn FnMut(usize)) -> Result<bool> {
        let (held, limit) = (self.unread().len(), self.limits.longest_row);
        if self.is_over {
            return Ok(false);
        } else if held > limit {
            return Err(
                trimtab_io::Error::LineTooLong { place: self.place(self.lines), limit }.into()
            );
        }
        // Doubling bounds how often a long row is scanned afresh.
        let more = self.limits.block.max(held).min(limit - held + 1);
        growing(held + more);
        self.read(more)?;
        self.end_last_line();
        Ok(true)
    }

    fn read(&mut self, more: usize) -> Result<()> {
        self.bytes.copy_within(self.start..self.filled, 0);
        self.filled -= std::mem::take(&mut self.start);
        let (fresh, wanted) = (self.filled, self.filled + more);
        if self.bytes.len() <= wanted || self.bytes.len() > 4 * wanted {
            self.bytes.resize(wanted + 1, 0);
            self.bytes.shrink_to_fit();
        }
        while self.filled < wanted && !self.is_over {
            match self.stream.read(&mut self.bytes[self.filled..wanted]) {
                Ok(read) => (self.filled, self.is_over) = (self.filled + read, read == 0),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(self.unreadable(cause)),
            }
        }
        if self.has_lone_returns {
            self.end_lines(fresh);
        }
        Ok(())
    }

    fn end_lines(&mut self, from: usize) {
        let returns = self.bytes[from..self.filled].iter_mut().filter(|byte| **byte == b'\r');
        returns.for_each(|byte| *byte = b'\n');
    }

    fn end_last_line(&mut self) {
        if self.is_over && self.unread().last().is_some_and(|&last| last != b'\n') {
            self.bytes[self.filled] = b'\n';
            self.filled += 1;
        }
    }

    pub fn unreadable(&self, cause: io::Error) -> Error {
        if self.file.failure().is_some() {
            return trimtab_io::Error::on("read", self.name.as_ref())(cause).into();
        }
        let place = self.place(self.lines + count_lines(self.unread()));
        Error::Io(match self.codec {
            Some(codec) if cause.raw_os_error().is_none() => {
                trimtab_io::Error::Damaged { place, codec, cause }
            }
            _ => trimtab_io::Error::on("read", place.as_ref())(cause),
        })
    }

    /// Goes on from another place of a plain file.
    pub fn seek(&mut self, offset: u64) -> Result<()> {
        (&self.file).seek(SeekFrom::Start(offset)).map_err(|cause| self.unreadable(cause))?;
        (self.start, self.filled, self.is_over) = (0, 0, false);
        (self.offset, self.origin, self.lines) = (offset, offset, 0);
        self.lines_before_origin.take();
        Ok(())
    }

    /// The number in the file of the line that [`Window::lines`] once counted to.
    ///
    /// The first call reads the file up to where this window started.
    pub fn line_number(&self, lines: u64) -> u64 {
        let count = || {
            let (mut block, mut offset, mut lines) = (vec![0; 256 << 10], 0, 0);
            let file = self.file.stream(0..self.origin, 1);
            while offset < self.origin
                && let Ok(read @ 1..) = file.read_at(&mut block, offset)
            {
                lines += count_lines(&block[..read.min((self.origin - offset) as usize)]);
                offset += read as u64;
            }
            lines
        };
        self.lines_before_origin.get_or_init(count) + lines + 1
    }

    pub fn place(&self, lines: u64) -> String {
        format!("{}, line {}", self.name, self.line_number(lines))
    }
}
