//! Joins.
//!
//! A key's output is its left values times its right values, row by row. A task may start or end
//! anywhere in that grid, so a key that is hot on either side, or on both, is shared by tiles, and
//! the output's order never changes.

use std::ops::Range;

use trimtab_plan::{JOIN_GRAIN, KeyRange, Position};
use trimtab_shuffle::{Groups, Layout, Run, Slice};

use super::reduce::{at_key, decode_key};
use super::{Sink, take_value};
use crate::attempt::Attempt;
use crate::frontier::{Claims, CutPoint};
use crate::{Dataset, Grouped, Key, Result, Value, panics};

/// Which rows a join has.
#[derive(Clone, Copy)]
struct Kind {
    pairs: bool,
    lone_left: bool,
    lone_right: bool,
}

impl<K: Key<Owned = K> + 'static, V: Value> Grouped<K, V> {
    /// Every pair of a left and a right value with the same key.
    pub fn join<W: Value>(self, right: Grouped<K, W>) -> Dataset<(K, V, W)> {
        let kind = Kind { pairs: true, lone_left: false, lone_right: false };
        self.join_as(right, kind, |key, left, right| Some((key, left?, right?)))
    }

    /// Like [`Grouped::join`], and also the left values whose key is not on the right.
    pub fn left_join<W: Value>(self, right: Grouped<K, W>) -> Dataset<(K, V, Option<W>)> {
        let kind = Kind { pairs: true, lone_left: true, lone_right: false };
        self.join_as(right, kind, |key, left, right| Some((key, left?, right)))
    }

    /// Like [`Grouped::join`], and also the values of either side whose key is not on the other.
    pub fn outer_join<W: Value>(self, right: Grouped<K, W>) -> Dataset<(K, Option<V>, Option<W>)> {
        let kind = Kind { pairs: true, lone_left: true, lone_right: true };
        self.join_as(right, kind, |key, left, right| Some((key, left, right)))
    }

    /// The left values whose key is not on the right.
    pub fn anti_join<W: Value>(self, right: Grouped<K, W>) -> Dataset<(K, V)> {
        let kind = Kind { pairs: false, lone_left: true, lone_right: false };
        self.join_as(right, kind, |key, left, _: Option<W>| Some((key, left?)))
    }

    fn join_as<W: Value, U>(
        self,
        right: Grouped<K, W>,
        kind: Kind,
        row: impl Fn(K, Option<V>, Option<W>) -> Option<U> + Send + Sync + 'static,
    ) -> Dataset<U> {
        let (shuffled, layout) = self.shuffle_with(right);
        shuffled.produce(move |attempt, sink: Sink<U>| {
            join(attempt, layout, kind, |key, left, right| {
                let left = left.map(|mut bytes| take_value(&mut bytes)).transpose()?;
                let right = right.map(|mut bytes| take_value(&mut bytes)).transpose()?;
                let row = row(decode_key(key)?, left, right);
                let sent = panics::catch(|| row.map_or(Ok(()), |row| sink(&row)));
                sent.map_err(|error| at_key::<K>(error, key))
            })
        })
    }
}

/// One side's values of the current key.
struct Side<'a> {
    attempt: &'a Attempt<'a>,
    runs: &'a [Run],
    groups: Groups,
    has_key: bool,
    count: u64,
    /// All of them, if they fit, with where each ends. Otherwise they are read again as needed.
    kept: Option<(Vec<u8>, Vec<usize>)>,
    room: usize,
}

impl<'a> Side<'a> {
    fn open(
        attempt: &'a Attempt,
        runs: &'a [Run],
        keys: &KeyRange,
        layout: Layout,
        room: usize,
    ) -> Result<Side<'a>> {
        let mut groups =
            Groups::new(Slice::new(runs.into(), keys)?.open(&attempt.workspace)?, layout)?;
        let has_key = groups.next_key()?;
        Ok(Side { attempt, runs, groups, has_key, count: 0, kept: None, room })
    }

    fn key(&self) -> Option<&[u8]> {
        self.has_key.then(|| self.groups.shuffled_key())
    }

    fn load(&mut self, key: &[u8]) -> Result<()> {
        let (mut bytes, mut ends) = self.kept.take().unwrap_or_default();
        bytes.clear();
        ends.clear();
        while self.key() == Some(key)
            && let Some(value) = self.groups.next_value()?
        {
            if bytes.len() + value.len() + size_of_val(&ends[..]) > self.room {
                self.count = Slice::new(self.runs.into(), &KeyRange::of_key(key))?.records();
                return Ok(());
            }
            bytes.extend_from_slice(value);
            ends.push(bytes.len());
        }
        (self.count, self.kept) = (ends.len() as u64, Some((bytes, ends)));
        Ok(())
    }

    fn pass(&mut self, key: &[u8]) -> Result<()> {
        if self.key() == Some(key) {
            self.has_key = self.groups.next_key()?;
        }
        Ok(())
    }

    /// Calls `each` from value number `first` on, until it says no; with `None` if there are none.
    fn visit(
        &self,
        key: &[u8],
        first: u64,
        mut each: impl FnMut(Option<&[u8]>) -> Result<bool>,
    ) -> Result<bool> {
        if self.count == 0 {
            return each(None);
        } else if let Some((bytes, ends)) = &self.kept {
            for index in first as usize..ends.len() {
                let start = index.checked_sub(1).map_or(0, |before| ends[before]);
                if !each(Some(&bytes[start..ends[index]]))? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        let range = KeyRange {
            start: Position { key: key.into(), rank: first },
            end: Some(Position::after(key)),
        };
        let mut values = Slice::new(self.runs.into(), &range)?.open(&self.attempt.workspace)?;
        while values.advance()? {
            if !each(Some(values.record().value))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The whole keys that a task touches, and which of their grains are its own.
fn open<'a>(attempt: &'a Attempt) -> Result<(KeyRange, u64, Claims<'a>)> {
    let KeyRange { start, end } = attempt.key_range();
    let records = |range: &KeyRange| Slice::new(attempt.runs().into(), range);
    let grains_of = |key| records(&KeyRange::of_key(key)).map(|slice| slice.records() * JOIN_GRAIN);
    let inside = end.as_ref().filter(|end| end.rank > 0);
    let last = inside.map(|end| Position::after(&end.key)).or(end.clone());
    let keys = KeyRange { start: Position::before(&start.key[..]), end: last };
    let slice = records(&keys)?;
    let skipped = start.rank.min(grains_of(&start.key)?);
    let unwanted =
        inside.map_or(Ok(0), |end| grains_of(&end.key).map(|all| all.saturating_sub(end.rank)))?;
    let grains = slice.records() * JOIN_GRAIN - skipped - unwanted;
    let claims = attempt.open_frontier(grains, JOIN_GRAIN << 12, move |_, wanted| {
        let (record, into) = ((skipped + wanted) / JOIN_GRAIN, (skipped + wanted) % JOIN_GRAIN);
        let (_, Position { key, rank }) = slice.cut(record..record + 1, record, true).ok()??;
        Some((wanted, CutPoint::InShuffle(Position { key, rank: rank * JOIN_GRAIN + into })))
    });
    Ok((keys, skipped, claims))
}

/// A key's rows, spread evenly over its grains. A row belongs to the task that has its grain.
struct Grid {
    grains: Range<u64>,
    rows: u128,
}

impl Grid {
    fn first_row_from(&self, grain: u64) -> u128 {
        let Range { start, end } = self.grains;
        match grain.clamp(start, end) {
            grain if grain == start => 0,
            grain if grain == end => self.rows,
            grain => (u128::from(grain - start) * self.rows).div_ceil(u128::from(end - start)),
        }
    }

    fn grain_of(&self, row: u128) -> u64 {
        self.grains.start
            + (row * u128::from(self.grains.end - self.grains.start) / self.rows) as u64
    }
}

fn join(
    attempt: &Attempt,
    layout: Layout,
    kind: Kind,
    mut emit: impl FnMut(&[u8], Option<&[u8]>, Option<&[u8]>) -> Result<()>,
) -> Result<()> {
    let (keys, skipped, mut claims) = open(attempt)?;
    let (budget, [left_runs, right_runs]) = (attempt.workspace.budget, attempt.sides());
    // Only the right side is gone through more than once.
    let mut left = Side::open(attempt, left_runs, &keys, layout, budget.io_block())?;
    let mut right = Side::open(attempt, right_runs, &keys, layout, budget.sort_memory() / 8)?;
    let (mut key, mut grain) = (Vec::new(), 0u64);
    while claims.covers(grain.saturating_sub(skipped))?
        && let Some(least) = left.key().into_iter().chain(right.key()).min()
    {
        least.clone_into(&mut key);
        left.load(&key)?;
        right.load(&key)?;
        let is_wanted = match (left.count, right.count) {
            (0, _) => kind.lone_right,
            (_, 0) => kind.lone_left,
            _ => kind.pairs,
        };
        let width = u128::from(right.count.max(1));
        let rows = if is_wanted { u128::from(left.count.max(1)) * width } else { 0 };
        let grid = Grid { grains: grain..grain + (left.count + right.count) * JOIN_GRAIN, rows };
        let (mut row, mut granted) = (grid.first_row_from(skipped), 0);
        if row < rows {
            let mut column = (row % width) as u64;
            left.visit(&key, (row / width) as u64, |left| {
                right.visit(&key, std::mem::take(&mut column), |right| {
                    if row >= granted {
                        if !claims.covers(grid.grain_of(row) - skipped)? {
                            return Ok(false);
                        }
                        granted = grid.first_row_from(claims.granted + skipped);
                    }
                    row += 1;
                    emit(&key[layout.prefix_len()..], left, right).map(|()| true)
                })
            })?;
        }
        grain = grid.grains.end;
        if claims.covers(grain.saturating_sub(skipped))? {
            left.pass(&key)?;
            right.pass(&key)?;
        }
    }
    Ok(())
}
