//! Tells whether recomputed map output is what was lost.

use serde::{Deserialize, Serialize};
use trimtab_shuffle::{Merge, Record, Run, stable_hash};

use super::{End, Settings};
use crate::attempt::{Attempt, MapOutput};

/// Of the records of some runs, in their order. Equal records that were spilled or combined at other
/// places may get another digest, which costs time only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest(u64);

impl Digest {
    fn of<'a>(runs: impl Iterator<Item = &'a Run>) -> trimtab_shuffle::Result<Digest> {
        let mut digest = 0;
        for run in runs {
            let mut records = Merge::of([run.clone()])?;
            while records.advance()? {
                let Record { key, order, value } = records.record();
                let words = [digest, stable_hash(key), stable_hash(order), stable_hash(value)];
                digest = stable_hash(words.map(u64::to_le_bytes).as_flattened());
            }
        }
        Ok(Digest(digest))
    }
}

/// See [`Attempt::run`].
pub(super) fn run(
    attempt: Attempt,
    settings: Settings,
    keep: impl FnOnce(Vec<Run>) -> MapOutput,
) -> End {
    let (mut digest, folder) = (None, attempt.workspace.folder().to_owned());
    let report = attempt.run(|runs| {
        // Persisted runs never change, and may be on another machine.
        let is_new = |run: &&Run| !matches!(run, Run::File(it) if !it.path().starts_with(&folder));
        // A run that cannot be read fails whoever reads it.
        digest =
            settings.wants_digest.then(|| Digest::of(runs.iter().filter(is_new)).ok()).flatten();
        keep(runs)
    });
    report.map_or_else(End::Failed, |success| End::Shuffled(success.into(), digest))
}
