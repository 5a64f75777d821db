//! The task that failed a job, kept so that it can be run again by itself.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trimtab_io::{InputFile, Split};
use trimtab_plan::StageId;

use crate::plan::{Plan, StageInput};
use crate::work::Work;
use crate::{Error, Result};

/// Its name beside a failed job's report.
pub(crate) const TASK_FILE: &str = "task";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Rerun {
    pub stage: StageId,
    /// A range of keys means the same in every run, since the shuffle's order does.
    pub work: Work,
    /// A Streaming task's programs are told these two.
    pub part: usize,
    pub map_tasks: usize,
}

impl Rerun {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data")
    }

    /// `inputs` are the files of each stage, as they are now. Those in the engine's `folder`, such as
    /// Python's copy of a list, have another name each time.
    pub fn open(
        path: &Path,
        plan: &Plan,
        inputs: &[Vec<InputFile>],
        folder: &Path,
    ) -> Result<Rerun> {
        let unfit = |why: &str| Error::Usage(format!("cannot rerun {}: {why}", path.display()));
        let mut rerun: Rerun = postcard::from_bytes(&trimtab_io::read_file(path)?)
            .map_err(|_| unfit("it is not a task that this version of trimtab has kept"))?;
        match (&mut rerun.work, plan.stages.get(rerun.stage.0).map(|stage| &stage.input)) {
            (Work::Keys { .. }, Some(StageInput::Shuffle(..))) => {}
            (Work::Splits(splits), Some(StageInput::Files { .. })) => {
                let files = &inputs[rerun.stage.0];
                for split in Arc::make_mut(splits) {
                    let is_same = |file: &&InputFile| {
                        (file.name == split.name() || file.path.starts_with(folder))
                            && file.size.unwrap_or(0) == split.file_size()
                    };
                    let changed = || unfit(&format!("{} is not the input it was", split.name()));
                    *split =
                        Split::of(files.iter().find(is_same).ok_or_else(changed)?, split.bytes());
                }
            }
            _ => return Err(unfit("it is a task of another job")),
        }
        Ok(rerun)
    }
}
