//! Copies a pipe to a file, so that it can be split and read again by a retry.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::parallel::lock;
use crate::{Codec, Error, Input, InputFile, Result, count_lines};

const CANCEL_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const BLOCK: usize = 256 << 10;
/// A sample's records may span lines, and some lines are none. So it gets this many lines for each
/// record, and at least this many bytes.
const FOR_A_SAMPLE: (u64, u64) = (100, 16 << 20);

/// What [`peek`] has taken out of this process's pipes, until [`spool`] asks for it.
static PEEKED: Mutex<BTreeMap<PathBuf, Pipe>> = Mutex::new(BTreeMap::new());

struct Pipe {
    /// `None` once it has ended: a terminal would wait for more.
    rest: Option<File>,
    /// A nameless copy of what has been read.
    start: Option<File>,
}

impl Pipe {
    fn take(path: &Path) -> io::Result<Pipe> {
        let peeked = lock(&PEEKED).remove(path);
        peeked.map_or_else(|| Ok(Pipe { rest: Some(open(path)?), start: None }), Ok)
    }

    /// Fails with `WouldBlock` if nothing comes for a while.
    fn read_rest(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(pipe) = &mut self.rest else { return Ok(0) };
        if poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&CANCEL_CHECK))? == 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        let read = pipe.read(buffer)?;
        self.rest.take_if(|_| read == 0);
        Ok(read)
    }
}

/// A file with at least the first `bytes` of `input`, or all of it. A pipe loses nothing by this.
pub fn peek(input: &InputFile, bytes: u64) -> Result<Input> {
    let unreadable = Error::on::<io::Error>("read", Path::new(&input.name));
    if input.size.is_some() {
        return input.open().map_err(unreadable);
    }
    let copy = || {
        let mut pipe = Pipe::take(&input.path)?;
        let mut start = pipe.start.take().map_or_else(tempfile::tempfile, Ok)?;
        let (mut size, mut buffer) = (start.metadata()?.len(), vec![0; BLOCK]);
        while size < bytes && pipe.rest.is_some() {
            let read = match pipe.read_rest(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                read => read?,
            };
            start.write_all_at(&buffer[..read], size)?;
            size += read as u64;
        }
        start.rewind()?;
        pipe.start = Some(start.try_clone()?);
        lock(&PEEKED).insert(input.path.clone(), pipe);
        io::Result::Ok(start.into())
    };
    copy().map_err(|error| match error.kind() {
        // There is no job to cancel yet, so a signal such as Ctrl-C has to end the wait.
        ErrorKind::Interrupted => Error::Cancelled,
        _ => unreadable(error),
    })
}

/// Copies `input` to `copy` and makes it stand for that copy. Of plain text, only the start is copied
/// if a `sample` of so many records is all that will be read.
///
/// An endless line is refused here, before it fills the disk.
pub fn spool(
    input: &mut InputFile,
    copy: PathBuf,
    longest_line: usize,
    sample: Option<u64>,
    cancelled: &AtomicBool,
) -> Result<()> {
    let unreadable = Error::on::<io::Error>("read", Path::new(&input.name));
    let mut pipe = Pipe::take(&input.path).map_err(&unreadable)?;
    let mut file = File::create_new(&copy).map_err(Error::on("write", &copy))?;
    let mut buffer = vec![0; BLOCK];
    let (mut size, mut lines, mut line_length, mut is_binary) = (0, 0, 0, false);
    let enough_lines = sample.map_or(u64::MAX, |records| records.saturating_mul(FOR_A_SAMPLE.0));
    while is_binary || lines < enough_lines || size < FOR_A_SAMPLE.1 {
        if cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let peeked = pipe.start.as_ref().map_or(Ok(0), |start| start.read_at(&mut buffer, size));
        let read = match peeked {
            Ok(0) => pipe.read_rest(&mut buffer),
            read => read,
        };
        let bytes = match read {
            Ok(0) => break,
            Ok(read) => &buffer[..read],
            Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                continue;
            }
            Err(error) => return Err(unreadable(error)),
        };
        is_binary |= size == 0 && (Codec::of_bytes(bytes).is_some() || bytes.starts_with(b"PAR1"));
        line_length = match memchr::memrchr(b'\n', bytes) {
            Some(last) => bytes.len() - last - 1,
            None => line_length + bytes.len(),
        };
        lines += count_lines(bytes);
        if line_length > longest_line && !is_binary {
            let place = format!("{}, line {}", input.name, lines + 1);
            return Err(Error::LineTooLong { place, limit: longest_line });
        }
        file.write_all(bytes).map_err(Error::on("write", &copy))?;
        size += bytes.len() as u64;
    }
    input.path = copy;
    input.size = Some(size);
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    if path == Path::new("-") {
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    // A blocking open would wait for the pipe's writer, deaf to cancellation.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}
