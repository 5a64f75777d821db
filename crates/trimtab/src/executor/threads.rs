//! Runs attempts on threads of this process, where map output can stay in memory.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use trimtab_plan::scheduler::{Reading, Seat};
use trimtab_plan::{AttemptId, NodeId};
use trimtab_shuffle::{Budget, HeldMemory, Run, Workspace};

use super::slot::{Controls, Slot};
use super::sweeper::Sweeper;
use super::{End, Executor, GRACE, Notice, Notify, STACK, Settings, digest, lock};
use crate::attempt::{Assignment, Attempt, InputRuns, MapOutput, path_of};
use crate::compute::Call;
use crate::job::BuiltJob;
use crate::{Error, Jobs};

pub(super) struct Threads {
    shared: Arc<Shared>,
    /// A slot gets its thread when it is first used.
    slots: BTreeMap<Seat, Arc<Slot<Order>>>,
    unsent: BTreeMap<Seat, Vec<(AttemptId, Order)>>,
    names: BTreeMap<NodeId, String>,
    /// Those of removed nodes that were still busy.
    closed: Vec<Arc<Slot<Order>>>,
    sweeper: Sweeper,
}

struct Shared {
    jobs: Jobs,
    held: HeldMemory,
    scratch: PathBuf,
    notify: Notify,
    outputs: Mutex<HashMap<AttemptId, Vec<Run>>>,
}

enum Order {
    Stage(Arc<BuiltJob>, Box<Assignment>, InputRuns, Settings),
    Call(Call),
}

impl Shared {
    fn run(&self, id: AttemptId, order: Order, node: &str, controls: &Controls) -> End {
        let (job, assignment, runs, settings) = match order {
            Order::Call(call) => return call.run(&self.jobs, node, &controls.cancelled),
            Order::Stage(job, assignment, runs, settings) => (job, assignment, runs, settings),
        };
        let (folder, held) = (path_of(id, &self.scratch), Some(self.held.clone()));
        let workspace = Workspace::new(settings.budget, held, folder, controls.cancelled.clone());
        let attempt = Attempt::new(&job, &assignment, runs, workspace, &controls.frontier);
        digest::run(attempt, settings, |runs| {
            if runs.is_empty() {
                return MapOutput::Files([].into());
            }
            lock(&self.outputs).insert(id, runs);
            MapOutput::Kept(id)
        })
    }

    fn give_back(&self, attempts: impl IntoIterator<Item = AttemptId>) {
        attempts.into_iter().for_each(|id| (self.notify)(Notice::Ended(id, End::Returned)));
    }
}

impl Threads {
    pub fn new(jobs: &Jobs, budget: Budget, scratch: &Path, notify: Notify) -> Threads {
        let (outputs, slots, unsent, names, closed) = Default::default();
        let sweeper = Sweeper::new(scratch);
        let (jobs, held, scratch) = (jobs.clone(), HeldMemory::new(budget), scratch.into());
        Threads {
            shared: Shared { jobs, held, scratch, notify, outputs }.into(),
            slots,
            unsent,
            names,
            closed,
            sweeper,
        }
    }

    fn spawn(&self, node: NodeId) -> io::Result<Arc<Slot<Order>>> {
        let slot = Slot::new();
        let (shared, own, node) = (self.shared.clone(), slot.clone(), self.names[&node].clone());
        std::thread::Builder::new().stack_size(STACK).spawn(move || {
            while let Some((attempt, order, controls)) = own.next() {
                (shared.notify)(Notice::Ended(
                    attempt,
                    shared.run(attempt, order, &node, &controls),
                ));
            }
        })?;
        Ok(slot)
    }
}

impl Executor for Threads {
    fn add_node(&mut self, node: NodeId, name: &str) {
        self.names.insert(node, name.into());
    }

    fn start(&mut self, seat: Seat, job: &Arc<BuiltJob>, work: Assignment, settings: Settings) {
        let outputs = lock(&self.shared.outputs);
        let runs = work.runs(|attempt| &outputs[&attempt]);
        drop(outputs);
        let order = (work.attempt, Order::Stage(job.clone(), work.into(), runs, settings));
        self.unsent.entry(seat).or_default().push(order);
        self.flush();
    }

    fn call(&mut self, seat: Seat, attempt: AttemptId, call: Call) {
        self.unsent.entry(seat).or_default().push((attempt, Order::Call(call)));
    }

    fn flush(&mut self) {
        while let Some((seat, orders)) = self.unsent.pop_first() {
            let existing = self.slots.get(&seat).cloned();
            match existing.map_or_else(|| self.spawn(seat.node), Ok) {
                Ok(slot) => self.slots.entry(seat).or_insert(slot).give(orders),
                Err(cause) => {
                    let mut attempts = orders.into_iter().map(|(attempt, _)| attempt);
                    let end = End::failure(Error::System("start a thread", cause));
                    if let Some(first) = attempts.next() {
                        (self.shared.notify)(Notice::Ended(first, end));
                    }
                    self.shared.give_back(attempts);
                }
            }
        }
    }

    fn tick(&mut self) -> Vec<(AttemptId, Reading)> {
        let running = self.slots.values().filter_map(|slot| slot.current());
        running.map(|(attempt, controls)| (attempt, controls.frontier.reading())).collect()
    }

    fn cut(&mut self, seat: Seat, attempt: AttemptId, pieces: u32) {
        let notify = self.shared.notify.clone();
        let controls = self.slots.get(&seat).and_then(|slot| slot.controls_of(attempt));
        let cutter = controls.and_then(|controls| {
            let cut =
                move || controls.frontier.cut(pieces, |cut| notify(Notice::Cut(attempt, cut)));
            std::thread::Builder::new().spawn(cut).ok()
        });
        if cutter.is_none() {
            (self.shared.notify)(Notice::Cut(attempt, None));
        }
    }

    fn recall(&mut self, seat: Seat) {
        self.flush();
        self.shared.give_back(self.slots.get(&seat).into_iter().flat_map(|slot| slot.recall()));
    }

    fn cancel(&mut self, seat: Seat, attempt: AttemptId) {
        self.flush();
        self.shared.give_back(self.slots.get(&seat).and_then(|slot| slot.cancel(attempt)));
    }

    fn discard(&mut self, attempt: AttemptId) {
        let runs = lock(&self.shared.outputs).remove(&attempt);
        self.sweeper.sweep(attempt, runs.unwrap_or_default());
    }

    fn remove_node(&mut self, node: NodeId) {
        self.closed.retain(|slot| slot.current().is_some());
        for (_, slot) in self.slots.extract_if(.., |seat, _| seat.node == node) {
            self.shared.give_back(slot.close());
            self.closed.push(slot);
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.slots.values().for_each(|slot| drop(slot.close()));
        // What has not ended its programs by then leaves them to the watchdog.
        let deadline = Instant::now() + GRACE;
        for slot in self.slots.values().chain(&self.closed) {
            slot.wait(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
