//! Malformed rows. Each attempt stages its own, and the job joins those of the accepted ones.

use std::path::{Path, absolute};

use trimtab_formats::Malformed;
use trimtab_formats::lines::escape;
use trimtab_io::PartWriter;

use crate::attempt::Attempt;
use crate::engine::set_aside::SET_ASIDE;
use crate::plan::Destination;
use crate::{Error, Result};

pub(super) struct Aside<'a> {
    attempt: &'a Attempt<'a>,
    destination: &'a Path,
    staged: Option<PartWriter>,
}

impl<'a> Aside<'a> {
    /// Refuses at the start what would fail at the end.
    pub fn new(attempt: &'a Attempt<'a>, destination: &'a Path) -> Result<Aside<'a>> {
        let job = attempt.job();
        let is_within =
            |output| absolute(destination).and_then(|own| Ok(own.starts_with(absolute(output)?)));
        let refuse = |why| Err(Error::Usage(format!("{} {why}", destination.display())));
        match job.plan.destination.place() {
            Destination::Folder(output) if is_within(output).unwrap_or(false) => {
                refuse("is within the output; set malformed rows aside elsewhere")
            }
            _ if destination.symlink_metadata().is_ok_and(|found| !found.is_file()) => {
                refuse("is not a plain file, so malformed rows cannot replace it")
            }
            _ if destination.exists() && !job.spec.options.overwrite => {
                Err(trimtab_io::Error::OutputExists(destination.into()).into())
            }
            _ => Ok(Aside { attempt, destination, staged: None }),
        }
    }

    /// Writes the line `FILE TAB LINE TAB WHY TAB ROW`.
    pub fn add(&mut self, file: &str, row: &Malformed) -> Result<()> {
        let staged = match self.staged.take() {
            Some(staged) => staged,
            None => {
                PartWriter::create(self.path(), None, self.attempt.workspace.budget.io_block())?
            }
        };
        let out = self.staged.insert(staged).buffer()?;
        let line = row.line.to_string();
        for (field, end) in [file.as_bytes(), line.as_bytes(), row.why.as_bytes(), &row.text]
            .into_iter()
            .zip(b"\t\t\t\n")
        {
            escape(field, out);
            out.push(*end);
        }
        self.attempt.tally.borrow_mut().count(SET_ASIDE, 1);
        Ok(())
    }

    fn path(&self) -> std::path::PathBuf {
        self.attempt.staged_path().with_extension("malformed")
    }

    pub fn finish(self) -> Result<()> {
        let share = self.staged.as_ref().and_then(|staged| Some(staged.path().file_name()?.into()));
        self.attempt.tally.borrow_mut().set_aside.push((self.destination.into(), share));
        Ok(self.staged.map_or(Ok(()), |staged| staged.finish(false))?)
    }
}
