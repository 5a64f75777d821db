//! The typed exit from a shuffle.

use std::marker::PhantomData;

use trimtab_shuffle::{Groups, Layout};

use super::take_value;
use crate::attempt::Attempt;
use crate::{Error, Key, Result, Value, panics};

/// Progress is told, and cancellation heard, once in this many records.
const BATCH: u64 = 1 << 12;

/// The values of one key, read from the shuffle as you go. Collect them to go over them twice.
pub struct Values<'a, V> {
    groups: Groups,
    attempt: &'a Attempt<'a>,
    expected_records: u64,
    /// After a failure the values end early, and the task fails whatever the reducer made of them.
    failure: Option<Error>,
    _values: PhantomData<fn() -> V>,
}

impl<V: Value> Values<'_, V> {
    #[inline(always)]
    fn try_next(&mut self) -> Result<Option<V>> {
        if self.groups.records_read().is_multiple_of(BATCH) {
            self.attempt.progress(self.groups.records_read(), self.expected_records)?;
        }
        self.groups.next_value()?.map(|mut bytes| take_value(&mut bytes)).transpose()
    }
}

impl<V: Value> Iterator for Values<'_, V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        if self.failure.is_some() {
            return None;
        }
        self.try_next().unwrap_or_else(|error| {
            self.failure = Some(error);
            None
        })
    }
}

pub(super) fn for_each_group<K: Key<Owned = K>, V: Value>(
    attempt: &Attempt,
    layout: Layout,
    mut reduce: impl FnMut(K, &mut Values<V>) -> Result<()>,
) -> Result<()> {
    let (merge, expected_records) = attempt.open_shuffle()?;
    let groups = Groups::new(merge, layout)?;
    let mut values =
        Values { groups, attempt, expected_records, failure: None, _values: PhantomData };
    let result = panics::catch(|| {
        while values.failure.is_none() && values.groups.next_key()? {
            attempt.workspace.check_cancelled()?;
            let key = K::decode_whole(values.groups.key()).ok_or_else(undecodable::<K>)?;
            reduce(key, &mut values)?;
        }
        Ok(())
    });
    values.failure.map_or(result, Err).map_err(|error| at_key::<K>(error, values.groups.key()))
}

/// Blames an encoded key.
#[cold]
pub(super) fn at_key<K: Key>(error: Error, key: &[u8]) -> Error {
    error.at(|_| match K::decode_whole(key) {
        Some(key) => format!("key {:.200}", format!("{key:?}")),
        None => "while reducing".into(),
    })
}

fn undecodable<K>() -> Error {
    Error::Record(format!("{} cannot decode what it encoded", std::any::type_name::<K>()))
}
