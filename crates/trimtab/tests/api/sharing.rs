//! Several jobs on one engine, and jobs that are given up.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use trimtab::{Engine, Error, ExecutorKind, JobHandle, JobOptions, Jobs};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    jobs_that_run_at_once_keep_their_records_and_counters_apart,
    a_job_passes_one_that_is_stuck,
    a_higher_priority_goes_first_in_every_stage,
    a_cancelled_job_leaves_nothing_and_frees_its_slot,
    a_job_cancelled_in_the_queue_never_runs,
    dropping_the_engine_cancels_its_jobs,
];

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("gated", |job| {
        let (entered, open) = (path(job, "entered"), path(job, "open"));
        let lines = input(job).filter(move |_| {
            is_first(&entered);
            wait_until(|| open.exists());
            true
        });
        Ok(lines.write_lines(path(job, "out")))
    })
    .with("logged", |job| {
        let step = |step: &str| {
            let (log, entry) = (path(job, "log"), format!("{} {step}\n", argument(job, 0)));
            move |_: &_| append(&log, &entry)
        };
        let sorted = input(job).filter(step("maps")).sort_by(|line| line.len());
        Ok(sorted.filter(step("reduces")).collect())
    })
}

fn append(log: &Path, entry: &str) -> bool {
    let mut log = File::options().create(true).append(true).open(log).unwrap();
    log.write_all(entry.as_bytes()).is_ok()
}

/// Starts a job that holds a slot until [`open_gate`].
fn start_gated(sandbox: &Sandbox, engine: &Engine) -> JobHandle {
    let job = sandbox.submit(engine, "gated", options()).unwrap();
    wait_until(|| sandbox.path("entered").exists());
    job
}

fn open_gate(sandbox: &Sandbox) {
    fs::write(sandbox.path("open"), "").unwrap();
}

/// Returns once the job's tasks are waiting for slots.
fn enqueue(sandbox: &Sandbox, engine: &Engine, name: &str, priority: i32) -> JobHandle {
    let options = JobOptions { priority, ..options() };
    let job = sandbox.submit(engine, &format!("logged {name}"), options).unwrap();
    wait_until(|| job.progress().stage > 0);
    job
}

fn log(sandbox: &Sandbox) -> Vec<String> {
    fs::read_to_string(sandbox.path("log")).unwrap().lines().map(String::from).collect()
}

fn jobs_that_run_at_once_keep_their_records_and_counters_apart(executor: ExecutorKind) {
    let sandboxes = [1, 2, 3, 4, 5].map(|times| Sandbox::new(vec![numbers(0..5000); times]));
    let engine = sandboxes[0].engine(executor, 3, 512 * KIB);
    let jobs = sandboxes.each_ref().map(|each| each.submit(&engine, "count", options()).unwrap());
    for ((times, sandbox), job) in (1..).zip(&sandboxes).zip(jobs) {
        assert_eq!(finish(job).unwrap().counters["words"], 5000 * times);
        let expected = (0..5000).map(|number| format!("{number}\t{times}").into()).collect();
        assert_same(&sorted(sandbox.lines()), &sorted(expected), "the counts");
    }
}

fn a_job_passes_one_that_is_stuck(executor: ExecutorKind) {
    let (stuck, quick) = (Sandbox::new(["late\n"]), Sandbox::new(["a a\n"]));
    let engine = stuck.engine(executor, 2, MIB);
    let job = start_gated(&stuck, &engine);
    quick.run_on(&engine, "count").unwrap();
    assert_eq!(quick.lines(), ["a\t2"]);
    assert!(!stuck.path("out").exists());
    open_gate(&stuck);
    finish(job).unwrap();
    assert_eq!(stuck.lines(), ["late"]);
}

fn a_higher_priority_goes_first_in_every_stage(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["line\n"]);
    let engine = sandbox.engine(executor, 1, MIB);
    let gated = start_gated(&sandbox, &engine);
    let queued = [("low", -1), ("early", 0), ("high", 5), ("late", 0)]
        .map(|(name, priority)| enqueue(&sandbox, &engine, name, priority));
    open_gate(&sandbox);
    for job in queued.into_iter().chain([gated]) {
        finish(job).unwrap();
    }
    let steps = |name| [format!("{name} maps"), format!("{name} reduces")];
    assert_eq!(log(&sandbox), ["high", "early", "late", "low"].map(steps).concat());
}

fn a_cancelled_job_leaves_nothing_and_frees_its_slot(executor: ExecutorKind) {
    let (sandbox, next) = (Sandbox::new(["line\n"]), Sandbox::new(["a\n"]));
    let engine = sandbox.engine(executor, 1, MIB);
    let job = start_gated(&sandbox, &engine);
    job.cancel();
    assert!(matches!(finish(job), Err(Error::Cancelled)));
    // A thread cannot be stopped within the user's function.
    if executor == ExecutorKind::Threads {
        open_gate(&sandbox);
    }
    next.run_on(&engine, "count").unwrap();
    assert_eq!(next.lines(), ["a\t1"]);
    drop(engine);
    sandbox.assert_no_trace();
}

fn a_job_cancelled_in_the_queue_never_runs(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["line\n"]);
    let engine = sandbox.engine(executor, 1, MIB);
    let gated = start_gated(&sandbox, &engine);
    let [unwanted, wanted] = ["unwanted", "wanted"].map(|name| enqueue(&sandbox, &engine, name, 0));
    unwanted.cancel();
    assert!(matches!(finish(unwanted), Err(Error::Cancelled)));
    open_gate(&sandbox);
    finish(gated).unwrap();
    finish(wanted).unwrap();
    assert_eq!(log(&sandbox), ["wanted maps", "wanted reduces"]);
}

fn dropping_the_engine_cancels_its_jobs(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["line\n"]);
    let engine = sandbox.engine(executor, 1, MIB);
    let job = start_gated(&sandbox, &engine);
    drop(engine);
    // Before waiting for the job: a program may well exit here.
    sandbox.assert_no_trace();
    assert!(matches!(finish(job), Err(Error::Cancelled)));
    open_gate(&sandbox);
}
