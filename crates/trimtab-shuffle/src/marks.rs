//! Describes a sorted run to the planner.

use trimtab_plan::{Load, Mark};

/// Keys that agree on this many bytes look like one key to the planner.
const LONGEST_MARK: usize = 1 << 10;

pub(crate) fn mark(key: &[u8], load: Load) -> Mark {
    Mark { key: key[..key.len().min(LONGEST_MARK)].into(), load }
}

/// Marks a run at about equal steps of cost. A key that is a whole step gets a mark to itself.
pub(crate) struct Marker {
    step: u64,
    marks: Vec<Mark>,
}

impl Marker {
    pub fn new(step: u64) -> Marker {
        Marker { step, marks: Vec::new() }
    }

    /// Takes the run's next key, with the load of all its records.
    #[inline]
    pub fn add<'a>(&mut self, load: Load, key: impl FnOnce() -> &'a [u8]) {
        match self.marks.last_mut() {
            Some(last) if last.load.cost().max(load.cost()) < self.step => last.load += load,
            _ => self.marks.push(mark(key(), load)),
        }
    }

    pub fn finish(self) -> Vec<Mark> {
        self.marks
    }
}
