//! Inputs that have broken other engines. The mapper makes the data from a line for each batch.

use trimtab::{BString, ExecutorKind, Jobs, fields, parse, stable_hash};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    one_key_has_values_of_four_times_the_memory,
    one_value_is_larger_than_the_sort_buffer,
    one_shuffle_range_is_above_two_gigabytes,
];

/// How many values a key has, their bytes, and a checksum that depends on their order.
type Digest = (u64, u64, u64);

/// A key, and that many values of that size.
type Batch = (u8, u64, usize);

/// Its period is prime, so that a block in the wrong place shows.
fn payload(size: usize) -> BString {
    let mut bytes = Vec::from_iter(0..251).repeat(size.div_ceil(251));
    bytes.truncate(size);
    bytes.into()
}

fn fold((count, bytes, checksum): Digest, serial: u64, size: usize, hash: u64) -> Digest {
    (count + 1, bytes + size as u64, (checksum ^ serial ^ hash).wrapping_mul(0x100_0000_01b3))
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("digest", |job| {
        let grouped = input(job).group_pairs(|line, pairs| {
            let [key, first, count, size] = fields(line)?;
            let (key, first, size) = (parse::<u8>(key)?, parse::<u64>(first)?, parse(size)?);
            let payload = payload(size);
            for serial in first..first + parse::<u64>(count)? {
                pairs.emit(key, (serial, payload.clone()));
            }
            Ok(())
        });
        let digests = grouped.sorted().reduce(|&key, values, out| {
            let add = |digest, (serial, bytes): (u64, BString)| {
                fold(digest, serial, bytes.len(), stable_hash(&bytes))
            };
            out.emit((key, values.fold(Digest::default(), add)));
            Ok(())
        });
        Ok(digests.collect())
    })
}

/// Runs the batches, each from its own file, and returns the bytes of the largest key.
fn assert_intact(executor: ExecutorKind, memory: usize, batches: &[Batch]) -> u64 {
    let mut expected = std::collections::BTreeMap::<u8, Digest>::new();
    let (mut files, mut first) = (Vec::new(), 0);
    for &(key, count, size) in batches {
        files.push(format!("{key}\t{first}\t{count}\t{size}\n"));
        let (digest, hash) = (expected.entry(key).or_default(), stable_hash(&payload(size)));
        *digest = (first..first + count).fold(*digest, |sum, at| fold(sum, at, size, hash));
        first += count;
    }
    let sandbox = Sandbox::new(files);
    let summary = sandbox.run_on(&sandbox.engine(executor, 2, memory), "digest").unwrap();
    assert_eq!(summary.records::<(u8, Digest)>().unwrap(), Vec::from_iter(expected.clone()));
    assert!(summary.spilled_bytes > 0);
    expected.values().map(|digest| digest.1).max().unwrap()
}

fn one_key_has_values_of_four_times_the_memory(executor: ExecutorKind) {
    let batches = [(1, 200_000, 100), (0, 10, 100), (2, 10, 100), (1, 200_000, 90)];
    assert!(assert_intact(executor, 8 * MIB, &batches) > 4 * 8 * MIB as u64);
}

fn one_value_is_larger_than_the_sort_buffer(executor: ExecutorKind) {
    // Each of two workers sorts in less than a sixth of the memory.
    let batches = [(1, 1000, 10), (1, 1, 60 * MIB), (1, 1000, 10), (0, 5, 10), (2, 5, 10)];
    assert!(assert_intact(executor, 256 * MIB, &batches) > 60 * MIB as u64);
}

fn one_shuffle_range_is_above_two_gigabytes(executor: ExecutorKind) {
    // One key, so that no choice of cuts can make the range smaller.
    let batches = [(1, 18_000, 60 * KIB), (0, 5, 10), (2, 5, 10), (1, 18_000, 60 * KIB)];
    assert!(assert_intact(executor, 256 * MIB, &batches) > 1 << 31);
}
