//! Lines of text, which move in blocks and can pass through other programs.

mod columns;
#[cfg(all(any(test, fuzzing), feature = "formats"))]
pub(crate) mod fuzz;
mod grouped;
mod keying;
mod merging;
mod number;
mod reducer;
mod scan;

use std::path::PathBuf;
use std::sync::Arc;

use bstr::ByteSlice;
use trimtab_io::{LineBuffer, Split, SplitReader, count_lines};
use trimtab_plan::Placement;

use crate::attempt::Attempt;
use crate::dataset::{Sink, Upstream};
use crate::plan::{Destination, StageInput};
use crate::program::{ProcessGroup, Program, Role};
use crate::work::units;
use crate::{BStr, Dataset, Error, Grouped, Plan, Result, panics};
pub use columns::Columns;
pub use grouped::{Contract, GroupedText, TextGrouping};
#[cfg(feature = "formats")]
pub(crate) use keying::BLANK_LINES;
pub use scan::{fields, parse, words};

/// A lazy sequence of lines. It is what `trimtab run` is made of.
///
/// ```
/// # use trimtab::*;
/// fn word_count(job: &Job) -> UserResult<Plan> {
///     let words = job.read_text(["books"]).pipe("tr -s ' ' '\\n'");
///     Ok(words.group(TextGrouping::default()).pipe("uniq -c").write("out"))
/// }
/// ```
#[must_use = "text does nothing until it is written"]
pub struct Text {
    /// Each holds one or more whole lines, with their newlines.
    pub(crate) blocks: Dataset<[u8]>,
}

impl Text {
    pub(crate) fn read(
        paths: Vec<PathBuf>,
        placement: Option<Arc<Placement>>,
        is_named: bool,
    ) -> Text {
        Text {
            blocks: Upstream::new(StageInput::Files { paths, has_programs: false }, placement)
                .produce(move |attempt, sink| read_splits(attempt, is_named, sink)),
        }
    }

    /// Each line as a record, without its newline.
    pub fn lines(self) -> Dataset<BStr> {
        self.blocks.step(|block, sink| for_each_line(block, |line| sink(line.as_bstr())))
    }

    /// Groups the value 1 under each of the [`words`].
    pub fn group_words(self) -> Grouped<crate::BString, u64> {
        self.blocks.group_pairs(|block, pairs| {
            scan::word_ranges(block).for_each(|word| pairs.emit_within(block, word, 1));
            Ok(())
        })
    }

    /// Passes the lines through a shell command, which is started once for each task.
    pub fn pipe(self, command: &str) -> Text {
        let program = Program::new(Role::Mapper, command);
        let (upstream, produce) = self.blocks.into_parts();
        let blocks = upstream.with_programs().produce(move |attempt, sink| {
            let group = ProcessGroup::default();
            program.pipe(attempt, &group, false, sink, |feed| produce(attempt, feed))
        });
        Text { blocks }
    }

    /// Writes the lines to a new folder or, for `-`, to standard output.
    pub fn write(self, output: impl Into<PathBuf>) -> Plan {
        self.blocks.finish(Destination::of_path(output.into()), |attempt, produce| {
            let mut part = attempt.create_part()?;
            let mut lines = 0;
            produce(attempt, &mut |block| {
                lines += count_lines(block);
                Ok(part.write(block)?)
            })?;
            attempt.finish_part(part, lines)
        })
    }
}

impl<T: ?Sized + 'static> Dataset<T> {
    /// Turns each record into a line, which `write` appends without a newline.
    pub fn format(self, write: impl Fn(&T, &mut Vec<u8>) + Send + Sync + 'static) -> Text {
        let (upstream, produce) = self.into_parts();
        let blocks = upstream.produce(move |attempt, sink| {
            let mut block = BlockBuilder::new(attempt);
            produce(attempt, &mut |record| block.line(sink, |line| write(record, line)))?;
            block.flush(sink)
        });
        Text { blocks }
    }
}

/// Gathers lines into blocks.
struct BlockBuilder {
    bytes: Vec<u8>,
    size: usize,
}

impl BlockBuilder {
    fn new(attempt: &Attempt) -> BlockBuilder {
        BlockBuilder { bytes: Vec::new(), size: attempt.workspace.budget.io_block() }
    }

    /// Adds the line that `write` appends, and gives the block to `sink` if it is full.
    #[inline(always)]
    fn line(&mut self, sink: Sink<[u8]>, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        write(&mut self.bytes);
        self.bytes.push(b'\n');
        if self.bytes.len() < self.size { Ok(()) } else { self.flush(sink) }
    }

    fn flush(&mut self, sink: Sink<[u8]>) -> Result<()> {
        if !self.bytes.is_empty() {
            sink(&self.bytes)?;
            self.bytes.clear();
            self.bytes.shrink_to(2 * self.size);
        }
        Ok(())
    }
}

fn read_splits(attempt: &Attempt, is_named: bool, sink: Sink<[u8]>) -> Result<()> {
    let workspace = &attempt.workspace;
    let mut buffer = LineBuffer::new(workspace.budget.io_block(), workspace.budget.record_limit());
    let growing = &mut |held| workspace.make_room_for(held);
    let (splits, mut claims) = attempt.open_splits(Split::next_line);
    let (mut base, mut wanted) = (0, attempt.records_wanted());
    for (index, split) in splits.iter().enumerate() {
        if wanted == 0 || !claims.covers(base)? {
            break;
        }
        if is_named && (split.is_region() || split.name().contains(['\t', '\n'])) {
            let why = "cannot begin a line, which takes a file's name with no tab or newline";
            return Err(Error::Record(format!("{:?} {why}", split.name())));
        }
        #[cfg(feature = "formats")]
        if split.is_region() {
            crate::hbase::read_lines(attempt, split, sink)?;
            wanted = attempt.records_wanted() - attempt.tally.borrow().lines_read;
            base += units(split);
            continue;
        }
        let mut reader = SplitReader::open(split, &mut buffer)?;
        let mut lines = 0;
        while wanted > 0 {
            // A refusal needs no action: the reader stops at the cut, and a compressed file has none.
            claims.covers(base + reader.bytes_done())?;
            workspace.check_cancelled()?;
            let Some((mut block, mut more)) = reader.next_block(claims.granted - base, growing)?
            else {
                break;
            };
            if more > wanted {
                let last = scan::newlines(block).nth(wanted as usize - 1);
                (block, more) = (&block[..=last.expect("it has more lines")], wanted);
            }
            wanted -= more;
            attempt.read_to.set(Some((index, lines + more)));
            let mut give = |block: &[u8], skipped| {
                sink(block).map_err(|error| error.at(|line| split.place(lines + skipped + line)))
            };
            match is_named {
                true => name_lines(split.name(), block, workspace.budget.io_block(), give)?,
                false => give(block, 0)?,
            }
            lines += more;
        }
        base += units(split);
        attempt.tally.borrow_mut().lines_read += lines;
    }
    Ok(())
}

/// Puts a name and a tab before each line of a block. `give` gets blocks of about `size` bytes, each
/// with the number of lines before it.
fn name_lines(
    name: &str,
    block: &[u8],
    size: usize,
    mut give: impl FnMut(&[u8], u64) -> Result<()>,
) -> Result<()> {
    let (mut named, mut start, mut given) = (Vec::new(), 0, 0);
    for (lines, end) in (1..).zip(scan::newlines(block)) {
        named.extend_from_slice(name.as_bytes());
        named.push(b'\t');
        named.extend_from_slice(&block[start..=end]);
        start = end + 1;
        if named.len() >= size || start == block.len() {
            give(&named, std::mem::replace(&mut given, lines))?;
            named.clear();
        }
    }
    Ok(())
}

/// Calls `each` with every line of a block, and notes in an error which line it was.
#[inline]
fn for_each_line(block: &[u8], mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut start = 0;
    let result = panics::catch(|| {
        for end in scan::newlines(block) {
            each(&block[start..end])?;
            start = end + 1;
        }
        Ok(())
    });
    result.map_err(|error| match error.wants_place() {
        true => Error::InBlock(count_lines(&block[..start]), error.into()),
        false => error,
    })
}
