//! Takes a mapper's output to its part file, or through any combiner into the shuffle.

use trimtab::Result;
use trimtab::classic::{Role, Task};
use trimtab_shuffle::{Layout, Merge, Record, Run, ShuffleWriter, SortBuffer};

use super::output::{Feed, Part, Sink};
use super::programs::Programs;
use super::{Streaming, count};
use crate::keys::Buffers;
use crate::records::{Join, Pair, lines};
use crate::settings::{Settings, Step};

const BATCH: usize = 128;

/// `'t` is the task's lifetime, which the finished shuffle keeps.
pub(super) struct Collector<'a, 't> {
    job: &'a Streaming,
    target: Target<'a, 't>,
    buffers: Buffers,
    records: u64,
}

enum Target<'a, 't> {
    Part(Part<'a>),
    Shuffle(ShuffleWriter<'t>),
    Combiner(Box<Combiner<'a, 't>>),
}

struct Combiner<'a, 't> {
    job: &'a Streaming,
    task: &'a Task<'a>,
    programs: &'a Programs<'a>,
    command: &'a str,
    /// By Hadoop's partitions, and in the comparator's order within each.
    waiting: SortBuffer,
    writer: ShuffleWriter<'t>,
}

impl<'a, 't> Collector<'a, 't> {
    pub fn new(job: &'a Streaming, task: &'t Task, programs: &'a Programs) -> Result<Self>
    where
        't: 'a,
    {
        let (workspace, memory) = (task.workspace(), task.workspace().budget.sort_memory());
        let writer = |memory| ShuffleWriter::new(job.keys.layout(), memory, workspace);
        let target = match &job.settings.combiner {
            _ if job.settings.reducers == 0 => Target::Part(Part::new(&job.settings, task)),
            Step::Program(command) => {
                let waiting = SortBuffer::new(Layout::Partitioned, memory / 2)?;
                let writer = writer(memory / 2)?;
                Target::Combiner(Combiner { job, task, programs, command, waiting, writer }.into())
            }
            _ => Target::Shuffle(writer(memory)?),
        };
        Ok(Collector { job, target, buffers: Buffers::default(), records: 0 })
    }

    #[inline]
    pub fn push(&mut self, pair: Pair) -> Result<()> {
        let keys = &self.job.keys;
        self.records += 1;
        match &mut self.target {
            Target::Part(part) => part.push(pair),
            Target::Shuffle(writer) => {
                Ok(writer.push(keys.partition(pair.0), keys.shuffled(pair, &mut self.buffers))?)
            }
            Target::Combiner(combiner) => combiner.push(pair, &mut self.buffers),
        }
    }

    /// None of the pairs may be over the limit for a record.
    pub fn push_all<'b>(&mut self, mut pairs: impl Iterator<Item = Pair<'b>>) -> Result<()> {
        if !self.job.keys.is_plain() || matches!(self.target, Target::Part(_)) {
            return pairs.try_for_each(|pair| self.push(pair));
        }
        let mut batch = Vec::with_capacity(BATCH);
        for (key, value) in pairs {
            batch.push(Record { key, order: &[], value });
            if batch.len() == BATCH {
                self.push_batch(&batch)?;
                batch.clear();
            }
        }
        self.push_batch(&batch)
    }

    /// In a batch, a record that repeats is only counted.
    fn push_batch(&mut self, batch: &[Record]) -> Result<()> {
        let partition = |key: &[u8]| self.job.keys.partition(key);
        let taken = match &mut self.target {
            Target::Shuffle(writer) => {
                writer.push_batch_by(batch, partition).map(|()| batch.len())?
            }
            Target::Combiner(combiner) => combiner.waiting.push_batch(batch, partition),
            Target::Part(_) => 0,
        };
        self.records += taken as u64;
        batch[taken..].iter().try_for_each(|record| self.push((record.key, record.value)))
    }

    pub fn finish(self) -> Result<Option<ShuffleWriter<'t>>> {
        count("Map output", self.records);
        match self.target {
            Target::Part(part) => part.finish().map(|_| None),
            Target::Shuffle(writer) => Ok(Some(writer)),
            Target::Combiner(mut combiner) => combiner.run().map(|()| Some(combiner.writer)),
        }
    }
}

impl Combiner<'_, '_> {
    fn push(&mut self, pair: Pair, buffers: &mut Buffers) -> Result<()> {
        let keys = &self.job.keys;
        let (partition, record) = (keys.partition(pair.0), keys.sorted(pair, buffers));
        if !self.waiting.push(partition, record) {
            self.run()?;
            if !self.waiting.push(partition, record) {
                self.writer.push(partition, keys.shuffled(pair, buffers))?;
            }
        }
        Ok(())
    }

    /// Starts the program once for each partition, in which its output stays.
    fn run(&mut self) -> Result<()> {
        let Streaming { keys, settings, .. } = self.job;
        let mut merge = Merge::of([Run::Memory(self.waiting.sort()?.0.into())])?;
        let partition_of = |merge: &Merge| merge.record().key.first_chunk().copied();
        let (mut has_more, mut buffers) = (merge.advance()?, Buffers::default());
        let (mut given, mut written) = (0, 0);
        while has_more && let Some(partition) = partition_of(&merge) {
            let output: Sink = &mut |block| {
                lines(block).try_for_each(|(_, line)| {
                    let record = keys.shuffled(combined(settings, line), &mut buffers);
                    written += 1;
                    Ok(self.writer.push(u32::from_be_bytes(partition), record)?)
                })
            };
            self.programs.run(Role::Combiner, self.command, output, |sink| {
                let mut feed = Feed::new(self.task, &settings.reduce_input, sink);
                while has_more && partition_of(&merge) == Some(partition) {
                    feed.push(keys.pair(merge.record(), Layout::Partitioned))?;
                    (given, has_more) = (given + 1, merge.advance()?);
                }
                feed.flush()
            })?;
        }
        count("Combine input", given);
        count("Combine output", written);
        Ok(())
    }
}

/// Cuts a combiner's line like the mapper's. Hadoop cuts it like the reducer's, which breaks keys of
/// several fields. But where the two have different separators, a combiner that was given the
/// reducer's may well write that one.
fn combined<'a>(settings: &Settings, line: &'a [u8]) -> Pair<'a> {
    let Settings { map_output, reduce_input, reduce_output, .. } = settings;
    let [first, second] = match reduce_input {
        _ if map_output.separator == reduce_output.separator => return map_output.pair(line),
        Join::With(given) if *given != map_output.separator => [reduce_output, map_output],
        _ => [map_output, reduce_output],
    };
    first.find(line).unwrap_or_else(|| second.pair(line))
}
