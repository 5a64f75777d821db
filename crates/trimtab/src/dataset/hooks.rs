//! A shuffle whose order, groups and parts are all the job's own.

use std::num::NonZeroU32;

use crate::{BString, Dataset, Error, Grouped, Value};

type SortKey<T> = dyn Fn(&T, &mut Vec<u8>) + Send + Sync;
type GroupingPrefix = dyn Fn(&[u8]) -> usize + Send + Sync;
type Partition<T> = dyn Fn(&T) -> u32 + Send + Sync;

/// The three hooks of a shuffle: a sort-key encoder, a grouping prefix and a partition function.
///
/// Records travel whole, so the sort key may lose what it likes, such as the case of letters.
///
/// ```
/// # use trimtab::*;
/// # use std::num::NonZeroU32;
/// // Lines that start with the same three letters in any case; short ones in the first part.
/// let hooks = Hooks::sort_key(|line: &BStr, key| key.extend(line.to_ascii_lowercase()))
///     .grouping_prefix(|key| key.len().min(3))
///     .partition(NonZeroU32::new(2).unwrap(), |line| u32::from(line.len() > 80));
/// ```
#[must_use]
pub struct Hooks<T: ?Sized> {
    sort_key: Box<SortKey<T>>,
    grouping_prefix: Box<GroupingPrefix>,
    partition: Option<(NonZeroU32, Box<Partition<T>>)>,
}

impl<T: ?Sized> Hooks<T> {
    /// `encode` appends the bytes by which a record sorts. [`crate::Key::encode`] makes such bytes.
    pub fn sort_key(encode: impl Fn(&T, &mut Vec<u8>) + Send + Sync + 'static) -> Hooks<T> {
        Hooks {
            sort_key: Box::new(encode),
            grouping_prefix: Box::new(<[u8]>::len),
            partition: None,
        }
    }

    /// `length` says how much of a sort key names the group; the rest orders its records.
    /// By default it is all of it.
    pub fn grouping_prefix(self, length: impl Fn(&[u8]) -> usize + Send + Sync + 'static) -> Self {
        Hooks { grouping_prefix: Box::new(length), ..self }
    }

    /// Makes exactly `count` reduce tasks, and sends each record to the one that `partition` names.
    /// By default the tasks are ranges of the sort key, chosen by load.
    pub fn partition(
        self,
        count: NonZeroU32,
        partition: impl Fn(&T) -> u32 + Send + Sync + 'static,
    ) -> Self {
        Hooks { partition: Some((count, Box::new(partition))), ..self }
    }

    fn partition_of(&self, record: &T) -> crate::Result<u32> {
        let Some((count, partition)) = &self.partition else { return Ok(0) };
        match partition(record) {
            part if part < count.get() => Ok(part),
            part => Err(Error::Record(format!("partition {part} is not below the count, {count}"))),
        }
    }
}

impl<T: ?Sized + ToOwned<Owned: Value> + 'static> Dataset<T> {
    /// Groups records by [`Hooks`]. A group's key is its grouping prefix.
    pub fn shuffle(self, hooks: Hooks<T>) -> Grouped<BString, T::Owned> {
        let partitions = hooks.partition.as_ref().map(|(count, _)| count.get());
        let mut grouped = Grouped::new(self, move |record, pairs| {
            pairs.emit_at(hooks.partition_of(record)?, &record.to_owned(), |sort_key| {
                (hooks.sort_key)(record, sort_key);
                (hooks.grouping_prefix)(sort_key).min(sort_key.len())
            })
        });
        (grouped.partitions, grouped.has_hooks) = (partitions, true);
        grouped.sorted()
    }
}
