//! From packed records to Arrow's columns.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use pyo3::prelude::*;
use trimtab::rows::arrow_array::builder::StringBuilder;
use trimtab::rows::arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array,
    ListArray, MapArray, NullArray, RecordBatchOptions, StructArray, types,
};
use trimtab::rows::arrow_buffer::{NullBuffer, OffsetBuffer};
use trimtab::rows::arrow_cast::{cast, parse::parse_decimal};
use trimtab::rows::arrow_schema::{ArrowError, DataType, Field, Fields, Schema, TimeUnit};
use trimtab::rows::formats::{conform, is_json};
use trimtab::rows::{ColumnType, RecordBatch};

use crate::python::Failure;
use crate::values::{Cell, Exactness, items, json, members, pack, unpack};

/// A packed `None`.
const NONE: &[u8] = &[0];

/// What a file's columns hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Holding {
    Text,
    Json,
    /// One type each.
    Types,
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Failure {
        Failure::of_record(error.to_string())
    }
}

/// Appends a record as cells alone.
pub fn append_plain(record: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
    let mut rest = record;
    while !rest.is_empty() {
        if let Cell::Pickle(_) = Cell::take(&mut rest) {
            return Python::attach(|py| append_object(&unpack(py, record)?, out));
        }
    }
    out.extend_from_slice(record);
    Ok(())
}

pub fn append_object(record: &Bound<PyAny>, out: &mut Vec<u8>) -> Result<(), Failure> {
    pack(record, Exactness::Row, out).map(drop).map_err(|error| {
        Failure::of_record(format!("a record cannot be a row: {}", error.value(record.py())))
    })
}

/// The values of each column, in the order in which the columns first appear.
#[derive(Default)]
struct Table<'a> {
    names: Vec<String>,
    columns: Vec<Vec<&'a [u8]>>,
    numbers: HashMap<String, usize>,
    rows: usize,
}

impl<'a> Table<'a> {
    /// `guess` is where the column is if the row is like those before.
    #[inline]
    fn set(&mut self, name: &str, guess: usize, value: &'a [u8]) {
        let index = match self.names.get(guess) {
            Some(known) if known == name => guess,
            _ => *self.numbers.entry(name.into()).or_insert_with(|| {
                self.names.push(name.into());
                self.columns.push(Vec::new());
                self.names.len() - 1
            }),
        };
        self.set_at(index, value);
    }

    #[inline(always)]
    fn set_at(&mut self, index: usize, value: &'a [u8]) {
        let column = &mut self.columns[index];
        if column.len() != self.rows {
            column.resize(self.rows, NONE);
        }
        column.push(value);
    }

    fn set_items(&mut self, dict: &'a [u8]) -> Result<(), Failure> {
        for (position, (name, value)) in items(dict).enumerate() {
            match Cell::first(name) {
                Cell::Text(name) if self.names.get(position).is_some_and(|usual| name == usual) => {
                    self.set_at(position, value)
                }
                Cell::Text(name) => self.set(utf8(name)?, position, value),
                other => {
                    return Err(Failure::of_record(format!(
                        "a column's name must be a str, not {}",
                        other.type_name()
                    )));
                }
            }
        }
        Ok(())
    }

    /// A column that `stored` names gets that type, unless it is JSON in a file.
    fn finish(
        self,
        holding: Holding,
        stored: &Fields,
        are_declared: bool,
    ) -> Result<(Vec<Field>, Vec<ArrayRef>), Failure> {
        let column = |(name, mut values): (String, Vec<&[u8]>)| {
            values.resize(self.rows, NONE);
            let stored = stored.find(&name).map(|(_, field)| field);
            if holding == Holding::Json
                || (are_declared && stored.is_some_and(|field| is_json(field)))
            {
                return Ok((ColumnType::Json.field(&name), rendered(&values, Holding::Json)?));
            }
            let stored = stored.filter(|field| holding == Holding::Types && !is_json(field));
            let array = match holding {
                Holding::Types => typed(&name, &values, stored.map(|field| field.data_type()))?,
                _ => rendered(&values, holding)?,
            };
            let found = Field::new(name, array.data_type().clone(), true);
            let Some(stored) = stored.map(|field| Field::clone(field).with_nullable(true)) else {
                return Ok((found, array));
            };
            let alone = RecordBatch::try_new(Schema::new(vec![found]).into(), vec![array])?;
            let fitted = conform(&alone, &Schema::new(vec![stored.clone()]).into())
                .map_err(trimtab::Error::from)?;
            Ok((stored, fitted.column(0).clone()))
        };
        self.names.into_iter().zip(self.columns).map(column).collect()
    }
}

/// How records become rows.
pub struct Layout {
    /// All columns, in order. They name the members of a tuple or a list, or a lone scalar.
    pub names: Option<Vec<String>>,
    /// Those that the user has declared, or else those of the file that the records came from.
    pub fields: Fields,
    pub are_declared: bool,
    pub holding: Holding,
    /// A record is the value of the one column, even if it has members.
    pub is_one_cell: bool,
}

pub fn batch<'a>(
    records: impl Iterator<Item = &'a [u8]>,
    layout: &Layout,
) -> Result<RecordBatch, Failure> {
    let (mut table, mut numbered, names) = (Table::default(), Vec::new(), layout.names.as_deref());
    let stored = layout.fields.iter().map(|field| field.name()).filter(|_| names.is_none());
    names.into_iter().flatten().chain(stored).for_each(|name| table.set(name, usize::MAX, NONE));
    // Of the members of a tuple, among the table's columns.
    let (mut fields, mut places) = (Vec::new(), Vec::new());
    for record in records {
        fields.clear();
        match Cell::first(record) {
            _ if layout.is_one_cell => fields.push(record),
            Cell::Dict => table.set_items(record)?,
            Cell::Tuple | Cell::List => fields.extend(members(record)),
            _ => fields.push(record),
        }
        numbered.extend((numbered.len()..fields.len()).map(|index| format!("column{}", index + 1)));
        if let Some(names) = names
            && ((Cell::first(record) != Cell::Dict && fields.len() != names.len())
                || table.names.len() > names.len())
        {
            let record = crate::values::Packed(record);
            return Err(Failure::of_record(format!(
                "the record {:.200} does not have the columns {names:?}",
                format!("{record:?}")
            )));
        }
        for (position, (name, value)) in names.unwrap_or(&numbered).iter().zip(&fields).enumerate()
        {
            if let Some(&index) = places.get(position) {
                table.set_at(index, value);
            } else {
                table.set(name, position, value);
                places.push(table.numbers[name]);
            }
        }
        table.rows += 1;
    }
    let options = RecordBatchOptions::new().with_row_count(Some(table.rows));
    let (fields, columns) = table.finish(layout.holding, &layout.fields, layout.are_declared)?;
    Ok(RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)?)
}

fn utf8(text: &[u8]) -> Result<&str, Failure> {
    let invalid = |_| {
        Failure::of_record(format!(
            "the text {:.80} is not valid Unicode",
            format!("{:?}", trimtab::BStr::new(text))
        ))
    };
    str::from_utf8(text).map_err(invalid)
}

fn rendered(values: &[&[u8]], holding: Holding) -> Result<ArrayRef, Failure> {
    let (mut column, mut buffer) =
        (StringBuilder::with_capacity(values.len(), 8 * values.len()), Vec::new());
    for value in values {
        match (Cell::first(value), holding) {
            (Cell::None, _) => column.append_null(),
            (Cell::Text(text) | Cell::Bytes(text), Holding::Text) => {
                column.append_value(utf8(text)?)
            }
            (Cell::Tuple | Cell::List | Cell::Dict, _) | (_, Holding::Json) => {
                buffer.clear();
                json::write(value, &mut buffer)?;
                column.append_value(utf8(&buffer)?);
            }
            (Cell::Int(integer), _) => column.append_value(itoa::Buffer::new().format(integer)),
            (scalar, _) => {
                write!(column, "{scalar}").map_err(|_| {
                    Failure::of_record(format!("a {} is out of range", scalar.type_name()))
                })?;
                column.append_value("");
            }
        }
    }
    Ok(Arc::new(column.finish()))
}

/// The kind of cell that stands for both, if one type can hold them.
fn wider<'a>(one: Cell<'a>, other: Cell<'a>) -> Option<Cell<'a>> {
    use Cell::{BigInt, Decimal, Float, Int, List, Tuple};
    match (one, other) {
        (Cell::None, kind) | (kind, Cell::None) => Some(kind),
        (Int(_), kind @ (Float(_) | BigInt(..) | Decimal(_)))
        | (kind @ (Float(_) | BigInt(..) | Decimal(_)), Int(_)) => Some(kind),
        (BigInt(..), Decimal(_)) | (Decimal(_), BigInt(..)) | (List, Tuple) | (Tuple, List) => {
            Some(one)
        }
        _ => (one.type_name() == other.type_name()).then_some(one),
    }
}

/// `stored` is the type that it will be cast to, which tells a map from a struct.
fn typed(name: &str, values: &[&[u8]], stored: Option<&DataType>) -> Result<ArrayRef, Failure> {
    let cells: Vec<Cell> = values.iter().map(|value| Cell::first(value)).collect();
    let refuse = |what: String| Failure::of_record(format!("column {name:?} holds {what}"));
    let both = |one: Cell, other: Cell| {
        refuse(format!("both {} and {}", one.type_name(), other.type_name()))
    };
    let kind = cells
        .iter()
        .try_fold(Cell::None, |kind, &cell| wider(kind, cell).ok_or_else(|| both(kind, cell)))?;
    let present = || cells.iter().map(|&cell| (cell != Cell::None).then_some(cell));
    let nulls = || Some(NullBuffer::from_iter(present().map(|cell| cell.is_some())));
    macro_rules! array {
        ($array:ty, $($pattern:pat $(if $guard:expr)? => $value:expr),*) => {{
            let value = |cell| match cell {
                $($pattern $(if $guard)? => Ok($value),)*
                cell => Err(refuse(format!("{cell}, which a column of {} cannot hold exactly", kind.type_name()))),
            };
            present().map(|cell| cell.map(value).transpose()).collect::<Result<$array, Failure>>()?
        }};
    }
    Ok(match kind {
        Cell::Bool(_) => Arc::new(array!(BooleanArray, Cell::Bool(truth) => truth)),
        Cell::Int(_) => Arc::new(array!(Int64Array, Cell::Int(integer) => integer)),
        Cell::Float(_) => Arc::new(array!(
            Float64Array, Cell::Float(float) => float, Cell::Int(integer) if integer.unsigned_abs() <= 1 << 53 => integer as f64
        )),
        Cell::Text(_) => rendered(values, Holding::Text)?,
        Cell::Bytes(_) => Arc::new(array!(BinaryArray, Cell::Bytes(bytes) => &**bytes)),
        Cell::Date(_) => Arc::new(array!(Date32Array, Cell::Date(days) => days)),
        Cell::BigInt(..) | Cell::Decimal(_) => {
            let places = |cell: &Cell| match cell {
                Cell::Decimal(digits) => {
                    digits.split_once('.').map_or(0, |(_, fraction)| fraction.len())
                }
                _ => 0,
            };
            let scale = cells.iter().map(places).max().unwrap_or(0).min(39) as i8;
            let too_long = |cell| refuse(format!("{cell}, and would need over 38 digits"));
            let parse = |cell: Cell| {
                parse_decimal::<types::Decimal128Type>(&cell.to_string(), 38, scale)
                    .map_err(|_| too_long(cell.to_string()))
            };
            let decimals = present()
                .map(|cell| cell.map(parse).transpose())
                .collect::<Result<Decimal128Array, _>>()?;
            Arc::new(decimals.with_precision_and_scale(38, scale)?)
        }
        Cell::Instant(..) | Cell::Time(_) | Cell::Duration(_) => {
            let nanos = |cell| match cell {
                Cell::Instant(nanos, _) | Cell::Duration(nanos) => nanos,
                Cell::Time(nanos) => nanos.into(),
                _ => 0,
            };
            let is_fine = cells.iter().any(|&cell| nanos(cell) % 1000 != 0);
            let (unit, per_unit) =
                if is_fine { (TimeUnit::Nanosecond, 1) } else { (TimeUnit::Microsecond, 1000) };
            let counts = array!(Int64Array, cell if i64::try_from(nanos(cell) / per_unit).is_ok() => (nanos(cell) / per_unit) as i64);
            cast(
                &counts,
                &match kind {
                    Cell::Instant(_, is_aware) => {
                        DataType::Timestamp(unit, is_aware.then(|| "+00:00".into()))
                    }
                    Cell::Time(_) => DataType::Time64(unit),
                    _ => DataType::Duration(unit),
                },
            )?
        }
        Cell::Tuple | Cell::List => {
            let (mut all, mut lengths) = (Vec::new(), Vec::new());
            for (value, cell) in values.iter().zip(present()) {
                let before = all.len();
                all.extend(cell.into_iter().flat_map(|_| members(value)));
                lengths.push(all.len() - before);
            }
            let stored = stored.and_then(|stored| match stored {
                DataType::List(item)
                | DataType::LargeList(item)
                | DataType::FixedSizeList(item, _) => Some(item.data_type()),
                _ => None,
            });
            let all = typed(name, &all, stored)?;
            let item = Field::new_list_field(all.data_type().clone(), true);
            Arc::new(ListArray::try_new(
                item.into(),
                OffsetBuffer::from_lengths(lengths),
                all,
                nulls(),
            )?)
        }
        Cell::Dict
            if let Some(DataType::Map(entry, is_sorted)) = stored
                && let DataType::Struct(halves) = entry.data_type() =>
        {
            let (mut entries, mut lengths) = (Table::default(), Vec::new());
            halves.iter().for_each(|half| entries.set(half.name(), usize::MAX, NONE));
            for (value, cell) in values.iter().zip(present()) {
                let before = entries.rows;
                for (key, value) in cell.into_iter().flat_map(|_| items(value)) {
                    entries.set(halves[0].name(), 0, key);
                    entries.set(halves[1].name(), 1, value);
                    entries.rows += 1;
                }
                lengths.push(entries.rows - before);
            }
            let entries = StructArray::try_new(
                halves.clone(),
                entries.finish(Holding::Types, halves, false)?.1,
                None,
            )?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                OffsetBuffer::from_lengths(lengths),
                entries,
                nulls(),
                *is_sorted,
            )?)
        }
        Cell::Dict => {
            let stored =
                if let Some(DataType::Struct(fields)) = stored { fields } else { &Fields::empty() };
            let mut table = Table::default();
            for (value, cell) in values.iter().zip(present()) {
                cell.map_or(Ok(()), |_| table.set_items(value))?;
                table.rows += 1;
            }
            let (fields, columns) = table.finish(Holding::Types, stored, false)?;
            Arc::new(StructArray::try_new_with_length(
                fields.into(),
                columns,
                nulls(),
                values.len(),
            )?)
        }
        _ => Arc::new(NullArray::new(values.len())),
    })
}
