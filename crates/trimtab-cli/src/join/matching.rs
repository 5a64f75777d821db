//! How a key column of each side is spelled, so that equal keys have equal bytes.

use std::sync::Arc;

use trimtab::Result;
use trimtab::rows::ColumnType;
use trimtab::rows::arrow_array::ArrayRef;
use trimtab::rows::arrow_schema::{DataType, Field, TimeUnit};
use trimtab::rows::formats::lines::Fields;
use trimtab::rows::formats::{
    self, KeyKind, is_json, respell_column, strict_cast, to_text, unlike_join_keys,
};

#[derive(Clone, PartialEq)]
pub enum Matching {
    /// As programs see it.
    Verbatim,
    /// JSON that meets text loses its quotes.
    Text,
    /// With one spelling for each number, and then as a column of this kind.
    Respelled(Field),
    /// Times with zones that differ.
    InUtc,
}

/// Types that differ in no more than this spell a value alike.
fn without_unit(kind: &DataType) -> DataType {
    match kind {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Second, zone.clone()),
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time32(TimeUnit::Second),
        _ => kind.clone(),
    }
}

impl Matching {
    /// Refuses columns whose equal values could differ in spelling, and so be missed.
    pub fn of(left: &Field, right: &Field) -> Result<Matching> {
        use KeyKind::{Any, Integer, Number, Text};
        let [ours, theirs] = [left, right].map(|field| field.data_type());
        let is_verbatim = |field| !is_json(field) && matches!(KeyKind::of(field), Text | Integer);
        Ok(match (KeyKind::of(left), KeyKind::of(right)) {
            _ if is_json(left) && is_json(right) => Matching::Respelled(left.clone()),
            _ if ours.is_null() || theirs.is_null() => Matching::Verbatim,
            _ if is_verbatim(left) && is_verbatim(right) => Matching::Verbatim,
            (Integer | Number | Any, Integer | Number | Any) => {
                Matching::Respelled(ColumnType::Text.field(left.name()))
            }
            // One side is JSON.
            _ if [left, right].into_iter().all(|field| is_json(field) || is_verbatim(field)) => {
                Matching::Text
            }
            _ if without_unit(ours) == without_unit(theirs) => Matching::Verbatim,
            _ if [ours, theirs].iter().all(|it| matches!(it, DataType::Timestamp(_, Some(_)))) => {
                Matching::InUtc
            }
            _ => return Err(unlike_join_keys(left, right).into()),
        })
    }

    pub fn spell(&self, array: &ArrayRef, field: &Field) -> formats::Result<Fields> {
        match self {
            Matching::Verbatim => Fields::new(array, field),
            Matching::Text => {
                let text: ArrayRef = Arc::new(to_text(array, field)?);
                Fields::new(&text, &ColumnType::Text.field(field.name()))
            }
            Matching::InUtc => {
                let DataType::Timestamp(unit, _) = array.data_type() else {
                    return Fields::new(array, field);
                };
                let utc = DataType::Timestamp(*unit, Some("+00:00".into()));
                Fields::new(&strict_cast(array, &utc)?, &field.clone().with_data_type(utc))
            }
            Matching::Respelled(kind) => Fields::new(&respell_column(array, field)?, kind),
        }
    }
}
