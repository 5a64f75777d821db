//! Shuffle jobs that lose a node, and with it some of their map output.

use std::sync::Arc;

use trimtab::{Balance, ExecutorKind, JobOptions, Summary};

use super::*;

pub const STORIES: &[crate::Story] = crate::stories![
    lost_map_output_is_made_again_and_finished_reducers_are_kept,
    map_output_that_comes_back_different_reruns_its_reducers,
    output_from_before_there_was_a_second_node_can_be_lost,
    a_job_of_several_shuffles_outlives_every_node_that_it_began_with,
];

const ROWS: std::ops::Range<u64> = 1000..4000;

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("regroup", |job| {
        let (changed, mapped) = (path(job, "changed"), job.counter("mapped"));
        let by_key = input(job).group_pairs(move |line, pairs| {
            let row: u64 = trimtab::parse(line)?;
            mapped.add(1);
            // Neighbours swap their keys, which neither the keys nor any count or size can show.
            pairs.emit(row ^ u64::from(changed.exists()), row);
            Ok(())
        });
        let mut rows = by_key.reduce(|_, rows, out| {
            rows.for_each(|row| out.emit(row));
            Ok(())
        });
        if argument(job, 0) == "sorted" {
            rows = rows.sort_by(|row| std::cmp::Reverse(*row)).sort_by(|row| *row);
        }
        let sandbox = path(job, "");
        let hold_one = move |row: &u64| {
            if *row == ROWS.start && is_first(&sandbox.join("entered")) {
                wait_until(|| sandbox.join("open").exists() || !sandbox.exists());
            }
            true
        };
        Ok(rows.filter(hold_one).collect())
    })
}

fn three_files() -> Sandbox {
    Sandbox::new([1000, 2000, 3000].map(|start| numbers(start..start + 1000)))
}

/// Returns once a task of the last stage is held and all others are done, with that task's node.
fn hold(sandbox: &Sandbox, engine: &Engine, job: &str) -> (JobHandle, Arc<str>) {
    let options = JobOptions { balance: Balance::Chop, retries: 0, ..options() };
    let job = sandbox.submit(engine, job, options).unwrap();
    sandbox.await_file("entered");
    let unfinished =
        || Vec::from_iter(job.tasks().into_iter().filter(|task| task.finished.is_none()));
    wait_until(|| matches!(&unfinished()[..], [only] if only.node.is_some()));
    let node = unfinished().remove(0).node.unwrap();
    (job, node)
}

fn assert_every_row_once(summary: &Summary) {
    assert!(sorted(summary.records::<u64>().unwrap()).into_iter().eq(ROWS));
    assert_eq!((summary.counters["mapped"], summary.retries), (3000, 0));
}

fn lost_map_output_is_made_again_and_finished_reducers_are_kept(executor: ExecutorKind) {
    let sandbox = three_files();
    let engine = sandbox.cluster(executor, &["a", "b", "c"]);
    let (job, node) = hold(&sandbox, &engine, "regroup once");
    let before = job.tasks();
    engine.remove_node(&node).unwrap();
    sandbox.open_gate();
    assert_every_row_once(&job.take_result().unwrap());
    let after = job.tasks();
    assert_eq!((before.len(), after.len()), (6, 6));
    for (before, after) in before.iter().zip(after) {
        let was_lost = before.node.as_ref() == Some(&node);
        assert_eq!(
            (after.attempts, after.finished == before.finished),
            (1 + u32::from(was_lost), !was_lost)
        );
    }
}

fn map_output_that_comes_back_different_reruns_its_reducers(executor: ExecutorKind) {
    let sandbox = three_files();
    let engine = sandbox.cluster(executor, &["a", "b", "c"]);
    let (job, node) = hold(&sandbox, &engine, "regroup once");
    fs::write(sandbox.path("changed"), "").unwrap();
    engine.remove_node(&node).unwrap();
    sandbox.open_gate();
    assert_every_row_once(&finish(job).unwrap());
}

fn output_from_before_there_was_a_second_node_can_be_lost(executor: ExecutorKind) {
    let sandbox = three_files();
    let engine = sandbox.engine(executor, 3, MIB);
    let (job, node) = hold(&sandbox, &engine, "regroup once");
    fs::write(sandbox.path("changed"), "").unwrap();
    engine.add_node("new", 5).and_then(|()| engine.remove_node(&node)).unwrap();
    sandbox.open_gate();
    assert_every_row_once(&finish(job).unwrap());
}

fn a_job_of_several_shuffles_outlives_every_node_that_it_began_with(executor: ExecutorKind) {
    let sandbox = three_files();
    let engine = sandbox.cluster(executor, &["a", "b", "c"]);
    let (job, _) = hold(&sandbox, &engine, "regroup sorted");
    for (old, new) in [("a", "d"), ("b", "e"), ("c", "f")] {
        engine.add_node(new, 1).and_then(|()| engine.remove_node(old)).unwrap();
    }
    sandbox.open_gate();
    let summary = finish(job).unwrap();
    assert_every_row_once(&summary);
    assert!(summary.records::<u64>().unwrap().is_sorted());
}
