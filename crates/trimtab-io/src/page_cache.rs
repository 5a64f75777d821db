//! Keeps a job that is larger than its memory budget from filling the page cache as well.
//!
//! Such data passes by once. Cached, it would evict what others need, and every page of it would be
//! fresh memory, which in a virtual machine can cost several times as much as the disk.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::num::NonZeroU64;
use std::ops::Range;

use rustix::fs::{Advice, fadvise};

const STRETCH: u64 = 2 << 20;

/// Call with each range of `file` in turn, once it is read or written. This is only advice: it
/// starts to write dirty pages, and drops those that are clean.
pub fn leave_behind(file: &File, done: Range<u64>) {
    let end = done.end / STRETCH * STRETCH;
    if end > done.start {
        // Pages that were dirty at the last call are clean by now, or by one of the next calls.
        let start = (done.start / STRETCH).saturating_sub(16) * STRETCH;
        let _ = fadvise(file, start, NonZeroU64::new(end - start), Advice::DontNeed);
    }
}

/// Appends to `file` and, if it `is_uncached`, leaves the bytes behind.
pub fn write_behind(mut file: &File, bytes: &[u8], is_uncached: bool) -> io::Result<()> {
    file.write_all(bytes)?;
    if is_uncached {
        let end = file.stream_position()?;
        leave_behind(file, end - bytes.len() as u64..end);
    }
    Ok(())
}
