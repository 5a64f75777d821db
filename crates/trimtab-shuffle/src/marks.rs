//! Describes a sorted run to the planner.

use trimtab_plan::{Load, Mark};

/// Keys that agree on this many bytes look like one key to the planner.
const LONGEST_MARK: usize = 1 << 10;

pub(crate) fn mark(prefix: &[u8], key: &[u8], load: Load) -> Mark {
    let shown = [prefix, &key[..key.len().min(LONGEST_MARK)]].concat();
    match key.len() <= LONGEST_MARK {
        true => Mark { key: shown, own: load, after: Load::default() },
        false => Mark { key: shown, own: Load::default(), after: load },
    }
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
            Some(last) if last.weight().max(load.weight()) < self.step => last.after += load,
            _ => self.marks.push(mark(&[], key(), load)),
        }
    }

    pub fn finish(self) -> Vec<Mark> {
        self.marks
    }
}
