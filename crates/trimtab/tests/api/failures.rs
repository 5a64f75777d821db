//! Functions that fail, once or always.

use std::num::NonZeroU32;
use std::path::PathBuf;

use trimtab::{BStr, BString, ExecutorKind, Hooks, Job, JobOptions, Jobs, UserResult, parse};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    a_retried_attempt_leaves_no_records_or_counts_behind,
    a_failing_mapper_names_its_file_and_line,
    a_failing_reducer_names_its_key,
    a_panicking_combiner_names_its_key,
    without_retries_one_failure_ends_the_job,
    the_old_output_and_the_engine_survive_a_failed_job,
    a_record_over_the_limit_is_refused_at_its_line,
    a_field_with_a_tab_is_refused,
    a_partition_beyond_the_count_is_refused,
    a_job_that_cannot_start_says_why,
];

/// These would end the test binary if they ran on its threads.
pub const CRASHES: &[crate::Story] = crate::stories![
    a_worker_that_aborts_once_costs_only_a_retry,
    a_worker_that_always_aborts_fails_the_job,
];

const LINES: u64 = 40_000;
/// Late in the second file, so that the failing attempt has spilled or written much by then.
const BAD: u64 = 39_000;

/// The job's arguments: `map` or `reduce`; `error`, `panic` or `abort`; `once` or `always`.
#[derive(Clone)]
struct Fault {
    arguments: [String; 3],
    marker: PathBuf,
}

impl Fault {
    fn of(job: &Job) -> Fault {
        Fault { arguments: [0, 1, 2].map(|at| argument(job, at)), marker: path(job, "failed") }
    }

    fn strike(&self, step: &str, number: u64) -> UserResult {
        let [place, how, when] = &self.arguments;
        if number != BAD || place != step || (when == "once" && !is_first(&self.marker)) {
            return Ok(());
        }
        match &how[..] {
            "error" => Err("bad luck".into()),
            "panic" => panic!("bad luck"),
            _ => {
                use rustix::process::{Resource, Rlimit, setrlimit};
                setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
                std::process::abort()
            }
        }
    }
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("faulty", |job| {
        let (fault, mapped) = (Fault::of(job), job.counter("mapped"));
        let grouped = input(job).group_pairs(move |line, pairs| {
            let number = parse::<u64>(line)?;
            mapped.add(1);
            pairs.emit(number, ());
            fault.strike("map", number)
        });
        let (fault, reduced) = (Fault::of(job), job.counter("reduced"));
        let counts = grouped.sorted().reduce(move |&number, values, out| {
            reduced.add(1);
            out.emit((number, values.count()));
            fault.strike("reduce", number)
        });
        Ok(counts.write_tsv(path(job, "out")))
    })
    .with("overflow", |job| {
        let grouped = input(job).group_pairs(|line, pairs| {
            pairs.emit(line, 200u8);
            Ok(())
        });
        let add = |sum: &mut u8, more| *sum = sum.checked_add(more).expect("too many");
        Ok(grouped.combine(add).collect())
    })
    .with("long-keys", |job| {
        let grouped = input(job).group_pairs(|line, pairs| {
            pairs.emit("k".repeat(parse(line)?), 1u64);
            Ok(())
        });
        Ok(grouped.combine(|sum, more| *sum += more).write_tsv(path(job, "out")))
    })
    .with("one-field", |job| Ok(input(job).write_tsv(path(job, "out"))))
    .with("partition-by-length", |job| {
        let hooks = Hooks::sort_key(|_: &BStr, _| ())
            .partition(NonZeroU32::new(2).unwrap(), |line| line.len() as u32);
        Ok(input(job).shuffle(hooks).combine(|_, _| ()).collect())
    })
    .with("unbuildable", |_| panic!("no plan today"))
}

fn two_files() -> Sandbox {
    Sandbox::new([numbers(0..1000), numbers(1000..LINES)])
}

fn assert_recovers(executor: ExecutorKind, how: &str) {
    let expected: Vec<BString> = (0..LINES).map(|number| format!("{number}\t1").into()).collect();
    for step in ["map", "reduce"] {
        let (sandbox, job) = (two_files(), format!("faulty {step} {how} once"));
        let summary = sandbox.run_on(&sandbox.engine(executor, 2, 256 * KIB), &job).unwrap();
        assert_same(&sandbox.lines(), &expected, &job);
        assert_eq!((summary.retries, summary.input_lines), (1, LINES), "{job}");
        assert_eq!(summary.output_records, LINES, "{job}");
        assert_eq!(Vec::from_iter(summary.counters.into_values()), [LINES as i64; 2], "{job}");
        let is_expected = |name: &String| name.starts_with("part-") || name.starts_with('_');
        assert!(sandbox.list("out").iter().all(is_expected), "{:?}", sandbox.list("out"));
    }
}

fn a_retried_attempt_leaves_no_records_or_counts_behind(executor: ExecutorKind) {
    assert_recovers(executor, "error");
    assert_recovers(executor, "panic");
}

fn a_worker_that_aborts_once_costs_only_a_retry(executor: ExecutorKind) {
    assert_recovers(executor, "abort");
}

fn a_worker_that_always_aborts_fails_the_job(executor: ExecutorKind) {
    let sandbox = two_files();
    let result = sandbox.run(executor, "faulty map abort always");
    assert_fails(result, &["worker process", ".txt", "SIGABRT", "tried 3 times"]);
    sandbox.assert_no_trace();
}

fn a_failing_mapper_names_its_file_and_line(executor: ExecutorKind) {
    let sandbox = two_files();
    let saying = ["in/1.txt, line 38001", "bad luck", "tried 3 times"];
    assert_fails(sandbox.run(executor, "faulty map error always"), &saying);
    let saying = ["in/1.txt, line 38001", "panicked at", "failures.rs:", "bad luck"];
    assert_fails(sandbox.run(executor, "faulty map panic always"), &saying);
    sandbox.assert_no_trace();
}

fn a_failing_reducer_names_its_key(executor: ExecutorKind) {
    let sandbox = two_files();
    assert_fails(sandbox.run(executor, "faulty reduce error always"), &["key 39000: bad luck"]);
    let saying = ["key 39000: panicked at", "failures.rs:", "bad luck"];
    assert_fails(sandbox.run(executor, "faulty reduce panic always"), &saying);
    sandbox.assert_no_trace();
}

fn a_panicking_combiner_names_its_key(executor: ExecutorKind) {
    for key in ["twice", "a key that is too long to lie in a slot"] {
        let sandbox = Sandbox::new([format!("a\n{key}\nb\n{key}\nc\n")]);
        assert_fails(sandbox.run(executor, "overflow"), &[&format!("key {key:?}"), "too many"]);
    }
}

fn without_retries_one_failure_ends_the_job(executor: ExecutorKind) {
    let sandbox = two_files();
    let engine = sandbox.engine(executor, 2, MIB);
    let options = JobOptions { retries: 0, ..options() };
    let job = sandbox.submit(&engine, "faulty map error once", options).unwrap();
    assert_fails(finish(job), &["bad luck"]);
}

fn the_old_output_and_the_engine_survive_a_failed_job(executor: ExecutorKind) {
    let sandbox = two_files();
    let engine = sandbox.engine(executor, 2, MIB);
    sandbox.run_on(&engine, "one-field").unwrap();
    let old = sandbox.lines();
    assert_fails(sandbox.run_on(&engine, "faulty reduce panic always"), &["bad luck"]);
    assert_same(&sandbox.lines(), &old, "the old output");
    sandbox.run_on(&engine, "faulty nowhere error once").unwrap();
    assert_eq!(sandbox.lines()[7], "7\t1");
}

fn a_record_over_the_limit_is_refused_at_its_line(executor: ExecutorKind) {
    let run = |sandbox: &Sandbox| sandbox.run_on(&sandbox.engine(executor, 1, MIB), "long-keys");
    let at_the_limit = Sandbox::new(["262144\n1\n262144\n"]);
    run(&at_the_limit).unwrap();
    let expected = ["k\t1".into(), format!("{}\t2", "k".repeat(MIB / 4)).into()];
    assert_same(&sorted(at_the_limit.lines()), &expected, "long keys");

    let over = Sandbox::new(["1\n262145\n1\n"]);
    assert_fails(run(&over), &["0.txt, line 2", "262145 bytes", "--memory"]);
    over.assert_no_trace();
}

fn a_field_with_a_tab_is_refused(executor: ExecutorKind) {
    let result = Sandbox::new(["a\nb\tc\n"]).run(executor, "one-field");
    assert_fails(result, &["0.txt, line 2", "holds a tab"]);
}

fn a_partition_beyond_the_count_is_refused(executor: ExecutorKind) {
    let result = Sandbox::new(["\na\nab\n"]).run(executor, "partition-by-length");
    assert_fails(result, &["0.txt, line 3", "partition 2"]);
}

fn a_job_that_cannot_start_says_why(executor: ExecutorKind) {
    let sandbox = Sandbox::new([""; 0]);
    assert_fails(sandbox.run(executor, "unheard-of"), &["no job named \"unheard-of\""]);
    assert_fails(sandbox.run(executor, "unbuildable"), &["no plan today"]);
    sandbox.assert_no_trace();
    std::fs::remove_dir(sandbox.path("in")).unwrap();
    assert_fails(sandbox.run(executor, "one-field"), &[sandbox.path("in").to_str().unwrap()]);
}
