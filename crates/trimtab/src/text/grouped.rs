//! Lines grouped by columns, for programs to reduce.

use std::num::NonZeroU32;
use std::sync::Arc;

use trimtab_shuffle::{Layout, Merge, Run, ShuffleWriter, SortBuffer};

use super::keying::{Keying, for_each_row};
use super::merging::{merge_chopped, open_key, write_by_key};
use super::{BlockBuilder, Columns, Text};
use crate::attempt::Attempt;
use crate::dataset::{Producer, Sink};
use crate::plan::{Ranging, ShuffleInput, Shuffled};
use crate::program::{ProcessGroup, Program, Role};
use crate::{BStr, BString, Dataset, Result};

/// What may be done to a key.
#[derive(Clone, Debug, Default)]
pub enum Contract {
    /// One reducer gets all of its lines.
    #[default]
    Whole,
    /// It may be cut, and the outputs of the pieces follow each other in order.
    Concat,
    /// It may be cut, and this shell command joins the outputs of the pieces, which it gets like a
    /// reducer's input. It must be associative. It and the reducer begin each line with its key.
    Merge(String),
}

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
    /// Whether a key may be cut, so that several workers can share it.
    pub contract: Contract,
}

impl Default for TextGrouping {
    fn default() -> TextGrouping {
        let key = Columns::first();
        TextGrouping {
            key,
            order_by: None,
            sorted: false,
            reducers: None,
            combine: None,
            contract: Contract::Whole,
        }
    }
}

/// Lines with each key's together.
#[must_use = "groups do nothing until they are written"]
pub struct GroupedText {
    text: Text,
    grouping: TextGrouping,
}

impl Text {
    /// Brings the lines of each key together.
    pub fn group(self, grouping: TextGrouping) -> GroupedText {
        GroupedText { text: self, grouping }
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

/// What a reduce task does with its lines.
enum Reducer {
    Identity,
    /// One process, and whether to start it even without input.
    PerTask(Program, bool),
    PerKey(Program),
}

impl GroupedText {
    /// The lines themselves.
    pub fn into_text(self) -> Text {
        self.reduce(Reducer::Identity)
    }

    /// Passes the lines through a shell command. Each start of it gets many keys, and unless
    /// [`TextGrouping::reducers`] is set, it may be started any number of times.
    pub fn pipe(self, command: &str) -> Text {
        let even_if_empty = self.grouping.reducers.is_some();
        self.reduce(Reducer::PerTask(Program::new(Role::Reducer, command), even_if_empty))
    }

    /// Starts a shell command once for each key, with the key's columns in `$TRIMTAB_KEY`.
    pub fn pipe_per_key(self, command: &str) -> Text {
        self.reduce(Reducer::PerKey(Program::new(Role::Reducer, command)))
    }

    fn reduce(self, reducer: Reducer) -> Text {
        let TextGrouping { key, order_by, sorted, reducers, combine, contract } = self.grouping;
        let layout = if sorted || reducers.is_some() { Layout::Sorted } else { Layout::Hashed };
        let count = reducers.map(|count| count.get() as usize);
        let ranging = match count {
            Some(count) if sorted => Ranging::InOrder(count),
            Some(count) => Ranging::Packed(count),
            None if matches!(reducer, Reducer::Identity) => Ranging::ByLoad,
            None => Ranging::ForPrograms,
        };
        let input =
            ShuffleInput { layout, ranging, may_chop: !matches!(contract, Contract::Whole) };
        let output_keying = Arc::new(Keying::new(key.at_line_start(), None, layout));
        let keying = Arc::new(Keying::new(key, order_by, layout));
        let combiner = combine.map(|command| Program::new(Role::Combiner, &command));

        let ((upstream, produce), map_keying) = (self.text.blocks.into_parts(), keying.clone());
        let shuffled = upstream.shuffle(input, move |attempt| match &combiner {
            Some(combiner) => write_combined(attempt, &produce, &map_keying, combiner),
            None => write(attempt, &produce, &map_keying),
        });
        let Contract::Merge(merger) = contract else {
            let run =
                move |attempt: &Attempt, sink: Sink<_>| reducer.run(attempt, &keying, |_| (), sink);
            return Text { blocks: shuffled.produce(run) };
        };
        let ranging = count.map_or(Ranging::ForMerging, Ranging::InOrder);
        let (merger, merge_keying) = (Program::new(Role::Merger, &merger), output_keying.clone());
        let reduced =
            shuffled.shuffle(ShuffleInput { layout, ranging, may_chop: false }, move |attempt| {
                write_by_key(attempt, &output_keying, |given, sink| {
                    reducer.run(attempt, &keying, |key| given.insert(key), sink)
                })
            });
        let merge = move |attempt: &Attempt, sink: Sink<_>| {
            merge_chopped(attempt, &merge_keying, &merger, sink)
        };
        Text { blocks: reduced.produce(merge) }
    }
}

impl Reducer {
    /// `on_key` hears of each key, at least once, before the program gets it.
    fn run(
        &self,
        attempt: &Attempt,
        keying: &Keying,
        on_key: impl Fn(&[u8]),
        sink: Sink<[u8]>,
    ) -> Result<()> {
        let (shuffle, group) = (attempt.open_shuffle()?, ProcessGroup::default());
        let prefix_len = keying.layout.prefix_len();
        let keep = |key: &[u8], _: &mut BlockBuilder, _: Sink<[u8]>| {
            on_key(&key[prefix_len..]);
            Ok(true)
        };
        match self {
            Reducer::Identity => keying.blocks_with(attempt, shuffle, sink, keep),
            Reducer::PerTask(program, even_if_empty) => {
                program.pipe(attempt, &group, *even_if_empty, sink, |feed| {
                    keying.blocks_with(attempt, shuffle, feed, keep)
                })
            }
            Reducer::PerKey(program) => shuffle.for_each_key(keying.layout, |lines| {
                let key = lines.key().to_vec();
                on_key(&key);
                let program = program.for_key(spelling(attempt, keying, lines.shuffled_key())?)?;
                program.pipe(attempt, &group, true, sink, |feed| {
                    let mut block = BlockBuilder::new(attempt);
                    while let Some(value) = lines.next_value()? {
                        block.line(feed, |line| keying.append_line(&key, value, line))?;
                    }
                    block.flush(feed)
                })
            }),
        }
    }
}

/// The key's columns in the first of all its lines: `1` and `1.0` may be one key, and its pieces must
/// agree on a name.
fn spelling(attempt: &Attempt, keying: &Keying, shuffled_key: &[u8]) -> Result<BString> {
    let (key, mut line) = (&shuffled_key[keying.layout.prefix_len()..], Vec::new());
    if keying.key.is_bare() {
        return Ok(key.into());
    }
    let mut lines = open_key(attempt, attempt.runs(), shuffled_key)?;
    lines.advance()?;
    keying.append_line(key, lines.record().value, &mut line);
    Ok(keying.key.text(&line, &mut Vec::new())?.into())
}

fn write(attempt: &Attempt, produce: &Producer<[u8]>, keying: &Keying) -> Result<Shuffled> {
    let workspace = &attempt.workspace;
    let mut writer = ShuffleWriter::new(keying.layout, workspace.budget.sort_memory(), workspace)?;
    produce(attempt, &mut |block| keying.write(attempt, block, &mut writer))?;
    Ok(writer.finish()?)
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
        let merge = Merge::of([Run::Memory(buffer.sort()?.0.into())])?;
        let sink: Sink<[u8]> = &mut |block| keying.write(attempt, block, writer);
        combiner.pipe(attempt, &group, false, sink, |feed| {
            let mut block = BlockBuilder::new(attempt);
            keying.append_all(merge, &mut block, feed)?;
            block.flush(feed)
        })
    };
    produce(attempt, &mut |block| {
        keying.records(attempt, block, |record| {
            if !buffer.push(0, record) {
                combine(&mut buffer, &mut writer)?;
                if !buffer.push(0, record) {
                    writer.push(0, record)?;
                }
            }
            Ok(())
        })
    })?;
    combine(&mut buffer, &mut writer)?;
    Ok(writer.finish()?)
}
