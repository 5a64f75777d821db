//! Several requests at once, and the state that they share.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

const REQUESTS_AT_ONCE: usize = 8;

/// The answers to a request for each item, in order.
pub fn map_in_parallel<T: Sync, A: Send + Sync, E: Send>(
    items: &[T],
    each: impl Fn(&T) -> Result<A, E> + Sync,
) -> Result<Vec<A>, E> {
    let answers: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    in_parallel(items.len(), |index| each(&items[index]).map(|one| drop(answers[index].set(one))))?;
    Ok(answers.into_iter().filter_map(OnceLock::into_inner).collect())
}

/// After a failure no more is started, but what has started is waited for: a request that is
/// dropped could still land after the clearing up.
pub(crate) fn in_parallel<E: Send>(
    count: usize,
    each: impl Fn(usize) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let next = AtomicUsize::new(0);
    let work = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < count
        {
            each(index).inspect_err(|_| next.store(count, Ordering::Relaxed))?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..count.min(REQUESTS_AT_ONCE)).filter_map(spawn).collect();
        helpers.into_iter().fold(work(), |result, helper| {
            result.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}

/// For locks under which no user's code runs, so that a poisoned one still holds good data.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
