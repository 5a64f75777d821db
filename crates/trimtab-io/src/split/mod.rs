//! A part of a file: where it can be cut, and what messages call its lines.

mod reader;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Codec, Error, Input, InputFile, Remote, Result, Route, count_lines};
pub use reader::{PARQUET_START, SplitReader};

/// No more of a remote file is fetched only to number a line in a message.
const MOST_COUNTED: u64 = 256 << 20;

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
