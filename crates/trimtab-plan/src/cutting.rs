//! Cuts a shuffle into reduce tasks, from its histogram.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::{CostModel, Histogram, KeyRange, Position};

/// A key is heavy from this part of a task's fair share.
const HEAVY: f64 = 1.0 / 4.0;
/// A key below this part of a share is not worth chopping, or placing by itself.
const LIGHT: f64 = 1.0 / 32.0;

/// In a join, a [`Position`]'s rank counts this many for each record of either side, so that a key
/// can be cut more finely than it has records.
pub const JOIN_GRAIN: u64 = 1 << 16;

/// One task's part of a shuffle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Share {
    /// In ascending order. Only a fixed number of tasks may have none, or several.
    pub ranges: Vec<KeyRange>,
    /// The estimate under the cost model.
    pub cost: f64,
    /// The cost of its heaviest key if that is heavy and may not be cut, and otherwise 0.
    pub indivisible: f64,
}

/// A stretch of the shuffle, up to the next item.
struct Item {
    start: Position,
    cost: f64,
    /// The number of records if it is one key, and 0 if it is the many light keys between marks.
    key_records: u64,
}

/// Each method tiles the whole shuffle with shares.
pub struct Cutting {
    items: Vec<Item>,
    total: f64,
    may_chop: bool,
}

impl Cutting {
    /// Without `may_chop`, no cut falls inside a key.
    pub fn new(histogram: &Histogram, model: &CostModel, may_chop: bool) -> Cutting {
        let mut items = Vec::new();
        for (key, own, after) in histogram.marks() {
            let own = (Position::before(key), own, own.records);
            for (start, load, key_records) in [own, (Position::after(key), after, 0)] {
                if load.weight() > 0 {
                    items.push(Item { start, cost: model.of(load), key_records });
                }
            }
        }
        Cutting { total: items.iter().map(|item| item.cost).sum(), items, may_chop }
    }

    /// Adds the cost of pairing the two sides of a join, whose sum this was made from.
    pub fn of_join(mut self, sides: [&Histogram; 2], model: &CostModel) -> Cutting {
        for item in self.items.iter_mut().filter(|item| item.key_records > 0) {
            let pairs = Histogram::cost_of_pairs(sides, &item.start.key, model);
            (item.cost, item.key_records) = (item.cost + pairs, item.key_records * JOIN_GRAIN);
            self.total += pairs;
        }
        self
    }

    /// At most `most` shares of about equal cost, in the shuffle's order.
    pub fn in_order(&self, most: usize) -> Vec<Share> {
        let mut tiling = Tiling::default();
        let (mut cost_left, mut fair) = (self.total, self.total / most as f64);
        for item in &self.items {
            let (mut start, mut cost) = (item.start.clone(), item.cost);
            let per_record = item.cost / item.key_records.max(1) as f64;
            while tiling.shares.len() + 1 < most && tiling.cost + cost > fair {
                let room = fair - tiling.cost;
                if self.may_chop && item.cost > fair * LIGHT && item.key_records > 1 {
                    let records =
                        ((room / per_record).round() as u64).max(u64::from(tiling.cost == 0.0));
                    if start.rank + records >= item.key_records {
                        break;
                    }
                    start.rank += records;
                    tiling.cost += records as f64 * per_record;
                    cost -= records as f64 * per_record;
                } else if tiling.cost == 0.0 || cost / 2.0 <= room {
                    break;
                }
                cost_left -= tiling.cost;
                tiling.cut(start.clone());
                fair = cost_left / (most - tiling.shares.len()) as f64;
            }
            tiling.cost += cost;
        }
        tiling.finish()
    }

    /// About one share for each of `slots` that can steal from each other, in the shuffle's order.
    ///
    /// A heavy key that may not be cut leads a share. So it can start at once, and everything
    /// behind it can be stolen.
    pub fn for_stealing(&self, slots: usize) -> Vec<Share> {
        let fair = self.total / slots as f64;
        let is_heavy = |item: &Item| item.key_records > 1 && item.cost >= fair * HEAVY;
        if self.may_chop || slots == 1 || !self.items.iter().any(is_heavy) {
            return self.in_order(slots);
        }
        let mut tiling = Tiling::default();
        for item in &self.items {
            if tiling.cost > 0.0 && (is_heavy(item) || tiling.cost + item.cost / 2.0 > fair) {
                tiling.cut(item.start.clone());
            }
            tiling.cost += item.cost;
            if is_heavy(item) {
                tiling.indivisible = item.cost;
            }
        }
        tiling.finish()
    }

    /// Exactly `count` shares. Large keys go, heaviest first, to the lightest share; the small ones
    /// then fill the shares up to one level.
    pub fn packed(&self, count: usize) -> Vec<Share> {
        if self.may_chop {
            return self.exactly_in_order(count);
        }
        let least = self.total / count as f64 * LIGHT;
        let is_large =
            |index: &usize| self.items[*index].key_records > 1 && self.items[*index].cost >= least;
        let (mut large, small): (Vec<usize>, Vec<usize>) =
            (0..self.items.len()).partition(is_large);
        large.sort_by(|&a, &b| self.items[b].cost.total_cmp(&self.items[a].cost));

        let mut shares = vec![Share::default(); count];
        let mut owners = vec![0; self.items.len()];
        let mut bins = Bins::new(vec![0.0; count]);
        for index in large {
            let lightest = bins.add(self.items[index].cost);
            owners[index] = lightest;
            shares[lightest].cost += self.items[index].cost;
            shares[lightest].indivisible = shares[lightest].indivisible.max(self.items[index].cost);
        }
        let level = water_level(&shares, self.total);
        // Overfilling one share is made up for in the next, so that errors do not add up.
        let (mut owner, mut room) = (0, (level - shares[0].cost).max(0.0));
        for index in small {
            let cost = self.items[index].cost;
            while cost / 2.0 > room && owner + 1 < count {
                owner += 1;
                room += (level - shares[owner].cost).max(0.0);
            }
            (owners[index], room) = (owner, room - cost);
            shares[owner].cost += cost;
        }

        let mut start = Position::default();
        for (index, pair) in owners.windows(2).enumerate().filter(|(_, pair)| pair[0] != pair[1]) {
            let end = self.items[index + 1].start.clone();
            let start = std::mem::replace(&mut start, end.clone());
            shares[pair[0]].ranges.push(KeyRange { start, end: Some(end) });
        }
        shares[owners.last().copied().unwrap_or(0)].ranges.push(KeyRange { start, end: None });
        shares
    }

    /// [`Cutting::in_order`], filled up with empty shares.
    pub fn exactly_in_order(&self, count: usize) -> Vec<Share> {
        let mut shares = self.in_order(count);
        shares.resize(count, Share::default());
        shares
    }

    /// The shares between the given ascending cuts.
    pub fn at(&self, cuts: impl IntoIterator<Item = Position>) -> Vec<Share> {
        let (mut tiling, mut items) = (Tiling::default(), self.items.iter().peekable());
        for cut in cuts {
            while let Some(item) = items.next_if(|item| item.start < cut) {
                tiling.cost += item.cost;
            }
            tiling.cut(cut);
        }
        tiling.cost = items.map(|item| item.cost).sum();
        tiling.finish()
    }
}

/// Loads with their numbers, lightest first. None is negative, so their bits order as they do.
pub(crate) struct Bins(BinaryHeap<Reverse<(u64, usize)>>);

impl Bins {
    pub fn new(loads: Vec<f64>) -> Bins {
        Bins(loads.into_iter().map(f64::to_bits).zip(0..).map(Reverse).collect())
    }

    /// Adds to the lightest, and returns its number.
    pub fn add(&mut self, cost: f64) -> usize {
        let mut lightest = self.0.peek_mut().expect("there is a bin");
        let Reverse((load, number)) = &mut *lightest;
        *load = (f64::from_bits(*load) + cost).to_bits();
        *number
    }
}

/// The cost to which `total` fills the shares, leaving out those that are already above it.
fn water_level(shares: &[Share], mut total: f64) -> f64 {
    let mut costs: Vec<f64> = shares.iter().map(|share| share.cost).collect();
    costs.sort_by(f64::total_cmp);
    while costs.len() > 1 && costs[costs.len() - 1] > total / costs.len() as f64 {
        total -= costs.pop().unwrap_or_default();
    }
    total / costs.len() as f64
}

/// Finished shares, and the open one.
#[derive(Default)]
struct Tiling {
    shares: Vec<Share>,
    start: Position,
    cost: f64,
    indivisible: f64,
}

impl Tiling {
    fn cut(&mut self, at: Position) {
        self.close(Some(at.clone()));
        self.start = at;
    }

    fn close(&mut self, end: Option<Position>) {
        let Tiling { mut shares, start, cost, indivisible } = std::mem::take(self);
        shares.push(Share { ranges: vec![KeyRange { start, end }], cost, indivisible });
        self.shares = shares;
    }

    fn finish(mut self) -> Vec<Share> {
        self.close(None);
        self.shares
    }
}
