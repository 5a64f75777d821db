//! Calls into Python, and what comes of its exceptions.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;

/// An attribute of a module, imported when it is first needed.
pub struct Imported(&'static str, &'static str, PyOnceLock<Py<PyAny>>);

impl Imported {
    pub fn get<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<&'a Bound<'py, PyAny>> {
        self.2.import(py, self.0, self.1)
    }
}

macro_rules! imports {
    ($($name:ident = $module:literal $attribute:literal;)*) => {
        $(pub static $name: Imported = Imported($module, $attribute, PyOnceLock::new());)*
    };
}

imports! {
    CHAIN = "itertools" "chain";
    DECIMAL = "decimal" "Decimal";
    JSON_LOADS = "json" "loads";
    LOADS = "pickle" "loads";
    DUMPS = "trimtab._pickling" "dump_value";
    LOAD_FUNCTIONS = "trimtab._shipping" "load_functions";
    EXCEPTION = "trimtab._errors" "exception";
    ADD = "trimtab._values" "add";
    RUN_TASK = "trimtab._compute" "run_task";
    DESCRIBE = "trimtab._errors" "describe";
    SIMPLIFY = "trimtab._values" "simplify";
    WITH_NANOSECONDS = "trimtab._values" "with_nanoseconds";
}

/// Why a step failed, on its way to the engine.
pub struct Failure(Box<trimtab::Error>);

impl Failure {
    #[cold]
    pub fn in_row(self, row: usize) -> Failure {
        self.0.in_row(row).into()
    }

    /// No retry could help.
    pub fn of_record(message: String) -> Failure {
        trimtab::Error::Record(message).into()
    }
}

impl From<trimtab::Error> for Failure {
    fn from(error: trimtab::Error) -> Failure {
        Failure(error.into())
    }
}

impl From<PyErr> for Failure {
    #[cold]
    fn from(error: PyErr) -> Failure {
        let described =
            Python::attach(|py| DESCRIBE.get(py)?.call1((error.clone_ref(py),))?.extract());
        trimtab::Error::User(described.unwrap_or_else(|_| error.to_string())).into()
    }
}

impl From<Failure> for Box<dyn std::error::Error + Send + Sync> {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        crate::engine::exception(*failure.0)
    }
}

/// For the engine's functions that cannot fail.
#[inline]
pub fn or_abort<T>(result: Result<T, Failure>) -> T {
    result.unwrap_or_else(|failure| trimtab::abort_task(failure))
}

/// For those that can.
#[inline]
pub fn attached<T>(work: impl FnOnce(Python) -> Result<T, Failure>) -> trimtab::UserResult<T> {
    Ok(Python::attach(work)?)
}

/// A job's functions. The coordinator never unpickles them.
pub struct Functions {
    pickled: Vec<u8>,
    loaded: PyOnceLock<Vec<Py<PyAny>>>,
}

/// One of a job's functions.
#[derive(Clone)]
pub struct Function(Arc<Functions>, usize);

impl Functions {
    pub fn new(pickled: Vec<u8>) -> Arc<Functions> {
        Arc::new(Functions { pickled, loaded: PyOnceLock::new() })
    }

    #[inline]
    pub fn load(&self, py: Python) -> PyResult<&Vec<Py<PyAny>>> {
        self.loaded.get_or_try_init(py, || {
            LOAD_FUNCTIONS.get(py)?.call1((PyBytes::new(py, &self.pickled),))?.extract()
        })
    }

    pub fn number(self: &Arc<Self>, number: usize) -> Function {
        Function(self.clone(), number)
    }
}

impl Function {
    #[inline]
    pub fn get<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<&'a Bound<'py, PyAny>> {
        Ok(self.0.load(py)?[self.1].bind(py))
    }
}
