//! Values grouped by key, and the steps that turn groups back into records.

use std::sync::Arc;

use trimtab_shuffle::{CombineTable, Layout};

use super::pairs::{Absorb, ValueOrder};
use super::reduce::for_each_group;
use super::{Sink, Upstream};
use crate::attempt::Attempt;
use crate::plan::Ranging;
use crate::{Dataset, Emitter, Key, Pairs, Result, UserResult, Value, Values};

type Mapper<K, V> = dyn Fn(&Attempt, &mut Pairs<K, V>) -> Result<()> + Send + Sync;

/// Values grouped by key. Keys come in an order that looks random but never changes, and each
/// key's values in input order, unless you ask otherwise.
///
/// ```
/// # use trimtab::*;
/// fn first_visits(job: &Job) -> UserResult<Plan> {
///     let visits = job.read_lines(["visits.tsv"]).group_pairs(|line, pairs| {
///         let [user, time] = fields(line)?;
///         pairs.emit(user, parse::<i64>(time)?);
///         Ok(())
///     });
///     let first = visits.order_by(|time| *time).reduce(|user, times, out| {
///         out.emit((user.clone(), times.next()));
///         Ok(())
///     });
///     Ok(first.write_tsv("out"))
/// }
/// ```
#[must_use = "groups do nothing until they are reduced or combined"]
pub struct Grouped<K, V> {
    upstream: Upstream,
    mapper: Box<Mapper<K, V>>,
    is_sorted: bool,
    pub(super) partitions: Option<u32>,
    /// The mapper places each record itself, which a combiner's table could not keep.
    pub(super) has_hooks: bool,
    value_order: Option<Box<ValueOrder<V>>>,
}

impl<K: Key<Owned = K> + 'static, V: Value> Grouped<K, V> {
    pub(super) fn new<T: ?Sized + 'static>(
        records: Dataset<T>,
        map: impl Fn(&T, &mut Pairs<K, V>) -> Result<()> + Send + Sync + 'static,
    ) -> Grouped<K, V> {
        let (upstream, produce) = records.into_parts();
        let mapper = move |attempt: &Attempt, pairs: &mut Pairs<K, V>| {
            produce(attempt, &mut |record| {
                map(record, pairs)?;
                pairs.check()
            })
        };
        Grouped {
            upstream,
            mapper: Box::new(mapper),
            is_sorted: false,
            partitions: None,
            has_hooks: false,
            value_order: None,
        }
    }

    /// Puts the keys in their own order, across all parts of the output.
    pub fn sorted(self) -> Self {
        Grouped { is_sorted: true, ..self }
    }

    /// Orders each key's values. Ties keep their input order.
    pub fn order_by<O: Key>(self, order: impl Fn(&V) -> O + Send + Sync + 'static) -> Self {
        let encode = move |value: &V, out: &mut Vec<u8>| order(value).encode(out);
        Grouped { value_order: Some(Box::new(encode)), ..self }
    }

    /// Calls `reduce` once for each key. Its values stream, so they need not fit in memory.
    pub fn reduce<U>(
        self,
        reduce: impl Fn(&K, &mut Values<V>, &mut Emitter<U>) -> UserResult + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.each_group(None, move |key, values, sink| {
            Emitter::run(sink, |emitter| reduce(&key, values, emitter))
        })
    }

    /// Folds each key's values into one, starting before the shuffle, which is much faster.
    ///
    /// `combine` must be associative. It need not be commutative: values keep their order.
    pub fn combine(self, combine: impl Fn(&mut V, V) + Send + Sync + 'static) -> Dataset<(K, V)> {
        let combine = Arc::new(combine);
        // Folding early would join values that the declared order keeps apart.
        let absorb = (self.value_order.is_none() && !self.has_hooks).then(|| {
            let combine = combine.clone();
            Box::new(move |table: &mut CombineTable<V>| table.absorb(&*combine)) as Box<Absorb<V>>
        });
        self.each_group(absorb, move |key, values, sink| {
            let Some(mut combined) = values.next() else { return Ok(()) };
            values.for_each(|value| combine(&mut combined, value));
            sink(&(key, combined))
        })
    }

    fn each_group<U>(
        self,
        absorb: Option<Box<Absorb<V>>>,
        reduce: impl Fn(K, &mut Values<V>, Sink<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Dataset<U> {
        let Grouped { upstream, mapper, is_sorted, partitions, value_order, .. } = self;
        let (layout, ranging) = match partitions {
            Some(partitions) => (Layout::Partitioned, Ranging::Partitions(partitions)),
            None if is_sorted => (Layout::Sorted, Ranging::ByLoad),
            None => (Layout::Hashed, Ranging::ByLoad),
        };
        let shuffled = upstream.shuffle(ranging, move |attempt| {
            let mut pairs = Pairs::new(attempt, layout, value_order.as_deref(), absorb.as_deref())?;
            mapper(attempt, &mut pairs)?;
            pairs.finish()
        });
        shuffled.produce(move |attempt, sink| {
            for_each_group(attempt, layout, |key, values| reduce(key, values, sink))
        })
    }
}
