//! Single values of columns, whatever width or layout Arrow gives them.

use crate::rows::arrow_array::cast::AsArray;
use crate::rows::arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, StringArray, types};
use crate::rows::arrow_buffer::{NullBuffer, ScalarBuffer};
use crate::rows::arrow_schema::DataType;
use crate::rows::formats::strict_cast;
use crate::{BString, Error, Result};

/// One value of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    /// In a column of any type.
    Null,
    /// True or false.
    Bool(bool),
    /// Of any width, signed or not.
    Int(i128),
    /// Of any width.
    Float(f64),
    /// The digits without the point: `1.50` is 150 in a column with two places.
    Decimal(i128),
    /// UTF-8.
    Text(&'a str),
    /// Of any length.
    Bytes(&'a [u8]),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since 1970.
    Timestamp(i128),
}

macro_rules! scalars {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl<'a> From<$type> for Scalar<'a> {
            fn from(value: $type) -> Scalar<'a> {
                Scalar::$variant(value.into())
            }
        }
    )*)*};
}

scalars! {
    Bool: bool;
    Int: i8, i16, i32, i64, i128, u8, u16, u32, u64;
    Float: f32, f64;
    Text: &'a str;
    Bytes: &'a [u8];
}

impl<'a, T: Into<Scalar<'a>>> From<Option<T>> for Scalar<'a> {
    fn from(value: Option<T>) -> Scalar<'a> {
        value.map_or(Scalar::Null, Into::into)
    }
}

/// A type that is made of a row's values, one for each column, without parsing or rounding.
///
/// An integer also takes the number in a [`Scalar::Date`], [`Scalar::Timestamp`] or
/// [`Scalar::Decimal`]. A null needs an `Option`, and several columns a tuple.
pub trait FromScalars: Sized {
    /// How many columns it takes.
    const WIDTH: usize;

    /// `None` if the values, of which there are [`Self::WIDTH`], do not fit it. Values that differ
    /// must give results that differ.
    fn from_scalars(values: &[Scalar]) -> Option<Self>;
}

macro_rules! from_scalar {
    ($($type:ty),*: |$value:ident| $make:expr) => {$(
        impl FromScalars for $type {
            const WIDTH: usize = 1;

            #[inline]
            fn from_scalars(values: &[Scalar]) -> Option<Self> {
                let $value = values[0];
                $make
            }
        }
    )*};
}

from_scalar!(i8, i16, i32, i64, u8, u16, u32, u64: |value| value.integer()?.try_into().ok());
from_scalar!(i128: |value| value.integer());
from_scalar!(bool: |value| if let Scalar::Bool(truth) = value { Some(truth) } else { None });
from_scalar!(f64: |value| if let Scalar::Float(float) = value { Some(float) } else { None });
from_scalar!(String: |value| if let Scalar::Text(text) = value { Some(text.into()) } else { None });
from_scalar!(BString: |value| match value {
    Scalar::Text(text) => Some(text.into()),
    Scalar::Bytes(bytes) => Some(bytes.into()),
    _ => None,
});

impl<T: FromScalars> FromScalars for Option<T> {
    const WIDTH: usize = T::WIDTH;

    #[inline]
    fn from_scalars(values: &[Scalar]) -> Option<Self> {
        let is_null = values.iter().all(|value| matches!(value, Scalar::Null));
        if is_null { Some(None) } else { T::from_scalars(values).map(Some) }
    }
}

impl FromScalars for () {
    const WIDTH: usize = 0;

    fn from_scalars(_: &[Scalar]) -> Option<()> {
        Some(())
    }
}

macro_rules! from_scalars {
    ($(($($member:ident),*))*) => {$(
        impl<$($member: FromScalars),*> FromScalars for ($($member,)*) {
            const WIDTH: usize = 0 $(+ $member::WIDTH)*;

            #[inline]
            fn from_scalars(mut values: &[Scalar]) -> Option<Self> {
                Some(($($member::from_scalars(values.split_off(..$member::WIDTH)?)?,)*))
            }
        }
    )*};
}

from_scalars!((A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E)(A, B, C, D, E, F));

impl Scalar<'_> {
    #[inline]
    fn integer(self) -> Option<i128> {
        match self {
            Scalar::Int(number) | Scalar::Decimal(number) | Scalar::Timestamp(number) => {
                Some(number)
            }
            Scalar::Date(days) => Some(days.into()),
            _ => None,
        }
    }
}

/// A column of one batch.
pub(super) struct Scalars {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Bool(BooleanArray),
    Int(ScalarBuffer<i64>),
    Unsigned(ScalarBuffer<u64>),
    Float(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>),
    Text(StringArray),
    Bytes(BinaryArray),
    Date(ScalarBuffer<i32>),
    /// Counts of a unit, and that unit in nanoseconds.
    Timestamp(ScalarBuffer<i64>, i128),
}

impl Scalars {
    pub fn new(array: &ArrayRef, name: &str) -> Result<Scalars> {
        use DataType as Type;
        let refuse = |why: &dyn std::fmt::Display| {
            Error::Record(format!("column {name:?} is {}: {why}", array.data_type()))
        };
        let cast = |to| strict_cast(array, &to).map_err(|why| refuse(&why));
        macro_rules! numbers {
            ($to:expr, $type:ident) => {
                cast($to)?.as_primitive::<types::$type>().values().clone()
            };
        }
        let values = match array.data_type() {
            Type::Dictionary(_, values) => return Scalars::new(&cast((**values).clone())?, name),
            Type::Boolean => Values::Bool(array.as_boolean().clone()),
            Type::UInt64 => Values::Unsigned(numbers!(Type::UInt64, UInt64Type)),
            integer if integer.is_integer() => Values::Int(numbers!(Type::Int64, Int64Type)),
            float if float.is_floating() => Values::Float(numbers!(Type::Float64, Float64Type)),
            Type::Decimal32(_, scale) | Type::Decimal64(_, scale) | Type::Decimal128(_, scale) => {
                Values::Decimal(numbers!(Type::Decimal128(38, *scale), Decimal128Type))
            }
            Type::Utf8 | Type::LargeUtf8 | Type::Utf8View | Type::Null => {
                Values::Text(cast(Type::Utf8)?.as_string().clone())
            }
            Type::Binary | Type::LargeBinary | Type::BinaryView | Type::FixedSizeBinary(_) => {
                Values::Bytes(cast(Type::Binary)?.as_binary().clone())
            }
            Type::Date32 | Type::Date64 => Values::Date(numbers!(Type::Date32, Date32Type)),
            Type::Timestamp(unit, _) => {
                Values::Timestamp(numbers!(Type::Int64, Int64Type), 1000i128.pow(3 - *unit as u32))
            }
            _ => return Err(refuse(&"it can be read only in batches")),
        };
        Ok(Scalars { nulls: array.logical_nulls(), values })
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Scalar<'_> {
        match &self.values {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Scalar::Null,
            Values::Bool(truths) => Scalar::Bool(truths.value(row)),
            Values::Int(integers) => integers[row].into(),
            Values::Unsigned(integers) => integers[row].into(),
            Values::Float(floats) => Scalar::Float(floats[row]),
            Values::Decimal(digits) => Scalar::Decimal(digits[row]),
            Values::Text(text) => Scalar::Text(text.value(row)),
            Values::Bytes(bytes) => Scalar::Bytes(bytes.value(row)),
            Values::Date(days) => Scalar::Date(days[row]),
            Values::Timestamp(counts, unit) => Scalar::Timestamp(i128::from(counts[row]) * unit),
        }
    }
}
