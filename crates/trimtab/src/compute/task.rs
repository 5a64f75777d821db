//! What `split` returns, and what `reduce` is given.

use std::sync::Arc;

use trimtab_plan::TaskId;
use trimtab_plan::affinity::AffinityKey;

use super::{Type, encode};
use crate::dataset::take_value;
use crate::{BString, Error, Key, Result, Value};

/// Where a task runs, and where it goes if that node is lost. Losing a node never spends a retry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Target {
    /// Any node.
    #[default]
    Anywhere,
    /// The node of this name. If it is lost, the job fails.
    Node(String),
    /// Whichever of these has a slot first. The job fails if none is left.
    AnyOf(Vec<String>),
    /// The node of this key, and then the one that takes the key over. See [`Target::key`].
    Key(AffinityKey),
    /// The node of this partition of any table, and then the one that takes it over.
    Partition(u32),
    /// Becomes one task for each node that `split` saw, each like [`Target::Node`].
    EveryNode,
}

impl Target {
    /// The node of a key of your own. For a table's key, use the partition that the table gives.
    pub fn key(key: impl Key) -> Target {
        Target::Key(AffinityKey::named(key.encode_whole(&mut Vec::new())))
    }
}

/// A call of a registered function.
#[derive(Debug)]
#[must_use]
pub struct Task {
    pub(super) function: String,
    /// An argument that cannot be encoded fails the job when `split` has returned.
    pub(super) argument: std::result::Result<BString, Box<Error>>,
    pub(super) argument_type: Type,
    pub(super) target: Target,
    pub(super) priority: i32,
    pub(super) retries: Option<u32>,
    pub(super) units: Vec<String>,
}

impl Task {
    /// The argument must be of exactly the type that the function takes.
    pub fn new<A: Value>(function: impl Into<String>, argument: A) -> Task {
        Task {
            function: function.into(),
            argument: encode(&argument).map_err(Box::new),
            argument_type: Type::of::<A>(),
            target: Target::Anywhere,
            priority: 0,
            retries: None,
            units: Vec::new(),
        }
    }

    /// Where it runs.
    pub fn on(self, target: Target) -> Task {
        Task { target, ..self }
    }

    /// Added to its job's priority. Higher goes first, among the tasks of all jobs.
    pub fn priority(self, priority: i32) -> Task {
        Task { priority, ..self }
    }

    /// How often it is tried again after a failure, in place of its job's number.
    pub fn retries(self, retries: u32) -> Task {
        Task { retries: Some(retries), ..self }
    }

    /// Adds a [unit](crate::unit), as `NAME` or `NAME:VERSION`. The worker that runs the task installs
    /// it first: see [`super::TaskContext::unit`].
    pub fn unit(mut self, reference: impl Into<String>) -> Task {
        self.units.push(reference.into());
        self
    }
}

/// What one task returned.
#[derive(Clone, Debug)]
pub struct TaskResult {
    /// Its `index` is its place in the split.
    pub id: TaskId,
    /// The name of the node that it ran on.
    pub node: Arc<str>,
    pub(super) bytes: BString,
    pub(super) of_type: Type,
}

impl TaskResult {
    /// Fails unless `R` is the type that its function returns.
    pub fn value<R: Value>(&self) -> Result<R> {
        let (wanted, index, actual) = (Type::of::<R>(), self.id.index, self.of_type.name);
        if wanted.id != self.of_type.id {
            return Err(Error::Usage(format!(
                "task {index} returned {actual}, not {}",
                wanted.name
            )));
        }
        take_value(&mut &self.bytes[..])
    }
}

/// The result of every task, in split order. It is a slice of [`TaskResult`].
#[derive(Clone, Debug)]
pub struct Results(pub(super) Vec<TaskResult>);

impl Results {
    /// All values, if every task's function returns an `R`.
    pub fn values<R: Value>(&self) -> Result<Vec<R>> {
        self.iter().map(TaskResult::value).collect()
    }

    /// The result of one task.
    pub fn of(&self, id: TaskId) -> Option<&TaskResult> {
        self.get(id.index).filter(|result| result.id == id)
    }
}

impl std::ops::Deref for Results {
    type Target = [TaskResult];

    fn deref(&self) -> &[TaskResult] {
        &self.0
    }
}
