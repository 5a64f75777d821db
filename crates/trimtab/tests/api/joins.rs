//! Joins against nested loops.

use std::time::Duration;

use trimtab::{BString, ExecutorKind, Grouped, Job, Jobs, fields, parse};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    every_kind_of_join_agrees_with_nested_loops,
    a_key_that_is_hot_on_either_side_or_both_is_shared,
];

fn side(job: &Job, file: &str) -> Grouped<u64, u64> {
    job.read_lines([path(job, file)]).group_pairs(|line, pairs| {
        let [key, value] = fields(line)?;
        pairs.emit(parse::<u64>(key)?, parse(value)?);
        Ok(())
    })
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("join", |job| {
        // An earlier step on the right, so that the two sides have different numbers of stages.
        let right = side(job, "in/1.txt").reduce_concat(|key, values, out| {
            values.for_each(|value| out.emit((*key, value)));
            Ok(())
        });
        let right = right.group_pairs(|&(key, value), pairs| {
            pairs.emit(key, value);
            Ok(())
        });
        let left = side(job, "in/0.txt").sorted();
        let rows = match &argument(job, 0)[..] {
            "inner" => left.join(right).map(|&(key, left, right)| (key, Some(left), Some(right))),
            "left" => left.left_join(right).map(|&(key, left, right)| (key, Some(left), right)),
            "anti" => left.anti_join(right).map(|&(key, left)| (key, Some(left), None)),
            _ => left.outer_join(right),
        };
        let pause_every: u64 = argument(job, 1).parse()?;
        let rows = rows.filter(move |(_, left, right)| {
            if (left.unwrap_or(1) * 31 + right.unwrap_or(1)).is_multiple_of(pause_every) {
                std::thread::sleep(Duration::from_millis(2));
            }
            true
        });
        Ok(rows.write_tsv(path(job, "out")))
    })
}

/// `sizes` has each key's number of values on the left and on the right.
fn check(
    executor: ExecutorKind,
    sizes: &[[u64; 2]],
    kind: &str,
    workers: usize,
    memory: usize,
    pause_every: u64,
) -> trimtab::Summary {
    let side = |side: usize| {
        let mut rows: Vec<_> = (0..)
            .zip(sizes)
            .flat_map(|(key, size)| (0..size[side]).map(move |value| (value, key)))
            .collect();
        rows.sort();
        rows.iter().map(|(value, key): &(u64, u64)| format!("{key}\t{value}\n")).collect::<String>()
    };
    let sandbox = Sandbox::new([side(0), side(1)]);
    let engine = sandbox.engine(executor, workers, memory);
    let summary = sandbox.run_on(&engine, &format!("join {kind} {pause_every}")).unwrap();

    let mut expected: Vec<BString> = Vec::new();
    for (key, &[left, right]) in sizes.iter().enumerate() {
        let values = |count: u64| {
            (0..count).map(|value| value.to_string()).chain((count == 0).then(String::new))
        };
        let is_wanted = match (left, right) {
            (0, 0) => false,
            (0, _) => kind == "outer",
            (_, 0) => kind != "inner",
            _ => kind != "anti",
        };
        for left in values(left).filter(|_| is_wanted) {
            expected.extend(values(right).map(|right| format!("{key}\t{left}\t{right}").into()));
        }
    }
    assert_same(&sandbox.lines(), &expected, &format!("{kind} on {workers} workers"));
    summary
}

fn every_kind_of_join_agrees_with_nested_loops(executor: ExecutorKind) {
    let mut sizes: Vec<[u64; 2]> = (0..300).map(|key| [key % 4, key % 5]).collect();
    sizes.extend([[3000, 2], [0, 3000], [150, 200], [2500, 0], [3, 4000], [1, 1]]);
    for (kind, workers) in [("inner", 129), ("left", 3), ("outer", 7), ("anti", 2)] {
        check(executor, &sizes, kind, workers.min(12), 12 * 32 * KIB, 9973);
        check(
            executor,
            &sizes,
            kind,
            if executor == ExecutorKind::Threads { workers } else { 4 },
            256 * MIB,
            9973,
        );
        check(executor, &[], kind, 2, MIB, 9973);
    }
}

fn a_key_that_is_hot_on_either_side_or_both_is_shared(executor: ExecutorKind) {
    for hot in [[6000, 1], [1, 6000], [70, 90]] {
        let summary = check(executor, &[[2, 2], hot, [1, 3]], "inner", 4, 64 * MIB, 17);
        assert!(summary.parts >= 4, "{hot:?}: {summary:?}");
    }
}
