//! What happened in a stage, kept for the report.

use std::collections::BTreeMap;

use trimtab_plan::{AttemptId, CostModel, Histogram, Load, Measurements};
use trimtab_shuffle::{Layout, stable_hash};

use crate::meter::KeyTimes;
use crate::report::{AttemptReport, KeyReport, StageReport, TaskReport};

const KEYS_SHOWN: usize = 8;

#[derive(Default)]
pub(super) struct History {
    pub may_steal: bool,
    /// Each planned task's weight.
    pub weights: Vec<u64>,
    /// For each task, the planned one that it was cut from.
    pub roots: Vec<usize>,
    attempts: BTreeMap<AttemptId, AttemptReport>,
    measurements: Measurements,
    timed_keys: BTreeMap<Vec<u8>, (Load, f64)>,
}

/// The shuffle that a stage read.
pub(super) struct Keys<'a> {
    pub histogram: &'a Histogram,
    pub cost: CostModel,
    pub show: &'a dyn Fn(&[u8]) -> String,
    /// A key for each cut that fell inside one.
    pub cuts: Vec<Vec<u8>>,
    /// Of a join, whose keys also cost their pairs.
    pub sides: Option<[&'a Histogram; 2]>,
    /// A sampled plan gives each piece of a key another prefix.
    pub is_planned: bool,
}

impl History {
    pub fn start(&mut self, attempt: AttemptId, task: usize, worker: usize, now: f64) {
        let (task, is_stolen) = (self.roots[task], task >= self.weights.len());
        let (start, end) = (now, f64::INFINITY);
        self.attempts.insert(
            attempt,
            AttemptReport { task, is_stolen, is_accepted: false, worker, start, end },
        );
    }

    pub fn end(&mut self, attempt: AttemptId, is_accepted: bool, now: f64) {
        self.attempts
            .entry(attempt)
            .and_modify(|ended| (ended.is_accepted, ended.end) = (is_accepted, now));
    }

    /// For an accepted attempt whose output was lost.
    pub fn disown(&mut self, attempt: AttemptId) {
        self.attempts.entry(attempt).and_modify(|lost| lost.is_accepted = false);
    }

    pub fn add_times(&mut self, times: &KeyTimes) {
        self.measurements.add(&times.measurements);
        for &(ref key, records, bytes, seconds) in &times.slowest {
            let sums = self.timed_keys.entry(key.clone()).or_default();
            sums.0 += Load { keys: 0, records, bytes };
            sums.1 += seconds;
        }
    }

    pub fn report(
        &self,
        kind: &str,
        may_chop: bool,
        keys: Option<Keys>,
        workers: usize,
        now: f64,
    ) -> StageReport {
        let ended = |attempt: &AttemptReport| AttemptReport {
            end: attempt.end.min(now),
            ..attempt.clone()
        };
        let attempts: Vec<AttemptReport> = self.attempts.values().map(ended).collect();
        let mut tasks = vec![TaskReport::default(); self.weights.len()];
        for attempt in attempts.iter().filter(|attempt| attempt.is_accepted) {
            tasks[attempt.task].actual_seconds += attempt.end - attempt.start;
        }
        let work_seconds: f64 = tasks.iter().map(|task| task.actual_seconds).sum();
        let per_weight = work_seconds / self.weights.iter().sum::<u64>().max(1) as f64;
        for (task, &weight) in tasks.iter_mut().zip(&self.weights) {
            task.predicted_seconds = weight as f64 * per_weight;
        }
        let last = attempts.iter().map(|attempt| attempt.end).fold(0.0, f64::max);
        let mut report = StageReport {
            kind: kind.into(),
            may_chop,
            may_steal: self.may_steal,
            seconds: attempts.first().map_or(0.0, |first| last - first.start),
            work_seconds,
            floor_seconds: work_seconds / workers as f64,
            fitted_cost: self.measurements.fit(),
            tasks,
            attempts,
            ..StageReport::default()
        };
        if let Some(keys) = keys {
            self.add_keys(&mut report, &keys, workers);
        }
        report
    }

    fn add_keys(&self, report: &mut StageReport, keys: &Keys, workers: usize) {
        let (heaviest, total) = keys.histogram.heaviest_keys(&keys.cost, 8 * workers);
        let pairs = |key: &[u8]| {
            keys.sides.map_or(0.0, |sides| Histogram::cost_of_pairs(sides, key, &keys.cost))
        };
        let total = total + heaviest.iter().map(|(key, _)| pairs(key)).sum::<f64>();
        let per_cost = report.work_seconds / total.max(f64::MIN_POSITIVE);
        let estimate = |(key, load): (&[u8], Load)| {
            (key.to_vec(), (load, (keys.cost.of(load) + pairs(key)) * per_cost, false))
        };
        let mut known: BTreeMap<_, _> = heaviest.into_iter().map(estimate).collect();
        known.extend(
            self.timed_keys
                .iter()
                .map(|(key, &(load, seconds))| (key.clone(), (load, seconds, true))),
        );

        let mut cuts = keys.cuts.clone();
        if keys.is_planned {
            let mut firsts: BTreeMap<Vec<u8>, Vec<u8>> = BTreeMap::new();
            for (piece, (load, seconds, is_measured)) in std::mem::take(&mut known) {
                let unprefixed = piece.get(Layout::Partitioned.prefix_len()..).unwrap_or_default();
                let key = firsts
                    .entry(unprefixed.into())
                    .and_modify(|first| cuts.push(first.clone()))
                    .or_insert(piece.clone());
                let sums = known.entry(key.clone()).or_insert((Load::default(), 0.0, is_measured));
                sums.0 += load;
                sums.1 += seconds;
            }
        }

        let light =
            (report.work_seconds - known.values().map(|known| known.1).sum::<f64>()).max(0.0);
        let mut reducers = vec![light / workers as f64; workers];
        for (key, (_, seconds, _)) in &known {
            reducers[(stable_hash(key) % workers as u64) as usize] += seconds;
        }
        report.hashing_seconds = reducers.into_iter().reduce(f64::max);

        let mut known: Vec<_> = known.into_iter().collect();
        known.sort_by(|(_, a), (_, b)| b.1.total_cmp(&a.1));
        let shown =
            known.into_iter().take(KEYS_SHOWN).map(|(key, (load, seconds, is_measured))| {
                let pieces = 1 + cuts.iter().filter(|cut| **cut == key).count();
                KeyReport {
                    key: (keys.show)(&key),
                    records: load.records,
                    bytes: load.bytes,
                    seconds,
                    is_measured,
                    pieces,
                }
            });
        report.heaviest_keys = shown.collect();
        if let Some(heaviest) = report.heaviest_keys.first().filter(|_| !report.may_chop) {
            report.floor_seconds = report.floor_seconds.max(heaviest.seconds.min(report.seconds));
        }
    }
}
