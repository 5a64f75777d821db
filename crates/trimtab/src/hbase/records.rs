//! The records that a layout makes of rows, and their lines.

use trimtab_formats::lines::{NULL, escape};

use super::{Cell, Column, Layout, Row, Scan};

/// The timestamp's position among a cell's [`Scan::fields`].
pub(super) const TIMESTAMP: usize = 3;

/// One of a cell's [`Scan::fields`] that holds bytes.
pub(super) fn field_of<'a>(row: &'a Row, cell: &'a Cell, field: usize) -> &'a [u8] {
    match field {
        0 => &row.key,
        1 => &cell.family,
        2 => &cell.qualifier,
        _ => &cell.value,
    }
}

pub(super) fn value_of<'a>(row: &'a Row, column: &Column) -> Option<&'a [u8]> {
    let wanted = (&column.family, &column.qualifier);
    let found = row.cells.binary_search_by(|cell| (&cell.family, &cell.qualifier).cmp(&wanted));
    found.ok().map(|index| &row.cells[index].value[..])
}

/// How many records a row is.
pub(super) fn count(layout: Layout, row: &Row) -> usize {
    if layout == Layout::Cells { row.cells.len() } else { 1 }
}

/// Drops all but the first `wanted` records of a page, and returns how many it has left.
pub(super) fn keep_first(wanted: u64, layout: Layout, page: &mut Vec<Row>) -> u64 {
    let mut left = wanted;
    page.retain_mut(|row| {
        let kept = left.min(count(layout, row) as u64);
        if layout == Layout::Cells {
            row.cells.truncate(kept as usize);
        }
        left -= kept;
        kept > 0
    });
    wanted - left
}

/// Names the row that one of a page's records is from.
pub(super) fn place(scan: &Scan, layout: Layout, page: &[Row], record: u64) -> String {
    let mut seen = 0;
    let row = page.iter().find(|row| {
        seen += count(layout, row) as u64;
        seen > record
    });
    row.map_or_else(|| scan.name(), |row| scan.place(&row.key))
}

/// Appends a line for each record, with the escapes that programs see. Bytes need not be UTF-8.
pub(super) fn write_lines(scan: &Scan, page: &[Row], out: &mut Vec<u8>) {
    let are_binary: Vec<_> = scan.fields().iter().map(|name| scan.is_binary(name)).collect();
    let write = |field: usize, bytes: Option<&[u8]>, out: &mut Vec<u8>| {
        out.extend((field > 0).then_some(b'\t'));
        let digits = |byte: &u8| [byte >> 4, byte & 15].map(|at| b"0123456789abcdef"[at as usize]);
        match bytes {
            None => out.extend_from_slice(NULL),
            Some(bytes) if are_binary[field] => out.extend(bytes.iter().flat_map(digits)),
            Some(bytes) => escape(bytes, out),
        }
    };
    let layout = scan.layout();
    for row in page {
        write(0, Some(&row.key), out);
        if layout == Layout::Columns {
            (1..).zip(&scan.columns).for_each(|(field, one)| write(field, value_of(row, one), out));
        } else {
            for (index, cell) in row.cells.iter().enumerate() {
                if index > 0 && layout == Layout::Cells {
                    out.push(b'\n');
                    write(0, Some(&row.key), out);
                }
                let mut time = itoa::Buffer::new();
                let time = time.format(cell.timestamp).as_bytes();
                let fields = [&cell.family, &cell.qualifier, time, &cell.value];
                (1..).zip(fields).for_each(|(field, bytes)| write(field, Some(bytes), out));
            }
        }
        out.push(b'\n');
    }
}
