//! Times each key of a reduce attempt, for `--count-keys`.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use trimtab_plan::{Measurements, Terms};

/// A program works on a key some time after it is given it, so keys are summed for this many seconds.
const WINDOW: f64 = 0.02;
const SLOWEST_KEYS: usize = 10;

/// What an attempt measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct KeyTimes {
    pub measurements: Measurements,
    /// Shuffled keys with their records, bytes and seconds, slowest first.
    pub slowest: Vec<(Vec<u8>, u64, u64, f64)>,
}

#[derive(Default)]
pub(crate) struct Meter {
    key: Vec<u8>,
    since: Option<Instant>,
    records: u64,
    bytes: u64,
    window: (Terms, f64),
    times: KeyTimes,
}

impl Meter {
    /// Time passes to this key from now on.
    pub fn enter(&mut self, key: &[u8]) {
        if self.since.is_none() || self.key != key {
            self.leave();
            key.clone_into(&mut self.key);
            self.since = Some(Instant::now());
        }
    }

    pub fn count(&mut self, value: &[u8]) {
        self.records += 1;
        self.bytes += (self.key.len() + value.len()) as u64;
    }

    fn leave(&mut self) {
        let Some(since) = self.since.take() else { return };
        let seconds = since.elapsed().as_secs_f64();
        let (records, bytes) = (std::mem::take(&mut self.records), std::mem::take(&mut self.bytes));
        let terms = [1.0, records as f64, bytes as f64, (records as f64).powi(2)];
        self.window =
            (std::array::from_fn(|at| self.window.0[at] + terms[at]), self.window.1 + seconds);
        if self.window.1 >= WINDOW {
            let (terms, seconds) = std::mem::take(&mut self.window);
            self.times.measurements.observe(terms, seconds);
        }
        let slowest = &mut self.times.slowest;
        let place = slowest.partition_point(|(.., other)| *other >= seconds);
        if place < SLOWEST_KEYS && seconds >= WINDOW {
            slowest.insert(place, (self.key.clone(), records, bytes, seconds));
            slowest.truncate(SLOWEST_KEYS);
        }
    }

    pub fn finish(mut self) -> KeyTimes {
        self.leave();
        self.times
    }
}
