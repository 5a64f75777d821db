//! What units are called.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const LONGEST_NAME: usize = 100;

/// Up to three numbers. Those that are left out are 0, so `1.2` is `1.2.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version([u32; 3]);

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Version> {
        let wrong = || Error::Usage(format!("{text:?} is not a version such as 2, 2.1 or 2.1.7"));
        let mut numbers = [0; 3];
        for (index, piece) in text.split('.').enumerate() {
            let number = piece.parse().ok().filter(|_| !piece.starts_with('+'));
            *numbers.get_mut(index).ok_or_else(wrong)? = number.ok_or_else(wrong)?;
        }
        Ok(Version(numbers))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(formatter, "{major}.{minor}.{patch}")
    }
}

/// `NAME:VERSION`, or for the highest version `NAME` or `NAME:latest`.
#[derive(Clone, Debug)]
pub struct Reference {
    pub(super) name: String,
    pub(super) version: Option<Version>,
}

impl Reference {
    /// Without the version.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// For what changes a store, where "latest" could be someone else's newer work.
    pub(super) fn exact_version(&self) -> Result<Version> {
        self.version.ok_or_else(|| Error::Usage(format!("give a version, as in {}:1.0", self.name)))
    }
}

/// A name is also a folder's, and a part of a URL.
pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= LONGEST_NAME
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Reference> {
        let (name, version) = text.split_once(':').unwrap_or((text, "latest"));
        if !is_name(name) {
            return Err(Error::Usage(format!(
                "{name:?} is not a unit's name, which starts with a letter or a digit, may also \
                 have `.`, `-` and `_`, and is at most {LONGEST_NAME} long"
            )));
        }
        let version = (!version.eq_ignore_ascii_case("latest")).then(|| version.parse());
        Ok(Reference { name: name.into(), version: version.transpose()? })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.version {
            Some(version) => write!(formatter, "{}:{version}", self.name),
            None => write!(formatter, "{}:latest", self.name),
        }
    }
}
