//! Each command against a naive reference, and against itself under other settings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proptest::prelude::*;

use crate::support::{EXECUTORS, Sandbox};

/// Keys may be empty, begin with one another, and hold NUL or invalid UTF-8.
const KEY_BYTES: &[u8] = b"ab \0\x01\xff";

/// Awk need not cope with NUL, so jobs that use it have the mapper replace all odd bytes.
const READABLE: &str = r#"tr " \000\001\377" cdef"#;
const SUM: &str = r#"
    BEGIN { FS = OFS = "\t" }
    NR > 1 && $1 "" != key { print key, sum; sum = 0 }
    { key = $1 ""; sum += $2 }
    END { if (NR) print key, sum }"#;

#[derive(Clone)]
struct Row {
    key: Vec<u8>,
    number: i64,
    /// Ends with the row's position, which shows how ties were broken.
    line: Vec<u8>,
}

/// Rows are made from a seed, so that a failure prints a few numbers and not a megabyte.
#[derive(Clone, Debug)]
struct Input {
    seed: u64,
    rows: usize,
    longest_key: u64,
    files: usize,
}

fn inputs() -> impl Strategy<Value = Input> {
    let rows = prop_oneof![1 => 0..20usize, 4 => 5000..15_000usize];
    (any::<u64>(), rows, 0..12u64, 1..4usize).prop_map(|(seed, rows, longest_key, files)| Input {
        seed,
        rows,
        longest_key,
        files,
    })
}

impl Input {
    fn write(&self) -> (Sandbox, Vec<Row>) {
        let mut state = self.seed;
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % limit
        };
        let row = |position| {
            let length = below(self.longest_key + 1);
            let key: Vec<u8> =
                (0..length).map(|_| KEY_BYTES[below(KEY_BYTES.len() as u64) as usize]).collect();
            let number = below(300) as i64 - 150;
            let padding = if below(500) == 0 { below(3000) } else { below(20) } as usize;
            let rest = format!("\t{number}\t{}{position}", "x".repeat(padding));
            Row { line: [&key, rest.as_bytes()].concat(), key, number }
        };
        let rows: Vec<Row> = (0..self.rows).map(row).collect();
        let sandbox = Sandbox::new();
        for file in 0..self.files {
            let share = &rows[rows.len() * file / self.files..rows.len() * (file + 1) / self.files];
            sandbox.write(&format!("in/{file}"), text(share));
        }
        sandbox.write("sum", SUM);
        (sandbox, rows)
    }
}

/// One worker with ample memory, then both executors with a budget that spills. At 32K for each
/// worker there are more runs than one pass can merge.
fn settings() -> impl Strategy<Value = Vec<String>> {
    let tight = |executor: &'static str| {
        (1..6usize, prop::sample::select(&[32, 32, 48, 200][..])).prop_map(
            move |(workers, each)| {
                format!("{executor} --workers {workers} --memory {}K", workers * each)
            },
        )
    };
    EXECUTORS.map(tight).prop_map(|[threads, processes]| {
        vec!["--workers 1 --memory 64M".into(), threads, processes]
    })
}

fn text(rows: &[Row]) -> Vec<u8> {
    rows.iter().flat_map(|row| row.line.iter().chain(b"\n")).copied().collect()
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

fn key_of(line: &[u8]) -> &[u8] {
    line.split(|&byte| byte == b'\t').next().unwrap()
}

/// A job's records in part order, which must be the same under all settings.
fn output(sandbox: &Sandbox, job: &str, settings: &[String]) -> Vec<u8> {
    let run = |setting: &String| {
        sandbox.succeeds(&format!("trimtab {job} in -o out --overwrite --no-sync {setting}"));
        sandbox.records("out")
    };
    let first = run(&settings[0]);
    for setting in &settings[1..] {
        assert!(run(setting) == first, "`{job}` gives other records with {setting}");
    }
    first
}

/// Whether `output` has exactly one line for each key, with the sum of its amounts.
fn has_sums(output: &[u8], amounts: impl Iterator<Item = (Vec<u8>, i64)>) -> bool {
    let mut sums = BTreeMap::<Vec<u8>, i64>::new();
    amounts.for_each(|(key, amount)| *sums.entry(key).or_default() += amount);
    let line = |(key, sum): (Vec<u8>, i64)| [key, format!("\t{sum}\n").into()].concat();
    let (mut expected, mut found): (Vec<_>, _) =
        (sums.into_iter().map(line).collect(), lines(output));
    expected.sort();
    found.sort();
    found == expected
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        max_shrink_iters: 10,
        ..Default::default()
    })]

    #[test]
    fn counts_of_words_agree_with_a_map(input in inputs(), settings in settings()) {
        let (sandbox, rows) = input.write();
        let words = rows.iter().flat_map(|row| row.line.split(u8::is_ascii_whitespace));
        let ones = words.filter(|word| !word.is_empty()).map(|word| (word.to_vec(), 1));
        prop_assert!(has_sums(&output(&sandbox, "count --words", &settings), ones));
    }

    #[test]
    fn counts_by_columns_agree_with_a_map(input in inputs(), settings in settings()) {
        let (sandbox, rows) = input.write();
        let one = |row: &Row| ([format!("{}\t", row.number).as_bytes(), &row.key].concat(), 1);
        let found = output(&sandbox, "count --key 2,1", &settings);
        prop_assert!(has_sums(&found, rows.iter().map(one)));
    }

    #[test]
    fn sorting_lines_agrees_with_sorting_their_bytes(input in inputs(), settings in settings()) {
        let (sandbox, mut rows) = input.write();
        rows.sort_by(|one, other| one.line.cmp(&other.line));
        prop_assert!(output(&sandbox, "sort", &settings) == text(&rows));
    }

    #[test]
    fn sorting_by_columns_agrees_with_a_stable_sort(input in inputs(), settings in settings()) {
        let (sandbox, mut rows) = input.write();
        rows.sort_by_key(|row| (Reverse(row.key.clone()), row.number));
        prop_assert!(output(&sandbox, "sort --key 1:desc,2:int", &settings) == text(&rows));
    }

    #[test]
    fn reducers_get_whole_keys_in_input_order(input in inputs(), settings in settings()) {
        let (sandbox, mut rows) = input.write();
        let found = output(&sandbox, "run --map cat --reduce cat", &settings);
        let found = lines(&found);
        let mut groups: Vec<_> = found.chunk_by(|a, b| key_of(a) == key_of(b)).collect();
        groups.sort_by_key(|group| key_of(group[0]));
        prop_assert!(groups.windows(2).all(|pair| key_of(pair[0][0]) != key_of(pair[1][0])));
        rows.sort_by(|one, other| one.key.cmp(&other.key));
        prop_assert!(groups.concat().concat() == text(&rows));
    }

    #[test]
    fn sorted_jobs_order_keys_and_then_values(input in inputs(), settings in settings()) {
        let (sandbox, mut rows) = input.write();
        rows.sort_by_key(|row| (row.key.clone(), Reverse(row.number)));
        let job = "run --sorted --order-by 2:int:desc --reduce cat";
        prop_assert!(output(&sandbox, job, &settings) == text(&rows));
    }

    #[test]
    fn sums_are_the_same_with_a_combiner_or_fixed_reducers(
        input in inputs(),
        settings in settings(),
        flags in prop::sample::select(&["", "--reducers 3", "--sorted --reducers 2"][..]),
    ) {
        let (sandbox, rows) = Input { rows: input.rows / 4, ..input }.write();
        let readable = |byte| b"abcdef"[KEY_BYTES.iter().position(|&one| one == byte).unwrap()];
        let amount = |row: &Row| (row.key.iter().copied().map(readable).collect(), row.number);
        let job = format!("run --map '{READABLE}' --reduce 'awk -f sum' {flags}");
        let combining = format!("{job} --combine 'awk -f sum'");
        // Heavy keys are packed by statistics, so a fixed count promises the records in any order.
        let is_ordered = flags != "--reducers 3";
        for settings in settings.chunks(if is_ordered { settings.len() } else { 1 }) {
            let found = output(&sandbox, &combining, settings);
            prop_assert!(has_sums(&found, rows.iter().map(amount)));
            let plain = output(&sandbox, &job, &settings[..1]);
            prop_assert!(has_sums(&plain, rows.iter().map(amount)));
 prop_assert!(!is_ordered || plain == found);
        }
    }
}
