//! Lines, and the keys and values in them.

use bstr::ByteSlice;
use trimtab_io::scan::{matches, positions};
use trimtab_shuffle::bytes::append;
use wide::u8x16;

pub(crate) type Pair<'a> = (&'a [u8], &'a [u8]);

/// The lines of a block, which end at LF, CRLF or CR, each with the place where it starts.
#[inline(always)]
pub(crate) fn lines(block: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let (mut ends, mut start) = (memchr::memchr2_iter(b'\n', b'\r', block), 0);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let end = ends.next().or((start < block.len()).then_some(block.len()))?;
            let next = match block[end..].starts_with(b"\r\n") {
                true => ends.next()? + 1,
                false => end + 1,
            };
            let start = std::mem::replace(&mut start, next);
            Some((start, &block[start..end]))
        },
    )
}

/// Where in a program's line the key ends.
#[derive(Clone)]
pub(crate) struct Cut {
    pub separator: Vec<u8>,
    /// How many fields the key has. With 0, it is always the whole line.
    pub fields: usize,
}

impl Cut {
    /// `None` if the line has too few separators.
    #[inline(always)]
    pub fn find<'a>(&self, line: &'a [u8]) -> Option<Pair<'a>> {
        let (mut key_end, mut value) = (None, 0);
        for _ in 0..self.fields {
            let found = match &self.separator[..] {
                [only] => memchr::memchr(*only, &line[value..]),
                longer => line[value..].find(longer),
            };
            key_end = Some(value + found?);
            value += found? + self.separator.len();
        }
        Some((&line[..key_end?], &line[value..]))
    }

    #[inline(always)]
    pub fn pair<'a>(&self, line: &'a [u8]) -> Pair<'a> {
        self.find(line).unwrap_or((line, &[]))
    }

    /// The pair of each of the [`lines`]. One scan finds the line ends and the separators.
    #[inline(always)]
    pub fn pairs<'a>(&self, block: &'a [u8]) -> impl Iterator<Item = Pair<'a>> {
        let first = self.separator[0];
        let is_stop = move |lane: u8x16| {
            let is = |byte| lane.simd_eq(u8x16::splat(byte));
            is(b'\n') | is(b'\r') | is(first)
        };
        let (mut stops, mut next) = (positions(block, move |bytes| matches(bytes, is_stop)), 0);
        let is_usual = self.separator.len() == 1 && self.fields == 1;
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let first_stop = stops.next().or((next < block.len()).then_some(block.len()))?;
                let mut end = first_stop;
                while block.get(end).is_some_and(|byte| !matches!(byte, b'\n' | b'\r')) {
                    end = stops.next().unwrap_or(block.len());
                }
                let start = std::mem::replace(&mut next, end + 1);
                if block[end..].starts_with(b"\r\n") {
                    next = stops.next()? + 1;
                }
                Some(match is_usual {
                    true => (&block[start..first_stop], &block[end.min(first_stop + 1)..end]),
                    false => self.pair(&block[start..end]),
                })
            },
        )
    }
}

/// How a key and its value become a line.
#[derive(Clone, PartialEq)]
pub(crate) enum Join {
    With(Vec<u8>),
    KeyOnly,
    ValueOnly,
}

impl Join {
    #[inline(always)]
    pub fn append(&self, (key, value): Pair, to: &mut Vec<u8>) {
        match self {
            Join::With(separator) => {
                append(to, key);
                append(to, separator);
                append(to, value);
            }
            Join::KeyOnly => append(to, key),
            Join::ValueOnly => append(to, value),
        }
        to.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn one_scan_agrees_with_cutting_each_line(
            text in "[ab:\r\n]{0,200}",
            separator in "[:\r]|::",
            fields in 0..3usize,
        ) {
            let cut = Cut { separator: separator.into(), fields };
            let plain = text.replace("\r\n", "\n").replace('\r', "\n");
            let pairs = plain.split_terminator('\n').map(|line| cut.pair(line.as_bytes()));
            prop_assert!(cut.pairs(text.as_bytes()).eq(pairs));
        }
    }
}
