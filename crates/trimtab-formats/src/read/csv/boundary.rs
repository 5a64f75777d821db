//! Finds where a row starts in the middle of a file, without reading the file from its top.
//!
//! All depends on whether a line break lies within quotes. By the rules of `scan`, each run of
//! quotes does this to that state:
//!
//! | Run | Within quotes | Outside | So it |
//! |---|---|---|---|
//! | Even | Doubled quotes | Opens and closes, or is text | Changes nothing |
//! | Odd, after a delimiter or line break | Closes | Opens | Turns the state round |
//! | Odd, after any other byte | Closes | Is text | Leaves it outside, whatever it was |
//!
//! So reading backwards and counting turns, up to a run of the last kind, gives the very state that
//! reading from the top gives, even in a malformed file. That is usually a few bytes. A stretch of
//! more than `LONGEST_QUOTED` bytes without an odd run is outside too, or else the reader of the
//! row that holds it fails the job.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use trimtab_io::Input;

use super::scan::{Dialect, LONGEST_QUOTED};

/// Whether `offset`, which follows a line break, is within quotes. A row starts at `floor`.
fn is_quoted(file: &Input, dialect: Dialect, floor: u64, offset: u64) -> io::Result<bool> {
    let (mut is_turned, mut run, mut last_turn) = (false, 0, offset);
    let (mut block, mut end) = (Vec::new(), offset);
    let (least, most) = if file.is_remote() { (64 << 10, 4 << 20) } else { (1 << 10, 256 << 10) };
    while end > floor {
        if run == 0 && last_turn - end > LONGEST_QUOTED as u64 {
            break;
        }
        let size = (2 * block.len()).clamp(least, most).min((end - floor) as usize);
        end -= size as u64;
        block.resize(size, 0);
        file.stream(end..end + size as u64, 1).read_exact_at(&mut block, end)?;
        let mut rest = &block[..];
        loop {
            if run == 0 {
                let Some(quote) = memchr::memrchr(b'"', rest) else { break };
                rest = &rest[..=quote];
            }
            let quotes = rest.iter().rev().take_while(|&&byte| byte == b'"').count();
            (run, rest) = (run + quotes, &rest[..rest.len() - quotes]);
            let Some(&before) = rest.last() else { break };
            if std::mem::take(&mut run) % 2 == 1 {
                if before != dialect.delimiter && before != b'\n' {
                    return Ok(is_turned);
                }
                (is_turned, last_turn) = (!is_turned, end + rest.len() as u64);
            }
        }
    }
    Ok(is_turned ^ (run % 2 == 1))
}

/// Where the first row starts from `lines.start` on, which follows a line break. If none starts
/// before `lines.end`, the answer is not before that either.
pub(in crate::read) fn first_row(
    mut file: &Input,
    dialect: Dialect,
    floor: u64,
    lines: Range<u64>,
) -> io::Result<u64> {
    if lines.is_empty()
        || dialect.quoting == crate::Quoting::None
        || !is_quoted(file, dialect, floor, lines.start)?
    {
        return Ok(lines.start);
    }
    let mut offset = file.seek(SeekFrom::Start(lines.start))?;
    let mut reader = BufReader::new(file.take(lines.end - lines.start));
    let (mut is_quoted, mut quote_opens) = (true, false);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        for &byte in bytes {
            offset += 1;
            // A doubled quote closes the quotes and opens them again.
            (is_quoted, quote_opens) = match byte {
                b'"' if is_quoted => (false, true),
                b'"' => (quote_opens, false),
                b'\n' if !is_quoted => return Ok(offset),
                _ => (is_quoted, byte == dialect.delimiter),
            };
        }
        let read = bytes.len();
        reader.consume(read);
    }
    Ok(lines.end)
}
