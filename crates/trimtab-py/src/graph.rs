//! A job as Python describes it, and its translation into a plan.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use trimtab::{Job, Plan, UserResult};

use crate::arrow::{RowsSink, RowsSource};
use crate::python::Functions;
use crate::steps::{Grouping, Groups, JoinKind, Records, Reducing, Selector};
use crate::table::{self, TableSink};

/// Steps come after those that they read. The last is what the sink gets.
#[derive(Deserialize)]
struct Graph {
    steps: Vec<Step>,
    sink: Sink,
}

#[derive(Deserialize)]
struct Step {
    inputs: Vec<usize>,
    op: Op,
}

/// A function is its number among the job's.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Op {
    Lines {
        paths: Vec<PathBuf>,
    },
    Items {
        path: PathBuf,
    },
    Rows(RowsSource),
    Table(RowsSource),
    PersistedRecords {
        path: PathBuf,
    },
    PersistedGroups {
        path: PathBuf,
    },
    Map {
        function: usize,
    },
    FlatMap {
        function: usize,
    },
    Filter {
        function: usize,
    },
    Sort {
        key: Selector,
        reverse: bool,
    },
    Group {
        #[serde(flatten)]
        grouping: Grouping,
        /// The columns of a table that are the key.
        #[serde(default)]
        keyed_by: Vec<String>,
    },
    Reduce(Reducing),
    Combine {
        function: Option<usize>,
    },
    Join {
        how: JoinKind,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sink {
    Collect,
    Persist,
    Lines { path: PathBuf },
    Rows(RowsSink),
    Table(TableSink),
}

enum Built {
    Records(Records),
    Groups(Groups),
}

struct Builder<'a> {
    job: &'a Job,
    steps: &'a [Step],
    functions: Arc<Functions>,
    /// Steps that several others read.
    shared: HashMap<usize, Box<dyn Fn() -> Built>>,
}

/// The job's arguments are the graph as JSON, and the pickled functions.
pub fn build(job: &Job) -> UserResult<Plan> {
    let [graph, functions] = job.arguments() else { return Err("this is not a Python job".into()) };
    let Graph { steps, sink } = serde_json::from_slice(graph.as_bytes())?;
    let functions = Functions::new(functions.as_bytes().into());
    // A stored record may be an instance of one of the job's classes, so a worker loads those first.
    if crate::engine::is_worker() {
        pyo3::Python::attach(|py| {
            functions.load(py).map(drop).map_err(crate::python::Failure::from)
        })?;
    }
    let mut builder = Builder { job, steps: &steps, functions, shared: HashMap::new() };
    // In order, so that a long chain of shared steps needs no deep recursion.
    for index in (0..steps.len()).filter(|&index| is_shared(&steps, index)) {
        let again: Box<dyn Fn() -> Built> = match builder.step(index)? {
            Built::Records(records) => {
                let shared = records.packed().shared();
                Box::new(move || Built::Records(Records::Packed(shared.read())))
            }
            Built::Groups(Groups { grouped, columns }) => {
                let shared = grouped.shared();
                Box::new(move || {
                    Built::Groups(Groups { grouped: shared.read(), columns: columns.clone() })
                })
            }
        };
        builder.shared.insert(index, again);
    }
    Ok(match (builder.step(steps.len() - 1)?, sink) {
        (Built::Groups(groups), _) => groups.grouped.persist(),
        (Built::Records(records), Sink::Persist) => records.packed().persist(),
        (Built::Records(records), Sink::Collect) => records.packed().collect(),
        (Built::Records(records), Sink::Lines { path }) => records.lines().write_lines(path),
        (Built::Records(records), Sink::Rows(sink)) => sink.write(records)?,
        (Built::Records(records), Sink::Table(sink)) => sink.write(records)?,
    })
}

/// Reading a file again is cheaper than keeping it.
fn is_shared(steps: &[Step], index: usize) -> bool {
    let is_repeatable = match &steps[index].op {
        Op::Lines { paths } | Op::Rows(RowsSource { paths, .. }) => paths.iter().all(|path| {
            path.metadata()
                .map_or(path.as_os_str() != "-", |found| found.is_file() || found.is_dir())
        }),
        _ => steps[index].inputs.is_empty(),
    };
    !is_repeatable && readers(steps, index).count() > 1
}

fn readers(steps: &[Step], index: usize) -> impl Iterator<Item = &Op> {
    steps[index..].iter().flat_map(move |step| {
        step.inputs.iter().filter(move |&&input| input == index).map(|_| &step.op)
    })
}

impl Builder<'_> {
    fn step(&self, index: usize) -> UserResult<Built> {
        if let Some(again) = self.shared.get(&index) {
            return Ok(again());
        }
        let (Step { inputs, op }, job) = (&self.steps[index], self.job);
        let function = |number: &usize| self.functions.number(*number);
        Ok(Built::Records(match op {
            Op::Lines { paths } => Records::of_lines(job.read_lines(paths)),
            Op::Items { path } => Records::of_items(job.read_lines([path])),
            Op::Rows(source) => source.read(job, None)?,
            Op::Table(source) => table::read(source, job, None)?,
            Op::PersistedRecords { path } => Records::Packed(job.persisted_records(path)?),
            Op::PersistedGroups { path } => {
                let grouped = job.persisted_groups(path)?;
                return Ok(Built::Groups(Groups { grouped, columns: None }));
            }
            Op::Map { function: map } => self.records(inputs[0])?.map(function(map)),
            Op::FlatMap { function: map } => self.records(inputs[0])?.flat_map(function(map)),
            Op::Filter { function: keep } => self.records(inputs[0])?.filter(function(keep)),
            Op::Sort { key, reverse } => {
                self.records(inputs[0])?.sort(key, *reverse, &self.functions)?
            }
            Op::Group { grouping, keyed_by } => {
                let records = match &self.steps[inputs[0]].op {
                    Op::Rows(source) if !self.shared.contains_key(&inputs[0]) => {
                        source.read(job, grouping.columns())?
                    }
                    Op::Table(source) => table::read(source, job, grouping.columns())?,
                    _ => self.records(inputs[0])?,
                };
                let readers: Vec<&Op> = readers(self.steps, index).collect();
                let is_combined = matches!(readers[..], [Op::Combine { .. }]);
                let groups = grouping.apply(records, is_combined, &self.functions)?;
                let grouped = groups.grouped.keyed_by(keyed_by);
                return Ok(Built::Groups(Groups { grouped, ..groups }));
            }
            Op::Reduce(reducing) => reducing.apply(self.groups(inputs[0])?, &self.functions),
            Op::Combine { function: with } => {
                self.groups(inputs[0])?.combine(with.as_ref().map(function))
            }
            Op::Join { how } => self.groups(inputs[0])?.join(self.groups(inputs[1])?, *how),
        }))
    }

    fn records(&self, index: usize) -> UserResult<Records> {
        let Built::Records(records) = self.step(index)? else {
            return Err("expected a Dataset".into());
        };
        Ok(records)
    }

    fn groups(&self, index: usize) -> UserResult<Groups> {
        let Built::Groups(groups) = self.step(index)? else {
            return Err("expected a Grouped".into());
        };
        Ok(groups)
    }
}
