//! Cuts a sequence of files into map tasks of about equal cost.

use std::ops::Range;

/// Opening a file costs about as much as processing this many of its bytes.
const OPEN_COST: u64 = 2 << 10;

/// Bytes of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePiece {
    /// The file's position in the input.
    pub file: usize,
    /// Not aligned to records: that is up to the reader.
    pub bytes: Range<u64>,
}

/// Cuts files of the given sizes into at most `tasks` consecutive lists of pieces.
///
/// `splittable` is asked only about files that a cut falls into, so it may be costly.
pub fn cut_files(
    sizes: &[u64],
    tasks: usize,
    mut splittable: impl FnMut(usize) -> bool,
) -> Vec<Vec<FilePiece>> {
    // An input is cut this finely only if its bytes are costly, and then opening a file is not.
    let open_cost = OPEN_COST.min(sizes.iter().sum::<u64>() / (8 * tasks.max(1)) as u64).max(1);
    let mut cost_left: u64 = sizes.iter().map(|size| size + open_cost).sum();
    let mut done: Vec<Vec<FilePiece>> = Vec::new();
    let mut current = Vec::new();
    let mut filled = 0;
    for (file, &size) in sizes.iter().enumerate() {
        let mut start = 0;
        loop {
            let tasks_left = tasks.saturating_sub(done.len()).max(1) as u64;
            let room = cost_left.div_ceil(tasks_left).saturating_sub(filled);
            let cost = size - start + open_cost;
            let fits = cost <= room;
            let cut = !fits && room > open_cost && room < size - start && splittable(file);
            if cut {
                current.push(FilePiece { file, bytes: start..start + room });
                start += room;
                filled += room;
            } else if fits || cost / 2 <= room || current.is_empty() {
                current.push(FilePiece { file, bytes: start..size });
                filled += cost;
                break;
            }
            cost_left -= std::mem::take(&mut filled);
            done.push(std::mem::take(&mut current));
        }
    }
    if !current.is_empty() {
        done.push(current);
    }
    done
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn one_large_file_is_split_evenly() {
        let tasks = cut_files(&[4_000_000], 4, |_| true);
        assert_eq!(tasks.len(), 4);
        for task in tasks {
            assert!((task[0].bytes.end - task[0].bytes.start).abs_diff(1_000_000) < 3_000);
        }
    }

    #[test]
    fn many_small_files_share_a_task() {
        let tasks = cut_files(&[100; 20_000], 2, |_| unreachable!("too small to cut"));
        assert_eq!(tasks.iter().map(Vec::len).collect::<Vec<_>>(), [10_000, 10_000]);
    }

    proptest! {
        #[test]
        fn pieces_tile_the_input(
            files in prop::collection::vec((prop_oneof![0..10u64, 0..99_999u64], any::<bool>()), 0..20),
            tasks in 1..12usize,
        ) {
            let sizes: Vec<u64> = files.iter().map(|file| file.0).collect();
            let cut = cut_files(&sizes, tasks, |file| files[file].1);
            prop_assert!(cut.len() <= tasks && cut.iter().all(|task| !task.is_empty()));
            let mut next = (0, 0);
            for FilePiece { file, bytes } in cut.into_iter().flatten() {
                prop_assert_eq!((file, bytes.start), next);
                prop_assert!(files[file].1 || bytes == (0..sizes[file]));
                next = if bytes.end == sizes[file] { (file + 1, 0) } else { (file, bytes.end) };
            }
            prop_assert_eq!(next, (sizes.len(), 0));
        }
    }
}
