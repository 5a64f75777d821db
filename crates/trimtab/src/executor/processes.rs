//! Runs attempts in worker processes, which are this same program. Map output goes through files.

use std::collections::HashMap;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;

use trimtab_plan::scheduler::Reading;
use trimtab_plan::{AttemptId, JobId, NodeId};
use trimtab_shuffle::Budget;

use super::protocol::{Reply, Request, Start, WORKER_FLAG, receive, send};
use super::{Executor, Notice, Notify, THIS_MACHINE, remove_files_of};
use crate::Error;
use crate::attempt::{Assignment, Report};
use crate::job::BuiltJob;

pub(super) struct Processes {
    budget: Budget,
    scratch: PathBuf,
    notify: Notify,
    /// Each with the attempt that it has just ended.
    idle: (mpsc::Sender<Returned>, mpsc::Receiver<Returned>),
    attempts: HashMap<AttemptId, Running>,
}

struct Running {
    socket: Arc<UnixStream>,
    listener: JoinHandle<()>,
    /// Once there is one, the worker has the whole request, and the socket is free for another.
    reading: Arc<Mutex<Option<Reading>>>,
}

impl Running {
    fn reading(&self) -> Option<Reading> {
        *self.reading.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A worker that died is `None`, so that its socket is closed too.
type Returned = (AttemptId, Option<Worker>);

struct Worker {
    process: Child,
    socket: Arc<UnixStream>,
    built: Option<JobId>,
}

impl Worker {
    fn spawn() -> io::Result<Worker> {
        if super::worker::is_worker() {
            return Err(io::Error::other("this program must call trimtab::serve_if_worker first"));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = super::launch::worker_command()?;
        // In a group of its own, so that Ctrl-C reaches only the coordinator, and is no crash.
        command.arg(WORKER_FLAG).stdin(OwnedFd::from(theirs)).process_group(0);
        Ok(Worker { process: command.spawn()?, socket: ours.into(), built: None })
    }

    fn run(
        &self,
        start: Start,
        reading: &Mutex<Option<Reading>>,
        notify: &Notify,
    ) -> io::Result<Report> {
        let attempt = start.assignment.attempt;
        let set_reading = |to| *reading.lock().unwrap_or_else(PoisonError::into_inner) = to;
        send(&*self.socket, &Request::Start(start.into()))?;
        loop {
            match receive(&*self.socket)? {
                Reply::Progress(latest) => set_reading(Some(latest)),
                Reply::Cut(cut) => notify(Notice::Cut(attempt, cut)),
                Reply::Ended(report) => {
                    set_reading(None);
                    return Ok(*report);
                }
            }
        }
    }

    fn kill(&mut self) -> String {
        let _ = self.process.kill();
        self.process.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Processes {
    pub fn new(budget: Budget, scratch: &Path, notify: Notify) -> Processes {
        let (idle, attempts) = (mpsc::channel(), HashMap::new());
        Processes { budget, scratch: scratch.into(), notify, idle, attempts }
    }

    fn try_start(&mut self, job: &BuiltJob, assignment: Assignment) -> io::Result<()> {
        // Cancelling shuts a socket, and that may cross with the attempt's own end.
        let is_alive = |(ended, idle): Returned| {
            let was_cancelled = self.attempts.remove(&ended).is_none();
            let mut idle = idle?;
            (!was_cancelled && matches!(idle.process.try_wait(), Ok(None))).then_some(idle)
        };
        let mut worker =
            self.idle.1.try_iter().find_map(is_alive).map_or_else(Worker::spawn, Ok)?;
        let (id, job_id) = (assignment.attempt, assignment.task.job);
        let job = (worker.built.replace(job_id) != Some(job_id)).then(|| job.spec.clone());
        let scratch = self.scratch.clone().into();
        let start = Start { job, assignment: assignment.clone(), budget: self.budget, scratch };
        let reading = Arc::new(Mutex::new(None));
        let heard = reading.clone();
        let (socket, notify, idle) =
            (worker.socket.clone(), self.notify.clone(), self.idle.0.clone());
        let listen = move || {
            let report = match worker.run(start, &heard, &notify) {
                Ok(report) => {
                    drop(idle.send((id, Some(worker))));
                    report
                }
                Err(_) => {
                    drop(idle.send((id, None)));
                    let place = format!("a worker process, given {}", assignment.describe());
                    Err(Error::At(place, Error::User(format!("died ({})", worker.kill())).into())
                        .into())
                }
            };
            notify(Notice::Ended(id, report.into()));
        };
        let listener = std::thread::Builder::new().spawn(listen)?;
        self.attempts.insert(id, Running { socket, listener, reading });
        Ok(())
    }
}

impl Executor for Processes {
    fn nodes(&self) -> Vec<(NodeId, usize)> {
        vec![(THIS_MACHINE, self.budget.slots())]
    }

    fn start(&mut self, _: NodeId, job: &Arc<BuiltJob>, assignment: Assignment) {
        let id = assignment.attempt;
        if let Err(cause) = self.try_start(job, assignment) {
            let failure = Error::System("start a worker process", cause).into();
            (self.notify)(Notice::Ended(id, Err(failure).into()));
        }
    }

    fn readings(&self) -> Vec<(AttemptId, Reading)> {
        let latest = |(&attempt, running): (_, &Running)| Some((attempt, running.reading()?));
        self.attempts.iter().filter_map(latest).collect()
    }

    fn cut(&mut self, attempt: AttemptId, pieces: u32) {
        let listening = self.attempts.get(&attempt).filter(|running| running.reading().is_some());
        let request = Request::Cut { attempt, pieces };
        if listening.is_none_or(|running| send(&*running.socket, &request).is_err()) {
            (self.notify)(Notice::Cut(attempt, None));
        }
    }

    fn cancel(&mut self, attempt: AttemptId) {
        // The listener kills its worker as soon as the socket is shut.
        if let Some(Running { socket, listener, .. }) = self.attempts.remove(&attempt) {
            let _ = socket.shutdown(Shutdown::Both);
            let _ = listener.join();
        }
    }

    fn discard(&mut self, attempt: AttemptId) {
        remove_files_of(attempt, &self.scratch);
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        while let Some(&attempt) = self.attempts.keys().next() {
            self.cancel(attempt);
        }
    }
}
