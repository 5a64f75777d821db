//! Copies a pipe to a file, so that it can be split and read again by a retry.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use crate::{Codec, Error, InputFile, Result, count_lines};

const CANCEL_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Copies `input` to `copy` and makes it stand for that copy.
///
/// An endless line is refused here, before it fills the disk.
pub fn spool(
    input: &mut InputFile,
    copy: PathBuf,
    longest_line: usize,
    cancelled: &AtomicBool,
) -> Result<()> {
    let unreadable = Error::on::<io::Error>("read", Path::new(&input.name));
    let mut pipe = open(&input.path).map_err(&unreadable)?;
    let mut file = File::create_new(&copy).map_err(Error::on("write", &copy))?;
    let mut buffer = vec![0; 256 << 10];
    let (mut size, mut lines, mut line_length, mut compressed) = (0, 0, 0, false);
    loop {
        if cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let bytes = match read_or_time_out(&mut pipe, &mut buffer) {
            Ok(0) => break,
            Ok(read) => &buffer[..read],
            Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                continue;
            }
            Err(error) => return Err(unreadable(error)),
        };
        compressed |= size == 0 && Codec::of_bytes(bytes).is_some();
        line_length = match memchr::memrchr(b'\n', bytes) {
            Some(last) => bytes.len() - last - 1,
            None => line_length + bytes.len(),
        };
        lines += count_lines(bytes);
        if line_length > longest_line && !compressed {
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

fn read_or_time_out(pipe: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
    match poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&CANCEL_CHECK))? {
        0 => Err(ErrorKind::WouldBlock.into()),
        _ => pipe.read(buffer),
    }
}
