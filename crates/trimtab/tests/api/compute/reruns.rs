//! The task that failed a job, run again by itself.

use std::process::{Command, ExitCode};

use trimtab::compute::Cluster;
use trimtab::{Error, ExecutorKind};

use super::*;

pub const STORIES: &[crate::Story] = crate::stories![
    a_failed_task_can_be_rerun_alone,
    a_program_prints_the_command_that_reruns_its_task,
];

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with_function("pass", |task, sandbox: PathBuf| match sandbox.join("open").exists() {
        true => append(&sandbox, "passed"),
        false => Err(format!("task {} found the gate shut", task.id().index).into()),
    })
}

fn a_failed_task_can_be_rerun_alone(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 2, MIB);
    let run = |rerun| {
        let tasks = needing_the_gate(&sandbox.path(""));
        let options = ComputeOptions { rerun, ..ComputeOptions::default() };
        let reduce = |_| Err::<(), _>("reduced".into());
        engine.compute(options, |_| Ok(tasks), reduce).unwrap().wait().unwrap_err()
    };
    assert!(run(None).to_string().ends_with("`rerun: Some(2)`"));
    assert!(run(Some(2)).to_string().ends_with("task 2 found the gate shut"));
    assert!(run(Some(4)).to_string().contains("only 4 tasks"));
    sandbox.open_gate();
    assert!(matches!(run(Some(2)), Error::RerunSucceeded));
    assert_eq!(sandbox.log().iter().filter(|entry| *entry == "passed").count(), 1);
}

const SANDBOX_OF_PROGRAM: &str = "TRIMTAB_TEST_COMPUTE_PROGRAM";

/// Makes this binary a program that is one compute job.
pub fn be_a_program_if_asked() -> Option<ExitCode> {
    let sandbox = PathBuf::from(std::env::var_os(SANDBOX_OF_PROGRAM)?);
    let split = move |_: &Cluster, _| Ok(needing_the_gate(&sandbox));
    Some(trimtab::console::compute(crate::jobs(), split, |_| Err("reduced".into())))
}

fn a_program_prints_the_command_that_reruns_its_task(executor: ExecutorKind) {
    let sandbox = sandbox();
    let shell = |line: &str| {
        let mut bash = Command::new("bash");
        let ended = bash.args(["-c", line]).env(SANDBOX_OF_PROGRAM, sandbox.path("")).output();
        ended.map(|ended| (ended.status.code(), String::from_utf8(ended.stderr).unwrap())).unwrap()
    };
    let (program, executor) = (std::env::current_exe().unwrap(), format!("{executor:?}"));
    let (code, said) = shell(&format!("{program:?} --executor {} -- -x", executor.to_lowercase()));
    assert_eq!(code, Some(1), "{said}");
    let _ = fs::remove_file(sandbox.path("log"));
    sandbox.open_gate();
    let (code, said) = shell(said.split("only that task again:\n").nth(1).unwrap());
    assert!(code == Some(0) && said.contains("succeeded this time"), "{said}");
    assert_eq!(sandbox.log(), ["passed"]);
}

/// Of four tasks, the third fails until the gate is open.
fn needing_the_gate(sandbox: &Path) -> Vec<Task> {
    let task = |place| match place {
        2 => Task::new("pass", sandbox.to_owned()),
        _ => Task::new("log", (sandbox.to_owned(), String::from("other"))),
    };
    (0..4).map(task).collect()
}
