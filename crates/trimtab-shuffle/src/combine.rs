//! Combines the values of equal keys before they are shuffled.
//!
//! A large table misses the cache on most look-ups. So pairs are staged, and the slots of a whole
//! batch are prefetched in one tight loop, in which the misses overlap, before any is looked at.

use std::hash::{BuildHasher, RandomState};

use crate::bytes::{array, short_bytes};
use crate::machine::{prefetch, prepare};

const BATCH: usize = 256;
const FEWEST_SLOTS: usize = 8 * BATCH;
/// A batch ends early once its long keys take this many bytes.
const BATCH_KEY_BYTES: usize = 8 << 10;
const SPARSE_BYTES: usize = 16 << 20;
const LONGEST_INLINE: usize = 15;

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

    /// Appends a long key to `arena`, after its length.
    fn store(hash: u64, key: &[u8], arena: &mut Vec<u8>) -> Name {
        let name = Name(hash, LONG | arena.len() as u64);
        arena.extend_from_slice(&(key.len() as u32).to_le_bytes());
        arena.extend_from_slice(key);
        name
    }

    /// Of a long key in its arena.
    #[inline(always)]
    fn place(self) -> usize {
        (self.1 & !LONG) as usize
    }

    fn long_key(self, arena: &[u8]) -> &[u8] {
        let at = self.place();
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

/// Aligned so that a slot with a small value lies within one cache line.
#[repr(align(32))]
struct Slot<V>(Option<(Name, V)>);

struct Staged<V> {
    name: Name,
    hash: u64,
    value: V,
}

/// A hash table from keys to combined values, with linear probing, at most half full.
pub struct CombineTable<V> {
    slots: Vec<Slot<V>>,
    /// A hash's top bits choose its slot, so that growing reads and writes in sequence.
    shift: u32,
    filled: usize,
    long_keys: Vec<u8>,
    staged: Vec<Staged<V>>,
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
            slots: empty_slots(FEWEST_SLOTS),
            shift: u64::BITS - FEWEST_SLOTS.ilog2(),
            filled: 0,
            long_keys: Vec::new(),
            staged: Vec::with_capacity(BATCH),
            staged_keys: Vec::new(),
            seeds: [0, 1].map(|which| random.hash_one(which)),
            heap_bytes: 0,
            limit,
            last_combined: 0,
        }
    }

    #[inline(always)]
    fn hash(&self, name: Name) -> u64 {
        let product = u128::from(name.0 ^ self.seeds[0]) * u128::from(name.1 ^ self.seeds[1]);
        ((product >> 64) as u64 ^ product as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// Takes a pair whose value owns `heap_bytes`. True means that `absorb` must be called now.
    #[inline(always)]
    pub fn stage(&mut self, key: &[u8], value: V, heap_bytes: usize) -> bool {
        let mut is_due = self.staged.len() >= BATCH - 1;
        let (name, hash) = if key.len() <= LONGEST_INLINE {
            let bytes = short_bytes(key);
            let name = Name(bytes as u64, (bytes >> 64) as u64 | (key.len() as u64) << 56);
            (name, self.hash(name))
        } else {
            let hash = self.hash(Name(crate::stable_hash(key), 0));
            let name = Name::store(hash, key, &mut self.staged_keys);
            is_due |= self.staged_keys.len() > BATCH_KEY_BYTES;
            (name, hash)
        };
        self.staged.push(Staged { name, hash, value });
        if heap_bytes > 0 {
            self.heap_bytes += heap_bytes;
            is_due |= self.heap_bytes > self.limit;
        }
        is_due
    }

    /// Folds the staged pairs in, in order. True means that `drain` must be called now.
    #[inline]
    pub fn absorb(&mut self, combine: impl Fn(&mut V, V)) -> bool {
        let slots = &mut self.slots[..];
        let mask = slots.len() - 1;
        for staged in &self.staged {
            let home = (staged.hash >> self.shift) as usize;
            prefetch(slots, home);
            prefetch(slots, home + 1);
        }
        for Staged { mut name, hash, value } in self.staged.drain(..) {
            let mut index = (hash >> self.shift) as usize;
            let staged_key = || name.long_key(&self.staged_keys);
            let is_same = |other: Name| match name.is_long() {
                false => other == name,
                true => {
                    other.0 == hash
                        && other.is_long()
                        && other.long_key(&self.long_keys) == staged_key()
                }
            };
            while slots[index].0.as_ref().is_some_and(|(other, _)| !is_same(*other)) {
                index = (index + 1) & mask;
            }
            match &mut slots[index].0 {
                Some((_, combined)) => {
                    self.last_combined = index;
                    combine(combined, value);
                }
                empty => {
                    if name.is_long() {
                        name = Name::store(hash, staged_key(), &mut self.long_keys);
                    }
                    *empty = Some((name, value));
                    self.filled += 1;
                }
            }
        }
        self.staged_keys.clear();
        !self.make_room()
    }

    /// After `combine` has panicked in `absorb`: the key whose values it was given.
    pub fn key_at_fault(&self) -> Option<Vec<u8>> {
        let (name, _) = self.slots[self.last_combined].0.as_ref()?;
        Some(name.with_key(&self.long_keys, <[u8]>::to_vec))
    }

    /// Makes sure that another batch fits, if the limit allows it.
    #[inline]
    fn make_room(&mut self) -> bool {
        let slot_bytes = size_of_val(&self.slots[..]);
        let used = slot_bytes + self.long_keys.len() + self.heap_bytes;
        // The old slots and the new exist side by side.
        let can_grow = used + 2 * slot_bytes <= self.limit;
        let is_full = self.filled + BATCH > self.slots.len() / 2;
        // Fewer collisions mean fewer mispredicted branches, which is worth a few megabytes.
        let is_crowded = slot_bytes < SPARSE_BYTES && self.filled > self.slots.len() / 8;
        if can_grow && (is_full || is_crowded) {
            // Each step touches fresh memory, so a small table takes few of them.
            let can_leap = slot_bytes <= SPARSE_BYTES && used + 4 * slot_bytes <= self.limit;
            self.grow(if can_leap { 2 } else { 1 });
            return true;
        }
        !is_full && used <= self.limit.max(slot_bytes + self.limit / 2)
    }

    #[cold]
    fn grow(&mut self, doublings: u32) {
        let larger = empty_slots(self.slots.len() << doublings);
        self.shift -= doublings;
        for (name, value) in
            std::mem::replace(&mut self.slots, larger).into_iter().flat_map(|slot| slot.0)
        {
            let hash = if name.is_long() { name.0 } else { self.hash(name) };
            let mut index = (hash >> self.shift) as usize;
            while self.slots[index].0.is_some() {
                index = (index + 1) & (self.slots.len() - 1);
            }
            self.slots[index].0 = Some((name, value));
        }
    }

    /// Hands over every absorbed pair, in no useful order, and empties the table.
    pub fn drain<E>(&mut self, mut take: impl FnMut(&[u8], V) -> Result<(), E>) -> Result<(), E> {
        for slots in self.slots.chunks_mut(BATCH) {
            // Gathered without a branch, since nothing predicts which slots are filled.
            let mut filled = 0;
            for index in 0..slots.len() {
                let is_filled = slots[index].0.is_some();
                slots.swap(filled, index);
                filled += usize::from(is_filled);
            }
            let slots = &mut slots[..filled];
            // Long keys lie in the order of their arrival, so nearly each would miss the cache.
            let names = slots.iter().filter_map(|slot| Some(slot.0.as_ref()?.0));
            for at in names.filter(|name| name.is_long()).map(Name::place) {
                prefetch(&self.long_keys, at);
                prefetch(&self.long_keys, at + 32);
            }
            for (name, value) in slots.iter_mut().filter_map(|slot| slot.0.take()) {
                name.with_key(&self.long_keys, |key| take(key, value))?;
            }
        }
        self.long_keys = Vec::new();
        self.staged_keys.shrink_to(2 * BATCH_KEY_BYTES);
        (self.filled, self.heap_bytes) = (0, 0);
        Ok(())
    }
}

fn empty_slots<T>(count: usize) -> Vec<Slot<T>> {
    let mut slots = Vec::with_capacity(count);
    prepare(slots.spare_capacity_mut());
    slots.resize_with(count, || Slot(None));
    slots
}
