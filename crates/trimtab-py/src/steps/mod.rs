//! The verbs, on Python's records.

mod group;
mod join;
mod records;
mod reduce;
mod selector;
mod values;

pub use group::{Grouping, Groups};
pub use join::JoinKind;
pub use records::{Object, Records, save_items};
pub use reduce::{Fold, Reducing};
pub use selector::Selector;
pub use values::Values;
