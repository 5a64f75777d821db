//! Lines, and the keys and values in them.

use bstr::ByteSlice;
use trimtab_shuffle::bytes::append;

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
                // Most keys are too short for a vector search to pay.
                [only] if line.len() < 32 => line[value..].iter().position(|byte| byte == only),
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

    #[inline(always)]
    pub fn pairs<'a>(&self, block: &'a [u8]) -> impl Iterator<Item = Pair<'a>> {
        lines(block).map(
            #[inline(always)]
            |(_, line)| self.pair(line),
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
