//! Help, wrong arguments, and the closing summary.

use crate::support::{Sandbox, assert_says};

#[test]
fn the_help_of_run_starts_by_warning_that_reducers_answer_per_process() {
    for flag in ["-h", "--help"] {
        let help = Sandbox::new().prints(&format!("trimtab run {flag}"));
        let first = help.split("\n\n").next().unwrap().replace('\n', " ");
        assert!(first.starts_with("A reducer process gets many keys"), "{help}");
        assert_says(&first, &["`head`", "`wc -l`", "--per-key", "--reducers"]);
    }
}

#[test]
fn hadoops_commands_have_examples_in_their_own_help() {
    for command in ["streaming", "hadoop", "hadoop fs"] {
        let help = Sandbox::new().prints(&format!("trimtab {command} --help"));
        assert_says(&help, &["Example", &format!("\n  trimtab {command} ")]);
    }
}

#[test]
fn a_newcomers_slips_are_answered_with_the_remedy() {
    let sandbox = Sandbox::with_input("a\n");
    sandbox.write("map.sh", "cat");
    sandbox.fails("trimtab run in -o out --map map.sh", &["only as ./map.sh"]);
    sandbox.write("logs/a", "10.0.0.1 GET\n");
    sandbox.write("logs/b", "10.0.0.2 GET\n");
    sandbox.fails("trimtab count logs -o out --delimiter ' '", &["give --no-header"]);
}

#[test]
fn a_newcomer_is_shown_the_commands_and_the_version() {
    let sandbox = Sandbox::new();
    assert_says(&sandbox.prints("trimtab --help"), &["  run ", "  count ", "  sort ", "--memory"]);
    assert_says(&sandbox.prints("trimtab --version"), &[env!("CARGO_PKG_VERSION")]);
}

#[test]
fn wrong_arguments_exit_with_2_and_say_what_is_wrong() {
    let sandbox = Sandbox::with_input("a\n");
    for (arguments, says) in [
        ("sort", "<INPUT>"),
        ("sort in --key 0", "the first is 1"),
        ("sort in --key 1:money", "\"money\" is not text, int, float"),
        ("sort in --memory lots", "such as 512M"),
        ("sort in --memory 512", "at least 32K"),
        ("sort in --memory 63K --workers 2", "at least 32K"),
        ("sort in --workers 0", "--workers"),
        ("sort in --compress zip", "gzip, zstd or bzip2"),
        ("count in --key 1:int", "no type or direction"),
        ("count in --words --key 1", "cannot be used with"),
        ("run in --map ''", "the command is empty"),
        ("run in --per-key", "--reduce"),
        ("run in --combine cat", "--reduce"),
        ("run in --reduce cat --reducers 0", "--reducers"),
        ("run in --reduce cat --per-key --reducers 2", "cannot be used with"),
    ] {
        let finished = sandbox.run(&format!("trimtab {arguments} -o out"));
        assert_eq!(finished.status.code(), Some(2), "{arguments}");
        assert_says(&finished.stderr, &[says]);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn a_result_that_cannot_be_printed_is_a_failure() {
    let sandbox = Sandbox::with_input("a\n");
    sandbox.succeeds("trimtab table create in -o out --key 1 --partitions 1");
    sandbox.succeeds("trimtab unit deploy words:1 in --store units");
    for command in [
        "plan in --reducers 2 -o -",
        "report out",
        "table describe out",
        "simulate out",
        "unit list --store units",
        "completions bash",
    ] {
        sandbox.fails(&format!("trimtab {command} > /dev/full"), &["standard output", "No space"]);
    }
}

#[test]
fn a_job_closes_with_a_summary_and_draws_no_bar_in_a_log() {
    let finished = Sandbox::with_input("a\nb\na\n").succeeds("trimtab count in -o out");
    assert_says(&finished.stderr, &["read 3 lines (1 file, 6 B)", "wrote 2 records to out"]);
    assert!(finished.stdout.is_empty() && !finished.stderr.contains(['\r', '\x1b']));
}

#[test]
fn quiet_hides_the_summary_but_not_a_failure() {
    let sandbox = Sandbox::with_input("a\n");
    assert_eq!(sandbox.succeeds("trimtab --quiet count in -o done").stderr, "");
    sandbox.fails("trimtab count absent -o out --quiet", &["absent"]);
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let sandbox = Sandbox::new();
    let complete = |words: &str| {
        sandbox.prints(&format!(
            "source <(trimtab completions bash); COMP_WORDS=(trimtab {words})
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _trimtab trimtab \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[*]}}"
        ))
    };
    assert_eq!(complete("cou"), "count\n");
    assert_eq!(complete("unit dep"), "deploy\n");
    assert_eq!(complete("sort --rev"), "--reverse\n");
    assert_eq!(complete("sort --executor p"), "processes\n");
}
