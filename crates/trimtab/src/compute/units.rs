//! The units that a compute job's tasks name.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::unit::{Reference, Release, Store};
use crate::{Error, Result};

/// Asks the store once for each reference, so that "latest" is one version throughout a job.
pub(super) struct Resolver<'a> {
    store: Option<&'a Path>,
    known: HashMap<String, Arc<Release>>,
}

impl<'a> Resolver<'a> {
    pub fn new(store: Option<&'a Path>) -> Resolver<'a> {
        Resolver { store, known: HashMap::new() }
    }

    pub fn resolve(&mut self, references: &[String]) -> Result<Vec<Arc<Release>>> {
        let mut releases = Vec::<Arc<Release>>::new();
        for text in references {
            let reference: Reference = text.parse()?;
            if releases.iter().any(|other| other.name() == reference.name()) {
                let name = reference.name();
                return Err(Error::Usage(format!("a task names the unit {name} twice")));
            }
            // `NAME` and `NAME:latest` are one.
            let spelled = reference.to_string();
            if !self.known.contains_key(&spelled) {
                let release = Store::open(self.store)?.resolve(&reference)?;
                self.known.insert(spelled.clone(), release.into());
            }
            releases.push(self.known[&spelled].clone());
        }
        Ok(releases)
    }
}
