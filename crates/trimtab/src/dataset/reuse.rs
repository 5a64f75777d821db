//! Computing something once and reading it many times, within a job or across jobs.
//!
//! Both keep a shuffle. Groups are one already. Plain records go into one under a single key, where
//! they keep their order and can be cut anywhere.

use std::any::{TypeId, type_name};
use std::borrow::Borrow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trimtab_io::Scratch;
use trimtab_plan::Histogram;
use trimtab_shuffle::{Layout, Run, RunFile};

use super::value::append_value;
use super::{Upstream, take_value};
use crate::plan::{Destination, Ranging, ShuffleInput, StageInput};
use crate::{Dataset, Error, Grouped, Job, Key, Plan, Result, Value, panics};

const INDEX: &str = "persisted";

/// A dataset or groups that a job computes once, however often it reads them.
///
/// ```
/// # use trimtab::*;
/// fn friends_of_friends(job: &Job) -> UserResult<Plan> {
///     let friends = job.read_lines(["friends.tsv"]).group_pairs(|line, pairs| {
///         let [person, friend] = fields(line)?;
///         pairs.emit(person, friend.to_owned());
///         Ok(())
///     });
///     let friends = friends.shared();
///     Ok(friends.read().join(friends.read()).write_tsv("out"))
/// }
/// ```
pub struct Shared<D>(Box<dyn Fn() -> D>);

impl<D> Shared<D> {
    /// One more use of it.
    pub fn read(&self) -> D {
        self.0()
    }
}

/// The result of a job that ended with `persist`. Its files last until it or its engine is dropped.
#[derive(Debug)]
pub struct Persisted(Scratch);

/// What one task kept.
#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    types: String,
    is_sorted: bool,
    runs: Vec<RunFile>,
    histogram: Histogram,
}

impl Persisted {
    /// `pieces` are what the job's tasks wrote, in order.
    pub(crate) fn new(folder: Scratch, pieces: &[u8]) -> Result<Persisted> {
        let index = folder.path().join(INDEX);
        std::fs::write(&index, pieces).map_err(trimtab_io::Error::on("write", &index))?;
        Ok(Persisted(folder))
    }

    /// Give this to later jobs, for [`Job::persisted_groups`] or [`Job::persisted_records`].
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

fn read_pieces(job: &Job, folder: &Path) -> Result<Vec<Piece>> {
    let unreadable = trimtab_io::Error::on("read the persisted data in", folder);
    let read = || Ok(std::fs::read(folder.join(INDEX)).map_err(unreadable)?);
    let bytes = job.remembered(&format!("persisted {folder:?}"), read)?;
    let mut rest = &bytes[..];
    std::iter::from_fn(|| (!rest.is_empty()).then(|| take_value(&mut rest))).collect()
}

impl<K: Key<Owned = K> + 'static, V: Value> Grouped<K, V> {
    /// Shuffles once for any number of uses in this job. A use that asks for another order of keys
    /// or values is shuffled again, from here.
    pub fn shared(self) -> Shared<Self> {
        let (shuffled, layout) = self.for_reuse().shuffle(false, None);
        Shared(Box::new(move || Grouped::of_shuffle(shuffled.clone(), layout)))
    }

    /// Ends the job by keeping the shuffle, so that later jobs reduce or join these groups without
    /// computing or shuffling them again: see [`crate::Summary::persisted`].
    pub fn persist(self) -> Plan {
        let (upstream, ShuffleInput { layout, .. }, write) =
            self.for_reuse().into_writer(false, None);
        let nothing = upstream.produce(|_, _: super::Sink<()>| Ok(()));
        nothing.finish(Destination::Caller(TypeId::of::<Piece>()), move |attempt, _| {
            let (runs, histogram) = write(attempt)?;
            let mut part = attempt.create_part()?;
            let keep = |(number, run): (usize, Run)| {
                run.keep_at(part.path().with_extension(format!("{number}")), &attempt.workspace)
            };
            let runs =
                runs.into_iter().enumerate().map(keep).collect::<std::result::Result<_, _>>()?;
            let (types, is_sorted) = (type_name::<(K, V)>().into(), layout == Layout::Sorted);
            append_value(&Piece { types, is_sorted, runs, histogram }, part.buffer()?)?;
            attempt.finish_part(part, 1)
        })
    }
}

impl<T: ?Sized + ToOwned<Owned: Value> + 'static> Dataset<T> {
    /// Computes the records once for any number of uses in this job.
    pub fn shared(self) -> Shared<Self> {
        let (shuffled, _) = self.under_one_key().shuffle(true, None);
        Shared(Box::new(move || records_of(shuffled.clone())))
    }

    /// Ends the job by keeping the records for later jobs: see [`crate::Summary::persisted`].
    pub fn persist(self) -> Plan {
        self.under_one_key().persist()
    }

    fn under_one_key(self) -> Grouped<(), T::Owned> {
        self.group_by(|_| ()).sorted().for_reuse()
    }
}

fn records_of<T: ?Sized + ToOwned<Owned: Value>>(shuffled: Upstream) -> Dataset<T> {
    let show_key = Arc::new(|_: &[u8]| "(stored records)".into());
    let input = ShuffleInput::new(Layout::Sorted, Ranging::ByLoad, true, true, show_key);
    shuffled.read_as(input).produce(|attempt, sink| {
        attempt.open_shuffle()?.for_each_key(Layout::Sorted, |records| {
            while let Some(mut bytes) = records.next_value()? {
                let record: T::Owned = take_value(&mut bytes)?;
                panics::catch(|| sink(record.borrow()))?;
            }
            Ok(())
        })
    })
}

impl Job {
    /// The groups that an earlier job kept with [`Grouped::persist`], at [`Persisted::path`].
    pub fn persisted_groups<K: Key<Owned = K> + 'static, V: Value>(
        &self,
        path: impl Into<PathBuf>,
    ) -> Result<Grouped<K, V>> {
        let (shuffled, layout) = open::<(K, V)>(self, path.into())?;
        Ok(Grouped::of_shuffle(shuffled, layout))
    }

    /// The records that an earlier job kept with [`Dataset::persist`], at [`Persisted::path`].
    pub fn persisted_records<T: ?Sized + ToOwned<Owned: Value>>(
        &self,
        path: impl Into<PathBuf>,
    ) -> Result<Dataset<T>> {
        Ok(records_of(open::<((), T::Owned)>(self, path.into())?.0))
    }
}

/// A stage whose one task has nothing to do but to name the runs.
fn open<Types>(job: &Job, folder: PathBuf) -> Result<(Upstream, Layout)> {
    let (pieces, wanted) = (read_pieces(job, &folder)?, type_name::<Types>());
    let Some(first) = pieces.first().filter(|piece| piece.types == wanted) else {
        let found = pieces.first().map_or("nothing", |piece| &piece.types);
        return Err(Error::Usage(format!("{} holds {found}, not {wanted}", folder.display())));
    };
    let layout = if first.is_sorted { Layout::Sorted } else { Layout::Hashed };
    let (mut runs, mut histogram) = (Vec::new(), Histogram::default());
    for piece in pieces {
        runs.extend(piece.runs.into_iter().map(|run| Run::File(run.in_folder(&folder))));
        histogram.add(piece.histogram.into_marks());
    }
    let input =
        ShuffleInput::new(layout, Ranging::ByLoad, false, false, Arc::new(|_| String::new()));
    let upstream = Upstream::new(StageInput::nothing(), None);
    Ok((upstream.shuffle(input, move |_| Ok((runs.clone(), histogram.clone()))), layout))
}
