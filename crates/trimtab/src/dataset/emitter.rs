use super::Sink;
use crate::{Error, Result, UserResult};

/// Takes the records that a function produces.
pub struct Emitter<'a, T> {
    sink: Sink<'a, T>,
    /// Kept here, so that a user's function cannot drop it.
    result: Result<()>,
}

impl<T> Emitter<'_, T> {
    #[inline]
    pub(super) fn run(
        sink: Sink<T>,
        user: impl FnOnce(&mut Emitter<T>) -> UserResult,
    ) -> Result<()> {
        let mut emitter = Emitter { sink, result: Ok(()) };
        let returned = user(&mut emitter);
        emitter.result.and_then(|()| returned.map_err(Error::user))
    }

    /// Whether an emit has failed, so that a function with many more to make may return early.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.result.is_err()
    }

    /// Hands a record to the next step. If that fails, so does the task, when your function returns.
    #[inline]
    pub fn emit(&mut self, record: T) {
        if self.result.is_ok() {
            self.result = (self.sink)(&record);
        }
    }
}
