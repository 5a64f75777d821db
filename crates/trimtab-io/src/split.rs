//! Reads the lines of a part of a file.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Codec, Error, Filled, Input, InputFile, LineBuffer, Remote, Result, Route, count_lines,
};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// No more of a remote file is fetched only to number a line in a message.
const MOST_COUNTED: u64 = 256 << 20;
/// The most that is fetched ahead beyond a split.
const OVERHANG: u64 = 32 << 10;

/// The lines of a file that start within a range of its bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    path: OsString,
    name: String,
    bytes: Range<u64>,
    file_size: u64,
    remote: Option<Arc<Remote>>,
    #[serde(skip)]
    route: Option<Route>,
}

/// Cuts spooled inputs into at most `tasks` consecutive lists of splits, except that each region
/// of HBase is a list of its own.
pub fn plan_splits(files: &[InputFile], tasks: usize) -> Vec<Vec<Split>> {
    if files.iter().any(InputFile::is_region) {
        let runs = files.chunk_by(|a, b| !a.is_region() && !b.is_region());
        let cut = |run: &[InputFile]| match run {
            [region] if region.is_region() => vec![vec![Split::of(region, 0..0)]],
            files => plan_splits(files, tasks),
        };
        return runs.flat_map(cut).collect();
    }
    let sizes: Vec<u64> = files.iter().map(|file| file.size.unwrap_or(0)).collect();
    let split = |trimtab_plan::FilePiece { file, bytes }| Split::of(&files[file], bytes);
    let tasks = trimtab_plan::cut_files(&sizes, tasks, |index| files[index].may_be_cut());
    tasks.into_iter().map(|pieces| pieces.into_iter().map(split).collect()).collect()
}

impl Split {
    /// Of a spooled file, which is whole unless it [may be cut](InputFile::may_be_cut).
    pub fn of(file: &InputFile, bytes: Range<u64>) -> Split {
        Split {
            path: file.path.clone().into(),
            name: file.name.clone(),
            bytes,
            file_size: file.size.unwrap_or(0),
            remote: file.remote.clone().map(Arc::new),
            route: None,
        }
    }

    /// The same split, read by this route if it is remote.
    pub fn by(&self, route: &Route) -> Split {
        Split { route: Some(route.clone()), ..self.clone() }
    }

    /// The way by which it is read, if it is remote.
    pub fn route(&self) -> Route {
        self.route.clone().unwrap_or_default()
    }

    /// Whether it is a region of HBase, which has rows in place of bytes. Its name is its scan.
    pub fn is_region(&self) -> bool {
        crate::hbase::is_table(&self.path)
    }

    /// Where it is read from.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// Has it read from a copy of its file.
    pub fn read_from(&mut self, copy: std::path::PathBuf) {
        self.path = copy.into();
    }

    /// `None` for a file of this machine.
    pub fn remote(&self) -> Option<&Remote> {
        self.remote.as_deref()
    }

    /// Opens the whole file.
    pub fn open(&self) -> Result<Input> {
        self.open_file().map_err(Error::on("read", self.name.as_ref()))
    }

    fn open_file(&self) -> io::Result<Input> {
        match &self.remote {
            _ if self.is_region() => Err(io::Error::other("an HBase table is not a file")),
            Some(remote) => remote.open(self.path.as_ref(), &self.route()),
            None => File::open(&self.path).map(Input::from),
        }
    }

    /// Whether all of it is known to go to one task. This makes no request of a remote file.
    pub fn is_indivisible(&self) -> bool {
        match self.remote {
            Some(_) => Codec::of_name(self.name.as_ref()).is_some(),
            None => self.next_line(self.size() / 2).is_none(),
        }
    }

    /// What messages call the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its range in the file.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// The size of the whole file, when it was listed.
    pub fn file_size(&self) -> u64 {
        self.file_size
    }

    /// Its size in the file, which for a compressed file is the compressed size.
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// The first place where a line starts, `into` bytes into the split or later. `None` if there is
    /// none, or if the file is compressed or cannot be read.
    pub fn next_line(&self, into: u64) -> Option<u64> {
        if into == 0 {
            return Some(0);
        }
        let file = self.open_file().ok()?;
        let None = Codec::of_file(self.name.as_ref(), &file).ok()? else { return None };
        let offset = self.seek_line(&file, self.bytes.start + into).ok()?;
        (offset < self.bytes.end).then(|| offset - self.bytes.start)
    }

    /// Moves to the first line that starts at `offset` or later, or else to just past the split.
    fn seek_line(&self, mut file: &Input, offset: u64) -> io::Result<u64> {
        let before = file.seek(SeekFrom::Start(offset - 1))?;
        let skipped = BufReader::new(file.take(self.bytes.end + 1 - before)).skip_until(b'\n')?;
        file.seek(SeekFrom::Start(before + skipped as u64))
    }

    /// What lies before a place that [`Split::next_line`] found, if anything does, and the rest.
    pub fn cut_at(&self, into: u64) -> (Option<Split>, Split) {
        let with = |bytes| Split { bytes, ..self.clone() };
        let cut = self.bytes.start + into;
        ((into > 0).then(|| with(self.bytes.start..cut)), with(cut..self.bytes.end))
    }

    /// Names the file and the line that comes `skipped` lines into the split.
    ///
    /// This reads the file up to the split: it is for error messages.
    pub fn place(&self, skipped: u64) -> String {
        format!("{}, line {}", self.name, self.line_number(skipped))
    }

    /// The number alone of [`Split::place`].
    pub fn line_number(&self, skipped: u64) -> String {
        match self.lines_before() {
            Ok(before) => (before + skipped + 1).to_string(),
            Err(_) => format!("{} after byte {}", skipped + 1, self.bytes.start),
        }
    }

    fn lines_before(&self) -> io::Result<u64> {
        let Some(before) = self.bytes.start.checked_sub(1) else { return Ok(0) };
        if self.remote.is_some() && before > MOST_COUNTED {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = self.open_file()?;
        file.will_read(0..before);
        let mut file = BufReader::with_capacity(256 << 10, file.take(before));
        // One for the line that holds the last byte before the split.
        let mut lines = 1;
        while let bytes @ [_, ..] = file.fill_buf()? {
            let read = bytes.len();
            lines += count_lines(bytes);
            file.consume(read);
        }
        Ok(lines)
    }
}

/// Gives a split's lines in blocks, without a byte order mark or the CR of a CRLF.
pub struct SplitReader<'a> {
    split: &'a Split,
    buffer: &'a mut LineBuffer,
    /// Shares its position with `stream`.
    file: Input,
    stream: Box<dyn Read>,
    codec: Option<Codec>,
    /// For a plain file, where its next line starts.
    offset: u64,
    /// How much of the buffer's lines has been given out.
    taken: usize,
    lines_given: u64,
}

impl<'a> SplitReader<'a> {
    /// Opens the split. `buffer` only lends its memory.
    pub fn open(split: &'a Split, buffer: &'a mut LineBuffer) -> Result<SplitReader<'a>> {
        let open = || {
            let (file, Range { start, end }) = (split.open_file()?, split.bytes());
            // The last line ends after the split, and asking for its end then would be one more wait.
            file.will_read(start.saturating_sub(1)..end + (split.size() / 1024).min(OVERHANG));
            let codec = match start == 0 || file.is_remote() {
                true => Codec::of_file(split.name.as_ref(), &file)?,
                false => None,
            };
            let (stream, offset): (Box<dyn Read>, _) = match (codec, start) {
                (Some(codec), 0) => (codec.decoder(file.clone())?, 0),
                (Some(_), _) => (Box::new(io::empty()), 0),
                (None, 0) => (Box::new(file.clone()), 0),
                (None, _) => (Box::new(file.clone()), split.seek_line(&file, start)?),
            };
            io::Result::Ok((file, stream, codec, offset))
        };
        let (file, stream, codec, offset) =
            open().map_err(Error::on("read", split.name.as_ref()))?;
        buffer.clear();
        Ok(SplitReader { split, buffer, file, stream, codec, offset, taken: 0, lines_given: 0 })
    }

    /// The next whole lines, and their number. Of a plain file, only those that start less than
    /// `until` bytes into the split. `growing` hears of the memory that a long line is taking.
    pub fn next_block(
        &mut self,
        until: u64,
        growing: &mut dyn FnMut(usize),
    ) -> Result<Option<(&[u8], u64)>> {
        // The last split reads to the end, since some files are longer than they claim to be.
        let end = match self.split.bytes.end {
            _ if self.codec.is_some() => u64::MAX,
            _ if until < self.split.size() => self.split.bytes.start + until,
            end if end == self.split.file_size => u64::MAX,
            end => end,
        };
        let left = end.saturating_sub(self.offset);
        if left == 0 || (self.taken == self.buffer.lines().len() && !self.fill(growing)?) {
            return Ok(None);
        }
        let mut block = &mut self.buffer.lines()[self.taken..];
        if left < block.len() as u64 {
            let last = left as usize - 1;
            let end = last + memchr::memchr(b'\n', &block[last..]).map_or(0, |at| at + 1);
            block = &mut block[..end];
        }
        self.taken += block.len();
        let at_start = self.offset == 0;
        self.offset += block.len() as u64;
        let lines = count_lines(block);
        self.lines_given += lines;
        if at_start && block.starts_with(BYTE_ORDER_MARK) {
            block = &mut block[BYTE_ORDER_MARK.len()..];
        }
        Ok(Some((drop_carriage_returns(block), lines)))
    }

    /// How much of [`Split::size`] has been read.
    pub fn bytes_done(&self) -> u64 {
        let position = match self.codec {
            Some(_) => (&self.file).stream_position().unwrap_or(0),
            None => self.offset,
        };
        position.min(self.split.bytes.end).saturating_sub(self.split.bytes.start)
    }

    fn fill(&mut self, growing: &mut dyn FnMut(usize)) -> Result<bool> {
        self.taken = 0;
        let place = || self.split.place(self.lines_given);
        loop {
            match (self.buffer.fill(&mut self.stream), self.codec) {
                (Ok(Filled::Lines), _) => return Ok(true),
                (Ok(Filled::PartOfALine), _) => growing(self.buffer.held()),
                (Ok(Filled::TooLong), _) => {
                    let limit = self.buffer.longest_line();
                    return Err(Error::LineTooLong { place: place(), limit });
                }
                (Ok(Filled::End), None) if self.is_shrunk() => {
                    return Err(Error::Shrunk(self.split.name.clone()));
                }
                (Ok(Filled::End), _) => return Ok(false),
                (Err(cause), _) if self.file.failure().is_some() => {
                    return Err(Error::on("read", self.split.name.as_ref())(cause));
                }
                (Err(cause), Some(codec)) if cause.raw_os_error().is_none() => {
                    return Err(Error::Damaged { place: place(), codec, cause });
                }
                (Err(cause), _) => return Err(Error::on("read", Path::new(&place()))(cause)),
            }
        }
    }

    fn is_shrunk(&self) -> bool {
        let size = self.split.file_size;
        self.offset <= size && self.file.size().is_ok_and(|now| now < size)
    }
}

/// Turns each CRLF into LF, in place.
fn drop_carriage_returns(block: &mut [u8]) -> &[u8] {
    let (mut kept, mut from, mut searched) = (0, 0, 0);
    while let Some(found) = memchr::memchr(b'\r', &block[searched..]) {
        searched += found + 1;
        if block[searched] == b'\n' {
            block.copy_within(from..searched - 1, kept);
            kept += searched - 1 - from;
            from = searched;
        }
    }
    if from > 0 {
        block.copy_within(from.., kept);
    }
    &block[..kept + block.len() - from]
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn read(split: &Split, block: usize) -> Result<Vec<u8>> {
        let mut buffer = LineBuffer::new(block, 1000);
        let mut reader = SplitReader::open(split, &mut buffer)?;
        let mut lines = Vec::new();
        while let Some((block, _)) = reader.next_block(reader.bytes_done() + 3, &mut |_| {})? {
            lines.extend(block);
        }
        Ok(lines)
    }

    fn split(file: &tempfile::NamedTempFile, bytes: Range<u64>, file_size: u64) -> Split {
        let (path, name) = (file.path().into(), "in".into());
        Split { path, name, bytes, file_size, remote: None, route: None }
    }

    #[test]
    fn a_file_that_shrank_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a\nb\n").unwrap();
        assert!(matches!(read(&split(&file, 0..9, 9), 64), Err(Error::Shrunk(_))));
    }

    proptest! {
        #[test]
        fn any_cuts_give_each_line_once(
            text in "\u{feff}?[ab\r\n]{1,60}",
            cuts in prop::collection::btree_set(1..64u64, 0..9),
            block in 1..20usize,
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &text).unwrap();
            let size = text.len() as u64;
            let (mut start, mut lines) = (0, Vec::new());
            for end in cuts.into_iter().filter(|&cut| cut < size).chain([size]) {
                let split = split(&file, start..end, size);
                prop_assert_eq!(split.place(0), format!("in, line {}", count_lines(&lines) + 1));
                lines.extend(read(&split, block).unwrap());
                start = end;
            }
            let ended = if text.ends_with('\n') { text } else { text + "\n" };
            let expected = ended.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            prop_assert_eq!(String::from_utf8(lines).unwrap(), expected);
        }
    }
}
