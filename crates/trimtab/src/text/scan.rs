//! Finds words, fields and lines, 64 bytes at a time.

use std::any::Any;
use std::fmt::Display;
use std::ops::Range;
use std::str::FromStr;

use bstr::{BStr, ByteSlice};
use trimtab_io::scan::{self, positions};
use trimtab_shuffle::bytes::short_bytes;
use wide::u8x16;

use crate::error::excerpt;
use crate::{Error, Result};

/// Many lines are shorter than a lane, and a call to copy them would cost more than the scan.
#[inline(always)]
fn matches(bytes: &[u8], test: impl Fn(u8x16) -> u8x16) -> u64 {
    match bytes.len() {
        16.. => scan::matches(bytes, test),
        length => scan::padded_matches(short_bytes(bytes).to_le_bytes(), length, test),
    }
}

#[inline(always)]
fn positions_of(byte: u8, bytes: &[u8]) -> impl Iterator<Item = usize> {
    positions(bytes, move |bytes| matches(bytes, |lane| lane.simd_eq(u8x16::splat(byte))))
}

#[inline(always)]
pub(super) fn newlines(block: &[u8]) -> impl Iterator<Item = usize> {
    positions_of(b'\n', block)
}

/// Each line of a block, cut before its first tab. One scan finds both.
#[inline(always)]
pub(super) fn keys_and_rests(block: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let is_stop =
        |lane: u8x16| lane.simd_eq(u8x16::splat(b'\t')) | lane.simd_eq(u8x16::splat(b'\n'));
    let (mut stops, mut start) = (positions(block, move |bytes| matches(bytes, is_stop)), 0);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let key_end = stops.next()?;
            let mut end = key_end;
            while block[end] != b'\n' {
                end = stops.next()?;
            }
            Some((&block[std::mem::replace(&mut start, end + 1)..key_end], &block[key_end..end]))
        },
    )
}

/// The tab-separated fields of a line. There is always at least one.
#[inline(always)]
pub(super) fn split_fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut tabs, mut start) = (positions_of(b'\t', line), 0);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let end = tabs.next().unwrap_or(line.len());
            line.get(std::mem::replace(&mut start, end + 1)..end)
        },
    )
}

/// The runs of bytes between ASCII white space: space, tab, LF, VT, FF and CR.
///
/// ```
/// assert!(trimtab::words(" to\tbe ").eq(["to", "be"]));
/// ```
#[inline(always)]
pub fn words<T: AsRef<[u8]> + ?Sized>(text: &T) -> impl Iterator<Item = &BStr> {
    let text = text.as_ref();
    word_ranges(text).map(|word| text[word].as_bstr())
}

#[inline(always)]
pub(super) fn word_ranges(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut in_word = 0;
    let mut edges = positions(
        text,
        #[inline(always)]
        move |bytes| {
            let letters = matches(bytes, |lane| {
                let control = lane - u8x16::splat(b'\t');
                let is_control = control.min(u8x16::splat(b'\r' - b'\t')).simd_eq(control);
                !(is_control | lane.simd_eq(u8x16::splat(b' ')))
            });
            letters ^ (letters << 1 | std::mem::replace(&mut in_word, letters >> 63))
        },
    );
    std::iter::from_fn(
        #[inline(always)]
        move || Some(edges.next()?..edges.next()?),
    )
}

/// The first `N` tab-separated fields of a line, or an error if it has fewer.
///
/// ```
/// let [user, time] = trimtab::fields("ann\t17\t/home")?;
/// assert!(user == "ann" && trimtab::parse::<u32>(time)? == 17);
/// # trimtab::Result::Ok(())
/// ```
#[inline(always)]
pub fn fields<const N: usize>(line: &(impl AsRef<[u8]> + ?Sized)) -> Result<[&BStr; N]> {
    let line = line.as_ref();
    let mut found = split_fields(line);
    let mut fields = [BStr::new(b""); N];
    for field in &mut fields {
        *field = found.next().ok_or_else(|| missing_column(line, N))?.as_bstr();
    }
    Ok(fields)
}

#[cold]
pub(super) fn missing_column(line: &[u8], column: usize) -> Error {
    let line = excerpt(line);
    Error::Record(format!(
        "{line} has no column {column}; columns are separated by tabs, unless --format says otherwise"
    ))
}

/// Parses a field, with an error that shows it.
#[inline(always)]
pub fn parse<T: FromStr<Err: Display> + Any>(field: &(impl AsRef<[u8]> + ?Sized)) -> Result<T> {
    plain_integer(field.as_ref()).map_or_else(|| parse_text(field.as_ref()), Ok)
}

/// Reads the usual types of integer several digits at a time, without a pass to check for UTF-8.
#[inline(always)]
fn plain_integer<T: Any>(field: &[u8]) -> Option<T> {
    let mut parsed = None;
    macro_rules! parse_if_it_is {
        ($($type:ty),*) => {$(
            if let Some(parsed) = (&mut parsed as &mut dyn Any).downcast_mut::<Option<$type>>() {
                *parsed = atoi_simd::parse::<_, false, false>(field).ok();
            }
        )*};
    }
    parse_if_it_is!(i32, i64, u32, u64, usize);
    parsed
}

#[inline]
fn parse_text<T: FromStr<Err: Display>>(field: &[u8]) -> Result<T> {
    let parsed = match field.to_str() {
        Ok(text) => text.parse().map_err(|cause: T::Err| cause.to_string()),
        Err(cause) => Err(cause.to_string()),
    };
    parsed.map_err(|cause| {
        let wanted = std::any::type_name::<T>();
        Error::Record(format!("{} is not a valid {wanted}: {cause}", excerpt(field)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn integers_parse_as_in_the_standard_library(
            text in "[-+ ]?0{0,3}([0-9]{0,21}|922337203685477580[6-9]|429496729[4-7])[x./:]?",
        ) {
            prop_assert_eq!(parse::<i64>(&text).ok(), text.parse().ok());
            prop_assert_eq!(parse::<u64>(&text).ok(), text.parse().ok());
            prop_assert_eq!(parse::<i32>(&text).ok(), text.parse().ok());
            prop_assert_eq!(parse::<u32>(&text).ok(), text.parse().ok());
        }

        #[test]
        fn scans_agree_with_splitting_byte_by_byte(
            bytes in prop::collection::vec(prop::sample::select(&b"aaa\0\x08\t\n\x0b\r\x0e \xff"[..]), 200),
        ) {
            for text in (0..bytes.len()).map(|length| &bytes[..length]) {
                let pieces = text.split(|byte| b" \t\n\x0b\x0c\r".contains(byte));
                prop_assert!(words(text).eq(pieces.filter(|piece| !piece.is_empty())));
                prop_assert!(split_fields(text).eq(text.split(|&byte| byte == b'\t')));
            }
        }
    }
}
