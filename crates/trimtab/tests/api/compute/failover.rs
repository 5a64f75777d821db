//! Compute tasks whose nodes leave. None of them has a retry to spend.

use trimtab::compute::Target;
use trimtab::{EngineOptions, Error, ExecutorKind};

use super::*;

pub const STORIES: &[crate::Story] = crate::stories![
    a_task_moves_to_a_spare_and_keeps_its_id,
    a_task_fails_when_its_last_candidate_leaves,
    a_restarted_task_can_be_cancelled,
    a_task_for_one_node_never_moves,
    a_partitions_task_follows_the_partition,
    a_new_node_takes_waiting_tasks,
    many_short_calls_survive_nodes_that_come_and_go,
    impossible_nodes_are_refused,
];

fn any_of(names: &[&str]) -> Target {
    Target::AnyOf(names.iter().map(|name| name.to_string()).collect())
}

/// Waits until the job's first task is held on some node but `other`, and returns that node.
fn held_on(sandbox: &Sandbox, job: &Job, other: &str) -> String {
    wait_until(|| job.tasks()[0].node.as_deref().is_some_and(|node| node != other));
    let node = job.tasks()[0].node.as_deref().unwrap().to_string();
    sandbox.await_file(&format!("entered-{node}"));
    node
}

/// Removes the task's node, and returns the one that it moved to.
fn move_on(sandbox: &Sandbox, engine: &Engine, job: &Job) -> String {
    let first = held_on(sandbox, job, "");
    engine.remove_node(&first).unwrap();
    held_on(sandbox, job, &first)
}

fn a_task_moves_to_a_spare_and_keeps_its_id(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a", "b", "c"]);
    let job = submit(&engine, [sandbox.holding().on(any_of(&["b", "c"]))]);
    held_on(&sandbox, &job, "");
    let before = job.tasks().remove(0);
    let spare = move_on(&sandbox, &engine, &job);
    sandbox.open_gate();
    assert_ne!(spare, "a");
    assert_eq!(job.take_result().unwrap(), [spare]);
    let after = job.tasks().remove(0);
    assert_eq!((after.id, after.created, after.attempts), (before.id, before.created, 2));
    assert!(after.started > before.started);
}

fn a_task_fails_when_its_last_candidate_leaves(executor: ExecutorKind) {
    for spare_leaves_first in [false, true] {
        let sandbox = sandbox();
        let engine = sandbox.cluster(executor, &["a", "b", "c"]);
        let job = submit(&engine, [sandbox.holding().on(any_of(&["b", "c"]))]);
        let first = held_on(&sandbox, &job, "");
        let last = if spare_leaves_first {
            engine.remove_node(if first == "b" { "c" } else { "b" }).unwrap();
            first
        } else {
            move_on(&sandbox, &engine, &job)
        };
        engine.remove_node(&last).unwrap();
        assert_fails(job.take_result(), &["task 0", "every node that may run it has left"]);
        assert_eq!(states(&job), [State::Failed]);
    }
}

fn a_restarted_task_can_be_cancelled(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a", "b"]);
    let job = submit(&engine, [sandbox.holding()]);
    move_on(&sandbox, &engine, &job);
    job.cancel();
    assert!(matches!(job.take_result(), Err(Error::Cancelled)));
    wait_until(|| states(&job) == [State::Cancelled]);
}

fn a_task_for_one_node_never_moves(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a", "b"]);
    let everywhere = submit(&engine, [sandbox.holding().on(Target::EveryNode)]);
    let waiting = submit(&engine, [sandbox.logging("never").on(Target::Node("b".into()))]);
    sandbox.await_file("entered-b");
    engine.remove_node("b").unwrap();
    assert_fails(everywhere.take_result(), &["task 1", "has left"]);
    assert_fails(finish(waiting), &["has left"]);
    assert_eq!(everywhere.tasks()[1].attempts, 1);
    assert_eq!(sandbox.log(), [""; 0]);
}

fn a_partitions_task_follows_the_partition(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a", "b", "c", "d"]);
    let job = submit(&engine, [sandbox.holding().on(Target::Partition(7))]);
    let heir = move_on(&sandbox, &engine, &job);
    sandbox.open_gate();
    let afresh = submit(&engine, [Task::new("node", ()).on(Target::Partition(7))]);
    assert_eq!([finish(job).unwrap(), finish(afresh).unwrap()].concat(), [&heir[..], &heir]);
}

fn a_new_node_takes_waiting_tasks(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a"]);
    let job = submit(&engine, [sandbox.holding(), sandbox.logging("ran")]);
    engine.add_node("b", 1).unwrap();
    wait_until(|| sandbox.log() == ["ran"]);
    sandbox.open_gate();
    assert_eq!(finish(job).unwrap(), ["a", "b"]);
}

fn many_short_calls_survive_nodes_that_come_and_go(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a", "b"]);
    let task =
        |number: u32| Task::new("square", u64::from(number)).on(Target::Partition(number % 9));
    let split = move |_: &_| Ok((0..30_000).map(task).collect());
    let job = engine.compute(ComputeOptions::default(), split, Ok).unwrap();
    for (step, node) in (1..).zip(["a", "b", "a", "b"]) {
        wait_until(|| job.progress().done > step as f32 / 6.0);
        engine.remove_node(node).and_then(|()| engine.add_node(node, 2)).unwrap();
    }
    let squares = finish(job).unwrap().values::<u64>().unwrap();
    assert!(squares.into_iter().eq((0..30_000).map(|number| number * number)));
}

fn impossible_nodes_are_refused(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a"]);
    assert_fails(engine.add_node("a", 1), &["named \"a\" already"]);
    assert_fails(engine.add_node("b", 0), &["at least one slot"]);
    assert_fails(engine.add_node("b", usize::MAX), &["at most 4096"]);
    assert_fails(engine.remove_node("b"), &["no node among"]);
    assert_fails(engine.remove_node("a"), &["last node"]);
    assert_eq!(engine.nodes().unwrap().len(), 1);
    let local_nodes = vec!["a".into(), "b".into()];
    let cramped = EngineOptions { local_nodes, ..sandbox.resources(executor, 1, MIB) };
    assert_fails(Engine::start(crate::jobs(), &cramped).map(drop), &["--workers 2 or more"]);
}
