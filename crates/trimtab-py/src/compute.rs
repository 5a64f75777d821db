//! Compute jobs. Every Python task calls one registered function, which finds the user's.

use pyo3::prelude::*;
use trimtab::compute::{AffinityKey, Cluster, ComputeOptions, Target, Task, TaskContext};
use trimtab::{BString, Engine, JobHandle, Jobs};

use crate::python::{self, Failure, attached};
use crate::values::key::{self, Use};
use crate::values::{Exactness, pack, unpack, with_buffers};

const FUNCTION: &str = "a Python function";

pub fn register(jobs: Jobs) -> Jobs {
    jobs.with_function(FUNCTION, |task: &TaskContext, call: BString| {
        attached(|py| {
            let units = task.units().map(|(release, folder)| (release.name(), folder.as_os_str()));
            let context = (task.id().index, task.node(), task.failures(), Vec::from_iter(units));
            packed(&python::RUN_TASK.get(py)?.call1((unpack(py, &call)?, context))?)
        })
    })
}

fn packed(object: &Bound<PyAny>) -> Result<BString, Failure> {
    let mut packed = Vec::new();
    pack(object, Exactness::Exact, &mut packed)?;
    Ok(packed.into())
}

/// A task as `trimtab._compute` hands it over: the call, the kind of target, the target, the
/// priority, the retries and the units.
type Described<'py> = (Bound<'py, PyAny>, String, Bound<'py, PyAny>, i32, Option<u32>, Vec<String>);

fn task((call, kind, target, priority, retries, units): Described) -> Result<Task, Failure> {
    let target = match &kind[..] {
        "node" => Target::Node(target.extract()?),
        "any_of" => Target::AnyOf(target.extract()?),
        "partition" => Target::Partition(target.extract()?),
        "key" => with_buffers(|[packed, encoded, ..]| {
            key::encode_object(&target, Use::Key, packed, encoded)
                .map(|_| Target::Key(AffinityKey::named(encoded)))
        })?,
        "every_node" => Target::EveryNode,
        _ => Target::Anywhere,
    };
    let task = Task::new(FUNCTION, packed(&call)?).on(target).priority(priority);
    let task = units.into_iter().fold(task, Task::unit);
    Ok(match retries {
        Some(retries) => task.retries(retries),
        None => task,
    })
}

/// `split` gets each node's name and slots, and `reduce` each task's node and value.
pub fn submit(
    engine: &Engine,
    options: ComputeOptions,
    split: Py<PyAny>,
    reduce: Py<PyAny>,
) -> trimtab::Result<JobHandle<Py<PyAny>>> {
    let split = move |cluster: &Cluster| {
        let nodes: Vec<_> =
            cluster.nodes().iter().map(|node| (&node.name[..], node.slots)).collect();
        attached(|py| {
            split
                .bind(py)
                .call1((nodes,))?
                .extract::<Vec<Described>>()?
                .into_iter()
                .map(task)
                .collect()
        })
    };
    engine.compute(options, split, move |results| {
        attached(|py| {
            let mut all = Vec::with_capacity(results.len());
            for result in results.iter() {
                all.push((&*result.node, unpack(py, &result.value::<BString>()?)?));
            }
            Ok(reduce.call1(py, (all,))?)
        })
    })
}
