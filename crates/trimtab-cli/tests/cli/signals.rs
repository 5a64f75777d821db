//! Ctrl-C, `kill`, and what they may leave behind.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::{EXECUTORS, Running, Sandbox, assert_says, is_alive, numbered, wait_until};

/// Starts a job that spills and then sticks in a reducer that is deaf to polite signals.
/// Returns the ids of that reducer, of its child, and of the process that runs its task.
fn stuck_job(flags: &str) -> (Sandbox, Running, Vec<String>) {
    let sandbox = Sandbox::with_input(numbered(30_000));
    let reducer = r#"trap "" INT TERM HUP; sleep 600 & echo $$ $! $PPID >ids; mv ids stuck; wait"#;
    let job = sandbox.start(&format!(
        "umask 0; exec env --default-signal=HUP trimtab run in -o out --memory 128K --workers 2 \
         --reducers 1 --reduce '{reducer}' {flags}"
    ));
    wait_until("the reducer starts", || sandbox.path("stuck").exists());
    let pids: Vec<String> = sandbox.read("stuck").split_whitespace().map(Into::into).collect();
    assert!(pids.len() == 3 && pids.iter().all(|pid| is_alive(pid)));
    (sandbox, job, pids)
}

fn wait_for_deaths(pids: &[String]) {
    wait_until("all children are dead", || !pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn ctrl_c_sigterm_or_sighup_ends_all_children_and_removes_scratch() {
    for executor in EXECUTORS {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let (sandbox, job, pids) = stuck_job(executor);
            if signal == Signal::INT {
                job.press_ctrl_c()
            } else {
                job.signal(signal)
            }
            let finished = job.finish();
            finished.assert_died_of(signal);
            assert_eq!(finished.stderr, "trimtab: interrupted\n");
            wait_for_deaths(&pids);
            assert_eq!(sandbox.leftovers(), [""; 0]);
            assert!(!sandbox.path("out").exists());
        }
    }
}

#[test]
fn under_nohup_a_job_outlives_sighup() {
    let sandbox = Sandbox::with_input("a\n");
    let mapper = "kill -HUP $PPID; sleep 0.3; cat";
    assert_eq!(sandbox.prints(&format!("nohup trimtab run in -o - --map '{mapper}'")), "a\n");
}

#[test]
fn ctrl_c_ends_a_job_that_is_waiting_for_input() {
    let sandbox = Sandbox::new();
    let job = sandbox.start("mkfifo fifo; exec trimtab sort fifo -o out");
    wait_until("the job starts", || !sandbox.leftovers().is_empty());
    job.press_ctrl_c();
    job.finish().assert_died_of(Signal::INT);
    assert_eq!(sandbox.list("."), ["fifo", "scratch"]);
    assert_eq!(sandbox.leftovers(), [""; 0]);
}

#[test]
fn ctrl_c_ends_a_job_whose_output_nobody_reads() {
    let sandbox = Sandbox::with_input(numbered(300_000));
    let job = sandbox.start(
        "mkfifo fifo; exec 5<>fifo; { head -c 1 >/dev/null; touch writing; } <&5 &
         exec trimtab sort in -o - >fifo",
    );
    wait_until("the output starts", || sandbox.path("writing").exists());
    job.press_ctrl_c();
    let finished = job.finish();
    finished.assert_died_of(Signal::INT);
    assert_says(&finished.stderr, &["interrupted"]);
    assert_eq!(sandbox.leftovers(), [""; 0]);
}

#[test]
fn after_kill_9_no_child_lives_on_and_the_next_run_clears_the_leftovers() {
    for executor in EXECUTORS {
        let (sandbox, job, pids) = stuck_job(executor);
        job.signal(Signal::KILL);
        job.finish().assert_died_of(Signal::KILL);
        wait_for_deaths(&pids);
        assert!(!sandbox.leftovers().is_empty() && !sandbox.path("out").exists());
        // This run has no output folder, so only a note in scratch can lead it to the staged one.
        sandbox.succeeds("echo a | trimtab count - -o -");
        assert_eq!(sandbox.leftovers(), [""; 0]);
    }
}

#[test]
fn scratch_and_staged_output_are_private_whatever_the_umask() {
    let (sandbox, job, _) = stuck_job("--scratch scratch/chosen");
    let chosen = sandbox.list("scratch/chosen").into_iter();
    let mut folders: Vec<_> = chosen.map(|name| format!("scratch/chosen/{name}")).collect();
    folders.extend(sandbox.leftovers().into_iter().filter(|name| name != "scratch/chosen"));
    assert_eq!(folders.len(), 2, "{folders:?}");
    for folder in folders {
        let mode = fs::metadata(sandbox.path(&folder)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o700, "{folder}");
    }
    job.press_ctrl_c();
    job.finish().assert_died_of(Signal::INT);
    assert_eq!(sandbox.list("scratch/chosen"), [""; 0]);
}
