//! The map side of a shuffle.

use std::sync::Arc;

use trimtab_plan::{Histogram, Load};

use crate::marks::mark;
use crate::run_file::RunWriter;
use crate::{Error, Layout, Merge, Record, Result, Run, SortBuffer, Workspace};

/// Turns any number of records into sorted runs, which stay in memory while the node has room.
pub struct ShuffleWriter<'a> {
    workspace: &'a Workspace,
    layout: Layout,
    record_limit: usize,
    buffer: SortBuffer,
    runs: Vec<Run>,
    histogram: Histogram,
}

impl<'a> ShuffleWriter<'a> {
    /// `memory` is this writer's part of the workspace's sort memory.
    pub fn new(layout: Layout, memory: usize, workspace: &'a Workspace) -> Result<Self> {
        Ok(ShuffleWriter {
            workspace,
            layout,
            record_limit: workspace.budget.record_limit(),
            buffer: SortBuffer::new(layout, memory)?,
            runs: Vec::new(),
            histogram: Histogram::default(),
        })
    }

    /// Adds a record. `partition` counts only in [`Layout::Partitioned`].
    #[inline(always)]
    pub fn push(&mut self, partition: u32, record: Record) -> Result<()> {
        let size = record.key.len().max(record.order.len()).max(record.value.len());
        if size > self.record_limit {
            Err(Error::RecordTooLarge { size, limit: self.record_limit })
        } else if self.buffer.push(partition, record) {
            Ok(())
        } else {
            self.push_to_new_run(partition, record)
        }
    }

    /// Adds records, none of which is over the limit, to partition 0.
    pub fn push_batch(&mut self, mut records: &[Record]) -> Result<()> {
        while let [refused, rest @ ..] = &records[self.buffer.push_batch(records)..] {
            self.push_to_new_run(0, *refused)?;
            records = rest;
        }
        Ok(())
    }

    #[cold]
    fn push_to_new_run(&mut self, partition: u32, record: Record) -> Result<()> {
        self.end_run()?;
        if self.buffer.push(partition, record) {
            return Ok(());
        }
        let prefix = &self.layout.prefix(partition, record.key)[..self.layout.prefix_len()];
        let mut writer = RunWriter::create(self.workspace)?;
        writer.push_alone(prefix, record)?;
        self.runs.push(Run::File(writer.finish()?));
        let bytes = prefix.len() + record.key.len() + record.order.len() + record.value.len();
        let load = Load { keys: 1, records: 1, bytes: bytes as u64 };
        self.histogram.add([mark(prefix, record.key, load)]);
        Ok(())
    }

    fn end_run(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let (mut run, marks) = self.buffer.sort()?;
        self.histogram.add(marks);
        run.claim = self.workspace.held.as_ref().and_then(|held| held.claim(run.footprint()));
        let stays = run.claim.is_some();
        let mut run = Run::Memory(Arc::new(run));
        if !stays {
            run = Run::File(Merge::of([run])?.write_run(self.workspace)?);
        }
        self.runs.push(run);
        Ok(())
    }

    /// The runs in input order, and where their load lies.
    pub fn finish(mut self) -> Result<(Vec<Run>, Histogram)> {
        self.end_run()?;
        Ok((self.runs, self.histogram))
    }
}
