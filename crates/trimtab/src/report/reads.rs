//! Where a job's remote input came from.

use std::fmt;

use indicatif::DecimalBytes;
use serde::{Deserialize, Serialize};

/// What one node, or all of them, read of remote input. Only accepted attempts count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reads {
    /// The node's name. It is empty in a sum.
    pub node: String,
    /// Map tasks with remote input, stolen tails included.
    pub tasks: u64,
    /// Those that ran where their input was stored or cached or, if it was nowhere, at its home.
    pub local_tasks: u64,
    /// Bytes that were found in the cache.
    pub cached_bytes: u64,
    /// Bytes that came from stores and mounts.
    pub source_bytes: u64,
}

impl Reads {
    pub(crate) fn add(&mut self, other: &Reads) {
        self.tasks += other.tasks;
        self.local_tasks += other.local_tasks;
        self.cached_bytes += other.cached_bytes;
        self.source_bytes += other.source_bytes;
    }
}

impl super::Report {
    /// The sum of [`Self::reads`] over the nodes.
    pub fn total_reads(&self) -> Reads {
        let mut sum = Reads::default();
        self.reads.iter().for_each(|reads| sum.add(reads));
        sum
    }
}

impl fmt::Display for Reads {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Reads { tasks, local_tasks, cached_bytes, source_bytes, .. } = *self;
        write!(out, "{} from the source", DecimalBytes(source_bytes))?;
        if cached_bytes > 0 {
            let hits = 100 * cached_bytes / (cached_bytes + source_bytes).max(1);
            write!(out, ", {} from the cache ({hits}%)", DecimalBytes(cached_bytes))?;
        }
        if cached_bytes + local_tasks > 0 {
            write!(out, ", {local_tasks} of {tasks} tasks local")?;
        }
        Ok(())
    }
}
