//! Reads the rows that start within a range of a text file's bytes.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::FieldRef;

use super::Decoded;
use super::csv::{Dialect, first_row};
use super::window::Window;
use crate::cells::{Cells, Faults};
use crate::{Error, Result, is_json};

/// What a format makes of text.
pub(super) trait Parser {
    /// Gathers the whole rows that start before `until`. An error is about the row after those,
    /// and means that nothing more can be read.
    fn parse(
        &mut self,
        text: &[u8],
        until: usize,
        is_last: bool,
        rows: &mut Gathered,
    ) -> std::result::Result<(), String>;
}

/// The rows of one batch, as text.
#[derive(Default)]
pub(super) struct Gathered {
    pub columns: Vec<Cells>,
    pub faults: Faults,
    /// For each row, its bytes in the text and the lines before it.
    pub starts: Vec<(Range<u32>, u32)>,
    /// How much of the text has been taken.
    pub bytes: usize,
    lines: u64,
    blank: u64,
}

impl Gathered {
    /// Ends a row that has a cell in every column.
    #[inline(always)]
    pub fn end_row(&mut self, end: usize, lines: u64) {
        self.starts.push((self.bytes as u32..end as u32, self.lines as u32));
        (self.bytes, self.lines) = (end, self.lines + lines);
    }

    /// Gives a malformed row its cells.
    #[cold]
    pub fn reject(&mut self, why: String) {
        self.faults.add(self.starts.len(), why);
        self.columns.iter_mut().for_each(Cells::push_null);
    }

    pub fn skip_blank(&mut self, end: usize) {
        (self.bytes, self.lines, self.blank) = (end, self.lines + 1, self.blank + 1);
    }
}

pub(super) struct TextReader {
    window: Window,
    parser: Box<dyn Parser>,
    fields: Vec<FieldRef>,
    /// Whether JSON columns have been checked by the parser.
    is_json: bool,
    /// The last batch. Its text stays in the window until the next is asked for.
    rows: Gathered,
    bytes: Range<u64>,
    file_size: u64,
}

impl TextReader {
    /// `window` is at the file's first row. `dialect` is that of CSV.
    pub fn new(
        mut window: Window,
        parser: Box<dyn Parser>,
        dialect: Option<Dialect>,
        fields: Vec<FieldRef>,
        bytes: Range<u64>,
        file_size: u64,
    ) -> Result<TextReader> {
        if window.is_plain && bytes.start > window.offset {
            let align = || {
                let mut file = &window.file;
                let before = file.seek(SeekFrom::Start(bytes.start - 1))?;
                let skipped =
                    BufReader::new(file.take(bytes.end + 1 - before)).skip_until(b'\n')?;
                let lines = before + skipped as u64..bytes.end;
                match dialect {
                    Some(dialect) => first_row(file, dialect, window.offset, lines),
                    None => io::Result::Ok(lines.start),
                }
            };
            let start = align().map_err(|cause| window.unreadable(cause))?;
            window.seek(start)?;
        }
        let rows = Gathered {
            columns: fields.iter().map(|_| Cells::default()).collect(),
            ..Gathered::default()
        };
        Ok(TextReader {
            window,
            parser,
            fields,
            is_json: dialect.is_none(),
            rows,
            bytes,
            file_size,
        })
    }

    /// Where in the text rows stop being this reader's.
    fn end(&self, until: u64) -> u64 {
        match self.bytes.start.saturating_add(until).min(self.bytes.end) {
            // Text that cannot be read from the middle belongs to the file's first split.
            _ if !self.window.is_plain => {
                if self.bytes.start == 0 {
                    u64::MAX
                } else {
                    0
                }
            }
            // Some files are longer than they claim to be.
            end if end == self.file_size => u64::MAX,
            end => end,
        }
    }

    pub fn bytes_done(&self) -> u64 {
        let position = match self.window.is_plain {
            true => self.window.offset + self.rows.bytes as u64,
            false => (&self.window.file).stream_position().unwrap_or(0),
        };
        position.clamp(self.bytes.start, self.bytes.end) - self.bytes.start
    }

    pub fn next(&mut self, until: u64, growing: &mut dyn FnMut(usize)) -> Result<Option<Decoded>> {
        use std::mem::take;
        self.window.consume(take(&mut self.rows.bytes), take(&mut self.rows.lines));
        self.rows.starts.clear();
        let left = self.end(until).saturating_sub(self.window.offset);
        let (until, mut is_last) = (left.min(self.window.batch_bytes() as u64) as usize, false);
        // Lines that could not be counted would give a malformed row a wrong number.
        if let Some(cause) = self.window.file.failure() {
            return Err(self.window.unreadable(cause));
        } else if until == 0 {
            return Ok(None);
        }
        loop {
            let parsed = self.parser.parse(self.window.unread(), until, is_last, &mut self.rows);
            parsed.map_err(|why| {
                Error::at(self.window.place(self.window.lines + self.rows.lines), why)
            })?;
            if self.rows.bytes > 0 {
                break;
            } else if is_last {
                return self.check_size().map(|()| None);
            }
            is_last = !self.window.grow(growing)?;
        }
        let mut faults = take(&mut self.rows.faults);
        let column = |(cells, field): (&mut Cells, &FieldRef)| match self.is_json && is_json(field)
        {
            true => Ok(Arc::new(cells.take_text(field.name(), &mut faults)) as ArrayRef),
            false => cells.take(field, &mut faults),
        };
        let columns =
            self.rows.columns.iter_mut().zip(&self.fields).map(column).collect::<Result<_>>()?;
        let (rows, lines, blank) =
            (self.rows.starts.len(), self.rows.lines, take(&mut self.rows.blank));
        Ok(Some(Decoded { columns, rows, faults, lines, blank }))
    }

    fn check_size(&self) -> Result<()> {
        let is_short = self.window.is_plain && self.window.offset < self.file_size;
        if is_short && self.window.file.size().is_ok_and(|now| now < self.file_size) {
            return Err(trimtab_io::Error::Shrunk(self.window.name.clone()).into());
        }
        Ok(())
    }

    /// The line on which a row of the last batch starts.
    pub fn line_number(&self, row: usize) -> u64 {
        let lines = self.rows.starts.get(row).map_or(0, |(_, lines)| *lines);
        self.window.line_number(self.window.lines + u64::from(lines))
    }

    /// A row of the last batch as the file has it, without its line end.
    pub fn text(&self, row: usize) -> &[u8] {
        let Range { start, end } = self.rows.starts[row].0;
        let text = &self.window.unread()[start as usize..end as usize - 1];
        text.strip_suffix(b"\r").unwrap_or(text)
    }
}
