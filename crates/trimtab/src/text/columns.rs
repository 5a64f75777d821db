//! Columns of tab-separated lines, as keys.

use std::str::FromStr;

use trimtab_shuffle::key::invert;

use super::number;
use super::scan::{missing_column, split_fields};
use crate::error::excerpt;
use crate::{Error, Key, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Text,
    Integer,
    Number,
    #[cfg(feature = "formats")]
    Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Column {
    /// From 0. `None` is the whole line.
    index: Option<usize>,
    /// `None` is text, unless [`Columns::numeric`] says otherwise.
    kind: Option<Kind>,
    descending: bool,
    /// Whether fields have the escapes of [`crate::rows::Rows::into_text`].
    is_escaped: bool,
}

/// Tab-separated columns, each with a type and a direction: `1,3:int:desc`.
///
/// Columns count from 1. The types are `text` (the default; by bytes), `int`, `float` and `time`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Columns(Vec<Column>);

impl FromStr for Columns {
    type Err = String;

    fn from_str(list: &str) -> std::result::Result<Columns, String> {
        let column = |spec: &str| {
            let mut words = spec.trim().split(':');
            let number = words.next().and_then(|number| number.parse::<usize>().ok());
            let index = number.and_then(|number| number.checked_sub(1));
            let mut column = Column::at(index);
            index.ok_or(format!("{spec:?} does not start with a column number; the first is 1"))?;
            for word in words {
                match word {
                    "text" | "str" => column.kind = Some(Kind::Text),
                    "int" => column.kind = Some(Kind::Integer),
                    "float" | "num" => column.kind = Some(Kind::Number),
                    #[cfg(feature = "formats")]
                    "time" | "date" | "timestamp" => column.kind = Some(Kind::Time),
                    "asc" | "desc" => column.descending = word == "desc",
                    _ => {
                        return Err(format!("{word:?} is not text, int, float, time, asc or desc"));
                    }
                }
            }
            Ok(column)
        };
        list.split(',').map(column).collect::<std::result::Result<_, _>>().map(Columns)
    }
}

impl Columns {
    /// Everything before the first tab.
    pub fn first() -> Columns {
        Columns(vec![Column::at(Some(0))])
    }

    /// The whole line as one column of text.
    pub fn whole_line() -> Columns {
        Columns(vec![Column::at(None)])
    }

    /// Makes numbers of the columns that have no type.
    #[must_use]
    pub fn numeric(mut self) -> Columns {
        self.0.iter_mut().for_each(|column| column.kind = column.kind.or(Some(Kind::Number)));
        self
    }

    /// Turns every column's direction round.
    #[must_use]
    pub fn reversed(mut self) -> Columns {
        self.0.iter_mut().for_each(|column| column.descending ^= true);
        self
    }

    /// Compares what the fields of [`crate::rows::Rows::into_text`] stand for, with null first.
    #[cfg(feature = "formats")]
    #[must_use]
    pub fn escaped(mut self) -> Columns {
        self.0.iter_mut().for_each(|column| column.is_escaped = true);
        self
    }

    /// Whether every column is ascending text.
    pub fn is_plain(&self) -> bool {
        self.0.iter().all(|column| column.is_text() && !column.descending)
    }

    /// The same types and directions, for lines that begin with these columns.
    pub(super) fn at_line_start(&self) -> Columns {
        let moved = |(index, column): (usize, &Column)| Column { index: Some(index), ..*column };
        Columns(self.0.iter().enumerate().map(moved).collect())
    }

    /// Whether the encoding is simply the column's text.
    pub(super) fn is_bare(&self) -> bool {
        self.is_plain() && self.0.len() == 1
    }

    /// Whether the key is just the start of the line, which then need not be stored twice.
    pub(super) fn is_line_start(&self) -> bool {
        self.is_plain() && matches!(self.0[..], [Column { index: None | Some(0), .. }])
    }

    /// Whether a blank line lacks one of the columns.
    pub(super) fn needs_a_tab(&self) -> bool {
        self.0.iter().any(|column| column.index > Some(0))
    }

    /// How many of a line's first columns hold them all.
    #[cfg(feature = "formats")]
    pub(crate) fn width(&self) -> usize {
        self.0.iter().map(|column| column.index.map_or(usize::MAX, |at| at + 1)).max().unwrap_or(0)
    }

    /// Whether the column with this index matters.
    #[cfg(feature = "formats")]
    pub(crate) fn reads(&self, index: usize) -> bool {
        self.0.iter().any(|column| column.index.is_none_or(|own| own == index))
    }

    /// Quotes an encoded key for people.
    pub(crate) fn show(&self, mut key: &[u8]) -> String {
        if self.is_bare() {
            return excerpt(key);
        }
        let mut fields = Vec::new();
        for column in &self.0 {
            let mut upright = key.to_vec();
            if column.descending {
                invert(&mut upright);
            }
            let mut rest = &upright[..];
            fields.extend(match column.kind {
                Some(Kind::Integer | Kind::Number) => number::decode(&mut rest).map(Into::into),
                None | Some(Kind::Text) if column.is_escaped => {
                    <[u8]>::decode(&mut rest).and_then(|text| Some(text.get(1..)?.into()))
                }
                _ => <[u8]>::decode(&mut rest),
            });
            key = &key[key.len() - rest.len()..];
        }
        excerpt(&bstr::join("\t", fields))
    }

    /// The columns' text, joined by tabs.
    #[inline]
    pub(super) fn text<'a>(&self, line: &'a [u8], buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        if let [only] = self.0[..] {
            return only.field(line);
        }
        buffer.clear();
        for column in &self.0 {
            buffer.extend_from_slice(column.field(line)?);
            buffer.push(b'\t');
        }
        Ok(&buffer[..buffer.len() - 1])
    }

    /// Bytes that compare as the line's columns do.
    #[inline(always)]
    pub(crate) fn encode<'a>(&self, line: &'a [u8], buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        match self.0[..] {
            [only] if only.is_text() && !only.descending => only.field(line),
            _ => {
                buffer.clear();
                self.0.iter().try_for_each(|column| column.encode(line, buffer))?;
                Ok(buffer)
            }
        }
    }
}

impl Column {
    fn at(index: Option<usize>) -> Column {
        Column { index, kind: None, descending: false, is_escaped: false }
    }

    /// Whether its bytes are compared as they are.
    #[inline(always)]
    fn is_text(self) -> bool {
        matches!(self.kind, None | Some(Kind::Text)) && !self.is_escaped
    }

    #[inline(always)]
    fn field(self, line: &[u8]) -> Result<&[u8]> {
        let Some(index) = self.index else { return Ok(line) };
        split_fields(line).nth(index).ok_or_else(|| missing_column(line, index + 1))
    }

    fn encode(self, line: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (field, start) = (self.field(line)?, out.len());
        let value = if self.is_escaped && field == b"\\N" { b"" } else { field };
        let encoded = match self.kind.unwrap_or(Kind::Text) {
            #[cfg(feature = "formats")]
            Kind::Text if self.is_escaped => {
                let mut text = Vec::with_capacity(field.len() + 1);
                trimtab_formats::lines::sortable_text(field, &mut text);
                text[..].encode(out);
                Ok(())
            }
            Kind::Text => {
                field.encode(out);
                Ok(())
            }
            Kind::Integer => number::encode(value, true, out).ok_or("an integer"),
            Kind::Number => number::encode(value, false, out).ok_or("a number"),
            #[cfg(feature = "formats")]
            Kind::Time => {
                let time = match str::from_utf8(value.trim_ascii()) {
                    Ok("") => Some(String::new()),
                    text => text.ok().and_then(trimtab_formats::lines::sortable_time),
                };
                time.map(|time| time.as_bytes().encode(out))
                    .ok_or("a time such as 2027-01-31, 2027-01-31T08:00:00+01:00 or 08:00")
            }
        };
        if let Err(wanted) = encoded {
            let (column, field) = (self.index.unwrap_or(0) + 1, excerpt(field));
            return Err(Error::Record(format!(
                "column {column} is {field}, which is not {wanted}"
            )));
        }
        if self.descending {
            invert(&mut out[start..]);
        }
        Ok(())
    }
}
