//! The life of a worker process.

use std::ffi::OsStr;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rustix::process::{Signal, getpid, kill_process_group};
use trimtab_shuffle::{Run, Workspace};

use super::protocol::{Reply, Request, Start, WORKER_FLAG, receive, send};
use super::slot::{Controls, Slot};
use super::{End, Settings, TICK, digest, lock};
use crate::attempt::{Assignment, Attempt, MapOutput, path_of};
use crate::cluster::{AGENT_FLAG, PROBE_FLAG, Site, run_agent, run_probe};
use crate::compute::Call;
use crate::job::{BuiltJob, JobSpec};
use crate::{Error, Jobs};

/// If this process was started as a worker, runs attempts of `jobs` and never returns.
///
/// Call it first thing in a program that makes its own [`crate::Engine`] with
/// [`crate::ExecutorKind::Processes`]. [`crate::main`] does it for you.
pub fn serve_if_worker(jobs: &Jobs) {
    let ran = if is_worker() {
        serve(jobs).map_err(|cause| Error::System("start as a worker", cause))
    } else if is_last_argument(AGENT_FLAG) {
        run_agent()
    } else if is_last_argument(PROBE_FLAG) {
        run_probe()
    } else {
        return;
    };
    std::process::exit(i32::from(ran.inspect_err(|error| eprintln!("{error}")).is_err()));
}

fn is_last_argument(flag: &str) -> bool {
    std::env::args_os().skip(1).next_back().is_some_and(|argument| argument == flag)
}

pub(crate) fn is_worker() -> bool {
    is_last_argument(WORKER_FLAG)
}

enum Order {
    Stage(Arc<JobSpec>, Box<Start>),
    /// With the name of the node.
    Call(Arc<str>, Call),
}

#[derive(Clone)]
struct Line(Arc<Mutex<UnixStream>>);

impl Line {
    fn say(&self, reply: &Reply) -> io::Result<()> {
        send(&*lock(&self.0), reply)
    }
}

fn serve(jobs: &Jobs) -> io::Result<()> {
    crate::console::survive_file_size_limit()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Users' code, and the programs that it starts, must not read our messages.
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let (line, slot) = (Line(Arc::new(socket.try_clone()?.into())), Slot::new());
    let (listening, ticking) = ((line.clone(), slot.clone()), (line.clone(), slot.clone()));
    // On its own thread, so that we end with the coordinator even in the middle of an attempt.
    std::thread::Builder::new().spawn(move || {
        let _ = listen(socket, &listening.0, &listening.1);
        leave()
    })?;
    std::thread::Builder::new().spawn(move || {
        loop {
            std::thread::sleep(TICK);
            if let Some((attempt, controls)) = ticking.1.current() {
                let _ = ticking.0.say(&Reply::Progress(attempt, controls.frontier.reading()));
            }
        }
    })?;
    let mut last_built = None;
    while let Some((attempt, order, controls)) = slot.next() {
        let job = match &order {
            Order::Call(_, call) => call.task.job,
            Order::Stage(_, start) => start.assignment.task.job,
        };
        let end = match order {
            _ if let Some(Err(error)) = Site::current().map(|site| site.enter(job)) => {
                End::failure(error)
            }
            Order::Call(node, call) => call.run(jobs, &node, &controls.cancelled),
            Order::Stage(spec, start) => {
                last_built.take_if(|(last, _)| !Arc::ptr_eq(last, &spec));
                let build = || (spec.clone(), jobs.build(JobSpec::clone(&spec)));
                match &last_built.get_or_insert_with(build).1 {
                    Ok(job) => run(job, *start, &controls),
                    Err(error) => End::failure(Error::Usage(format!(
                        "a worker cannot build the job: {error}"
                    ))),
                }
            }
        };
        if line.say(&Reply::Ended(attempt, end)).is_err() {
            leave()
        }
    }
    Ok(())
}

/// The coordinator is gone, so nobody else will end the processes that users' code has started.
fn leave() -> ! {
    // By our own id, so that a worker that leads no group kills nobody else's.
    let _ = kill_process_group(getpid(), Signal::KILL);
    std::process::exit(0)
}

fn listen(socket: UnixStream, line: &Line, slot: &Slot<Order>) -> io::Result<()> {
    let (mut socket, mut job, mut node) = (BufReader::new(socket), None, Arc::<str>::default());
    let mut orders = Vec::new();
    let give_back = |attempt| line.say(&Reply::Ended(attempt, End::Returned));
    loop {
        for request in receive::<Vec<Request>>(&mut socket)? {
            if !matches!(request, Request::Call(..)) {
                slot.give(orders.drain(..));
            }
            match request {
                Request::Node(name, address) => {
                    node = name.into();
                    address.into_iter().for_each(Site::settle);
                }
                Request::Job(spec) => job = Some(Arc::from(spec)),
                Request::Start(start) => {
                    let job = job.clone().ok_or(io::ErrorKind::InvalidData)?;
                    orders.push((start.assignment.attempt, Order::Stage(job, start)));
                }
                Request::Call(attempt, call) => {
                    orders.push((attempt, Order::Call(node.clone(), call)))
                }
                Request::Cut { attempt, pieces } => {
                    let answer = |cut| drop(line.say(&Reply::Cut(attempt, cut)));
                    match slot.controls_of(attempt) {
                        Some(controls) => controls.frontier.cut(pieces, answer),
                        None => answer(None),
                    }
                }
                Request::Recall => slot.recall().into_iter().try_for_each(give_back)?,
                Request::Cancel(attempt) => slot.cancel(attempt).map_or(Ok(()), give_back)?,
            }
        }
        slot.give(orders.drain(..));
    }
}

fn run(job: &BuiltJob, start: Start, controls: &Controls) -> End {
    let Start { assignment, settings, scratch } = start;
    let run = |assignment| run_here(job, assignment, (settings, &scratch), controls);
    match Site::current() {
        Some(site) => site.run(assignment, run).unwrap_or_else(End::failure),
        None => run(assignment),
    }
}

fn run_here(
    job: &BuiltJob,
    assignment: Assignment,
    (settings, scratch): (Settings, &OsStr),
    controls: &Controls,
) -> End {
    let folder = path_of(assignment.attempt, scratch.as_ref());
    let workspace = Workspace::new(settings.budget, None, folder, controls.cancelled.clone());
    let runs = assignment.runs(|_| unreachable!("workers keep no output in memory"));
    let file = |run| match run {
        Run::File(file) => file,
        Run::Memory(_) => unreachable!("the workspace holds no runs"),
    };
    let attempt = Attempt::new(job, &assignment, runs, workspace, &controls.frontier);
    digest::run(attempt, settings, |runs| MapOutput::Files(runs.into_iter().map(file).collect()))
}
