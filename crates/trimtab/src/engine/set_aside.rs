//! Joins the attempts' lists of malformed rows, whose lines are `FILE TAB LINE TAB WHY TAB ROW`.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;

use bstr::ByteSlice;

/// The counter of such rows.
pub(crate) const SET_ASIDE: &str = "malformed rows set aside";

/// Leaves out a row that an earlier list has, as when both sides of a join read one file. Returns
/// how many it left out.
pub(super) fn copy_each_row_once(lists: &[PathBuf], to: impl Write) -> io::Result<i64> {
    let (mut listed, mut repeats) = (HashMap::<Vec<u8>, HashSet<u64>>::new(), 0);
    let mut to = BufWriter::new(to);
    for list in lists {
        for row in BufReader::new(File::open(list)?).split(b'\n') {
            let row = row?;
            let place = row.split_once_str("\t").and_then(|(file, rest)| {
                Some((file, rest.split_once_str("\t")?.0.to_str().ok()?.parse().ok()?))
            });
            let (file, line) = place.ok_or(io::ErrorKind::InvalidData)?;
            match listed.entry(file.into()).or_default().insert(line) {
                true => to.write_all(&row).and_then(|()| to.write_all(b"\n"))?,
                false => repeats += 1,
            }
        }
    }
    to.flush().map(|()| repeats)
}
