//! The typed exit from a shuffle.

use std::marker::PhantomData;

use trimtab_shuffle::Layout;

use super::take_value;
use crate::work::{Group, Shuffle};
use crate::{Error, Key, Replay, Result, Value, panics};

/// The values of one key, read from the shuffle as you go. To go over them twice, collect them or
/// use [`Values::replay`].
pub struct Values<'a, 'b, V> {
    group: &'a mut Group<'b>,
    /// After a failure the values end early, and the task fails whatever the reducer made of them.
    failure: Option<Error>,
    _values: PhantomData<fn() -> V>,
}

impl<V: Value> Values<'_, '_, V> {
    /// The next value as a type that deserializes as `V` would, and may borrow: `&str` for `String`.
    #[inline]
    pub fn next_as<'a, T: serde::Deserialize<'a>>(&'a mut self) -> Option<T> {
        if self.failure.is_some() {
            return None;
        }
        let bytes = self.group.next_value();
        let value =
            bytes.and_then(|bytes| bytes.map(|mut bytes| take_value(&mut bytes)).transpose());
        value.unwrap_or_else(|error| {
            self.failure = Some(error);
            None
        })
    }

    /// All of the key's values from the first, for any number of passes. From now on no other task
    /// can take a part of this key.
    pub fn replay(&mut self) -> Result<Replay<V>> {
        let (slice, workspace) = self.group.claim_whole()?;
        Ok(Replay { slice, workspace, values: PhantomData })
    }
}

impl<V: Value> Iterator for Values<'_, '_, V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        self.next_as()
    }
}

pub(super) fn for_each_group<K: Key<Owned = K>, V: Value>(
    shuffle: Shuffle,
    layout: Layout,
    mut reduce: impl FnMut(K, &mut Values<V>) -> Result<()>,
) -> Result<()> {
    shuffle.for_each_key(layout, |group| {
        let key = decode_key(group.key())?;
        let mut values = Values { group, failure: None, _values: PhantomData };
        let result = panics::catch(|| reduce(key, &mut values));
        values.failure.map_or(result, Err).map_err(|error| at_key::<K>(error, group.key()))
    })
}

/// Blames an encoded key.
#[cold]
pub(super) fn at_key<K: Key>(error: Error, key: &[u8]) -> Error {
    error.at(|_| format!("key {}", show_key::<K>(key)))
}

pub(super) fn show_key<K: Key>(key: &[u8]) -> String {
    K::decode_whole(key)
        .map_or_else(|| crate::error::excerpt(key), |key| format!("{:.200}", format!("{key:?}")))
}

#[inline]
pub(super) fn decode_key<K: Key<Owned = K>>(key: &[u8]) -> Result<K> {
    let undecodable = || format!("{} cannot decode what it encoded", std::any::type_name::<K>());
    K::decode_whole(key).ok_or_else(|| Error::Record(undecodable()))
}
