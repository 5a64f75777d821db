//! The planner's five settings.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::PlacementError;

pub(super) const MAX_WEIGHT: u32 = 1_000_000;
pub(super) const NAMES: [&str; 5] = [
    "local-mapper",
    "remote-mapper",
    "local-reducer",
    "remote-reducer",
    "prefer-local-reducer-threshold",
];

/// What a task of average size adds to its host's weight.
///
/// As text it is a list such as `remote-mapper=300,remote-reducer=150`; the rest keep their defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Weights {
    /// A map task on a host that holds at least part of its input. 100 by default.
    pub local_mapper: u32,
    /// A map task anywhere else. 100 by default.
    pub remote_mapper: u32,
    /// A reduce task on a host with map tasks. 100 by default.
    pub local_reducer: u32,
    /// A reduce task anywhere else. 100 by default.
    pub remote_reducer: u32,
    /// Hosts with map tasks get the reduce tasks while they weigh less per slot. 200 by default.
    pub prefer_local_reducer_threshold: u32,
}

impl Default for Weights {
    fn default() -> Weights {
        Weights::from_values([100, 100, 100, 100, 200])
    }
}

impl Weights {
    /// Fails unless each weight is from 1 to 1,000,000, and no remote one is below its local one.
    /// The threshold may also be 0.
    pub fn validate(self) -> Result<Weights, PlacementError> {
        for (index, value) in self.values().into_iter().enumerate() {
            if !(least(index)..=MAX_WEIGHT).contains(&value) {
                return Err(out_of_range(index, &value.to_string()));
            }
        }
        for (task, local, remote) in [
            ("mapper", self.local_mapper, self.remote_mapper),
            ("reducer", self.local_reducer, self.remote_reducer),
        ] {
            if remote < local {
                return Err(PlacementError::RemoteIsLighter { task, local, remote });
            }
        }
        Ok(self)
    }

    fn values(self) -> [u32; 5] {
        [
            self.local_mapper,
            self.remote_mapper,
            self.local_reducer,
            self.remote_reducer,
            self.prefer_local_reducer_threshold,
        ]
    }

    fn from_values(values: [u32; 5]) -> Weights {
        Weights {
            local_mapper: values[0],
            remote_mapper: values[1],
            local_reducer: values[2],
            remote_reducer: values[3],
            prefer_local_reducer_threshold: values[4],
        }
    }
}

fn least(index: usize) -> u32 {
    u32::from(!NAMES[index].ends_with("threshold"))
}

fn out_of_range(index: usize, found: &str) -> PlacementError {
    PlacementError::WeightOutOfRange {
        name: NAMES[index],
        least: least(index),
        found: found.into(),
    }
}

impl FromStr for Weights {
    type Err = PlacementError;

    fn from_str(text: &str) -> Result<Weights, PlacementError> {
        let mut values = Weights::default().values();
        let mut given = [false; 5];
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let unknown = || PlacementError::UnknownWeight(setting.into());
            let (name, value) = setting.split_once('=').ok_or_else(unknown)?;
            let name = name.trim().replace('_', "-");
            let index = NAMES.iter().position(|known| *known == name).ok_or_else(unknown)?;
            if std::mem::replace(&mut given[index], true) {
                return Err(PlacementError::RepeatedWeight(NAMES[index]));
            }
            values[index] = value.trim().parse().map_err(|_| out_of_range(index, value))?;
        }
        Weights::from_values(values).validate()
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = NAMES.iter().zip(self.values()).map(|(name, n)| format!("{name}={n}"));
        out.write_str(&settings.collect::<Vec<_>>().join(","))
    }
}

// `remote = "Self"` turns the derived code into inherent functions, so that loading can validate.
impl Serialize for Weights {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Weights::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Weights {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Weights, D::Error> {
        Weights::deserialize(deserializer)?.validate().map_err(serde::de::Error::custom)
    }
}
