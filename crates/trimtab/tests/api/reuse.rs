//! Datasets and groups that are computed once, and values that are read twice.

use std::collections::BTreeMap;

use trimtab::{Dataset, ExecutorKind, Grouped, Job, Jobs, parse};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    a_shared_dataset_is_computed_once,
    shared_groups_join_themselves_and_take_other_orders,
    persisted_data_serves_later_jobs_and_then_goes,
    values_larger_than_memory_replay,
];

const ROWS: u64 = 20_000;

fn parsed(job: &Job) -> Dataset<u64> {
    let calls = job.counter("parsed");
    input(job).flat_map(move |line, out| {
        calls.add(1);
        out.emit(parse(line)?);
        Ok(())
    })
}

fn by_half(numbers: Dataset<u64>) -> Grouped<u64, u64> {
    numbers.group_by(|number| number / 2)
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("shared records", |job| {
        let numbers = parsed(job).shared();
        let odd = numbers.read().filter(|number| number % 2 == 1);
        Ok(by_half(numbers.read()).join(by_half(odd)).collect())
    })
    .with("shared groups", |job| {
        let groups = by_half(parsed(job)).shared();
        let last = groups.read().order_by(|number| std::cmp::Reverse(*number)).combine(|_, _| ());
        let last = by_half(last.map(|(_, number)| *number));
        let pairs = groups.read().join(groups.read()).group_pairs(|(key, a, b), pairs| {
            pairs.emit(key, a + b);
            Ok(())
        });
        Ok(pairs.sorted().join(last).collect())
    })
    .with("keep groups", |job| Ok(by_half(parsed(job)).persist()))
    .with("keep records", |job| Ok(parsed(job).persist()))
    .with("use both", |job| {
        let groups = job.persisted_groups::<u64, u64>(&job.arguments()[0])?;
        let odd = job.persisted_records::<u64>(&job.arguments()[1])?.filter(|n| n % 2 == 1);
        Ok(groups.join(by_half(odd)).collect())
    })
    .with("use records", |job| Ok(job.persisted_records::<u64>(&job.arguments()[0])?.collect()))
    .with("replay", |job| {
        let groups = parsed(job).group_by(|number| u8::from(number % 100 == 0));
        let sums = groups.reduce(|key, numbers, out| {
            let first = numbers.next();
            let all = numbers.replay()?;
            let (mut sum, mut other) = (0, all.pass()?);
            for number in all.pass()? {
                sum += number? + other.next().unwrap()?;
            }
            out.emit((*key, (first, all.count(), sum)));
            Ok(())
        });
        Ok(sums.collect())
    })
}

fn run(sandbox: &Sandbox, executor: ExecutorKind, job: &str) -> trimtab::Summary {
    let engine = sandbox.engine(executor, 2, 128 * KIB);
    finish(engine.submit(job, [sandbox.path("")], options()).unwrap()).unwrap()
}

fn halves_with_their_odd_number() -> Vec<(u64, u64, u64)> {
    (0..ROWS).map(|number| (number / 2, number, number | 1)).collect()
}

fn a_shared_dataset_is_computed_once(executor: ExecutorKind) {
    let summary = run(&Sandbox::new([numbers(0..ROWS)]), executor, "shared records");
    assert_eq!(summary.counters["parsed"], ROWS as i64);
    assert!(
        sorted(summary.records::<(u64, u64, u64)>().unwrap()) == halves_with_their_odd_number()
    );
}

fn shared_groups_join_themselves_and_take_other_orders(executor: ExecutorKind) {
    let summary = run(&Sandbox::new([numbers(0..ROWS)]), executor, "shared groups");
    assert_eq!(summary.counters["parsed"], ROWS as i64);
    let rows = |key| [0, 1, 1, 2].map(|odd| (key, 4 * key + odd, 2 * key + 1));
    let expected: Vec<_> = (0..ROWS / 2).flat_map(rows).collect();
    assert!(summary.records::<(u64, u64, u64)>().unwrap() == expected);
}

fn persisted_data_serves_later_jobs_and_then_goes(executor: ExecutorKind) {
    let sandbox = Sandbox::new([numbers(0..ROWS)]);
    let engine = sandbox.engine(executor, 2, 64 * MIB);
    let run =
        |job, arguments: &[&std::path::Path]| finish(engine.submit(job, arguments, options())?);
    let [groups, records] = ["keep groups", "keep records"]
        .map(|job| run(job, &[&sandbox.path("")]).unwrap().persisted().unwrap());
    std::fs::remove_file(sandbox.path("in/0.txt")).unwrap();
    for _ in 0..2 {
        let joined = run("use both", &[groups.path(), records.path()]).unwrap();
        assert!(
            sorted(joined.records::<(u64, u64, u64)>().unwrap()) == halves_with_their_odd_number()
        );
    }
    let in_order = run("use records", &[records.path()]).unwrap().records::<u64>().unwrap();
    assert!(in_order.into_iter().eq(0..ROWS));
    assert_fails(run("use records", &[groups.path()]), &["holds (u64, u64), not ((), u64)"]);
    let path = records.path().to_owned();
    drop(records);
    assert_fails(run("use records", &[&path]), &["cannot read the persisted data"]);
}

fn values_larger_than_memory_replay(executor: ExecutorKind) {
    let summary = run(&Sandbox::new([numbers(0..5 * ROWS)]), executor, "replay");
    let mut expected = BTreeMap::new();
    for number in 0..5 * ROWS {
        let sums = expected.entry(u8::from(number % 100 == 0)).or_insert((Some(number), 0, 0));
        *sums = (sums.0, sums.1 + 1, sums.2 + 2 * number);
    }
    let found = summary.records::<(u8, (Option<u64>, u64, u64))>().unwrap();
    assert_eq!(BTreeMap::from_iter(found), expected);
}
