//! Runs attempts on threads of this process, where map output can stay in memory.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use trimtab_plan::scheduler::Reading;
use trimtab_plan::{AttemptId, NodeId};
use trimtab_shuffle::{Budget, HeldMemory, Run, Workspace};

use super::{Executor, GRACE, Notice, Notify, THIS_MACHINE, remove_files_of};
use crate::Error;
use crate::attempt::{Assignment, Attempt, MapOutput, Report, path_of};
use crate::frontier::Frontier;
use crate::job::BuiltJob;

/// What a program's main thread usually has, so that code which works there works here.
const STACK: usize = 8 << 20;

pub(super) struct Threads(Arc<Node>);

struct Node {
    budget: Budget,
    held: HeldMemory,
    scratch: PathBuf,
    notify: Notify,
    state: Mutex<State>,
    attempt_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// Each one's signal to stop, and its frontier.
    running: HashMap<AttemptId, (Arc<AtomicBool>, Arc<Frontier>)>,
    outputs: HashMap<AttemptId, Vec<Run>>,
}

impl Threads {
    pub fn new(budget: Budget, scratch: &Path, notify: Notify) -> Threads {
        let (state, attempt_ended) = Default::default();
        let (held, scratch) = (HeldMemory::new(budget), scratch.into());
        Threads(Arc::new(Node { budget, held, scratch, notify, state, attempt_ended }))
    }
}

impl Node {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn end(&self, attempt: AttemptId, report: Report) {
        self.state().running.remove(&attempt);
        self.attempt_ended.notify_all();
        (self.notify)(Notice::Ended(attempt, report.into()));
    }
}

impl Executor for Threads {
    fn nodes(&self) -> Vec<(NodeId, usize)> {
        vec![(THIS_MACHINE, self.0.budget.slots())]
    }

    fn start(&mut self, _: NodeId, job: &Arc<BuiltJob>, assignment: Assignment) {
        let (node, job, id) = (self.0.clone(), job.clone(), assignment.attempt);
        let mut state = self.0.state();
        let (cancelled, frontier) = state.running.entry(id).or_default().clone();
        let runs = assignment.runs(|attempt| &state.outputs[&attempt]);
        drop(state);
        let run = move || {
            let folder = path_of(id, &node.scratch);
            let workspace = Workspace::new(node.budget, Some(node.held.clone()), folder, cancelled);

            let report = Attempt::new(&job, &assignment, runs, workspace, &frontier).run(|runs| {
                if !runs.is_empty() {
                    node.state().outputs.insert(id, runs);
                    return MapOutput::Kept(id);
                }
                MapOutput::Files([].into())
            });
            node.end(id, report);
        };
        if let Err(cause) = std::thread::Builder::new().stack_size(STACK).spawn(run) {
            self.0.end(id, Err(Error::System("start a thread", cause).into()));
        }
    }

    fn readings(&self) -> Vec<(AttemptId, Reading)> {
        let state = self.0.state();
        state
            .running
            .iter()
            .map(|(&attempt, (_, frontier))| (attempt, frontier.reading()))
            .collect()
    }

    fn cut(&mut self, attempt: AttemptId, pieces: u32) {
        let Some((_, frontier)) = self.0.state().running.get(&attempt).cloned() else { return };
        let notify = self.0.notify.clone();
        let cut = move || frontier.cut(pieces, |cut| notify(Notice::Cut(attempt, cut)));
        if std::thread::Builder::new().spawn(cut).is_err() {
            (self.0.notify)(Notice::Cut(attempt, None));
        }
    }

    fn cancel(&mut self, attempt: AttemptId) {
        if let Some((cancelled, _)) = self.0.state().running.get(&attempt) {
            cancelled.store(true, Ordering::Relaxed);
        }
    }

    fn discard(&mut self, attempt: AttemptId) {
        let runs = self.0.state().outputs.remove(&attempt);
        if runs.is_some() {
            // Unmapping takes milliseconds per run, in which no job would be scheduled.
            drop(std::thread::Builder::new().spawn(move || drop(runs)));
        }
        remove_files_of(attempt, &self.0.scratch);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let state = self.0.state();
        state.running.values().for_each(|(cancelled, _)| cancelled.store(true, Ordering::Relaxed));
        let is_busy = |state: &mut State| !state.running.is_empty();
        drop(self.0.attempt_ended.wait_timeout_while(state, GRACE, is_busy));
    }
}
