//! An attempt, as a classic job sees it.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use trimtab_io::{PartWriter, Split};
use trimtab_plan::KeyRange;
use trimtab_shuffle::{Record, ShuffleWriter, Workspace};

use super::Direct;
use crate::Result;
use crate::attempt::Attempt;
use crate::frontier::{Claims, Frontier};
use crate::program::{ProcessGroup, Program};
use crate::work::{Shuffle, units};

/// One attempt at a map or a reduce task.
pub struct Task<'a> {
    attempt: &'a Attempt<'a>,
    output: PathBuf,
    /// Ends before the folder is removed, so that nothing is still writing there.
    programs: RefCell<ProcessGroup>,
    private: PathBuf,
}

impl<'a> Task<'a> {
    pub(super) fn start(attempt: &'a Attempt<'a>) -> Result<Task<'a>> {
        let (output, private) = (attempt.staged_path(), attempt.workspace.spare_path());
        let task = Task { attempt, output, programs: RefCell::default(), private };
        for folder in [&task.output, &task.private] {
            fs::create_dir(folder).map_err(trimtab_io::Error::on("create", folder))?;
        }
        Ok(task)
    }

    pub(super) fn finish(&self) -> Result<()> {
        self.programs.take();
        super::output::replace_links(&self.output)
            .map_err(trimtab_io::Error::on("write", &self.output))?;
        let synced = self.attempt.job().must_sync().then(|| super::output::sync(&self.output));
        Ok(synced.unwrap_or(Ok(())).map_err(trimtab_io::Error::on("write", &self.output))?)
    }

    /// Its number within its stage.
    pub fn index(&self) -> usize {
        self.attempt.assignment().part
    }

    /// How many attempts the task has had before this one.
    pub fn attempt(&self) -> u32 {
        self.attempt.assignment().number
    }

    /// How many map tasks the job has.
    pub fn map_tasks(&self) -> usize {
        self.attempt.assignment().map_tasks
    }

    /// How many records of its input it should read: with `--sample`, only so many.
    pub fn records_wanted(&self) -> u64 {
        self.attempt.records_wanted()
    }

    /// Gives `each` the records of a region of HBase, in blocks of lines. They count as read.
    #[cfg(feature = "formats")]
    pub fn read_region(
        &self,
        region: &Split,
        each: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        crate::hbase::read_lines(self.attempt, region, each)
    }

    /// Its memory and scratch space.
    pub fn workspace(&self) -> &Workspace {
        &self.attempt.workspace
    }

    /// An empty folder that is removed when the attempt ends.
    pub fn private_folder(&self) -> &Path {
        &self.private
    }

    /// What is put here joins the job's output, if the attempt is accepted.
    pub fn output_folder(&self) -> &Path {
        &self.output
    }

    /// Starts a file in the output folder. If the job compresses, the codec's extension is added.
    pub fn create_part(&self, name: &str) -> Result<PartWriter> {
        let codec = self.attempt.job().spec.options.compress;
        let extension = codec.map_or("", trimtab_io::Codec::extension);
        let path = self.output.join(name).with_added_extension(extension);
        Ok(PartWriter::create(path, codec, self.workspace().budget.io_block())?)
    }

    /// Adds to the job's summary.
    pub fn count_records(&self, read: u64, written: u64) {
        let mut tally = self.attempt.tally.borrow_mut();
        tally.lines_read += read;
        tally.records_written += written;
    }

    /// Runs a program on the bytes that `input` feeds it, and gives `output` blocks of whole lines.
    /// Whatever the program leaves running is killed when the attempt ends.
    pub fn pipe(
        &self,
        program: Direct,
        output: &mut dyn FnMut(&[u8]) -> Result<()>,
        input: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        Program::direct(program).pipe(self.attempt, &self.programs.borrow(), true, output, input)
    }

    /// Reads back, in order, what the task has written for itself.
    pub fn read_back(
        &self,
        written: ShuffleWriter,
        each: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let (runs, frontier) = (written.finish()?.0, Frontier::default());
        let all = Shuffle::open(&runs, &[KeyRange::default()], false, &frontier, self.workspace())?;
        Records(all).for_each(each)
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        self.programs.take();
        let _ = fs::remove_dir_all(&self.private);
    }
}

/// A map task's input.
pub struct Splits<'a> {
    splits: &'a [Split],
    claims: Claims<'a>,
}

impl<'a> Splits<'a> {
    pub(super) fn open(attempt: &'a Attempt) -> Splits<'a> {
        let (splits, claims) = attempt.open_splits(|_, _| None);
        Splits { splits, claims }
    }

    /// Those that the job chose for the task.
    pub fn all(&self) -> &'a [Split] {
        self.splits
    }

    /// Calls `each` with every split, and with a function that takes how many of its bytes have been
    /// read. That shows progress, and fails once the attempt is cancelled.
    pub fn for_each(
        mut self,
        mut each: impl FnMut(&Split, &mut dyn FnMut(u64) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let mut base = 0;
        for split in self.splits {
            each(split, &mut |done| self.claims.covers(base + done.min(split.size())).map(drop))?;
            base += units(split);
        }
        Ok(())
    }
}

/// A reduce task's input.
pub struct Records<'a>(Shuffle<'a>);

impl<'a> Records<'a> {
    pub(super) fn open(attempt: &'a Attempt) -> Result<Records<'a>> {
        attempt.open_shuffle().map(Records)
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.0.records()
    }

    /// In the shuffle's order. Each key starts with the prefix of the layout.
    #[inline]
    pub fn for_each(mut self, mut each: impl FnMut(Record) -> Result<()>) -> Result<()> {
        for merge in self.0.merges() {
            let (mut merge, mut positions) = merge?;
            while let Some(position) = positions.next()
                && merge.advance()?
            {
                self.0.claims.covers(position)?;
                let record = merge.record();
                if let Some(meter) = self.0.meter {
                    meter.borrow_mut().enter(record.key);
                    meter.borrow_mut().count(record.value);
                }
                each(record)?;
            }
        }
        Ok(())
    }
}
