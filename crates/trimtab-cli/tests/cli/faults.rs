//! Failing programs, retries, full disks and records that are too long.

use crate::support::{EXECUTORS, Sandbox, assert_says, numbered};

#[test]
fn a_failing_mapper_is_reported_once_with_its_input_and_the_end_of_its_stderr() {
    let sandbox = Sandbox::with_input("a\nb\n");
    sandbox.write("mapper", "cat; seq 5000 >&2; echo last words >&2; exit 3");
    for executor in EXECUTORS {
        let says =
            ["mapper `bash mapper`", "in, line 1", "status 3", "5000\n  last words", "3 times"];
        sandbox.fails(&format!("trimtab run in -o out --map 'bash mapper' {executor}"), &says);
    }
}

#[test]
fn a_failing_reducer_or_combiner_is_named_and_nothing_is_printed() {
    let sandbox = Sandbox::with_input("good\nbad\n");
    let job = r#"trimtab run in -o - --per-key --reduce 'cat; [ "$TRIMTAB_KEY" = good ]'"#;
    sandbox.fails(job, &["the reducer", "key \"bad\"", "exit status 1"]);
    sandbox.fails("trimtab run in -o - --combine false --reduce cat", &["the combiner `false`"]);
}

#[test]
fn a_task_is_tried_as_often_as_retries_allows() {
    for (retries, tries) in [(0, 1), (3, 4)] {
        let sandbox = Sandbox::with_input("a\n");
        let job = format!("trimtab run in -o out --retries {retries} --map 'echo >>tries; false'");
        sandbox.fails(&job, &["exit status 1"]);
        assert_eq!(sandbox.read("tries").len(), tries);
    }
}

#[test]
fn attempts_that_fail_after_all_their_work_duplicate_neither_output_nor_counters() {
    for executor in EXECUTORS {
        let sandbox = Sandbox::with_input(numbered(30_000));
        let flaky = r#"
            awk -v role=$1 '{ print } END { print "reporter:counter:rows," role "," NR >"/dev/stderr" }'
            ! mkdir failed-$1 2>/dev/null"#;
        sandbox.write("flaky", flaky);
        let finished = sandbox.succeeds(&format!(
            "cat in | trimtab run - -o out --sorted --workers 2 --memory 256K {executor} \
             --map 'bash flaky map' --reduce 'bash flaky reduce'"
        ));
        assert!(sandbox.records("out") == numbered(30_000).as_bytes());
        let counts = ["rows.map: 30000\n", "rows.reduce: 30000\n", "read 30,000", "wrote 30,000"];
        assert_says(&finished.stderr, &counts);
        assert_says(&finished.stderr, &["retried 2 failed attempts"]);
    }
}

#[test]
fn a_worker_process_that_dies_costs_only_a_retry() {
    let sandbox = Sandbox::with_input(numbered(30_000));
    let reducer = "cat; if mkdir once 2>/dev/null; then kill -KILL $PPID; fi";
    let job = format!("trimtab run in -o out --sorted --executor processes --reduce '{reducer}'");
    assert_says(&sandbox.succeeds(&job).stderr, &["retried 1 failed attempt"]);
    assert!(sandbox.records("out") == numbered(30_000).as_bytes());
}

#[test]
fn a_full_disk_fails_the_job_and_spares_the_old_output() {
    let sandbox = Sandbox::with_input(numbered(100_000));
    sandbox.succeeds("echo old | trimtab sort - -o out");
    for executor in EXECUTORS {
        for job in [
            "trimtab run in --map cat",
            "trimtab run in --map cat --compress gzip",
            "trimtab sort in --memory 256K",
            "<in trimtab sort -",
        ] {
            let job = format!("ulimit -f 4; {job} -o out --overwrite --workers 2 {executor}");
            sandbox.fails(&job, &["cannot write", ".trimtab-scratch-", "File too large"]);
            assert_eq!(sandbox.records("out"), b"old\n");
        }
    }
}

#[test]
fn a_full_standard_output_fails_the_job() {
    let says = ["standard output", "No space left on device"];
    Sandbox::with_input("a\n").fails("trimtab sort in -o - >/dev/full", &says);
}

#[test]
fn a_full_standard_error_does_not() {
    assert_eq!(Sandbox::with_input("a\n").prints("trimtab sort in -o - 2>/dev/full"), "a\n");
}

#[test]
fn a_scratch_folder_that_cannot_be_made_is_named() {
    let job = "trimtab sort in -o out --scratch in/scratch";
    Sandbox::with_input("a\n").fails(job, &["in/scratch", "Not a directory"]);
}

#[test]
fn a_line_may_be_a_quarter_of_the_memory_but_no_longer() {
    for executor in EXECUTORS {
        let job = format!("trimtab sort in -o out --memory 1M --workers 2 {executor}");
        let longest = format!("a\n{}\n", "x".repeat(256 << 10));
        let sandbox = Sandbox::with_input(longest.replace("x\n", "xx\n"));
        sandbox.fails(&job, &["in, line 2", "262144 bytes", "a quarter of --memory"]);
        sandbox.write("in", &longest);
        sandbox.succeeds(&job);
        assert!(sandbox.records("out") == longest.as_bytes());
    }
}

#[test]
fn an_endless_line_is_refused_without_waiting_for_its_end() {
    let sandbox = Sandbox::with_input("a\n");
    for (job, culprit) in [
        ("sort - </dev/zero", "standard input, line 1"),
        ("run in --map 'cat /dev/zero'", "the mapper"),
        ("run in --reduce 'cat /dev/zero'", "the reducer"),
    ] {
        // The limit on files keeps a broken check from filling the disk.
        let job = format!("ulimit -f 65536; trimtab {job} -o out --memory 1M --workers 2");
        sandbox.fails(&job, &[culprit, "longer than the limit"]);
    }
}
