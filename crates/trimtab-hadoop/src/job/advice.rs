//! Says what balancing would save, when Hadoop's placement has made a reducer straggle.

use std::collections::HashMap;

use trimtab::Summary;
use trimtab::classic::Task;
use trimtab::report::{StageReport, is_worth_saying, time};

use crate::keys::{Keys, Partitioner};
use crate::settings::BALANCE;

const SAMPLE_SIZE: u64 = 2048;
/// Starts the counter of a reducer's largest group. No program's counter has a control character.
const LARGEST_GROUP: &str = "\0";
const WHOLE: i64 = 1000;

/// Finds how much of a reducer's input is one group, which balancing could not share out. The
/// engine's histogram cannot tell: it knows keys, and a group may be many.
pub(super) struct Sample<'a> {
    partitioner: &'a Partitioner,
    stride: u64,
    left: u64,
    groups: HashMap<u64, i64>,
    buffer: Vec<u8>,
}

impl<'a> Sample<'a> {
    pub fn new(keys: &'a Keys, records: u64) -> Sample<'a> {
        let (stride, groups, buffer) = (records / SAMPLE_SIZE + 1, HashMap::new(), Vec::new());
        Sample { partitioner: &keys.partitioner, stride, left: stride, groups, buffer }
    }

    #[inline(always)]
    pub fn see(&mut self, key: &[u8]) {
        self.left -= 1;
        if self.left == 0 {
            self.take(key);
        }
    }

    #[cold]
    fn take(&mut self, key: &[u8]) {
        let group = trimtab::stable_hash(self.partitioner.group(key, &mut self.buffer));
        *self.groups.entry(group).or_default() += 1;
        self.left = self.stride;
    }

    pub fn report(self, task: &Task) {
        if let Some(largest) = self.groups.values().max() {
            let share = WHOLE * largest / self.groups.values().sum::<i64>();
            let _ = trimtab::count(&format!("{LARGEST_GROUP}{}", task.index()), share);
        }
    }
}

/// The engine's own advice names flags that a Streaming job does not have.
pub(super) fn review(keys: &Keys, summary: &mut Summary) {
    let counters = summary.counters.extract_if(.., |name, _| name.starts_with(LARGEST_GROUP));
    let share = |(name, share): (String, i64)| Some((name[1..].parse().ok()?, share));
    let shares: HashMap<usize, i64> = counters.filter_map(share).collect();
    let report = &mut summary.report;
    let may_balance = !keys.is_balanced && !matches!(keys.partitioner, Partitioner::Boundaries(_));
    let stage = report.stages.get(1).filter(|_| may_balance);
    report.advice = Vec::from_iter(
        stage.and_then(|stage| advise(stage, &shares, report.workers, report.seconds)),
    );
}

fn advise(
    stage: &StageReport,
    shares: &HashMap<usize, i64>,
    workers: usize,
    job_seconds: f64,
) -> Option<String> {
    let reducers = stage.tasks.len();
    let even = stage.work_seconds / reducers as f64 * reducers.div_ceil(workers) as f64;
    let (slowest, task) = (stage.tasks.iter().enumerate())
        .max_by(|(_, a), (_, b)| a.actual_seconds.total_cmp(&b.actual_seconds))?;
    let group = |(index, share): (&usize, &i64)| {
        stage.tasks[*index].actual_seconds * *share as f64 / WHOLE as f64
    };
    let could = shares.iter().map(group).fold(even, f64::max);
    // Balancing goes by size, so it is no cure for a reducer that was slow for another reason.
    let saved = task.actual_seconds.min(task.predicted_seconds) - could;
    if is_worth_saying(saved, job_seconds) {
        return Some(format!(
            "Hadoop's placement gave reducer {slowest} {:.0}% of the reducers' work. \
             -D {BALANCE}=true would save about {} of their {}, and put keys in other parts.",
            100.0 * task.actual_seconds / stage.work_seconds,
            time(saved),
            time(stage.seconds),
        ));
    }
    is_worth_saying(could - even, job_seconds).then(|| {
        format!(
            "Keys that the partitioner keeps together took {} of the reducers' {}. Only a combiner \
             or a finer key can share that work.",
            time(could),
            time(stage.seconds),
        )
    })
}
