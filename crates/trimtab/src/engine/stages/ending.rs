//! What a job's driver is told when its stages have ended: the parts, the summary and the report.

use std::collections::BTreeMap;
use std::path::PathBuf;

use trimtab_plan::TaskId;

use super::RunningJob;
use crate::attempt::path_of;
use crate::engine::history::Keys;
use crate::engine::rerun::Rerun;
use crate::engine::stage::Stage;
use crate::plan::StageInput;
use crate::report::{Reads, StageReport};
use crate::{Error, Report, Result, Summary};

impl RunningJob {
    pub fn succeed(self) {
        let result = self.check_tiling().map(|()| (self.parts(), self.summary()));
        let _ = self.job.done.send((result, self.report(), None));
    }

    /// The last defence against a lost or doubled range: attempts say what they covered.
    fn check_tiling(&self) -> Result<()> {
        for (number, stage) in (1..).zip(&self.stages) {
            let covered: u64 = stage.accepted().map(|(_, _, tally)| tally.units).sum();
            if covered != stage.units && self.job.rerun.is_none() {
                let message = format!(
                    "the tasks of stage {number} covered {covered} of {} units; this is a bug in trimtab",
                    stage.units
                );
                return Err(Error::task(message, 1));
            }
        }
        Ok(())
    }

    /// Empty parts are left out, unless their number is fixed or there is nothing else.
    fn parts(&self) -> Vec<PathBuf> {
        let (Some(last), Some(planned)) = (self.stages.last(), self.job.built.plan.stages.last())
        else {
            return Vec::new();
        };
        if planned.classic.is_some() {
            let accepted = self.stages.iter().flat_map(Stage::accepted);
            return accepted.map(|(attempt, ..)| path_of(*attempt, &self.job.staging)).collect();
        }
        let is_fixed = matches!(&planned.input, StageInput::Shuffle(_, input) if input.planned_ranging().is_fixed());
        let mut kept: Vec<_> =
            last.accepted().filter(|(.., tally)| is_fixed || tally.records_written > 0).collect();
        if kept.is_empty() {
            kept.extend(last.accepted().next());
        }
        kept.iter().map(|(attempt, ..)| path_of(*attempt, &self.job.staging)).collect()
    }

    fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for (stage, planned) in self.stages.iter().zip(&self.job.built.plan.stages) {
            summary.retries += stage.tasks.iter().map(|task| task.failures).sum::<u32>();
            summary.steals += stage.steals;
            if matches!(planned.input, StageInput::Shuffle(..)) {
                summary.chopped_keys += stage.chopped_keys().len();
            }
            stage.accepted().for_each(|(_, _, tally)| summary.add(tally));
        }
        summary
    }

    fn report(&self) -> Report {
        let now = self.now();
        let stages = self.stages.iter().zip(&self.job.built.plan.stages).zip(&self.job.costs);
        let started = stages.filter(|((stage, _), _)| !stage.tasks.is_empty());
        let stages = started.map(|((stage, planned), &cost)| {
            let StageInput::Shuffle(from, input) = &planned.input else {
                let report =
                    stage.history.report(planned.kind_of_files(), false, None, self.workers, now);
                let seconds =
                    |bytes| report.work_seconds * bytes as f64 / stage.units.max(1) as f64;
                let largest_whole_file_seconds = stage.largest_whole_file().map(seconds);
                let is_fixed = planned.partitions.is_some() || planned.classic.is_some();
                return StageReport { largest_whole_file_seconds, is_fixed, ..report };
            };
            if input.is_merge {
                return stage.history.report("merge", false, None, self.workers, now);
            }
            let sides = self.sides(from);
            let kind = if sides.is_some() { "join" } else { "reduce" };
            let (histogram, show) = (&self.histogram(from), &|key: &[u8]| input.show(key));
            let keys = Keys {
                histogram,
                cost,
                show,
                cuts: stage.keys_at_cuts(),
                sides,
                is_planned: input.plan.is_some(),
            };
            StageReport {
                is_fixed: input.planned_ranging().is_fixed(),
                shuffled_bytes: histogram.total().bytes,
                ..stage.history.report(kind, input.may_chop, Some(keys), self.workers, now)
            }
        });
        let report = Report::new(self.job.job_id.clone(), now, self.workers, stages.collect());
        Report { reads: self.reads(), nodes: self.nodes.values().cloned().collect(), ..report }
    }

    fn reads(&self) -> Vec<Reads> {
        let mut nodes = BTreeMap::new();
        for stage in &self.stages {
            for (attempt, _, tally) in stage.accepted() {
                let Some(reads) = &tally.reads else { continue };
                let new = || Reads { node: reads.node.clone(), ..Reads::default() };
                let sum = nodes.entry(&reads.node).or_insert_with(new);
                sum.add(reads);
                sum.local_tasks += u64::from(stage.local_attempts.contains(attempt));
            }
        }
        nodes.into_values().collect()
    }

    pub fn fail(self, task: TaskId) {
        let report = self.report();
        let work = self.stages[task.stage.0].tasks.get(task.index).map(|task| task.work.clone());
        let (part, map_tasks) = self.place_of(task);
        let failed = work.map(|work| Rerun { stage: task.stage, work, part, map_tasks });
        let _ = self.job.done.send((
            Err(self.last_failure.unwrap_or(Error::Cancelled)),
            report,
            failed,
        ));
    }
}
