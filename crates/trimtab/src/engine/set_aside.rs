//! Joins the attempts' lists of malformed rows, whose lines are `FILE TAB LINE TAB WHY TAB ROW`.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

/// The counter of such rows.
pub(crate) const SET_ASIDE: &str = "malformed rows set aside";

/// Leaves out a row that an earlier list has, as when both sides of a join read one file. Returns
/// how many it left out.
pub(super) fn copy_each_row_once(lists: &[PathBuf], to: impl Write) -> io::Result<i64> {
    let (mut listed, mut repeats) = (HashMap::<PathBuf, HashSet<u64>>::new(), 0);
    // One file may be named in several ways.
    let mut paths = HashMap::<Vec<u8>, PathBuf>::new();
    let mut to = BufWriter::new(to);
    for list in lists {
        for row in BufReader::new(File::open(list)?).split(b'\n') {
            let row = row?;
            let place = row.split_once_str("\t").and_then(|(file, rest)| {
                Some((file, rest.split_once_str("\t")?.0.to_str().ok()?.parse().ok()?))
            });
            let (file, line) = place.ok_or(io::ErrorKind::InvalidData)?;
            let path = paths.entry(file.into()).or_insert_with(|| {
                let named = Path::new(OsStr::from_bytes(file));
                named.canonicalize().unwrap_or_else(|_| named.into())
            });
            match listed.entry(path.clone()).or_default().insert(line) {
                true => to.write_all(&row).and_then(|()| to.write_all(b"\n"))?,
                false => repeats += 1,
            }
        }
    }
    to.flush().map(|()| repeats)
}
