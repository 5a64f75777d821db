//! How this program starts itself as a worker, and ends one.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

type Launcher = dyn Fn() -> Command + Send + Sync;

static LAUNCHER: RwLock<Option<Box<Launcher>>> = RwLock::new(None);
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// For a program that its executable alone does not start, such as one inside an interpreter:
/// `command` gives what does. It gets one more argument, and must reach [`crate::serve_if_worker`].
///
/// Each call retires the workers that any engine has started so far. A busy one finishes what it has,
/// and until it is idle may get more short calls of the same job. An idle one gets no further
/// attempt, and is killed when its engine next has work.
pub fn start_workers_with(command: impl Fn() -> Command + Send + Sync + 'static) {
    *LAUNCHER.write().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(command));
    GENERATION.fetch_add(1, Ordering::Release);
}

/// How often the command has been set. Read it before [`worker_command`], which is then no older.
pub(crate) fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

pub(crate) fn worker_command() -> io::Result<Command> {
    match &*LAUNCHER.read().unwrap_or_else(PoisonError::into_inner) {
        Some(launcher) => Ok(launcher()),
        None => std::env::current_exe().map(Command::new),
    }
}

/// A child that leads a process group, all of which is killed when this is dropped.
pub(crate) struct Process {
    child: Child,
    /// Until then, the group's id cannot pass to anyone else.
    is_reaped: bool,
}

impl Process {
    /// In a group of its own, so that Ctrl-C reaches only the coordinator, and is no crash.
    pub fn spawn(command: &mut Command) -> io::Result<Process> {
        Ok(Process { child: command.process_group(0).spawn()?, is_reaped: false })
    }

    /// Calls `then` on another thread when the child has ended.
    pub fn on_exit(&self, then: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let pid = Pid::from_child(&self.child);
        let watch = move || {
            let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), unreaped));
            then();
        };
        std::thread::Builder::new().spawn(watch).map(drop)
    }

    /// Returns how the child ended.
    pub fn kill(&mut self) -> String {
        if !std::mem::replace(&mut self.is_reaped, true) {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            // It may have left its group.
            let _ = self.child.kill();
        }
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
