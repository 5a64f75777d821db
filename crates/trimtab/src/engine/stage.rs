//! What the coordinator knows of one stage: its tasks' ranges, and their accepted output.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;

use trimtab_plan::{AttemptId, Histogram, NodeId};

use super::history::History;
use crate::attempt::{MapOutput, Tally};
use crate::executor::Digest;
use crate::work::Work;

pub(super) struct Task {
    pub work: Work,
    pub units_done: u64,
    pub failures: u32,
    /// How many have been started.
    pub attempts: u32,
    /// It stays when its output is lost, until another takes its place.
    pub accepted: Option<(AttemptId, MapOutput, Tally)>,
    pub digest: Option<Digest>,
    /// Its part of the stage's histogram, encoded, for the day when another task's part changes.
    pub marks: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Stage {
    /// By the scheduler's numbers, in which a stolen tail comes last.
    pub tasks: Vec<Task>,
    /// The same by their ranges, in which a tail follows the task that it was cut from.
    pub order: Vec<usize>,
    pub steals: usize,
    /// For each planned map task, the nodes on which it is local.
    pub near: Vec<Vec<NodeId>>,
    /// The attempts that ran on one of those.
    pub local_attempts: HashSet<AttemptId>,
    /// The keys that its sampled plan chops.
    pub planned_chops: Vec<Vec<u8>>,
    /// Of the shuffle that it writes.
    pub histogram: Histogram,
    /// Some task's output is no longer what was added to the histogram.
    pub is_histogram_stale: bool,
    pub history: History,
    pub units: u64,
    pub units_done: u64,
    outputs: OnceCell<Arc<[MapOutput]>>,
}

impl Stage {
    /// One list for all the tasks that read it.
    pub fn outputs(&self) -> Arc<[MapOutput]> {
        let list = || self.accepted().map(|(_, output, _)| output.clone()).collect();
        self.outputs.get_or_init(list).clone()
    }

    pub fn forget_outputs(&mut self) {
        self.outputs.take();
    }

    pub fn add_task(&mut self, work: Work, place: usize) {
        self.order.insert(place, self.tasks.len());
        let (units_done, failures, accepted, digest, marks) = Default::default();
        self.tasks.push(Task { work, units_done, failures, attempts: 0, accepted, digest, marks });
    }

    pub fn renew_histogram(&mut self) {
        if std::mem::take(&mut self.is_histogram_stale) {
            self.histogram = Histogram::default();
            for task in self.tasks.iter().filter(|task| task.accepted.is_some()) {
                let part: Histogram = postcard::from_bytes(&task.marks).expect("we encoded it");
                self.histogram.add(part.into_marks());
            }
        }
    }

    pub fn accepted(&self) -> impl Iterator<Item = &(AttemptId, MapOutput, Tally)> {
        self.order.iter().flat_map(|&index| &self.tasks[index].accepted)
    }

    /// The size of its largest split, if that cannot be cut.
    pub fn largest_whole_file(&self) -> Option<u64> {
        let splits = self.tasks.iter().flat_map(|task| match &task.work {
            Work::Splits(splits) => &splits[..],
            Work::Keys { .. } => &[],
        });
        let largest = splits.max_by_key(|split| split.size())?;
        largest.is_indivisible().then(|| largest.size())
    }

    /// The keys that lie in more than one task, ascending.
    pub fn chopped_keys(&self) -> Vec<Vec<u8>> {
        let mut keys = self.keys_at_cuts();
        keys.dedup();
        keys
    }

    pub fn keys_at_cuts(&self) -> Vec<Vec<u8>> {
        let mut keys = self.planned_chops.clone();
        for &index in &self.order {
            if let Work::Keys { ranges, .. } = &self.tasks[index].work {
                let inside = ranges.iter().filter(|range| range.start.rank > 0);
                keys.extend(inside.map(|range| range.start.key.clone()));
            }
        }
        keys
    }
}
