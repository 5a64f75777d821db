//! Rows with named columns. To Python a row is a dict.

mod build;
mod columns;
mod sink;
mod source;
pub mod stream;

pub use sink::RowsSink;
pub use source::{Rows, RowsSource, ValueColumns, for_each_row};
pub use trimtab::rows::Column as ColumnName;
