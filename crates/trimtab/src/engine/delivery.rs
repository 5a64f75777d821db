//! Takes what a job's last stage wrote to where the plan wants it.

use std::any::TypeId;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use trimtab_io::{Output, Part, REPORT_FOLDER, Scratch, fill_file};

use super::driver::Driver;
use super::set_aside::{SET_ASIDE, copy_each_row_once};
use crate::dataset::Piece;
use crate::plan::{Destination, StageInput};
use crate::{Error, Persisted, Result, Summary};

impl Driver {
    /// `staged` lie in the output's staging folder or, if there is no output, in `scratch`.
    pub(super) fn deliver(
        &self,
        staged: Vec<PathBuf>,
        (output, scratch): (Option<Output>, Scratch),
        summary: &mut Summary,
    ) -> Result<()> {
        let (destination, options) = (&self.job.plan.destination, &self.job.spec.options);
        let parts = match destination {
            Destination::Arranged(_, arrange) => {
                arrange(&staged, &summary.notes, &self.job, self.budget)?
            }
            _ => staged.into_iter().map(|file| Part::plain(file, options.compress)).collect(),
        };
        if self.submission.status.is_cancelled() {
            return Err(Error::Cancelled);
        }
        summary.parts = parts.len();
        let staging = output.as_ref().map_or(&scratch, Output::staging).path();
        if options.sample.is_none() {
            self.write_malformed_rows(staging, summary)?;
        }
        let files = parts.iter().map(|part| &part.staged);
        match (destination.place(), output) {
            (Destination::Folder(path), Some(output)) => {
                self.publish(output, path, &parts, summary)
            }
            (Destination::Caller(record_type), _) => {
                let bytes = &mut summary.collected.insert((*record_type, Vec::new())).1;
                copy_files(files, bytes).map_err(|cause| Error::System("collect", cause))?;
                if *record_type == TypeId::of::<Piece>() {
                    summary.persisted = Some(Persisted::new(scratch, bytes)?);
                }
                Ok(())
            }
            _ => match copy_files(files, &mut io::stdout().lock()) {
                // Whoever reads, such as `head`, has all that it wants.
                Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                copied => copied.map_err(|cause| Error::System("write to standard output", cause)),
            },
        }
    }

    fn write_malformed_rows(&self, staging: &Path, summary: &mut Summary) -> Result<()> {
        let stages = self.job.plan.stages.iter();
        let readers =
            stages.filter(|stage| matches!(stage.input, StageInput::Files { .. })).count();
        for (path, shares) in &summary.set_aside {
            let shares: Vec<_> = shares.iter().map(|name| staging.join(name)).collect();
            let mut repeats = 0;
            fill_file(path, self.job.spec.options.overwrite, |file| match readers {
                1 => copy_files(&shares, file),
                _ => copy_each_row_once(&shares, file).map(|left_out| repeats = left_out),
            })?;
            summary.counters.entry(SET_ASIDE.into()).and_modify(|rows| *rows -= repeats);
        }
        Ok(())
    }

    fn publish(
        &self,
        output: Output,
        path: &Path,
        parts: &[Part],
        summary: &mut Summary,
    ) -> Result<()> {
        let (folder, status) =
            (output.staging().path().join(REPORT_FOLDER), &self.submission.status);
        if let Err(error) = summary.report.save(&folder) {
            let _ = std::fs::remove_dir_all(folder);
            summary.warnings.push(error.to_string());
        }
        status.is_uploading.store(trimtab_io::is_url(path), Ordering::Relaxed);
        output.publish(parts, self.job.must_sync(), &status.cancelled)?;
        summary.output = Some(path.into());
        Ok(())
    }
}

fn copy_files<'a>(
    files: impl IntoIterator<Item = &'a PathBuf>,
    to: &mut impl Write,
) -> io::Result<()> {
    files.into_iter().try_for_each(|file| io::copy(&mut File::open(file)?, to).map(drop))?;
    to.flush()
}
