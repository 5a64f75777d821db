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
