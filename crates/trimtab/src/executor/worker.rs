//! The life of a worker process.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

use trimtab_shuffle::{Run, Workspace};

use super::protocol::{Reply, Request, WORKER_FLAG, receive, send};
use crate::attempt::{Attempt, MapOutput, Report, path_of};
use crate::job::BuiltJob;
use crate::{Error, Jobs};

/// If this process was started as a worker, runs attempts of `jobs` and never returns.
///
/// Call it first thing in a program that makes its own [`crate::Engine`] with
/// [`crate::ExecutorKind::Processes`]. [`crate::main`] does it for you.
pub fn serve_if_worker(jobs: &Jobs) {
    if is_worker() {
        std::process::exit(i32::from(serve(jobs).is_err()));
    }
}

pub(crate) fn is_worker() -> bool {
    std::env::args_os().nth(1).is_some_and(|argument| argument == WORKER_FLAG)
}

fn serve(jobs: &Jobs) -> io::Result<()> {
    crate::console::survive_file_size_limit()?;
    let socket = Arc::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    // Users' code, and the programs that it starts, must not read our messages.
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let (sender, requests) = mpsc::channel::<Request>();
    let listening = socket.clone();
    // On its own thread, so that we end with the coordinator even in the middle of an attempt.
    std::thread::spawn(move || {
        while receive(&*listening).is_ok_and(|request| sender.send(request).is_ok()) {}
        std::process::exit(0)
    });
    let mut built = Err(Error::Usage("no job was sent".into()));
    for mut request in requests {
        if let Some(spec) = request.job.take() {
            built = jobs.build(spec);
        }
        let report = match &built {
            Ok(job) => run(job, request, &socket),
            Err(error) => {
                Err(Error::Usage(format!("a worker cannot build the job: {error}")).into())
            }
        };
        send(&*socket, &Reply::Ended(report.into()))?;
    }
    Ok(())
}

fn run(job: &BuiltJob, request: Request, socket: &UnixStream) -> Report {
    let Request { assignment, budget, scratch, .. } = request;
    let folder = path_of(assignment.attempt, scratch.as_ref());
    let workspace = Workspace::new(budget, None, folder, Arc::default());
    let runs = assignment.runs(|_| unreachable!("workers keep no output in memory"));
    let on_progress = |done| drop(send(socket, &Reply::Progress(done)));
    let file = |run| match run {
        Run::File(file) => file,
        Run::Memory(_) => unreachable!("the workspace holds no runs"),
    };
    let attempt = Attempt::new(job, &assignment, runs, workspace, &on_progress);
    attempt.run(|runs| MapOutput::Files(runs.into_iter().map(file).collect()))
}
