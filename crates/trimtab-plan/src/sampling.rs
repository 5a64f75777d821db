//! Plans from random splits of the input, and says when there have been enough of them.
//!
//! The unit of sampling is the split, not the record: keys that bunch within splits then show up as
//! variance between splits, and call for a larger sample.

use std::collections::BTreeMap;

use crate::cutting::Bins;
use crate::{Chopping, PlacedKey, Placement, stable_hash};

/// A key is chopped from this part of a reducer's share.
const LARGE: f64 = 1.0 / 2.0;
/// Its pieces are at most this part, which bounds what they can put a reducer over its share.
const PIECE: f64 = 1.0 / 16.0;
/// A key is placed from this part of a share.
const MEDIUM: f64 = 1.0 / 100.0;

/// What a plan must achieve.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// How many partitions it has.
    pub reducers: u32,
    /// How large keys are cut, if they may be.
    pub chopping: Option<Chopping>,
    /// By how much a reducer may exceed its planned load, or a fair share if that is more.
    pub max_load_factor: f64,
    /// The probability that none exceeds it.
    pub confidence: f64,
}

/// One key in one split.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// Its encoding.
    pub key: Vec<u8>,
    /// Its reducer if it is not placed.
    pub home: u32,
    /// Of all its records in the split.
    pub cost: f64,
    /// The order and the value's [`stable_hash`] of a few of them, evenly spaced.
    pub probes: Vec<(Vec<u8>, u64)>,
}

impl Sighting {
    /// Stands for any number of keys that stay at home. It alone has no probes.
    pub fn of_light_keys(home: u32, cost: f64) -> Sighting {
        Sighting { key: Vec::new(), home, cost, probes: Vec::new() }
    }
}

/// A plan, and what the sample says of it.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// The large and medium keys, heaviest first.
    pub keys: Vec<PlacedKey>,
    /// Each reducer's part of the load.
    pub shares: Vec<f64>,
    /// Whether the goal's load factor holds at its confidence.
    pub is_confident: bool,
}

/// The numbers below `count` in a seeded random order.
pub fn shuffled(count: usize, seed: u64) -> Vec<usize> {
    let mut numbers: Vec<usize> = (0..count).collect();
    numbers.sort_by_cached_key(|&number| {
        stable_hash([seed, number as u64].map(u64::to_le_bytes).as_flattened())
    });
    numbers
}

impl Goal {
    /// Plans from `sample`, which holds randomly chosen splits out of `all_splits`.
    pub fn estimate(&self, sample: &[Vec<Sighting>], all_splits: usize) -> Estimate {
        let keys = self.place_keys(sample);
        let placement =
            Placement::new(self.reducers, self.chopping, &keys).expect("the keys were made to fit");
        let loads_of = |split: &Vec<Sighting>| {
            let mut loads = vec![0.0; self.reducers as usize];
            for Sighting { key, home, cost, probes } in split {
                // Turns are even, which a few probes would not show.
                let in_turn =
                    placement.pieces(key).filter(|_| self.chopping == Some(Chopping::RoundRobin));
                if let Some(pieces) =
                    if probes.is_empty() { Some(std::slice::from_ref(home)) } else { in_turn }
                {
                    pieces
                        .iter()
                        .for_each(|&reducer| loads[reducer as usize] += cost / pieces.len() as f64);
                    continue;
                }
                for (order, value) in probes {
                    let reducer = placement.place(key, order, || *value, 0).unwrap_or(*home);
                    loads[reducer as usize] += cost / probes.len() as f64;
                }
            }
            loads
        };
        // Per reducer, the sums of its load, its square, and its product with the split's total.
        let (mut sums, mut total, mut total_squared) =
            (vec![[0.0; 3]; self.reducers as usize], 0.0, 0.0);
        for loads in sample.iter().map(loads_of) {
            let split: f64 = loads.iter().sum();
            (total, total_squared) = (total + split, total_squared + split * split);
            for (sums, load) in sums.iter_mut().zip(loads) {
                *sums = [sums[0] + load, sums[1] + load * load, sums[2] + load * split];
            }
        }
        let total = f64::max(total, f64::MIN_POSITIVE);
        let (splits, fair) = (sample.len() as f64, 1.0 / f64::from(self.reducers));
        // A bound on the normal tail, with the risk shared among the reducers.
        let deviations = (2.0 * (f64::from(self.reducers) / (1.0 - self.confidence)).ln()).sqrt();
        let holds = |&[load, squared, product]: &[f64; 3]| {
            let share = load / total;
            let residuals =
                (squared - 2.0 * share * product + share * share * total_squared).max(0.0);
            let unsampled = 1.0 - splits / all_splits as f64;
            let error = (unsampled * residuals * splits / (splits - 1.0)).sqrt() / total;
            share + deviations * error <= share.max(fair) * (1.0 + self.max_load_factor)
        };
        // No variance can show a key that lies wholly in splits that were not drawn.
        let unseen_is_small =
            (1.0 - self.max_load_factor * fair).max(0.0).powf(splits) <= 1.0 - self.confidence;
        let is_confident =
            sample.len() >= all_splits || (unseen_is_small && sums.iter().all(holds));
        Estimate { keys, shares: sums.iter().map(|sums| sums[0] / total).collect(), is_confident }
    }

    /// Heaviest piece first, onto the lightest reducer, on top of what the small keys bring.
    fn place_keys(&self, sample: &[Vec<Sighting>]) -> Vec<PlacedKey> {
        let mut sightings: BTreeMap<&[u8], Vec<&Sighting>> = BTreeMap::new();
        let (light, named): (Vec<_>, Vec<_>) =
            sample.iter().flatten().partition(|seen| seen.probes.is_empty());
        named.into_iter().for_each(|seen| sightings.entry(&seen.key).or_default().push(seen));
        let cost_of = |seen: &[&Sighting]| seen.iter().map(|seen| seen.cost).sum::<f64>();
        // A partition hook may send one group's records to several reducers. Placing it would join them.
        let (one_home, several): (Vec<_>, Vec<_>) = sightings
            .into_values()
            .partition(|seen| seen.iter().all(|other| other.home == seen[0].home));
        let mut keys: Vec<_> = one_home.into_iter().map(|seen| (cost_of(&seen), seen)).collect();
        keys.sort_by(|a, b| b.0.total_cmp(&a.0));
        let fair =
            sample.iter().flatten().map(|seen| seen.cost).sum::<f64>() / f64::from(self.reducers);

        let mut loads = vec![0.0; self.reducers as usize];
        let small = keys.split_off(keys.partition_point(|(cost, _)| *cost >= fair * MEDIUM));
        small
            .iter()
            .flat_map(|(_, seen)| seen)
            .chain(several.iter().flatten())
            .chain(&light)
            .for_each(|seen| loads[seen.home as usize] += seen.cost);
        let (mut placed, mut pieces) = (Vec::new(), Vec::new());
        for (index, (cost, seen)) in keys.iter().enumerate() {
            let is_chopped = self.chopping.is_some() && *cost > fair * LARGE;
            let count = if is_chopped { (cost / (fair * PIECE)).ceil() as usize } else { 1 };
            let by_range = self.chopping == Some(Chopping::Range);
            let bounds =
                if by_range { bounds(seen, cost / count as f64, count) } else { Vec::new() };
            placed.push(PlacedKey { key: seen[0].key.clone(), reducers: Vec::new(), bounds });
            pieces.extend(std::iter::repeat_n((cost / count as f64, index), count));
        }
        pieces.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut bins = Bins::new(loads);
        for (cost, index) in pieces {
            placed[index].reducers.push(bins.add(cost) as u32);
        }
        placed.iter_mut().for_each(|key| key.reducers.sort_unstable());
        placed
    }
}

/// The value orders that cut a key into `count` pieces of cost `piece`.
fn bounds(seen: &[&Sighting], piece: f64, count: usize) -> Vec<Vec<u8>> {
    let mut orders: Vec<(&[u8], f64)> = Vec::new();
    for Sighting { cost, probes, .. } in seen {
        orders.extend(probes.iter().map(|(order, _)| (&order[..], cost / probes.len() as f64)));
    }
    orders.sort_by_key(|(order, _)| *order);
    let (mut next, mut passed) = (0, 0.0);
    let bound = |index: usize| {
        while next + 1 < orders.len() && passed < piece * index as f64 {
            (passed, next) = (passed + orders[next].1, next + 1);
        }
        orders[next].0.to_vec()
    };
    (1..count).map(bound).collect()
}
