//! Rows with named columns. To Python a row is a dict.

pub mod build;
mod columns;
mod known;
mod sink;
mod source;
pub mod stream;

pub use known::Known;
pub use sink::RowsSink;
pub use source::{Rows, RowsSource, for_each_row};
pub use trimtab::rows::Column as ColumnName;
