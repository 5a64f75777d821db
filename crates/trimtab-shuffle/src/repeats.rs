//! Spots a short record that equals the last one of its key, as most `word TAB 1` records do.
//!
//! Such a record is only counted, so it takes no room and no sorting. Its place in the order is
//! right, because no other value of its key came in between.

use crate::Record;
use crate::bytes::short_bytes;
use crate::machine::prefetch;

const MOST_SLOTS: usize = 1 << 18;
const LONGEST_KEY: usize = 15;
const LONGEST_VALUE: usize = 7;

/// A record's key and value, each with its length, and the slot of its key.
#[derive(Clone, Copy, Default)]
pub(crate) struct Short {
    words: [u64; 3],
    slot: usize,
}

/// Stands for any value that is too long, or has an order.
const UNREPEATABLE: u64 = u64::MAX;

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot {
    words: [u64; 3],
    /// Where the record's count belongs in the arena. It is written when the record leaves the slot.
    count_at: u32,
    /// The record and its copies; 0 in an empty slot.
    count: u32,
}

/// The last record of some keys. A key has one slot, which it may lose to another key at any time.
pub(crate) struct Repeats {
    slots: Vec<Slot>,
}

impl Repeats {
    pub fn new(memory: usize) -> Repeats {
        let slots = (memory / size_of::<Slot>()).clamp(1, MOST_SLOTS);
        Repeats { slots: vec![Slot::default(); 1 << slots.ilog2()] }
    }

    /// Starts to load the slot of a record's key, unless the key is too long to have one.
    #[inline(always)]
    pub fn look_ahead(&self, record: Record) -> Option<Short> {
        let Record { key, order, value } = record;
        let bytes = (key.len() <= LONGEST_KEY).then(|| short_bytes(key))?;
        let value = match value.len() <= LONGEST_VALUE && order.is_empty() {
            true => short_bytes(value) as u64 | (value.len() as u64) << 56,
            false => UNREPEATABLE,
        };
        let words = [bytes as u64, (bytes >> 64) as u64 | (key.len() as u64) << 56, value];
        let hash = (words[0] ^ words[1].rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = (hash >> (u64::BITS - MOST_SLOTS.ilog2())) as usize & (self.slots.len() - 1);
        prefetch(&self.slots, slot);
        Some(Short { words, slot })
    }

    /// Counts the record if it repeats, and tells whether it did.
    #[inline(always)]
    pub fn count(&mut self, record: Short) -> bool {
        let slot = &mut self.slots[record.slot];
        let differences = (0..3).fold(0, |bits, word| bits | slot.words[word] ^ record.words[word]);
        let repeats = (differences == 0) & (1..=u32::from(u8::MAX)).contains(&slot.count);
        slot.count += u32::from(repeats);
        repeats
    }

    /// Must hear of every record that is stored, so that an older one of its key is forgotten.
    #[inline(always)]
    pub fn replace(&mut self, record: Short, count_at: usize, arena: &mut [u8]) {
        let Short { words, slot } = record;
        let new =
            Slot { words, count_at: count_at as u32, count: (words[2] != UNREPEATABLE).into() };
        std::mem::replace(&mut self.slots[slot], new).write_count(arena);
    }

    pub fn finish(self, arena: &mut [u8]) {
        self.slots.iter().for_each(|slot| slot.write_count(arena));
    }
}

impl Slot {
    #[inline(always)]
    fn write_count(self, arena: &mut [u8]) {
        if self.count > 1 {
            arena[self.count_at as usize] = (self.count - 1) as u8;
        }
    }
}
