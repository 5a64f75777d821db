//! Mappers, combiners and reducers that are shell commands.

use std::collections::BTreeSet;

use crate::support::{EXECUTORS, Sandbox, assert_says, is_alive, numbered, sorted, wait_until};

const SALES: &str = "tue\t9\nmon\t5\ntue\t30\nmon\t40\ntue\t100\nwed\t1\n";

#[test]
fn a_mapper_alone_keeps_the_input_order() {
    let output = Sandbox::with_input(SALES).prints("trimtab run in -o - --map 'tr a-z A-Z'");
    assert_eq!(output, SALES.to_uppercase());
}

#[test]
fn a_reducer_gets_each_keys_lines_together_and_unchanged() {
    let sandbox = Sandbox::with_input("b\t2\na\nb\t\na\t\t1 \nb\n");
    let output = sandbox.prints("trimtab run in -o - --reduce cat --sorted");
    assert_eq!(output, "a\na\t\t1 \nb\t2\nb\t\nb\n");
}

#[test]
fn per_key_gives_a_top_two_for_each_day() {
    let job = "trimtab run in -o - --order-by 2:int:desc --per-key --sorted --reduce 'head -n 2'";
    let expected = "mon\t40\nmon\t5\ntue\t100\ntue\t30\nwed\t1\n";
    assert_eq!(Sandbox::with_input(SALES).prints(job), expected);
}

#[test]
fn per_key_hands_over_the_key_as_data_and_never_as_code() {
    let sandbox = Sandbox::with_input("1\t$(echo x) '\ta\n2\t\tb\n3\t\tb\n");
    let job = r#"trimtab run in -o - --key 2,3 --per-key --reduce 'echo "$TRIMTAB_KEY=$(wc -l)"'"#;
    assert_eq!(sorted(&sandbox.prints(job)), ["\tb=2", "$(echo x) '\ta=1"]);
}

#[test]
fn a_key_that_no_variable_can_hold_is_refused() {
    let job = "trimtab run in -o out --per-key --reduce cat";
    Sandbox::with_input("a\0b\n").fails(job, &["$TRIMTAB_KEY", "NUL"]);
}

#[test]
fn one_reducer_gives_one_overall_answer() {
    let sandbox = Sandbox::with_input(numbered(50_000));
    let job =
        |reducer| format!("trimtab run in -o - --workers 4 --reducers 1 --reduce '{reducer}'");
    assert_eq!(sandbox.prints(&job("wc -l")), "50000\n");
    assert_eq!(sandbox.prints(&job("head -n 2")), "000000\n000001\n");
}

#[test]
fn exactly_as_many_reducers_start_as_were_asked_for_even_without_keys() {
    for order in ["", "--sorted"] {
        let job = format!("trimtab run in -o - --reducers 7 --reduce 'wc -l' {order}");
        let counts = Sandbox::with_input(SALES).prints(&job);
        let counts: Vec<u32> = counts.lines().map(|count| count.parse().unwrap()).collect();
        assert_eq!((counts.len(), counts.iter().sum()), (7, 6), "{order}");
    }
}

#[test]
fn each_of_129_reducers_has_its_own_keys_in_order_and_no_row_is_lost() {
    let sandbox = Sandbox::with_input(numbered(5000).repeat(2));
    sandbox.succeeds("trimtab run in -o out --reducers 129 --no-sync");
    let parts: Vec<_> = sandbox.parts("out").iter().map(|part| sandbox.read(part)).collect();
    assert_eq!(parts.len(), 129);
    assert!(parts.iter().all(|part| part.lines().is_sorted()));
    let keys = parts.iter().map(|part| part.lines().collect::<BTreeSet<_>>().len());
    assert_eq!(keys.sum::<usize>(), 5000);
    assert!(sorted(&parts.concat()) == sorted(&sandbox.read("in")));
}

#[test]
fn a_combiner_shortens_what_the_reducer_gets() {
    let sandbox = Sandbox::with_input("a\nb\n".repeat(500));
    let output = sandbox.prints("trimtab run in -o - --combine uniq --reduce cat --sorted");
    let mut lines: Vec<_> = output.lines().collect();
    assert!(lines.len() < 100);
    lines.dedup();
    assert_eq!(lines, ["a", "b"]);
}

#[test]
fn any_failing_member_of_a_pipeline_fails_the_job() {
    let sandbox = Sandbox::with_input(SALES);
    for (mapper, says) in [
        ("(exit 3) | cat", "exit status 3"),
        ("cat | (exit 4) | cat", "exit status 4"),
        ("cat | (exit 5)", "exit status 5"),
        ("(exit 6) | cat; echo carried on", "exit status 6"),
        ("(exit 7) | yes | head -n 1", "exit status 7"),
        ("yes | (head -n 1; exit 8)", "exit status 8"),
        ("yes | head -n 1; exit 9", "exit status 9"),
        ("cat | (kill -PIPE $BASHPID)", "exit status 141"),
        ("no-such-program | cat", "no-such-program: command not found"),
        ("kill -KILL $$", "SIGKILL"),
    ] {
        sandbox.fails(&format!("trimtab run in -o out --retries 0 --map '{mapper}'"), &[says]);
    }
}

#[test]
fn sigpipe_is_forgiven_once_a_later_member_has_finished_well() {
    let sandbox = Sandbox::with_input(numbered(100_000));
    for (reducer, expected) in [
        ("cat | head -n 1", "000000\n"),
        ("yes | cat | head -n 1 | cat", "y\n"),
        ("yes | head -n 1; echo more", "y\nmore\n"),
        ("(yes | head -n 1); echo more", "y\nmore\n"),
        ("true", ""),
    ] {
        let job = format!("trimtab run in -o - --reducers 1 --reduce '{reducer}'");
        assert_eq!(sandbox.prints(&job), expected, "{reducer}");
    }
}

#[test]
fn a_pipeline_is_judged_alike_in_conditions_loops_functions_and_subshells() {
    let sandbox = Sandbox::with_input("one line\n");
    let job = |mapper| format!("trimtab run in -o - --retries 0 --map '{mapper}'");
    for (mapper, expected) in [
        ("yes | head -n 1 && echo more", "y\nmore\n"),
        ("if yes | grep -q y; then echo found; fi", "found\n"),
        ("if echo n | grep -q y; then echo found; else echo not; fi", "not\n"),
        ("while read line; do yes | head -n 1; done", "y\n"),
        ("f() { yes | head -n 1; }; f", "y\n"),
        ("{ yes | cat; } | head -n 1", "y\n"),
        ("{ grep x || [ $? = 1 ]; } | sort", ""),
        ("set -eu; echo a | cat; false || echo $?", "a\n1\n"),
    ] {
        assert_eq!(sandbox.prints(&job(mapper)), expected, "{mapper}");
    }
    for mapper in [
        "(false | cat); echo y",
        "false | cat && echo x; echo y",
        "x=$(false | cat); echo y",
        "f() { false | cat; }; f; echo y",
        "cat | while read line; do false | cat; done",
        "trap true EXIT; false | cat",
    ] {
        sandbox.fails(&job(mapper), &["exit status 1"]);
    }
}

#[test]
fn a_program_that_floods_both_outputs_before_reading_does_not_block() {
    let sandbox = Sandbox::with_input(numbered(50_000));
    let reducer = "seq 100000 >&2; seq 100000; cat";
    let job = format!("trimtab run in -o - --reducers 1 --reduce '{reducer}' | wc -l");
    let finished = sandbox.succeeds(&job);
    assert_eq!(finished.stdout, b"150000\n");
    assert!(finished.stderr.contains(" 100000\n") && finished.stderr.len() < 5000);
}

#[test]
fn counters_are_summed_over_mappers_and_reducers() {
    let sandbox = Sandbox::with_input(numbered(30_000));
    sandbox.write(
        "tally",
        r#"{ print } END { print "reporter:counter:rows,seen," NR >"/dev/stderr" }"#,
    );
    let job = "trimtab run in -o out --workers 3 --map 'awk -f tally' --reduce 'awk -f tally'";
    let summary = sandbox.succeeds(job).stderr;
    assert_says(&summary, &["rows.seen: 60000\n"]);
    assert!(!summary.contains("reporter:"));
}

#[test]
fn what_a_program_leaves_running_ends_with_its_task() {
    for executor in EXECUTORS {
        let mapper = "sleep 600 >/dev/null & echo $!";
        let job = format!("trimtab run in -o - --map '{mapper}' {executor}");
        let pid = Sandbox::with_input("a\n").prints(&job).trim().parse::<u32>().unwrap();
        wait_until("the sleeper dies", || !is_alive(&pid.to_string()));
    }
}
