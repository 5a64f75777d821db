//! What an attempt reports.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use trimtab_plan::Histogram;

use super::MapOutput;
use crate::Error;
use crate::meter::KeyTimes;
use crate::report::Reads;

/// What an attempt counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// The size of its range when it ended.
    pub units: u64,
    pub lines_read: u64,
    pub records_written: u64,
    pub bytes_spilled: u64,
    /// Of shuffles, from other nodes.
    pub bytes_received: u64,
    pub counters: BTreeMap<String, i64>,
    /// The end of what its programs wrote to standard error.
    pub stderr: String,
    pub key_times: KeyTimes,
    /// If it had remote input.
    pub reads: Option<Reads>,
    /// Each file for malformed rows, and the name of the staged file with the attempt's share of it, if any.
    pub set_aside: Vec<(OsString, Option<OsString>)>,
    /// For whatever arranges the job's output.
    pub note: Vec<u8>,
}

impl Tally {
    pub fn count(&mut self, name: &str, amount: i64) {
        let sum = self.counters.entry(name.into()).or_default();
        *sum = sum.saturating_add(amount);
    }
}

/// What a successful attempt reports.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Success {
    pub output: MapOutput,
    pub histogram: Histogram,
    pub tally: Tally,
}

/// An error in a form that can cross between processes.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub message: String,
    pub is_worth_a_retry: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure { message: error.to_string(), is_worth_a_retry: error.is_worth_a_retry() }
    }
}

pub(crate) type Report = std::result::Result<Success, Failure>;
