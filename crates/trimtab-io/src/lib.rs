//! Where do bytes live?
//!
//! - In: [`list_inputs`] finds files, and a [`SplitReader`] gives whole lines of a part of one.
//!   An [`Input`] is any file's bytes. Those of a [`Remote`] one come by a [`Route`].
//! - Meanwhile: [`Scratch`] is private space that no crash leaves behind for long.
//! - Out: a [`PartWriter`] writes one file, and an [`Output`] publishes all of them or none.

mod buffers;
pub mod cache;
mod codec;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hadoop_codec;
pub mod hbase;
pub mod hdfs;
mod input;
mod lines;
mod listing;
mod output;
mod page_cache;
mod parallel;
mod part;
mod prefetch;
mod remote;
pub mod scan;
mod scratch;
mod shelf;
mod split;
mod spool;
#[cfg(feature = "stores")]
mod store;
mod url;

pub use codec::Codec;
pub use error::{Error, Result};
pub use input::{Input, InputCursor};
pub use lines::{Filled, LineBuffer, count_lines};
pub use listing::{InputFile, input_names, list_inputs, list_inputs_noting, read_file, resolve};
pub use output::{
    Output, Part, REPORT_FOLDER, TABLE_MANIFEST, check_output, fill_file, write_file,
};
pub use page_cache::{leave_behind, write_behind};
pub use parallel::{lock, map_in_parallel};
pub use part::PartWriter;
pub use remote::{Remote, Route, mark_mounted};
pub use scratch::Scratch;
pub use shelf::Shelf;
pub use split::{PARQUET_START, Split, SplitReader, plan_splits};
pub use spool::{peek, spool};
#[cfg(not(feature = "stores"))]
use url::store;
pub use url::{is_url, refuse_url};
