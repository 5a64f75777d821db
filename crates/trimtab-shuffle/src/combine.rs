//! Combines the values of equal keys before they are shuffled.
//!
//! Entries lie in the order of their arrival, so the frequent keys, which come early, share a few
//! pages and cache lines. A table of four-byte slots finds them.
//!
//! Both may still miss the cache. So pairs are staged, and a batch's slots and then its entries are
//! prefetched in tight loops, in which the misses overlap, before any key is compared.

use std::hash::{BuildHasher, RandomState};

use crate::bytes::{array, short_bytes};
use crate::machine::{prefetch, prepare};

const BATCH: usize = 256;
const FEWEST_SLOTS: usize = 8 * BATCH;
/// A batch ends early once its long keys take this many bytes.
const BATCH_KEY_BYTES: usize = 8 << 10;
/// Below this many slots, the table grows early and fourfold.
const SPARSE_SLOTS: usize = 1 << 20;
const LONGEST_INLINE: usize = 15;
/// A mask for each length of an inline key.
const FIRST_BYTES: [u128; LONGEST_INLINE + 1] = {
    let (mut masks, mut length) = ([0; _], 1);
    while length <= LONGEST_INLINE {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

/// A key of up to 15 bytes followed by its length; or, for a longer key, its hash and then its
/// place in an arena under the top byte `LONG`.
#[derive(Clone, Copy, PartialEq)]
struct Name(u64, u64);

const LONG: u64 = 0xff << 56;

impl Name {
    #[inline(always)]
    fn is_long(self) -> bool {
        self.1 >= LONG
    }

    /// `bytes` are zero from `length` on.
    #[inline(always)]
    fn inline(bytes: u128, length: usize) -> Name {
        Name(bytes as u64, (bytes >> 64) as u64 | (length as u64) << 56)
    }

    #[inline(always)]
    fn hash(self, seeds: [u64; 2]) -> u64 {
        let product = u128::from(self.0 ^ seeds[0]) * u128::from(self.1.min(LONG) ^ seeds[1]);
        ((product >> 64) as u64 ^ product as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// Appends a long key to `arena`, after its length.
    fn store(hash: u64, key: &[u8], arena: &mut Vec<u8>) -> Name {
        let name = Name(hash, LONG | arena.len() as u64);
        arena.extend_from_slice(&(key.len() as u32).to_le_bytes());
        arena.extend_from_slice(key);
        name
    }

    #[inline(always)]
    fn long_key(self, arena: &[u8]) -> &[u8] {
        let at = (self.1 & !LONG) as usize;
        &arena[at + 4..][..u32::from_le_bytes(array(arena, at)) as usize]
    }

    #[inline(always)]
    fn with_key<T>(self, arena: &[u8], take: impl FnOnce(&[u8]) -> T) -> T {
        let inline = [self.0, self.1].map(u64::to_le_bytes);
        take(match self.is_long() {
            true => self.long_key(arena),
            false => &inline.as_flattened()[..(self.1 >> 56) as usize],
        })
    }
}

/// Slots with linear probing, at most half full. A slot is 0 if it is empty. Otherwise its low bits,
/// as many as a slot's index has, are an entry's index plus one, and the rest are of that entry's hash.
struct Slots {
    slots: Vec<u32>,
    shift: u32,
}

impl Slots {
    fn new(count: usize) -> Slots {
        let mut slots = vec![0; count];
        prepare(&mut slots);
        Slots { slots, shift: u64::BITS - count.ilog2() }
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (hash >> self.shift) as usize
    }

    /// The first entry that may have this hash and is `wanted`, or else the empty slot for it.
    #[inline(always)]
    fn find(&self, hash: u64, wanted: impl Fn(usize) -> bool) -> Result<usize, usize> {
        let (mut index, mask) = (self.home(hash), self.slots.len() - 1);
        loop {
            let slot = self.slots[index] as usize;
            if slot == 0 {
                return Err(index);
            } else if slot ^ hash as u32 as usize <= mask && wanted((slot & mask) - 1) {
                return Ok((slot & mask) - 1);
            }
            index = (index + 1) & mask;
        }
    }

    #[inline(always)]
    fn fill(&mut self, index: usize, hash: u64, entry: usize) {
        self.slots[index] = (hash as usize & !(self.slots.len() - 1) | (entry + 1)) as u32;
    }
}

/// A hash table from keys to combined values.
pub struct CombineTable<V> {
    slots: Slots,
    entries: Vec<(Name, V)>,
    long_keys: Vec<u8>,
    staged: Vec<(Name, V)>,
    staged_keys: Vec<u8>,
    /// Random, so that no input can be made to collide. The order of the slots never shows.
    seeds: [u64; 2],
    /// What the values are estimated to own elsewhere.
    heap_bytes: usize,
    limit: usize,
    last_combined: usize,
}

impl<V> CombineTable<V> {
    /// A table that asks to be drained before it passes `limit` bytes.
    pub fn new(limit: usize) -> CombineTable<V> {
        let random = RandomState::new();
        CombineTable {
            slots: Slots::new(FEWEST_SLOTS),
            entries: Vec::with_capacity(FEWEST_SLOTS / 2),
            long_keys: Vec::new(),
            staged: Vec::with_capacity(BATCH),
            staged_keys: Vec::new(),
            seeds: [0, 1].map(|which| random.hash_one(which)),
            heap_bytes: 0,
            limit,
            last_combined: 0,
        }
    }

    /// Takes a pair whose value owns `heap_bytes`. True means that `absorb` must be called now.
    #[inline(always)]
    pub fn stage(&mut self, key: &[u8], value: V, heap_bytes: usize) -> bool {
        if key.len() <= LONGEST_INLINE {
            return self.stage_named(Name::inline(short_bytes(key), key.len()), value, heap_bytes);
        }
        let name = Name::store(crate::stable_hash(key), key, &mut self.staged_keys);
        self.stage_named(name, value, heap_bytes) | (self.staged_keys.len() > BATCH_KEY_BYTES)
    }

    /// Like [`CombineTable::stage`] for the key `window[..length]`, which must be shorter than the
    /// window. One load and a mask take the place of piecing the key together.
    #[inline(always)]
    pub fn stage_start_of(
        &mut self,
        window: &[u8; 16],
        length: usize,
        value: V,
        heap_bytes: usize,
    ) -> bool {
        let bytes = u128::from_le_bytes(*window) & FIRST_BYTES[length];
        self.stage_named(Name::inline(bytes, length), value, heap_bytes)
    }

    #[inline(always)]
    fn stage_named(&mut self, name: Name, value: V, heap_bytes: usize) -> bool {
        let mut is_due = self.staged.len() >= BATCH - 1;
        self.staged.push((name, value));
        if heap_bytes > 0 {
            self.heap_bytes += heap_bytes;
            is_due |= self.heap_bytes > self.limit;
        }
        is_due
    }

    /// Folds the staged pairs in, in order. True means that `drain` must be called now.
    #[inline]
    pub fn absorb(&mut self, combine: impl Fn(&mut V, V)) -> bool {
        let CombineTable { slots, entries, long_keys, staged_keys, .. } = self;
        let (mut hashes, mut likely) = ([0; BATCH], [0; BATCH]);
        for ((name, _), hash) in self.staged.iter().zip(&mut hashes) {
            *hash = name.hash(self.seeds);
            prefetch(&slots.slots, slots.home(*hash));
        }
        for (&hash, likely) in hashes[..self.staged.len()].iter().zip(&mut likely) {
            *likely = slots.find(hash, |_| true).unwrap_or(0) as u32;
            // An entry may end in the next cache line.
            prefetch(entries, *likely as usize);
            prefetch(entries, *likely as usize + 1);
        }
        for ((mut name, value), &likely) in self.staged.drain(..).zip(&likely) {
            if let Some((other, combined)) = entries.get_mut(likely as usize)
                && *other == name
                && !name.is_long()
            {
                self.last_combined = likely as usize;
                combine(combined, value);
                continue;
            }
            let is_same = |other: Name| match name.is_long() {
                false => other == name,
                true => {
                    other.0 == name.0
                        && other.is_long()
                        && other.long_key(long_keys) == name.long_key(staged_keys)
                }
            };
            let hash = name.hash(self.seeds);
            match slots.find(hash, |entry| is_same(entries[entry].0)) {
                Ok(entry) => {
                    self.last_combined = entry;
                    combine(&mut entries[entry].1, value);
                }
                Err(empty) => {
                    if name.is_long() {
                        name = Name::store(name.0, name.long_key(staged_keys), long_keys);
                    }
                    slots.fill(empty, hash, entries.len());
                    entries.push((name, value));
                }
            }
        }
        self.staged_keys.clear();
        !self.make_room()
    }

    /// After `combine` has panicked in `absorb`: the key whose values it was given.
    pub fn key_at_fault(&self) -> Option<Vec<u8>> {
        let (name, _) = self.entries.get(self.last_combined)?;
        Some(name.with_key(&self.long_keys, <[u8]>::to_vec))
    }

    /// Makes sure that another batch fits, if the limit allows it.
    #[inline]
    fn make_room(&mut self) -> bool {
        let (count, filled) = (self.slots.slots.len(), self.entries.len());
        let table_bytes = count * size_of::<u32>() + count / 2 * size_of::<(Name, V)>();
        let used = table_bytes + self.long_keys.len() + self.heap_bytes;
        // The old entries and the new may exist side by side.
        let can_grow = |times: usize| used + times * table_bytes <= self.limit;
        let is_full = filled + BATCH > count / 2;
        // Fewer collisions mean fewer mispredicted branches, which is worth a few megabytes.
        if count < SPARSE_SLOTS && filled > count / 8 && can_grow(4) {
            self.grow(4 * count);
        } else if is_full && can_grow(2) {
            self.grow(2 * count);
        } else {
            return !is_full && used <= self.limit.max(table_bytes + self.limit / 2);
        }
        true
    }

    /// Early keys are placed first, so the frequent ones are found at once.
    #[cold]
    fn grow(&mut self, count: usize) {
        self.slots = Slots::new(count);
        self.entries.reserve_exact(count / 2 - self.entries.len());
        for (entry, &(name, _)) in self.entries.iter().enumerate() {
            let hash = name.hash(self.seeds);
            let empty = self.slots.find(hash, |_| false).expect_err("none is wanted");
            self.slots.fill(empty, hash, entry);
        }
    }

    /// Hands over every absorbed pair, in the order of the keys' arrival, and empties the table.
    pub fn drain<E>(&mut self, mut take: impl FnMut(&[u8], V) -> Result<(), E>) -> Result<(), E> {
        let long_keys = std::mem::take(&mut self.long_keys);
        self.slots.slots.fill(0);
        self.staged_keys.shrink_to(2 * BATCH_KEY_BYTES);
        self.heap_bytes = 0;
        let mut entries = self.entries.drain(..);
        entries.try_for_each(|(name, value)| name.with_key(&long_keys, |key| take(key, value)))
    }
}
