//! Text into typed columns. Every format gathers text first, so all parse alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array, StringArray, new_null_array};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, TimeUnit};
use serde::de::IgnoredAny;

use crate::conform::plain;
use crate::error::excerpt;
use crate::nested::from_json;
use crate::render::{is_binary, strict_cast};
use crate::types::UTC;
use crate::{Result, is_json};

/// The first thing wrong with each bad row of a batch.
#[derive(Default)]
pub(crate) struct Faults(pub BTreeMap<usize, String>);

impl Faults {
    #[cold]
    pub fn add(&mut self, row: usize, why: String) {
        self.0.entry(row).or_insert(why);
    }

    /// Fails with the first, if there is one.
    pub fn check(mut self) -> Result<()> {
        self.0.pop_first().map_or(Ok(()), |(row, why)| Err(crate::Error::Row(row, why)))
    }
}

/// A column of text being gathered. It stays under 2 GiB, since a row is at most half of that.
pub(crate) struct Cells {
    /// A cell's bytes are appended here, and then [`Cells::end`] is called.
    pub bytes: Vec<u8>,
    ends: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl Default for Cells {
    fn default() -> Cells {
        Cells { bytes: Vec::new(), ends: vec![0], nulls: NullBufferBuilder::new(0) }
    }
}

impl Cells {
    /// With room for that many short cells.
    pub fn with_capacity(cells: usize) -> Cells {
        let mut room = Cells::default();
        room.bytes.reserve(12 * cells);
        room.ends.reserve(cells);
        room
    }

    #[inline(always)]
    pub fn end(&mut self) {
        self.ends.push(self.bytes.len() as i32);
        self.nulls.append_non_null();
    }

    #[inline(always)]
    pub fn push(&mut self, cell: &[u8]) {
        self.bytes.extend_from_slice(cell);
        self.end();
    }

    pub fn push_null(&mut self) {
        self.ends.push(self.bytes.len() as i32);
        self.nulls.append_null();
    }

    /// Takes the cells so far. One that is not UTF-8 is a fault.
    pub fn take_text(&mut self, name: &str, faults: &mut Faults) -> StringArray {
        let taken = std::mem::take(self);
        self.bytes.reserve(taken.bytes.len().min(1 << 20));
        self.ends.reserve(taken.ends.len());
        taken.into_text(name, faults)
    }

    /// Like [`Cells::take_text`], when no more will come.
    pub fn into_text(self, name: &str, faults: &mut Faults) -> StringArray {
        let Cells { bytes, ends, mut nulls } = self;
        let cells = BinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), nulls.finish());
        as_text(&cells, name, faults)
    }

    /// Takes the cells so far, as the field's type.
    pub fn take(&mut self, field: &Field, faults: &mut Faults) -> Result<ArrayRef> {
        parse(self.take_text(field.name(), faults), field, faults)
    }
}

pub(crate) fn as_text(cells: &BinaryArray, name: &str, faults: &mut Faults) -> StringArray {
    StringArray::try_from_binary(cells.clone()).unwrap_or_else(|_| {
        let mut text = |row, cell| {
            let why = || {
                let remedy = "name the file's encoding, such as --encoding windows-1252";
                format!("column {name:?} is {}, which is not UTF-8; {remedy}", excerpt(cell))
            };
            str::from_utf8(cell).map_err(|_| faults.add(row, why())).ok()
        };
        cells.iter().enumerate().map(|(row, cell)| text(row, cell?)).collect()
    })
}

/// Reads text as a field's type, as if it were a column of CSV. The first bad value is an error.
pub fn from_text(text: StringArray, field: &Field) -> Result<ArrayRef> {
    let mut faults = Faults::default();
    let parsed = parse(text, field, &mut faults)?;
    faults.check().map(|()| parsed)
}

/// Reads text as a field's type, and never rounds it to fit, unless that type is a float.
/// A blank cell is null, except in text.
pub(crate) fn parse(text: StringArray, field: &Field, faults: &mut Faults) -> Result<ArrayRef> {
    let data_type = field.data_type();
    match plain(data_type) {
        DataType::Utf8 if !is_json(field) => return strict_cast(&text, data_type),
        bytes if is_binary(&bytes) => {
            return strict_cast(&from_hex(&text, field, faults), data_type);
        }
        nested if nested.is_nested() => return from_json(text.iter().collect(), field, faults),
        _ => {}
    }
    let text = trimmed(text);
    let parsed = match data_type {
        DataType::Utf8 => Arc::new(text.clone()),
        DataType::Null => new_null_array(data_type, text.len()),
        DataType::Timestamp(unit, Some(_)) => {
            cast(&cast(&text, &DataType::Timestamp(*unit, Some(UTC.into())))?, data_type)?
        }
        DataType::Duration(unit) => {
            let counts: Int64Array = text.iter().map(|cell| duration(cell?, *unit)).collect();
            cast(&counts, data_type)?
        }
        integer if integer.is_integer() => integers(&text, integer)?,
        _ => cast(&text, data_type)?,
    };
    let nulls = parsed.logical_nulls();
    let is_unchecked = data_type.is_integer() || data_type.is_floating();
    if is_unchecked && parsed.null_count() == text.null_count() {
        return Ok(parsed);
    }
    for (row, cell) in text.iter().enumerate() {
        let Some(cell) = cell else { continue };
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) || !is_exact(cell, data_type) {
            let (name, cell, wanted) = (field.name(), excerpt(cell), describe(data_type));
            faults.add(row, format!("column {name:?} is {cell}, which is not {wanted}"));
        }
    }
    Ok(parsed)
}

/// pandas writes `12.0` in a column of integers that has a gap. `12.000` may be twelve thousand.
fn integers(text: &StringArray, data_type: &DataType) -> Result<ArrayRef> {
    let parsed = cast(text, data_type)?;
    if parsed.null_count() == text.null_count() {
        return Ok(parsed);
    }
    let whole = text.iter().map(|cell| cell.map(|cell| cell.strip_suffix(".0").unwrap_or(cell)));
    Ok(cast(&whole.collect::<StringArray>(), data_type)?)
}

fn from_hex(text: &StringArray, field: &Field, faults: &mut Faults) -> BinaryArray {
    let mut bytes = |row, cell: &str| {
        let byte = |at| u8::from_str_radix(cell.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..cell.len()).step_by(2).map(byte).collect();
        if bytes.is_none() {
            faults.add(
                row,
                format!("column {:?} is {}, which is not hexadecimal", field.name(), excerpt(cell)),
            );
        }
        bytes
    };
    text.iter().enumerate().map(|(row, cell)| bytes(row, cell?)).collect()
}

fn digits_after_point(unit: TimeUnit) -> usize {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// Arrow writes durations such as `-PT1.5S`, but does not read them.
fn duration(cell: &str, unit: TimeUnit) -> Option<i64> {
    let (sign, length) = cell.split_once('P')?;
    let seconds = if length == "0D" { "0" } else { length.strip_prefix('T')?.strip_suffix('S')? };
    let ((whole, fraction), digits) =
        (seconds.split_once('.').unwrap_or((seconds, "")), digits_after_point(unit));
    format!("{sign}{whole}{fraction:0<digits$}").parse().ok().filter(|_| fraction.len() <= digits)
}

fn trimmed(text: StringArray) -> StringArray {
    let is_trim = |cell: &str| !cell.is_empty() && cell.trim_ascii().len() == cell.len();
    if text.iter().flatten().all(is_trim) {
        return text;
    }
    text.iter().map(|cell| Some(cell?.trim_ascii()).filter(|cell| !cell.is_empty())).collect()
}

/// Whether nothing of a cell that Arrow accepts is lost.
fn is_exact(cell: &str, data_type: &DataType) -> bool {
    let decimals = |cell: &str| {
        let fraction = cell.split_once('.').map_or("", |(_, fraction)| fraction);
        let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
        fraction[..digits].trim_end_matches('0').len() as i64
    };
    let time = cell.get(11..).unwrap_or_default();
    match data_type {
        DataType::Utf8 => serde_json::from_str::<IgnoredAny>(cell).is_ok(),
        DataType::Date32 => {
            time.bytes().all(|byte| b"0:.".contains(&byte)) || cell.starts_with(['+', '-'])
        }
        DataType::Timestamp(unit, zone) => {
            let has_zone = time.bytes().any(|byte| !b"0123456789:.".contains(&byte));
            decimals(cell) <= digits_after_point(*unit) as i64 && (zone.is_some() || !has_zone)
        }
        DataType::Decimal128(_, scale) => {
            let power = cell.split_once(['e', 'E']).and_then(|(_, power)| power.parse().ok());
            decimals(cell) <= i64::from(*scale).saturating_add(power.unwrap_or(0))
        }
        _ => true,
    }
}

fn describe(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 => "JSON".into(),
        DataType::Int64 => "an integer of 64 bits".into(),
        DataType::Float64 => "a number, such as 1234.5".into(),
        DataType::Boolean => "true or false".into(),
        DataType::Date32 => "a date, such as 2027-01-31".into(),
        DataType::Timestamp(TimeUnit::Microsecond, None) => {
            "a timestamp such as 2027-01-31 08:00:00.123456; timestamptz takes one with a zone"
                .into()
        }
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
            "a timestamp such as 2027-01-31T08:00:00.123456+01:00".into()
        }
        DataType::Decimal128(precision, scale) => {
            format!("a decimal of at most {precision} digits, {scale} of them after the point")
        }
        other => format!("of type {other}"),
    }
}

/// Reads any column as a declared type, by way of its text.
pub(crate) fn retype(
    array: &ArrayRef,
    from: &Field,
    to: &Field,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    if is_json(to) {
        return Ok(Arc::new(crate::to_json(array, from)?));
    } else if array.data_type() == to.data_type() && !is_json(from) {
        return Ok(array.clone());
    }
    let text = match array.as_binary_opt() {
        Some(bytes) => as_text(bytes, to.name(), faults),
        None => crate::to_text(array, from)?,
    };
    parse(text, to, faults)
}
