//! Rows as serde's structs and tuples, and back.

use std::fmt::Display;
use std::str::FromStr;

use arrow_array::{Array, RecordBatch, StringArray};
use arrow_schema::SchemaRef;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, Visitor,
};
use serde::{Serialize, forward_to_deserialize_any};

use crate::cells::Faults;
use crate::conform::batch_of;
use crate::error::excerpt;
use crate::nested::columns_from_json;
use crate::{Error, Result, is_json, to_json, to_text};

type Parsed<T> = serde_json::Result<T>;

/// Each row as a struct, whose fields are matched to columns by name, or as a tuple of all columns.
/// Text is parsed as the type that is asked for, and an empty field is `None` to an `Option`.
pub fn from_batch<T: DeserializeOwned>(
    batch: &RecordBatch,
) -> Result<impl Iterator<Item = Result<T>>> {
    let mut columns = Vec::new();
    for (array, field) in batch.columns().iter().zip(batch.schema_ref().fields()) {
        let is_json = is_json(field) || field.data_type().is_nested();
        let text = if is_json { to_json(array, field) } else { to_text(array, field) }?;
        columns.push(Column { name: field.name(), text, is_json });
    }
    Ok((0..batch.num_rows()).map(move |row| {
        T::deserialize(Row { columns: &columns, row })
            .map_err(|why| Error::Row(row, why.to_string()))
    }))
}

/// Gathers structs, whose fields are matched to columns by name, or tuples of all columns.
/// They pass through JSON, in which a float that is not finite is null.
#[derive(Default)]
pub struct BatchBuilder {
    json: Vec<u8>,
}

impl BatchBuilder {
    /// Adds a row, and returns the bytes held.
    pub fn push<T: Serialize + ?Sized>(&mut self, record: &T) -> Result<usize> {
        serde_json::to_writer(&mut self.json, record)
            .map_err(|why| Error::Batch(why.to_string()))?;
        // JSON text never holds this byte.
        self.json.push(0);
        Ok(self.json.len())
    }

    /// Takes the rows so far.
    pub fn take(&mut self, schema: &SchemaRef) -> Result<RecordBatch> {
        let (json, mut faults) = (std::mem::take(&mut self.json), Faults::default());
        let json = String::from_utf8_lossy(&json);
        let rows: Vec<_> = json.split_terminator('\0').map(Some).collect();
        let columns = columns_from_json(&rows, schema.fields(), &mut faults)?;
        faults.check()?;
        batch_of(schema, columns, rows.len())
    }
}

struct Column<'a> {
    name: &'a str,
    text: StringArray,
    is_json: bool,
}

/// What is left of a row.
struct Row<'a> {
    columns: &'a [Column<'a>],
    row: usize,
}

impl<'a> Deserializer<'a> for Row<'a> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_map(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, length: usize, visitor: V) -> Parsed<V::Value> {
        match self.columns.len() {
            columns if columns == length => visitor.visit_seq(self),
            columns => Err(Self::Error::custom(format!(
                "{columns} columns do not fit a tuple of {length}"
            ))),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Parsed<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct map struct enum identifier ignored_any
    }
}

impl<'a> de::MapAccess<'a> for Row<'a> {
    type Error = serde_json::Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Parsed<Option<K::Value>> {
        self.columns
            .first()
            .map(|column| seed.deserialize(column.name.into_deserializer()))
            .transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Parsed<V::Value> {
        let Column { name, text, is_json } =
            self.columns.split_off_first().expect("a value follows its key");
        let cell = text.is_valid(self.row).then(|| text.value(self.row));
        let value = match cell {
            Some(cell) if !is_json => seed.deserialize(Cell(cell)),
            _ => seed.deserialize(&mut serde_json::Deserializer::from_str(cell.unwrap_or("null"))),
        };
        value.map_err(|why| {
            let (cell, why) = (cell.map_or("null".into(), excerpt), why.to_string());
            Self::Error::custom(format!(
                "column {name:?} is {cell}: {}",
                why.split(" at line ").next().unwrap_or_default()
            ))
        })
    }
}

impl<'a> de::SeqAccess<'a> for Row<'a> {
    type Error = serde_json::Error;

    fn next_element_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Parsed<Option<V::Value>> {
        (!self.columns.is_empty()).then(|| de::MapAccess::next_value_seed(self, seed)).transpose()
    }
}

/// Text, which becomes what is asked for.
struct Cell<'a>(&'a str);

impl Cell<'_> {
    fn parse<T: FromStr<Err: Display>>(&self) -> Parsed<T> {
        self.0.trim_ascii().parse().map_err(serde_json::Error::custom)
    }
}

macro_rules! parsed {
    ($($deserialize:ident $visit:ident),*) => {$(
        fn $deserialize<V: Visitor<'a>>(self, visitor: V) -> Parsed<V::Value> {
            visitor.$visit(self.parse()?)
        }
    )*};
}

impl<'a> Deserializer<'a> for Cell<'a> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Parsed<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Parsed<V::Value> {
        if self.0.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Parsed<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Parsed<V::Value> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    parsed! {
        deserialize_bool visit_bool, deserialize_f32 visit_f32, deserialize_f64 visit_f64,
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32,
        deserialize_i64 visit_i64, deserialize_i128 visit_i128,
        deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32,
        deserialize_u64 visit_u64, deserialize_u128 visit_u128
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct identifier
        ignored_any
    }
}
