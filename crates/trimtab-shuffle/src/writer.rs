//! The map side of a shuffle.

use std::sync::Arc;

use trimtab_plan::{Histogram, Load, Placement};

use crate::marks::mark;
use crate::run_file::RunWriter;
use crate::{Error, Layout, Merge, Record, Result, Run, SortBuffer, Workspace};

/// A sampled plan that chooses the partitions of a shuffle.
#[derive(Clone)]
pub struct Planned {
    /// Where its keys go.
    pub placement: Arc<Placement>,
    /// Whether the other keys keep the partition that they are pushed with, or go by their hash.
    pub has_partitioner: bool,
}

/// Turns any number of records into sorted runs, which stay in memory while the node has room.
pub struct ShuffleWriter<'a> {
    workspace: &'a Workspace,
    layout: Layout,
    record_limit: usize,
    buffer: SortBuffer,
    plan: Option<Planned>,
    turn: u64,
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
            plan: None,
            turn: 0,
            runs: Vec::new(),
            histogram: Histogram::default(),
        })
    }

    /// Lets a plan choose the partitions. The layout must then be [`Layout::Partitioned`].
    #[must_use]
    pub fn following(self, plan: Option<Planned>) -> Self {
        ShuffleWriter { plan, ..self }
    }

    /// Adds a record. `partition` counts only in [`Layout::Partitioned`].
    #[inline(always)]
    pub fn push(&mut self, mut partition: u32, record: Record) -> Result<()> {
        if self.plan.is_some() {
            partition = self.planned_partition(partition, record);
        }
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
    pub fn push_batch(&mut self, records: &[Record]) -> Result<()> {
        self.push_batch_by(records, |_| 0)
    }

    /// Like [`ShuffleWriter::push_batch`], to the `partition` of each one's key.
    pub fn push_batch_by(
        &mut self,
        mut records: &[Record],
        partition: impl Fn(&[u8]) -> u32,
    ) -> Result<()> {
        if self.plan.is_some() {
            return records.iter().try_for_each(|&record| self.push(partition(record.key), record));
        }
        while let [refused, rest @ ..] = &records[self.buffer.push_batch(records, &partition)..] {
            self.push_to_new_run(partition(refused.key), *refused)?;
            records = rest;
        }
        Ok(())
    }

    #[inline(never)]
    fn planned_partition(&mut self, own: u32, Record { key, order, value }: Record) -> u32 {
        let Some(Planned { placement, has_partitioner }) = &self.plan else { return own };
        self.turn += 1;
        let unplaced =
            || if *has_partitioner { own } else { Placement::by_hash(key, placement.reducers()) };
        placement
            .place(key, order, || crate::stable_hash(value), self.turn)
            .unwrap_or_else(unplaced)
    }

    #[cold]
    fn push_to_new_run(&mut self, partition: u32, record: Record) -> Result<()> {
        self.end_run()?;
        if self.buffer.push(partition, record) {
            return Ok(());
        }
        let prefix = &self.layout.prefix(partition, record.key)[..self.layout.prefix_len()];
        let mut writer = RunWriter::create(self.workspace, 0)?;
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
        let (stays, bytes) = (run.claim.is_some(), run.footprint());
        let mut run = Run::Memory(Arc::new(run));
        if !stays {
            run = Run::File(Merge::of([run])?.write_run(self.workspace, bytes)?);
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
