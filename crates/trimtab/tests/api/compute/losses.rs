//! Shuffle jobs of every shape that lose a node while stealing is on, as it is by default.

use std::sync::Arc;
use std::time::Duration;

use trimtab::{Dataset, ExecutorKind, JobOptions};

use super::*;

pub const STORIES: &[crate::Story] = crate::stories![
    a_node_is_lost_during_the_maps_after_a_steal,
    a_node_is_lost_during_the_reducers_after_a_steal,
    a_shared_stage_survives_a_loss_in_either_reader,
    a_shuffled_join_survives_a_loss_in_either_side_or_in_itself,
];

const ROWS: u64 = 6000;

/// At the point that the job's argument names, one slot crawls until the gate is opened.
fn brake<T: 'static>(job: &trimtab::Job, point: &str, records: Dataset<T>) -> Dataset<T> {
    let (sandbox, is_on) = (path(job, ""), argument(job, 1) == point);
    let crawler = std::sync::OnceLock::new();
    records.filter(move |_| {
        let thread = std::thread::current().id();
        let claim = || is_first(&sandbox.join("entered")).then_some(thread);
        if is_on && *crawler.get_or_init(claim) == Some(thread) {
            let pause = if sandbox.join("open").exists() || !sandbox.exists() { 0 } else { 20 };
            std::thread::sleep(Duration::from_millis(pause));
        }
        true
    })
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("losing", |job| {
        let rows = |point| {
            let parsed = job.counter("parsed");
            let rows = input(job).flat_map(move |line, out| {
                parsed.add(1);
                out.emit(trimtab::parse::<u64>(line)?);
                Ok(())
            });
            brake(job, point, rows)
        };
        let halves = |rows: Dataset<u64>| rows.group_by(|row| row / 2);
        let pair_up = |left: Dataset<u64>, right: Dataset<u64>| {
            let odd = right.filter(|row| row % 2 == 1);
            halves(left).join(halves(odd)).map(|&(_, row, odd)| (row, odd))
        };
        let pairs = match &argument(job, 0)[..] {
            "join" => pair_up(rows("left"), rows("right")),
            "shared" => {
                let shared = rows("maps").shared();
                pair_up(brake(job, "left", shared.read()), brake(job, "right", shared.read()))
            }
            _ => halves(rows("maps")).reduce(|half, rows, out| {
                rows.for_each(|row| out.emit((row, 2 * half + 1)));
                Ok(())
            }),
        };
        Ok(brake(job, "last", pairs).collect())
    })
}

/// Once the crawling task has been stolen from, loses its node or another, and checks the result.
fn lose_a_node(executor: ExecutorKind, job: &str, passes: i64) {
    for loses_the_crawler in [true, false] {
        let sandbox = Sandbox::new([0, 1, 2].map(|n| numbers(n * ROWS / 3..(n + 1) * ROWS / 3)));
        let (nodes, options) = (["a", "b", "c"], JobOptions { retries: 0, ..options() });
        let engine = sandbox.cluster(executor, &nodes);
        let handle = sandbox.submit(&engine, &format!("losing {job}"), options).unwrap();
        sandbox.await_file("entered");
        let crawler = std::cell::OnceCell::<Arc<str>>::new();
        wait_until(|| {
            assert!(handle.state().finished.is_none(), "{job} ended too soon");
            let tasks = handle.tasks();
            let running = tasks.iter().filter(|task| task.state == State::Running);
            let Some(oldest) = running.min_by_key(|task| task.started) else { return false };
            let has_finished_tail = tasks.iter().any(|task| {
                task.id.stage == oldest.id.stage
                    && Some(task.created) > oldest.started
                    && task.state == State::Completed
            });
            has_finished_tail && crawler.set(oldest.node.clone().unwrap()).is_ok()
        });
        let is_lost = |node: &&str| (**node == **crawler.get().unwrap()) == loses_the_crawler;
        engine.remove_node(nodes.into_iter().find(is_lost).unwrap()).unwrap();
        sandbox.open_gate();
        let summary = finish(handle).unwrap();
        let pairs = sorted(summary.records::<(u64, u64)>().unwrap());
        assert!(pairs.into_iter().eq((0..ROWS).map(|row| (row, row | 1))), "{job}");
        assert_eq!(
            (summary.counters["parsed"], summary.retries),
            (passes * ROWS as i64, 0),
            "{job}"
        );
    }
}

fn a_node_is_lost_during_the_maps_after_a_steal(executor: ExecutorKind) {
    lose_a_node(executor, "regroup maps", 1);
}

fn a_node_is_lost_during_the_reducers_after_a_steal(executor: ExecutorKind) {
    lose_a_node(executor, "regroup last", 1);
}

fn a_shared_stage_survives_a_loss_in_either_reader(executor: ExecutorKind) {
    for job in ["shared maps", "shared left", "shared right", "shared last"] {
        lose_a_node(executor, job, 1);
    }
}

fn a_shuffled_join_survives_a_loss_in_either_side_or_in_itself(executor: ExecutorKind) {
    for job in ["join left", "join right", "join last"] {
        lose_a_node(executor, job, 2);
    }
}
