//! Jobs whose tasks are part of their meaning, as in Hadoop.
//!
//! Such a job cuts its own input, sees whole tasks with their numbers, and names its output files.
//! Nothing is stolen from it. It is what `trimtab streaming` is made of; other jobs are easier to
//! write, and better balanced, with [`crate::Dataset`].

mod output;
mod task;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use trimtab_io::{InputFile, Split};
use trimtab_plan::StageId;
use trimtab_shuffle::{Layout, ShuffleWriter};

use crate::attempt::Attempt;
use crate::plan::{Destination, Ranging, RunTask, ShuffleInput, Shuffled, Stage, StageInput};
pub use crate::program::{Direct, Role};
use crate::{Plan, Result, Summary};
pub use task::{Records, Splits, Task};

/// One map stage, and at most one reduce stage.
pub trait MapReduce: Send + Sync + 'static {
    /// The input. Only the coordinator asks.
    fn list(&self) -> Result<Vec<InputFile>>;

    /// The splits of each map task. Without any, there is still one task.
    fn split(&self, files: &[InputFile], slots: usize) -> Result<Vec<Vec<Split>>>;

    /// How often a map and a reduce task are tried again, if not as the job's options say.
    fn retries(&self) -> [Option<u32>; 2];

    /// Returns what it has written for the reducers, if the job has any.
    fn map<'a>(&self, task: &'a Task, input: Splits) -> Result<Option<ShuffleWriter<'a>>>;

    /// Is called for each reducer, even one without input.
    fn reduce(&self, task: &Task, input: Records) -> Result<()>;

    /// May change the summary and the report of a job that has succeeded, before they are kept.
    fn review(&self, summary: &mut Summary);
}

/// How map output reaches the reducers.
#[derive(Clone, Copy)]
pub struct Reducers {
    /// How many tasks there are.
    pub count: NonZeroU32,
    /// The one that the maps write with. If it has partitions, each is a task. Otherwise whole keys
    /// are packed into tasks of about equal load.
    pub layout: Layout,
    /// Quotes a record's key for the report.
    pub show_key: fn(&[u8]) -> String,
}

/// The output is what the accepted attempts leave in their [`Task::output_folder`].
pub fn plan(job: impl MapReduce, reducers: Option<Reducers>, output: impl Into<PathBuf>) -> Plan {
    let job = Arc::new(job);
    let stage = |input, run: Arc<RunTask>| Stage {
        input,
        run,
        partitions: None,
        local_sides: 0,
        classic: Some(job.clone()),
    };
    let (mapper, reducer) = (job.clone(), job.clone());
    let map = move |attempt: &Attempt| {
        let task = Task::start(attempt)?;
        let written = mapper.map(&task, Splits::open(attempt))?.map(ShuffleWriter::finish);
        let written = written.transpose()?.unwrap_or_default();
        task.finish().map(|()| written)
    };
    let reduce = move |attempt: &Attempt| {
        let task = Task::start(attempt)?;
        reducer.reduce(&task, Records::open(attempt)?)?;
        task.finish().map(|()| Shuffled::default())
    };
    let mut stages = vec![stage(StageInput::nothing(), Arc::new(map))];
    if let Some(Reducers { count, layout, show_key }) = reducers {
        let ranging = match layout {
            Layout::Partitioned => Ranging::Partitions(count.get()),
            _ => Ranging::Packed(count.get() as usize),
        };
        let input = ShuffleInput::new(layout, ranging, false, false, Arc::new(show_key));
        stages.push(stage(StageInput::Shuffle(vec![StageId(0)], input), Arc::new(reduce)));
    }
    let place = Destination::of_path(output.into());
    let arrange = Box::new(|folders: &[PathBuf], _: &_, job: &_, _| output::gather(folders, job));
    Plan { stages, destination: Destination::Arranged(place.into(), arrange) }
}
