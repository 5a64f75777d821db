//! Columns of any type as text, or as JSON. A null stays null.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, StringArray};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, Field};

use crate::cells::{Cells, Faults};
use crate::types::UTC;
use crate::{Error, Result, digits, is_json};

/// A cast that fails where it would otherwise give a null.
pub fn strict_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// What a JSON string holds, or `None` for other JSON, or for half of a surrogate pair.
#[inline]
pub(crate) fn json_string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.bytes().any(|byte| byte == b'\\') {
        serde_json::from_str(json).ok()
    } else {
        Some(inner.into())
    }
}

/// Builds text from what `write` appends for each row that is not null.
pub(crate) fn build(
    array: &dyn Array,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) -> Result<StringArray> {
    let (mut cells, nulls) = (Cells::with_capacity(array.len()), array.logical_nulls());
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            cells.push_null();
            continue;
        }
        write(row, &mut cells.bytes);
        if i32::try_from(cells.bytes.len()).is_err() {
            return Err(Error::Batch("a column of one batch is more than 2 GiB of text".into()));
        }
        cells.end();
    }
    Ok(cells.into_text("", &mut Faults::default()))
}

/// Each value as CSV shows it: times in ISO 8601, bytes in hexadecimal, and lists, structs and
/// maps as JSON. A JSON string loses its quotes.
pub fn to_text(array: &ArrayRef, field: &Field) -> Result<StringArray> {
    match array.data_type() {
        DataType::Dictionary(_, values) => to_text(&cast(array, values)?, field),
        _ if is_json(field) => {
            let json = to_json(array, field)?;
            build(&json, |row, out| {
                let json = json.value(row);
                out.extend(json_string(json).unwrap_or(json.into()).as_bytes());
            })
        }
        DataType::Timestamp(unit, Some(zone)) if !zone.starts_with(['+', '-']) => {
            to_text(&cast(array, &DataType::Timestamp(*unit, Some(UTC.into())))?, field)
        }
        DataType::Int32 => spelled::<Int32Type>(array, digits::integer),
        DataType::Int64 => spelled::<Int64Type>(array, digits::integer),
        &DataType::Decimal128(_, scale @ 0..) => spelled::<Decimal128Type>(array, |units, out| {
            digits::decimal(units, scale as usize, out)
        }),
        DataType::Date32
            if let days = array.as_primitive::<Date32Type>().values()
                && days.iter().all(|day| digits::PLAIN_DAYS.contains(day)) =>
        {
            spelled::<Date32Type>(array, digits::date)
        }
        DataType::Union(..) => displayed(array),
        nested if nested.is_nested() => to_json(array, field),
        bytes if is_binary(bytes) => displayed(array),
        _ => Ok(strict_cast(array, &DataType::Utf8)?.as_string().clone()),
    }
}

fn spelled<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    spell: impl Fn(T::Native, &mut Vec<u8>),
) -> Result<StringArray> {
    let values = array.as_primitive::<T>().values();
    build(array, |row, out| spell(values[row], out))
}

pub(crate) fn is_binary(data_type: &DataType) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
    matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

fn displayed(array: &ArrayRef) -> Result<StringArray> {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::default())?;
    build(array, |row, out| out.extend(formatter.value(row).to_string().as_bytes()))
}

pub(crate) fn quote_json(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to a vector cannot fail");
}

/// Each value as JSON text. What JSON has no type for is a string: see [`to_text`]. That includes
/// `"NaN"` and `"inf"`.
pub fn to_json(array: &ArrayRef, field: &Field) -> Result<StringArray> {
    match array.data_type() {
        DataType::Dictionary(_, values) => to_json(&cast(array, values)?, field),
        _ if is_json(field) => Ok(strict_cast(array, &DataType::Utf8)?.as_string().clone()),
        DataType::Struct(fields) => {
            let object = JsonObjects::new(fields, array.as_struct().columns())?;
            build(array, |row, out| object.write(row, out))
        }
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let (used, members) = members(list.value_offsets());
            let items = to_json(&list.values().slice(used.start, used.len()), item)?;
            build(array, |row, out| {
                enclose(b"[]", members(row), out, |index, out| or_null(&items, index, out));
            })
        }
        DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => {
            to_json(&strict_cast(array, &DataType::List(item.clone()))?, field)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (used, members) = members(map.value_offsets());
            let entries = map.entries().slice(used.start, used.len());
            let keys = to_text(entries.column(0), &entries.fields()[0])?;
            let values = to_json(entries.column(1), &entries.fields()[1])?;
            build(array, |row, out| {
                enclose(b"{}", members(row), out, |index, out| {
                    quote_json(keys.value(index), out);
                    out.push(b':');
                    or_null(&values, index, out);
                });
            })
        }
        other => {
            let (text, is_bare) =
                (to_text(array, field)?, other.is_numeric() || other == &DataType::Boolean);
            build(&text, |row, out| match text.value(row) {
                cell if is_bare && !matches!(cell, "NaN" | "inf" | "-inf") => {
                    out.extend(cell.as_bytes())
                }
                cell => quote_json(cell, out),
            })
        }
    }
}

/// The members that a list's rows use, and each row's among those.
fn members(offsets: &[i32]) -> (Range<usize>, impl Fn(usize) -> Range<usize>) {
    let at = |index: usize| offsets[index] as usize;
    (at(0)..at(offsets.len() - 1), move |row| at(row) - at(0)..at(row + 1) - at(0))
}

fn enclose(
    [open, close]: &[u8; 2],
    members: Range<usize>,
    out: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(*open);
    for index in members.clone() {
        if index > members.start {
            out.push(b',');
        }
        write(index, out);
    }
    out.push(*close);
}

pub(crate) fn or_null(json: &StringArray, row: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(if json.is_null(row) { b"null" } else { json.value(row).as_bytes() });
}

/// Columns as an object for each row.
pub(crate) struct JsonObjects(Vec<(Vec<u8>, StringArray)>);

impl JsonObjects {
    pub fn new(fields: &arrow_schema::Fields, columns: &[ArrayRef]) -> Result<JsonObjects> {
        let member = |(field, column): (&arrow_schema::FieldRef, _)| {
            let mut key = Vec::new();
            quote_json(field.name(), &mut key);
            key.push(b':');
            Ok((key, to_json(column, field)?))
        };
        fields.iter().zip(columns).map(member).collect::<Result<_>>().map(JsonObjects)
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        enclose(b"{}", 0..self.0.len(), out, |index, out| {
            out.extend_from_slice(&self.0[index].0);
            or_null(&self.0[index].1, row, out);
        });
    }
}
