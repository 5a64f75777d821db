//! Keys and values on their way to a program or to a part file.

use trimtab::Result;
use trimtab::classic::Task;
use trimtab_io::PartWriter;

use crate::records::{Join, Pair};
use crate::settings::{Parts, Settings};

pub(super) type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Gathers a program's input into blocks.
pub(super) struct Feed<'a> {
    join: &'a Join,
    sink: Sink<'a>,
    block: Vec<u8>,
    size: usize,
}

impl<'a> Feed<'a> {
    pub fn new(task: &Task, join: &'a Join, sink: Sink<'a>) -> Feed<'a> {
        Feed { join, sink, block: Vec::new(), size: task.workspace().budget.io_block() }
    }

    #[inline(always)]
    pub fn push(&mut self, pair: Pair) -> Result<()> {
        self.join.append(pair, &mut self.block);
        if self.block.len() < self.size { Ok(()) } else { self.flush() }
    }

    pub fn push_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.flush().and_then(|()| (self.sink)(lines))
    }

    pub fn flush(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            (self.sink)(&self.block)?;
            self.block.clear();
        }
        Ok(())
    }
}

/// A task's part file, which is made when it is first needed.
pub(super) struct Part<'a> {
    settings: &'a Settings,
    task: &'a Task<'a>,
    file: Option<PartWriter>,
    records: u64,
}

impl<'a> Part<'a> {
    pub fn new(settings: &'a Settings, task: &'a Task) -> Part<'a> {
        Part { settings, task, file: None, records: 0 }
    }

    #[cold]
    fn create(&mut self) -> Result<&mut PartWriter> {
        Ok(self.file.insert(self.task.create_part(&format!("part-{:05}", self.task.index()))?))
    }

    #[inline(always)]
    pub fn push(&mut self, pair: Pair) -> Result<()> {
        let settings = self.settings;
        self.records += 1;
        let file = match &mut self.file {
            Some(file) => file,
            None if settings.parts == Parts::None => return Ok(()),
            None => self.create()?,
        };
        settings.output.append(pair, file.buffer()?);
        Ok(())
    }

    /// Returns how many records it was given.
    pub fn finish(mut self) -> Result<u64> {
        if self.file.is_none() && self.settings.parts == Parts::All {
            self.create()?;
        }
        if let Some(file) = self.file {
            // The task flushes all its files when it ends.
            file.finish(false)?;
            self.task.count_records(0, self.records);
        }
        Ok(self.records)
    }
}
