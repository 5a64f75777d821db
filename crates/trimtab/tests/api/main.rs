//! The public API, and the conformance suite of the executors: every story runs on each of them.
//!
//! A worker process is this same binary, so `main` registers every job and serves first.

mod balancing;
mod compute;
mod examples;
mod failures;
mod joins;
mod plans;
mod properties;
mod results;
mod reuse;
mod rows;
mod shapes;
mod sharing;
mod support;
mod tables;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use trimtab::{ExecutorKind, Jobs};

/// A test's name, and what it does on one executor.
type Story = (&'static str, fn(ExecutorKind));

/// Lists functions as stories.
macro_rules! stories {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), $name)),*] };
}
use stories;

/// These run cargo, or name, add and remove nodes, which is up to Ray. `python/tests/cluster` has
/// their like.
const NOT_ON_RAY: &[&str] = &[
    "examples::",
    "local_nodes::",
    "mistakes_are_named_before_any_task_runs",
    "targets_choose_nodes",
    "partitions_run_at_home_and_move_when_it_is_lost",
    "idle_nodes_take_the_partitions_of_a_busy_one",
];

/// The variable sends every engine to that cluster, unless it names local nodes.
fn is_on_ray() -> bool {
    std::env::var_os("TRIMTAB_CLUSTER").is_some()
}

fn jobs() -> Jobs {
    [
        balancing::jobs,
        compute::jobs,
        rows::jobs,
        tables::jobs,
        reuse::jobs,
        failures::jobs,
        joins::jobs,
        plans::jobs,
        properties::jobs,
        results::jobs,
        shapes::jobs,
        sharing::jobs,
    ]
    .iter()
    .fold(Jobs::default(), |jobs, add| add(jobs))
}

fn main() -> ExitCode {
    trimtab::serve_if_worker(&jobs());
    compute::processes::coordinate_if_asked();
    if let Some(code) = compute::reruns::be_a_program_if_asked() {
        return code;
    }
    compute::units::restart_with_own_cache();
    let threads = ("threads", ExecutorKind::Threads);
    let processes = ("processes", ExecutorKind::Processes);
    let both = &[threads, processes][..];
    let topics = [
        ("balancing", balancing::STORIES, both),
        ("examples", examples::STORIES, both),
        ("failures", failures::STORIES, both),
        ("failures", failures::CRASHES, &[processes]),
        ("compute", compute::tasks::STORIES, both),
        ("compute", compute::tasks::CRASHES, &[processes]),
        ("compute", compute::processes::STORIES, &[processes]),
        ("compute", compute::queue::STORIES, both),
        ("compute", compute::reruns::STORIES, both),
        ("local_nodes", compute::failover::STORIES, both),
        ("local_nodes", compute::losses::STORIES, both),
        ("local_nodes", compute::shuffles::STORIES, both),
        ("compute", compute::units::STORIES, both),
        ("rows", rows::STORIES, both),
        ("tables", tables::STORIES, both),
        ("reuse", reuse::STORIES, both),
        ("joins", joins::STORIES, both),
        ("plans", plans::STORIES, both),
        ("properties", properties::STORIES, both),
        ("results", results::STORIES, both),
        ("shapes", shapes::STORIES, both),
        ("sharing", sharing::STORIES, both),
    ];
    let mut trials = Vec::new();
    for (topic, stories, executors) in topics {
        for &(name, story) in stories {
            let is_local = NOT_ON_RAY.iter().any(|part| format!("{topic}::{name}").contains(part));
            let on_ray = if is_local { &[][..] } else { &[("ray", ExecutorKind::Processes)] };
            let executors = if is_on_ray() { on_ray } else { executors };
            for &(on, executor) in executors {
                trials.push(Trial::test(format!("{topic}::{name}::{on}"), move || {
                    story(executor);
                    Ok(())
                }));
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
