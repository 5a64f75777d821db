//! A job as Python describes it, and its translation into a plan.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use trimtab::{Job, Plan, UserResult};

use crate::arrow::{Known, RowsSink, RowsSource};
use crate::python::Functions;
use crate::steps::{Fold, Grouping, Groups, JoinKind, Records, Reducing, Selector};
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
    NamedLines {
        paths: Vec<PathBuf>,
    },
    Items {
        path: PathBuf,
    },
    Rows(RowsSource),
    Table(RowsSource),
    PersistedRecords(Kept),
    PersistedGroups(Kept),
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
        fold: Fold,
    },
    Join {
        how: JoinKind,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sink {
    Collect,
    /// It leaves what is known of the records, and of their keys, in this file.
    Persist {
        columns: PathBuf,
    },
    Lines {
        path: PathBuf,
    },
    Rows(RowsSink),
    Table(TableSink),
}

#[derive(Deserialize)]
struct Kept {
    path: PathBuf,
    columns: PathBuf,
}

impl Kept {
    /// Of its records, and of their keys.
    fn known(&self, job: &Job) -> UserResult<(Known, Known)> {
        let [records, key]: [Vec<u8>; 2] = serde_json::from_slice(&job.side_data(&self.columns)?)?;
        Ok((Known::from_bytes(&records)?, Known::from_bytes(&key)?))
    }
}

enum Built {
    Records(Records, Known),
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
    let Graph { steps, sink } = serde_json::from_slice(graph.as_bytes()).map_err(usage)?;
    let functions = Functions::new(functions.as_bytes().into());
    // A stored record may be an instance of one of the job's classes, so a worker loads those first.
    if crate::engine::is_worker() {
        pyo3::Python::attach(|py| {
            functions.load(py).map(drop).map_err(crate::python::Failure::from)
        })?;
    }
    let mut builder = Builder { job, steps: &steps, functions, shared: HashMap::new() };
    // A cluster's node may not see the paths as we do.
    let find = || Ok((0..steps.len()).map(|index| is_shared(&steps, index).into()).collect());
    let shared = job.remembered("shared steps", find)?;
    // In order, so that a long chain of shared steps needs no deep recursion.
    for index in (0..steps.len()).filter(|&index| shared[index] != 0) {
        let again: Box<dyn Fn() -> Built> = match builder.step(index)? {
            Built::Records(records, known) => {
                let shared = records.packed().shared();
                Box::new(move || Built::Records(Records::Packed(shared.read()), known.clone()))
            }
            Built::Groups(Groups { grouped, columns, key }) => {
                let shared = grouped.shared();
                Box::new(move || {
                    Built::Groups(Groups {
                        grouped: shared.read(),
                        columns: columns.clone(),
                        key: key.clone(),
                    })
                })
            }
        };
        builder.shared.insert(index, again);
    }
    let last = builder.step(steps.len() - 1)?;
    if let (Sink::Persist { columns }, false) = (&sink, crate::engine::is_worker()) {
        let (known, key) = match &last {
            Built::Records(_, known) => (known, &Known::Nothing),
            Built::Groups(Groups { columns, key, .. }) => (columns, key),
        };
        std::fs::write(columns, serde_json::to_vec(&[known.to_bytes()?, key.to_bytes()?])?)?;
    }
    Ok(match (last, sink) {
        (Built::Groups(groups), _) => groups.grouped.persist(),
        (Built::Records(records, _), Sink::Persist { .. }) => records.packed().persist(),
        (Built::Records(records, _), Sink::Collect) => records.packed().collect(),
        (Built::Records(records, _), Sink::Lines { path }) => records.lines().write_lines(path),
        (Built::Records(records, known), Sink::Rows(sink)) => sink.write(records, &known)?,
        (Built::Records(records, _), Sink::Table(sink)) => sink.write(records)?,
    })
}

/// Without the error's place, which is in JSON that the user has never seen.
pub fn usage(error: serde_json::Error) -> trimtab::Error {
    let message = error.to_string();
    trimtab::Error::Usage(
        message.rsplit_once(" at line ").map_or(&message[..], |(why, _)| why).into(),
    )
}

/// Reading a file again is cheaper than keeping it.
fn is_shared(steps: &[Step], index: usize) -> bool {
    let is_repeatable = match &steps[index].op {
        Op::Rows(source) if source.sets_rows_aside() => false,
        Op::Lines { paths } | Op::NamedLines { paths } | Op::Rows(RowsSource { paths, .. }) => {
            paths.iter().all(|path| {
                path.metadata()
                    .map_or(path.as_os_str() != "-", |found| found.is_file() || found.is_dir())
            })
        }
        _ => steps[index].inputs.is_empty(),
    };
    !is_repeatable && readers(steps, index).count() > 1
}

fn readers(steps: &[Step], index: usize) -> impl Iterator<Item = &Op> {
    steps[index..].iter().flat_map(move |step| {
        step.inputs.iter().filter(move |&&input| input == index).map(|_| &step.op)
    })
}

/// What a source or a function has just made.
fn fresh(records: Records) -> (Records, Known) {
    let known = if let Records::Rows(rows) = &records { rows.known() } else { Known::Nothing };
    (records, known)
}

impl Builder<'_> {
    fn step(&self, index: usize) -> UserResult<Built> {
        if let Some(again) = self.shared.get(&index) {
            return Ok(again());
        }
        let (Step { inputs, op }, job) = (&self.steps[index], self.job);
        let function = |number: &usize| self.functions.number(*number);
        let (records, known) = match op {
            Op::Lines { paths } => fresh(Records::of_lines(job.read_lines(paths))),
            Op::NamedLines { paths } => {
                fresh(Records::of_named_lines(job.read_named_text(paths).lines()))
            }
            Op::Items { path } => fresh(Records::of_items(job.read_lines([path]))),
            Op::Rows(source) => fresh(source.read(job, None)?),
            Op::Table(source) => fresh(table::read(source, job, None)?),
            Op::PersistedRecords(kept) => {
                (Records::Packed(job.persisted_records(&kept.path)?), kept.known(job)?.0)
            }
            Op::PersistedGroups(kept) => {
                let grouped = job.persisted_groups(&kept.path)?;
                let (columns, key) = kept.known(job)?;
                return Ok(Built::Groups(Groups { grouped, columns, key }));
            }
            Op::Map { function: map } => fresh(self.records(inputs[0])?.0.map(function(map))),
            Op::FlatMap { function: map } => {
                fresh(self.records(inputs[0])?.0.flat_map(function(map)))
            }
            Op::Filter { function: keep } => {
                let (records, known) = self.records(inputs[0])?;
                (records.filter(function(keep)), known)
            }
            Op::Sort { key, reverse } => {
                let (records, known) = self.records(inputs[0])?;
                (records.sort(known.clone(), key, *reverse, &self.functions)?, known)
            }
            Op::Group { grouping, keyed_by } => {
                return Ok(Built::Groups(self.group(index, grouping, keyed_by)?));
            }
            Op::Reduce(reducing) => fresh(reducing.apply(self.groups(inputs[0])?, &self.functions)),
            // Groups that are only counted need no values.
            Op::Combine { fold: Fold::Count }
                if let Op::Group { grouping, keyed_by } = &self.steps[inputs[0]].op
                    && !self.shared.contains_key(&inputs[0])
                    && let Some(ones) = grouping.for_counting() =>
            {
                fresh(self.group(inputs[0], &ones, keyed_by)?.combine(Fold::Add, &self.functions))
            }
            Op::Combine { fold } => fresh(self.groups(inputs[0])?.combine(*fold, &self.functions)),
            Op::Join { how } => fresh(self.groups(inputs[0])?.join(self.groups(inputs[1])?, *how)?),
        };
        Ok(Built::Records(records, known))
    }

    fn group(&self, index: usize, grouping: &Grouping, keyed_by: &[String]) -> UserResult<Groups> {
        let (input, job) = (self.steps[index].inputs[0], self.job);
        let records = match &self.steps[input].op {
            Op::Rows(source) if !self.shared.contains_key(&input) => {
                fresh(source.read(job, grouping.columns())?)
            }
            Op::Table(source) => fresh(table::read(source, job, grouping.columns())?),
            _ => self.records(input)?,
        };
        let is_combined = match readers(self.steps, index).collect::<Vec<_>>()[..] {
            [Op::Combine { fold: Fold::Count }] => grouping.for_counting().is_some(),
            [Op::Combine { .. }] => true,
            _ => false,
        };
        let groups = grouping.apply(records, is_combined, &self.functions)?;
        Ok(Groups { grouped: groups.grouped.keyed_by(keyed_by), ..groups })
    }

    fn records(&self, index: usize) -> UserResult<(Records, Known)> {
        let Built::Records(records, known) = self.step(index)? else {
            return Err("expected a Dataset".into());
        };
        Ok((records, known))
    }

    fn groups(&self, index: usize) -> UserResult<Groups> {
        let Built::Groups(groups) = self.step(index)? else {
            return Err("expected a Grouped".into());
        };
        Ok(groups)
    }
}
