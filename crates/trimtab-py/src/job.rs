//! Submitted jobs, and their results.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use pyo3::prelude::*;
use pyo3::types::PyList;
use trimtab::compute::{State, TaskState};
use trimtab::{BString, JobHandle, Persisted, Summary};

use crate::engine::exception;
use crate::values::unpack;

pub enum Handle {
    Shuffle(JobHandle),
    Compute(JobHandle<Py<PyAny>>),
}

/// A submitted job.
#[pyclass(frozen, module = "trimtab._native")]
pub struct Job(pub Handle);

macro_rules! with_handle {
    ($job:expr, |$handle:ident| $body:expr) => {
        match &$job.0 {
            Handle::Shuffle($handle) => $body,
            Handle::Compute($handle) => $body,
        }
    };
}

#[pymethods]
impl Job {
    fn ends_within(&self, py: Python, seconds: f64) -> bool {
        py.detach(|| {
            with_handle!(self, |handle| handle.ends_within(Duration::from_secs_f64(seconds)))
        })
    }

    fn cancel(&self) {
        with_handle!(self, |handle| handle.cancel());
    }

    fn set_priority(&self, priority: i32) -> bool {
        with_handle!(self, |handle| handle.set_priority(priority))
    }

    /// The running stage, the number of stages, and how much of that stage is done.
    fn progress(&self) -> (usize, usize, f32) {
        let trimtab::Progress { stage, stages, done } =
            with_handle!(self, |handle| handle.progress());
        (stage, stages, done)
    }

    /// The fields of `JobState`.
    fn state(&self) -> (u64, String, i32, Times) {
        let job = with_handle!(self, |handle| handle.state());
        (
            job.id.0,
            name(job.state),
            job.priority,
            times([Some(job.created), job.started, job.finished]),
        )
    }

    /// The fields of each `TaskState`.
    fn tasks(&self) -> Vec<(usize, usize, String, Option<String>, u32, Times)> {
        let fields = |task: TaskState| {
            let (node, times) = (
                task.node.as_deref().map(String::from),
                times([Some(task.created), task.started, task.finished]),
            );
            (task.id.stage.0, task.id.index, name(task.state), node, task.attempts, times)
        };
        with_handle!(self, |handle| handle.tasks()).into_iter().map(fields).collect()
    }

    /// Once, after the job has ended.
    fn take_result(&self, py: Python) -> PyResult<Py<PyAny>> {
        match &self.0 {
            Handle::Shuffle(handle) => {
                Ok(Py::new(py, Outcome::new(handle.take_result().map_err(exception)?))?.into_any())
            }
            Handle::Compute(handle) => match handle.take_result() {
                Err(trimtab::Error::RerunSucceeded) => Ok(py.None()),
                result => result.map_err(exception),
            },
        }
    }
}

/// Created, started and finished, as `time.time()` would have them.
type Times = [Option<f64>; 3];

fn times(times: [Option<SystemTime>; 3]) -> Times {
    times.map(|time| Some(time?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs_f64()))
}

fn name(state: State) -> String {
    format!("{state:?}").to_lowercase()
}

/// What came of a shuffle job.
#[pyclass(frozen, module = "trimtab._native")]
pub struct Outcome {
    summary: Summary,
    persisted: Option<Persisted>,
}

impl Outcome {
    fn new(mut summary: Summary) -> Outcome {
        Outcome { persisted: summary.persisted().ok(), summary }
    }
}

#[pymethods]
impl Outcome {
    fn records<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let records = self.summary.records::<BString>().map_err(exception)?;
        PyList::new(
            py,
            records.into_iter().map(|packed| unpack(py, &packed)).collect::<PyResult<Vec<_>>>()?,
        )
    }

    /// Its files last as long as this object.
    #[getter]
    fn persisted(&self) -> Option<PathBuf> {
        self.persisted.as_ref().map(|persisted| persisted.path().into())
    }

    #[getter]
    fn counters(&self) -> BTreeMap<String, i64> {
        self.summary.counters.clone()
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.summary.warnings.clone()
    }

    /// Seconds, records read and written, retries, steals and chopped keys.
    #[getter]
    fn figures(&self) -> (f64, u64, u64, u32, usize, usize) {
        let Summary { elapsed, input_lines, output_records, retries, steals, chopped_keys, .. } =
            self.summary;
        (elapsed.as_secs_f64(), input_lines, output_records, retries, steals, chopped_keys)
    }

    fn summary(&self) -> String {
        trimtab::console::summary(&self.summary)
    }

    fn report_json(&self) -> String {
        serde_json::to_string(&self.summary.report).expect("a report is plain data")
    }

    fn report_text(&self) -> String {
        self.summary.report.to_string()
    }

    fn report_html(&self) -> String {
        self.summary.report.to_html()
    }
}
