//! Where a key goes, and in what order.

pub(crate) mod boundaries;
mod fields;
mod order;
mod partitioner;

use trimtab::BStr;
use trimtab_shuffle::{Layout, Record};

use crate::records::Pair;
pub(crate) use order::Order;
pub(crate) use partitioner::Partitioner;

/// Turns keys and values into a shuffle's records, and back.
///
/// | Job | A record's key | Its value |
/// |---|---|---|
/// | Keys sort as bytes | The key | The value |
/// | Another comparator | The sort key | Both, packed |
/// | [Regrouped](Keys::is_regrouped) | The partitioner's fields | Both, packed |
pub(crate) struct Keys {
    pub order: Order,
    pub partitioner: Partitioner,
    pub reducers: u32,
    pub is_balanced: bool,
}

/// What a record may borrow from.
#[derive(Default)]
pub(crate) struct Buffers {
    key: Vec<u8>,
    packed: Vec<u8>,
}

fn pack<'a>((key, value): Pair, to: &'a mut Vec<u8>) -> &'a [u8] {
    to.clear();
    for bytes in [&(key.len() as u32).to_le_bytes(), key, value] {
        to.extend_from_slice(bytes);
    }
    to
}

pub(crate) fn unpack(packed: &[u8]) -> Pair<'_> {
    let (length, both) = packed.split_first_chunk().expect("we packed it");
    both.split_at(u32::from_le_bytes(*length) as usize)
}

impl Keys {
    /// Whether a record is just the key and the value.
    pub fn is_plain(&self) -> bool {
        matches!(self.order, Order::Bytes) && !self.is_regrouped()
    }

    /// Whether the shuffle only brings each group to its reducer, which then sorts for itself. The
    /// groups that balancing must keep whole are then no ranges of the comparator's order.
    pub fn is_regrouped(&self) -> bool {
        self.is_balanced
            && (!matches!(self.order, Order::Bytes)
                || matches!(self.partitioner, Partitioner::Fields(_)))
    }

    pub fn layout(&self) -> Layout {
        match self.is_balanced || self.reducers == 1 {
            _ if self.is_regrouped() => Layout::Hashed,
            true => Layout::Sorted,
            false => Layout::Partitioned,
        }
    }

    /// The partition that Hadoop chooses.
    #[inline]
    pub fn partition(&self, key: &[u8]) -> u32 {
        self.partitioner.partition(key, self.reducers)
    }

    /// The record for the job's shuffle.
    #[inline]
    pub fn shuffled<'a>(&self, pair: Pair<'a>, buffers: &'a mut Buffers) -> Record<'a> {
        if !self.is_regrouped() {
            return self.sorted(pair, buffers);
        }
        let key = self.partitioner.group(pair.0, &mut buffers.key);
        Record { key, order: &[], value: pack(pair, &mut buffers.packed) }
    }

    /// A record that sorts as the comparator says.
    #[inline]
    pub fn sorted<'a>(&self, pair: Pair<'a>, buffers: &'a mut Buffers) -> Record<'a> {
        if let Order::Bytes = self.order {
            return Record { key: pair.0, order: &[], value: pair.1 };
        }
        buffers.key.clear();
        self.order.encode(pair.0, &mut buffers.key);
        Record { key: &buffers.key, order: &[], value: pack(pair, &mut buffers.packed) }
    }

    /// Undoes [`Keys::sorted`], for a record that was written with `layout`.
    #[inline(always)]
    pub fn pair<'a>(&self, record: Record<'a>, layout: Layout) -> Pair<'a> {
        match self.order {
            Order::Bytes => (&record.key[layout.prefix_len()..], record.value),
            _ => unpack(record.value),
        }
    }
}

pub(crate) fn show(key: &[u8]) -> String {
    format!("{:?}", BStr::new(&key[..key.len().min(80)]))
}
