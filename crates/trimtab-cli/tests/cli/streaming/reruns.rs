//! Trying a Streaming job on a sample, and on the task that failed.

use crate::support::{Sandbox, assert_says, numbered};

const PROGRAM: &str = r#"echo "$mapreduce_task_partition of $mapreduce_job_maps" >> "$HOME/started"
tee -a "$HOME/seen" | awk '$1 == 777 && !ENVIRON["MENDED"] { exit 3 }'"#;

#[test]
fn a_failed_task_is_rerun_alone_and_under_its_own_number() {
    let failing = "-D mapreduce.job.maps=4 -numReduceTasks 4 --retries 0";
    for options in [
        "-mapper 'sh program'",
        "-mapper cat -reducer 'sh program'",
        "-mapper cat -reducer 'sh program' -D trimtab.balance=true",
    ] {
        let sandbox = Sandbox::with_input(numbered(1000));
        sandbox.write("program", PROGRAM);
        let run = |job: &str| sandbox.run(&format!("HOME=$PWD XDG_STATE_HOME=$PWD/kept {job}"));
        let said =
            run(&format!("trimtab streaming -input in -output out {options} {failing}")).stderr;
        let part = said.split("Task Id : ").nth(1).unwrap().split('_').nth(4).unwrap();
        let rerun = said.split("only that task again:\n").nth(1).unwrap().trim();
        assert_says(&run(rerun).stderr, &["exit status 3", part]);
        sandbox.succeeds("rm seen started");
        let mended = run(&format!("MENDED=1 {rerun}"));
        assert!(mended.status.success() && !sandbox.path("out").exists(), "{}", mended.stderr);
        assert_eq!(sandbox.read("started"), format!("{} of 4\n", part.parse::<u32>().unwrap()));
        let seen = sandbox.read("seen");
        assert!(seen.contains("000777") && seen.lines().count() < 500, "{options}");
    }
}

#[test]
fn a_command_line_that_may_hold_a_secret_is_not_repeated() {
    for option in ["-cmdenv TOKEN=hunter2", "-D my.password=hunter2"] {
        let job = format!("trimtab streaming -input in -output out -mapper false {option}");
        let said = Sandbox::with_input("x\n").run(&format!("XDG_STATE_HOME=$PWD {job}")).stderr;
        assert_says(&said, &["add this to the same command:\n  --rerun "]);
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_sample_needs_no_output() {
    let sandbox = Sandbox::with_input("b\na\nc\n");
    assert_eq!(sandbox.prints("trimtab streaming -input in -mapper cat --sample 2"), "a\t\nb\t\n");
}
