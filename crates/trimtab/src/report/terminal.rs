//! A report as text.

use std::fmt;

use indicatif::HumanCount;

use super::{Report, time};

const WIDTH: usize = 64;
const MOST_ROWS: usize = 32;

/// A report may come from anywhere, so nothing in it reaches a terminal unchecked.
fn inert(text: &str) -> String {
    text.replace(|char: char| char.is_control() && char != '\n', "\u{fffd}")
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let ending = if self.failure.is_some() { "failed after" } else { "took" };
        writeln!(
            out,
            "Job {} {ending} {} on {} workers",
            inert(&self.job_id),
            time(self.seconds),
            self.workers
        )?;
        self.failure.iter().try_for_each(|failure| writeln!(out, "{}", inert(failure)))?;
        for (number, stage) in (1..).zip(&self.stages) {
            write!(
                out,
                "\nStage {number}, {}: {}, {:.2} times the floor of {}; tasks: {}, steals: {}",
                inert(&stage.kind),
                time(stage.seconds),
                stage.floor_ratio(),
                time(stage.floor_seconds),
                stage.tasks.len(),
                stage.steals(),
            )?;
            stage
                .hashing_seconds
                .iter()
                .try_for_each(|&seconds| write!(out, "; plain hashing: {}", time(seconds)))?;
            writeln!(out)?;
            for key in stage.heaviest_keys.iter().take(5) {
                let (records, seconds) = (HumanCount(key.records).to_string(), time(key.seconds));
                let how = if key.is_measured { "measured" } else { "estimated" };
                writeln!(
                    out,
                    "  {records:>13} records {seconds:>8} {how}, in {:>2}  {}",
                    key.pieces,
                    inert(&key.key)
                )?;
            }
            stage
                .fitted_cost
                .iter()
                .try_for_each(|cost| writeln!(out, "  measured cost: --cost {cost}"))?;
        }
        if let Some(nodes) = self.describe_nodes() {
            writeln!(out, "\n{nodes}")?;
            self.nodes
                .iter()
                .try_for_each(|node| writeln!(out, "  {}: {node}", inert(&node.name)))?;
        }
        if !self.reads.is_empty() {
            writeln!(out, "\nRemote input: {}", self.total_reads())?;
        }
        for reads in &self.reads {
            writeln!(out, "  node {}: {reads}", inert(&reads.node))?;
        }
        writeln!(out, "\nWorkers over time (digits are stages, + is stolen work, x was not used)")?;
        for worker in 0..self.workers.min(MOST_ROWS) {
            writeln!(out, "{worker:>4} |{}|", self.timeline(worker))?;
        }
        self.advice.iter().try_for_each(|advice| writeln!(out, "\n{}", inert(advice)))
    }
}

impl Report {
    fn timeline(&self, worker: usize) -> String {
        let cell = |column: usize| {
            let moment = (column as f64 + 0.5) / WIDTH as f64 * self.seconds;
            (1..).zip(&self.stages).find_map(|(number, stage)| {
                let mut attempts = stage.attempts.iter().filter(|attempt| attempt.worker == worker);
                Some(
                    match attempts.find(|attempt| (attempt.start..attempt.end).contains(&moment))? {
                        attempt if !attempt.is_accepted => 'x',
                        attempt if attempt.is_stolen => '+',
                        _ => char::from_digit(number % 10, 10)?,
                    },
                )
            })
        };
        (0..WIDTH).map(|column| cell(column).unwrap_or(' ')).collect()
    }
}
