//! Frees what attempts leave behind, on a thread of its own: unlinking and unmapping take
//! milliseconds per run, in which no job would be scheduled.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;

use trimtab_plan::AttemptId;
use trimtab_shuffle::Run;

use crate::attempt::path_of;

type Litter = (PathBuf, Vec<Run>);

/// Dropping it waits for all that it was given.
pub(super) struct Sweeper {
    scratch: PathBuf,
    /// Started when it is first needed.
    thread: Option<(mpsc::Sender<Litter>, JoinHandle<()>)>,
}

fn free((folder, runs): Litter) {
    drop(runs);
    // Most attempts have no folder, and whatever stays goes with the scratch folder.
    let _ = std::fs::remove_dir_all(folder);
}

impl Sweeper {
    pub fn new(scratch: &Path) -> Sweeper {
        Sweeper { scratch: scratch.into(), thread: None }
    }

    /// Frees the runs, and the attempt's folder.
    pub fn sweep(&mut self, attempt: AttemptId, runs: Vec<Run>) {
        self.thread = self.thread.take().or_else(|| {
            let (bin, litter) = mpsc::channel();
            let thread = std::thread::Builder::new().spawn(|| litter.into_iter().for_each(free));
            Some((bin, thread.ok()?))
        });
        let litter = (path_of(attempt, &self.scratch), runs);
        match &self.thread {
            Some((bin, _)) => drop(bin.send(litter)),
            None => free(litter),
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some((bin, thread)) = self.thread.take() {
            drop(bin);
            let _ = thread.join();
        }
    }
}
