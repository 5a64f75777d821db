//! Registered functions, and calls of them.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use trimtab_plan::TaskId;

use super::{Type, encode};
use crate::dataset::take_value;
use crate::executor::End;
use crate::unit::{Installed, Release};
use crate::{BString, Error, Jobs, Result, UserResult, Value, panics};

type Body = dyn Fn(&TaskContext, &[u8]) -> Result<BString> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Function {
    pub(super) argument: Type,
    pub(super) result: Type,
    body: Arc<Body>,
}

impl Jobs {
    /// Adds a function that the tasks of compute jobs can call. Give it several arguments as a tuple
    /// or a struct, and raw bytes as a [`BString`].
    #[must_use]
    pub fn with_function<A: Value, R: Value>(
        mut self,
        name: &str,
        function: impl Fn(&TaskContext, A) -> UserResult<R> + Send + Sync + 'static,
    ) -> Jobs {
        let body = Arc::new(move |context: &TaskContext, mut argument: &[u8]| {
            encode(&function(context, take_value(&mut argument)?).map_err(Error::user)?)
        });
        let function = Function { argument: Type::of::<A>(), result: Type::of::<R>(), body };
        self.functions.insert(name.into(), function);
        self
    }

    pub(super) fn function(&self, name: &str) -> Result<&Function> {
        let unknown = || Error::Usage(format!("there is no function named {name:?}"));
        self.functions.get(name).ok_or_else(unknown)
    }
}

/// What all attempts at a task share.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Request {
    pub function: String,
    pub argument: BString,
    pub units: Vec<Arc<Release>>,
}

/// An attempt at a compute task, as data.
#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    pub request: Arc<Request>,
    pub task: TaskId,
    pub failures: u32,
}

impl Call {
    pub fn run(&self, jobs: &Jobs, node: &str, cancelled: &AtomicBool) -> End {
        let Request { function, argument, units } = &*self.request;
        let call = || {
            let installed = units.iter().map(|unit| unit.install()).collect::<Result<_>>()?;
            let context = TaskContext { call: self, node, cancelled, installed };
            (jobs.function(function)?.body)(&context, argument)
        };
        match panics::catch(call) {
            Ok(answer) => End::Answered(answer),
            Err(error) => End::failure(error),
        }
    }
}

/// What a function can know of the task that calls it.
pub struct TaskContext<'a> {
    call: &'a Call,
    node: &'a str,
    cancelled: &'a AtomicBool,
    installed: Vec<Installed>,
}

impl TaskContext<'_> {
    /// The same in every attempt.
    pub fn id(&self) -> TaskId {
        self.call.task
    }

    /// The name of the node that it is running on.
    pub fn node(&self) -> &str {
        self.node
    }

    /// How many earlier attempts failed. One whose node was lost does not count.
    pub fn failures(&self) -> u32 {
        self.call.failures
    }

    /// The units that the task named, in that order, each with its folder on this machine.
    pub fn units(&self) -> impl Iterator<Item = (&Release, &Path)> {
        let releases = self.call.request.units.iter().map(Arc::as_ref);
        releases.zip(self.installed.iter().map(Installed::path))
    }

    /// The folder of one of those, by its name without a version.
    pub fn unit(&self, name: &str) -> Result<&Path> {
        let found = self.units().find(|(release, _)| release.name() == name);
        let unnamed = || Error::Usage(format!("the task does not name the unit {name:?}"));
        found.map(|(_, folder)| folder).ok_or_else(unnamed)
    }

    /// Whether its result is no longer wanted. A long function should look now and then, and return.
    /// A thread keeps its slot until then; a worker process is killed after half a second.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}
