//! Fits a [`CostModel`] to measured times, by least squares with no negative weight.

use serde::{Deserialize, Serialize};

use crate::CostModel;

/// Keys, records, bytes, and the sum of each key's records squared.
pub type Terms = [f64; TERMS];
const TERMS: usize = 4;

/// Measurements, kept as the normal equations, so that any number take the same room and add up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurements {
    products: [Terms; TERMS],
    with_seconds: Terms,
    seconds_squared: f64,
    count: u64,
}

impl Measurements {
    /// Notes that reducing some keys took `seconds`.
    pub fn observe(&mut self, terms: Terms, seconds: f64) {
        let products = terms.map(|row| terms.map(|column| row * column));
        let with_seconds = terms.map(|term| term * seconds);
        self.add(&Measurements {
            products,
            with_seconds,
            seconds_squared: seconds * seconds,
            count: 1,
        });
    }

    /// Adds those of another attempt.
    pub fn add(&mut self, other: &Measurements) {
        let ours = self.products.as_flattened_mut().iter_mut().chain(&mut self.with_seconds);
        let theirs = other.products.as_flattened().iter().chain(&other.with_seconds);
        ours.zip(theirs).for_each(|(sum, more)| *sum += more);
        self.seconds_squared += other.seconds_squared;
        self.count += other.count;
    }

    /// The model, in seconds, that explains them best. `None` if there are too few.
    ///
    /// With four terms every subset can be tried. A further term must earn its place, or noise
    /// would make linear code look quadratic.
    pub fn fit(&self) -> Option<CostModel> {
        let score = |subset: u32| {
            let weights = self.solve(subset).filter(|weights| weights.iter().all(|w| *w >= 0.0))?;
            let explained: f64 =
                weights.iter().zip(self.with_seconds).map(|(w, sum)| w * sum).sum();
            let error = (self.seconds_squared - explained).max(self.seconds_squared * 1e-6);
            (explained > 0.0).then(|| (error * 1.25f64.powi(subset.count_ones() as i32), weights))
        };
        let subsets =
            (1..1u32 << TERMS).filter(|subset| u64::from(subset.count_ones()) < self.count);
        let (_, best) = subsets.filter_map(score).min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(CostModel::quadratic(best))
    }

    /// Gauss-Jordan elimination on the terms whose bits are set. `None` if they depend on each other.
    fn solve(&self, subset: u32) -> Option<Terms> {
        let used = || (0..TERMS).filter(|term| subset >> term & 1 == 1);
        let (mut rows, mut sums) = (self.products, self.with_seconds);
        for pivot in used() {
            if rows[pivot][pivot] <= self.products[pivot][pivot] * 1e-9 {
                return None;
            }
            for row in used().filter(|&row| row != pivot) {
                let factor = rows[row][pivot] / rows[pivot][pivot];
                rows[row] = std::array::from_fn(|at| rows[row][at] - factor * rows[pivot][at]);
                sums[row] -= factor * sums[pivot];
            }
        }
        let mut weights = Terms::default();
        used().for_each(|term| weights[term] = sums[term] / rows[term][term]);
        Some(weights)
    }
}

#[test]
fn the_weights_behind_noisy_times_are_found() {
    use crate::Load;
    for truth in ["record=1e-3", "key=0.5,power=1e-4", "key=0.1,byte=1e-5"] {
        let truth: CostModel = truth.parse().unwrap();
        let load = |step: u64| Load {
            keys: 1,
            records: 1 + step * step % 401,
            bytes: step * 7919 % 90_001,
        };
        let mut measurements = Measurements::default();
        assert_eq!(measurements.fit(), None);
        for step in 0..500 {
            let (records, bytes) = (load(step).records as f64, load(step).bytes as f64);
            let noise = 0.98 + (step * 31 % 41) as f64 / 1000.0;
            measurements
                .observe([1.0, records, bytes, records * records], truth.of(load(step)) * noise);
        }
        let found = measurements.fit().unwrap();
        assert!(
            (1..50).all(|step| (found.of(load(step)) / truth.of(load(step)) - 1.0).abs() < 0.05)
        );
    }
}
