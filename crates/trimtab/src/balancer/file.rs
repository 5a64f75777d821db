//! A sampled plan, as it is kept and passed around.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trimtab_plan::{Chopping, PlacedKey, Placement};

use crate::{Error, Key, Result};

pub(super) const VERSION: u32 = 1;

/// The JSON form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stored {
    pub version: u32,
    pub reducers: u32,
    pub chopping: Option<Chopping>,
    pub max_load_factor: f64,
    pub confidence: f64,
    pub is_confident: bool,
    pub splits_sampled: usize,
    pub splits: usize,
    /// Each reducer's predicted part of the load.
    pub shares: Vec<f64>,
    /// Heaviest first.
    pub keys: Vec<PlacedKey>,
    /// The first few of `keys`, for people.
    pub heaviest: Vec<String>,
}

/// A partitioning that a [`crate::Balancer`] made: large keys are chopped, medium ones packed, and the
/// rest left to the job's own partitioner. It displays as a short description.
#[derive(Clone, Debug)]
pub struct SampledPlan {
    stored: Stored,
    pub(crate) placement: Arc<Placement>,
}

impl SampledPlan {
    pub(super) fn new(stored: Stored) -> std::result::Result<SampledPlan, String> {
        if stored.version != VERSION {
            return Err(format!("its version is {}", stored.version));
        } else if stored.shares.len() != stored.reducers as usize {
            return Err("it does not have a share for each reducer".into());
        }
        let placement = Placement::new(stored.reducers, stored.chopping, &stored.keys)?.into();
        Ok(SampledPlan { stored, placement })
    }

    /// Reads what [`SampledPlan::to_json`] wrote.
    pub fn from_json(json: &[u8]) -> Result<SampledPlan> {
        let stored = serde_json::from_slice(json).map_err(|cause| cause.to_string());
        let unusable =
            |why| Error::Usage(format!("this is not a plan that trimtab can use: {why}"));
        stored.and_then(SampledPlan::new).map_err(unusable)
    }

    /// The plan as versioned JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.stored).expect("a plan is plain data") + "\n"
    }

    /// Fails unless `path` is new, or `overwrite` is set and it holds a plan.
    pub fn check_destination(path: &Path, overwrite: bool) -> Result<()> {
        trimtab_io::refuse_url(path, "saving a plan")?;
        let is_plan = || {
            let file = std::fs::File::open(path).map(std::io::BufReader::new);
            file.is_ok_and(|file| serde_json::from_reader::<_, Stored>(file).is_ok())
        };
        match path.symlink_metadata() {
            Ok(_) if !overwrite => Err(trimtab_io::Error::OutputExists(path.into()).into()),
            Ok(found) if !(found.is_file() && is_plan()) => Err(Error::Usage(format!(
                "--overwrite replaces only an earlier plan, which {} is not",
                path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Writes the JSON to a file that passes [`SampledPlan::check_destination`].
    pub fn save(&self, path: &Path, overwrite: bool) -> Result<()> {
        SampledPlan::check_destination(path, overwrite)?;
        Ok(trimtab_io::write_file(path, self.to_json().as_bytes(), overwrite)?)
    }

    /// Whether the load factor holds at the confidence asked for. If not, sampling met its cap first.
    pub fn is_confident(&self) -> bool {
        self.stored.is_confident
    }

    /// How it chops keys, if it chops any.
    pub fn chopping(&self) -> Option<Chopping> {
        self.placement.chopping()
    }

    /// Each reducer's predicted part of the load.
    pub fn shares(&self) -> &[f64] {
        &self.stored.shares
    }

    /// The partition of a record, for use outside a job.
    ///
    /// Only a chopped key looks at the rest: at `order`, the key of the value order, for
    /// [`Chopping::Range`]; at the bytes `value` for [`Chopping::Hash`]; at `turn`, a count of the
    /// records so far, for [`Chopping::RoundRobin`].
    pub fn partition(&self, key: impl Key, order: impl Key, value: &[u8], turn: u64) -> u32 {
        let (mut key_buffer, mut encoded_order) = (Vec::new(), Vec::new());
        let key = key.encode_whole(&mut key_buffer);
        order.encode(&mut encoded_order);
        let placed = self.placement.place(key, &encoded_order, || crate::stable_hash(value), turn);
        placed.unwrap_or_else(|| Placement::by_hash(key, self.stored.reducers))
    }
}

impl fmt::Display for SampledPlan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Stored { reducers, splits_sampled, splits, shares, keys, heaviest, .. } = &self.stored;
        let busiest = shares.iter().copied().fold(0.0, f64::max) * f64::from(*reducers);
        let chopped = self.placement.chopped_keys().len();
        writeln!(
            out,
            "Sampled {splits_sampled} of {splits} splits. Keys placed: {}, of which chopped: {chopped}.",
            keys.len()
        )?;
        writeln!(out, "The busiest of {reducers} reducers gets {busiest:.2} times a fair share.")?;
        let (factor, confidence) =
            (self.stored.max_load_factor * 100.0, self.stored.confidence * 100.0);
        match self.is_confident() {
            true => writeln!(
                out,
                "With {confidence:.1}% confidence, none exceeds its planned load by over {factor:.1}%."
            )?,
            false => writeln!(
                out,
                "The sample met its cap before that held within {factor:.1}%; raise --max-sample."
            )?,
        }
        for (name, key) in heaviest.iter().zip(keys) {
            let mut reducers = key.reducers.clone();
            reducers.dedup();
            writeln!(out, "  {} to {reducers:?}", name.replace(char::is_control, "\u{fffd}"))?;
        }
        Ok(())
    }
}
