//! The partition function. Stored tables depend on it, so it changes only with the manifest's version.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::scalar::{Scalar, Scalars};
use crate::rows::arrow_array::StringArray;
use crate::rows::arrow_schema::{DataType, Field, TimeUnit};
use crate::rows::formats::strict_cast;
use crate::{Error, Result, stable_hash};

/// What a key's column holds. Equal values of one type share a partition, whatever their width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyType {
    /// True or false.
    Bool,
    /// Of any width, signed or not.
    Int,
    /// Of any width.
    Float,
    /// With this many places after the point.
    Decimal(i8),
    /// UTF-8.
    Text,
    /// Of any length.
    Bytes,
    /// A day.
    Date,
    /// Of any unit, with no zone.
    Timestamp,
    /// An instant, of any unit and zone.
    TimestampTz,
}

impl fmt::Display for KeyType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A column of a table's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyColumn {
    /// Its name.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub key_type: KeyType,
}

impl KeyColumn {
    pub(super) fn of(field: &Field) -> Result<KeyColumn> {
        use DataType as Type;
        let mut data_type = field.data_type();
        while let Type::Dictionary(_, values) = data_type {
            data_type = values;
        }
        let key_type = match data_type {
            Type::Boolean => KeyType::Bool,
            integer if integer.is_integer() => KeyType::Int,
            float if float.is_floating() => KeyType::Float,
            Type::Decimal32(_, scale) | Type::Decimal64(_, scale) | Type::Decimal128(_, scale) => {
                KeyType::Decimal(*scale)
            }
            Type::Utf8 | Type::LargeUtf8 | Type::Utf8View | Type::Null => KeyType::Text,
            Type::Binary | Type::LargeBinary | Type::BinaryView | Type::FixedSizeBinary(_) => {
                KeyType::Bytes
            }
            Type::Date32 | Type::Date64 => KeyType::Date,
            Type::Timestamp(_, None) => KeyType::Timestamp,
            Type::Timestamp(_, Some(_)) => KeyType::TimestampTz,
            other => {
                return Err(Error::Usage(format!(
                    "column {:?} is {other}, which cannot be a table's key; that takes numbers, \
                     text, bytes, bools, dates and timestamps",
                    field.name()
                )));
            }
        };
        Ok(KeyColumn { name: field.name().clone(), key_type })
    }

    /// A value of another type would get a partition too, but not that of the rows that are meant.
    pub(super) fn check(&self, value: Scalar) -> Result<()> {
        match (self.key_type, value) {
            (_, Scalar::Null)
            | (KeyType::Bool, Scalar::Bool(_))
            | (KeyType::Int, Scalar::Int(_))
            | (KeyType::Float, Scalar::Float(_))
            | (KeyType::Decimal(_), Scalar::Decimal(_))
            | (KeyType::Text, Scalar::Text(_))
            | (KeyType::Bytes, Scalar::Bytes(_))
            | (KeyType::Date, Scalar::Date(_))
            | (KeyType::Timestamp | KeyType::TimestampTz, Scalar::Timestamp(_)) => Ok(()),
            _ => Err(self.refuse(value)),
        }
    }

    /// The error for a value that the column cannot hold.
    pub fn refuse(&self, value: impl fmt::Debug) -> Error {
        let KeyColumn { name, key_type } = self;
        Error::Usage(format!("the key's column {name:?} is {key_type}, which {value:?} is not"))
    }

    /// Reads a value of the column's type.
    pub fn parse<'a>(&self, text: &'a str) -> Result<Scalar<'a>> {
        let cast = |to: DataType| {
            let array = strict_cast(&StringArray::from(vec![text]), &to).ok()?;
            match Scalars::new(&array, &self.name).ok()?.get(0) {
                Scalar::Bool(truth) => Some(Scalar::Bool(truth)),
                Scalar::Decimal(digits) => Some(Scalar::Decimal(digits)),
                Scalar::Date(days) => Some(Scalar::Date(days)),
                Scalar::Timestamp(nanos) => Some(Scalar::Timestamp(nanos)),
                _ => None,
            }
        };
        let parsed = match self.key_type {
            KeyType::Text => Some(Scalar::Text(text)),
            KeyType::Bytes => Some(Scalar::Bytes(text.as_bytes())),
            KeyType::Int => text.parse().ok().map(Scalar::Int),
            KeyType::Float => text.parse().ok().map(Scalar::Float),
            KeyType::Bool => cast(DataType::Boolean),
            KeyType::Decimal(scale) => cast(DataType::Decimal128(38, scale)),
            KeyType::Date => cast(DataType::Date32),
            // Nanoseconds in 64 bits reach only from 1677 to 2262.
            KeyType::Timestamp | KeyType::TimestampTz => {
                [TimeUnit::Nanosecond, TimeUnit::Microsecond]
                    .into_iter()
                    .find_map(|unit| cast(DataType::Timestamp(unit, None)))
            }
        };
        parsed.ok_or_else(|| self.refuse(text))
    }
}

/// The XXH3 hash of the key's encoding, modulo `count`. docs/tables.md gives the encoding.
#[inline]
pub(super) fn partition<'a>(
    key: impl IntoIterator<Item = Scalar<'a>>,
    count: u32,
    encoded: &mut Vec<u8>,
) -> u32 {
    encoded.clear();
    key.into_iter().for_each(|value| encode(value, encoded));
    (stable_hash(encoded) % u64::from(count)) as u32
}

#[inline(always)]
fn encode(value: Scalar, out: &mut Vec<u8>) {
    const NAN: u64 = 0x7ff8 << 48;
    let mut sized = |bytes: &[u8]| {
        out.push(1);
        out.extend_from_slice(&(bytes.len() as u64).to_le_bytes());
        out.extend_from_slice(bytes);
    };
    let number = match value {
        Scalar::Null => return out.push(0),
        Scalar::Text(text) => return sized(text.as_bytes()),
        Scalar::Bytes(bytes) => return sized(bytes),
        Scalar::Bool(truth) => truth.into(),
        Scalar::Date(days) => days.into(),
        Scalar::Int(number) | Scalar::Decimal(number) | Scalar::Timestamp(number) => number,
        Scalar::Float(float) if float.is_nan() => NAN.into(),
        // The sum turns -0.0 into 0.0.
        Scalar::Float(float) => (float + 0.0).to_bits().into(),
    };
    out.push(1);
    out.extend_from_slice(&i128::to_le_bytes(number));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::rows::arrow_array::{ArrayRef, Int64Array};

    /// Computed from the manual's description with Python's `xxhash`.
    #[test]
    fn keys_keep_their_partitions_for_good() {
        use Scalar::*;
        let golden: &[(&[Scalar], u32)] = &[
            (&[Null], 44004),
            (&[Bool(true)], 3054),
            (&[Int(0)], 15659),
            (&[Int(7)], 30795),
            (&[Int(-7)], 15957),
            (&[Int(u64::MAX as i128)], 41042),
            (&[Float(1.5)], 11884),
            (&[Float(0.0)], 15659),
            (&[Float(-0.0)], 15659),
            (&[Float(-f64::NAN)], 487),
            (&[Decimal(150)], 43072),
            (&[Text("")], 53310),
            (&[Text("007")], 61886),
            (&[Text("é")], 13129),
            (&[Bytes(&[0, 255])], 43932),
            (&[Date(20_849)], 41186),
            (&[Timestamp(-1_000_000_000)], 30212),
            (&[Text("a"), Text("bc")], 18450),
            (&[Text("ab"), Text("c")], 47434),
            (&[Null, Int(7)], 4870),
        ];
        for (key, expected) in golden {
            assert_eq!(
                partition(key.iter().copied(), 65_521, &mut Vec::new()),
                *expected,
                "{key:?}"
            );
        }
    }

    #[test]
    fn widths_and_layouts_do_not_matter() {
        use DataType::*;
        let numbers: ArrayRef = Arc::new(Int64Array::from(vec![Some(0), Some(7), None, Some(120)]));
        let dictionary = |values| Dictionary(Int8.into(), Box::new(values));
        let instant = |unit| Timestamp(unit, None);
        let families = [
            vec![Int64, Int8, Int32, UInt16, UInt64, dictionary(Int32)],
            vec![Float64, Float32],
            vec![Utf8, LargeUtf8, Utf8View, dictionary(Utf8)],
            vec![Decimal128(20, 2), Decimal64(9, 2)],
            vec![instant(TimeUnit::Second), instant(TimeUnit::Nanosecond)],
        ];
        for family in families {
            let first = strict_cast(&numbers, &family[0]).unwrap();
            let placed = |data_type: &DataType| {
                let column = Scalars::new(&strict_cast(&first, data_type).unwrap(), "k").unwrap();
                let places =
                    [0, 1, 2, 3].map(|row| partition([column.get(row)], 65_521, &mut Vec::new()));
                (KeyColumn::of(&Field::new("k", data_type.clone(), true)).unwrap(), places)
            };
            family
                .iter()
                .for_each(|other| assert_eq!(placed(other), placed(&family[0]), "{other}"));
        }
    }
}
