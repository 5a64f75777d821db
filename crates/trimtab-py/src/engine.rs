//! Engines, and the two ways in which Python is only a host: as a worker, and as the command.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use clap::{Args, FromArgMatches};
use pyo3::prelude::*;
use trimtab::{EngineOptions, Error, ExecutorKind, JobOptions, Jobs};

use crate::job::{Handle, Job};
use crate::python::{self, Failure};

pub const JOB: &str = "python";

static IS_WORKER: AtomicBool = AtomicBool::new(false);

pub fn is_worker() -> bool {
    IS_WORKER.load(Ordering::Relaxed)
}

pub fn jobs() -> Jobs {
    crate::compute::register(trimtab_cli::jobs().with(JOB, crate::graph::build))
}

pub fn exception(mut error: Error) -> PyErr {
    let call = error.take_failed_call();
    let (is_usage, is_cancelled) =
        (matches!(error, Error::Usage(_)), matches!(error, Error::Cancelled));
    let make = |py: Python| {
        python::EXCEPTION
            .get(py)?
            .call1((error.to_string(), is_usage, is_cancelled, error.failed_task(), call))
            .map(PyErr::from_value)
    };
    Python::attach(|py| make(py).unwrap_or_else(|other| other))
}

/// Python's keyword arguments arrive as flags, so that both have one meaning and one check.
pub fn parse<T: Args + FromArgMatches>(flags: Vec<OsString>) -> Result<T, Failure> {
    let command = T::augment_args(clap::Command::new("trimtab").no_binary_name(true));
    let parsed =
        command.try_get_matches_from(flags).and_then(|matches| T::from_arg_matches(&matches));
    let first_line = |error: clap::Error| {
        error.to_string().lines().next().unwrap_or_default().replacen("error: ", "", 1)
    };
    parsed.map_err(|error| Error::Usage(first_line(error)).into())
}

pub fn arguments(graph: String, functions: &[u8]) -> [OsString; 2] {
    [graph.into(), OsString::from_vec(functions.into())]
}

/// Worker processes and memory.
#[pyclass(frozen, module = "trimtab._native")]
pub struct Engine {
    engine: Mutex<Option<trimtab::Engine>>,
    /// Private, and gone when the engine is.
    #[pyo3(get)]
    folder: PathBuf,
    #[pyo3(get)]
    is_on_cluster: bool,
    #[pyo3(get)]
    workers: usize,
    /// What trimtab's own buffers leave to the workers' objects, in bytes.
    #[pyo3(get)]
    spare_memory: usize,
}

impl Engine {
    pub fn with<T>(
        &self,
        work: impl FnOnce(&trimtab::Engine) -> trimtab::Result<T>,
    ) -> Result<T, Failure> {
        let engine = self.engine.lock().unwrap_or_else(PoisonError::into_inner);
        let engine = engine.as_ref().ok_or_else(|| Error::Usage("the session is closed".into()))?;
        Ok(work(engine)?)
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(flags: Vec<OsString>) -> Result<Engine, Failure> {
        let options = EngineOptions { executor: ExecutorKind::Processes, ..parse(flags)? };
        let (workers, spare_memory) = options.workers_and_spare_memory()?;
        let engine = trimtab::Engine::start(jobs(), &options)?;
        let (folder, is_on_cluster) = (engine.folder().into(), options.cluster().is_some());
        Ok(Engine { engine: Some(engine).into(), folder, is_on_cluster, workers, spare_memory })
    }

    fn ship(&self, paths: Vec<PathBuf>) -> Result<(), Failure> {
        self.with(|engine| {
            engine.ship(paths);
            Ok(())
        })
    }

    fn submit(
        &self,
        py: Python,
        graph: String,
        functions: &[u8],
        flags: Vec<OsString>,
        priority: i32,
    ) -> Result<Job, Failure> {
        let options = JobOptions {
            priority,
            failed_reports: trimtab::console::state_folder(),
            ..parse(flags)?
        };
        py.detach(|| self.with(|engine| engine.submit(JOB, arguments(graph, functions), options)))
            .map(|handle| Job(Handle::Shuffle(handle)))
    }

    fn compute(
        &self,
        py: Python,
        split: Py<PyAny>,
        reduce: Py<PyAny>,
        options: (i32, u32, Option<PathBuf>, Option<usize>),
    ) -> Result<Job, Failure> {
        let (priority, retries, unit_store, rerun) = options;
        let options = trimtab::compute::ComputeOptions { priority, retries, unit_store, rerun };
        py.detach(|| self.with(|engine| crate::compute::submit(engine, options, split, reduce)))
            .map(|handle| Job(Handle::Compute(handle)))
    }

    /// In a forked child, where it has no threads and its files are the parent's.
    fn forget(&self) {
        std::mem::forget(self.engine.try_lock().ok().and_then(|mut engine| engine.take()));
    }

    fn close(&self, py: Python) {
        py.detach(|| drop(self.engine.lock().unwrap_or_else(PoisonError::into_inner).take()));
    }
}

/// Its threads may be waiting for the interpreter.
impl Drop for Engine {
    fn drop(&mut self) {
        Python::try_attach(|py| self.close(py));
    }
}

/// `command` must lead to [`serve`].
#[pyfunction]
pub fn set_worker_command(command: Vec<OsString>, environment: Vec<(OsString, OsString)>) {
    trimtab::start_workers_with(move || {
        let mut worker = Command::new(&command[0]);
        worker.args(&command[1..]).envs(environment.clone());
        worker
    });
}

/// The packages that a cluster's nodes get.
#[pyfunction]
pub fn set_node_program(interpreter: PathBuf, packages: Vec<PathBuf>) {
    trimtab::start_nodes_with(interpreter, packages, "trimtab._worker");
}

#[pyfunction]
pub fn shipped(py: Python, path: PathBuf) -> Result<OsString, Failure> {
    Ok(py.detach(|| trimtab::shipped(path))?.into())
}

#[pyfunction]
pub fn send_home(folder: PathBuf, name: &str, content: &[u8]) -> Result<(), Failure> {
    Ok(trimtab::send_home(&folder, name, content)?)
}

#[pyfunction]
pub fn node_resources() -> Option<(OsString, usize, usize)> {
    // Not a `Path`: an import hook calls this, and must import nothing.
    trimtab::node_resources().map(|(folder, workers, memory)| (folder.into(), workers, memory))
}

/// Runs attempts on this thread until the coordinator goes away.
#[pyfunction]
pub fn serve() {
    IS_WORKER.store(true, Ordering::Relaxed);
    trimtab::serve_if_worker(&jobs());
}

/// Adds to a counter, and tells whether this thread is running a task.
#[pyfunction]
pub fn count(name: &str, amount: i64) -> bool {
    trimtab::count(name, amount)
}

/// The `trimtab` command. Returns its exit code.
#[pyfunction]
pub fn command_line(py: Python, arguments: Vec<OsString>, python: PathBuf) -> u8 {
    let code = py.detach(|| trimtab_cli::main(arguments, Some(&python)));
    (0..=u8::MAX).find(|&number| ExitCode::from(number) == code).unwrap_or(1)
}
