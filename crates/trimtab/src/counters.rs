//! Counts that belong to an attempt until it is accepted, so that a retry never counts twice.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::attempt::Tally;

/// Those of the job's [`Counter`]s by number, and the rest by name.
type Counts = (Vec<i64>, BTreeMap<String, i64>);

thread_local! {
    /// The counts of the attempt that this thread is running.
    static COUNTS: RefCell<Option<Counts>> = const { RefCell::new(None) };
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
            let count = counts.as_mut().and_then(|(numbered, _)| numbered.get_mut(self.0));
            *count.expect("a counter works only on the thread that runs the job's function") +=
                amount;
        });
    }
}

/// Adds to a sum whose name is not known until the job runs. It is slower than a [`Counter`].
/// Returns false, and counts nothing, on a thread that is not running a task.
#[must_use]
pub fn count(name: &str, amount: i64) -> bool {
    COUNTS.with_borrow_mut(|counts| {
        let Some((_, named)) = counts else { return false };
        match named.get_mut(name) {
            Some(sum) => *sum = sum.saturating_add(amount),
            None => drop(named.insert(name.into(), amount)),
        }
        true
    })
}

/// Runs `work`, and forgets what it counts.
pub(crate) fn without_counting<T>(work: impl FnOnce() -> T) -> T {
    let before = COUNTS.with_borrow(Option::clone);
    let result = work();
    COUNTS.set(before);
    result
}

/// Runs an attempt with the counters of these names, and adds all that it counts to `tally`.
pub(crate) fn counting<T>(
    names: &[String],
    tally: &RefCell<Tally>,
    attempt: impl FnOnce() -> T,
) -> T {
    COUNTS.set(Some((vec![0; names.len()], BTreeMap::new())));
    let result = attempt();
    let (numbered, named) = COUNTS.take().unwrap_or_default();
    for (name, count) in names.iter().zip(&numbered).chain(&named) {
        tally.borrow_mut().count(name, *count);
    }
    result
}
