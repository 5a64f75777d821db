//! Rows as Arrow batches.

use std::sync::Arc;

use trimtab_formats::{Error as RowError, from_text};

use super::records::{TIMESTAMP, count, field_of, place, value_of};
use super::{Layout, Row, Scan};
use crate::error::excerpt;
use crate::rows::arrow_array::builder::GenericByteBuilder;
use crate::rows::arrow_array::types::BinaryType;
use crate::rows::arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatchOptions,
    StringArray, StructArray,
};
use crate::rows::arrow_buffer::OffsetBuffer;
use crate::rows::arrow_schema::{DataType, Field, Fields};
use crate::rows::{Column, ColumnType, ReadOptions, RecordBatch, Schema, SchemaRef};
use crate::{Error, Result};

/// Makes batches of the pages of one scan, or of any part of it.
#[derive(PartialEq)]
pub(super) struct Decoder {
    pub schema: SchemaRef,
    layout: Layout,
    /// The scan's own [`Scan::fields`] with their types, and whether each is stored as binary.
    fields: Vec<(Field, bool)>,
    /// Which of a record's columns are in `schema`.
    picked: Vec<usize>,
}

impl Decoder {
    pub fn new(scan: &Scan, options: &ReadOptions) -> Result<Decoder> {
        let ReadOptions { columns, required, types, names, .. } = options.clone();
        if *options != (ReadOptions { columns, required, types, names, ..Default::default() }) {
            let why = "of the options for reading files, HBase takes only columns, types and names";
            return Err(Error::Usage(why.into()));
        }
        let (layout, stored) = (scan.layout(), scan.fields());
        let own = if layout == Layout::Rows {
            vec!["row".into(), "cells".into()]
        } else {
            stored.clone()
        };
        let names = options.names.clone().unwrap_or_else(|| own.clone());
        if names.len() != own.len() {
            let (count, own) = (names.len(), own.join(", "));
            return Err(Error::Usage(format!("there are {count} names for the columns {own}")));
        } else if let Some((_, name)) = (0..).zip(&names).find(|(at, x)| names[..*at].contains(x)) {
            return Err(Error::Usage(format!("two columns are named {name:?}")));
        }
        // In a list of cells, it is their fields that have types.
        let typed = match layout {
            Layout::Rows => [&names[..1], &stored[1..]].concat(),
            _ => names.clone(),
        };
        let find = |column: &Column, names: &[String]| column.find(names).map_err(Error::Usage);
        let mut types = vec![None; typed.len()];
        for (column, column_type) in &options.types {
            types[find(column, &typed)?] = Some(*column_type);
        }
        let field = |index: usize| {
            let (name, is_binary) = (&typed[index], scan.is_binary(&stored[index]));
            let is_time = layout != Layout::Columns && index == TIMESTAMP;
            Ok((field(name, types[index], is_binary, is_time)?, is_binary))
        };
        let fields: Vec<_> = (0..typed.len()).map(field).collect::<Result<_>>()?;
        let mut all: Vec<Field> = fields.iter().map(|(field, _)| field.clone()).collect();
        if layout == Layout::Rows {
            let cell = DataType::Struct(all.split_off(1).into());
            all.push(Field::new_list(&names[1], Field::new_list_field(cell, true), true));
        }
        options.required.iter().try_for_each(|column| find(column, &names).map(drop))?;
        let picked: Vec<_> = match &options.columns {
            Some(columns) => columns.iter().map(|one| find(one, &names)).collect::<Result<_>>()?,
            None => (0..all.len()).collect(),
        };
        let schema = Schema::new(picked.iter().map(|&at| all[at].clone()).collect::<Fields>());
        Ok(Decoder { schema: schema.into(), layout, fields, picked })
    }

    pub fn decode(&self, scan: &Scan, page: &[Row]) -> Result<RecordBatch> {
        let column = |&index: &usize| match self.layout {
            Layout::Cells => self.of_cells(scan, page, index),
            Layout::Rows if index > 0 => self.lists(scan, page),
            layout => {
                let column = index.checked_sub(1).map(|index| &scan.columns[index]);
                let values =
                    page.iter().map(|row| column.map_or(Some(&row.key[..]), |x| value_of(row, x)));
                let typed = self.typed(scan, index, values);
                typed.map_err(|error| error.at(|record| place(scan, layout, page, record)))
            }
        };
        let columns = self.picked.iter().map(column).collect::<Result<_>>()?;
        let records = page.iter().map(|row| count(self.layout, row)).sum();
        let size = RecordBatchOptions::new().with_row_count(Some(records));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &size);
        Ok(batch.map_err(RowError::from)?)
    }

    /// One field of all cells.
    fn of_cells(&self, scan: &Scan, page: &[Row], index: usize) -> Result<ArrayRef> {
        let cells = page.iter().flat_map(|row| row.cells.iter().map(move |cell| (row, cell)));
        if index == TIMESTAMP {
            let times = cells.map(|(_, cell)| cell.timestamp);
            return Ok(Arc::new(Int64Array::from_iter_values(times)));
        }
        let typed = self.typed(scan, index, cells.map(|(row, x)| Some(field_of(row, x, index))));
        typed.map_err(|error| error.at(|cell| place(scan, Layout::Cells, page, cell)))
    }

    fn lists(&self, scan: &Scan, page: &[Row]) -> Result<ArrayRef> {
        let fields: Fields = self.fields[1..].iter().map(|(field, _)| field.clone()).collect();
        let members = (1..self.fields.len()).map(|index| self.of_cells(scan, page, index));
        let cells = StructArray::new(fields.clone(), members.collect::<Result<_>>()?, None);
        let ends = OffsetBuffer::from_lengths(page.iter().map(|row| row.cells.len()));
        let member = Field::new_list_field(DataType::Struct(fields), true);
        Ok(Arc::new(ListArray::new(member.into(), ends, Arc::new(cells), None)))
    }

    fn typed<'a>(
        &self,
        scan: &Scan,
        index: usize,
        values: impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Result<ArrayRef> {
        let mut bytes = GenericByteBuilder::<BinaryType>::new();
        bytes.extend(values);
        let (bytes, (field, is_binary)) = (bytes.finish(), &self.fields[index]);
        let name = field.name();
        Ok(match (is_binary, field.data_type()) {
            (true, DataType::Binary) => Arc::new(bytes),
            (true, DataType::Int64) => {
                Arc::new(each::<_, Int64Array>(&bytes, name, "1, 2, 4 or 8 bytes", java_integer)?)
            }
            (true, DataType::Float64) => {
                Arc::new(each::<_, Float64Array>(&bytes, name, "4 or 8 bytes", java_float)?)
            }
            (true, _) => {
                let truth = |bytes: &[u8]| (bytes.len() == 1).then(|| bytes[0] != 0);
                Arc::new(each::<_, BooleanArray>(&bytes, name, "one byte", truth)?)
            }
            (false, _) => {
                let text = StringArray::try_from_binary(bytes.clone()).or_else(|_| {
                    let stored = &scan.fields()[index];
                    let wanted =
                        format!("UTF-8; add binary={stored} to the URL to read it as bytes");
                    each(&bytes, name, &wanted, |bytes| str::from_utf8(bytes).ok())
                })?;
                from_text(text, field)?
            }
        })
    }
}

fn field(name: &str, given: Option<ColumnType>, is_binary: bool, is_time: bool) -> Result<Field> {
    use ColumnType::{Bool, Float, Int, Text};
    let refuse = |why| Err(Error::Usage(format!("the column {name:?} {why}")));
    match given {
        None | Some(Int) if is_time => Ok(Int.field(name)),
        Some(_) if is_time => refuse("is always of type int"),
        None if is_binary => Ok(Field::new(name, DataType::Binary, true)),
        None => Ok(Text.field(name)),
        Some(given) if !is_binary || matches!(given, Int | Float | Bool) => Ok(given.field(name)),
        Some(_) => refuse("is binary, so it can only have the type int, float or bool"),
    }
}

/// Converts each value, or fails at the first that is not what is `wanted`.
fn each<'a, T, A: FromIterator<Option<T>>>(
    values: &'a BinaryArray,
    name: &str,
    wanted: &str,
    convert: impl Fn(&'a [u8]) -> Option<T>,
) -> Result<A> {
    let one = |(row, value): (usize, Option<&'a [u8]>)| {
        let misfit =
            |bytes| format!("column {name:?} is {}, which is not {wanted}", excerpt(bytes));
        let converted = |bytes| convert(bytes).ok_or_else(|| Error::Record(misfit(bytes)));
        value.map(converted).transpose().map_err(|error| error.in_row(row))
    };
    values.iter().enumerate().map(one).collect()
}

/// As HBase's `Bytes.toBytes` writes a byte, short, int or long: signed, with the high byte first.
fn java_integer(bytes: &[u8]) -> Option<i64> {
    let (high, low) = bytes.split_first().filter(|_| matches!(bytes.len(), 1 | 2 | 4 | 8))?;
    Some(low.iter().fold(high.cast_signed().into(), |sum: i64, &byte| sum << 8 | i64::from(byte)))
}

fn java_float(bytes: &[u8]) -> Option<f64> {
    let single = bytes.try_into().map(|bytes| f32::from_be_bytes(bytes).into());
    single.or_else(|_| bytes.try_into().map(f64::from_be_bytes)).ok()
}
