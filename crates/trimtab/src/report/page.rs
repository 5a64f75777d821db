//! A report as one page that needs no other file and runs no script.

use askama::Template;
use indicatif::{DecimalBytes, HumanCount};

use super::{AttemptReport, KeyReport, Report, StageReport, time};

#[derive(Template)]
#[template(path = "report.html")]
pub(super) struct Page<'a> {
    report: &'a Report,
    /// The height of a worker's row, in pixels.
    row: usize,
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.3}%", 100.0 * part / whole.max(1e-9))
}

impl<'a> Page<'a> {
    pub fn new(report: &'a Report) -> Page<'a> {
        Page { report, row: (320 / report.workers.max(1)).clamp(2, 24) }
    }

    fn time(&self, seconds: impl std::borrow::Borrow<f64>) -> String {
        time(*seconds.borrow())
    }

    fn size(&self, bytes: impl std::borrow::Borrow<u64>) -> DecimalBytes {
        DecimalBytes(*bytes.borrow())
    }

    fn floor(&self) -> f64 {
        self.report.stages.iter().map(|stage| stage.floor_seconds).sum()
    }

    fn with_hashing(&self) -> f64 {
        let seconds = |stage: &StageReport| {
            stage.hashing_seconds.map_or(stage.seconds, |hashing| hashing.max(stage.floor_seconds))
        };
        self.report.stages.iter().map(seconds).sum()
    }

    fn steals(&self) -> usize {
        self.report.stages.iter().map(StageReport::steals).sum()
    }

    /// The left edge and the width of an attempt on the timeline.
    fn span(&self, attempt: &AttemptReport) -> (String, String) {
        let seconds = self.report.seconds;
        (percent(attempt.start, seconds), percent(attempt.end - attempt.start, seconds))
    }

    fn style(&self, stage: &StageReport, attempt: &AttemptReport) -> &'static str {
        match &stage.kind[..] {
            _ if !attempt.is_accepted => "unused",
            _ if attempt.is_stolen => "stolen",
            "map" => "map",
            _ => "reduce",
        }
    }

    fn ticks(&self) -> Vec<String> {
        (0..=4).map(|quarter| time(self.report.seconds * f64::from(quarter) / 4.0)).collect()
    }

    /// The heights of each task's predicted and actual bar.
    fn bars(&self, stage: &StageReport) -> Vec<(String, String, String)> {
        let most = stage
            .tasks
            .iter()
            .map(|task| task.predicted_seconds.max(task.actual_seconds))
            .fold(0.0, f64::max);
        let bar = |task: &super::TaskReport| {
            let title = format!(
                "predicted {}, took {}",
                time(task.predicted_seconds),
                time(task.actual_seconds)
            );
            (percent(task.predicted_seconds, most), percent(task.actual_seconds, most), title)
        };
        stage.tasks.iter().take(200).map(bar).collect()
    }

    /// A key's records, its bytes, and the width of its bar.
    fn cells(&self, stage: &StageReport, key: &KeyReport) -> (HumanCount, DecimalBytes, String) {
        let most = stage.heaviest_keys.first().map_or(0.0, |heaviest| heaviest.seconds);
        (HumanCount(key.records), DecimalBytes(key.bytes), percent(key.seconds, most))
    }
}
