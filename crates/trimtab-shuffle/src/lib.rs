//! How do records get grouped within a memory budget?
//!
//! A shuffle is one ordered space of [`Record`]s: by key, then value order, then input position.
//! Hashing and partitioning are only prefixes of the key (see [`Layout`]), so the same sort and
//! the same merge serve every job.
//!
//! ```text
//! map task                                             reduce task
//! CombineTable -> ShuffleWriter -> Run, Run, ...  ->   Slice (a range of every run) -> Merge -> Groups
//!   (optional)     (SortBuffer)    memory or file
//! ```

mod budget;
pub mod bytes;
mod combine;
mod cursor;
mod error;
mod groups;
pub mod key;
mod layout;
mod machine;
mod marks;
mod merge;
mod record;
mod repeats;
mod router;
mod run;
mod run_file;
mod slice;
mod sort;
mod sort_buffer;
mod workspace;
mod writer;

pub use budget::{Budget, HeldMemory};
pub use combine::CombineTable;
pub use error::{Error, Result};
pub use groups::Groups;
pub use layout::Layout;
pub use merge::Merge;
pub use record::Record;
pub use run::{MemoryRun, Run};
pub use run_file::{RunFile, RunSource};
pub use slice::Slice;
pub use sort_buffer::SortBuffer;
pub use trimtab_plan::stable_hash;
pub use workspace::Workspace;
pub use writer::{Planned, ShuffleWriter};
