//! The verbs, on Python's records.

mod group;
mod join;
mod records;
mod reduce;
mod values;

pub use group::{Grouping, Groups, Selector};
pub use join::JoinKind;
pub use records::{Object, Records, save_items};
pub use reduce::Reducing;
pub use values::Values;
