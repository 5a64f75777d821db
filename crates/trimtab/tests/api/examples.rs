//! The programs in `examples/`, run as a user runs them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

use trimtab::{BString, ExecutorKind, stable_hash};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    wordcount_agrees_with_a_naive_count,
    wordcount_prints_a_sample_without_an_output,
    sessions_agrees_with_a_naive_scan,
    sessions_names_the_line_of_a_bad_timestamp,
    table_sum_adds_up_all_partitions,
];

/// Cargo does not build examples for a single test, so what lies in `target` may be stale.
/// Later checks run the same files, so they need the whole workspace's features.
static PROGRAMS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch these, and would run again.
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_")
            || name.starts_with("CARGO_MANIFEST_")
            || name == "OUT_DIR"
        {
            cargo.env_remove(name);
        }
    }
    let built = cargo
        .args(["build", "--workspace", "--examples", "--message-format=json-render-diagnostics"])
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = String::from_utf8(built.stdout).unwrap();
    let paths = messages.split(r#""executable":""#).skip(1);
    paths.map(|rest| rest.split_once('"').unwrap().0.into()).collect()
});

fn run(name: &str, sandbox: &Sandbox, executor: ExecutorKind, flags: [&str; 2]) -> Output {
    let program = PROGRAMS.iter().find(|path| path.ends_with(name)).expect("cargo built it");
    Command::new(program)
        .args(["in", "out", "--scratch", "scratch", "--overwrite", "--no-sync"])
        .args(["--executor", &format!("{executor:?}").to_lowercase()])
        .args(["--workers", flags[0], "--memory", flags[1]])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap()
}

fn assert_writes(name: &str, executor: ExecutorKind, input: String, expected: Vec<BString>) {
    let sandbox = Sandbox::new([input]);
    let [roomy, tight] = [["1", "64M"], ["3", "192K"]].map(|flags| {
        let output = run(name, &sandbox, executor, flags);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        sandbox.lines()
    });
    assert_same(&tight, &roomy, name);
    assert_same(&sorted(roomy), &sorted(expected), name);
}

fn random(index: u64) -> u64 {
    stable_hash(&index.to_le_bytes())
}

fn wordcount_agrees_with_a_naive_count(executor: ExecutorKind) {
    let word = |hash: u64| {
        let gap = [" ", " ", "  ", "\t", "\n", " \n\n", "\r\n"][(hash >> 32) as usize % 7];
        let stem = ["w", "é", "a-word-of-many-letters"][(hash >> 48) as usize % 3];
        format!("{stem}{}{gap}", (hash % 5000) >> (hash >> 61))
    };
    let text: String = (0..60_000).map(random).map(word).collect();
    let mut counts = BTreeMap::<&str, u64>::new();
    text.split_ascii_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let expected = counts.iter().map(|(word, count)| format!("{word}\t{count}").into()).collect();
    assert_writes("wordcount", executor, text, expected);
}

fn wordcount_prints_a_sample_without_an_output(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["a a\na\nb\n"]);
    let program = PROGRAMS.iter().find(|path| path.ends_with("wordcount")).expect("cargo built it");
    let output = Command::new(program)
        .args(["in", "--sample", "2", "--executor", &format!("{executor:?}").to_lowercase()])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"a\t3\n", "{}", String::from_utf8_lossy(&output.stderr));
}

fn sessions_agrees_with_a_naive_scan(executor: ExecutorKind) {
    let event = |hash: u64| ((hash % 300) >> (hash >> 62), (hash >> 16) as i64 % 200_000 - 50_000);
    // A pause of exactly half an hour ends no session.
    let on_the_edge = [(999, 3601), (999, 0), (999, 1800)];
    let (mut text, mut users) = (String::from("\n"), BTreeMap::<u64, Vec<i64>>::new());
    for (user, time) in (0..30_000).map(random).map(event).chain(on_the_edge) {
        text += &format!("user{user}\t{time}\t/page\n");
        users.entry(user).or_default().push(time);
    }
    let describe = |(user, times)| {
        let times: Vec<i64> = sorted(times);
        let sessions = times.chunk_by(|earlier, later| later - earlier <= 1800);
        let lengths: Vec<i64> = sessions.map(|times| times[times.len() - 1] - times[0]).collect();
        format!("user{user}\t{}\t{}", lengths.len(), lengths.iter().max().unwrap()).into()
    };
    assert_writes("sessions", executor, text, users.into_iter().map(describe).collect());
}

fn sessions_names_the_line_of_a_bad_timestamp(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["ann\t1\nbob\tnoon\n"]);
    let output = run("sessions", &sandbox, executor, ["2", "64M"]);
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(message.contains("0.txt, line 2") && message.contains("noon"), "{message}");
    sandbox.assert_no_trace();
}

fn table_sum_adds_up_all_partitions(executor: ExecutorKind) {
    let program = PROGRAMS.iter().find(|path| path.ends_with("table_sum")).expect("cargo built it");
    let flags = (executor == ExecutorKind::Processes).then_some("--executor=processes");
    let output = Command::new(program).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.stdout, format!("{}\n", (1..=1000).sum::<u32>()).as_bytes());
}
