//! What would make a job faster.

use super::{StageReport, time};

/// Advice must save this part of the job's time, and this many seconds.
const WORTH_SAYING: (f64, f64) = (0.15, 0.3);

/// Whether advice that would save this much deserves a line.
pub fn is_worth_saying(saved_seconds: f64, job_seconds: f64) -> bool {
    saved_seconds > (job_seconds * WORTH_SAYING.0).max(WORTH_SAYING.1)
}

pub(super) fn of(stages: &[StageReport], workers: usize, job_seconds: f64) -> Vec<String> {
    let is_worth = |saved: f64| is_worth_saying(saved, job_seconds);
    let mut advice = Vec::new();
    for (number, stage) in (1..).zip(stages) {
        let even = stage.work_seconds / workers as f64;
        let (took, could) = (time(stage.seconds), time(even));
        let failed = stage.attempts.iter().filter(|attempt| !attempt.is_accepted);
        let wasted: f64 = failed.map(|attempt| attempt.end - attempt.start).sum();
        if let Some(key) = stage.heaviest_keys.first()
            && !stage.may_chop
            && is_worth(key.seconds - even)
        {
            advice.push(format!(
                "The key {} bounds stage {number}: it is {:.0}% of the work, and may not be cut. With \
                 a merge function (--merge, reduce_merge or merge=) the stage would take about {could} \
                 instead of {took}.",
                key.key,
                100.0 * key.seconds / stage.work_seconds,
            ));
        } else if is_worth(stage.seconds - even) {
            let remedy = match &stage.kind[..] {
                kind if kind.starts_with("colocated") => {
                    "A table's partition cannot be shared: use more partitions, or read it as plain Parquet."
                }
                _ if !stage.may_steal => {
                    "Its tasks could not be stolen from: leave out --reducers and --balance if you can."
                }
                "map" => {
                    "A compressed file or a region of HBase cannot be shared, nor input that a program has read ahead: use more files or regions, or plain files."
                }
                _ if stage.heaviest_keys.iter().any(|key| key.is_measured) => {
                    "If a worker was slow, --speculate runs its task again elsewhere."
                }
                _ => {
                    "Some key cost more than its size suggests, or a worker was slow: --count-keys names such keys, and --speculate helps with such workers."
                }
            };
            advice.push(format!(
                "Stage {number} took {took}, where evenly shared work takes {could}. {remedy}"
            ));
        }
        if is_worth(wasted / workers as f64) {
            advice.push(format!(
                "In stage {number}, attempts that failed or were overtaken used {}.",
                time(wasted)
            ));
        }
    }
    advice
}
