use std::any::TypeId;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::attempt::Tally;
use crate::dataset::take_value;
use crate::{Error, Result, Value};

/// How a job went. Only accepted attempts count.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// From submission until the output was published.
    pub elapsed: Duration,
    /// Files read.
    pub input_files: usize,
    /// How many of those were regions of HBase.
    pub input_regions: usize,
    /// Their size, as stored. That of a region is not known.
    pub input_bytes: u64,
    /// Lines read.
    pub input_lines: u64,
    /// Records written.
    pub output_records: u64,
    /// The output folder, if there is one.
    pub output: Option<PathBuf>,
    /// How many parts the output has.
    pub parts: usize,
    /// Bytes that went to scratch files.
    pub spilled_bytes: u64,
    /// Attempts that failed and were tried again.
    pub retries: u32,
    /// How often an idle worker took over the tail of a running task.
    pub steals: usize,
    /// Keys that were reduced in several pieces.
    pub chopped_keys: usize,
    /// The job's counters, and those that its programs reported.
    pub counters: BTreeMap<String, i64>,
    /// The end of what one of the job's programs wrote to standard error, if any did.
    pub stderr: String,
    /// Where the time went, and what to change.
    pub report: crate::Report,
    /// What went wrong without failing the job.
    pub warnings: Vec<String>,
    pub(super) notes: Vec<u8>,
    /// The names of the staged files that make up each file for malformed rows.
    pub(super) set_aside: BTreeMap<PathBuf, Vec<PathBuf>>,
    pub(super) collected: Option<(TypeId, Vec<u8>)>,
    pub(super) persisted: Option<crate::Persisted>,
}

impl Summary {
    /// The records of a job that ended with [`crate::Dataset::collect`], in order.
    pub fn records<T: Value>(&self) -> Result<Vec<T>> {
        let Some((_, bytes)) = self.collected.as_ref().filter(|(of, _)| *of == TypeId::of::<T>())
        else {
            let name = std::any::type_name::<T>();
            return Err(Error::Usage(format!("the job did not collect records of type {name}")));
        };
        let mut bytes = &bytes[..];
        (0..self.output_records).map(|_| take_value(&mut bytes)).collect()
    }

    /// Takes what a job that ended with `persist` has kept.
    pub fn persisted(&mut self) -> Result<crate::Persisted> {
        self.persisted.take().ok_or_else(|| Error::Usage("the job did not persist anything".into()))
    }

    pub(super) fn add(&mut self, tally: &Tally) {
        self.input_lines += tally.lines_read;
        self.output_records += tally.records_written;
        self.notes.extend(&tally.note);
        self.spilled_bytes += tally.bytes_spilled;
        for (name, count) in &tally.counters {
            let sum = self.counters.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*count);
        }
        for (path, share) in &tally.set_aside {
            self.set_aside.entry(path.into()).or_default().extend(share.iter().map(PathBuf::from));
        }
        if !tally.stderr.is_empty() {
            self.stderr.clone_from(&tally.stderr);
        }
    }
}
