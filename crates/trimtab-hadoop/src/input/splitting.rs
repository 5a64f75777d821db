//! Cuts a job's files into map tasks. No task has two files, except under CombineTextInputFormat.

use trimtab::Result;
use trimtab_io::{Codec, InputFile, Split};

use super::reader::Limits;
use super::{Format, Reading};
use crate::usage;

/// A smaller file has one mapper unless the job asks for more, as in Hadoop's local mode.
const SMALLEST_USUAL_SPLIT: u64 = 1 << 20;
/// Hadoop's usual block. Nothing is stolen from a task, so a larger one could straggle.
const LARGEST_SPLIT: u64 = 128 << 20;
/// For the coordinator's own reading.
const LIMITS: Limits = Limits { block: 256 << 10, record: 1 << 30 };

fn size(file: &InputFile) -> u64 {
    file.size.unwrap_or(0)
}

fn is_compressed(file: &InputFile) -> bool {
    Codec::of_name(file.name.as_ref()).is_some()
}

impl Reading {
    pub fn split(&self, files: &[InputFile], slots: usize) -> Result<Vec<Vec<Split>>> {
        let (total, slots) = (files.iter().map(size).sum::<u64>(), slots as u64);
        let rounds = total.div_ceil(slots * LARGEST_SPLIT).max(1);
        let usual = total.div_ceil(slots * rounds).max(SMALLEST_USUAL_SPLIT);
        let goal = self.maps.map_or(usual, |maps| (total / maps).min(LARGEST_SPLIT));
        let goal = match (self.format, self.largest_split) {
            (Format::Combine, Some(largest)) => largest,
            _ => goal.max(self.smallest_split),
        };
        // Hadoop numbers its mappers, and so their parts, from the largest split down. Keeping each
        // file in order agrees with that for whole files, and does not depend on the workers.
        let (mut files, mut splits) = (Vec::from_iter(files), Vec::new());
        if self.format != Format::Combine {
            files.sort_by_key(|file| std::cmp::Reverse(size(file)));
        }
        for file in files {
            let starts = match self.format {
                Format::NLine(_) if file.is_region() => {
                    return usage("NLineInputFormat reads files, and not a table");
                }
                Format::NLine(lines) => self.every(lines, file)?,
                _ if is_compressed(file) || !self.may_start_anywhere() => vec![0],
                // Like Hadoop, which lets the last split be a tenth too long.
                _ => (0..size(file).saturating_sub(goal / 10).max(1))
                    .step_by(goal as usize)
                    .collect(),
            };
            let ends = starts.iter().skip(1).copied().chain([size(file)]);
            splits.extend(starts.iter().zip(ends).map(|(&start, end)| Split::of(file, start..end)));
        }
        let mut filled = 0;
        let tasks = splits.chunk_by(|last, _| {
            filled += last.size();
            let has_room = self.format == Format::Combine && !last.is_region() && filled < goal;
            filled = if has_room { filled } else { 0 };
            has_room
        });
        Ok(tasks.map(Vec::from).collect())
    }

    /// In the middle of `\n\n\n`, nothing shows which two are the delimiter `\n\n`.
    fn may_start_anywhere(&self) -> bool {
        let delimiter = self.delimiter.as_deref().unwrap_or_default();
        !(1..delimiter.len()).any(|length| delimiter.ends_with(&delimiter[..length]))
    }

    /// Where the first record starts, and each that is a multiple of `count` after it.
    fn every(&self, count: u64, file: &InputFile) -> Result<Vec<u64>> {
        if is_compressed(file) || !self.may_start_anywhere() {
            return usage(format!(
                "NLineInputFormat cannot split {}: it is compressed, or the record delimiter can \
                 overlap itself",
                file.name
            ));
        }
        let (whole, mut starts, mut seen) = (Split::of(file, 0..size(file)), Vec::new(), 0);
        self.read(&whole, LIMITS, &mut |_, _| Ok(()), |block| {
            for (offset, _) in block.records() {
                starts.extend((seen % count == 0).then_some(offset));
                seen += 1;
            }
            Ok(true)
        })?;
        Ok(starts)
    }
}
