//! Each kind of job against a naive version of it, on random input and under several settings.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroU32;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use trimtab::bstr::{ByteSlice, join};
use trimtab::{BStr, BString, Dataset, ExecutorKind, Grouped, Hooks, Job, Jobs, fields, parse};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    reduce_sees_each_keys_values_in_input_order,
    a_reducer_may_leave_values_unread,
    combine_need_not_be_commutative,
    order_by_sorts_values_and_keeps_ties,
    combine_follows_a_declared_order,
    sorted_puts_keys_in_order_across_parts,
    sort_by_is_a_stable_sort,
    a_sort_key_may_lose_what_the_record_keeps,
    a_grouping_prefix_groups_and_the_rest_orders,
    a_partition_function_chooses_the_part,
    three_shuffles_follow_each_other,
    buffers_of_megabytes_give_the_same_records,
];

const PARTITIONS: u32 = 129;

/// A line of the input. The tag is unique, so that any change of order shows.
#[derive(Clone, Debug)]
struct Row {
    key: BString,
    number: i64,
    tag: BString,
}

impl Row {
    fn line(&self) -> BString {
        tsv(&[&self.key, self.number.to_string().as_bytes(), &self.tag])
    }
}

fn tsv(fields: &[&[u8]]) -> BString {
    join("\t", fields).into()
}

fn key_of(line: &BStr) -> &BStr {
    fields::<1>(line).unwrap()[0]
}

fn number_of(line: &BStr) -> i64 {
    parse(fields::<2>(line).unwrap()[1]).unwrap()
}

fn lowercase_key() -> Hooks<BStr> {
    Hooks::sort_key(|line: &BStr, key| key.extend(key_of(line).to_ascii_lowercase()))
}

fn partition_of(number: i64) -> u32 {
    number.rem_euclid(PARTITIONS.into()) as u32
}

fn by_key(job: &Job) -> Grouped<BString, (i64, BString)> {
    input(job).group_pairs(|line, pairs| {
        let [key, number, tag] = fields(line)?;
        pairs.emit(key, (parse(number)?, tag.to_owned()));
        Ok(())
    })
}

/// Each key with the tags of its values.
fn list_tags<V: trimtab::Value>(
    groups: Grouped<BString, V>,
    tag: fn(V) -> BString,
) -> Dataset<(BString, BString)> {
    groups.reduce(move |key, values, out| {
        out.emit((key.clone(), values.flat_map(|value| Vec::from(tag(value))).collect()));
        Ok(())
    })
}

fn tag_of(line: BString) -> BString {
    fields::<3>(line.as_bstr()).unwrap()[2].to_owned()
}

fn append_tags(groups: Grouped<BString, (i64, BString)>) -> Dataset<(BString, BString)> {
    let combined = groups.combine(|all, more| all.1.extend_from_slice(&more.1));
    combined.map(|(key, (_, tags))| (key.clone(), tags.clone()))
}

pub fn jobs(jobs: Jobs) -> Jobs {
    type Listing = fn(&Job) -> Dataset<(BString, BString)>;
    let listings: [(&str, Listing); 9] = [
        ("reduce", |job| list_tags(by_key(job), |value| value.1)),
        ("first", |job| {
            by_key(job).reduce(|key, values, out| {
                out.emit((key.clone(), values.next().ok_or("a group is empty")?.1));
                Ok(())
            })
        }),
        ("combine", |job| append_tags(by_key(job))),
        ("order-by", |job| list_tags(by_key(job).order_by(|v| Reverse(v.0)), |value| value.1)),
        ("ordered-combine", |job| append_tags(by_key(job).order_by(|value| value.0))),
        ("sorted", |job| append_tags(by_key(job).sorted())),
        ("sort-key", |job| list_tags(input(job).shuffle(lowercase_key()), tag_of)),
        ("grouping", |job| {
            let hooks = lowercase_key().grouping_prefix(|_| 2);
            list_tags(input(job).shuffle(hooks), tag_of)
        }),
        ("partition", |job| {
            let count = NonZeroU32::new(PARTITIONS).unwrap();
            let hooks = lowercase_key().partition(count, |line| partition_of(number_of(line)));
            list_tags(input(job).shuffle(hooks), tag_of)
        }),
    ];
    let jobs = listings.into_iter().fold(jobs, |jobs, (name, listing)| {
        jobs.with(name, move |job| Ok(listing(job).write_tsv(path(job, "out"))))
    });
    jobs.with("sort-by", |job| {
        let key = |line: &BStr| (Reverse(key_of(line).to_owned()), number_of(line));
        Ok(input(job).sort_by(key).write_lines(path(job, "out")))
    })
    .with("three-shuffles", |job| {
        let ranked = by_key(job).sorted().reduce(|_, values, out| {
            values.zip(0u64..).for_each(|((number, tag), rank)| out.emit((number, rank, tag)));
            Ok(())
        });
        let last_of_each = ranked.group_by(|row| (row.0, row.1)).combine(|last, next| *last = next);
        let tags = last_of_each.map(|(_, (_, _, tag))| tag.clone());
        Ok(tags.sort_by(BString::clone).collect())
    })
}

/// Keys that are empty, not UTF-8, prefixes of each other, or alike for longer than a sort window.
fn keys() -> impl Strategy<Value = BString> {
    let shared = prop::sample::select(&[0, 0, 0, 6, 14, 300][..]);
    let rest = prop::collection::vec(prop::sample::select(&b"\0\x01aAb\xff"[..]), 0..5);
    (shared, rest).prop_map(|(shared, rest)| [vec![b'p'; shared], rest].concat().into())
}

/// Always more than the least budget holds. A few rows are larger than its blocks.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    let numbers = prop_oneof![4 => -3..4i64, 1 => any::<i64>()];
    let padding = prop_oneof![300 => 0..30usize, 10 => 230..280usize, 1 => 3000..3500usize];
    let picks = prop::collection::vec((any::<usize>(), numbers, padding), 1500..3000);
    let key_count = prop_oneof![1..4usize, 4..2000usize];
    let keys = key_count.prop_flat_map(|count| prop::collection::vec(keys(), count));
    (keys, picks).prop_map(|(keys, picks)| {
        let row = |(index, (pick, number, padding)): (usize, (usize, i64, usize))| {
            let tag = format!("{index}{};", "-".repeat(padding)).into();
            Row { key: keys[pick % keys.len()].clone(), number, tag }
        };
        picks.into_iter().enumerate().map(row).collect()
    })
}

/// Whether the job promises the naive order, or only some order that never changes.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Naive,
    Hashed,
}

type Naive = fn(Vec<Row>) -> Vec<BString>;

fn sandbox_of(rows: &[Row], files: usize) -> Sandbox {
    let text = |rows: &[Row]| join("\n", rows.iter().map(Row::line));
    Sandbox::new(rows.chunks(rows.len().div_ceil(files)).map(text))
}

/// The records in part order, and the bytes spilled.
fn run(sandbox: &Sandbox, job: &str, setting: (ExecutorKind, usize, usize)) -> (Vec<BString>, u64) {
    let mut resources = sandbox.resources(setting.0, setting.1, setting.2);
    // On this machine, even if the suite runs on a cluster.
    resources.local_nodes.extend((setting.0 == ExecutorKind::Threads).then(|| "local".into()));
    let engine = trimtab::Engine::start(crate::jobs(), &resources).unwrap();
    let summary = sandbox.run_on(&engine, job).unwrap_or_else(|e| panic!("{setting:?}: {e}"));
    let records = match summary.output {
        Some(_) => sandbox.lines(),
        None => summary.records().unwrap(),
    };
    (records, summary.spilled_bytes)
}

/// Checks a run that stays in memory against `expected`, and returns its records.
fn reference(sandbox: &Sandbox, job: &str, order: Order, expected: Vec<BString>) -> Vec<BString> {
    let (records, spilled) = run(sandbox, job, (ExecutorKind::Threads, 1, 512 * MIB));
    assert_eq!(spilled, 0);
    match order {
        Order::Naive => assert_same(&records, &expected, job),
        Order::Hashed => assert_same(&sorted(records.clone()), &sorted(expected), job),
    }
    records
}

fn check(executor: ExecutorKind, job: &str, order: Order, naive: Naive) {
    let mut runner = TestRunner::new(ProptestConfig {
        // Each engine takes seconds to start there.
        cases: if crate::is_on_ray() { 1 } else { 5 },
        rng_seed: RngSeed::Fixed(trimtab::stable_hash(job.as_bytes())),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    });
    let cases = (rows(), 1..5usize, 2..6usize, 32..200usize);
    let result = runner.run(&cases, |(rows, files, workers, kib_each)| {
        let sandbox = sandbox_of(&rows, files);
        let expected = reference(&sandbox, job, order, naive(rows));
        let settings = [(1, 32 * KIB), (workers, workers * kib_each * KIB), (2, 64 * MIB)];
        let [tight, _, roomy] = settings.map(|(workers, memory)| {
            let setting = (executor, workers, memory);
            let (records, spilled) = run(&sandbox, job, setting);
            assert_same(&records, &expected, &format!("{job} with {setting:?}"));
            spilled
        });
        // Worker processes write all map output to files, so any spill at all would prove little.
        assert!(tight > roomy, "the least budget spilled {tight} bytes, a large one {roomy}");
        Ok(())
    });
    // The seed brings the input back, which is too long to show.
    if let Err(error) = result {
        panic!("{:.2000}", error.to_string());
    }
}

/// For each group in order: its name, and the tags of its rows.
fn naive_groups<G: Ord>(
    rows: Vec<Row>,
    group: impl Fn(&Row) -> G,
    name: impl Fn(&G) -> &[u8],
) -> Vec<BString> {
    let mut groups = BTreeMap::<G, Vec<u8>>::new();
    for row in rows {
        groups.entry(group(&row)).or_default().extend_from_slice(&row.tag);
    }
    groups.iter().map(|(group, tags)| tsv(&[name(group), tags])).collect()
}

fn naive_tags(rows: Vec<Row>) -> Vec<BString> {
    naive_groups(rows, |row| row.key.clone(), |key| key)
}

fn naive_descending(mut rows: Vec<Row>) -> Vec<BString> {
    rows.sort_by_key(|row| Reverse(row.number));
    naive_tags(rows)
}

fn naive_sort(mut rows: Vec<Row>) -> Vec<BString> {
    rows.sort_by(|a, b| b.key.cmp(&a.key).then(a.number.cmp(&b.number)));
    rows.iter().map(Row::line).collect()
}

fn reduce_sees_each_keys_values_in_input_order(executor: ExecutorKind) {
    check(executor, "reduce", Order::Hashed, naive_tags);
}

fn a_reducer_may_leave_values_unread(executor: ExecutorKind) {
    check(executor, "first", Order::Hashed, |mut rows| {
        rows.sort_by(|a, b| a.key.cmp(&b.key));
        rows.dedup_by(|a, b| a.key == b.key);
        naive_tags(rows)
    });
}

fn combine_need_not_be_commutative(executor: ExecutorKind) {
    check(executor, "combine", Order::Hashed, naive_tags);
}

fn order_by_sorts_values_and_keeps_ties(executor: ExecutorKind) {
    check(executor, "order-by", Order::Hashed, naive_descending);
}

fn combine_follows_a_declared_order(executor: ExecutorKind) {
    check(executor, "ordered-combine", Order::Hashed, |mut rows| {
        rows.sort_by_key(|row| row.number);
        naive_tags(rows)
    });
}

fn sorted_puts_keys_in_order_across_parts(executor: ExecutorKind) {
    check(executor, "sorted", Order::Naive, naive_tags);
}

fn sort_by_is_a_stable_sort(executor: ExecutorKind) {
    check(executor, "sort-by", Order::Naive, naive_sort);
}

fn a_sort_key_may_lose_what_the_record_keeps(executor: ExecutorKind) {
    check(executor, "sort-key", Order::Naive, |rows| {
        naive_groups(rows, |row| row.key.to_ascii_lowercase(), |key| key)
    });
}

fn a_grouping_prefix_groups_and_the_rest_orders(executor: ExecutorKind) {
    check(executor, "grouping", Order::Naive, |mut rows| {
        rows.sort_by_key(|row| row.key.to_ascii_lowercase());
        naive_groups(rows, |row| row.key[..row.key.len().min(2)].to_ascii_lowercase(), |key| key)
    });
}

fn a_partition_function_chooses_the_part(executor: ExecutorKind) {
    check(executor, "partition", Order::Naive, |rows| {
        let group = |row: &Row| (partition_of(row.number), row.key.to_ascii_lowercase());
        naive_groups(rows, group, |(_, key)| key)
    });
    let sandbox = Sandbox::new(["a\t128\tlast\nb\t2\tthird\n"]);
    sandbox.run(executor, "partition").unwrap();
    let mut expected = vec![vec![]; PARTITIONS as usize];
    (expected[2], expected[128]) = (vec!["b\tthird"], vec!["a\tlast"]);
    assert_eq!(sandbox.parts(), expected);
}

fn three_shuffles_follow_each_other(executor: ExecutorKind) {
    check(executor, "three-shuffles", Order::Naive, |mut rows| {
        rows.sort_by(|a, b| a.key.cmp(&b.key));
        let groups = rows.chunk_by(|a, b| a.key == b.key);
        let ranked = groups.flat_map(|group| group.iter().enumerate());
        let last: BTreeMap<_, _> =
            ranked.map(|(rank, row)| ((row.number, rank), row.tag.clone())).collect();
        sorted(last.into_values().collect())
    });
}

/// Only buffers this large deal their records to buckets, and only such inputs have many ranges.
fn buffers_of_megabytes_give_the_same_records(executor: ExecutorKind) {
    let row = |index: u64| {
        let hash = trimtab::stable_hash(&index.to_le_bytes());
        let key = format!("shared/{}", (hash % 20_000) >> (hash >> 61)).into();
        Row { key, number: (hash >> 32) as i64 % 5 - 2, tag: format!("{index:>60};").into() }
    };
    let rows: Vec<Row> = (0..150_000).map(row).collect();
    let sandbox = sandbox_of(&rows, 1);
    let jobs: [(&str, Order, Naive); 3] = [
        ("combine", Order::Hashed, naive_tags),
        ("order-by", Order::Hashed, naive_descending),
        ("sort-by", Order::Naive, naive_sort),
    ];
    for (job, order, naive) in jobs {
        let expected = reference(&sandbox, job, order, naive(rows.clone()));
        let (records, spilled) = run(&sandbox, job, (executor, 2, 28 * MIB));
        assert_same(&records, &expected, job);
        assert!(spilled > 0, "{job} did not spill");
    }
}
