//! The sink for rows.

use std::path::PathBuf;
use std::sync::Arc;

use trimtab_formats::{Resources, Target};
use trimtab_shuffle::Budget;

use super::{RecordBatch, WriteOptions};
use crate::job::BuiltJob;
use crate::plan::Destination;
use crate::{Dataset, Plan, Result};

/// The last stage sorts nothing, so its writer has that memory.
fn resources(job: &BuiltJob, budget: Budget) -> Resources {
    let (codec, sync) = (job.spec.options.compress, job.must_sync());
    Resources { codec, sync, memory: budget.sort_memory(), block: budget.io_block() }
}

impl Dataset<RecordBatch> {
    /// Writes the rows to a new folder or, for `-`, to standard output.
    ///
    /// Batches may differ in their schemas. All parts get the narrowest that holds them all: see
    /// [`super::formats::widen`].
    pub fn write_rows(self, output: impl Into<PathBuf>, options: WriteOptions) -> Result<Plan> {
        let output = output.into();
        let target = Arc::new(Target::new(&output, options)?);
        let shared = target.clone();
        let destination = Destination::Arranged(
            Destination::of_path(output).into(),
            Box::new(move |folders, job, budget| {
                Ok(shared.arrange(folders, resources(job, budget))?)
            }),
        );
        Ok(self.finish(destination, move |attempt, produce| {
            let resources = resources(attempt.job(), attempt.workspace.budget);
            let mut writer = target.writer(attempt.staged_path(), resources)?;
            produce(attempt, &mut |batch| {
                attempt.tally.borrow_mut().records_written += batch.num_rows() as u64;
                Ok(writer.write(batch)?)
            })?;
            Ok(writer.finish()?)
        }))
    }
}
