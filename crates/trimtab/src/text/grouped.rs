//! Lines grouped by columns, for programs to reduce.

use std::num::NonZeroU32;
use std::sync::Arc;

use trimtab_plan::KeyRange;
use trimtab_shuffle::{Groups, Layout, Merge, Run, ShuffleWriter, SortBuffer};

use super::keying::{Keying, for_each_row};
use super::{BlockBuilder, Columns, Text};
use crate::attempt::Attempt;
use crate::dataset::{Producer, Sink, Upstream};
use crate::plan::{Ranging, Shuffled};
use crate::program::{ProcessGroup, Program, Role};
use crate::{BStr, BString, Dataset, Result};

/// How lines are grouped. By default it is by what comes before their first tab.
#[derive(Clone, Debug)]
pub struct TextGrouping {
    /// Lines that agree in these columns are one group.
    pub key: Columns,
    /// The order of a group's lines. Ties, and by default all lines, keep their input order.
    pub order_by: Option<Columns>,
    /// Whether keys are in order across all parts.
    pub sorted: bool,
    /// Exactly this many reduce tasks and parts, each with its keys in order.
    pub reducers: Option<NonZeroU32>,
    /// A shell command that shortens grouped lines before the shuffle, zero or more times.
    pub combine: Option<String>,
}

impl Default for TextGrouping {
    fn default() -> TextGrouping {
        let key = Columns::first();
        TextGrouping { key, order_by: None, sorted: false, reducers: None, combine: None }
    }
}

/// Lines with each key's together.
#[must_use = "groups do nothing until they are written"]
pub struct GroupedText {
    text: Text,
    keying: Arc<Keying>,
    reducers: Option<NonZeroU32>,
    combiner: Option<Program>,
}

impl Text {
    /// Brings the lines of each key together.
    pub fn group(self, grouping: TextGrouping) -> GroupedText {
        let TextGrouping { key, order_by, sorted, reducers, combine } = grouping;
        let layout = match reducers {
            _ if sorted => Layout::Sorted,
            Some(_) => Layout::Partitioned,
            None => Layout::Hashed,
        };
        let keying = Arc::new(Keying::new(key, order_by, layout, reducers));
        let combiner = combine.map(|command| Program::new(Role::Combiner, &command));
        GroupedText { text: self, keying, reducers, combiner }
    }

    /// The text of some columns of each line, joined by tabs.
    pub fn columns(self, columns: Columns) -> Dataset<BStr> {
        let (upstream, produce) = self.blocks.into_parts();
        upstream.produce(move |attempt, sink| {
            let mut buffer = Vec::new();
            produce(attempt, &mut |block| {
                for_each_row(attempt, block, columns.needs_a_tab(), |line| {
                    sink(BStr::new(columns.text(line, &mut buffer)?))
                })
            })
        })
    }
}

impl GroupedText {
    /// The lines themselves.
    pub fn into_text(self) -> Text {
        self.into_blocks(Ranging::ByLoad)
    }

    /// Passes the lines through a shell command. Each start of it gets many keys, and unless
    /// [`TextGrouping::reducers`] is set, it may be started any number of times.
    pub fn pipe(self, command: &str) -> Text {
        let even_if_empty = self.reducers.is_some();
        let program = Program::new(Role::Reducer, command);
        self.into_blocks(Ranging::ForPrograms).pipe_as(program, even_if_empty)
    }

    /// Starts a shell command once for each key, with the key's columns in `$TRIMTAB_KEY`.
    pub fn pipe_per_key(self, command: &str) -> Text {
        let (keying, program) = (self.keying.clone(), Program::new(Role::Reducer, command));
        let shuffled = self.shuffle(Ranging::ForPrograms);
        let run = move |attempt: &Attempt, sink: Sink<_>| per_key(attempt, &keying, &program, sink);
        Text { blocks: shuffled.produce(run) }
    }

    fn into_blocks(self, ranging: Ranging) -> Text {
        let keying = self.keying.clone();
        let blocks = self.shuffle(ranging).produce(move |attempt, sink| {
            let (merge, expected) = attempt.open_shuffle()?;
            keying.blocks(attempt, merge, sink, |lines| attempt.progress(lines, expected))
        });
        Text { blocks }
    }

    fn shuffle(self, ranging: Ranging) -> Upstream {
        let GroupedText { text, keying, reducers, combiner } = self;
        let ranging = match reducers {
            Some(count) if keying.layout == Layout::Sorted => {
                Ranging::Exactly(count.get() as usize)
            }
            Some(count) => Ranging::Partitions(count.get()),
            None => ranging,
        };
        let (upstream, produce) = text.blocks.into_parts();
        upstream.shuffle(ranging, move |attempt| match &combiner {
            Some(combiner) => write_combined(attempt, &produce, &keying, combiner),
            None => write(attempt, &produce, &keying),
        })
    }
}

fn write(attempt: &Attempt, produce: &Producer<[u8]>, keying: &Keying) -> Result<Shuffled> {
    let workspace = &attempt.workspace;
    let mut writer = ShuffleWriter::new(keying.layout, workspace.budget.sort_memory(), workspace)?;
    produce(attempt, &mut |block| write_block(attempt, block, keying, &mut writer))?;
    Ok(writer.finish()?)
}

fn write_block(
    attempt: &Attempt,
    block: &[u8],
    keying: &Keying,
    writer: &mut ShuffleWriter,
) -> Result<()> {
    keying.records(attempt, block, |partition, record| Ok(writer.push(partition, record)?))
}

/// The combiner's output is keyed and sorted afresh, so it may write its lines in any order.
fn write_combined(
    attempt: &Attempt,
    produce: &Producer<[u8]>,
    keying: &Keying,
    combiner: &Program,
) -> Result<Shuffled> {
    let memory = attempt.workspace.budget.sort_memory() / 2;
    let mut writer = ShuffleWriter::new(keying.layout, memory, &attempt.workspace)?;
    let mut buffer = SortBuffer::new(keying.layout, memory)?;
    let group = ProcessGroup::default();
    let combine = |buffer: &mut SortBuffer, writer: &mut ShuffleWriter| {
        let merge = Merge::of([&Run::Memory(buffer.sort()?.0.into())], &KeyRange::default())?;
        let sink: Sink<[u8]> = &mut |block| write_block(attempt, block, keying, writer);
        combiner.pipe(attempt, &group, false, sink, |feed| {
            keying.blocks(attempt, merge, feed, |_| Ok(()))
        })
    };
    produce(attempt, &mut |block| {
        keying.records(attempt, block, |partition, record| {
            if !buffer.push(partition, record) {
                combine(&mut buffer, &mut writer)?;
                if !buffer.push(partition, record) {
                    writer.push(partition, record)?;
                }
            }
            Ok(())
        })
    })?;
    combine(&mut buffer, &mut writer)?;
    Ok(writer.finish()?)
}

fn per_key(attempt: &Attempt, keying: &Keying, program: &Program, sink: Sink<[u8]>) -> Result<()> {
    let (merge, expected) = attempt.open_shuffle()?;
    let mut groups = Groups::new(merge, keying.layout)?;
    let group = ProcessGroup::default();
    let mut block = BlockBuilder::new(attempt);
    while groups.next_key()? {
        let (key, mut first) = (groups.key().to_vec(), Vec::new());
        keying.append_line(&key, groups.next_value()?.unwrap_or_default(), &mut first);
        let shown = BString::from(keying.key.text(&first, &mut Vec::new())?);
        program.for_key(shown)?.pipe(attempt, &group, true, sink, |feed| {
            block.line(feed, |line| line.append(&mut first))?;
            while let Some(value) = groups.next_value()? {
                block.line(feed, |line| keying.append_line(&key, value, line))?;
            }
            block.flush(feed)
        })?;
        attempt.progress(groups.records_read(), expected)?;
    }
    Ok(())
}
