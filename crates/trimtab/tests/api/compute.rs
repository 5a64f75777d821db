//! Compute jobs: their tasks, the queue that they share, and nodes that come and go.

pub mod failover;
pub mod losses;
pub mod processes;
pub mod queue;
pub mod reruns;
pub mod shuffles;
pub mod tasks;
pub mod units;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use trimtab::compute::{ComputeOptions, State, Task, TaskContext};
use trimtab::{BString, Engine, JobHandle, Jobs, UserResult};

use crate::support::*;

pub fn jobs(jobs: Jobs) -> Jobs {
    tasks::jobs(shuffles::jobs(processes::jobs(losses::jobs(units::jobs(reruns::jobs(jobs))))))
        .with_function("echo", |_, bytes: BString| Ok(bytes))
        .with_function("node", |task, (): ()| Ok(task.node().to_string()))
        .with_function("log", |task, (sandbox, entry): (PathBuf, String)| {
            append(&sandbox, &entry).map(|()| task.node().to_string())
        })
        .with_function("hold", hold)
}

fn append(sandbox: &Path, entry: &str) -> UserResult {
    let mut log = File::options().create(true).append(true).open(sandbox.join("log"))?;
    Ok(log.write_all(format!("{entry}\n").as_bytes())?)
}

/// Keeps its slot until the gate is opened, or it is cancelled.
fn hold(task: &TaskContext, sandbox: PathBuf) -> UserResult<String> {
    fs::write(sandbox.join(format!("entered-{}", task.node())), "")?;
    wait_until(|| task.is_cancelled() || sandbox.join("open").exists());
    if task.is_cancelled() {
        // The test may be over.
        let _ = fs::write(sandbox.join("noticed"), "");
    }
    Ok(task.node().into())
}

/// Tasks that return the name of their node.
impl Sandbox {
    fn holding(&self) -> Task {
        Task::new("hold", self.path(""))
    }

    fn logging(&self, entry: &str) -> Task {
        Task::new("log", (self.path(""), entry.to_string()))
    }

    fn log(&self) -> Vec<String> {
        fs::read_to_string(self.path("log")).unwrap_or_default().lines().map(String::from).collect()
    }

    fn await_file(&self, name: &str) {
        wait_until(|| self.path(name).exists());
    }

    fn open_gate(&self) {
        fs::write(self.path("open"), "").unwrap();
    }
}

type Job = JobHandle<Vec<String>>;

fn sandbox() -> Sandbox {
    Sandbox::new([""; 0])
}

/// Returns once the tasks are queued, or the job has ended.
fn submit_at(engine: &Engine, priority: i32, tasks: impl Into<Vec<Task>>) -> Job {
    let (options, tasks) = (ComputeOptions { priority, ..ComputeOptions::default() }, tasks.into());
    let job = engine.compute(options, |_| Ok(tasks), |results| Ok(results.values()?)).unwrap();
    wait_until(|| !job.tasks().is_empty() || job.state().finished.is_some());
    job
}

fn submit(engine: &Engine, tasks: impl Into<Vec<Task>>) -> Job {
    submit_at(engine, 0, tasks)
}

fn states<T>(job: &JobHandle<T>) -> Vec<State> {
    job.tasks().iter().map(|task| task.state).collect()
}
