//! Where a shuffle's load lies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{CostModel, Load};

/// Marks are thinned beyond this, so that the coordinator's memory does not follow the job's size.
const MOST_MARKS: usize = 1 << 15;
/// And beyond this many bytes of keys, since histograms lie outside the memory budget.
const MOST_KEY_BYTES: usize = 2 << 20;
/// What is kept of all a stage's tasks, in case their sum has to be made again.
const MOST_KEPT_MARKS: usize = 1 << 20;

/// The load of one sorted run from `key` up to the run's next mark.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// A key of the run, or the start of a long one.
    pub key: Vec<u8>,
    /// The load of exactly that key.
    pub own: Load,
    /// The load of the keys after it.
    pub after: Load,
}

impl Mark {
    /// The weight of all that it stands for.
    #[inline]
    pub fn weight(&self) -> u64 {
        self.own.weight() + self.after.weight()
    }
}

/// The marks of all runs of a shuffle, summed. The total is exact; the rest affects speed only.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram {
    /// Each key's own load, and what comes after it.
    marks: BTreeMap<Vec<u8>, (Load, Load)>,
    key_bytes: usize,
    total: Load,
}

impl Histogram {
    /// Adds the marks of a run or of another histogram.
    pub fn add(&mut self, marks: impl IntoIterator<Item = Mark>) {
        for Mark { key, own, after } in marks {
            let sums = self.marks.entry(key).or_insert_with_key(|key| {
                self.key_bytes += key.len();
                Default::default()
            });
            sums.0 += own;
            sums.0.keys = sums.0.keys.min(1);
            sums.1 += after;
            self.total += own;
            self.total += after;
        }
        if self.marks.len() > MOST_MARKS || self.key_bytes > MOST_KEY_BYTES {
            let fitting = self.marks.len() * MOST_KEY_BYTES / self.key_bytes;
            self.thin((MOST_MARKS / 4).min(fitting / 2));
        }
    }

    /// Its marks in key order.
    pub fn into_marks(self) -> impl Iterator<Item = Mark> {
        self.marks.into_iter().map(|(key, (own, after))| Mark { key, own, after })
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = (&[u8], Load, Load)> {
        self.marks.iter().map(|(key, &(own, after))| (&key[..], own, after))
    }

    /// What a join's rows of one key cost, beyond reading its two sides.
    pub fn cost_of_pairs(sides: [&Histogram; 2], key: &[u8], model: &CostModel) -> f64 {
        let [left, right] = sides.map(|side| side.marks.get(key).map_or(0, |(own, _)| own.records));
        model.of(Load { keys: 0, records: left.saturating_mul(right), bytes: 0 })
    }

    /// The `count` costliest keys, each with a lower bound on its load, and the whole shuffle's cost.
    pub fn heaviest_keys(&self, model: &CostModel, count: usize) -> (Vec<(&[u8], Load)>, f64) {
        let total = self.marks().map(|(_, own, after)| model.of(own) + model.of(after)).sum();
        let mut keys: Vec<_> = self
            .marks()
            .filter(|(_, own, _)| own.records > 0)
            .map(|(key, own, _)| (key, own))
            .collect();
        keys.sort_by(|a, b| model.of(b.1).total_cmp(&model.of(a.1)));
        keys.truncate(count);
        (keys, total)
    }

    /// The `count` heaviest keys and as many spread over the shuffle, ascending.
    pub fn sample_keys(&self, count: usize) -> Vec<Vec<u8>> {
        let (by_cost, _) = self.heaviest_keys(&CostModel::default(), usize::MAX);
        let spread = by_cost.iter().step_by(by_cost.len().div_ceil(count).max(1));
        let keys = by_cost.iter().take(count).chain(spread).map(|(key, _)| key.to_vec());
        keys.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// The whole shuffle's load.
    pub fn total(&self) -> Load {
        self.total
    }

    /// A copy to keep as one of `count`, which together stay within a bound.
    pub fn one_of(&self, count: usize) -> Histogram {
        let (mut copy, most) = (self.clone(), (MOST_KEPT_MARKS / count.max(1)).max(8));
        if copy.marks.len() > most {
            copy.thin(most);
        }
        copy
    }

    /// Joins neighbours into at most `most` marks. A heavy key keeps its own.
    fn thin(&mut self, most: usize) {
        let step = 2 * self.total.weight() / most.max(1) as u64 + 1;
        let mut kept: Vec<Mark> = Vec::new();
        for (key, (own, after)) in std::mem::take(&mut self.marks) {
            match kept.last_mut() {
                Some(last) if last.weight().max(own.weight()) < step => {
                    last.after += own;
                    last.after += after;
                }
                _ => kept.push(Mark { key, own, after }),
            }
        }
        self.key_bytes = kept.iter().map(|mark| mark.key.len()).sum();
        self.marks = kept.into_iter().map(|mark| (mark.key, (mark.own, mark.after))).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cutting;

    #[test]
    fn thinning_bounds_memory_and_keeps_the_balance() {
        for (keys, key_words) in [(200_000u32, 1), (20_000, 256)] {
            let mut histogram = Histogram::default();
            for key in 0..keys {
                let own = Load { bytes: 10, ..Load::default() };
                histogram.add([Mark {
                    key: key.to_be_bytes().repeat(key_words),
                    own,
                    ..Mark::default()
                }]);
            }
            assert!(histogram.marks.len() <= MOST_MARKS);
            assert!(histogram.marks.keys().map(Vec::len).sum::<usize>() <= MOST_KEY_BYTES);
            let kept = histogram.one_of(100_000);
            assert!(kept.marks.len() <= 10 && kept.total() == histogram.total());
            for share in Cutting::new(&histogram, &CostModel::default(), false).in_order(4) {
                assert!((share.cost / f64::from(keys) - 2.5).abs() < 0.05);
            }
        }
    }
}
