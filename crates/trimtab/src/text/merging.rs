//! The `merge` contract for programs.
//!
//! The reducers' output is keyed and shuffled once more. That is cheap, since it is nearly in order
//! and usually small, and it puts each merged key in its place however the keys were cut.

use std::cell::RefCell;

use trimtab_plan::KeyRange;
use trimtab_shuffle::{Merge, Run, ShuffleWriter, Slice, stable_hash};

use super::BlockBuilder;
use super::keying::Keying;
use crate::attempt::Attempt;
use crate::dataset::Sink;
use crate::plan::Shuffled;
use crate::program::{ProcessGroup, Program};
use crate::{Error, Result};

/// The keys that a program has been given, as a Bloom filter of fixed size. It may let a wrong line
/// pass, but a program that writes wrong lines writes many.
pub(super) struct GivenKeys(RefCell<Vec<u64>>);

impl GivenKeys {
    fn place(&self, key: &[u8]) -> (usize, u64) {
        let hash = stable_hash(key);
        let bits = 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63);
        ((hash >> 18) as usize & (self.0.borrow().len() - 1), bits)
    }

    #[inline]
    pub fn insert(&self, key: &[u8]) {
        let (word, bits) = self.place(key);
        self.0.borrow_mut()[word] |= bits;
    }

    fn check(&self, key: &[u8]) -> Result<()> {
        let (word, bits) = self.place(key);
        if self.0.borrow()[word] & bits == bits {
            return Ok(());
        }
        Err(Error::Record("with --merge, each line must begin with a key that it was given".into()))
    }
}

/// Shuffles the lines that `run` gives to its sink, which must begin with keys that it notes as given.
pub(super) fn write_by_key(
    attempt: &Attempt,
    keying: &Keying,
    run: impl FnOnce(&GivenKeys, Sink<[u8]>) -> Result<()>,
) -> Result<Shuffled> {
    let budget = attempt.workspace.budget;
    let given = GivenKeys(vec![0; (budget.io_block() / 8).next_power_of_two()].into());
    let mut writer =
        ShuffleWriter::new(keying.layout, budget.sort_memory() / 2, &attempt.workspace)?;
    run(&given, &mut |block| {
        keying.records(attempt, block, |record| {
            given.check(record.key)?;
            Ok(writer.push(0, record)?)
        })
    })?;
    Ok(writer.finish()?)
}

/// Gives the task's lines to `sink`, with those of chopped keys replaced by what `merger` makes of them.
pub(super) fn merge_chopped(
    attempt: &Attempt,
    keying: &Keying,
    merger: &Program,
    sink: Sink<[u8]>,
) -> Result<()> {
    let shuffle = attempt.open_shuffle()?;
    let chopped = attempt.chopped_keys();
    let merged = run_merger(attempt, keying, merger, &chopped)?;
    let mut chopped = chopped.into_iter().map(|key| &key[..]).peekable();
    let mut replaced = None;
    keying.blocks_with(attempt, shuffle, sink, |key, block, sink| {
        while chopped.next_if(|chopped| *chopped < key).is_some() {}
        let is_chopped = chopped.peek() == Some(&key);
        if is_chopped && replaced != chopped.peek().copied() {
            replaced = chopped.peek().copied();
            keying.append_all(open_key(attempt, &merged, key)?, block, sink)?;
        }
        Ok(!is_chopped)
    })
}

/// One process for all of the task's chopped keys.
fn run_merger(
    attempt: &Attempt,
    keying: &Keying,
    merger: &Program,
    chopped: &[&Vec<u8>],
) -> Result<Vec<Run>> {
    let (runs, _) = write_by_key(attempt, keying, |given, sink| {
        merger.pipe(attempt, &ProcessGroup::default(), false, sink, |feed| {
            let mut block = BlockBuilder::new(attempt);
            for key in chopped {
                given.insert(&key[keying.layout.prefix_len()..]);
                keying.append_all(open_key(attempt, attempt.runs(), key)?, &mut block, feed)?;
            }
            block.flush(feed)
        })
    })?;
    Ok(runs)
}

pub(super) fn open_key(attempt: &Attempt, runs: &[Run], key: &[u8]) -> Result<Merge> {
    Ok(Slice::new(runs.into(), &KeyRange::of_key(key))?.open(&attempt.workspace)?)
}
