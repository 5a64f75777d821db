//! The typed entrance to a shuffle.

use std::marker::PhantomData;
use std::ops::Range;

use trimtab_shuffle::{Budget, CombineTable, Layout, Planned, Record, ShuffleWriter};

use super::reduce::at_key;
use super::value::{append_value, heap_bytes};
use crate::attempt::Attempt;
use crate::plan::Shuffled;
use crate::{BStr, BString, Key, Result, Value, panics};

/// Appends a value's order key.
pub(super) type ValueOrder<V> = dyn Fn(&V, &mut Vec<u8>) + Send + Sync;

/// [`CombineTable::absorb`] with the user's function compiled in: one dynamic call per batch.
pub(super) type Absorb<V> = dyn Fn(&mut CombineTable<V>) -> bool + Send + Sync;

/// Past this a table gains little, and growing it costs much.
const LARGEST_TABLE: usize = 512 << 20;

/// A longer key passes the table by, which would copy it twice, and could not refuse it at its line.
const LONGEST_COMBINED_KEY: usize = Budget::LEAST_PER_SLOT / 4;

/// Takes the keys and values that a function produces.
pub struct Pairs<'a, K, V> {
    combiner: Option<(CombineTable<V>, &'a Absorb<V>)>,
    encoder: Encoder<'a, V>,
    key: Vec<u8>,
    /// Kept here, so that a user's function cannot drop it.
    failure: Option<crate::Error>,
    _keys: PhantomData<fn(K)>,
}

struct Encoder<'a, V> {
    writer: ShuffleWriter<'a>,
    value_order: Option<&'a ValueOrder<V>>,
    /// The order, and then the value.
    bytes: Vec<u8>,
}

impl<V: Value> Encoder<'_, V> {
    #[inline]
    fn write(&mut self, partition: u32, key: &[u8], order: &[u8], value: &V) -> Result<()> {
        self.bytes.clear();
        if let Some(value_order) = self.value_order {
            value_order(value, &mut self.bytes);
        }
        let order_len = self.bytes.len();
        append_value(value, &mut self.bytes)?;
        let (declared, value) = self.bytes.split_at(order_len);
        let order = if self.value_order.is_some() { declared } else { order };
        Ok(self.writer.push(partition, Record { key, order, value })?)
    }
}

impl<'a, K: Key, V: Value> Pairs<'a, K, V> {
    pub(super) fn new(
        attempt: &'a Attempt,
        layout: Layout,
        plan: Option<Planned>,
        value_order: Option<&'a ValueOrder<V>>,
        absorb: Option<&'a Absorb<V>>,
    ) -> Result<Self> {
        let memory = attempt.workspace.budget.sort_memory();
        let table_memory = absorb.map_or(0, |_| (memory / 3 * 2).min(LARGEST_TABLE));
        let writer =
            ShuffleWriter::new(layout, memory - table_memory, &attempt.workspace)?.following(plan);
        Ok(Pairs {
            combiner: absorb.map(|absorb| (CombineTable::new(table_memory), absorb)),
            encoder: Encoder { writer, value_order, bytes: Vec::new() },
            key: Vec::new(),
            failure: None,
            _keys: PhantomData,
        })
    }

    /// Adds a value to a key's group. The key may be borrowed: `&str` for a `String` key.
    /// If this fails, so does the task, when your function returns.
    #[inline(always)]
    pub fn emit(&mut self, key: impl Key<Owned = K>, value: V) {
        let key = key.encode_whole(&mut self.key);
        if let Some((table, _)) = &mut self.combiner
            && key.len() <= LONGEST_COMBINED_KEY
        {
            let heap_bytes = heap_bytes(&value);
            if table.stage(key, value, heap_bytes) {
                self.absorb(false);
            }
        } else if let Err(error) = self.encoder.write(0, key, &[], &value) {
            self.failure.get_or_insert(error);
        }
    }

    /// Like [`Pairs::emit`], for a value that need not be built: `value` serializes as a `V` would.
    /// The key's values sort by the bytes of `order`, and none is combined before the shuffle.
    #[inline(always)]
    pub fn emit_as(
        &mut self,
        key: impl Key<Owned = K>,
        order: &[u8],
        value: &impl serde::Serialize,
    ) {
        let Encoder { writer, bytes, .. } = &mut self.encoder;
        let key = key.encode_whole(&mut self.key);
        bytes.clear();
        if let Err(error) = append_value(value, bytes) {
            self.failure.get_or_insert(error);
        } else if let Err(error) = writer.push(0, Record { key, order, value: bytes }) {
            self.failure.get_or_insert(error.into());
        }
    }

    /// Whether an emit has failed, so that a function with many more to make may return early.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Writes a value at a place that the job's hooks choose. `sort_key` appends the sort key, and
    /// returns the length of its grouping prefix.
    pub(super) fn emit_at(
        &mut self,
        partition: u32,
        value: &V,
        sort_key: impl FnOnce(&mut Vec<u8>) -> usize,
    ) -> Result<()> {
        self.key.clear();
        let prefix = sort_key(&mut self.key);
        let (key, order) = self.key.split_at(prefix);
        self.encoder.write(partition, key, order, value)
    }

    #[inline(never)]
    fn absorb(&mut self, is_last: bool) {
        let Some((table, absorb)) = &mut self.combiner else { return };
        // The pair at fault was emitted a while ago, so the current record must not get the blame.
        let is_full = panics::catch(|| Ok(absorb(table)))
            .map_err(|error| at_key::<K>(error, &table.key_at_fault().unwrap_or_default()));
        let result = is_full.and_then(|is_full| match is_full || is_last {
            true => table.drain(|key, value| {
                self.encoder.write(0, key, &[], &value).map_err(|error| at_key::<K>(error, key))
            }),
            false => Ok(()),
        });
        if let Err(error) = result {
            self.failure.get_or_insert(error);
            self.combiner = None;
        }
    }

    #[inline]
    pub(super) fn check(&mut self) -> Result<()> {
        if self.failure.is_none() { Ok(()) } else { self.failure.take().map_or(Ok(()), Err) }
    }

    pub(super) fn finish(mut self) -> Result<Shuffled> {
        self.absorb(true);
        self.check()?;
        self.combiner = None;
        Ok(self.encoder.writer.finish()?)
    }
}

impl<V: Value> Pairs<'_, BString, V> {
    /// Like [`Pairs::emit`] for the key `text[key]`. It is faster for seeing the bytes after the key.
    #[inline(always)]
    pub(crate) fn emit_within(&mut self, text: &[u8], key: Range<usize>, value: V) {
        if let Some((table, _)) = &mut self.combiner
            && let Some(window) = text[key.start..].first_chunk::<16>()
            && let length @ ..16 = key.end - key.start
        {
            let heap_bytes = heap_bytes(&value);
            if table.stage_start_of(window, length, value, heap_bytes) {
                self.absorb(false);
            }
        } else {
            self.emit(BStr::new(&text[key]), value);
        }
    }
}
