//! The packed form.

use std::fmt;

use chrono::{DateTime, NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};
use trimtab::BStr;

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// The numbers of variants of [`Cell`].
const SPELLED: u8 = 17;
const INT: u8 = 2;
const TEXT: u8 = 4;

/// A scalar, or the start or end of a container.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Cell<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// UTF-8, except that it may hold lone surrogates.
    Text(&'a BStr),
    Bytes(&'a BStr),
    /// Whether it is negative, and its magnitude, big-endian. It does not fit an `Int`.
    BigInt(bool, &'a BStr),
    /// Without an exponent.
    Decimal(&'a str),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since 1970, and whether in UTC rather than in no zone.
    Instant(i128, bool),
    /// Nanoseconds since midnight.
    Time(i64),
    /// Nanoseconds.
    Duration(i128),
    Pickle(&'a BStr),
    Tuple,
    List,
    /// Keys and values in turn.
    Dict,
    End,
    /// A key as it was emitted, which its encoding does not give back, and then a value. No `End`.
    Spelled,
}

impl<'a> Cell<'a> {
    pub fn text(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Cell<'a> {
        Cell::Text(BStr::new(text))
    }

    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        // The usual cells are spelled out, since the derived code is too large to be inlined.
        let written = match self {
            Cell::Int(integer) => trimtab::append_value(&(INT, integer), out),
            Cell::Text(text) => trimtab::append_value(&(TEXT, text), out),
            other => trimtab::append_value(&other, out),
        };
        written.expect("a cell is plain data");
    }

    /// Packed bytes come from this program alone, and through checksums if from a disk.
    #[inline(always)]
    pub fn take(packed: &mut &'a [u8]) -> Cell<'a> {
        let cell;
        (cell, *packed) = match *packed {
            [INT, rest @ ..] => {
                postcard::take_from_bytes(rest).map(|(integer, rest)| (Cell::Int(integer), rest))
            }
            other => postcard::take_from_bytes(other),
        }
        .expect("the bytes are packed");
        cell
    }

    pub fn first(mut packed: &'a [u8]) -> Cell<'a> {
        Cell::take(&mut packed)
    }

    /// What Python calls its type.
    pub fn type_name(self) -> &'static str {
        match self {
            Cell::None => "None",
            Cell::Bool(_) => "bool",
            Cell::Int(_) => "int",
            Cell::BigInt(..) => "int beyond 64 bits",
            Cell::Float(_) => "float",
            Cell::Text(_) => "str",
            Cell::Bytes(_) => "bytes",
            Cell::Decimal(_) => "Decimal",
            Cell::Date(_) => "date",
            Cell::Instant(_, false) => "naive datetime",
            Cell::Instant(_, true) => "aware datetime",
            Cell::Time(_) => "time",
            Cell::Duration(_) => "timedelta",
            Cell::Tuple => "tuple",
            Cell::List => "list",
            Cell::Dict => "dict",
            Cell::Pickle(_) | Cell::End | Cell::Spelled => "object",
        }
    }
}

pub fn date(days: i32) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(days)
}

pub fn instant(nanos: i128) -> Option<DateTime<chrono::Utc>> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)
}

pub fn time(nanos: i64) -> Option<NaiveTime> {
    instant(nanos.into()).map(|instant| instant.time())
}

/// A scalar as plain text: times as in ISO 8601, and floats so that they read back as floats.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut some = |shown: Option<&dyn fmt::Debug>| shown.ok_or(fmt::Error)?.fmt(out);
        match *self {
            Cell::Bool(value) => some(Some(&value)),
            Cell::Int(value) => some(Some(&value)),
            Cell::Float(value) => some(Some(&value)),
            Cell::Date(days) => some(date(days).as_ref().map(|date| date as _)),
            Cell::Time(nanos) => some(time(nanos).as_ref().map(|time| time as _)),
            Cell::Instant(nanos, true) => some(instant(nanos).as_ref().map(|utc| utc as _)),
            Cell::Instant(nanos, false) => {
                some(instant(nanos).map(|utc| utc.naive_utc()).as_ref().map(|naive| naive as _))
            }
            Cell::Duration(nanos) => {
                let (sign, nanos) = (if nanos < 0 { "-" } else { "" }, nanos.abs());
                write!(out, "{sign}PT{}.{:09}S", nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND)
            }
            Cell::Decimal(digits) => out.write_str(digits),
            Cell::Text(text) => write!(out, "{text}"),
            Cell::BigInt(is_negative, magnitude) => {
                let sign = if is_negative { "-" } else { "" };
                write!(out, "{sign}{}", num_bigint::BigUint::from_bytes_be(magnitude))
            }
            other => out.write_str(other.type_name()),
        }
    }
}

/// Takes one whole value from the front.
pub fn take_value<'a>(packed: &mut &'a [u8]) -> &'a [u8] {
    let (start, mut open) = (*packed, 0);
    loop {
        match Cell::take(packed) {
            Cell::Tuple | Cell::List | Cell::Dict => open += 1,
            Cell::End => open -= 1,
            _ => {}
        }
        if open == 0 {
            return &start[..start.len() - packed.len()];
        }
    }
}

/// The values within a packed container.
pub fn members(mut container: &[u8]) -> impl Iterator<Item = &[u8]> {
    Cell::take(&mut container);
    std::iter::from_fn(move || {
        (Cell::first(container) != Cell::End).then(|| take_value(&mut container))
    })
}

/// The keys and values of a packed dict.
pub fn items(dict: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut members = members(dict);
    std::iter::from_fn(move || members.next().zip(members.next()))
}

/// One packed value. It debugs roughly as Python would show it.
#[derive(Clone, Copy)]
pub struct Packed<'a>(pub &'a [u8]);

impl<'a> Packed<'a> {
    /// The spelling of the key that a shuffled value carries, if any, and the value itself.
    #[inline]
    pub fn spelling_and_value(self) -> (Option<&'a [u8]>, &'a [u8]) {
        match self.0 {
            [SPELLED, rest @ ..] => {
                let mut rest = rest;
                (Some(take_value(&mut rest)), rest)
            }
            value => (None, value),
        }
    }
}

impl fmt::Debug for Packed<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match Cell::first(self.0) {
            Cell::Text(text) => text.fmt(out),
            Cell::Bytes(bytes) => write!(out, "b{bytes:?}"),
            Cell::Tuple | Cell::List | Cell::Dict => {
                let mut tuple = out.debug_tuple("");
                members(self.0).for_each(|member| _ = tuple.field(&Packed(member)));
                tuple.finish()
            }
            scalar => write!(out, "{scalar}"),
        }
    }
}
