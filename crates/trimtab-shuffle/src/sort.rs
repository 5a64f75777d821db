//! Sorts the records of one bucket, which usually fits in the processor's cache.
//!
//! Entries are sorted by a seven-byte window on their keys. Those that tie are sorted again on a
//! later window, and on their value order once the keys are used up. Every step is stable.

use std::ops::Range;

use crate::record::{Spans, WINDOW, continues, shared_prefix, window};

/// A record that is being sorted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry {
    window: u64,
    /// Where the record lies in the arena.
    pub at: u32,
    /// The bytes of its key, order and value.
    pub size: u32,
}

/// Set in `size` when the key equals that of the entry before.
const REPEATS: u32 = 1 << 31;

impl Entry {
    #[inline]
    pub fn new(arena: &[u8], at: usize, spans: Spans) -> Entry {
        let size = (spans.end - spans.key) as u32;
        Entry { window: window(arena, spans.key, spans.key_end), at: at as u32, size }
    }

    #[inline]
    pub fn repeats_key(self) -> bool {
        self.size & REPEATS != 0
    }

    #[inline]
    pub fn bytes(self) -> u64 {
        u64::from(self.size & !REPEATS)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Key,
    Order,
}

impl Part {
    #[inline(always)]
    fn span(self, arena: &[u8], entry: Entry) -> Range<usize> {
        let spans = Spans::read(arena, entry.at as usize);
        match self {
            Part::Key => spans.key..spans.key_end,
            Part::Order => spans.order..spans.value,
        }
    }
}

/// Entries that agree on the first `depth` bytes of `part`, and hold the window that follows.
struct Pending {
    entries: Range<usize>,
    part: Part,
    depth: usize,
}

/// The sort's working memory, kept from one bucket to the next.
#[derive(Default)]
pub(crate) struct Sorter {
    spare: Vec<Entry>,
    counts: Vec<u32>,
    pending: Vec<Pending>,
}

impl Sorter {
    /// Sorts new entries and marks repeated keys. `ordered` says whether any record has an order.
    pub fn sort(&mut self, arena: &[u8], entries: &mut [Entry], ordered: bool) {
        if self.spare.capacity() < entries.len() {
            self.spare.clear();
            self.spare.reserve_exact(entries.len());
        }
        self.pending.push(Pending { entries: 0..entries.len(), part: Part::Key, depth: 0 });
        while let Some(Pending { entries: range, part, depth }) = self.pending.pop() {
            let mut start = range.start;
            let group = &mut entries[range];
            // Whether the group continues a key belongs to its first place, not to a record.
            let Some(first_flag) = group.first().map(|first| first.size & REPEATS) else {
                continue;
            };
            sort_by_window(group, &mut self.spare, &mut self.counts);
            if part == Part::Order {
                group.iter_mut().for_each(|entry| entry.size |= REPEATS);
                group[0].size = group[0].size & !REPEATS | first_flag;
            }
            for tied in group.chunk_by_mut(|a, b| a.window == b.window) {
                let entries = start..start + tied.len();
                start = entries.end;
                if tied.len() > 1
                    && let Some((part, depth)) = refine(arena, tied, part, depth, ordered)
                {
                    self.pending.push(Pending { entries, part, depth });
                }
            }
        }
    }
}

/// Gives entries with equal windows the next windows that may tell them apart, if there are any.
fn refine(
    arena: &[u8],
    tied: &mut [Entry],
    part: Part,
    depth: usize,
    ordered: bool,
) -> Option<(Part, usize)> {
    let unseen = if continues(tied[0].window) {
        first_difference(arena, tied, part, depth + WINDOW)
    } else {
        None
    };
    let (part, depth) = match (unseen, part) {
        (Some(depth), _) => (part, depth),
        (None, Part::Order) => return None,
        (None, Part::Key) => {
            tied[1..].iter_mut().for_each(|entry| entry.size |= REPEATS);
            ordered.then_some((Part::Order, 0))?
        }
    };
    for entry in tied {
        let span = part.span(arena, *entry);
        entry.window = window(arena, span.start + depth, span.end);
    }
    Some((part, depth))
}

/// A depth up to which all agree and soon after which some differ, or `None` if all are equal.
fn first_difference(arena: &[u8], tied: &[Entry], part: Part, depth: usize) -> Option<usize> {
    let rest = |entry: &Entry| {
        let span = part.span(arena, *entry);
        span.start + depth..span.end
    };
    let first = rest(&tied[0]);
    if first.len() <= WINDOW {
        let window_of = |span: Range<usize>| window(arena, span.start, span.end);
        let first = window_of(first);
        return tied[1..].iter().any(|entry| window_of(rest(entry)) != first).then_some(depth);
    }
    let (mut shared, mut all_equal) = (first.len(), true);
    for other in tied[1..].iter().map(rest) {
        all_equal &= other.len() == first.len();
        shared = shared_prefix(&arena[first.start..first.start + shared], &arena[other]);
        if shared == 0 {
            break;
        }
    }
    (!all_equal || shared < first.len()).then_some(depth + shared)
}

const INSERTION_SORT_LIMIT: usize = 24;

/// A stable radix sort from the top: it spreads the span of windows over about one bin per entry.
fn sort_by_window(entries: &mut [Entry], spare: &mut Vec<Entry>, counts: &mut Vec<u32>) {
    if entries.len() <= INSERTION_SORT_LIMIT {
        return insertion_sort(entries);
    }
    if entries.is_sorted_by_key(|entry| entry.window) {
        return;
    }
    let (least, most) = entries.iter().fold((u64::MAX, 0), |(least, most), entry| {
        (least.min(entry.window), most.max(entry.window))
    });
    let bits = (entries.len().ilog2() + 2).min(14);
    let shift = ((most - least).ilog2() + 1).saturating_sub(bits);
    let bin = |entry: &Entry| ((entry.window - least) >> shift) as usize;

    // `counts` is a stack: the recursion puts its bins after ours.
    let base = counts.len();
    let top = base + ((most - least) >> shift) as usize + 1;
    counts.resize(top, 0);
    let bins = &mut counts[base..];
    entries.iter().for_each(|entry| bins[bin(entry)] += 1);
    let (mut total, mut fullest) = (0, 0);
    for count in bins.iter_mut() {
        fullest = fullest.max(*count);
        total += std::mem::replace(count, total);
    }
    spare.clear();
    spare.extend_from_slice(entries);
    for entry in spare.iter() {
        let next = &mut bins[bin(entry)];
        entries[*next as usize] = *entry;
        *next += 1;
    }
    if fullest as usize > INSERTION_SORT_LIMIT {
        let mut start = 0;
        for index in base..top {
            let end = counts[index] as usize;
            if end - start > INSERTION_SORT_LIMIT {
                sort_by_window(&mut entries[start..end], spare, counts);
            }
            start = end;
        }
    }
    counts.truncate(base);
    // Only the small bins are still out of order, so no entry has far to go.
    insertion_sort(entries);
}

#[inline]
fn insertion_sort(entries: &mut [Entry]) {
    for next in 1..entries.len() {
        let entry = entries[next];
        if entries[next - 1].window > entry.window {
            let mut place = next;
            while place > 0 && entries[place - 1].window > entry.window {
                entries[place] = entries[place - 1];
                place -= 1;
            }
            entries[place] = entry;
        }
    }
}
