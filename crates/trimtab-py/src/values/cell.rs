//! The packed form.

use std::fmt;

use chrono::{DateTime, NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};
use trimtab::BStr;
use trimtab_shuffle::bytes::{append, short_bytes};

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// The first byte of the cells that are too usual to go through serde. An integer's counts the bytes
/// that follow, and a short text's too.
const NONE: u8 = 0;
const END: u8 = 0x20;
const SPELLED: u8 = 0x21;
const TUPLE: u8 = 0x22;
const LIST: u8 = 0x23;
const DICT: u8 = 0x24;
const FLOAT: u8 = 0x25;
const INT: u8 = 0x30;
const SHORT_TEXT: u8 = 0x80;

/// A scalar, or the start or end of a container.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Cell<'a> {
    None,
    Bool(bool),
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
    #[serde(skip)]
    Tuple,
    #[serde(skip)]
    List,
    /// Keys and values in turn.
    #[serde(skip)]
    Dict,
    #[serde(skip)]
    Float(f64),
    #[serde(skip)]
    Int(i64),
    #[serde(skip)]
    End,
    /// A key as it was emitted, which its encoding does not give back, and then a value. No `End`.
    #[serde(skip)]
    Spelled,
}

impl<'a> Cell<'a> {
    pub fn text(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Cell<'a> {
        Cell::Text(BStr::new(text))
    }

    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Cell::Int(integer) => {
                let (bytes, length) = packed_int(integer);
                // A copy of fixed length needs no call.
                let end = out.len() + length;
                out.extend_from_slice(&bytes);
                out.truncate(end);
            }
            Cell::Text(text) if text.len() < 0x80 => {
                out.push(SHORT_TEXT + text.len() as u8);
                append(out, text);
            }
            Cell::Float(float) => {
                out.push(FLOAT);
                out.extend_from_slice(&float.to_le_bytes());
            }
            Cell::None => out.push(NONE),
            Cell::Tuple => out.push(TUPLE),
            Cell::List => out.push(LIST),
            Cell::Dict => out.push(DICT),
            Cell::End => out.push(END),
            Cell::Spelled => out.push(SPELLED),
            other => trimtab::append_value(&other, out).expect("a cell is plain data"),
        }
    }

    /// Packed bytes come from this program alone, and through checksums if from a disk.
    #[inline(always)]
    pub fn take(packed: &mut &'a [u8]) -> Cell<'a> {
        let (tag, rest) = (packed[0], &packed[1..]);
        let cell;
        (cell, *packed) = match tag {
            SHORT_TEXT.. => {
                let (text, rest) = rest.split_at(usize::from(tag - SHORT_TEXT));
                (Cell::text(text), rest)
            }
            INT.. => {
                let (bytes, after) = rest.split_at(usize::from(tag - INT));
                let zigzag = match rest.first_chunk() {
                    Some(&word) => {
                        u64::from_le_bytes(word) & !u64::MAX.unbounded_shl(8 * bytes.len() as u32)
                    }
                    None => short_bytes(bytes) as u64,
                };
                (Cell::Int((zigzag >> 1) as i64 ^ -(zigzag as i64 & 1)), after)
            }
            FLOAT => {
                let (bytes, rest) = rest.split_first_chunk().expect("the bytes are packed");
                (Cell::Float(f64::from_le_bytes(*bytes)), rest)
            }
            NONE => (Cell::None, rest),
            TUPLE => (Cell::Tuple, rest),
            LIST => (Cell::List, rest),
            DICT => (Cell::Dict, rest),
            END => (Cell::End, rest),
            SPELLED => (Cell::Spelled, rest),
            _ => postcard::take_from_bytes(packed).expect("the bytes are packed"),
        };
        cell
    }

    #[inline(always)]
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

/// The cell of an integer, with padding after it, and its length without that.
#[inline(always)]
pub fn packed_int(integer: i64) -> ([u8; 16], usize) {
    let zigzag = (integer << 1 ^ integer >> 63) as u64;
    let length = (u64::BITS - zigzag.leading_zeros()).div_ceil(8) as u8;
    ((u128::from(zigzag) << 8 | u128::from(INT + length)).to_le_bytes(), 1 + usize::from(length))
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
#[inline]
fn take_value<'a>(packed: &mut &'a [u8]) -> &'a [u8] {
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

/// Values that follow each other.
pub fn each_value(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || (!packed.is_empty()).then(|| take_value(&mut packed)))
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
