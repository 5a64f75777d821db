//! Cuts CSV into rows and fields.
//!
//! The usual parsers make the best of `"a"b` and of a quote that never closes, and so change values
//! and swallow rows unnoticed. This one says so. `boundary` relies on its exact rules:
//!
//! - A quote opens a field only as that field's first byte. Elsewhere it is text, as in `5" disk`.
//! - Within quotes, two quotes stand for one, and a single one closes them.
//! - Text after the closing quote is a flaw, and runs to the next delimiter or line break.

use trimtab_io::scan::{matches, positions};
use wide::u8x16;

use crate::Quoting;

/// How far `boundary` may have to look back for an opening quote.
pub(super) const LONGEST_QUOTED: usize = 32 << 20;

#[derive(Clone, Copy, Debug)]
pub(in crate::read) struct Dialect {
    pub delimiter: u8,
    pub quoting: Quoting,
}

/// A field's place in the text, without its quotes.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub start: usize,
    pub end: usize,
    pub has_doubled_quotes: bool,
}

impl Field {
    /// Whether it starts with a space that is not within quotes.
    #[inline(always)]
    pub fn follows_space(self, text: &[u8]) -> bool {
        self.start < self.end
            && text[self.start] == b' '
            && text[..self.start].last() != Some(&b'"')
    }

    #[inline(always)]
    pub fn append(self, text: &[u8], out: &mut Vec<u8>) {
        let mut rest = &text[self.start..self.end];
        while self.has_doubled_quotes
            && let Some(quote) = memchr::memchr(b'"', rest)
        {
            out.extend_from_slice(&rest[..=quote]);
            rest = &rest[quote + 2..];
        }
        out.extend_from_slice(rest);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    /// Past its line break.
    pub end: usize,
    pub inner_line_breaks: u64,
    pub has_text_after_quote: bool,
    pub longest_quoted: usize,
}

pub(super) struct Scanner<'a, Stops> {
    text: &'a [u8],
    /// The positions of delimiters, line feeds and quotes.
    stops: Stops,
    start: usize,
    /// Where the quotes open, if the text ended within them.
    pub open_quote: Option<usize>,
}

#[inline(always)]
pub(super) fn scanner(text: &[u8], dialect: Dialect) -> Scanner<'_, impl Iterator<Item = usize>> {
    let quote = if dialect.quoting == Quoting::Quotes { b'"' } else { b'\n' };
    let [delimiter, quote, newline] = [dialect.delimiter, quote, b'\n'].map(u8x16::splat);
    let is_stop =
        move |lane: u8x16| lane.simd_eq(delimiter) | lane.simd_eq(quote) | lane.simd_eq(newline);
    let stops = positions(
        text,
        #[inline(always)]
        move |bytes| matches(bytes, is_stop),
    );
    Scanner { text, stops, start: 0, open_quote: None }
}

impl<Stops: Iterator<Item = usize>> Scanner<'_, Stops> {
    /// The next whole row. After `None` it must not be called again.
    #[inline(always)]
    pub fn next(&mut self, fields: &mut Vec<Field>) -> Option<Row> {
        let (text, mut row, mut start) = (self.text, Row::default(), self.start);
        fields.clear();
        loop {
            let mut stop = self.stops.next()?;
            if text[stop] != b'"' {
                let is_crlf = text[stop] == b'\n' && stop > start && text[stop - 1] == b'\r';
                fields.push(Field {
                    start,
                    end: stop - usize::from(is_crlf),
                    has_doubled_quotes: false,
                });
            } else if stop == start {
                let field = self.quoted(start, &mut row)?;
                stop = self.stops.next()?;
                while text[stop] == b'"' {
                    stop = self.stops.next()?;
                }
                row.has_text_after_quote |=
                    stop != field.end + 1 && &text[field.end + 1..=stop] != b"\r\n";
                fields.push(field);
            } else {
                continue;
            }
            start = stop + 1;
            if text[stop] == b'\n' {
                (self.start, row.end) = (start, start);
                return Some(row);
            }
        }
    }

    #[inline(always)]
    fn quoted(&mut self, open: usize, row: &mut Row) -> Option<Field> {
        let mut has_doubled_quotes = false;
        while let Some(stop) = self.stops.next() {
            match self.text[stop] {
                b'"' if self.text.get(stop + 1) == Some(&b'"') => {
                    self.stops.next();
                    has_doubled_quotes = true;
                }
                b'"' => {
                    row.longest_quoted = row.longest_quoted.max(stop - open);
                    return Some(Field { start: open + 1, end: stop, has_doubled_quotes });
                }
                byte => row.inner_line_breaks += u64::from(byte == b'\n'),
            }
        }
        self.open_quote = Some(open);
        None
    }
}

/// Whether a line has nothing but delimiters and white space, as a spreadsheet's empty row has.
#[inline(always)]
pub(super) fn is_blank(line: &[u8], dialect: Dialect) -> bool {
    line.iter().all(|&byte| byte == dialect.delimiter || byte.is_ascii_whitespace())
}
