//! Runs jobs.
//!
//! Each job has a [`driver`] thread, which does what may block: listing and spooling the input, and
//! publishing the output. In between, the one [`coordinator`] thread runs the stages of all jobs.

mod blocks;
mod calls;
mod coordinator;
mod delivery;
mod driver;
mod failed;
mod handle;
mod history;
mod locality;
mod nodes;
mod rerun;
pub(crate) mod set_aside;
mod stage;
mod stages;
mod status;
mod summary;
mod tasks;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use trimtab_io::Scratch;
use trimtab_plan::JobId;
use trimtab_plan::scheduler::Scheduler;
use trimtab_plan::weighted::Node;

use crate::cluster::{Head, Lease, Needs, RayExecutor};
use crate::executor::{Notify, lock};
use crate::job::JobSpec;
use crate::{EngineOptions, Error, JobOptions, Jobs, Result, executor, panics};
pub(crate) use calls::CallsJob;
pub(crate) use coordinator::Message;
use driver::Driver;
pub use handle::JobHandle;
pub(crate) use nodes::{Membership, Nodes};
pub(crate) use rerun::TASK_FILE;
pub(crate) use status::Status;
pub use status::{JobState, Progress, State, TaskState};
pub use summary::Summary;

/// How long a dropped engine waits for its jobs to clear up. One may be stuck on a full pipe.
const CLEARING_UP: Duration = Duration::from_secs(1);

/// Workers and memory, shared by any number of jobs. Dropping it cancels those that still run.
///
/// ```
/// # use trimtab::*;
/// # let file = tempfile::NamedTempFile::new()?;
/// # std::fs::write(&file, "one\nthree\n")?;
/// # let path = file.path();
/// let jobs = Jobs::default().with("lengths", |job| {
///     Ok(job.read_lines(job.arguments()).map(|line| line.len()).collect())
/// });
/// let engine = Engine::start(jobs, &EngineOptions::default())?;
/// let summary = engine.submit("lengths", [path], JobOptions::default())?.wait()?;
/// assert_eq!(summary.records::<usize>()?, [3, 5]);
/// # UserResult::Ok(())
/// ```
pub struct Engine {
    jobs: Arc<Jobs>,
    nodes: Arc<Membership>,
    cluster: Option<Arc<Head>>,
    /// What the options ship with every job, and what [`Engine::ship`] does.
    shipped: (Vec<PathBuf>, Mutex<Vec<PathBuf>>),
    jobs_submitted: AtomicU64,
    unfinished: Arc<Mutex<HashMap<JobId, Arc<Status>>>>,
    max_unfinished: usize,
    messages: mpsc::Sender<Message>,
    coordinator: Option<JoinHandle<()>>,
    scratch: Scratch,
}

/// What a job's own thread starts with.
pub(crate) struct Submission {
    pub id: JobId,
    pub status: Arc<Status>,
    pub messages: mpsc::Sender<Message>,
    pub lease: Option<Lease>,
    nodes: Arc<Membership>,
}

impl Submission {
    /// On a cluster, it waits until there are some, and until they have what the job needs.
    pub fn ready_nodes(&self, needs: impl FnOnce(&Lease) -> Result<Needs>) -> Result<Arc<Nodes>> {
        let Some(lease) = &self.lease else { return Ok(self.nodes.now()) };
        lease.prepare(needs(lease)?)?;
        loop {
            match self.nodes.now() {
                nodes if nodes.live.is_empty() => lease.wait_for_nodes()?,
                nodes => return Ok(nodes),
            }
        }
    }
}

impl Engine {
    /// Starts an engine that can run `jobs`, and clears what killed runs left in the scratch folder.
    pub fn start(jobs: Jobs, options: &EngineOptions) -> Result<Engine> {
        let nodes = Nodes::new(options)?;
        let (budget, scratch) = (nodes.budget, Scratch::create(&options.scratch())?);
        let (messages, inbox) = mpsc::channel();
        let (nodes, notices) =
            (Arc::new(Membership::new(nodes, messages.clone())), messages.clone());
        let notify: Notify = Arc::new(move |notice| drop(notices.send(Message::Notice(notice))));
        let connect = |address: String| {
            Head::connect(&address, options, scratch.path(), (nodes.clone(), notify.clone()))
        };
        let cluster = options.cluster().map(connect).transpose()?;
        let executor = match cluster.clone() {
            Some(head) => Box::new(RayExecutor::new(head, notify)),
            None => executor::start(options, &jobs, budget, scratch.path(), notify),
        };
        let scheduler = cluster.as_ref().map(|_| Scheduler::across_a_network()).unwrap_or_default();
        let (capacity, max_tasks) = (nodes.capacity(), options.max_queued_tasks());
        Ok(Engine {
            jobs: jobs.into(),
            nodes,
            cluster,
            shipped: (options.shipped(), Mutex::default()),
            jobs_submitted: AtomicU64::new(0),
            unfinished: Arc::default(),
            max_unfinished: options.max_queued_jobs(),
            messages,
            coordinator: Some(spawn(move || {
                coordinator::run(scheduler, executor, capacity, max_tasks, inbox)
            })?),
            scratch,
        })
    }

    /// Builds the job of that name from `arguments`, and starts it.
    pub fn submit(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
        mut options: JobOptions,
    ) -> Result<JobHandle> {
        options.remote.settle()?;
        options.placement.validate().map_err(|error| Error::Usage(error.to_string()))?;
        let (priority, scratch) = (options.priority, self.scratch.path().into());
        let job = self.jobs.build(JobSpec::new(name, arguments, options))?.into();
        let budget = self.nodes.now().budget;
        self.launch(priority, move |submission| Driver { job, budget, scratch, submission }.run())
    }

    /// In the order in which they joined. On a cluster, this waits until there are some.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        if self.cluster.is_none() {
            return Ok(self.nodes.now().live.clone());
        }
        self.launch(0, |job| Ok(job.ready_nodes(|_| Ok(Needs::default()))?.live.clone()))?.wait()
    }

    /// A private folder that goes with the engine. Workers on any node read its files through
    /// [`crate::shipped`], so none may change once it is written.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Has these files and folders shipped with every job from now on, in place of those of the
    /// last call: see [`crate::Job::ship`].
    pub fn ship(&self, paths: Vec<PathBuf>) {
        *lock(&self.shipped.1) = paths;
    }

    /// Adds a node on this machine, which takes its part of what is waiting. The engine's memory is
    /// divided anew for the attempts that start from now on.
    pub fn add_node(&self, name: &str, slots: usize) -> Result<()> {
        self.nodes.add(name, slots)
    }

    /// Loses a node, with its running attempts and the shuffle output that it kept. Their tasks run
    /// again on other nodes, at no cost in retries. The last node cannot be removed.
    pub fn remove_node(&self, name: &str) -> Result<()> {
        self.nodes.remove(name)
    }

    pub(crate) fn jobs(&self) -> &Arc<Jobs> {
        &self.jobs
    }

    /// Gives a job its id, its thread and its handle.
    pub(crate) fn launch<T: Send + 'static>(
        &self,
        priority: i32,
        drive: impl FnOnce(Submission) -> Result<T> + Send + 'static,
    ) -> Result<JobHandle<T>> {
        let mut unfinished = lock(&self.unfinished);
        if unfinished.len() >= self.max_unfinished {
            let most = self.max_unfinished;
            return Err(Error::QueueFull(format!(
                "max_queued_jobs is {most}, and so many are unfinished"
            )));
        }
        let id = JobId(self.jobs_submitted.fetch_add(1, Ordering::Relaxed));
        let (status, messages) = (Arc::new(Status::new(id, priority)), self.messages.clone());
        let (nodes, cluster) = (self.nodes.clone(), self.cluster.clone());
        let shipped = || [&self.shipped.0[..], &lock(&self.shipped.1)].concat();
        let lease = cluster.as_ref().map(|head| head.lease(id, status.clone(), shipped()));
        let submission =
            Submission { id, status: status.clone(), messages: messages.clone(), lease, nodes };
        let handle = JobHandle { id, status: status.clone(), result: Arc::default(), messages };
        let (result, all) = (handle.result.clone(), self.unfinished.clone());
        spawn(move || {
            let outcome = panics::catch(|| drive(submission)).map_err(|error| match error {
                Error::Cancelled => cluster.and_then(|head| head.failure()).unwrap_or(error),
                error => error,
            });
            let state = match outcome {
                Ok(_) => State::Completed,
                Err(Error::Cancelled | Error::RerunSucceeded) => State::Cancelled,
                Err(_) => State::Failed,
            };
            *lock(&result) = Some(outcome);
            // If the handle is gone, this clears up whatever the result keeps.
            drop(result);
            lock(&all).remove(&id);
            status.finish(state);
        })?;
        unfinished.insert(id, handle.status.clone());
        Ok(handle)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let statuses: Vec<_> = lock(&self.unfinished).values().cloned().collect();
        statuses.iter().for_each(|status| status.cancelled.store(true, Ordering::Relaxed));
        let _ = self.messages.send(Message::Stop);
        let _ = self.coordinator.take().map(JoinHandle::join);
        // The program may exit next, and the scratch folder holds the only notes of staged output.
        let deadline = Instant::now() + CLEARING_UP;
        for status in statuses {
            status.ends_within(deadline.saturating_duration_since(Instant::now()));
            // Nobody else would remove what it has uploaded, and its requests have time limits.
            let is_uploading = status.is_uploading.load(Ordering::Relaxed);
            while is_uploading && !status.ends_within(CLEARING_UP) {}
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    // A compute job's `split` and `reduce` are the user's code.
    std::thread::Builder::new()
        .stack_size(executor::STACK)
        .spawn(work)
        .map_err(|cause| Error::System("start a thread", cause))
}
