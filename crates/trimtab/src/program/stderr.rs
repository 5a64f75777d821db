//! What a program writes to standard error: counters, and a tail to show.

use bstr::ByteSlice;

use super::direct::TakeReport;
use crate::attempt::Tally;

const TAIL_BYTES: usize = 4 << 10;
const TAIL_LINES: usize = 20;

pub(super) struct Stderr {
    /// Whole lines and then, from `line_start`, the open one.
    tail: Vec<u8>,
    line_start: usize,
    /// In place of [`counter`].
    take_report: Option<TakeReport>,
}

impl Stderr {
    pub fn new(take_report: Option<TakeReport>) -> Stderr {
        Stderr { tail: Vec::new(), line_start: 0, take_report }
    }

    pub fn push(&mut self, bytes: &[u8], tally: &mut Tally) {
        for piece in bytes.lines_with_terminator() {
            self.tail.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let line = &self.tail[self.line_start..];
                let is_report = match &self.take_report {
                    Some(take) => take(line),
                    None => {
                        counter(line).map(|(name, amount)| tally.count(&name, amount)).is_some()
                    }
                };
                if is_report {
                    self.tail.truncate(self.line_start);
                }
                self.line_start = self.tail.len();
            }
        }
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.line_start = self.line_start.saturating_sub(excess);
    }

    /// The last lines, with nothing in them that a terminal would obey.
    pub fn finish(&mut self, tally: &mut Tally) -> String {
        self.push(b"\n", tally);
        let lines: Vec<&[u8]> = self.tail.trim_ascii_end().lines().collect();
        let last = lines[lines.len().saturating_sub(TAIL_LINES)..].iter();
        last.map(|line| printable(line)).collect::<Vec<_>>().join("\n")
    }
}

fn printable(bytes: &[u8]) -> String {
    bytes
        .chars()
        .map(|char| if char.is_control() && char != '\t' { '\u{fffd}' } else { char })
        .collect()
}

/// Reads Hadoop Streaming's `reporter:counter:GROUP,NAME,AMOUNT`.
fn counter(line: &[u8]) -> Option<(String, i64)> {
    let (name, amount) = line.strip_prefix(b"reporter:counter:")?.rsplit_once_str(",")?;
    Some((printable(name).replacen(',', ".", 1), amount.to_str().ok()?.trim().parse().ok()?))
}
