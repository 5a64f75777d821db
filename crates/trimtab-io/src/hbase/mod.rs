//! HBase tables, read through a Thrift2 gateway.
//!
//! A [`Scan`] says what to read, and is written as a URL. It is cut into one for each [`Region`],
//! whose URL stands where a file's path would. A [`Scanner`] reads any of them.

mod gateway;
mod regions;
mod scan;
mod scanner;
mod url;
mod wire;

pub(crate) use regions::list;
pub use regions::{Region, regions};
pub use scan::{Column, Layout, Scan};
pub use scanner::{Cell, Limits, Row, Scanner};
pub(crate) use url::refuse;
pub use url::{decode, encode, is_table};
