//! Runs attempts in worker processes, which are this same program. Map output goes through files.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;

use trimtab_plan::scheduler::{Reading, Seat};
use trimtab_plan::{AttemptId, JobId, NodeId};

use super::launch::{Process, generation, worker_command};
use super::protocol::{Reply, Request, Start, WORKER_FLAG, receive, send};
use super::sweeper::Sweeper;
use super::{End, Executor, GRACE, Notice, Notify, Settings, lock};
use crate::Error;
use crate::attempt::Assignment;
use crate::cluster::Address;
use crate::compute::Call;
use crate::job::{BuiltJob, JobSpec};

pub(crate) struct Processes {
    /// Of the agent that this is in, on a cluster's node.
    pub address: Option<Address>,
    scratch: PathBuf,
    notify: Notify,
    workers: BTreeMap<Seat, Worker>,
    names: BTreeMap<NodeId, String>,
    to_flush: BTreeSet<Seat>,
    /// Cancelled calls, and when their workers are killed if they have not ended by then.
    deadlines: VecDeque<(Instant, Seat, AttemptId)>,
    sweeper: Sweeper,
}

/// A process with a thread that writes to it and one that listens, so that it can never hold up the
/// coordinator. Dropping it kills the process and those that it started, and ends its attempts.
struct Worker {
    socket: Arc<UnixStream>,
    ledger: Arc<Mutex<Ledger>>,
    unsent: Vec<Request>,
    writer: mpsc::Sender<Vec<Request>>,
    listener: Option<JoinHandle<()>>,
    job: Option<JobId>,
    generation: u64,
}

#[derive(Default)]
struct Ledger {
    /// What the worker has not answered for, in the order that it runs them. A call has no assignment.
    owed: VecDeque<(AttemptId, Option<Box<Assignment>>)>,
    reading: Option<(AttemptId, Reading)>,
    is_dead: bool,
}

impl Worker {
    fn spawn(node: &str, address: Option<Address>, notify: Notify) -> io::Result<Worker> {
        if super::worker::is_worker() {
            return Err(io::Error::other("this program must call trimtab::serve_if_worker first"));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let (generation, mut command) = (generation(), worker_command()?);
        let process = Process::spawn(command.arg(WORKER_FLAG).stdin(OwnedFd::from(theirs)))?;
        let (socket, ledger) = (Arc::new(ours), Arc::<Mutex<Ledger>>::default());
        // A child that it forked may keep the other end open.
        let orphaned = socket.clone();
        process.on_exit(move || drop(orphaned.shutdown(Shutdown::Both)))?;
        let (writer, batches) = mpsc::channel();
        let (to, from, heard) = (socket.clone(), socket.clone(), ledger.clone());
        let write = move || batches.iter().try_for_each(|batch: Vec<Request>| send(&*to, &batch));
        std::thread::Builder::new().spawn(write)?;
        let listen = move || listen(&from, process, &heard, &notify);
        let listener = Some(std::thread::Builder::new().spawn(listen)?);
        Ok(Worker {
            socket,
            ledger,
            unsent: vec![Request::Node(node.into(), address)],
            writer,
            listener,
            job: None,
            generation,
        })
    }

    /// Hands the assignment back if the process has died.
    fn owe(
        &self,
        attempt: AttemptId,
        assignment: Option<Box<Assignment>>,
    ) -> Result<(), Option<Box<Assignment>>> {
        let mut ledger = lock(&self.ledger);
        if ledger.is_dead {
            return Err(assignment);
        }
        ledger.owed.push_back((attempt, assignment));
        Ok(())
    }

    fn is_idle(&self) -> bool {
        let ledger = lock(&self.ledger);
        ledger.owed.is_empty() && !ledger.is_dead
    }

    fn is_to_be_replaced(&self) -> bool {
        self.generation != generation() && self.is_idle()
    }

    /// `None` if the attempt has ended.
    fn is_call(&self, attempt: AttemptId) -> Option<bool> {
        let ledger = lock(&self.ledger);
        ledger.owed.iter().find(|(owed, _)| *owed == attempt).map(|(_, stage)| stage.is_none())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // The listener kills the process as soon as the socket is shut.
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = self.listener.take().map(JoinHandle::join);
    }
}

fn listen(socket: &UnixStream, mut process: Process, ledger: &Mutex<Ledger>, notify: &Notify) {
    let mut socket = BufReader::new(socket);
    while let Ok(reply) = receive(&mut socket) {
        match reply {
            Reply::Progress(attempt, reading) => lock(ledger).reading = Some((attempt, reading)),
            Reply::Cut(attempt, cut) => notify(Notice::Cut(attempt, cut)),
            Reply::Ended(attempt, end) => {
                let mut ledger = lock(ledger);
                let place = ledger.owed.iter().position(|(owed, _)| *owed == attempt);
                place.and_then(|place| ledger.owed.remove(place));
                drop(ledger);
                notify(Notice::Ended(attempt, end));
            }
        }
    }
    let dead = Ledger { is_dead: true, ..Ledger::default() };
    let mut owed = std::mem::replace(&mut *lock(ledger), dead).owed.into_iter();
    let (status, running) = (process.kill(), owed.next());
    owed.for_each(|(attempt, _)| notify(Notice::Ended(attempt, End::Returned)));
    if let Some((attempt, assignment)) = running {
        let given =
            assignment.map_or(String::new(), |given| format!(", given {}", given.describe()));
        let died = Error::User(format!("died ({status})")).into();
        notify(Notice::Ended(
            attempt,
            End::failure(Error::At(format!("a worker process{given}"), died)),
        ));
    }
}

impl Processes {
    pub fn new(scratch: &Path, notify: Notify) -> Processes {
        let (workers, names, to_flush, deadlines) = Default::default();
        let (scratch, sweeper) = (scratch.into(), Sweeper::new(scratch));
        Processes { address: None, scratch, notify, workers, names, to_flush, deadlines, sweeper }
    }

    /// [`Executor::start`], for a job that need not be built here.
    pub fn start_from(&mut self, seat: Seat, job: &JobSpec, work: Assignment, settings: Settings) {
        let scratch = self.scratch.clone().into();
        if let Some(worker) = self.worker_for(seat, work.attempt, Some(work.clone().into())) {
            if worker.job.replace(work.task.job) != Some(work.task.job) {
                worker.unsent.push(Request::Job(job.clone().into()));
            }
            worker
                .unsent
                .push(Request::Start(Start { assignment: work, settings, scratch }.into()));
        }
        self.flush();
    }

    /// Makes the seat's worker answerable for an attempt. If there can be none, ends the attempt.
    fn worker_for(
        &mut self,
        seat: Seat,
        attempt: AttemptId,
        assignment: Option<Box<Assignment>>,
    ) -> Option<&mut Worker> {
        let refused = match self.workers.get(&seat).filter(|worker| !worker.is_to_be_replaced()) {
            Some(worker) => worker.owe(attempt, assignment).err(),
            None => Some(assignment),
        };
        if let Some(assignment) = refused {
            let died = |_| io::Error::other("it died at once");
            let owing = |new: Worker| new.owe(attempt, assignment).map(|()| new).map_err(died);
            match self.spare_worker(seat.node).and_then(owing) {
                Ok(worker) => self.workers.insert(seat, worker),
                Err(cause) => {
                    let end = End::failure(Error::System("start a worker process", cause));
                    (self.notify)(Notice::Ended(attempt, end));
                    return None;
                }
            };
        }
        self.to_flush.insert(seat);
        self.workers.get_mut(&seat)
    }

    /// Another slot's if one is idle, so that there are only as many as ever ran at once.
    fn spare_worker(&mut self, node: NodeId) -> io::Result<Worker> {
        self.drop_old_workers();
        let is_spare = |seat: &Seat, worker: &mut Worker| {
            seat.node == node && worker.generation == generation() && worker.is_idle()
        };
        let spare = self.workers.extract_if(.., is_spare).next();
        spare.map_or_else(
            || Worker::spawn(&self.names[&node], self.address.clone(), self.notify.clone()),
            |(_, worker)| Ok(worker),
        )
    }

    fn drop_old_workers(&mut self) {
        self.workers.retain(|_, worker| !worker.is_to_be_replaced());
    }

    fn ask(&mut self, seat: Seat, request: Request) {
        if let Some(worker) = self.workers.get_mut(&seat) {
            worker.unsent.push(request);
            self.to_flush.insert(seat);
        }
    }

    fn is_call(&self, seat: Seat, attempt: AttemptId) -> Option<bool> {
        self.workers.get(&seat)?.is_call(attempt)
    }
}

impl Executor for Processes {
    fn add_node(&mut self, node: NodeId, name: &str) {
        self.names.insert(node, name.into());
    }

    fn start(&mut self, seat: Seat, job: &Arc<BuiltJob>, work: Assignment, settings: Settings) {
        self.start_from(seat, &job.spec, work, settings);
    }

    fn call(&mut self, seat: Seat, attempt: AttemptId, call: Call) {
        if let Some(worker) = self.worker_for(seat, attempt, None) {
            worker.unsent.push(Request::Call(attempt, call));
        }
    }

    fn flush(&mut self) {
        while let Some(seat) = self.to_flush.pop_first() {
            if let Some(worker) = self.workers.get_mut(&seat) {
                // If the worker is dead, its listener ends the attempts.
                let _ = worker.writer.send(std::mem::take(&mut worker.unsent));
            }
        }
    }

    fn tick(&mut self) -> Vec<(AttemptId, Reading)> {
        let now = Instant::now();
        while let Some((_, seat, attempt)) = self.deadlines.pop_front_if(|(at, ..)| *at <= now) {
            if self.is_call(seat, attempt).is_some() {
                self.workers.remove(&seat);
            }
        }
        self.drop_old_workers();
        self.workers.values().filter_map(|worker| lock(&worker.ledger).reading.take()).collect()
    }

    fn cut(&mut self, seat: Seat, attempt: AttemptId, pieces: u32) {
        self.ask(seat, Request::Cut { attempt, pieces });
    }

    fn recall(&mut self, seat: Seat) {
        self.ask(seat, Request::Recall);
    }

    fn cancel(&mut self, seat: Seat, attempt: AttemptId) {
        match self.is_call(seat, attempt) {
            Some(true) => {
                self.ask(seat, Request::Cancel(attempt));
                self.deadlines.push_back((Instant::now() + GRACE, seat, attempt));
            }
            // At once, since the folders that it writes to are about to go.
            Some(false) => drop(self.workers.remove(&seat)),
            None => {}
        }
    }

    fn discard(&mut self, attempt: AttemptId) {
        self.sweeper.sweep(attempt, Vec::new());
    }

    fn remove_node(&mut self, node: NodeId) {
        self.workers.retain(|seat, _| seat.node != node);
    }
}
