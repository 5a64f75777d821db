//! Several jobs that want the same slots.

use std::num::NonZeroUsize;

use trimtab::{EngineOptions, Error, ExecutorKind, JobOptions};

use super::*;

pub const STORIES: &[crate::Story] = crate::stories![
    slots_go_by_priority_then_arrival,
    a_changed_priority_goes_behind_its_new_equals,
    shuffle_jobs_share_the_queue_and_the_handle,
    short_calls_do_not_wait_behind_a_long_one,
    a_full_queue_refuses_and_then_recovers,
    dropping_the_engine_cancels_its_tasks,
];

/// An engine whose one slot is held until the gate is opened.
fn blocked(sandbox: &Sandbox, resources: &EngineOptions) -> (Engine, Job) {
    let engine = Engine::start(crate::jobs(), resources).unwrap();
    let job = submit(&engine, [sandbox.holding()]);
    sandbox.await_file("entered-local");
    wait_until(|| states(&job) == [State::Running]);
    (engine, job)
}

fn slots_go_by_priority_then_arrival(executor: ExecutorKind) {
    let sandbox = sandbox();
    let (engine, _) = blocked(&sandbox, &sandbox.resources(executor, 1, MIB));
    let task = |name| sandbox.logging(name);
    let jobs = [
        submit_at(&engine, -1, [task("low"), task("urgent").priority(10)]),
        submit_at(&engine, 0, [task("early 1"), task("early 2")]),
        submit_at(&engine, 5, [task("high")]),
        submit_at(&engine, 0, [task("late")]),
    ];
    let unwanted = submit_at(&engine, 7, [task("unwanted")]);
    unwanted.cancel();
    assert!(matches!(finish(unwanted), Err(Error::Cancelled)));
    sandbox.open_gate();
    jobs.into_iter().for_each(|job| drop(finish(job).unwrap()));
    assert_eq!(sandbox.log(), ["urgent", "high", "early 1", "early 2", "late", "low"]);
}

fn a_changed_priority_goes_behind_its_new_equals(executor: ExecutorKind) {
    let sandbox = sandbox();
    let (engine, running) = blocked(&sandbox, &sandbox.resources(executor, 1, MIB));
    let jobs = [("raised", 0), ("lowered", 9), ("high", 5), ("plain", 0)]
        .map(|(name, priority)| submit_at(&engine, priority, [sandbox.logging(name)]));
    assert!(jobs[0].set_priority(5) && jobs[1].set_priority(0));
    assert!(!jobs[2].set_priority(5) && !running.set_priority(1));
    assert_eq!((jobs[0].state().priority, running.state().priority), (5, 0));
    let later = submit_at(&engine, 5, [sandbox.logging("later")]);
    sandbox.open_gate();
    jobs.iter().chain([&later]).for_each(|job| drop(job.take_result().unwrap()));
    assert_eq!(sandbox.log(), ["high", "raised", "later", "plain", "lowered"]);
    assert!(!jobs[0].set_priority(6));
}

fn shuffle_jobs_share_the_queue_and_the_handle(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["line\n"]);
    let (engine, _) = blocked(&sandbox, &sandbox.resources(executor, 1, MIB));
    let calls = submit(&engine, [sandbox.logging("call")]);
    let shuffle = sandbox.submit(&engine, "logged job", JobOptions { priority: -1, ..options() });
    let shuffle = shuffle.unwrap();
    wait_until(|| states(&shuffle) == [State::Queued]);
    assert_eq!(shuffle.state().state, State::Queued);
    assert!(shuffle.set_priority(1));
    sandbox.open_gate();
    shuffle.take_result().unwrap();
    finish(calls).unwrap();
    assert_eq!(sandbox.log(), ["job maps", "job reduces", "call"]);
    assert_eq!(states(&shuffle), [State::Completed; 2]);
    assert!(shuffle.tasks().iter().all(|task| task.node.as_deref() == Some("local")));
}

fn short_calls_do_not_wait_behind_a_long_one(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 2, MIB);
    let task = |index| if index == 3000 { sandbox.holding() } else { Task::new("node", ()) };
    let job = submit(&engine, Vec::from_iter((0..6000).map(task)));
    wait_until(|| states(&job).iter().filter(|state| **state == State::Completed).count() == 5999);
    sandbox.open_gate();
    assert_eq!(finish(job).unwrap().len(), 6000);
}

fn a_full_queue_refuses_and_then_recovers(executor: ExecutorKind) {
    let sandbox = sandbox();
    let [max_queued_jobs, max_queued_tasks] = [2, 4].map(NonZeroUsize::new);
    let plain = sandbox.resources(executor, 1, MIB);
    let (engine, first) =
        blocked(&sandbox, &EngineOptions { max_queued_jobs, max_queued_tasks, ..plain });
    let tasks = |count| Vec::from_iter((0..count).map(|_| Task::new("node", ())));
    assert_fails(finish(submit(&engine, tasks(4))), &["queue is full", "max_queued_tasks is 4"]);
    let second = submit(&engine, tasks(3));
    let third = engine.compute(ComputeOptions::default(), |_| Ok(Vec::new()), Ok);
    assert_fails(third.map(drop), &["queue is full", "max_queued_jobs is 2"]);
    sandbox.open_gate();
    finish(first).and(finish(second)).unwrap();
    finish(submit(&engine, tasks(4))).unwrap();
}

fn dropping_the_engine_cancels_its_tasks(executor: ExecutorKind) {
    let sandbox = sandbox();
    let (engine, running) = blocked(&sandbox, &sandbox.resources(executor, 1, MIB));
    let queued = submit(&engine, [sandbox.logging("never")]);
    drop(engine);
    for job in [running, queued] {
        assert!(matches!(job.take_result(), Err(Error::Cancelled)));
        assert_eq!(states(&job), [State::Cancelled]);
    }
    assert_eq!(sandbox.log(), [""; 0]);
}
