//! Counts that belong to an attempt until it is accepted, so that a retry never counts twice.

use std::cell::RefCell;

thread_local! {
    /// The counts of the attempt that this thread is running.
    static COUNTS: RefCell<Vec<i64>> = const { RefCell::new(Vec::new()) };
}

/// A named sum over a whole job. See [`crate::Job::counter`].
#[derive(Clone, Copy, Debug)]
pub struct Counter(pub(crate) usize);

impl Counter {
    /// Adds to the sum.
    ///
    /// # Panics
    ///
    /// On any thread but the one that trimtab called your function on: the count would be lost.
    #[inline]
    pub fn add(self, amount: i64) {
        COUNTS.with_borrow_mut(|counts| {
            let count = counts.get_mut(self.0);
            *count.expect("a counter works only on the thread that runs the job's function") +=
                amount;
        });
    }
}

/// Runs `work`, and forgets what it counts.
pub(crate) fn without_counting<T>(work: impl FnOnce() -> T) -> T {
    let before = COUNTS.with_borrow(Vec::clone);
    let result = work();
    COUNTS.set(before);
    result
}

/// Runs an attempt with `counters` counts at zero, and returns what they came to.
pub(crate) fn counting<T>(counters: usize, attempt: impl FnOnce() -> T) -> (T, Vec<i64>) {
    COUNTS.set(vec![0; counters]);
    (attempt(), COUNTS.take())
}
