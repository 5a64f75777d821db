//! Going over one key's values more than once, however many they are.

use std::marker::PhantomData;

use serde::Deserialize;
use trimtab_shuffle::{Merge, Slice, Workspace};

use super::take_value;
use crate::{Result, Value};

/// All values of a key, which are read from the shuffle anew for each pass.
/// See [`crate::Values::replay`].
pub struct Replay<V> {
    pub(super) slice: Slice,
    pub(super) workspace: Workspace,
    pub(super) values: PhantomData<fn() -> V>,
}

impl<V: Value> Replay<V> {
    /// How many values there are.
    pub fn count(&self) -> u64 {
        self.slice.records()
    }

    /// Starts a pass. Several may be under way at once.
    pub fn pass(&self) -> Result<Pass<V>> {
        let merge = self.slice.open(&self.workspace)?;
        Ok(Pass { merge, left: self.count(), values: PhantomData })
    }
}

/// One pass over a [`Replay`].
pub struct Pass<V> {
    merge: Merge,
    left: u64,
    values: PhantomData<fn() -> V>,
}

impl<V> Pass<V> {
    /// Like [`crate::Values::next_as`].
    #[inline]
    pub fn next_as<'a, T: Deserialize<'a>>(&'a mut self) -> Result<Option<T>> {
        if self.left == 0 || !self.merge.advance()? {
            return Ok(None);
        }
        self.left -= 1;
        take_value(&mut self.merge.record().value).map(Some)
    }
}

impl<V: Value> Iterator for Pass<V> {
    type Item = Result<V>;

    fn next(&mut self) -> Option<Result<V>> {
        self.next_as().transpose()
    }
}
