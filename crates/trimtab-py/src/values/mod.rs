//! Python's values, as bytes.
//!
//! Whatever crosses a shuffle or a process is *packed*: a sequence of [`Cell`]s. Rows from files are
//! packed without Python, so only the user's functions need the interpreter.

pub mod cell;
mod fixed;
mod held;
pub mod json;
pub mod key;
mod pack;
mod unpack;

pub use cell::{Cell, Packed, each_value, items, members};
pub use held::{Held, with_buffers};
pub use pack::{Exactness, pack, type_name};
pub use unpack::{text, unpack, unpack_list};
