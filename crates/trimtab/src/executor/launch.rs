//! How this program starts itself as a worker.

use std::io;
use std::process::Command;
use std::sync::{PoisonError, RwLock};

type Launcher = dyn Fn() -> Command + Send + Sync;

static LAUNCHER: RwLock<Option<Box<Launcher>>> = RwLock::new(None);

/// For a program that its executable alone does not start, such as one inside an interpreter:
/// `command` gives what does. It gets one more argument, and must reach [`crate::serve_if_worker`].
pub fn start_workers_with(command: impl Fn() -> Command + Send + Sync + 'static) {
    *LAUNCHER.write().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(command));
}

pub(super) fn worker_command() -> io::Result<Command> {
    match &*LAUNCHER.read().unwrap_or_else(PoisonError::into_inner) {
        Some(launcher) => Ok(launcher()),
        None => std::env::current_exe().map(Command::new),
    }
}
