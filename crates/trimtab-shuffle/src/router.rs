//! Sends keys to ordered buckets. A poor choice of buckets costs time, never correctness.

use crate::bytes::{array, short_bytes};

/// Maps keys to buckets so that a greater key never has a lesser bucket.
pub(crate) enum Router {
    /// Everything goes to bucket 0.
    Single,
    /// By the top bits of the hash prefix.
    Hash { bits: u32 },
    /// By the eight bytes that follow what a sample of the keys had in common.
    Sampled {
        shared: Vec<u8>,
        /// A complete binary search tree: the children of `n` are `2n` and `2n + 1`.
        tree: Vec<u64>,
    },
}

impl Router {
    /// A router to `1 << bits` buckets that each get an equal part of `keys`, which is not empty.
    /// `prefix_len` bytes of each key are what `bucket` will get as its `prefix`.
    pub fn sampled(keys: &mut [&[u8]], prefix_len: usize, bits: u32) -> Router {
        keys.sort_unstable();
        let (first, last) = (keys[0], keys[keys.len() - 1]);
        let shared = match prefix_len {
            0 => &first[..crate::record::shared_prefix(first, last)],
            _ => &[],
        };
        let splitter = |node: usize| {
            let level = node.max(1).ilog2();
            let rank = (2 * (node.max(1) - (1 << level)) + 1) << (bits - level - 1);
            word(&keys[(rank * keys.len()) >> bits][shared.len()..])
        };
        Router::Sampled { shared: shared.into(), tree: (0..1 << bits).map(splitter).collect() }
    }

    /// The bucket of the key `prefix` + `key`. The prefix is empty or four bytes long.
    #[inline(always)]
    pub fn bucket(&self, prefix: &[u8], key: &[u8]) -> usize {
        let prefix_word = || u64::from(u32::from_be_bytes(array(prefix, 0))) << 32;
        match self {
            Router::Single => 0,
            Router::Hash { bits } => (prefix_word() >> (64 - bits)) as usize,
            Router::Sampled { shared, tree } => {
                let word = if !prefix.is_empty() {
                    prefix_word() | word(key) >> 32
                } else if shared.is_empty() {
                    word(key)
                } else {
                    let outside = || if key < &shared[..] { 0 } else { u64::MAX };
                    key.strip_prefix(&shared[..]).map_or_else(outside, word)
                };
                let mut node = 1;
                while let Some(&splitter) = tree.get(node) {
                    node = 2 * node + usize::from(word >= splitter);
                }
                node - tree.len()
            }
        }
    }
}

/// The first eight bytes, filled up with zeros.
#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => (short_bytes(bytes) as u64).swap_bytes(),
    }
}
