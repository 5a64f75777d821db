//! Whatever is cut, stolen or retried, the records and their order stay the same.

use std::time::Duration;

use trimtab::{BString, Dataset, ExecutorKind, Grouped, Job, JobOptions, Jobs, Summary, parse};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    any_cuts_steals_and_retries_give_the_same_records,
    a_tiny_input_with_costly_code_is_shared_out,
];

const ROWS: u64 = 6000;

fn scramble(number: u64, seed: u64) -> u64 {
    trimtab::stable_hash(&(number ^ seed << 32).to_le_bytes())
}

/// Half of the numbers have the key 0.
fn key_of(number: u64) -> u64 {
    scramble(number, 0) % 60 / 30 * (number % 50)
}

/// Makes one stretch of the numbers costly, and fails once each on a few, all chosen by the seed.
fn trouble(job: &Job, step: u64) -> impl Fn(u64) -> trimtab::UserResult + use<> {
    let (seed, folder) = (argument(job, 1).parse::<u64>().unwrap() * 2 + step, path(job, ""));
    move |number| {
        if number / 1500 == seed / 2 % 4 && number % 4 == 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
        let is_unlucky = scramble(number, seed).is_multiple_of(2500);
        if is_unlucky && is_first(&folder.join(format!("failed-{seed}-{number}"))) {
            return Err("bad luck".into());
        }
        Ok(())
    }
}

fn grouped(job: &Job) -> Grouped<u64, u64> {
    let (trouble, mapped) = (trouble(job, 0), job.counter("mapped"));
    let grouped = input(job).group_pairs(move |line, pairs| {
        let number = parse(line)?;
        mapped.add(1);
        pairs.emit(key_of(number), number);
        trouble(number)
    });
    let grouped = grouped.sorted();
    if argument(job, 2) == "ordered" { grouped.order_by(|number| number % 7) } else { grouped }
}

fn pairs_by_contract(job: &Job) -> Dataset<(u64, u64)> {
    let trouble = trouble(job, 1);
    let list = move |values: &mut dyn Iterator<Item = u64>| {
        values.map(|number| trouble(number).map(|()| number)).collect::<Result<Vec<_>, _>>()
    };
    let lists = match &argument(job, 0)[..] {
        "merge" => grouped(job).reduce_merge(move |_, values| list(values), Extend::extend),
        "concat" => grouped(job).reduce_concat(move |key, values, out| {
            list(values).map(|numbers| out.emit((*key, numbers)))
        }),
        _ => grouped(job).reduce(move |key, values, out| {
            let numbers = list(values)?;
            assert_eq!(numbers.len(), (0..ROWS).filter(|number| key_of(*number) == *key).count());
            out.emit((*key, numbers));
            Ok(())
        }),
    };
    lists.flat_map(|(key, numbers), out| {
        numbers.iter().for_each(|number| out.emit((*key, *number)));
        Ok(())
    })
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("troubled", |job| Ok(pairs_by_contract(job).write_tsv(path(job, "out")))).with(
        "costly",
        |job| {
            let pause = |_: &_| {
                std::thread::sleep(Duration::from_millis(10));
                true
            };
            let lines = match &argument(job, 0)[..] {
                "map" => input(job).filter(pause),
                _ => input(job).sort_by(|line| parse::<u64>(line).ok()).filter(pause),
            };
            Ok(lines.write_lines(path(job, "out")))
        },
    )
}

fn any_cuts_steals_and_retries_give_the_same_records(executor: ExecutorKind) {
    let sandbox = Sandbox::new([numbers(0..2000), String::new(), numbers(2000..ROWS)]);
    let mut totals = [0; 3];
    for seed in 0..6 {
        let contract = ["whole", "concat", "merge"][seed % 3];
        let order = ["input", "ordered"][seed % 2];
        let engine = sandbox.engine(executor, 3 + seed, [MIB / 2, 64 * MIB][seed / 3]);
        let options = JobOptions { retries: 20, speculate: seed > 3, ..options() };
        let job = format!("troubled {contract} {seed} {order}");
        let summary: Summary = finish(sandbox.submit(&engine, &job, options).unwrap()).unwrap();

        let mut expected: Vec<u64> = (0..ROWS).collect();
        expected
            .sort_by_key(|number| (key_of(*number), (order == "ordered").then_some(number % 7)));
        let row = |number: &u64| BString::from(format!("{}\t{number}", key_of(*number)));
        assert_same(&sandbox.lines(), &expected.iter().map(row).collect::<Vec<_>>(), &job);
        assert_eq!((summary.counters["mapped"], summary.input_lines), (ROWS as i64, ROWS));
        let counts = [summary.steals, summary.chopped_keys, summary.retries as usize];
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    assert!(totals.iter().all(|&total| total > 0), "steals, chopped keys, retries: {totals:?}");
}

fn a_tiny_input_with_costly_code_is_shared_out(executor: ExecutorKind) {
    let sandbox = Sandbox::new([numbers(0..240)]);
    for step in ["map", "reduce"] {
        let engine = sandbox.engine(executor, 4, 64 * MIB);
        let summary = sandbox.run_on(&engine, &format!("costly {step}")).unwrap();
        assert!(summary.parts >= 4, "{step}: {summary:?}");
        assert!(sandbox.lines().into_iter().eq(numbers(0..240).lines()));
    }
}
