//! Rows as the lines that other programs read and write: fields between tabs, with no quoting.
//!
//! | Escape | Stands for |
//! |---|---|
//! | `\t`, `\n`, `\r`, `\\` | A tab, a line feed, a carriage return, a backslash |
//! | `\N`, as a whole field | Null |
//! | `\j`, at a field's start | What follows is JSON, in a column whose JSON strings are shown bare |

use std::sync::{Arc, LazyLock};

use arrow_array::temporal_conversions::time64ns_to_time;
use arrow_array::timezone::Tz;
use arrow_array::types::Date32Type;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_cast::parse::{Parser, string_to_datetime, string_to_time_nanoseconds};
use arrow_schema::{Field, SchemaRef};

use crate::cells::{Cells, Faults};
use crate::conform::batch_of;
use crate::error::{excerpt, listed};
use crate::render::{json_string, quote_json};
use crate::types::{Likely, UTC};
use crate::{Error, Result, is_json, to_json, to_text};

/// The field that stands for null.
pub const NULL: &[u8] = b"\\N";
const JSON: &[u8] = b"\\j";

/// Whether a column's values are numbers, or for JSON, whether its first ones were.
pub fn holds_numbers(field: &Field) -> bool {
    field.data_type().is_numeric() || Likely::of(field) == Some(Likely::Numbers)
}

/// Whether a column is of JSON whose first values were all strings.
pub fn holds_json_strings(field: &Field) -> bool {
    Likely::of(field) == Some(Likely::Strings)
}

/// Appends bytes that compare as the values of fields do: null, then text, then other JSON.
/// The first only tells those apart.
pub fn sortable_text(field: &[u8], out: &mut Vec<u8>) {
    out.push(if field == NULL { 1 } else { 2 + u8::from(field.starts_with(JSON)) });
    unescape(field, out);
}

/// Text that compares as times do, for a date or timestamp in ISO 8601, or a time of day.
/// A timestamp with no zone counts as UTC.
pub fn sortable_time(field: &str) -> Option<String> {
    static ZONE: LazyLock<Tz> = LazyLock::new(|| UTC.parse().expect("it is an offset"));
    if let [_, _, _, _, b'-', _, _, b'-', _, _] = field.as_bytes()
        && Date32Type::parse(field).is_some()
    {
        return Some([field, "T00:00:00"].concat());
    } else if let Ok(instant) = string_to_datetime(&*ZONE, field) {
        let text = format!("{:?}", instant.naive_utc());
        // A zone can carry 9999-12-31 into the year `+10000`, and 0000-01-01 into `-0001`. A minus
        // sorts before the digits as it should, but so does a plus.
        return Some(if text.starts_with('+') { text.replace('+', ">") } else { text });
    }
    Some(format!("{:?}", time64ns_to_time(string_to_time_nanoseconds(field).ok()?)?))
}

/// The bytes of all cells, one after another.
pub(crate) fn all_bytes(text: &StringArray) -> &[u8] {
    let offsets = text.value_offsets();
    &text.value_data()[offsets[0] as usize..offsets[text.len()] as usize]
}

/// Appends `text` with its escapes.
pub fn escape(text: &[u8], out: &mut Vec<u8>) {
    for piece in text.split_inclusive(|byte| matches!(byte, b'\t' | b'\n' | b'\r' | b'\\')) {
        let (plain, escape): (_, &[u8]) = match piece {
            [plain @ .., b'\t'] => (plain, b"\\t"),
            [plain @ .., b'\n'] => (plain, b"\\n"),
            [plain @ .., b'\r'] => (plain, b"\\r"),
            [plain @ .., b'\\'] => (plain, b"\\\\"),
            plain => (plain, b""),
        };
        out.extend_from_slice(plain);
        out.extend_from_slice(escape);
    }
}

/// Appends what a field stands for. A backslash that begins no escape stands for itself.
fn unescape(mut field: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', field) {
        out.extend_from_slice(&field[..at]);
        let (byte, length) = match field.get(at + 1) {
            Some(b't') => (b'\t', 2),
            Some(b'n') => (b'\n', 2),
            Some(b'r') => (b'\r', 2),
            Some(b'\\') => (b'\\', 2),
            _ => (b'\\', 1),
        };
        out.push(byte);
        field = &field[at + length..];
    }
    out.extend_from_slice(field);
}

/// One column of a batch, ready to be written as fields.
pub struct Fields {
    text: StringArray,
    style: Style,
}

enum Style {
    Verbatim,
    Escaped,
    /// JSON with bare strings, none of which has an escape.
    PlainStrings,
    Json {
        has_bare_strings: bool,
    },
}

impl Fields {
    /// Renders each of its columns.
    pub fn of_batch(batch: &RecordBatch) -> Result<Vec<Fields>> {
        let columns = batch.columns().iter().zip(batch.schema_ref().fields());
        columns.map(|(array, field)| Fields::new(array, field)).collect()
    }

    /// Renders the column.
    pub fn new(array: &ArrayRef, field: &Field) -> Result<Fields> {
        if is_json(field) {
            let has_bare_strings = Likely::of(field) == Some(Likely::Strings);
            let text = to_json(array, field)?;
            let is_plain = has_bare_strings && memchr::memchr(b'\\', all_bytes(&text)).is_none();
            let style =
                if is_plain { Style::PlainStrings } else { Style::Json { has_bare_strings } };
            return Ok(Fields { text, style });
        }
        let text = to_text(array, field)?;
        let bytes = all_bytes(&text);
        let special = memchr::memchr3(b'\t', b'\n', b'\r', bytes).or(memchr::memchr(b'\\', bytes));
        Ok(Fields { text, style: if special.is_some() { Style::Escaped } else { Style::Verbatim } })
    }

    /// A row's field, which is put in `buffer` unless it can be borrowed.
    #[inline(always)]
    pub fn get<'a>(&'a self, row: usize, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        match (&self.style, self.text.value(row).as_bytes()) {
            _ if self.text.is_null(row) => return NULL,
            (Style::Verbatim, cell) | (Style::PlainStrings, [b'"', cell @ .., b'"']) => {
                return cell;
            }
            _ => {}
        }
        buffer.clear();
        self.write(row, buffer);
        buffer
    }

    /// Appends a row's field.
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        let cell = self.text.value(row);
        match self.style {
            _ if self.text.is_null(row) => out.extend_from_slice(NULL),
            Style::Verbatim => out.extend_from_slice(cell.as_bytes()),
            Style::Escaped => escape(cell.as_bytes(), out),
            Style::PlainStrings => write_json(cell, true, out),
            Style::Json { has_bare_strings } => write_json(cell, has_bare_strings, out),
        }
    }
}

/// `"7"` and `7` never give the same field, and all spellings of one string do.
fn write_json(json: &str, has_bare_strings: bool, out: &mut Vec<u8>) {
    match json_string(json) {
        Some(std::borrow::Cow::Borrowed(text)) if has_bare_strings => out.extend(text.as_bytes()),
        Some(text) if has_bare_strings => escape(text.as_bytes(), out),
        Some(text) => {
            let mut quoted = Vec::new();
            quote_json(&text, &mut quoted);
            escape(&quoted, out);
        }
        None => {
            out.extend_from_slice(if has_bare_strings { JSON } else { b"" });
            escape(json.as_bytes(), out);
        }
    }
}

/// Appends a line for each row, with its newline.
pub fn write(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    let columns = Fields::of_batch(batch)?;
    for row in 0..batch.num_rows() {
        for column in &columns {
            column.write(row, out);
            out.push(b'\t');
        }
        out.truncate(out.len() - columns.len().min(1));
        out.push(b'\n');
    }
    Ok(())
}

/// The rows of whole lines. Unless `is_escaped`, a backslash is a character like any other.
pub fn read(block: &[u8], schema: &SchemaRef, is_escaped: bool) -> Result<RecordBatch> {
    let fields = schema.fields();
    let mut columns: Vec<_> = fields.iter().map(|_| Cells::default()).collect();
    let are_bare: Vec<_> =
        fields.iter().map(|field| Likely::of(field) == Some(Likely::Strings)).collect();
    let (mut start, mut rows, mut text) = (0, 0, Vec::new());
    for end in memchr::memchr_iter(b'\n', block) {
        let line = &block[std::mem::replace(&mut start, end + 1)..end];
        let cells = || line.split(|&byte| byte == b'\t');
        if cells().count() != columns.len().max(1) {
            let (line, count) = (excerpt(line), cells().count());
            let names = listed(fields.iter().map(|field| field.name()));
            return Err(Error::Row(
                rows,
                format!("{line} has {count} fields, for the columns {names}"),
            ));
        }
        for ((cell, column), &is_bare) in cells().zip(&mut columns).zip(&are_bare) {
            match cell.strip_prefix(JSON) {
                _ if !is_escaped => column.bytes.extend_from_slice(cell),
                _ if cell == NULL => {
                    column.push_null();
                    continue;
                }
                Some(json) if is_bare => unescape(json, &mut column.bytes),
                None if is_bare => {
                    text.clear();
                    unescape(cell, &mut text);
                    quote_json(&String::from_utf8_lossy(&text), &mut column.bytes);
                }
                _ => unescape(cell, &mut column.bytes),
            }
            column.end();
        }
        rows += 1;
    }
    let mut faults = Faults::default();
    let take = |(cells, field): (&mut Cells, &Arc<Field>)| cells.take(field, &mut faults);
    let columns = columns.iter_mut().zip(fields).map(take).collect::<Result<_>>()?;
    faults.check()?;
    batch_of(schema, columns, rows)
}
