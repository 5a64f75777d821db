//! How do rows become bytes? Rows are Arrow [`RecordBatch`]es. Nothing here knows of jobs.
//!
//! - In: a [`Source`] settles the columns of some files, and its [`Reader`]s each read one split.
//! - Out: a [`Target`]'s [`PartsWriter`]s each write some parts, and it then makes them agree.
//! - One Parquet file: [`ParquetReader`] and [`ParquetWriter`].
//! - For other programs: [`lines`], escaped and tab-separated.

mod cells;
mod conform;
mod dealer;
mod digits;
mod error;
mod int96;
mod join_keys;
pub mod lines;
mod nested;
mod numbers;
mod options;
mod parquet_bytes;
mod parquet_file;
mod partition;
mod read;
pub mod records;
mod render;
mod row_codec;
mod types;
mod write;

pub use arrow_array::RecordBatch;
pub use arrow_schema::{Schema, SchemaRef};
pub use cells::from_text;
pub use conform::{conform, widen};
pub use dealer::{Dealer, Hands};
pub use error::{Error, Result};
pub use join_keys::{KeyKind, check_join_keys, unlike_join_keys};
pub use numbers::{respell_column, respell_numbers};
pub use options::{Column, Format, Quoting, ReadOptions, WriteOptions};
pub use parquet_file::{ParquetBatches, ParquetReader, ParquetWriter, begins_as_parquet};
pub use read::{Batch, Limits, Malformed, Reader, Source};
pub use render::{strict_cast, to_json, to_text};
pub use row_codec::{EncodedRows, RowCodec};
pub use types::{ColumnType, is_json, schema_from_bytes, schema_to_bytes};
pub use write::{PartsWriter, Resources, SingleWriter, Target};
pub use {arrow_array, arrow_buffer, arrow_cast, arrow_schema, arrow_select, parquet};
