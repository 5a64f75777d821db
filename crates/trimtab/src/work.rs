//! A task's range, and how it is read and cut.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trimtab_io::Split;
use trimtab_plan::KeyRange;
use trimtab_shuffle::{Groups, Layout, Merge, Record, Run, Slice, Workspace};

use crate::Result;
use crate::frontier::{Claims, CutPoint, Frontier};
use crate::meter::Meter;

/// The most that an attempt claims at once.
const BATCH_BYTES: u64 = 256 << 10;
const BATCH_RECORDS: u64 = 4 << 10;

/// A task's range. Its units are bytes, or records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Work {
    Splits(Arc<[Split]>),
    Keys { ranges: Vec<KeyRange>, may_chop: bool },
}

impl Work {
    /// Keeps what lies before `point`, and returns the rest.
    pub fn split_off(&mut self, point: CutPoint) -> Work {
        match (self, point) {
            (Work::Splits(splits), CutPoint::InSplit { index, offset }) => {
                let (head, tail) = splits[index].cut_at(offset);
                let rest = [tail].into_iter().chain(splits[index + 1..].iter().cloned()).collect();
                *splits = splits[..index].iter().cloned().chain(head).collect();
                Work::Splits(rest)
            }
            (Work::Keys { ranges, may_chop }, CutPoint::InShuffle(start)) => {
                let end = ranges[0].end.replace(start.clone());
                Work::Keys { ranges: vec![KeyRange { start, end }], may_chop: *may_chop }
            }
            _ => unreachable!("an attempt cuts the kind of work that it was given"),
        }
    }
}

/// An empty file still has to be opened by someone, so it counts as one byte.
pub(crate) fn units(split: &Split) -> u64 {
    split.size().max(1)
}

/// The first place where a split can be cut, this many bytes into it or later.
pub(crate) type NextCut = fn(&Split, u64) -> Option<u64>;

pub(crate) fn open_splits<'a>(
    splits: &Arc<[Split]>,
    next_cut: NextCut,
    frontier: &'a Frontier,
    workspace: &'a Workspace,
) -> Claims<'a> {
    let (total, splits) = (splits.iter().map(units).sum(), splits.clone());
    frontier.open(total, BATCH_BYTES, workspace, move |allowed, wanted| {
        let from =
            |unit| next_start(&splits, next_cut, unit).filter(|(at, _)| allowed.contains(at));
        from(wanted).or_else(|| from(allowed.start))
    })
}

/// The first place, from `unit` on, where a task could start.
fn next_start(splits: &[Split], next_cut: NextCut, unit: u64) -> Option<(u64, CutPoint)> {
    let mut base = 0;
    for (index, split) in splits.iter().enumerate() {
        let into = unit.saturating_sub(base);
        if into < units(split)
            && let Some(offset) = next_cut(split, into)
        {
            return Some((base + offset, CutPoint::InSplit { index, offset }));
        }
        base += units(split);
    }
    None
}

/// A reduce task's input.
pub(crate) struct Shuffle<'a> {
    slices: Arc<[Slice]>,
    workspace: &'a Workspace,
    pub claims: Claims<'a>,
    pub meter: Option<&'a RefCell<Meter>>,
}

impl<'a> Shuffle<'a> {
    pub fn open(
        runs: &[Run],
        ranges: &[KeyRange],
        may_chop: bool,
        frontier: &'a Frontier,
        workspace: &'a Workspace,
    ) -> Result<Shuffle<'a>> {
        let slices = ranges.iter().map(|range| Slice::new(runs.into(), range));
        let slices: Arc<[Slice]> = slices.collect::<trimtab_shuffle::Result<_>>()?;
        let (records, shared) = (slices.iter().map(Slice::records).sum(), slices.clone());
        let claims = frontier.open(records, BATCH_RECORDS, workspace, move |allowed, wanted| {
            let [only] = &shared[..] else { return None };
            // A run that cannot be read fails the attempt itself, when it gets there.
            let (at, position) = only.cut(allowed, wanted, may_chop).ok()??;
            Some((at, CutPoint::InShuffle(position)))
        });
        Ok(Shuffle { slices, workspace, claims, meter: None })
    }

    pub fn records(&self) -> u64 {
        self.slices.iter().map(Slice::records).sum()
    }

    /// Opens each range in turn, with the positions of its records among all of the task's.
    pub fn merges(&self) -> impl Iterator<Item = Result<(Merge, Range<u64>)>> + use<'a> {
        let (slices, workspace, mut end) = (self.slices.clone(), self.workspace, 0);
        (0..slices.len()).map(move |index| {
            let start = end;
            end += slices[index].records();
            Ok((slices[index].open(workspace)?, start..end))
        })
    }

    /// Calls `each` on every record that is still the attempt's, and with `None` after each claimed
    /// batch. Nothing may be held back past that, or the claims would outrun the user's code.
    #[inline(always)]
    pub fn for_each_record(
        mut self,
        mut each: impl FnMut(Option<Record>) -> Result<()>,
    ) -> Result<()> {
        for merge in self.merges() {
            let (mut merge, mut records) = merge?;
            // Also asked at the end, which tells the scheduler that everything has been read.
            while self.claims.covers(records.start)? && !records.is_empty() {
                let batch_end = self.claims.granted.min(records.end);
                while records.start < batch_end && merge.advance()? {
                    let times = 1 + merge.skip_copies(batch_end - records.start - 1);
                    records.start += times;
                    let record = merge.record();
                    for _ in 0..times {
                        if let Some(meter) = self.meter {
                            meter.borrow_mut().enter(record.key);
                            meter.borrow_mut().count(record.value);
                        }
                        each(Some(record))?;
                    }
                }
                assert_eq!(records.start, batch_end, "a slice knows how many records it has");
                each(None)?;
            }
        }
        Ok(())
    }

    /// Calls `each` on every key that is still the attempt's when its turn comes.
    pub fn for_each_key(
        mut self,
        layout: Layout,
        mut each: impl FnMut(&mut Group<'a>) -> Result<()>,
    ) -> Result<()> {
        for (index, merge) in self.merges().enumerate() {
            let (merge, records) = merge?;
            let mut group = Group {
                groups: Groups::new(merge, layout)?,
                slice: (self.slices.clone(), index),
                workspace: self.workspace,
                claims: self.claims,
                meter: self.meter,
                records,
                is_over: false,
            };
            while group.next_key()? {
                self.meter.inspect(|meter| meter.borrow_mut().enter(group.shuffled_key()));
                each(&mut group)?;
            }
            self.claims = group.claims;
        }
        Ok(())
    }
}

/// One key's values, up to any cut.
pub(crate) struct Group<'a> {
    groups: Groups,
    slice: (Arc<[Slice]>, usize),
    workspace: &'a Workspace,
    claims: Claims<'a>,
    meter: Option<&'a RefCell<Meter>>,
    records: Range<u64>,
    is_over: bool,
}

impl Group<'_> {
    #[inline]
    fn next_key(&mut self) -> Result<bool> {
        let has_key = !self.is_over && self.groups.next_key()?;
        let next = self.records.start + self.groups.records_read();
        Ok(self.claims.covers(next.min(self.records.end))? && has_key && next < self.records.end)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.groups.key()
    }

    /// Claims the rest of the key, and returns all of it that is the attempt's.
    pub fn claim_whole(&mut self) -> Result<(Slice, Workspace)> {
        let (before, mut slice) = self.slice.0[self.slice.1].of_key(self.shuffled_key())?;
        let first = self.records.start + before;
        self.claims.covers(first + slice.records() - 1)?;
        slice.truncate(self.claims.granted - first);
        Ok((slice, self.workspace.fork()))
    }

    /// The key with its layout's prefix.
    pub fn shuffled_key(&self) -> &[u8] {
        self.groups.shuffled_key()
    }

    #[inline(always)]
    pub fn next_value(&mut self) -> Result<Option<&[u8]>> {
        let next = self.records.start + self.groups.records_read();
        // Only a value that exists is claimed: the next key stays free while this one is reduced.
        let Some(value) = self.groups.next_value()? else { return Ok(None) };
        self.is_over = next >= self.records.end || !self.claims.covers(next)?;
        self.meter.inspect(|meter| meter.borrow_mut().count(value));
        Ok((!self.is_over).then_some(value))
    }
}
