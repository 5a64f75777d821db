//! How a job went: `_balancer/report.json` and `report.html`.

mod advice;
mod nodes;
mod page;
mod reads;
mod terminal;
mod workload;

use std::fs;
use std::path::Path;

use askama::Template;
use serde::{Deserialize, Serialize};
use trimtab_io::REPORT_FOLDER;

use crate::{CostModel, Error, Result};
pub use advice::is_worth_saying;
pub use nodes::NodeReport;
pub use reads::Reads;

/// Raised only when a reader of the old version would misread the new.
const VERSION: u32 = 1;
const JSON: &str = "report.json";

/// How a job went. Times are in seconds, from the job's submission. It displays as text for a terminal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// Names this run of the job.
    pub job_id: String,
    /// Why it failed, if it did.
    pub failure: Option<String>,
    /// Until its last task ended.
    pub seconds: f64,
    /// The slots that it could use.
    pub workers: usize,
    /// Those that were started.
    pub stages: Vec<StageReport>,
    /// Those that completed a task or were lost, by name.
    pub nodes: Vec<NodeReport>,
    /// What each node read of remote input, by name.
    pub reads: Vec<Reads>,
    /// What to change.
    pub advice: Vec<String>,
}

/// How a stage went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageReport {
    /// `map`, `reduce`, `join` or `merge`.
    pub kind: String,
    /// Whether its keys could be cut.
    pub may_chop: bool,
    /// Whether its tasks could be stolen from.
    pub may_steal: bool,
    /// Whether the job chose the number of its tasks.
    pub is_fixed: bool,
    /// The size of the shuffle that it read.
    pub shuffled_bytes: u64,
    /// If its largest input cannot be cut, that file's part of the work.
    pub largest_whole_file_seconds: Option<f64>,
    /// From its first attempt's start to its last one's end.
    pub seconds: f64,
    /// The sum over its accepted attempts.
    pub work_seconds: f64,
    /// The work divided by the workers, or the heaviest key if that may not be cut and is more.
    pub floor_seconds: f64,
    /// What one reducer per worker, with keys placed by hash, would have taken.
    pub hashing_seconds: Option<f64>,
    /// The weights, in seconds, that `--count-keys` measured.
    pub fitted_cost: Option<CostModel>,
    /// The tasks as first planned.
    pub tasks: Vec<TaskReport>,
    /// Every attempt that ended.
    pub attempts: Vec<AttemptReport>,
    /// Heaviest first.
    pub heaviest_keys: Vec<KeyReport>,
}

/// A planned task, with all that was stolen from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskReport {
    /// Its part of the stage's work under the cost model.
    pub predicted_seconds: f64,
    /// What its range took.
    pub actual_seconds: f64,
}

/// One try at a task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AttemptReport {
    /// The planned task that its range comes from.
    pub task: usize,
    /// Whether its range is a stolen tail.
    pub is_stolen: bool,
    /// Whether its output was used.
    pub is_accepted: bool,
    /// The slot that it ran in.
    pub worker: usize,
    /// When it started.
    pub start: f64,
    /// When it ended.
    pub end: f64,
}

/// A heavy key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyReport {
    /// Quoted, escaped, and shortened if it is long.
    pub key: String,
    /// At least this many, after any combining.
    pub records: u64,
    /// At least this many.
    pub bytes: u64,
    /// Its part of the stage's work.
    pub seconds: f64,
    /// Whether `seconds` was measured, or comes from the cost model.
    pub is_measured: bool,
    /// How many tasks shared it.
    pub pieces: usize,
}

impl StageReport {
    fn steals(&self) -> usize {
        self.attempts.iter().filter(|attempt| attempt.is_stolen && attempt.is_accepted).count()
    }

    fn floor_ratio(&self) -> f64 {
        self.seconds / self.floor_seconds.max(1e-6)
    }
}

impl Report {
    pub(crate) fn new(
        job_id: String,
        seconds: f64,
        workers: usize,
        stages: Vec<StageReport>,
    ) -> Report {
        let advice = advice::of(&stages, workers, seconds);
        Report { version: VERSION, job_id, seconds, workers, stages, advice, ..Report::default() }
    }

    /// Reads the report of a job's output folder, or the one that a failed job left in `folder`.
    pub fn open(folder: &Path) -> Result<Report> {
        let nested = folder.join(REPORT_FOLDER);
        let path = if folder.join(JSON).exists() { folder } else { &nested }.join(JSON);
        let json = trimtab_io::read_file(&path)?;
        let unusable = |why| {
            Error::Usage(format!(
                "{} is not a report that this trimtab can read: {why}",
                path.display()
            ))
        };
        match serde_json::from_slice::<Report>(&json)
            .map_err(|cause| unusable(cause.to_string()))?
        {
            report if report.version == VERSION => Ok(report),
            report => Err(unusable(format!("its version is {}", report.version))),
        }
    }

    /// The page of `report.html`, which needs no other file.
    pub fn to_html(&self) -> String {
        page::Page::new(self).render().expect("a string takes any page")
    }

    /// Makes `folder`, with both files in it.
    pub(crate) fn save(&self, folder: &Path) -> Result<()> {
        let save = || {
            fs::create_dir(folder)?;
            fs::write(folder.join(JSON), serde_json::to_vec_pretty(self)?)?;
            fs::write(folder.join("report.html"), self.to_html())
        };
        Ok(save()
            .map_err(trimtab_io::Error::on::<std::io::Error>("write the report in", folder))?)
    }
}

/// A time with about three digits.
pub fn time(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        ..9.995 => format!("{seconds:.2} s"),
        ..99.95 => format!("{seconds:.1} s"),
        _ => format!("{seconds:.0} s"),
    }
}
