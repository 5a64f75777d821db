//! A range of a shuffle, counted in records, so that it can be read and cut anywhere.

use std::ops::Range;

use trimtab_plan::{KeyRange, Position};

use crate::{Merge, Result, Run, Workspace};

/// The records of a [`KeyRange`] in the runs of a shuffle.
pub struct Slice {
    runs: Vec<Run>,
    /// In each run, the records of all keys that the range touches.
    starts: Vec<u64>,
    ends: Vec<u64>,
    /// The first key's records in each run, if the range starts inside it.
    first_key_ends: Vec<u64>,
    /// Where the last key starts in each run, if the range ends inside it.
    last_key_starts: Vec<u64>,
    /// Which of those records, counted in merged order, the range holds.
    inside: Range<u64>,
}

fn sum(ranks: &[u64]) -> u64 {
    ranks.iter().sum()
}

fn ranks(runs: &[Run], key: &[u8]) -> Result<Vec<u64>> {
    runs.iter().map(|run| run.rank(key)).collect()
}

/// Ranks that are out of order show damage that has passed the checksums.
fn check_order(runs: &[Run], lesser: &[u64], greater: &[u64]) -> Result<()> {
    let wrong = (0..runs.len()).find(|&run| lesser[run] > greater[run]);
    wrong.map_or(Ok(()), |run| Err(runs[run].damaged()))
}

/// In each run, where the position's key starts, and where the records that it touches end.
/// And how many records of all runs lie before it.
fn bounds(runs: &[Run], position: &Position) -> Result<(Vec<u64>, Vec<u64>, u64)> {
    let starts = ranks(runs, &position.key)?;
    let ends = match position.rank {
        0 => starts.clone(),
        _ => ranks(runs, &Position::after(&position.key).key)?,
    };
    check_order(runs, &starts, &ends)?;
    let before = sum(&ends).min(sum(&starts).saturating_add(position.rank));
    Ok((starts, ends, before))
}

impl Slice {
    /// Finds `range` in `runs`, which are in input order.
    pub fn new(runs: Vec<Run>, range: &KeyRange) -> Result<Slice> {
        let (starts, first_key_ends, start) = bounds(&runs, &range.start)?;
        let (last_key_starts, ends, end) = match &range.end {
            Some(end) => bounds(&runs, end)?,
            None => {
                let ends: Vec<u64> = runs.iter().map(Run::records).collect();
                (ends.clone(), ends.clone(), sum(&ends))
            }
        };
        if range.end.as_ref().is_some_and(|end| range.start.key < end.key) {
            check_order(&runs, &first_key_ends, &last_key_starts)?;
        }
        Ok(Slice { runs, starts, ends, first_key_ends, last_key_starts, inside: start..end })
    }

    /// In one of its runs, the records of all keys that its range touches.
    pub fn touched(&self, run: usize) -> Range<u64> {
        self.starts[run]..self.ends[run]
    }

    /// The records of each run that [`Slice::open`] reads.
    pub fn parts(&self) -> Vec<Range<u64>> {
        let mut parts: Vec<_> = (0..self.runs.len()).map(|run| self.touched(run)).collect();
        // Without a value order, a key's records come run by run, so others' can be left unread.
        if !self.runs.iter().any(Run::has_orders) {
            let mut before = self.inside.start - sum(&self.starts);
            for (part, key_end) in parts.iter_mut().zip(&self.first_key_ends) {
                let here = before.min(key_end - part.start);
                (part.start, before) = (part.start + here, before - here);
            }
            let mut after = sum(&self.ends) - self.inside.end;
            for (part, &key_start) in parts.iter_mut().zip(&self.last_key_starts).rev() {
                let here = after.min(part.end - key_start.max(part.start));
                (part.end, after) = (part.end - here, after - here);
            }
        }
        parts
    }

    /// How many records it holds.
    pub fn records(&self) -> u64 {
        self.inside.end - self.inside.start
    }

    /// Its records of a key that it holds, and how many of its others come before them.
    pub fn of_key(&self, key: &[u8]) -> Result<(u64, Slice)> {
        let (starts, ends, _) = bounds(&self.runs, &Position { key: key.into(), rank: 1 })?;
        let inside = sum(&starts).max(self.inside.start)..sum(&ends).min(self.inside.end);
        let (before, runs) = (inside.start - self.inside.start, self.runs.clone());
        let (first_key_ends, last_key_starts) = (ends.clone(), starts.clone());
        Ok((before, Slice { runs, starts, ends, first_key_ends, last_key_starts, inside }))
    }

    /// Keeps at most its first `records`.
    pub fn truncate(&mut self, records: u64) {
        self.inside.end = self.inside.start + self.records().min(records);
    }

    /// Starts at its first record. The merge may run on past [`Slice::records`], to the end of the
    /// last key.
    pub fn open(&self, workspace: &Workspace) -> Result<Merge> {
        let parts = self.parts();
        let skipped = self.inside.start - parts.iter().map(|part| part.start).sum::<u64>();
        let mut merge = Merge::open(self.runs.iter().cloned().zip(parts), workspace)?;
        for _ in 0..skipped {
            workspace.check_cancelled()?;
            merge.advance()?;
        }
        Ok(merge)
    }

    /// A cut within `allowed` and near `wanted`, both counted in the slice's records: how many lie
    /// before it, and its position. With `may_chop` it is exactly there, and names the next record;
    /// without, it falls between keys.
    pub fn cut(
        &self,
        allowed: Range<u64>,
        wanted: u64,
        may_chop: bool,
    ) -> Result<Option<(u64, Position)>> {
        if !allowed.contains(&wanted) || wanted >= self.records() {
            return Ok(None);
        }
        let near_enough = (wanted - allowed.start).min(allowed.end - wanted) / 16;
        let target = self.inside.start + wanted;
        // The wanted record lies between `lows` and `highs`. Each round looks at the key that stands
        // as far into the longest run as the target stands into all of them.
        let (mut lows, mut highs) = (self.starts.clone(), self.ends.clone());
        loop {
            let longest = (0..lows.len()).max_by_key(|&run| highs[run] - lows[run]).unwrap_or(0);
            let into = u128::from(target - sum(&lows)) * u128::from(highs[longest] - lows[longest]);
            let into = (into / u128::from(sum(&highs) - sum(&lows))) as u64;
            let key = self.runs[longest].key_at(lows[longest] + into)?;
            let (starts, ends, _) = bounds(&self.runs, &Position { key: key.clone(), rank: 1 })?;
            check_order(&self.runs, &lows, &starts)?;
            check_order(&self.runs, &ends, &highs)?;
            // Or else the next round would be this one again.
            if !(starts[longest]..ends[longest]).contains(&(lows[longest] + into)) {
                return Err(self.runs[longest].damaged());
            }
            let records = sum(&starts)..sum(&ends);
            if records.contains(&target) && may_chop {
                return Ok(Some((wanted, Position { key, rank: target - records.start })));
            }
            let edges =
                [(records.start, Position::before(&key[..])), (records.end, Position::after(&key))];
            let nearest = edges
                .into_iter()
                .filter_map(|(before, position)| {
                    Some((before.checked_sub(self.inside.start)?, position))
                })
                .filter(|(before, _)| allowed.contains(before))
                .min_by_key(|(before, _)| before.abs_diff(wanted));
            let is_near =
                nearest.as_ref().is_some_and(|(before, _)| before.abs_diff(wanted) <= near_enough);
            if (is_near && !may_chop) || records.contains(&target) {
                return Ok(nearest);
            }
            if target < records.start { highs = starts } else { lows = ends }
        }
    }
}
