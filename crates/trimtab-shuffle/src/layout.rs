//! The orders that a shuffle can have.

use crate::stable_hash;

/// What comes before a key in a shuffle, and so decides its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Nothing: keys are in their own order.
    Sorted,
    /// The top half of the key's hash, which spreads any keys evenly and sorts fastest.
    Hashed,
    /// A number that the job gives each record. Keys are in their own order within it.
    Partitioned,
}

impl Layout {
    /// The bytes that precede each key.
    #[inline]
    pub fn prefix_len(self) -> usize {
        if self == Layout::Sorted { 0 } else { size_of::<u32>() }
    }

    /// Where the keys with a given partition or hash prefix start.
    pub fn prefix_start(prefix: u32) -> trimtab_plan::Position {
        trimtab_plan::Position::before(prefix.to_be_bytes())
    }

    #[inline(always)]
    pub(crate) fn prefix(self, partition: u32, key: &[u8]) -> [u8; 4] {
        match self {
            Layout::Hashed => ((stable_hash(key) >> 32) as u32).to_be_bytes(),
            Layout::Sorted | Layout::Partitioned => partition.to_be_bytes(),
        }
    }
}

#[test]
fn the_hash_is_xxh3() {
    assert_eq!(stable_hash(b""), 0x2d06_8005_38d3_94c2);
    assert_eq!(stable_hash(b"abc"), 0x78af_5f94_892f_3950);
}
