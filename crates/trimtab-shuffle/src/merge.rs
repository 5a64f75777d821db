//! Merges runs into one sorted stream, in several passes if there are too many to read at once.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::cursor::Cursor;
use crate::record::compare;
use crate::run_file::RunWriter;
use crate::{Record, Result, Run, RunFile, Workspace};

/// The window of a cursor that has no more records.
const EXHAUSTED: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Player {
    window: u64,
    cursor: usize,
}

/// Records of several runs in shuffle order. Ties go to the earlier run.
///
/// It is a loser tree: cursor `c` is the leaf `cursors.len() + c`, and each inner node keeps the
/// loser of the match played there. So a new record plays one match per level.
pub struct Merge {
    cursors: Vec<Cursor>,
    losers: Vec<Player>,
    winner: Player,
    started: bool,
    /// True only if the key is that of the record before; false says nothing.
    repeats_key: bool,
    /// What earlier passes wrote for this merge alone.
    temporary: Vec<RunFile>,
}

impl Drop for Merge {
    fn drop(&mut self) {
        self.temporary.iter().for_each(RunFile::remove);
    }
}

impl Merge {
    /// Opens some records of each run, within the workspace's merge memory.
    pub(crate) fn open(
        parts: impl Iterator<Item = (Run, Range<u64>)>,
        workspace: &Workspace,
    ) -> Result<Merge> {
        let parts = parts.filter(|(_, records)| !records.is_empty());
        let inputs: Vec<Input> =
            parts.map(|(run, records)| Input { run, records, is_temporary: false }).collect();
        let mut memory = workspace.budget.merge_memory();
        let largest = inputs.iter().map(|input| buffer_size(&input.run)).max().unwrap_or(0);
        if largest > workspace.budget.large_record() {
            workspace.make_room_for(largest);
            memory += workspace.budget.record_limit();
        }
        Merge::new(narrow(inputs, memory, workspace)?)
    }

    /// Opens whole runs at once, whatever memory that takes.
    pub fn of(runs: impl IntoIterator<Item = Run>) -> Result<Merge> {
        Merge::new(runs.into_iter().map(|run| Input::whole(run, false)).collect())
    }

    fn new(inputs: Vec<Input>) -> Result<Merge> {
        let (mut cursors, mut temporary) = (Vec::new(), Vec::new());
        for Input { run, records, is_temporary } in inputs {
            let mut cursor = Cursor::open(&run, records)?;
            if cursor.advance()? {
                cursors.push(cursor);
            }
            if let (Run::File(file), true) = (run, is_temporary) {
                temporary.push(file);
            }
        }
        let nobody = Player { window: EXHAUSTED, cursor: 0 };
        let losers = vec![nobody; cursors.len()];
        let mut merge = Merge {
            cursors,
            losers,
            winner: nobody,
            started: false,
            repeats_key: false,
            temporary,
        };
        if !merge.cursors.is_empty() {
            merge.winner = merge.play_first_round(1);
        }
        Ok(merge)
    }

    fn play_first_round(&mut self, node: usize) -> Player {
        if let Some(cursor) = node.checked_sub(self.cursors.len()) {
            return Player { window: self.cursors[cursor].window(), cursor };
        }
        let (left, right) = (self.play_first_round(2 * node), self.play_first_round(2 * node + 1));
        let (winner, loser) = if self.beats(left, right) { (left, right) } else { (right, left) };
        self.losers[node] = loser;
        winner
    }

    #[inline(always)]
    fn beats(&self, a: Player, b: Player) -> bool {
        if a.window == b.window { self.wins_tie(a, b) } else { a.window < b.window }
    }

    fn wins_tie(&self, a: Player, b: Player) -> bool {
        if a.window == EXHAUSTED {
            return false;
        }
        let (first, second) = (&self.cursors[a.cursor], &self.cursors[b.cursor]);
        let by_key = compare(first.key_span(), second.key_span());
        let order = by_key.then_with(|| compare(first.order_span(), second.order_span()));
        order.then(a.cursor.cmp(&b.cursor)).is_lt()
    }

    /// Moves to the next record, if there is one. The first call moves to the first.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        if !self.started || self.winner.window == EXHAUSTED {
            self.started = true;
            return Ok(self.winner.window != EXHAUSTED);
        }
        let index = self.winner.cursor;
        let cursor = &mut self.cursors[index];
        let has_more = cursor.advance()?;
        let repeats_key = has_more && cursor.repeats_key;
        // An empty order is the least, so this record ties with the last winner and wins as it did.
        if repeats_key && !cursor.has_order() {
            self.repeats_key = true;
            return Ok(true);
        }
        let window = if has_more { cursor.window() } else { EXHAUSTED };
        let mut winner = Player { window, cursor: index };
        let mut node = (self.cursors.len() + index) / 2;
        while node > 0 {
            let other = self.losers[node];
            let upset = self.beats(other, winner);
            self.losers[node] = select_unpredictable(upset, winner, other);
            winner = select_unpredictable(upset, other, winner);
            node /= 2;
        }
        self.winner = winner;
        // Whoever wins lies between two records of one key.
        self.repeats_key = repeats_key;
        Ok(winner.window != EXHAUSTED)
    }

    /// Moves past up to `most` records that are known to equal the current one, and tells how many.
    /// They tie with it, so they would have won as it did.
    #[inline(always)]
    pub fn skip_copies(&mut self, most: u64) -> u64 {
        self.cursors[self.winner.cursor].skip_copies(most as usize) as u64
    }

    /// The current record. Its key starts with the prefix of its [`crate::Layout`].
    #[inline(always)]
    pub fn record(&self) -> Record<'_> {
        self.cursors[self.winner.cursor].record()
    }

    /// Whether the current key equals that of the record before, which is given.
    #[inline(always)]
    pub(crate) fn repeats(&self, key: (&[u8], usize, usize)) -> bool {
        self.repeats_key || compare(self.cursors[self.winner.cursor].key_span(), key).is_eq()
    }

    /// Writes all its records to a new run of about `bytes`, or less.
    pub(crate) fn write_run(mut self, workspace: &Workspace, bytes: usize) -> Result<RunFile> {
        let mut writer = RunWriter::create(workspace, bytes)?;
        while self.advance()? {
            writer.push(self.record(), self.repeats_key)?;
        }
        writer.finish()
    }
}

fn buffer_size(run: &Run) -> usize {
    match run {
        Run::Memory(_) => 0,
        Run::File(file) => file.largest_block,
    }
}

struct Input {
    run: Run,
    records: Range<u64>,
    is_temporary: bool,
}

impl Input {
    fn whole(run: Run, is_temporary: bool) -> Input {
        Input { records: 0..run.records(), run, is_temporary }
    }
}

/// Merges neighbouring runs until the buffers of all that are left fit in `memory`, or there are
/// only two. Merging only neighbours keeps ties in input order.
fn narrow(mut inputs: Vec<Input>, memory: usize, workspace: &Workspace) -> Result<Vec<Input>> {
    let mut needed: usize = inputs.iter().map(|input| buffer_size(&input.run)).sum();
    let mut next = 0;
    while needed > memory && inputs.len() > 2 {
        if next + 1 >= inputs.len() {
            next = 0;
        }
        let (mut end, mut taken) = (next, 0);
        while let Some(size) = inputs.get(end).map(|input| buffer_size(&input.run))
            && (end < next + 2 || taken + size <= memory)
        {
            (end, taken) = (end + 1, taken + size);
        }
        let merge = Merge::new(inputs.drain(next..end).collect())?;
        let run = Run::File(merge.write_run(workspace, usize::MAX)?);
        needed = needed - taken + buffer_size(&run);
        inputs.insert(next, Input::whole(run, true));
        next += 1;
    }
    Ok(inputs)
}
