//! Deployment units: named, versioned bundles of code or data.
//!
//! A [`Store`] keeps them, and resolves a [`Reference`] such as `model:1.2` to a [`Release`]. Any
//! process that can reach the store can [install](Release::install) that.
//!
//! ```no_run
//! use trimtab::unit::Store;
//!
//! let store = Store::open(Some("s3://team/units".as_ref()))?;
//! store.deploy(&"model:1.2".parse()?, &["weights.bin".into()], false)?;
//! let installed = store.resolve(&"model".parse()?)?.install()?;
//! let weights = std::fs::read(installed.path().join("weights.bin"))?;
//! # trimtab::UserResult::Ok(())
//! ```

mod archive;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod install;
mod names;
mod store;

use std::path::PathBuf;

pub use install::Installed;
pub use names::{Reference, Version};
pub use store::{Release, STORE_VARIABLE, Store};

use crate::{Error, Result};

/// Where units are within one of the user's XDG folders.
fn users_folder(variable: &str, within_home: &str) -> Result<PathBuf> {
    let folder = crate::console::xdg_folder(variable, within_home);
    let homeless = || Error::Usage(format!("there is no home folder for units; set {variable}"));
    folder.map(|folder| folder.join("units")).ok_or_else(homeless)
}

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/units.md")]
struct Manual;
