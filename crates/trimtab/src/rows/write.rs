//! The sink for rows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trimtab_formats::{Resources, Target};
use trimtab_io::Part;
use trimtab_shuffle::Budget;

use super::{Format, RecordBatch, WriteOptions};
use crate::attempt::Attempt;
use crate::dataset::Sink;
use crate::job::BuiltJob;
use crate::plan::Destination;
use crate::{Dataset, Plan, Result};

/// The last stage sorts nothing, so its writer has that memory.
pub(crate) fn resources(job: &BuiltJob, budget: Budget) -> Resources {
    let (codec, sync) = (job.spec.options.compress, job.must_sync());
    Resources { codec, sync, memory: budget.sort_memory(), block: budget.io_block() }
}

/// Writes rows to an output or, with `--sample`, prints them.
pub(crate) struct RowsOutput {
    pub written: Target,
    printed: Target,
}

impl RowsOutput {
    pub fn new(output: &Path, options: WriteOptions) -> Result<Arc<RowsOutput>> {
        let written = Target::new(output, options.clone())?;
        let format = options.format.or(Format::of_path(output));
        let format = format.filter(|&format| format != Format::Parquet).or(Some(Format::Csv));
        let readable = WriteOptions { format, partition_by: Vec::new(), ..options };
        Ok(RowsOutput { written, printed: Target::new("-".as_ref(), readable)? }.into())
    }

    fn target(&self, job: &BuiltJob) -> &Target {
        if job.spec.options.sample.is_some() { &self.printed } else { &self.written }
    }

    pub fn write(
        &self,
        attempt: &Attempt,
        produce: impl FnOnce(Sink<RecordBatch>) -> Result<()>,
    ) -> Result<()> {
        let resources = resources(attempt.job(), attempt.workspace.budget);
        let mut writer = self.target(attempt.job()).writer(attempt.staged_path(), resources)?;
        produce(&mut |batch| {
            attempt.tally.borrow_mut().records_written += batch.num_rows() as u64;
            Ok(writer.write(batch)?)
        })?;
        Ok(writer.finish()?)
    }

    pub fn arrange(
        &self,
        folders: &[PathBuf],
        job: &BuiltJob,
        budget: Budget,
    ) -> Result<Vec<Part>> {
        Ok(self.target(job).arrange(folders, resources(job, budget))?)
    }
}

impl Dataset<RecordBatch> {
    /// Writes the rows to a new folder or, for `-`, to standard output.
    ///
    /// Batches may differ in their schemas. All parts get the narrowest that holds them all: see
    /// [`super::formats::widen`].
    pub fn write_rows(self, output: impl Into<PathBuf>, options: WriteOptions) -> Result<Plan> {
        let output = output.into();
        let rows = RowsOutput::new(&output, options)?;
        let shared = rows.clone();
        let destination = Destination::Arranged(
            Destination::of_path(output).into(),
            Box::new(move |folders, _, job, budget| shared.arrange(folders, job, budget)),
        );
        Ok(self.finish(destination, move |attempt, produce| {
            rows.write(attempt, |sink| produce(attempt, sink))
        }))
    }
}
