//! One job at a time: its results, states and errors.

use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake};

use trimtab::compute::{Cluster, Results, Target};
use trimtab::{Error, ExecutorKind};

use super::*;

pub const STORIES: &[crate::Story] = crate::stories![
    results_come_in_split_order_by_task_id,
    a_job_may_have_no_tasks_or_large_ones,
    a_registered_job_runs_by_name,
    ids_and_times_stay_put,
    the_handle_is_a_future_that_threads_can_share,
    an_error_in_any_phase_fails_the_job,
    a_failed_task_cancels_its_siblings,
    calls_that_ran_behind_a_failed_one_count_as_attempts,
    a_task_is_retried_as_often_as_it_asks,
    a_job_can_be_cancelled_in_any_phase,
    mistakes_are_named_before_any_task_runs,
    targets_choose_nodes,
];

pub const CRASHES: &[crate::Story] = crate::stories![
    a_crash_among_short_calls_is_put_down_to_its_task,
    a_call_that_ignores_its_cancelling_is_killed,
];

pub fn jobs(jobs: Jobs) -> Jobs {
    let split = |_: &Cluster, count| Ok((0..count).map(|n: u64| Task::new("square", n)).collect());
    jobs.with_function("square", |_, number: u64| Ok(number * number))
        .with_function("flaky", |task, failures: u32| match task.failures() < failures {
            true => Err("not yet".into()),
            false => Ok(task.node().to_string()),
        })
        .with_function("panic", |_, (): ()| -> UserResult<String> { panic!("oh no") })
        .with_function("fail later", |_, sandbox: PathBuf| -> UserResult<String> {
            wait_until(|| sandbox.join("entered-local").exists());
            Err("broken".into())
        })
        .with_function("crash", |task, crashes: bool| {
            if crashes && task.failures() == 0 {
                std::process::exit(3);
            }
            Ok(task.failures().to_string())
        })
        .with_function("deaf", |_, sandbox: PathBuf| {
            fs::write(sandbox.join("entered"), "")?;
            wait_until(|| false);
            Ok(String::new())
        })
        .with_compute("squares", split, |results| Ok(results.values::<u64>()?.iter().sum::<u64>()))
}

fn results_come_in_split_order_by_task_id(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 3, MIB);
    let task = |number: u64| Task::new("square", number).priority((number / 5000) as i32);
    let split = move |_: &Cluster| Ok((0..20_000).map(task).collect());
    let job = engine.compute(ComputeOptions::default(), split, Ok).unwrap();
    let results: Results = job.take_result().unwrap();
    assert!(results.values::<u64>().unwrap().into_iter().eq((0..20_000).map(|n| n * n)));
    for (task, number) in job.tasks().iter().zip(0u64..) {
        assert_eq!((task.state, task.attempts), (State::Completed, 1));
        assert_eq!(results.of(task.id).unwrap().value::<u64>().unwrap(), number * number);
    }
    assert_fails(results[1].value::<i64>(), &["task 1 returned u64, not i64"]);
}

fn a_job_may_have_no_tasks_or_large_ones(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 2, MIB);
    assert_eq!(finish(submit(&engine, [])).unwrap(), [""; 0]);
    let blobs = [0, 1, 2].map(|byte| BString::from(vec![byte; 3 * MIB]));
    let tasks = blobs.clone().map(|blob| Task::new("echo", blob)).into();
    let job = engine.compute(ComputeOptions::default(), |_| Ok(tasks), Ok).unwrap();
    assert!(finish(job).unwrap().values::<BString>().unwrap() == blobs);
}

fn a_registered_job_runs_by_name(executor: ExecutorKind) {
    let sandbox = sandbox();
    let (engine, options) = (sandbox.engine(executor, 2, MIB), ComputeOptions::default);
    assert_eq!(
        finish::<u64>(engine.submit_compute("squares", 4u64, options()).unwrap()).unwrap(),
        14
    );
    let refusal = |name| engine.submit_compute::<u64, String>(name, 4, options()).map(drop);
    assert_fails(refusal("cubes"), &["no compute job named \"cubes\""]);
    assert_fails(refusal("squares"), &["does not make", "String from u64"]);
}

fn ids_and_times_stay_put(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 1, MIB);
    let job = submit(&engine, [sandbox.holding(), Task::new("node", ())]);
    sandbox.await_file("entered-local");
    wait_until(|| states(&job) == [State::Running, State::Queued]);
    let (early, early_tasks) = (job.state(), job.tasks());
    assert_eq!((early.state, early.finished), (State::Running, None));
    assert_eq!(early_tasks[0].node.as_deref(), Some("local"));
    assert_eq!((&early_tasks[1].node, early_tasks[1].started), (&None, None));
    sandbox.open_gate();
    job.take_result().unwrap();
    job.cancel();
    let (late, tasks) = (job.state(), job.tasks());
    assert_eq!((late.state, states(&job)), (State::Completed, vec![State::Completed; 2]));
    assert_eq!((late.id, late.created, late.started), (job.id(), early.created, early.started));
    assert_eq!((tasks[0].id, tasks[0].started), (early_tasks[0].id, early_tasks[0].started));
    let [first, second] = [0, 1].map(|at| [tasks[at].started, tasks[at].finished]);
    let times = [[Some(late.created), Some(tasks[0].created)], first, second, [late.finished; 2]];
    assert!(times.as_flattened().is_sorted(), "{times:?}");
    assert_eq!(job.progress().done, 1.0);
}

fn the_handle_is_a_future_that_threads_can_share(executor: ExecutorKind) {
    struct Bell(mpsc::Sender<()>);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 2, MIB);
    let [mut polled, shared] = [0, 1].map(|_| submit(&engine, [sandbox.holding()]));
    let (bell, rung) = mpsc::channel();
    let waker = Arc::new(Bell(bell)).into();
    let mut poll = || std::pin::Pin::new(&mut polled).poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending());
    std::thread::scope(|scope| {
        let waiters = [0, 1, 2].map(|_| scope.spawn(|| shared.take_result().is_ok()));
        sandbox.open_gate();
        assert_eq!(sorted(waiters.map(|one| one.join().unwrap()).into()), [false, false, true]);
    });
    rung.recv().unwrap();
    assert!(matches!(poll(), Poll::Ready(Ok(nodes)) if nodes == ["local"]));
}

fn an_error_in_any_phase_fails_the_job(executor: ExecutorKind) {
    let sandbox = sandbox();
    let (engine, options) = (sandbox.engine(executor, 1, MIB), ComputeOptions::default);
    let check = |job: JobHandle<()>, saying: &[&str], tasks: &[State]| {
        assert_fails(job.take_result(), saying);
        assert_eq!((job.state().state, &states(&job)[..]), (State::Failed, tasks));
    };
    let one = |function| move |_: &Cluster| Ok(vec![Task::new(function, ())]);
    let never = |_| panic!("reduce was called");
    check(
        engine.compute(options(), |_| Err("bad split".into()), never).unwrap(),
        &["bad split"],
        &[],
    );
    check(
        engine.compute(options(), |_| panic!("worse"), never).unwrap(),
        &["panicked", "worse"],
        &[],
    );
    let saying = ["task 0, a call of \"panic\" on node \"local\"", "oh no"];
    check(engine.compute(options(), one("panic"), never).unwrap(), &saying, &[State::Failed]);
    let job = engine.compute(options(), one("node"), |_| Err("bad reduce".into())).unwrap();
    check(job, &["bad reduce"], &[State::Completed]);
}

fn a_failed_task_cancels_its_siblings(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 2, MIB);
    let failing = Task::new("fail later", sandbox.path(""));
    let job = submit(&engine, [sandbox.holding(), failing, sandbox.logging("never")]);
    assert_fails(job.take_result(), &["task 1", "broken"]);
    wait_until(|| states(&job) == [State::Cancelled, State::Failed, State::Cancelled]);
    assert_eq!(sandbox.log(), [""; 0]);
}

fn calls_that_ran_behind_a_failed_one_count_as_attempts(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 1, MIB);
    // Where the failure falls in a batch is a matter of timing.
    for failing in 1000..1005 {
        let task = |index: usize| match index == failing {
            true => Task::new("flaky", 1u32),
            false => sandbox.logging(&index.to_string()),
        };
        let job = submit(&engine, Vec::from_iter((0..2000).map(task)));
        assert_fails(job.take_result(), &["not yet"]);
        wait_until(|| job.tasks().iter().all(|task| task.finished.is_some()));
        let tried = job.tasks().into_iter().filter(|task| task.attempts == 1);
        let tried = tried.map(|task| task.id.index).filter(|&index| index != failing);
        let logged = sandbox.log().into_iter().map(|index| index.parse().unwrap());
        assert_eq!(Vec::from_iter(tried), sorted::<usize>(logged.collect()));
        fs::remove_file(sandbox.path("log")).unwrap();
    }
}

fn a_task_is_retried_as_often_as_it_asks(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 2, MIB);
    let flaky = |failures: u32| Task::new("flaky", failures);
    assert_fails(finish(submit(&engine, [flaky(1)])), &["not yet"]);
    assert_fails(finish(submit(&engine, [flaky(3).retries(2)])), &["not yet", "tried 3 times"]);
    let tasks = vec![flaky(1), flaky(4).retries(4)];
    let job = engine
        .compute(ComputeOptions { retries: 1, ..Default::default() }, |_| Ok(tasks), Ok)
        .unwrap();
    job.take_result().unwrap();
    assert_eq!(job.tasks().iter().map(|task| task.attempts).collect::<Vec<_>>(), [2, 5]);
}

fn a_job_can_be_cancelled_in_any_phase(executor: ExecutorKind) {
    let sandbox = sandbox();
    let (engine, options) = (sandbox.engine(executor, 1, MIB), ComputeOptions::default);
    let check = |job: &JobHandle<Vec<String>>, tasks: &[State]| {
        assert!(matches!(job.take_result(), Err(Error::Cancelled)));
        assert_eq!(job.state().state, State::Cancelled);
        wait_until(|| states(job) == tasks);
    };
    let task = sandbox.logging("never");
    let split = |cluster: &Cluster| {
        wait_until(|| cluster.is_cancelled());
        Ok(vec![task])
    };
    let splitting = engine.compute(options(), split, |_| Ok(Vec::new())).unwrap();
    splitting.cancel();
    check(&splitting, &[]);

    let running =
        submit(&engine, [Task::new("node", ()), sandbox.holding(), sandbox.logging("no")]);
    sandbox.await_file("entered-local");
    wait_until(|| states(&running)[1] == State::Running);
    running.cancel();
    check(&running, &[State::Completed, State::Cancelled, State::Cancelled]);
    assert!(sandbox.path("noticed").exists());

    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
    let reduce = move |_| Ok(enter.send(()).map(|()| released.recv())??);
    let reducing = engine.compute(options(), |_| Ok(vec![Task::new("node", ())]), reduce).unwrap();
    entered.recv().unwrap();
    reducing.cancel();
    assert_eq!(reducing.state().state, State::Cancelling);
    release.send(Vec::new()).unwrap();
    check(&reducing, &[State::Completed]);
    assert_eq!(sandbox.log(), [""; 0]);
}

fn mistakes_are_named_before_any_task_runs(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a", "b"]);
    let on = |target| Task::new("node", ()).on(target);
    for (task, saying) in [
        (Task::new("nothing", ()), "no function named \"nothing\""),
        (Task::new("square", 3i32), "task 1 gives i32 to \"square\", which takes u64"),
        (on(Target::Node("c".into())), r#"no node among ["c"]; the nodes are ["a", "b"]"#),
        (on(Target::AnyOf(Vec::new())), "no node among []"),
    ] {
        assert_fails(finish(submit(&engine, [sandbox.logging("never"), task])), &[saying]);
    }
    assert_eq!(sandbox.log(), [""; 0]);
}

fn targets_choose_nodes(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.cluster(executor, &["a", "b", "c"]);
    let on = |target| Task::new("node", ()).on(target);
    let named = submit(&engine, [on(Target::Node("c".into())), on(Target::EveryNode)]);
    assert_eq!(finish(named).unwrap(), ["c", "a", "b", "c"]);
    let either = || on(Target::AnyOf(["a", "c", "gone"].map(String::from).into()));
    let nodes = finish(submit(&engine, Vec::from_iter((0..2000).map(|_| either())))).unwrap();
    assert!(
        nodes.contains(&"a".into()) && nodes.contains(&"c".into()) && !nodes.contains(&"b".into())
    );

    let (tell, expected) = mpsc::channel();
    let split = move |cluster: &Cluster| {
        let mut tasks = Vec::new();
        for number in 0..30 {
            let Target::Key(key) = Target::key(number) else { unreachable!() };
            tell.send(cluster.node_of_key(key).name.clone())?;
            tell.send(cluster.node_of_partition(number).name.clone())?;
            tasks.extend([Target::Key(key), Target::Partition(number)].map(on));
        }
        Ok(tasks)
    };
    let results = finish(engine.compute(ComputeOptions::default(), split, Ok).unwrap()).unwrap();
    let nodes: Vec<String> = results.values().unwrap();
    assert_eq!(nodes, Vec::from_iter(expected));
    assert!(results.iter().zip(&nodes).all(|(result, node)| *result.node == *node));
    assert!(["a", "b", "c"].iter().all(|name| nodes.contains(&name.to_string())));
}

fn a_crash_among_short_calls_is_put_down_to_its_task(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 2, MIB);
    let tasks = |retries| {
        Vec::from_iter((0..5000).map(|index| Task::new("crash", index == 4000).retries(retries)))
    };
    assert_fails(finish(submit(&engine, tasks(0))), &["task 4000", "worker process: died", "3"]);
    let failures = finish(submit(&engine, tasks(1))).unwrap();
    assert!((0..5000).all(|index| failures[index] == u8::from(index == 4000).to_string()));
}

fn a_call_that_ignores_its_cancelling_is_killed(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 1, MIB);
    let deaf = submit(&engine, [Task::new("deaf", sandbox.path(""))]);
    sandbox.await_file("entered");
    deaf.cancel();
    assert_eq!(finish(submit(&engine, [Task::new("node", ())])).unwrap(), ["local"]);
    assert_eq!(states(&deaf), [State::Cancelled]);
}
