//! The life of a worker process.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use trimtab_plan::AttemptId;
use trimtab_shuffle::{Run, Workspace};

use super::TICK;
use super::protocol::{Reply, Request, Start, WORKER_FLAG, receive, send};
use crate::attempt::{Attempt, MapOutput, Report, path_of};
use crate::frontier::Frontier;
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
    std::env::args_os().skip(1).next_back().is_some_and(|argument| argument == WORKER_FLAG)
}

/// The socket for replies, and the attempt that they are about. One lock for both, so that nothing
/// is said of an attempt after its end.
struct Line {
    socket: UnixStream,
    running: Option<(AttemptId, Arc<Frontier>)>,
}

fn lock(line: &Mutex<Line>) -> MutexGuard<'_, Line> {
    line.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve(jobs: &Jobs) -> io::Result<()> {
    crate::console::survive_file_size_limit()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Users' code, and the programs that it starts, must not read our messages.
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let line = Arc::new(Mutex::new(Line { socket: socket.try_clone()?, running: None }));
    let (sender, starts) = mpsc::channel();
    let (listening, ticking) = (line.clone(), line.clone());
    // On its own thread, so that we end with the coordinator even in the middle of an attempt.
    std::thread::spawn(move || {
        let _ = listen(&socket, &listening, &sender);
        std::process::exit(0)
    });
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(TICK);
            if let Line { socket, running: Some((_, frontier)) } = &*lock(&ticking) {
                let _ = send(socket, &Reply::Progress(frontier.reading()));
            }
        }
    });
    let mut built = Err(Error::Usage("no job was sent".into()));
    for (mut start, frontier) in starts {
        if let Some(spec) = start.job.take() {
            built = jobs.build(spec);
        }
        let report = match &built {
            Ok(job) => run(job, *start, &frontier),
            Err(error) => {
                Err(Error::Usage(format!("a worker cannot build the job: {error}")).into())
            }
        };
        let mut line = lock(&line);
        line.running = None;
        send(&line.socket, &Reply::Ended(report.into()))?;
    }
    Ok(())
}

fn listen(
    socket: &UnixStream,
    line: &Mutex<Line>,
    starts: &mpsc::Sender<(Box<Start>, Arc<Frontier>)>,
) -> io::Result<()> {
    loop {
        match receive(socket)? {
            Request::Start(start) => {
                let frontier = Arc::new(Frontier::default());
                lock(line).running = Some((start.assignment.attempt, frontier.clone()));
                starts.send((start, frontier)).map_err(|_| io::ErrorKind::BrokenPipe)?;
            }
            Request::Cut { attempt, pieces } => {
                if let Line { socket, running: Some((running, frontier)) } = &*lock(line)
                    && *running == attempt
                {
                    frontier.cut(pieces, |cut| drop(send(socket, &Reply::Cut(cut))));
                }
            }
        }
    }
}

fn run(job: &BuiltJob, start: Start, frontier: &Frontier) -> Report {
    let Start { assignment, budget, scratch, .. } = start;
    let folder = path_of(assignment.attempt, scratch.as_ref());
    let workspace = Workspace::new(budget, None, folder, Arc::default());
    let runs = assignment.runs(|_| unreachable!("workers keep no output in memory"));
    let file = |run| match run {
        Run::File(file) => file,
        Run::Memory(_) => unreachable!("the workspace holds no runs"),
    };
    let attempt = Attempt::new(job, &assignment, runs, workspace, frontier);
    attempt.run(|runs| MapOutput::Files(runs.into_iter().map(file).collect()))
}
