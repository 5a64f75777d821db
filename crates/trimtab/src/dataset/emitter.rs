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

    /// Like [`Emitter::emit`], for a record made from a row of a batch: see [`Error::in_row`].
    #[inline]
    pub fn emit_for_row(&mut self, row: usize, record: T) {
        if self.result.is_ok() {
            self.result =
                crate::panics::catch(|| (self.sink)(&record)).map_err(|error| error.in_row(row));
        }
    }

    /// Hands a record to the next step. If that fails, so does the task, when your function returns.
    #[inline]
    pub fn emit(&mut self, record: T) {
        if self.result.is_ok() {
            self.result = (self.sink)(&record);
        }
    }
}
