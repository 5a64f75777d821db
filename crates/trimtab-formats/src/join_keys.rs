//! Which columns a join can have as its key, one on each side.

use arrow_schema::{DataType, Field};

use crate::conform::plain;
use crate::lines::{holds_json_strings, holds_numbers};
use crate::render::is_binary;
use crate::{Error, Result, is_json};

/// What a column's values are, whatever their width. JSON goes by its first values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// Strings.
    Text,
    /// A type that has only whole numbers.
    Integer,
    /// Floats, decimals, or JSON's numbers.
    Number,
    /// Nothing but nulls, or JSON that may be anything.
    Any,
    /// Values that equal only their like, as messages call them.
    Other(&'static str),
}

impl KeyKind {
    /// That of a column.
    pub fn of(field: &Field) -> KeyKind {
        match plain(field.data_type()) {
            kind if kind.is_integer() => KeyKind::Integer,
            _ if holds_numbers(field) => KeyKind::Number,
            _ if is_json(field) && !holds_json_strings(field) => KeyKind::Any,
            DataType::Null => KeyKind::Any,
            DataType::Utf8 => KeyKind::Text,
            DataType::Boolean => KeyKind::Other("true or false"),
            DataType::Date32 | DataType::Date64 => KeyKind::Other("a date"),
            DataType::Timestamp(_, None) => KeyKind::Other("a time with no zone"),
            DataType::Timestamp(..) => KeyKind::Other("a time with a zone"),
            DataType::Time32(_) | DataType::Time64(_) => KeyKind::Other("a time of day"),
            DataType::Duration(_) | DataType::Interval(_) => KeyKind::Other("a duration"),
            kind if is_binary(&kind) => KeyKind::Other("bytes"),
            _ => KeyKind::Other("nested"),
        }
    }

    /// Whether it is `Integer` or `Number`.
    pub fn is_number(self) -> bool {
        matches!(self, KeyKind::Integer | KeyKind::Number)
    }

    fn name(self) -> &'static str {
        match self {
            KeyKind::Text => "text",
            KeyKind::Integer | KeyKind::Number => "a number",
            KeyKind::Any => "JSON",
            KeyKind::Other(name) => name,
        }
    }
}

/// Refuses columns that can have no value in common, since their join would be silently empty.
pub fn check_join_keys(left: &Field, right: &Field) -> Result<()> {
    let [ours, theirs] = [left, right].map(KeyKind::of);
    // Two columns of JSON may both hold anything, whatever they begin with.
    let is_open = is_json(left) && is_json(right) || [ours, theirs].contains(&KeyKind::Any);
    match is_open || ours == theirs || ours.is_number() && theirs.is_number() {
        true => Ok(()),
        false => Err(unlike_join_keys(left, right)),
    }
}

/// The error for key columns that cannot be matched.
pub fn unlike_join_keys(left: &Field, right: &Field) -> Error {
    let is_same_kind = KeyKind::of(left) == KeyKind::of(right);
    let [left, right] = [left, right].map(|field| match is_same_kind {
        true => format!("{:?} is {}", field.name(), field.data_type()),
        false => format!("{:?} is {}", field.name(), KeyKind::of(field).name()),
    });
    Error::Options(format!(
        "the left's key {left} and the right's {right}, so they would not match; give both one \
         type with --types"
    ))
}
