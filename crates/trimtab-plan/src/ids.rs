use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use serde::{Deserialize, Serialize};

macro_rules! identifiers {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);
    )*};
}

identifiers! {
    /// What a user submits.
    JobId(u64);
    /// A stage's position in its job. A stage reads only from earlier ones.
    StageId(usize);
    /// One try at a task. Unique across jobs.
    AttemptId(u64);
    /// A place that has slots and keeps the output of its attempts.
    NodeId(u32);
}

/// One range of a stage's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId {
    /// The job that it belongs to.
    pub job: JobId,
    /// The stage that it belongs to.
    pub stage: StageId,
    /// Its position among the stage's tasks.
    pub index: usize,
}

/// A map by identifiers. They are counters of our own, so one multiplication hashes them well, and
/// its order is the same in every run.
pub type IdMap<Id, T> = HashMap<Id, T, BuildHasherDefault<IdHasher>>;

/// See [`IdMap`].
#[derive(Default)]
pub struct IdHasher(u64);

impl Hasher for IdHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u64(&mut self, id: u64) {
        self.0 = (self.0 ^ id).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
