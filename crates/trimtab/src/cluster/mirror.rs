//! Reads runs that lie on other nodes.
//!
//! A mirror gives any byte of its run, fetching what it lacks, so a task's result never depends on
//! what was fetched ahead. That only saves round trips: the task asks each node once, and the node
//! makes the task's searches itself and sends all that they touched, with the start of the data.
//! Which records of a chopped key are the task's depends on all runs, so those take a second question.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::Builder;

use serde::{Deserialize, Serialize};
use trimtab_plan::{KeyRange, Position};
use trimtab_shuffle::{Run, RunFile, RunSource, Slice};

use super::exchange::Asks;
use super::files::{confine, failed, fetch_piece, read_range};
use super::site::Address;
use super::wire::{Answer, CHUNK, Question, Refusal, encode, refusal};
use crate::BString;
use crate::executor::lock;

/// One question is about at most this many runs, and is answered with about [`CHUNK`] bytes of data.
const RUNS_PER_QUESTION: usize = 128;
const QUESTIONS_AT_ONCE: usize = 8;
/// A later search for a longer key reads more of the same blocks.
const LEAST_TOUCHED: u64 = 256;
const LEAST_FETCHED: u64 = 4 << 10;
const LEAST_AHEAD: u64 = 256 << 10;

/// What a task will read first of a run.
#[derive(Serialize, Deserialize)]
pub(super) struct Excerpt {
    /// Each with its offset.
    pieces: Vec<(u64, BString)>,
    /// Where the data of each range lies.
    data: Vec<Range<u64>>,
}

/// A run's own file, which notes what is read of it.
#[derive(Debug)]
struct Watched(File, Mutex<Vec<Range<u64>>>);

impl RunSource for Watched {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        lock(&self.1).push(offset..offset + (buffer.len() as u64).max(LEAST_TOUCHED));
        FileExt::read_exact_at(&self.0, buffer, offset)
    }
}

/// Answers [`Question::Excerpts`] for runs below `root`.
pub(super) fn serve_excerpts(root: &Path, runs: Vec<RunFile>, ranges: &[KeyRange]) -> Answer {
    let ahead = CHUNK / (runs.len() * ranges.len()).max(1) as u64;
    let excerpt = |run: RunFile| {
        let path = confine(root, run.path())?;
        let unreadable = failed("read", &path);
        let watched = Arc::new(Watched(File::open(&path).map_err(&unreadable)?, Mutex::default()));
        let (run, mut data, mut wanted) = (run.read_from(watched.clone()), Vec::new(), Vec::new());
        let bytes_of = |range: &KeyRange| {
            run.bytes_of(Slice::new(vec![Run::File(run.clone())], range)?.touched(0))
        };
        for range in ranges {
            let [blocks, index] = bytes_of(range).map_err(refusal)?;
            let [whole, _] = bytes_of(&whole_keys_of(range)).map_err(refusal)?;
            wanted.extend([whole.start..whole.end.min(whole.start + ahead), index]);
            data.push(blocks);
        }
        wanted.append(&mut lock(&watched.1));
        let piece = |bytes: Range<u64>| Ok((bytes.start, read_range(&path, bytes)?));
        let pieces = joined(wanted).into_iter().map(piece).collect::<io::Result<_>>();
        Ok(Excerpt { pieces: pieces.map_err(unreadable)?, data })
    };
    encode(&runs.into_iter().map(excerpt).collect::<Result<Vec<_>, Refusal>>()?)
}

fn whole_keys_of(KeyRange { start, end }: &KeyRange) -> KeyRange {
    let start = if start.rank > 0 { Position::after(&start.key) } else { start.clone() };
    KeyRange { start, end: end.as_ref().map(|end| Position::before(&end.key[..])) }
}

fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}

/// All that one attempt has fetched, in a file without a name.
#[derive(Debug)]
pub(super) struct Spool {
    address: Arc<Address>,
    file: File,
    size: AtomicU64,
}

impl Spool {
    pub fn create(address: Arc<Address>) -> io::Result<Arc<Spool>> {
        let file = tempfile::tempfile_in(&address.folder)?;
        Ok(Arc::new(Spool { address, file, size: AtomicU64::new(0) }))
    }

    pub fn fetched_bytes(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    /// Makes a shuffle's runs readable here, and fetches what a task with these ranges reads first.
    /// In a join, ranks are not records.
    pub fn mirror(
        self: &Arc<Self>,
        mut runs: Vec<&mut RunFile>,
        ranges: &[KeyRange],
        is_join: bool,
    ) -> Result<(), Refusal> {
        let mut mirrors = Vec::new();
        for (place, run) in runs.iter_mut().enumerate() {
            if run.holder != self.address.number {
                let (spool, held) = (self.clone(), Mutex::default());
                let mirror = Arc::new(Mirror { run: run.clone(), place, spool, held });
                **run = run.clone().read_from(mirror.clone());
                mirrors.push(mirror);
            }
        }
        mirrors.sort_by_key(|mirror| mirror.run.holder);
        self.in_batches(&mirrors, |batch| self.fetch_excerpts(batch, ranges))?;
        let is_chopped = |range: &&KeyRange| whole_keys_of(range) != **range && !is_join;
        for range in ranges.iter().filter(is_chopped) {
            let all = runs.iter().map(|run| Run::File(RunFile::clone(run))).collect();
            let parts = Slice::new(all, range).map_err(refusal)?.parts();
            let bytes_of = |place: usize| runs[place].bytes_of(parts[place].clone());
            self.in_batches(&mirrors, |batch| {
                let wanted = batch.iter().map(|mirror| Ok(bytes_of(mirror.place)?[0].clone()));
                let wanted: trimtab_shuffle::Result<Vec<_>> = wanted.collect();
                self.fetch_lacking(batch, wanted.map_err(refusal)?)
            })?;
        }
        Ok(())
    }

    /// Calls `fetch` on runs that one node holds, for several nodes at once.
    fn in_batches(
        &self,
        mirrors: &[Arc<Mirror>],
        fetch: impl Fn(&[Arc<Mirror>]) -> Result<(), Refusal> + Sync,
    ) -> Result<(), Refusal> {
        let by_holder = mirrors.chunk_by(|a, b| a.run.holder == b.run.holder);
        let mut batches: Vec<_> =
            by_holder.flat_map(|held| held.chunks(RUNS_PER_QUESTION)).collect();
        // Or every task would ask the same node first.
        let first = self.address.number as usize % batches.len().max(1);
        batches.rotate_left(first);
        let threads = batches.len().min(QUESTIONS_AT_ONCE);
        let fetch_share = |thread| {
            batches.iter().skip(thread).step_by(threads).try_for_each(|batch| fetch(batch))
        };
        std::thread::scope(|scope| {
            let start = |thread| Builder::new().spawn_scoped(scope, move || fetch_share(thread));
            let fetching =
                (0..threads).map(start).collect::<io::Result<Vec<_>>>().map_err(refusal)?;
            fetching.into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))
        })
    }

    /// Fetches the start of what each mirror lacks of its `wanted` bytes.
    fn fetch_lacking(
        &self,
        mirrors: &[Arc<Mirror>],
        wanted: Vec<Range<u64>>,
    ) -> Result<(), Refusal> {
        let mut lacking = Vec::new();
        for (mirror, bytes) in mirrors.iter().zip(wanted) {
            lacking.extend(mirror.gaps(bytes.clone()).into_iter().map(|gap| (mirror, gap)));
            lock(&mirror.held).data.insert(0, bytes);
        }
        let Some(ahead) = CHUNK.checked_div(lacking.len() as u64) else { return Ok(()) };
        let asked = lacking.iter().map(|(mirror, gap)| {
            (mirror.run.path().into(), gap.start..gap.end.min(gap.start + ahead))
        });
        let pieces: Vec<BString> =
            self.address.ask(mirrors[0].run.holder, Question::Pieces(asked.collect()))?;
        let mut received = lacking.iter().zip(pieces);
        let kept = received.try_for_each(|((mirror, gap), bytes)| mirror.keep(gap.start, &bytes));
        kept.map_err(failed("write to", self.address.folder.as_ref()))
    }

    fn fetch_excerpts(&self, mirrors: &[Arc<Mirror>], ranges: &[KeyRange]) -> Result<(), Refusal> {
        let runs = mirrors.iter().map(|mirror| mirror.run.clone()).collect();
        let excerpts: Vec<Excerpt> =
            self.address.ask(mirrors[0].run.holder, Question::Excerpts(runs, ranges.into()))?;
        for (mirror, Excerpt { pieces, data }) in mirrors.iter().zip(excerpts) {
            lock(&mirror.held).data = data;
            let kept = pieces.iter().try_for_each(|(offset, bytes)| mirror.keep(*offset, bytes));
            kept.map_err(failed("write to", self.address.folder.as_ref()))?;
        }
        Ok(())
    }
}

#[derive(Debug)]
struct Mirror {
    run: RunFile,
    /// Among all runs of its shuffle.
    place: usize,
    spool: Arc<Spool>,
    held: Mutex<Held>,
}

#[derive(Debug, Default)]
struct Held {
    /// By its offset in the run, each piece's end there, and its offset in the spool.
    pieces: BTreeMap<u64, (u64, u64)>,
    data: Vec<Range<u64>>,
}

impl Mirror {
    fn keep(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let end = offset + bytes.len() as u64;
        let at = self.spool.size.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.spool.file.write_all_at(bytes, at)?;
        let pieces = &mut lock(&self.held).pieces;
        // A look-up finds the piece that starts last, so none may hide within another.
        pieces.extract_if(offset..end, |_, (other_end, _)| *other_end <= end).for_each(drop);
        pieces.entry(offset).or_insert((end, at));
        Ok(())
    }

    /// The parts of `bytes` that it lacks.
    fn gaps(&self, bytes: Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut from) = (Vec::new(), bytes.start);
        for (&start, &(end, _)) in lock(&self.held).pieces.range(..bytes.end) {
            gaps.push(from..start);
            from = from.max(end);
        }
        gaps.push(from..bytes.end);
        joined(gaps)
    }

    /// Where in the spool the bytes from `offset` on are, or else what to fetch.
    fn find(&self, offset: u64, length: u64) -> Result<Range<u64>, Range<u64>> {
        let held = lock(&self.held);
        let ahead = match held.pieces.range(..=offset).next_back() {
            Some((start, &(end, at))) if offset < end => {
                return Ok(at + offset - start..at + end.min(offset + length) - start);
            }
            Some((start, &(end, _))) if offset == end => (4 * (end - start)).max(LEAST_AHEAD),
            _ => 0,
        };
        // Reading on from a piece fetches ever more at a time, up to the end of the task's data.
        let data_end = held.data.iter().find(|data| data.contains(&offset)).map(|data| data.end);
        let ahead = ahead.min(data_end.map_or(0, |end| end - offset));
        Err(offset..offset + length.max(ahead).clamp(LEAST_FETCHED, CHUNK))
    }
}

impl RunSource for Mirror {
    fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.find(offset, buffer.len() as u64) {
                Ok(Range { start, end }) => {
                    let (now, rest) = buffer.split_at_mut((end - start) as usize);
                    FileExt::read_exact_at(&self.spool.file, now, start)?;
                    (buffer, offset) = (rest, offset + end - start);
                }
                Err(wanted) => {
                    let (line, run) = (&*self.spool.address, &self.run);
                    let bytes = fetch_piece(line, run.holder, run.path(), wanted)
                        .map_err(io::Error::other)?;
                    if bytes.is_empty() {
                        return Err(io::ErrorKind::UnexpectedEof.into());
                    }
                    self.keep(offset, &bytes)?;
                }
            }
        }
        Ok(())
    }
}
