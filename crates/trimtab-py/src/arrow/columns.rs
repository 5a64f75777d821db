//! From Arrow's columns to packed values.

use trimtab::BStr;
use trimtab::rows::arrow_array::cast::AsArray;
use trimtab::rows::arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, StringArray, types};
use trimtab::rows::arrow_buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use trimtab::rows::arrow_schema::{DataType, Field, TimeUnit};
use trimtab::rows::formats::{is_json, strict_cast, to_text};

use crate::python::Failure;
use crate::values::{Cell, json};

/// A column, cast to one of a few types.
pub struct Column {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Int(ScalarBuffer<i64>),
    Unsigned(ScalarBuffer<u64>),
    Float(ScalarBuffer<f64>),
    Bool(BooleanArray),
    Text(StringArray),
    Json(StringArray),
    Decimal(StringArray),
    Bytes(BinaryArray),
    Date(ScalarBuffer<i32>),
    /// Counts of a unit, that unit in nanoseconds, and what they mean.
    Nanos(ScalarBuffer<i64>, i128, fn(i128) -> Cell<'static>),
    List(OffsetBuffer<i32>, Box<Column>),
    Map(OffsetBuffer<i32>, Box<[Column; 2]>),
    Struct(Vec<(String, Column)>),
}

impl Column {
    pub fn new(array: &ArrayRef, field: &Field) -> Result<Column, Failure> {
        let unreadable = || {
            Failure::of_record(format!(
                "column {:?} is {}, which Python cannot be given",
                field.name(),
                array.data_type()
            ))
        };
        let cast = |to| strict_cast(array, &to).map_err(|_| unreadable());
        let text = || cast(DataType::Utf8).map(|array| array.as_string().clone());
        let integers = || {
            cast(DataType::Int64)
                .map(|array| array.as_primitive::<types::Int64Type>().values().clone())
        };
        let nanos = |unit: &TimeUnit, cell| {
            integers().map(|counts| Values::Nanos(counts, 1000i128.pow(3 - *unit as u32), cell))
        };
        let values = match array.data_type() {
            DataType::Dictionary(_, values) => {
                return Column::new(&cast((**values).clone())?, field);
            }
            _ if is_json(field) => Values::Json(text()?),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Null => {
                Values::Text(text()?)
            }
            DataType::UInt64 => {
                Values::Unsigned(array.as_primitive::<types::UInt64Type>().values().clone())
            }
            integer if integer.is_integer() => Values::Int(integers()?),
            float if float.is_floating() => Values::Float(
                cast(DataType::Float64)?.as_primitive::<types::Float64Type>().values().clone(),
            ),
            decimal if decimal.is_numeric() => {
                Values::Decimal(to_text(array, field).map_err(|_| unreadable())?)
            }
            DataType::Boolean => Values::Bool(array.as_boolean().clone()),
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => {
                Values::Bytes(cast(DataType::Binary)?.as_binary().clone())
            }
            DataType::Date32 | DataType::Date64 => Values::Date(
                cast(DataType::Date32)?.as_primitive::<types::Date32Type>().values().clone(),
            ),
            DataType::Timestamp(unit, None) => nanos(unit, |nanos| Cell::Instant(nanos, false))?,
            DataType::Timestamp(unit, Some(_)) => nanos(unit, |nanos| Cell::Instant(nanos, true))?,
            DataType::Duration(unit) => nanos(unit, Cell::Duration)?,
            DataType::Time32(unit) | DataType::Time64(unit) => {
                nanos(unit, |nanos| Cell::Time(nanos as i64))?
            }
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                let list = cast(DataType::List(item.clone()))?;
                let list = list.as_list::<i32>();
                Values::List(list.offsets().clone(), Column::new(list.values(), item)?.into())
            }
            DataType::Map(..) => {
                let (map, entries) = (array.as_map(), array.as_map().entries());
                let [keys, values] =
                    [0, 1].map(|at| Column::new(entries.column(at), &entries.fields()[at]));
                Values::Map(map.offsets().clone(), [keys?, values?].into())
            }
            DataType::Struct(fields) => {
                let named = |(field, array): (&std::sync::Arc<Field>, _)| {
                    Ok((field.name().clone(), Column::new(array, field)?))
                };
                Values::Struct(
                    fields
                        .iter()
                        .zip(array.as_struct().columns())
                        .map(named)
                        .collect::<Result<_, Failure>>()?,
                )
            }
            _ => return Err(unreadable()),
        };
        Ok(Column { nulls: array.logical_nulls(), values })
    }

    /// A column whose rows are dicts.
    pub fn of_fields(fields: Vec<(String, Column)>) -> Column {
        Column { nulls: None, values: Values::Struct(fields) }
    }

    #[inline(always)]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The value, if it is text.
    #[inline(always)]
    pub fn text(&self, row: usize) -> Option<&[u8]> {
        match &self.values {
            Values::Text(text) if !self.is_null(row) => Some(text.value(row).as_bytes()),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), Failure> {
        match &self.values {
            _ if self.is_null(row) => Cell::None.write(out),
            Values::Int(integers) => Cell::Int(integers[row]).write(out),
            Values::Float(floats) => Cell::Float(floats[row]).write(out),
            Values::Text(text) => Cell::text(text.value(row)).write(out),
            _ => return self.write_less_usual(row, out),
        }
        Ok(())
    }

    fn write_less_usual(&self, row: usize, out: &mut Vec<u8>) -> Result<(), Failure> {
        let members = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        let last = match &self.values {
            Values::Int(_) | Values::Float(_) | Values::Text(_) => return self.write(row, out),
            Values::Json(text) => return json::read(text.value(row).as_bytes(), out),
            Values::Unsigned(integers) => {
                let magnitude = integers[row].to_be_bytes();
                integers[row]
                    .try_into()
                    .map_or(Cell::BigInt(false, BStr::new(&magnitude)), Cell::Int)
                    .write(out);
                return Ok(());
            }
            Values::Bool(truths) => Cell::Bool(truths.value(row)),
            Values::Decimal(digits) => Cell::Decimal(digits.value(row)),
            Values::Bytes(bytes) => Cell::Bytes(BStr::new(bytes.value(row))),
            Values::Date(days) => Cell::Date(days[row]),
            Values::Nanos(counts, unit, cell) => cell(i128::from(counts[row]) * unit),
            Values::List(offsets, items) => {
                Cell::List.write(out);
                members(offsets).try_for_each(|item| items.write(item, out))?;
                Cell::End
            }
            Values::Map(offsets, entries) => {
                Cell::Dict.write(out);
                members(offsets).try_for_each(|entry| {
                    entries.iter().try_for_each(|half| half.write(entry, out))
                })?;
                Cell::End
            }
            Values::Struct(fields) => {
                Cell::Dict.write(out);
                for (name, column) in fields {
                    Cell::text(name).write(out);
                    column.write(row, out)?;
                }
                Cell::End
            }
        };
        last.write(out);
        Ok(())
    }
}
