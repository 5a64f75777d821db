//! Lines grouped by columns, for programs to reduce.

use std::num::NonZeroU32;
use std::sync::Arc;

use trimtab_shuffle::{Layout, Merge, Run, ShuffleWriter, SortBuffer};

use super::keying::{Keying, for_each_row};
use super::merging::{merge_chopped, write_by_key};
use super::reducer::Reducer;
use super::{BlockBuilder, Columns, Text};
use crate::attempt::Attempt;
use crate::dataset::{Producer, Sink};
use crate::plan::{Ranging, ShuffleInput};
use crate::program::{ProcessGroup, Program, Role};
use crate::{BStr, Dataset, Result};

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
        let shown = key.clone();
        let show_key = Arc::new(move |key: &[u8]| shown.show(key));
        let (mut upstream, produce) = self.text.blocks.into_parts();
        let may_chop = !matches!(contract, Contract::Whole);
        let mut input =
            upstream.plan(ShuffleInput::new(layout, ranging, may_chop, sorted, show_key.clone()));
        input.merges_in_order = order_by.is_some() && matches!(contract, Contract::Merge(_));
        // A plan names its chopped keys without any prefix.
        let output_layout = if input.plan.is_some() { Layout::Sorted } else { layout };
        let output_keying = Arc::new(Keying::new(key.at_line_start(), None, output_layout));
        let keying = Arc::new(Keying::new(key, order_by, input.layout));
        let combiner = combine.map(|command| Program::new(Role::Combiner, &command));

        let (map_keying, plan) = (keying.clone(), input.plan.clone());
        let shuffled = upstream.shuffle(input, move |attempt| {
            let memory =
                attempt.workspace.budget.sort_memory() / (1 + usize::from(combiner.is_some()));
            let mut writer = ShuffleWriter::new(map_keying.layout, memory, &attempt.workspace)?
                .following(plan.clone());
            match &combiner {
                Some(combiner) => {
                    write_combined(attempt, &produce, &map_keying, combiner, &mut writer)?
                }
                None => {
                    produce(attempt, &mut |block| map_keying.write(attempt, block, &mut writer))?
                }
            }
            Ok(writer.finish()?)
        });
        let Contract::Merge(merger) = contract.clone() else {
            let run = move |attempt: &Attempt, sink: Sink<_>| {
                reducer.check(attempt, &keying, &contract)?;
                reducer.run(attempt, attempt.open_shuffle()?, &keying, |_| (), sink)
            };
            return Text { blocks: shuffled.produce(run) };
        };
        let ranging = count.map_or(Ranging::ForMerging, Ranging::InOrder);
        let (merger, merge_keying) = (Program::new(Role::Merger, &merger), output_keying.clone());
        let reduced = shuffled.shuffle(
            ShuffleInput {
                is_merge: true,
                ..ShuffleInput::new(output_layout, ranging, false, sorted, show_key)
            },
            move |attempt| {
                reducer.check(attempt, &keying, &contract)?;
                write_by_key(attempt, &output_keying, |given, sink| {
                    reducer.run(
                        attempt,
                        attempt.open_shuffle()?,
                        &keying,
                        |key| given.insert(key),
                        sink,
                    )
                })
            },
        );
        let merge = move |attempt: &Attempt, sink: Sink<_>| {
            merge_chopped(attempt, &merge_keying, &merger, sink)
        };
        Text { blocks: reduced.produce(merge) }
    }
}

/// The combiner's output is keyed and sorted afresh, so it may write its lines in any order.
fn write_combined(
    attempt: &Attempt,
    produce: &Producer<[u8]>,
    keying: &Keying,
    combiner: &Program,
    writer: &mut ShuffleWriter,
) -> Result<()> {
    let memory = attempt.workspace.budget.sort_memory() / 2;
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
                combine(&mut buffer, writer)?;
                if !buffer.push(0, record) {
                    writer.push(0, record)?;
                }
            }
            Ok(())
        })
    })?;
    combine(&mut buffer, writer)
}
