//! Typed records, and the steps that need no shuffle.

mod emitter;
mod grouped;
mod hooks;
mod join;
mod pairs;
mod reduce;
mod replay;
mod reuse;
mod row;
mod sinks;
mod value;

use std::borrow::Borrow;
use std::sync::Arc;

use trimtab_plan::{Placement, StageId};
use trimtab_shuffle::{Layout, Planned};

use crate::attempt::Attempt;
use crate::plan::{
    Destination, Partitioning, Ranging, RunTask, ShuffleInput, Shuffled, Stage, StageInput,
};
use crate::{Error, Key, Plan, Result, UserResult};
pub use emitter::Emitter;
pub use grouped::Grouped;
pub use hooks::Hooks;
pub use pairs::Pairs;
pub use reduce::Values;
pub use replay::{Pass, Replay};
pub(crate) use reuse::Piece;
pub use reuse::{Persisted, Shared};
pub use row::Row;
pub(crate) use value::take_value;
pub use value::{Value, append_value};

/// The rest of a stage, to which a step hands its records.
pub(crate) type Sink<'a, T> = &'a mut dyn FnMut(&T) -> Result<()>;

/// Gives all of a task's records to a sink.
pub(crate) type Producer<T> = Box<dyn Fn(&Attempt, Sink<T>) -> Result<()> + Send + Sync>;

/// A lazy, ordered sequence of records. Steps borrow each record, so none has to be copied.
///
/// Your functions run on many threads or processes, and again after a failure. They must not keep
/// state from one record or key to the next.
///
/// ```
/// # use trimtab::*;
/// fn longest_lines_first(job: &Job) -> UserResult<Plan> {
///     let lines = job.read_lines(["notes.txt"]).filter(|line| !line.is_empty());
///     Ok(lines.sort_by(|line| std::cmp::Reverse(line.len())).write_lines("out"))
/// }
/// ```
#[must_use = "a dataset does nothing until it is written or collected"]
pub struct Dataset<T: ?Sized> {
    upstream: Upstream,
    produce: Producer<T>,
}

/// The finished stages before a dataset, and the input of the stage that it is in.
#[derive(Clone)]
pub(crate) struct Upstream {
    stages: Vec<Stage>,
    input: StageInput,
    /// The job's sampled plan, until the first shuffle takes it.
    placement: Option<Arc<Placement>>,
    /// That of the tables that the stage reads, if it does.
    partitioning: Option<Partitioning>,
    /// What writes each side of a shuffle that stays within each of the stage's tasks.
    local: Vec<Arc<RunTask>>,
}

impl Upstream {
    pub fn new(input: StageInput, placement: Option<Arc<Placement>>) -> Upstream {
        Upstream { stages: Vec::new(), input, placement, partitioning: None, local: Vec::new() }
    }

    /// Notes that the stage's files are the partitions of a table.
    #[cfg(feature = "formats")]
    pub fn by_partition(self, partitioning: Partitioning) -> Upstream {
        Upstream { partitioning: Some(partitioning), ..self }
    }

    /// How the rows that the stage's steps get are partitioned, unless it has grouped them already.
    fn table(&self) -> Option<&Partitioning> {
        self.partitioning.as_ref().filter(|_| self.local.is_empty())
    }

    /// Stays in the stage, whose tasks run `write` first and then read what it gave as a shuffle.
    fn shuffle_locally(self, write: Box<RunTask>) -> Upstream {
        Upstream { local: vec![write.into()], ..self }
    }

    /// Like [`Upstream::beside`], for two tables that are partitioned alike and shuffled locally.
    fn locally_beside(mut self, other: Upstream) -> Upstream {
        if let (StageInput::Files { paths, .. }, StageInput::Files { paths: more, .. }) =
            (&mut self.input, other.input)
        {
            paths.extend(more);
        }
        self.local.extend(other.local);
        self
    }

    /// Ends the stage with `run`, and returns all stages.
    fn end(self, run: impl Fn(&Attempt) -> Result<Shuffled> + Send + Sync + 'static) -> Vec<Stage> {
        let Upstream { mut stages, input, partitioning, local, .. } = self;
        let (partitions, local_sides) = (partitioning.map(|table| table.count), local.len());
        let run =
            move |attempt: &Attempt| attempt.shuffle_locally(&local).and_then(|()| run(attempt));
        stages.push(Stage { input, run: Arc::new(run), partitions, local_sides, classic: None });
        stages
    }

    /// Lets the job's sampled plan, if it has one left, partition the shuffle that comes next.
    pub fn plan(&mut self, input: ShuffleInput) -> ShuffleInput {
        let Some(placement) = self.placement.take() else { return input };
        let has_partitioner = matches!(input.ranging, Ranging::Partitions(_));
        ShuffleInput {
            layout: Layout::Partitioned,
            plan: Some(Planned { placement, has_partitioner }),
            ..input
        }
    }

    /// Notes that the stage runs a program.
    pub fn with_programs(mut self) -> Upstream {
        if let StageInput::Files { has_programs, .. } = &mut self.input {
            *has_programs = true;
        }
        self
    }

    /// Ends the stage with `run`, and starts one that reads its shuffle.
    pub fn shuffle(
        self,
        input: ShuffleInput,
        run: impl Fn(&Attempt) -> Result<Shuffled> + Send + Sync + 'static,
    ) -> Upstream {
        let from = StageId(self.stages.len());
        Upstream {
            stages: self.end(run),
            ..Upstream::new(StageInput::Shuffle(vec![from], input), None)
        }
    }

    /// Reads the shuffle that has just been started in another way.
    pub fn read_as(self, input: ShuffleInput) -> Upstream {
        Upstream { input: StageInput::Shuffle(self.input.stages(), input), ..self }
    }

    /// Reads the shuffles of both. Each has just been started by [`Upstream::shuffle`].
    /// A stage that they share runs once.
    pub fn beside(mut self, other: Upstream) -> Upstream {
        let mut moved: Vec<StageId> = Vec::new();
        for mut stage in other.stages {
            let known = self.stages.iter().position(|known| Arc::ptr_eq(&known.run, &stage.run));
            if let StageInput::Shuffle(from, _) = &mut stage.input {
                from.iter_mut().for_each(|input| *input = moved[input.0]);
            }
            moved.push(StageId(known.unwrap_or(self.stages.len())));
            self.stages.extend(known.is_none().then_some(stage));
        }
        if let StageInput::Shuffle(from, _) = &mut self.input {
            from.extend(other.input.stages().iter().map(|input| moved[input.0]));
        }
        self
    }

    /// Keeps the job's sampled plan from a shuffle that others rely on the order of.
    pub fn without_plan(self) -> Upstream {
        Upstream { placement: None, ..self }
    }

    /// Starts a dataset at this stage's input.
    pub fn produce<T: ?Sized>(
        self,
        produce: impl Fn(&Attempt, Sink<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Dataset<T> {
        Dataset { upstream: self, produce: Box::new(produce) }
    }
}

impl<T: ?Sized + 'static> Dataset<T> {
    pub(crate) fn into_parts(self) -> (Upstream, Producer<T>) {
        (self.upstream, self.produce)
    }

    /// Ends the last stage with `write`.
    pub(crate) fn finish(
        self,
        destination: Destination,
        write: impl Fn(&Attempt, &Producer<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Plan {
        let (upstream, produce) = self.into_parts();
        let run = move |attempt: &Attempt| write(attempt, &produce).map(|()| Shuffled::default());
        Plan { stages: upstream.end(run), destination }
    }

    pub(crate) fn step<U: ?Sized>(
        self,
        step: impl Fn(&T, Sink<U>) -> Result<()> + Send + Sync + 'static,
    ) -> Dataset<U> {
        let (upstream, produce) = self.into_parts();
        upstream.produce(move |attempt, sink| produce(attempt, &mut |record| step(record, sink)))
    }

    /// Turns each record into one other.
    pub fn map<U>(self, map: impl Fn(&T) -> U + Send + Sync + 'static) -> Dataset<U> {
        self.step(move |record, sink| sink(&map(record)))
    }

    /// Keeps the records for which `keep` is true.
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Dataset<T> {
        self.step(move |record, sink| if keep(record) { sink(record) } else { Ok(()) })
    }

    /// Turns each record into any number of others, or fails.
    pub fn flat_map<U>(
        self,
        map: impl Fn(&T, &mut Emitter<U>) -> UserResult + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.step(move |record, sink| Emitter::run(sink, |emitter| map(record, emitter)))
    }

    /// Turns runs of records into one record each. `append` adds a record to a buffer, and `make` gets
    /// the buffer when it has more than `bytes`, and at the end of each task, even if it is empty
    /// then. With 0 bytes, it gets each record alone.
    pub fn batched<U>(
        self,
        bytes: usize,
        append: impl Fn(&T, &mut Vec<u8>) -> UserResult + Send + Sync + 'static,
        make: impl Fn(&[u8]) -> UserResult<U> + Send + Sync + 'static,
    ) -> Dataset<U> {
        let (upstream, produce) = self.into_parts();
        upstream.produce(move |attempt, sink| {
            let mut flush = |buffer: &mut Vec<u8>| {
                let result = crate::panics::catch(|| sink(&make(buffer).map_err(Error::user)?));
                buffer.clear();
                // Unless it is alone, the record that happened to come last must not get the blame.
                result.map_err(|error| {
                    if bytes > 0 { error.at(|_| "a batch of records".into()) } else { error }
                })
            };
            let mut buffer = Vec::new();
            produce(attempt, &mut |record| {
                append(record, &mut buffer).map_err(Error::user)?;
                if buffer.len() > bytes { flush(&mut buffer) } else { Ok(()) }
            })?;
            if bytes == 0 { Ok(()) } else { flush(&mut buffer) }
        })
    }

    /// Turns each record into any number of keys and values, and groups the values by key.
    pub fn group_pairs<K: Key<Owned = K> + 'static, V: Value>(
        self,
        map: impl Fn(&T, &mut Pairs<K, V>) -> UserResult + Send + Sync + 'static,
    ) -> Grouped<K, V> {
        Grouped::new(self, move |record, pairs| map(record, pairs).map_err(Error::user))
    }
}

impl<T: ?Sized + ToOwned<Owned: Value> + 'static> Dataset<T> {
    /// Groups whole records by a key. To borrow the key from the record, or to shuffle only a part
    /// of it, use [`Dataset::group_pairs`].
    pub fn group_by<K: Key<Owned = K> + 'static>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Grouped<K, T::Owned> {
        Grouped::new(self, move |record, pairs| {
            pairs.emit(key(record), record.to_owned());
            Ok(())
        })
    }

    /// Puts all records in the order of a key. Ties keep their order.
    pub fn sort_by<K: Key<Owned = K> + 'static>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Dataset<T> {
        let records = self.group_by(key).sorted().reduce_with(true, |_, records, out| {
            records.for_each(|record| out.emit(record));
            Ok(())
        });
        records.step(|record: &T::Owned, sink| sink(record.borrow()))
    }
}
