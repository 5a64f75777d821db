//! Keys as bytes that are equal when Python says so, and that sort as Python would.
//!
//! A key that is a `str` is its UTF-8, like a text key of Rust or of the command line. Any other is
//! a byte that no UTF-8 starts with, and then its *member* encoding. Members are tagged, and none is
//! a prefix of another:
//!
//! | Value | Member |
//! |---|---|
//! | number | Its floor as an integer of any size; then any fraction, as the nearest float and how it differs |
//! | `str`, `bytes`, dates and times | A tag, then as [`trimtab::Key`] encodes the text or the count |
//! | tuple | A tag, its members, and a zero |
//! | `None` | The last tag, so that it sorts last |

use std::fmt;

use num_bigint::{BigInt, Sign};
use num_traits::FromPrimitive;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use trimtab::{BStr, Key};

use super::{Cell, Exactness, Packed, pack};
use crate::python::Failure;

const MEMBER: u8 = 0xff;
const REVERSED_MEMBER: u8 = 0xfe;

const END: u8 = 0;
const MINUS_INFINITY: u8 = 0x10;
const HUGE_NEGATIVE: u8 = 0x11;
// Those between are the tags of `i128`.
const HUGE: u8 = 0x50;
const INFINITY: u8 = 0x51;
const NOT_A_NUMBER: u8 = 0x52;
const TEXT: u8 = 0x60;
const BYTES: u8 = 0x61;
const DATE: u8 = 0x70;
const NAIVE: u8 = 0x71;
const AWARE: u8 = 0x72;
const TIME: u8 = 0x73;
const DURATION: u8 = 0x74;
const TUPLE: u8 = 0x80;
const NONE: u8 = 0xf0;

/// What follows a number's floor.
const WHOLE: u8 = 0;
const FRACTION: u8 = 1;

/// An encoded key.
#[derive(Clone, PartialEq)]
pub struct PyKey(pub Vec<u8>);

/// The same, borrowed.
#[derive(Clone, Copy)]
pub struct KeyBytes<'a>(pub &'a [u8]);

macro_rules! keys {
    ($($type:ty),*) => {$(
        impl Key for $type {
            type Owned = PyKey;

            fn encode(&self, out: &mut Vec<u8>) {
                self.0[..].encode(out);
            }

            fn decode(bytes: &mut &[u8]) -> Option<PyKey> {
                <[u8]>::decode(bytes).map(|bytes| PyKey(bytes.into()))
            }

            #[inline(always)]
            fn encode_whole<'a>(&'a self, _: &'a mut Vec<u8>) -> &'a [u8] {
                &self.0
            }

            #[inline]
            fn decode_whole(bytes: &[u8]) -> Option<PyKey> {
                Some(PyKey(bytes.into()))
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                let mut packed = Vec::new();
                match decode(&self.0, &mut packed) {
                    Some(()) => Packed(&packed).fmt(out),
                    // A report knows only the start of a long key.
                    None => BStr::new(&self.0).fmt(out),
                }
            }
        }
    )*};
}

keys!(PyKey, KeyBytes<'_>);

/// What a packed value is encoded for.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Key,
    /// The order of a key's values, or of the records of a sort. Not decoded for the user.
    Order {
        is_reversed: bool,
    },
}

/// Encodes a packed value into `out`, and returns whether decoding gives the same types back.
#[inline]
pub fn encode(mut packed: &[u8], what: Use, out: &mut Vec<u8>) -> Result<bool, Failure> {
    out.clear();
    let cell = Cell::take(&mut packed);
    if let (Cell::Text(text), Use::Key) = (cell, what) {
        out.extend_from_slice(text);
        return Ok(true);
    }
    let is_reversed = what == Use::Order { is_reversed: true };
    out.push(if is_reversed { REVERSED_MEMBER } else { MEMBER });
    let is_exact = member(cell, &mut packed, out)
        .map_err(|cell| unusable(&format!("it holds a value of type {}", cell.type_name())))?;
    if is_reversed {
        trimtab_shuffle::key::invert(&mut out[1..]);
    }
    Ok(is_exact)
}

/// [`encode`] for an object. `packed` is only a buffer.
#[inline]
pub fn encode_object(
    object: &Bound<PyAny>,
    what: Use,
    packed: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<bool, Failure> {
    if what == Use::Key
        && object.is_exact_instance_of::<PyString>()
        && let Ok(Ok(text)) = object.cast_exact::<PyString>().map(|text| text.to_str())
    {
        out.clear();
        out.extend_from_slice(text.as_bytes());
        return Ok(true);
    }
    packed.clear();
    let is_exact = pack(object, Exactness::Key, packed).map_err(|error| {
        match error.is_instance_of::<PyTypeError>(object.py()) {
            true => unusable(&error.value(object.py()).to_string()),
            false => error.into(),
        }
    })?;
    Ok(encode(packed, what, out)? && is_exact)
}

fn unusable(why: &str) -> Failure {
    Failure::of_record(format!(
        "a key cannot be used: {why}; keys are None, bool, int, float, Decimal, str, bytes, dates, \
         times and tuples of them"
    ))
}

fn tagged(tag: u8, body: impl Key, out: &mut Vec<u8>) -> bool {
    out.push(tag);
    body.encode(out);
    true
}

fn member<'a>(cell: Cell<'a>, rest: &mut &'a [u8], out: &mut Vec<u8>) -> Result<bool, Cell<'a>> {
    Ok(match cell {
        Cell::Int(integer) => {
            integer.encode(out);
            tagged(WHOLE, (), out)
        }
        Cell::Text(text) => tagged(TEXT, text, out),
        Cell::Bytes(bytes) => tagged(BYTES, bytes, out),
        Cell::None => tagged(NONE, (), out),
        Cell::Bool(truth) => !member(Cell::Int(truth.into()), rest, out)?,
        Cell::BigInt(is_negative, magnitude) => {
            let sign = if is_negative { Sign::Minus } else { Sign::Plus };
            integer(&BigInt::from_bytes_be(sign, magnitude), out);
            tagged(WHOLE, (), out)
        }
        Cell::Float(number) if number.is_nan() => tagged(NOT_A_NUMBER, (), out),
        Cell::Float(f64::INFINITY) => tagged(INFINITY, (), out),
        Cell::Float(f64::NEG_INFINITY) => tagged(MINUS_INFINITY, (), out),
        Cell::Float(number) => {
            match number.floor() {
                floor if floor.abs() < 1e18 => (floor as i64).encode(out),
                floor => integer(&BigInt::from_f64(floor).ok_or(cell)?, out),
            }
            match number == number.floor() {
                true => !tagged(WHOLE, (), out),
                false => tagged(FRACTION, (number, 0i8), out),
            }
        }
        Cell::Decimal(digits) => decimal(digits, out).map(|()| false).ok_or(cell)?,
        Cell::Date(days) => tagged(DATE, days, out),
        Cell::Instant(nanos, is_aware) => tagged(if is_aware { AWARE } else { NAIVE }, nanos, out),
        Cell::Time(nanos) => tagged(TIME, nanos, out),
        Cell::Duration(nanos) => tagged(DURATION, nanos, out),
        Cell::Tuple => {
            let mut is_exact = tagged(TUPLE, (), out);
            loop {
                match Cell::take(rest) {
                    Cell::End => break tagged(END, (), out) && is_exact,
                    cell => is_exact &= member(cell, rest, out)?,
                }
            }
        }
        _ => return Err(cell),
    })
}

fn integer(number: &BigInt, out: &mut Vec<u8>) {
    let (sign, magnitude) = number.to_bytes_be();
    let huge = (magnitude.len(), &magnitude[..]);
    match i128::try_from(number) {
        Ok(small) => small.encode(out),
        Err(_) if sign == Sign::Minus => _ = tagged(HUGE_NEGATIVE, std::cmp::Reverse(huge), out),
        Err(_) => _ = tagged(HUGE, huge, out),
    }
}

/// A fraction is its nearest float, the side of that on which it lies, and unless it is that float,
/// its digits.
fn decimal(digits: &str, out: &mut Vec<u8>) -> Option<()> {
    fn parts(digits: &str) -> (usize, &str, &str) {
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        (whole.len(), whole, fraction.trim_end_matches('0'))
    }
    let (_, whole, fraction) = parts(digits);
    let is_negative = whole.starts_with('-');
    integer(&(whole.parse::<BigInt>().ok()? - u8::from(is_negative && !fraction.is_empty())), out);
    if fraction.is_empty() {
        return tagged(WHOLE, (), out).then_some(());
    }
    let nearest: f64 = digits.parse().ok()?;
    // A float has as many decimal places as binary ones.
    let places = (54.0 - nearest.abs().log2()).clamp(1.0, 1074.0) as usize;
    let side = parts(digits).cmp(&parts(&format!("{nearest:.places$}")));
    tagged(FRACTION, (nearest, if is_negative { side.reverse() } else { side } as i8), out);
    match side.is_eq() {
        true => {}
        false if is_negative => std::cmp::Reverse(fraction).encode(out),
        false => fraction.encode(out),
    }
    Some(())
}

/// Packs a key: as it was spelled, if a value has brought that along.
#[inline]
pub fn append_spelled(key: &PyKey, spelling: Option<&[u8]>, out: &mut Vec<u8>) {
    match spelling {
        Some(spelling) => out.extend_from_slice(spelling),
        None => decode(&key.0, out).expect("a shuffled key is whole"),
    }
}

/// Packs the usual spelling of an encoded key. `None` if the key is cut short.
#[inline]
fn decode(key: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match key {
        [MEMBER, rest @ ..] => decode_member(&mut &rest[..], out),
        [REVERSED_MEMBER, rest @ ..] => {
            decode_member(&mut &rest.iter().map(|byte| !byte).collect::<Vec<_>>()[..], out)
        }
        text => {
            Cell::text(text).write(out);
            Some(())
        }
    }
}

fn decode_member(bytes: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let whole = *bytes;
    match *bytes.split_off_first()? {
        TEXT => Cell::text(&<[u8]>::decode(bytes)?).write(out),
        BYTES => Cell::Bytes(<[u8]>::decode(bytes)?.as_ref()).write(out),
        NONE => Cell::None.write(out),
        NOT_A_NUMBER => Cell::Float(f64::NAN).write(out),
        INFINITY => Cell::Float(f64::INFINITY).write(out),
        MINUS_INFINITY => Cell::Float(f64::NEG_INFINITY).write(out),
        DATE => Cell::Date(i32::decode(bytes)?).write(out),
        tag @ (NAIVE | AWARE) => Cell::Instant(i128::decode(bytes)?, tag == AWARE).write(out),
        TIME => Cell::Time(i64::decode(bytes)?).write(out),
        DURATION => Cell::Duration(i128::decode(bytes)?).write(out),
        TUPLE => {
            Cell::Tuple.write(out);
            while *bytes.first()? != END {
                decode_member(bytes, out)?;
            }
            bytes.split_off_first();
            Cell::End.write(out);
        }
        HUGE => {
            let (_, magnitude) = <(usize, &[u8])>::decode(bytes)?;
            decode_number(Cell::BigInt(false, magnitude.as_ref()), bytes, out)?;
        }
        HUGE_NEGATIVE => {
            let (_, magnitude) = std::cmp::Reverse::<(usize, &[u8])>::decode(bytes)?.0;
            decode_number(Cell::BigInt(true, magnitude.as_ref()), bytes, out)?;
        }
        _ => {
            *bytes = whole;
            let floor = i128::decode(bytes)?;
            let magnitude = floor.unsigned_abs().to_be_bytes();
            let big = Cell::BigInt(floor < 0, BStr::new(&magnitude));
            decode_number(floor.try_into().map_or(big, Cell::Int), bytes, out)?;
        }
    }
    Some(())
}

fn decode_number(floor: Cell, bytes: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    match *bytes.split_off_first()? {
        WHOLE => floor.write(out),
        _ => {
            let (nearest, side) = <(f64, i8)>::decode(bytes)?;
            match side {
                0 => {}
                _ if nearest.is_sign_negative() => drop(std::cmp::Reverse::<&str>::decode(bytes)?),
                _ => drop(str::decode(bytes)?),
            }
            Cell::Float(nearest).write(out);
        }
    }
    Some(())
}
