//! What a reduce task does with grouped lines.

use bstr::ByteSlice;
use trimtab_plan::KeyRange;

use super::keying::Keying;
use super::merging::open_key;
use super::{BlockBuilder, Contract};
use crate::attempt::Attempt;
use crate::contract::{check_cuts, samples};
use crate::dataset::Sink;
use crate::program::{ProcessGroup, Program, Role};
use crate::work::Shuffle;
use crate::{BString, Result};

pub(super) enum Reducer {
    Identity,
    /// One process, and whether to start it even without input.
    PerTask(Program, bool),
    PerKey(Program),
}

impl Reducer {
    /// Does nothing unless the attempt has sample keys.
    pub fn check(&self, attempt: &Attempt, keying: &Keying, contract: &Contract) -> Result<()> {
        let reduce = |ranges: &[KeyRange]| {
            attempt.with_ranges(ranges, |shuffle| {
                gather(|sink| self.run(attempt, shuffle, keying, |_| (), sink))
            })
        };
        // With a fixed number of processes, an answer per process is what the job asks for.
        if let Reducer::PerTask(_, false) = self {
            attempt.without_counting(|| check_apart(attempt, reduce))?;
        }
        match contract {
            Contract::Whole => Ok(()),
            Contract::Concat => check_cuts(attempt, reduce, |pieces| Ok(pieces.concat())),
            Contract::Merge(merger) => check_cuts(attempt, reduce, |pieces| {
                let (merger, group) = (Program::new(Role::Merger, merger), ProcessGroup::default());
                let mut pieces = pieces.iter().filter(|piece| !piece.is_empty());
                gather(|sink| {
                    merger.pipe(attempt, &group, false, sink, |feed| {
                        pieces.try_for_each(|piece| feed(piece))
                    })
                })
            }),
        }
    }

    /// `on_key` hears of each key, at least once, before the program gets it.
    pub fn run(
        &self,
        attempt: &Attempt,
        shuffle: Shuffle,
        keying: &Keying,
        on_key: impl Fn(&[u8]),
        sink: Sink<[u8]>,
    ) -> Result<()> {
        let group = ProcessGroup::default();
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

fn gather(run: impl FnOnce(Sink<[u8]>) -> Result<()>) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    run(&mut |block| {
        output.extend_from_slice(block);
        Ok(())
    })?;
    Ok(output)
}

/// Adds the sample keys to one process one by one, and names the first that changes more than its own
/// lines. The order of lines is ignored, since programs often write a hash table at their end.
fn check_apart(attempt: &Attempt, reduce: impl Fn(&[KeyRange]) -> Result<Vec<u8>>) -> Result<()> {
    fn sorted(output: &[u8]) -> Vec<&[u8]> {
        let mut lines: Vec<&[u8]> = output.lines().collect();
        lines.sort_unstable();
        lines
    }
    let (mut ranges, mut apart) = (Vec::new(), Vec::new());
    for sample in samples(attempt)? {
        ranges.push(sample.whole());
        apart.extend(reduce(&[sample.whole()])?);
        if sorted(&reduce(&ranges)?) != sorted(&apart) {
            let what = "the reducer gives one result for it alone, and another after other keys; \
                        --per-key or --reducers 1 may be what you want";
            return Err(sample.violation(attempt, what));
        }
    }
    Ok(())
}
