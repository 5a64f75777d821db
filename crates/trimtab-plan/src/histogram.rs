//! Where a shuffle's load lies, and the reduce ranges that follow from it.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Marks are thinned beyond this, so that the coordinator's memory does not follow the job's size.
const MOST_MARKS: usize = 1 << 15;
/// And beyond this many bytes of keys, since histograms lie outside the memory budget.
const MOST_KEY_BYTES: usize = 2 << 20;

/// An amount of shuffled data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    /// An upper bound: a key is counted once for each sorted run that holds it.
    pub keys: u64,
    /// Records, exactly.
    pub records: u64,
    /// Bytes of keys and values, exactly.
    pub bytes: u64,
}

impl Load {
    /// The work of reducing it, in units of about one byte moved.
    #[inline]
    pub fn cost(&self) -> u64 {
        self.bytes + 32 * self.records + 32 * self.keys
    }
}

impl AddAssign for Load {
    #[inline]
    fn add_assign(&mut self, other: Load) {
        self.keys += other.keys;
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

/// The load of one sorted run from `key` up to the run's next mark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// A key of the run, or the start of a long one.
    pub key: Vec<u8>,
    /// What lies between this mark and the next.
    pub load: Load,
}

/// The keys from `start` up to, but without, `end`. The default holds all keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    /// The least key inside.
    pub start: Vec<u8>,
    /// The least key beyond, if there is one.
    pub end: Option<Vec<u8>>,
}

/// The marks of all runs of a shuffle, summed. It affects speed only, never results.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram {
    marks: BTreeMap<Vec<u8>, Load>,
    key_bytes: usize,
    total: Load,
}

impl Histogram {
    /// Adds the marks of a run or of another histogram.
    pub fn add(&mut self, marks: impl IntoIterator<Item = Mark>) {
        for Mark { key, load } in marks {
            *self.marks.entry(key).or_insert_with_key(|key| {
                self.key_bytes += key.len();
                Load::default()
            }) += load;
            self.total += load;
        }
        if self.marks.len() > MOST_MARKS || self.key_bytes > MOST_KEY_BYTES {
            let fitting = self.marks.len() * MOST_KEY_BYTES / self.key_bytes;
            self.marks = self.coarsen((MOST_MARKS / 4).min(fitting / 2)).into_iter().collect();
            self.key_bytes = self.marks.keys().map(Vec::len).sum();
        }
    }

    /// Its marks in key order.
    pub fn into_marks(self) -> impl Iterator<Item = Mark> {
        self.marks.into_iter().map(|(key, load)| Mark { key, load })
    }

    /// The whole shuffle's load.
    pub fn total(&self) -> Load {
        self.total
    }

    /// Tiles the key space with between one and `most` ranges of about equal cost.
    pub fn ranges(&self, most: usize) -> Vec<(KeyRange, Load)> {
        self.ranges_at(self.coarsen(most).into_iter().skip(1).map(|(key, _)| key))
    }

    /// Tiles the key space at the given ascending cuts.
    pub fn ranges_at(&self, cuts: impl IntoIterator<Item = Vec<u8>>) -> Vec<(KeyRange, Load)> {
        let mut marks = self.marks.iter().peekable();
        let mut start = Vec::new();
        let ends = cuts.into_iter().map(Some).chain([None]);
        ends.map(|end| {
            let mut load = Load::default();
            let inside = |key: &Vec<u8>| end.as_ref().is_none_or(|end| key < end);
            while let Some((_, more)) = marks.next_if(|(key, _)| inside(key)) {
                load += *more;
            }
            let start = std::mem::replace(&mut start, end.clone().unwrap_or_default());
            (KeyRange { start, end }, load)
        })
        .collect()
    }

    /// Joins neighbours into at most `most` marks. A heavy key ends up nearly alone, and the marks
    /// after it share what is left.
    fn coarsen(&self, most: usize) -> Vec<(Vec<u8>, Load)> {
        let mut joined: Vec<(Vec<u8>, Load)> = Vec::new();
        let mut cost_left = self.total.cost();
        let mut share = 0;
        for (key, &load) in &self.marks {
            let marks_left = most.saturating_sub(joined.len()) as u64;
            match joined.last_mut() {
                Some((_, last)) if marks_left == 0 || last.cost() + load.cost() / 2 <= share => {
                    *last += load;
                }
                _ => {
                    share = cost_left / marks_left.max(1);
                    joined.push((key.clone(), load));
                }
            }
            cost_left -= load.cost();
        }
        joined
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn histogram(bytes: impl IntoIterator<Item = u64>) -> Histogram {
        let mut histogram = Histogram::default();
        for (key, bytes) in (0u32..).zip(bytes) {
            let load = Load { bytes, ..Load::default() };
            histogram.add([Mark { key: key.to_be_bytes().into(), load }]);
        }
        histogram
    }

    fn bytes(ranges: &[(KeyRange, Load)]) -> Vec<u64> {
        ranges.iter().map(|(_, load)| load.bytes).collect()
    }

    #[test]
    fn an_empty_shuffle_is_one_range_of_everything() {
        assert_eq!(Histogram::default().ranges(4), [Default::default()]);
    }

    #[test]
    fn a_heavy_key_stands_alone_and_the_rest_is_shared() {
        let ranges = histogram([10, 1000, 10, 10, 10, 10]).ranges(4);
        assert_eq!(bytes(&ranges), [10, 1000, 20, 20]);
        assert!(ranges[0].0.start.is_empty() && ranges[3].0.end.is_none());
        assert!(ranges.windows(2).all(|pair| pair[0].0.end.as_ref() == Some(&pair[1].0.start)));
    }

    #[test]
    fn long_keys_are_thinned_sooner() {
        let mut histogram = Histogram::default();
        for key in 0..20_000u32 {
            let load = Load { bytes: 10, ..Load::default() };
            histogram.add([Mark { key: key.to_be_bytes().repeat(256), load }]);
        }
        assert!(histogram.marks.keys().map(Vec::len).sum::<usize>() <= MOST_KEY_BYTES);
        assert!(bytes(&histogram.ranges(4)).iter().all(|bytes| bytes.abs_diff(50_000) < 1000));
    }

    #[test]
    fn thinning_bounds_memory_and_keeps_the_balance() {
        let histogram = histogram(std::iter::repeat_n(10, 200_000));
        assert!(histogram.marks.len() <= MOST_MARKS);
        assert!(bytes(&histogram.ranges(4)).iter().all(|bytes| bytes.abs_diff(500_000) < 500));
    }
}
