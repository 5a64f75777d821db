//! Collects records and turns them into a sorted run.
//!
//! Records are dealt to ordered buckets as they arrive, so that each bucket can later be sorted
//! within the processor's cache. They never move after that: a run is the arena and a list of
//! positions in it. Each record in the arena follows a byte that counts its further copies.

use std::ops::Range;

use memmap2::{MmapMut, MmapOptions};
use trimtab_plan::{Load, Mark};

use crate::bytes::put;
use crate::machine::{ORDINARY_PAGES, prefer_huge_pages, prefetch, prepare};
use crate::marks::Marker;
use crate::record::{Header, PADDING, Spans};
use crate::repeats::{Repeats, Short};
use crate::router::Router;
use crate::sort::{Entry, Sorter};
use crate::{Error, Layout, MemoryRun, Record, Result};

/// Positions in the arena take 31 bits.
const LARGEST_ARENA: usize = 1 << 30;
/// A bucket takes about this much of the arena at a time.
const EXTENT: usize = 4 << 10;
const MOST_BUCKET_BITS: u32 = 9;
/// Up to here there is one bucket: small inputs touch little memory, and the rest give a sample.
const SAMPLE_BYTES: usize = 512 << 10;
/// The arena is made ready this much at a time.
const READY_STEP: usize = 2 << 20;
/// Repeats are looked for in at least this many records.
const REPEATS_TRIAL: usize = 1 << 17;
const MARKS_PER_RUN: u64 = 2048;

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// Its newest extent is `start..end`, filled up to `next`.
    start: u32,
    next: u32,
    end: u32,
    records: u32,
}

/// Unsorted records, within a limit that also covers sorting them.
pub struct SortBuffer {
    layout: Layout,
    limit: usize,
    arena: MmapMut,
    /// Extents are handed out in ascending order up to here.
    used: usize,
    router: Router,
    buckets: Vec<Bucket>,
    full_extents: Vec<Vec<Range<u32>>>,
    /// With their copies.
    records: usize,
    copies: usize,
    /// How many records there may be before the list of positions passes the limit.
    most_records: usize,
    /// Only while it pays.
    repeats: Option<Repeats>,
    may_look_for_repeats: bool,
    shorts: Vec<Option<Short>>,
    most_in_a_bucket: u32,
    has_orders: bool,
}

impl SortBuffer {
    /// Takes memory only as records arrive.
    pub fn new(layout: Layout, limit: usize) -> Result<SortBuffer> {
        let limit = limit.min(LARGEST_ARENA);
        let arena = MmapOptions::new().len(limit + PADDING).no_reserve_swap().map_anon();
        let mut arena = arena.map_err(Error::Memory)?;
        prefer_huge_pages(arena.get_mut(ORDINARY_PAGES..limit).unwrap_or_default());
        Ok(SortBuffer {
            layout,
            limit,
            arena,
            used: 0,
            router: Router::Single,
            buckets: vec![Bucket::default()],
            full_extents: vec![Vec::new()],
            records: 0,
            copies: 0,
            most_records: 0,
            repeats: None,
            may_look_for_repeats: true,
            shorts: Vec::new(),
            most_in_a_bucket: 0,
            has_orders: false,
        })
    }

    /// Whether it holds no record.
    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    /// Adds a record, unless the buffer is too full for it.
    /// `partition` counts only in [`Layout::Partitioned`].
    #[inline(always)]
    pub fn push(&mut self, partition: u32, record: Record) -> bool {
        if self.repeats.is_some() {
            self.forget_repeats();
        }
        self.place(partition, record).is_some()
    }

    #[inline(always)]
    fn place(&mut self, partition: u32, record: Record) -> Option<usize> {
        match self.layout {
            Layout::Sorted => self.store(&[], record),
            layout => self.store(&layout.prefix(partition, record.key), record),
        }
    }

    /// Adds records until it is full, each to its key's `partition`, and returns how many. This is
    /// faster than [`SortBuffer::push`] where records repeat.
    pub fn push_batch(&mut self, records: &[Record], partition: impl Fn(&[u8]) -> u32) -> usize {
        if self.may_look_for_repeats && self.buckets.len() > 1 {
            self.repeats = Some(Repeats::new(self.limit / 32));
            self.may_look_for_repeats = false;
        }
        let Some(mut repeats) = self.repeats.take() else {
            return records.iter().take_while(|&&one| self.push(partition(one.key), one)).count();
        };
        let mut shorts = std::mem::take(&mut self.shorts);
        shorts.clear();
        shorts.extend(records.iter().map(|&record| repeats.look_ahead(record)));
        let (mut added, mut copies) = (0, 0);
        for (&record, &short) in records.iter().zip(&shorts) {
            if self.records < self.most_records && short.is_some_and(|short| repeats.count(short)) {
                (self.records, copies) = (self.records + 1, copies + 1);
            } else {
                let Some(count_at) = self.place(partition(record.key), record) else { break };
                if let Some(short) = short {
                    repeats.replace(short, count_at, &mut self.arena);
                }
            }
            added += 1;
        }
        self.copies += copies;
        self.shorts = shorts;
        self.repeats = Some(repeats);
        if self.records > REPEATS_TRIAL && self.copies < self.records / 3 {
            self.forget_repeats();
        }
        added
    }

    fn forget_repeats(&mut self) {
        if let Some(repeats) = self.repeats.take() {
            repeats.finish(&mut self.arena);
        }
    }

    /// Returns where the record's count lies.
    #[inline(always)]
    fn store(&mut self, prefix: &[u8], record: Record) -> Option<usize> {
        let Record { key, order, value } = record;
        let key_len = prefix.len() + key.len();
        let header = Header { key_code: key_len + 1, order: order.len(), value: value.len() };
        let size = 1 + header.encoded_len() + key_len + order.len() + value.len();
        let mut index = self.router.bucket(prefix, key);
        if size > (self.buckets[index].end - self.buckets[index].next) as usize {
            index = self.extend(prefix, key, size)?;
        }
        let bucket = &mut self.buckets[index];
        let start = bucket.next as usize;
        bucket.next += size as u32;
        bucket.records += 1;
        self.most_in_a_bucket = self.most_in_a_bucket.max(bucket.records);
        self.records += 1;
        self.has_orders |= !order.is_empty();

        prefetch(&self.arena, start + size + 64);
        let to = &mut self.arena[start..start + size];
        to[0] = 0;
        let mut at = 1 + header.write(&mut to[1..]);
        at = put(to, at, prefix);
        at = put(to, at, key);
        at = put(to, at, order);
        put(to, at, value);
        Some(start)
    }

    /// Makes room for `size` bytes in the key's bucket, and returns that bucket.
    #[cold]
    fn extend(&mut self, prefix: &[u8], key: &[u8], size: usize) -> Option<usize> {
        // Dealt again, the records need at most twice their bytes and one open extent per bucket.
        let to_spread = 2 * self.used + 40 * self.records + self.limit / 16;
        if matches!(self.router, Router::Single)
            && self.used >= SAMPLE_BYTES
            && to_spread < self.limit / 2
        {
            self.spread();
        }
        // A multiple of this record's size, so that records of one size leave no gaps.
        let length = size * (EXTENT.min(self.limit / 16) / size).max(1);
        let to_sort = 2 * size_of::<Entry>() * self.most_in_a_bucket as usize;
        let for_positions = self.limit.checked_sub(self.used + length + to_sort)?;
        self.most_records = for_positions / size_of::<u32>();
        if self.records > self.most_records {
            return None;
        }
        let index = self.router.bucket(prefix, key);
        let bucket = &mut self.buckets[index];
        self.full_extents[index].push(bucket.start..bucket.next);
        let start = self.used as u32;
        self.used += length;
        let ready = (start as usize).next_multiple_of(READY_STEP).max(READY_STEP);
        if ready < self.used && ready + READY_STEP <= self.limit.min(ORDINARY_PAGES) {
            prepare(&mut self.arena[ready..ready + READY_STEP]);
        }
        *bucket = Bucket { start, next: start, end: self.used as u32, records: bucket.records };
        Some(index)
    }

    /// Chooses buckets from the records so far, and deals those records to them.
    fn spread(&mut self) {
        let mut sample = Vec::with_capacity(self.used);
        self.extents(0).for_each(|extent| sample.extend_from_slice(&self.arena[extent]));
        let records: Vec<Record> =
            records_in(&sample, 0..sample.len()).map(|(_, spans)| spans.record(&sample)).collect();
        let bits = (self.limit / (16 * EXTENT)).ilog2().min(MOST_BUCKET_BITS);
        let prefix_len = self.layout.prefix_len();
        let router = match self.layout {
            Layout::Hashed => Router::Hash { bits },
            _ => {
                let mut keys: Vec<&[u8]> = records.iter().map(|record| record.key).collect();
                Router::sampled(&mut keys, prefix_len, bits)
            }
        };
        self.reset(router, 1 << bits);
        for record in records {
            let (prefix, key) = record.key.split_at(prefix_len);
            let stored = self.store(prefix, Record { key, ..record });
            stored.expect("`extend` checked that there is room");
        }
    }

    fn reset(&mut self, router: Router, buckets: usize) {
        self.router = router;
        self.buckets = vec![Bucket::default(); buckets];
        self.full_extents = vec![Vec::new(); buckets];
        (self.used, self.records, self.most_in_a_bucket) = (0, 0, 0);
    }

    fn extents(&self, bucket: usize) -> impl Iterator<Item = Range<usize>> {
        let Bucket { start, next, .. } = self.buckets[bucket];
        let extents = self.full_extents[bucket].iter().cloned();
        extents.chain(std::iter::once(start..next)).map(|e| e.start as usize..e.end as usize)
    }

    /// Sorts the records into a run, which takes the buffer's memory with it.
    pub fn sort(&mut self) -> Result<(MemoryRun, Vec<Mark>)> {
        self.forget_repeats();
        let arena = &self.arena[..];
        let records = self.records as u64;
        let bytes = self.used as u64 * records / (self.records - self.copies).max(1) as u64;
        let mut marker = Marker::new(Load { keys: 0, records, bytes }.weight() / MARKS_PER_RUN);
        let mut positions: Vec<u32> = Vec::with_capacity(self.records);
        prepare(positions.spare_capacity_mut());
        let mut entries: Vec<Entry> = Vec::with_capacity(self.most_in_a_bucket as usize);
        prepare(entries.spare_capacity_mut());
        let mut sorter = Sorter::default();
        for bucket in 0..self.buckets.len() {
            entries.clear();
            let mut extents = self.extents(bucket).peekable();
            while let Some(extent) = extents.next() {
                let ahead = extents.peek().map_or(0, |next| next.start - extent.start);
                for (at, spans) in records_in(arena, extent) {
                    prefetch(arena, at + ahead);
                    entries.push(Entry::new(arena, at, spans));
                }
            }
            sorter.sort(arena, &mut entries, self.has_orders);
            let mut load = Load { keys: 1, records: 0, bytes: 0 };
            for (index, entry) in entries.iter().enumerate() {
                let copies = if self.copies == 0 { 0 } else { arena[entry.at as usize - 1] };
                positions.push(MemoryRun::position(entry.at, entry.repeats_key()));
                if copies > 0 {
                    positions.resize(
                        positions.len() + usize::from(copies),
                        MemoryRun::position(entry.at, true),
                    );
                }
                load.records += 1 + u64::from(copies);
                load.bytes += (1 + u64::from(copies)) * entry.bytes();
                if !entries.get(index + 1).is_some_and(|next| next.repeats_key()) {
                    marker.add(load, || Spans::read(arena, entry.at as usize).key(arena));
                    (load.records, load.bytes) = (0, 0);
                }
            }
        }
        let full = std::mem::replace(self, SortBuffer::new(self.layout, self.limit)?);
        Ok((MemoryRun::new(full.arena, full.used, positions, full.has_orders), marker.finish()))
    }
}

#[inline(always)]
fn records_in(bytes: &[u8], mut extent: Range<usize>) -> impl Iterator<Item = (usize, Spans)> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            if extent.is_empty() {
                return None;
            }
            let spans = Spans::read(bytes, extent.start + 1);
            Some((std::mem::replace(&mut extent.start, spans.end) + 1, spans))
        },
    )
}
