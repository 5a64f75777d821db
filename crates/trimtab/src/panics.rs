//! Turns a panic in a user's function into an error, so that it is told once, with its record.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::{Error, Result};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `work`. Whatever it leaves half done belongs to an attempt that will be thrown away.
#[inline]
pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let was_catching = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(was_catching);
    result.unwrap_or_else(|payload| match payload.downcast::<Error>() {
        Ok(error) => Err(*error),
        Err(_) => Err(Error::User(CAUGHT.take().unwrap_or_else(|| "panicked".into()))),
    })
}

/// Fails the running task from a function that cannot return an error, such as a combiner.
#[cold]
pub fn abort_task(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> ! {
    panic::resume_unwind(Box::new(Error::user(error.into())))
}

/// Panics elsewhere in the program are reported as before.
fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !CATCHING.get() || cfg!(panic = "abort") {
            return previous(panic);
        }
        let location = panic.location().map_or(String::new(), |at| format!(" at {at}"));
        let message = panic.payload_as_str().unwrap_or("no message");
        CAUGHT.set(Some(format!("panicked{location}: {message}")));
    }));
}
