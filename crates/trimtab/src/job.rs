//! Jobs by name, and what a job's function has to build with.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cluster::Needs;
use crate::compute::Function;
use crate::remote::Caches;
use crate::{
    BStr, Counter, Dataset, Error, JobOptions, Plan, Result, SampledPlan, Text, UserResult, panics,
};

type Builder = dyn Fn(&Job) -> UserResult<Plan> + Send + Sync;

/// The jobs and functions that a program can run. A worker process finds their code here by name.
#[derive(Clone, Default)]
pub struct Jobs {
    builders: BTreeMap<String, Arc<Builder>>,
    pub(crate) functions: BTreeMap<String, Function>,
    /// Compute jobs, each of its own types.
    pub(crate) recipes: BTreeMap<String, Arc<dyn Any + Send + Sync>>,
}

/// All that any process needs to build the same plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JobSpec {
    pub name: String,
    pub arguments: Vec<OsString>,
    pub options: JobOptions,
    /// Filled by the first build, so that later ones see the same bytes.
    pub side_data: BTreeMap<OsString, Arc<[u8]>>,
}

impl JobSpec {
    pub fn new(
        name: &str,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
        options: JobOptions,
    ) -> JobSpec {
        let arguments = arguments.into_iter().map(Into::into).collect();
        JobSpec { name: name.into(), arguments, options, side_data: BTreeMap::new() }
    }
}

/// A job that is ready to run in this process.
pub(crate) struct BuiltJob {
    pub spec: JobSpec,
    pub plan: Plan,
    pub counter_names: Vec<String>,
    pub caches: Caches,
    pub needs: Needs,
}

thread_local! {
    /// Of the job that this thread is building. Its steps do not know their [`Job`].
    static NEEDS: RefCell<Option<Needs>> = RefCell::default();
}

pub(crate) fn note_command(command: &str) {
    NEEDS.with_borrow_mut(|needs| needs.as_mut().map(|it| it.commands.push(command.into())));
}

impl Jobs {
    /// Adds a job. `build` must make the same plan whenever it gets the same arguments.
    #[must_use]
    pub fn with(
        mut self,
        name: &str,
        build: impl Fn(&Job) -> UserResult<Plan> + Send + Sync + 'static,
    ) -> Jobs {
        self.builders.insert(name.into(), Arc::new(build));
        self
    }

    pub(crate) fn build(&self, mut spec: JobSpec) -> Result<BuiltJob> {
        let unknown = || Error::Usage(format!("there is no job named {:?}", spec.name));
        let build = self.builders.get(&spec.name).ok_or_else(unknown)?;
        let mut job = Job {
            placement: None,
            is_sample: spec.options.sample.is_some(),
            arguments: spec.arguments.clone(),
            side_data: std::mem::take(&mut spec.side_data).into(),
            counter_names: RefCell::default(),
        };
        if let Some(path) = &spec.options.plan {
            let sampled = SampledPlan::from_json(&job.side_data(path)?);
            job.placement = Some(
                sampled
                    .map_err(|error| Error::Usage(format!("{}: {error}", path.display())))?
                    .placement,
            );
        }
        NEEDS.set(Some(Needs::default()));
        let mut plan = panics::catch(|| build(&job).map_err(Error::user))?;
        if job.is_sample {
            plan.destination.print_instead();
            spec.options.compress = None;
        }
        if let Some(placement) = &job.placement {
            plan.check_placement(placement)?;
        }
        spec.side_data = job.side_data.into_inner();
        let counter_names = job.counter_names.into_inner();
        Ok(BuiltJob {
            spec,
            plan,
            counter_names,
            caches: Caches::default(),
            needs: NEEDS.take().unwrap_or_default(),
        })
    }
}

/// A job being built: its arguments, inputs, counters and side data.
pub struct Job {
    placement: Option<Arc<trimtab_plan::Placement>>,
    is_sample: bool,
    arguments: Vec<OsString>,
    side_data: RefCell<BTreeMap<OsString, Arc<[u8]>>>,
    counter_names: RefCell<Vec<String>>,
}

impl Job {
    /// The job's own arguments, without the program's name or the shared flags.
    pub fn arguments(&self) -> &[OsString] {
        &self.arguments
    }

    /// The arguments as paths, if there are exactly as many as `names`, which the error shows.
    /// With `--sample`, a last one named `OUT` or `OUTPUT` may be left out.
    pub fn paths<const N: usize>(&self, names: [&str; N]) -> Result<[PathBuf; N]> {
        let mut paths: Vec<PathBuf> = self.arguments.iter().map(PathBuf::from).collect();
        if self.is_sample && matches!(names.get(paths.len()..), Some(["OUT" | "OUTPUT"])) {
            paths.push("-".into());
        }
        let usage = |_| Error::Usage(format!("expected the arguments {}", names.join(" ")));
        paths.try_into().map_err(usage)
    }

    /// The text of files, folders or patterns, plain or compressed. `-` is standard input.
    pub fn read_text(&self, inputs: impl IntoIterator<Item = impl Into<PathBuf>>) -> Text {
        Text::read(inputs.into_iter().map(Into::into).collect(), self.placement.clone(), false)
    }

    /// Like [`Job::read_text`], with its file's name and a tab before each line.
    pub fn read_named_text(&self, inputs: impl IntoIterator<Item = impl Into<PathBuf>>) -> Text {
        Text::read(inputs.into_iter().map(Into::into).collect(), self.placement.clone(), true)
    }

    /// The lines of [`Job::read_text`], without their line ends. They need not be UTF-8.
    pub fn read_lines(
        &self,
        inputs: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Dataset<BStr> {
        self.read_text(inputs).lines()
    }

    /// A sum that the job's functions add to, and [`crate::Summary::counters`] shows.
    /// Failed attempts do not count.
    pub fn counter(&self, name: &str) -> Counter {
        let mut names = self.counter_names.borrow_mut();
        names.push(name.into());
        Counter(names.len() - 1)
    }

    /// The bytes of a small file that the job's functions need, such as a look-up table.
    /// It is read once, and sent to every worker.
    pub fn side_data(&self, path: impl AsRef<Path>) -> Result<Arc<[u8]>> {
        let path = path.as_ref();
        let read = || Ok(trimtab_io::read_file(path)?);
        self.sent_as(path.into(), read)
    }

    /// Has the files that a command names copied to every node, as [`Text::pipe`] does for its own.
    pub fn ship_named_in(&self, command: &str) {
        note_command(command);
    }

    /// Has a file or folder copied to every node, if the job runs on a cluster. [`crate::shipped`]
    /// finds it there, and so does a relative path. Files that a command names need none of this.
    pub fn ship(&self, path: impl Into<PathBuf>) {
        NEEDS.with_borrow_mut(|needs| needs.as_mut().map(|it| it.shipped.push(path.into())));
    }

    /// Bytes that the first build makes, and that every later one is sent. Use it for whatever the
    /// plan depends on that a worker might find different.
    pub fn remembered(
        &self,
        name: &str,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Arc<[u8]>> {
        // No path holds a NUL.
        self.sent_as(format!("\0{name}").into(), make)
    }

    fn sent_as(&self, key: OsString, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Arc<[u8]>> {
        if let Some(bytes) = self.side_data.borrow().get(&key) {
            return Ok(bytes.clone());
        }
        let bytes: Arc<[u8]> = make()?.into();
        self.side_data.borrow_mut().insert(key, bytes.clone());
        Ok(bytes)
    }
}
