//! How a key column of each side is spelled, so that equal keys have equal bytes.

use std::sync::Arc;

use trimtab::rows::ColumnType;
use trimtab::rows::arrow_array::ArrayRef;
use trimtab::rows::arrow_schema::{DataType, Field, TimeUnit};
use trimtab::rows::formats::lines::{Fields, holds_json_strings};
use trimtab::rows::formats::{self, is_json, respell_column, to_text};
use trimtab::{Error, Result};

#[derive(Clone, PartialEq)]
pub enum Matching {
    /// As programs see it.
    Verbatim,
    /// JSON that meets text loses its quotes.
    Text,
    /// With one spelling for each number, and then as a column of this kind.
    Respelled(Field),
}

#[derive(PartialEq)]
enum Class {
    Text,
    Integer,
    Fraction,
    Json,
    Other(DataType),
}

fn class(kind: &DataType) -> Class {
    match kind {
        DataType::Dictionary(_, values) => class(values),
        DataType::Timestamp(_, zone) => {
            Class::Other(DataType::Timestamp(TimeUnit::Second, zone.clone()))
        }
        _ if kind.is_string() => Class::Text,
        _ if kind.is_integer() => Class::Integer,
        _ if kind.is_numeric() => Class::Fraction,
        _ => Class::Other(kind.clone()),
    }
}

impl Matching {
    /// Refuses columns whose equal values could differ in spelling, and so be missed.
    pub fn of(left: &Field, right: &Field) -> Result<Matching> {
        use Class::{Fraction, Integer, Json, Text};
        let class = |field: &Field| match is_json(field) {
            true if holds_json_strings(field) => Text,
            true => Json,
            false => class(field.data_type()),
        };
        let has_json = is_json(left) || is_json(right);
        Ok(match (class(left), class(right)) {
            _ if is_json(left) && is_json(right) => Matching::Respelled(left.clone()),
            (Text, Text | Integer | Json) | (Integer | Json, Text) if has_json => Matching::Text,
            (Text | Integer, Text | Integer) => Matching::Verbatim,
            (Integer | Fraction | Json, Integer | Fraction | Json) => {
                Matching::Respelled(ColumnType::Text.field(left.name()))
            }
            (left, right) if left == right => Matching::Verbatim,
            _ if left.data_type().is_null() || right.data_type().is_null() => Matching::Verbatim,
            _ => {
                let [left, right] = [left, right].map(|field| match is_json(field) {
                    true => format!("{:?} is JSON", field.name()),
                    false if field.data_type().is_string() => format!("{:?} is text", field.name()),
                    false => format!("{:?} is {}", field.name(), field.data_type()),
                });
                return Err(Error::Usage(format!(
                    "the left's key {left} and the right's {right}; give both one type with --types"
                )));
            }
        })
    }

    pub fn spell(&self, array: &ArrayRef, field: &Field) -> formats::Result<Fields> {
        match self {
            Matching::Verbatim => Fields::new(array, field),
            Matching::Text => {
                let text: ArrayRef = Arc::new(to_text(array, field)?);
                Fields::new(&text, &ColumnType::Text.field(field.name()))
            }
            Matching::Respelled(kind) => Fields::new(&respell_column(array, field)?, kind),
        }
    }
}
