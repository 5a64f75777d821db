//! Values grouped by key, and the steps that turn groups back into records.

use std::sync::Arc;

use trimtab_plan::KeyRange;
use trimtab_shuffle::{CombineTable, Layout};

use super::pairs::{Absorb, ValueOrder};
use super::reduce::{for_each_group, show_key};
use super::{Sink, Upstream};
use crate::attempt::Attempt;
use crate::contract::check_cuts;
use crate::plan::{Partitioning, Ranging, RunTask, ShuffleInput};
use crate::work::Shuffle;
use crate::{Dataset, Emitter, Error, Key, Pairs, Result, UserResult, Value, Values};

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
    has_emitted_order: bool,
    /// The layout of the shuffle that `upstream` reads, if that holds these very groups.
    shuffled: Option<Layout>,
    merges: bool,
    /// Whether all values of a key come from one partition of the table that `upstream` reads.
    has_table_key: bool,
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
        Grouped::of(upstream, mapper)
    }

    fn of(
        upstream: Upstream,
        mapper: impl Fn(&Attempt, &mut Pairs<K, V>) -> Result<()> + Send + Sync + 'static,
    ) -> Grouped<K, V> {
        Grouped {
            upstream,
            mapper: Box::new(mapper),
            is_sorted: false,
            partitions: None,
            has_hooks: false,
            value_order: None,
            has_emitted_order: false,
            shuffled: None,
            merges: false,
            has_table_key: false,
        }
    }

    /// The groups of a shuffle that is written already.
    pub(super) fn of_shuffle(shuffled: Upstream, layout: Layout) -> Grouped<K, V> {
        let input = ShuffleInput::new(layout, Ranging::ByLoad, true, true, Arc::new(show_key::<K>));
        let again = Grouped::of(shuffled.read_as(input), move |attempt, pairs| {
            for_each_group(attempt.open_shuffle()?, layout, |key: K, values| {
                values.for_each(|value| pairs.emit(&key, value));
                pairs.check()
            })
        });
        Grouped { is_sorted: layout == Layout::Sorted, shuffled: Some(layout), ..again }
    }

    /// Gives up what would tie the shuffle to one reader: a plan, a partition hook, and a table's key.
    pub(super) fn for_reuse(self) -> Self {
        Grouped {
            upstream: self.upstream.without_plan(),
            partitions: None,
            has_table_key: false,
            ..self
        }
    }

    /// Declares that the keys are the values of these columns of the rows that they were made from.
    /// If those are the key of a table that is being read, the groups need no shuffle.
    ///
    /// Rows that differ in these columns must never give equal keys, or such a key may be reduced
    /// more than once. `TableRows::group_by_key` needs no such promise.
    pub fn keyed_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let columns: Vec<String> = columns.into_iter().map(Into::into).collect();
        let has_table_key = self.upstream.table().is_some_and(|table| table.columns == columns);
        Grouped { has_table_key, ..self }
    }

    /// The table whose partitions can each be grouped by themselves.
    fn colocated(&self) -> Option<&Partitioning> {
        let is_free = !self.is_sorted && self.partitions.is_none();
        self.upstream.table().filter(|_| self.has_table_key && is_free)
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

    /// Declares that [`Pairs::emit_as`] gives the values an order. As with [`Grouped::order_by`],
    /// a merge then refuses a sampled plan that would not keep it.
    pub fn with_emitted_order(self) -> Self {
        Grouped { has_emitted_order: true, ..self }
    }

    /// Calls `reduce` once for each key. Its values stream, so they need not fit in memory.
    pub fn reduce<U>(
        self,
        reduce: impl Fn(&K, &mut Values<V>, &mut Emitter<U>) -> UserResult + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.reduce_with(false, reduce)
    }

    /// Like [`Grouped::reduce`], but a key may be cut: each piece is reduced by itself, and the
    /// outputs follow each other in order.
    ///
    /// That is right only if reducing two pieces gives the same as reducing them together. It suits
    /// posting lists and loads, but not sums, pairs or sessions.
    pub fn reduce_concat<U: Clone + PartialEq>(
        self,
        reduce: impl Fn(&K, &mut Values<V>, &mut Emitter<U>) -> UserResult + Send + Sync + 'static,
    ) -> Dataset<U> {
        let (shuffled, layout) = self.shuffle(true, None);
        shuffled.produce(move |attempt, sink| {
            let run = |shuffle: Shuffle, sink: Sink<U>| {
                for_each_group(shuffle, layout, |key, values| {
                    Emitter::run(sink, |out| reduce(&key, values, out))
                })
            };
            let outputs = |ranges: &[KeyRange]| {
                let mut outputs = Vec::new();
                attempt.with_ranges(ranges, |shuffle| {
                    run(shuffle, &mut |output| {
                        outputs.push(output.clone());
                        Ok(())
                    })
                })?;
                Ok(outputs)
            };
            check_cuts(attempt, outputs, |pieces| Ok(pieces.concat()))?;
            run(attempt.open_shuffle()?, sink)
        })
    }

    pub(super) fn reduce_with<U>(
        self,
        may_chop: bool,
        reduce: impl Fn(&K, &mut Values<V>, &mut Emitter<U>) -> UserResult + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.each_group(may_chop, None, move |key, values, sink| {
            Emitter::run(sink, |emitter| reduce(&key, values, emitter))
        })
    }

    /// Reduces each key to one result. A key may be cut: each piece is reduced by itself, and
    /// `merge`, which must be associative, joins their results in order.
    pub fn reduce_merge<R: Value + PartialEq>(
        self,
        reduce: impl Fn(&K, &mut Values<V>) -> UserResult<R> + Send + Sync + 'static,
        merge: impl Fn(&mut R, R) + Send + Sync + 'static,
    ) -> Dataset<(K, R)> {
        let reduce =
            move |key: &K, values: &mut Values<V>| reduce(key, values).map_err(Error::user);
        if self.partitions.is_some() || self.colocated().is_some() {
            return self.each_group(false, None, move |key, values, sink| {
                let result = reduce(&key, values)?;
                sink(&(key, result))
            });
        }
        let is_sorted = self.is_sorted;
        let (shuffled, layout) = Grouped { merges: true, ..self }.shuffle(true, None);
        let merge = Arc::new(merge);
        let merge_pieces = merge.clone();
        let results = Grouped::of(shuffled, move |attempt, pairs| {
            let result = |ranges: &[KeyRange]| {
                let mut result = None;
                attempt.with_ranges(ranges, |shuffle| {
                    for_each_group(shuffle, layout, |key, values| {
                        reduce(&key, values).map(|one| result = Some(one))
                    })
                })?;
                Ok(result)
            };
            check_cuts(attempt, result, |pieces| {
                Ok(pieces.into_iter().flatten().reduce(|mut total, more| {
                    merge_pieces(&mut total, more);
                    total
                }))
            })?;
            for_each_group(attempt.open_shuffle()?, layout, |key: K, values| {
                let result = reduce(&key, values)?;
                pairs.emit(key, result);
                pairs.check()
            })
        });
        Grouped { is_sorted, ..results }.fold(None, move |total, more| merge(total, more))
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
        self.fold(absorb, move |total, more| combine(total, more))
    }

    fn fold(
        self,
        absorb: Option<Box<Absorb<V>>>,
        combine: impl Fn(&mut V, V) + Send + Sync + 'static,
    ) -> Dataset<(K, V)> {
        self.each_group(false, absorb, move |key, values, sink| {
            let Some(mut combined) = values.next() else { return Ok(()) };
            values.for_each(|value| combine(&mut combined, value));
            sink(&(key, combined))
        })
    }

    fn each_group<U>(
        self,
        may_chop: bool,
        absorb: Option<Box<Absorb<V>>>,
        reduce: impl Fn(K, &mut Values<V>, Sink<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Dataset<U> {
        let (shuffled, layout) = self.shuffle(may_chop, absorb);
        shuffled.produce(move |attempt, sink| {
            for_each_group(attempt.open_shuffle()?, layout, |key, values| reduce(key, values, sink))
        })
    }

    /// Shuffles the two sides of a join alike.
    pub(super) fn shuffle_with<W: Value>(self, right: Grouped<K, W>) -> (Upstream, Layout) {
        if self.colocated().zip(right.colocated()).is_some_and(|(left, right)| left.is_like(right))
        {
            let ((left, layout), (right, _)) =
                (self.shuffle(true, None), right.shuffle(true, None));
            return (left.locally_beside(right), layout);
        }
        let is_sorted = self.is_sorted || right.is_sorted;
        let (left, layout) = Grouped { is_sorted, ..self.for_reuse() }.shuffle(true, None);
        let (right, _) = Grouped { is_sorted, ..right.for_reuse() }.shuffle(true, None);
        (left.beside(right), layout)
    }

    pub(super) fn shuffle(
        self,
        may_chop: bool,
        absorb: Option<Box<Absorb<V>>>,
    ) -> (Upstream, Layout) {
        let ready = self.shuffled.filter(|_| self.value_order.is_none());
        let is_colocated = self.colocated().is_some();
        let (upstream, input, write) = self.into_writer(may_chop, absorb);
        let layout = input.layout;
        match ready == Some(layout) {
            true => (upstream.read_as(input), layout),
            false if is_colocated => (upstream.shuffle_locally(write), layout),
            false => (upstream.shuffle(input, write), layout),
        }
    }

    /// The open stage, the shuffle that it would start, and the code of its tasks.
    pub(super) fn into_writer(
        self,
        may_chop: bool,
        absorb: Option<Box<Absorb<V>>>,
    ) -> (Upstream, ShuffleInput, Box<RunTask>) {
        let is_ordered = self.value_order.is_some() || self.has_emitted_order;
        let Grouped { mut upstream, mapper, is_sorted, partitions, value_order, merges, .. } = self;
        let (layout, ranging) = match partitions {
            Some(partitions) => (Layout::Partitioned, Ranging::Partitions(partitions)),
            None if is_sorted => (Layout::Sorted, Ranging::ByLoad),
            None => (Layout::Hashed, Ranging::ByLoad),
        };
        let (is_sorted, show_key) = (is_sorted && partitions.is_none(), Arc::new(show_key::<K>));
        let mut input =
            upstream.plan(ShuffleInput::new(layout, ranging, may_chop, is_sorted, show_key));
        input.merges_in_order = merges && is_ordered;
        let (layout, plan) = (input.layout, input.plan.clone());
        let write = move |attempt: &Attempt| {
            let (value_order, absorb) = (value_order.as_deref(), absorb.as_deref());
            let mut pairs = Pairs::new(attempt, layout, plan.clone(), value_order, absorb)?;
            mapper(attempt, &mut pairs)?;
            pairs.finish()
        };
        (upstream, input, Box::new(write))
    }
}
