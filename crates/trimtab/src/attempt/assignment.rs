//! What an attempt is given.

use std::ffi::OsString;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trimtab_plan::{AttemptId, TaskId};
use trimtab_shuffle::{Run, RunFile};

use crate::work::Work;

/// An attempt as data. With its job's [`crate::job::JobSpec`], any process can run it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub attempt: AttemptId,
    /// How many attempts its task has had before.
    pub number: u32,
    /// Its task's number in a run of the whole job, which a rerun's `task` does not have.
    pub part: usize,
    /// How many tasks the job's first stage has.
    pub map_tasks: usize,
    pub task: TaskId,
    pub slot: usize,
    /// The name of the node that runs it.
    pub node: Arc<str>,
    pub work: Work,
    /// The output of each stage that it reads, in input order.
    pub map_outputs: Vec<Arc<[MapOutput]>>,
    /// The keys on which to check the job's contract first.
    pub sample_keys: Vec<Vec<u8>>,
    /// The keys that the stage before reduced in pieces, ascending.
    pub chopped_keys: Vec<Vec<u8>>,
    /// Where the last stage writes.
    pub staging: OsString,
}

impl Assignment {
    /// The runs that it reads, in input order.
    pub fn runs<'a>(&self, kept: impl Fn(AttemptId) -> &'a [Run]) -> InputRuns {
        let (mut all, mut last_side) = (Vec::new(), 0);
        for side in &self.map_outputs {
            last_side = all.len();
            for output in side.iter() {
                match output {
                    MapOutput::Kept(attempt) => all.extend_from_slice(kept(*attempt)),
                    MapOutput::Files(files) => all.extend(files.iter().cloned().map(Run::File)),
                }
            }
        }
        InputRuns { all, last_side }
    }

    /// Names its input in a message.
    pub fn describe(&self) -> String {
        match &self.work {
            Work::Splits(splits) => match &splits[..] {
                [] => "no input".into(),
                [only] => format!("{} onwards", only.place(0)),
                [first, rest @ ..] => format!("{} and {} more files", first.place(0), rest.len()),
            },
            Work::Keys { .. } => format!("the keys of reduce task {}", self.task.index),
        }
    }
}

pub(crate) struct InputRuns {
    pub(super) all: Vec<Run>,
    /// Where the runs of a join's right side start.
    pub(super) last_side: usize,
}

/// How to find the runs that an accepted attempt wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum MapOutput {
    /// By asking the executor that ran it.
    Kept(AttemptId),
    Files(Arc<[RunFile]>),
}
