//! Encodes keys as bytes that compare as the keys do.
//!
//! Each value is a tag and a body. No encoding is a prefix of another, so a tuple is its members
//! one after the other, and inverting the bytes reverses the order.
//!
//! | Type | Encoding |
//! |---|---|
//! | `None` | `01`; `Some(x)` is `02`, then `x` |
//! | integer, `bool`, `char` | `30`, plus or minus the length of the magnitude; then the value's low bytes, big-endian |
//! | float | `50`, then eight bytes. `-0.0` is `0.0`; all NaNs are one, after infinity |
//! | text, bytes | `60` or `61`; the bytes, with `00` as `01 01` and `01` as `01 02`; then `00` |

use std::cmp::Reverse;
use std::fmt::Debug;

use bstr::{BStr, BString};

const NONE: u8 = 0x01;
const SOME: u8 = 0x02;
const ZERO: u8 = 0x30;
const FLOAT: u8 = 0x50;
const TEXT: u8 = 0x60;
const BYTES: u8 = 0x61;

/// A type that records can be grouped and ordered by.
///
/// It is implemented for integers, floats, `bool`, `char`, text, bytes, `Option`, `Vec`, `Reverse`
/// and tuples, and for references to them, so that emitting a key need not allocate. For a type of
/// your own, encode and decode its fields in turn.
pub trait Key: Debug {
    /// What a reducer receives: `String` for `&str`, `(String, u8)` for `(&str, u8)`.
    type Owned: Key<Owned = Self::Owned> + 'static;

    /// Appends the encoding.
    fn encode(&self, out: &mut Vec<u8>);

    /// Takes one key from the front of `bytes`. `None` if they do not start with one.
    fn decode(bytes: &mut &[u8]) -> Option<Self::Owned>;

    /// The encoding of a key that nothing follows. Text and bytes then stand for themselves.
    #[inline(always)]
    fn encode_whole<'a>(&'a self, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        buffer.clear();
        self.encode(buffer);
        buffer
    }

    /// The inverse of [`Key::encode_whole`].
    #[inline]
    fn decode_whole(mut bytes: &[u8]) -> Option<Self::Owned> {
        Self::decode(&mut bytes)
    }
}

impl<T: Key + ?Sized> Key for &T {
    type Owned = T::Owned;

    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) {
        T::encode(self, out);
    }

    fn decode(bytes: &mut &[u8]) -> Option<T::Owned> {
        T::decode(bytes)
    }

    #[inline(always)]
    fn encode_whole<'a>(&'a self, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        T::encode_whole(self, buffer)
    }

    fn decode_whole(bytes: &[u8]) -> Option<T::Owned> {
        T::decode_whole(bytes)
    }
}

fn expect(tag: u8, bytes: &mut &[u8]) -> Option<()> {
    (*bytes.split_off_first()? == tag).then_some(())
}

#[inline(always)]
fn encode_integer(negative: bool, bits: u128, out: &mut Vec<u8>) {
    let magnitude = if negative { !bits } else { bits };
    let length = (u128::BITS - magnitude.leading_zeros()).div_ceil(8);
    out.push(if negative { ZERO - 1 - length as u8 } else { ZERO + length as u8 });
    // A copy of fixed length needs no call.
    let end = out.len() + length as usize;
    out.extend_from_slice(&bits.unbounded_shl(u128::BITS - 8 * length).to_be_bytes());
    out.truncate(end);
}

fn decode_integer<T: TryFrom<u128> + TryFrom<i128>>(bytes: &mut &[u8]) -> Option<T> {
    let tag = *bytes.split_off_first()?;
    let negative = tag < ZERO;
    let length = if negative { ZERO - 1 - tag } else { tag - ZERO };
    let body = bytes.split_off(..usize::from(length)).filter(|body| body.len() <= 16)?;
    let sign = if negative { u128::MAX } else { 0 };
    let bits = body.iter().fold(sign, |bits, &byte| bits << 8 | u128::from(byte));
    if negative { T::try_from(bits as i128).ok() } else { T::try_from(bits).ok() }
}

/// Implements `Key` for types that are their own owned form.
macro_rules! plain_keys {
    ($($type:ty),*: |$value:ident, $out:ident| $encode:expr, |$bytes:ident| $decode:expr) => {$(
        impl Key for $type {
            type Owned = $type;

            #[inline(always)]
            fn encode(&self, $out: &mut Vec<u8>) {
                let $value = *self;
                $encode
            }

            fn decode($bytes: &mut &[u8]) -> Option<$type> {
                $decode
            }
        }
    )*};
}

plain_keys!(u8, u16, u32, u64, u128, usize:
    |value, out| encode_integer(false, value as u128, out), |bytes| decode_integer(bytes));
plain_keys!(i8, i16, i32, i64, i128, isize:
    |value, out| encode_integer(value < 0, value as u128, out), |bytes| decode_integer(bytes));
plain_keys!(bool: |value, out| u8::from(value).encode(out), |bytes| Some(u8::decode(bytes)? != 0));
plain_keys!(char:
    |value, out| u32::from(value).encode(out), |bytes| char::from_u32(u32::decode(bytes)?));
plain_keys!(f32: |value, out| f64::from(value).encode(out), |bytes| Some(f64::decode(bytes)? as f32));
plain_keys!(f64: |value, out| encode_float(value, out), |bytes| decode_float(bytes));
plain_keys!((): |_value, _out| (), |_bytes| Some(()));

const SIGN: u64 = 1 << 63;

fn encode_float(value: f64, out: &mut Vec<u8>) {
    let bits = if value.is_nan() { !SIGN } else { (value + 0.0).to_bits() };
    out.push(FLOAT);
    out.extend_from_slice(&(if bits & SIGN == 0 { bits | SIGN } else { !bits }).to_be_bytes());
}

fn decode_float(bytes: &mut &[u8]) -> Option<f64> {
    expect(FLOAT, bytes)?;
    let bits = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
    Some(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits & !SIGN }))
}

fn encode_string(tag: u8, mut bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    while let Some(special) = memchr::memchr2(0, 1, bytes) {
        out.extend_from_slice(&bytes[..special]);
        out.extend_from_slice(&[1, bytes[special] + 1]);
        bytes = &bytes[special + 1..];
    }
    out.extend_from_slice(bytes);
    out.push(0);
}

fn decode_string(tag: u8, bytes: &mut &[u8]) -> Option<Vec<u8>> {
    expect(tag, bytes)?;
    let mut string = Vec::new();
    loop {
        string.extend_from_slice(bytes.split_off(..memchr::memchr2(0, 1, bytes)?)?);
        match bytes.split_off_first()? {
            0 => return Some(string),
            _ => string.push(bytes.split_off_first()?.checked_sub(1)?),
        }
    }
}

macro_rules! string_keys {
    ($($type:ty),*: $tag:ident, $owned:ty, $from_bytes:expr) => {$(
        impl Key for $type {
            type Owned = $owned;

            fn encode(&self, out: &mut Vec<u8>) {
                encode_string($tag, self.as_ref(), out);
            }

            fn decode(bytes: &mut &[u8]) -> Option<$owned> {
                $from_bytes(decode_string($tag, bytes)?)
            }

            #[inline(always)]
            fn encode_whole<'a>(&'a self, _: &'a mut Vec<u8>) -> &'a [u8] {
                self.as_ref()
            }

            #[inline]
            fn decode_whole(bytes: &[u8]) -> Option<$owned> {
                $from_bytes(bytes.to_vec())
            }
        }
    )*};
}

string_keys!(str, String: TEXT, String, |bytes| String::from_utf8(bytes).ok());
string_keys!([u8], BStr, BString: BYTES, BString, |bytes| Some(BString::new(bytes)));

impl<T: Key> Key for Option<T> {
    type Owned = Option<T::Owned>;

    fn encode(&self, out: &mut Vec<u8>) {
        out.push(if self.is_some() { SOME } else { NONE });
        self.iter().for_each(|value| value.encode(out));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self::Owned> {
        if *bytes.split_off_first()? == NONE { Some(None) } else { T::decode(bytes).map(Some) }
    }
}

/// Each member as `Some`, and then `None`.
impl<T: Key> Key for Vec<T> {
    type Owned = Vec<T::Owned>;

    fn encode(&self, out: &mut Vec<u8>) {
        self.iter().map(Some).chain([None]).for_each(|member| member.encode(out));
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self::Owned> {
        let mut members = Vec::new();
        while let Some(member) = Option::<T>::decode(bytes)? {
            members.push(member);
        }
        Some(members)
    }
}

/// Reverses the order of encoded keys.
#[inline]
pub fn invert(encoded: &mut [u8]) {
    encoded.iter_mut().for_each(|byte| *byte = !*byte);
}

impl<T: Key> Key for Reverse<T> {
    type Owned = Reverse<T::Owned>;

    fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        self.0.encode(out);
        invert(&mut out[start..]);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self::Owned> {
        let mut inverted = bytes.to_vec();
        invert(&mut inverted);
        let mut rest = &inverted[..];
        let value = T::decode(&mut rest)?;
        *bytes = &bytes[bytes.len() - rest.len()..];
        Some(Reverse(value))
    }
}

macro_rules! tuple_keys {
    ($(($($member:ident $index:tt),*))*) => {$(
        impl<$($member: Key),*> Key for ($($member,)*) {
            type Owned = ($($member::Owned,)*);

            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                $(self.$index.encode(out);)*
            }

            fn decode(bytes: &mut &[u8]) -> Option<Self::Owned> {
                Some(($($member::decode(bytes)?,)*))
            }
        }
    )*};
}

tuple_keys! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
