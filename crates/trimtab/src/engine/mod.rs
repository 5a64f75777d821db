//! Runs jobs.
//!
//! Each job has a [`driver`] thread, which does what may block: listing and spooling the input, and
//! publishing the output. In between, the one [`coordinator`] thread runs the stages of all jobs.

mod coordinator;
mod driver;
mod failed;
mod handle;
mod history;
mod stages;
mod summary;
mod tasks;

use std::ffi::OsString;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use trimtab_io::Scratch;
use trimtab_plan::JobId;
use trimtab_shuffle::Budget;

use crate::job::JobSpec;
use crate::{EngineOptions, Error, JobOptions, Jobs, Result, executor};
use coordinator::Message;
use driver::Driver;
use handle::Status;
pub use handle::{JobHandle, Progress};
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
    jobs: Jobs,
    budget: Budget,
    jobs_submitted: AtomicU64,
    statuses: Mutex<Vec<Weak<Status>>>,
    messages: mpsc::Sender<Message>,
    coordinator: Option<JoinHandle<()>>,
    scratch: Scratch,
}

impl Engine {
    /// Starts an engine that can run `jobs`, and clears what killed runs left in the scratch folder.
    pub fn start(jobs: Jobs, options: &EngineOptions) -> Result<Engine> {
        let budget = options.budget()?;
        let scratch = Scratch::create(&options.scratch())?;
        let (messages, inbox) = mpsc::channel();
        let notices = messages.clone();
        let notify = Arc::new(move |notice| drop(notices.send(Message::Notice(notice))));
        let executor = executor::start(options.executor, budget, scratch.path(), notify);
        let coordinator = Some(spawn(move || coordinator::run(executor, inbox))?);
        let (jobs_submitted, statuses) = Default::default();
        Ok(Engine { jobs, budget, jobs_submitted, statuses, messages, coordinator, scratch })
    }

    /// Builds the job of that name from `arguments`, and starts it.
    pub fn submit(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
        options: JobOptions,
    ) -> Result<JobHandle> {
        let spec = JobSpec::new(name, arguments, options);
        let driver = Driver {
            id: JobId(self.jobs_submitted.fetch_add(1, Ordering::Relaxed)),
            job: self.jobs.build(spec)?.into(),
            budget: self.budget,
            scratch: self.scratch.path().into(),
            status: Arc::default(),
            messages: self.messages.clone(),
        };
        let handle = JobHandle::new(driver.id, driver.status.clone(), self.messages.clone());
        let mut statuses = self.statuses.lock().unwrap_or_else(PoisonError::into_inner);
        statuses.retain(|status| status.strong_count() > 0);
        statuses.push(Arc::downgrade(&driver.status));
        spawn(move || driver.status.finish(crate::panics::catch(|| driver.run())))?;
        Ok(handle)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let statuses = self.statuses.get_mut().unwrap_or_else(PoisonError::into_inner);
        let statuses: Vec<_> = statuses.iter().filter_map(Weak::upgrade).collect();
        statuses.iter().for_each(|status| status.cancelled.store(true, Ordering::Relaxed));
        let _ = self.messages.send(Message::Stop);
        let _ = self.coordinator.take().map(JoinHandle::join);
        // The program may exit next, and the scratch folder holds the only notes of staged output.
        let deadline = Instant::now() + CLEARING_UP;
        for status in statuses {
            status.ends_within(deadline.saturating_duration_since(Instant::now()));
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    std::thread::Builder::new().spawn(work).map_err(|cause| Error::System("start a thread", cause))
}
