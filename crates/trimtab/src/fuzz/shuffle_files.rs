use std::iter::once;

use trimtab_plan::{KeyRange, Position};
use trimtab_shuffle::{Budget, Layout, Record, Result, Run, ShuffleWriter, Slice, Workspace};

/// A record's key, order and value.
type Parts = [Vec<u8>; 3];

/// Ranges of a shuffle give its records in order. If a file is damaged they still do, or one fails.
///
/// The input is eight bytes that say how to damage and to cut, and then a record on each line.
pub fn shuffle_files(input: &[u8]) -> bool {
    let Some((&[low, high, flip, width, first, second, rank, size], lines)) =
        input.split_first_chunk()
    else {
        return false;
    };
    // Long values fill many blocks, and some get one to themselves.
    let record = |line: &[u8]| {
        let mut parts = line.splitn(3, |&byte| byte == b' ');
        let [key, order, value] = [(); 3].map(|()| parts.next().unwrap_or_default());
        [key.into(), order.into(), value.repeat(size.into())]
    };
    let mut records: Vec<Parts> = lines.split(|&byte| byte == b'\n').map(record).collect();
    let (scratch, budget) = (super::scratch(), Budget::new(64 << 10, 1).unwrap());
    let workspace = Workspace::new(budget, None, scratch.path().join("runs"), Default::default());
    let runs = match write(&records, &workspace) {
        Err(trimtab_shuffle::Error::RecordTooLarge { .. }) => return false,
        runs => runs.unwrap(),
    };
    let key_of = |line: u8| records[usize::from(line) % records.len()][0].clone();
    let mut cuts = [(first, 0), (second, rank % 4)]
        .map(|(line, rank)| Position { key: key_of(line), rank: rank.into() });
    cuts.sort();
    records.sort_by(|a, b| a[..2].cmp(&b[..2]));
    assert!(read(&runs, &cuts, &workspace).unwrap() == records);

    let Run::File(file) = &runs[0] else { unreachable!("the workspace holds no runs in memory") };
    let mut bytes = std::fs::read(file.path()).unwrap();
    // Counted from the end, where the index is.
    let at = bytes.len() - 1 - usize::from(u16::from_le_bytes([low, high])) % bytes.len();
    match flip {
        0 => bytes.truncate(at),
        _ => bytes[at..].iter_mut().take(width.into()).for_each(|byte| *byte ^= flip),
    }
    std::fs::write(file.path(), bytes).unwrap();
    assert!(read(&runs, &cuts, &workspace).ok().is_none_or(|read| read == records));
    true
}

fn write(records: &[Parts], workspace: &Workspace) -> Result<Vec<Run>> {
    let mut writer = ShuffleWriter::new(Layout::Sorted, workspace.budget.sort_memory(), workspace)?;
    for [key, order, value] in records {
        writer.push(0, Record { key, order, value })?;
    }
    Ok(writer.finish()?.0)
}

/// Each range is read even if another has failed, as a job's tasks are.
fn read(runs: &[Run], cuts: &[Position], workspace: &Workspace) -> Result<Vec<Parts>> {
    let starts = once(Position::default()).chain(cuts.iter().cloned());
    let ends = cuts.iter().cloned().map(Some).chain([None]);
    let read_range = |(start, end)| {
        let slice = Slice::new(runs.into(), &KeyRange { start, end })?;
        for may_chop in [false, true] {
            slice.cut(1..slice.records(), slice.records() / 2, may_chop)?;
        }
        let mut merge = slice.open(workspace)?;
        let next = |_| {
            assert!(merge.advance()?);
            let Record { key, order, value } = merge.record();
            Ok([key, order, value].map(Vec::from))
        };
        (0..slice.records()).map(next).collect()
    };
    let ranges: Vec<Result<Vec<_>>> = starts.zip(ends).map(read_range).collect();
    Ok(ranges.into_iter().collect::<Result<Vec<_>>>()?.concat())
}
