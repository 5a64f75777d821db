//! A record, and its bytes in a buffer or a file: header, key, order, value.

use std::cmp::Ordering;

use crate::bytes::array;

/// What is shuffled. Records are ordered by `key`, then `order`, then by where they came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    /// Records with equal keys form a group.
    pub key: &'a [u8],
    /// Orders the records of a group.
    pub order: &'a [u8],
    /// Never looked at.
    pub value: &'a [u8],
}

/// Every buffer of records ends with this many spare bytes, so that a word can be loaded anywhere.
pub(crate) const PADDING: usize = 8;

/// The lengths of a record's parts: one byte each or, after this byte, four bytes each.
const LONG: u8 = 0xff;

/// The lengths of a record's parts.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// The key's length plus one. Zero, in a file, stands for the key of the record before.
    pub key_code: usize,
    pub order: usize,
    pub value: usize,
}

impl Header {
    pub const MOST_BYTES: usize = 13;

    #[inline(always)]
    fn is_short(self) -> bool {
        self.key_code < LONG as usize && (self.order | self.value) <= u8::MAX as usize
    }

    #[inline(always)]
    pub fn encoded_len(self) -> usize {
        if self.is_short() { 3 } else { Header::MOST_BYTES }
    }

    /// Writes it to the start of `to`, and returns its length.
    #[inline(always)]
    pub fn write(self, to: &mut [u8]) -> usize {
        let lengths = [self.key_code, self.order, self.value];
        if self.is_short() {
            to[..3].copy_from_slice(&lengths.map(|length| length as u8));
        } else {
            to[0] = LONG;
            let lengths = lengths.map(|length| (length as u32).to_le_bytes());
            to[1..Header::MOST_BYTES].copy_from_slice(lengths.as_flattened());
        }
        self.encoded_len()
    }

    /// Reads the header at `at`, and returns where it ends.
    #[inline(always)]
    pub fn read(bytes: &[u8], at: usize) -> (Header, usize) {
        let [key_code, order, value] = array::<3>(bytes, at).map(usize::from);
        if key_code != LONG as usize {
            return (Header { key_code, order, value }, at + 3);
        }
        let [key_code, order, value] =
            [1, 5, 9].map(|field| u32::from_le_bytes(array(bytes, at + field)) as usize);
        (Header { key_code, order, value }, at + Header::MOST_BYTES)
    }
}

/// Where a record's parts lie in a buffer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spans {
    pub key: usize,
    pub key_end: usize,
    pub order: usize,
    pub value: usize,
    pub end: usize,
}

impl Spans {
    /// Of the record at `at`, which has its own key.
    #[inline(always)]
    pub fn read(bytes: &[u8], at: usize) -> Spans {
        let (header, key) = Header::read(bytes, at);
        let order = key + header.key_code - 1;
        let value = order + header.order;
        Spans { key, key_end: order, order, value, end: value + header.value }
    }

    #[inline(always)]
    pub fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.key..self.key_end]
    }

    #[inline(always)]
    pub fn record(self, bytes: &[u8]) -> Record<'_> {
        let (order, value) = (&bytes[self.order..self.value], &bytes[self.value..self.end]);
        Record { key: self.key(bytes), order, value }
    }
}

/// How many bytes of a key a [`window`] shows.
pub(crate) const WINDOW: usize = 7;

/// The first seven bytes of `bytes[start..end]` and then its length, up to eight, as a number.
///
/// Windows that differ compare as their keys do. Equal windows mean equal keys, unless
/// [`continues`]. No window is `u64::MAX`.
#[inline(always)]
pub(crate) fn window(bytes: &[u8], start: usize, end: usize) -> u64 {
    let length = (end - start).min(WINDOW + 1);
    let shown = !(u64::MAX >> (8 * length.min(WINDOW)));
    u64::from_be_bytes(array(bytes, start)) & shown | length as u64
}

/// Whether the key is longer than its window.
#[inline(always)]
pub(crate) fn continues(window: u64) -> bool {
    window as u8 > WINDOW as u8
}

/// Compares two spans of padded buffers. Short ones need no call to `memcmp`.
#[inline(always)]
pub(crate) fn compare(a: (&[u8], usize, usize), b: (&[u8], usize, usize)) -> Ordering {
    for skipped in [0, WINDOW] {
        let [first, second] = [a, b].map(|(bytes, start, end)| window(bytes, start + skipped, end));
        if first != second || !continues(first) {
            return first.cmp(&second);
        }
    }
    a.0[a.1..a.2].cmp(&b.0[b.1..b.2])
}

/// The length of the prefix that two byte strings share.
#[inline]
pub(crate) fn shared_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let equal = 8 * words.take_while(|(a, b)| a == b).count();
    equal + a[equal..].iter().zip(&b[equal..]).take_while(|(a, b)| a == b).count()
}
