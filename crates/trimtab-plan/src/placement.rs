//! A sampled plan: where the large and medium keys of a shuffle go.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// The hash of an encoded key. It is the same on every machine and in every version.
#[inline]
pub fn stable_hash(key: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(key)
}

/// How a plan deals out the values of a large key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Chopping {
    /// By the value's hash. The pieces are in no order.
    Hash,
    /// In turn, which is even when values repeat. The pieces are in no order.
    RoundRobin,
    /// By the declared value order: a later reducer has later values.
    Range,
}

/// One key's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacedKey {
    /// Its encoding.
    pub key: Vec<u8>,
    /// The reducer of each piece, ascending. A key that is not chopped has one.
    pub reducers: Vec<u32>,
    /// For [`Chopping::Range`], the encoded value order at which each piece after the first starts.
    pub bounds: Vec<Vec<u8>>,
}

/// A function from record to partition, for the keys that are worth placing.
#[derive(Clone, Debug)]
pub struct Placement {
    reducers: u32,
    chopping: Option<Chopping>,
    keys: HashMap<Vec<u8>, PlacedKey>,
}

impl Placement {
    /// Fails if the keys do not fit the other arguments.
    pub fn new(
        reducers: u32,
        chopping: Option<Chopping>,
        keys: &[PlacedKey],
    ) -> Result<Placement, &'static str> {
        let fits = |key: &PlacedKey| {
            let bounds = if chopping == Some(Chopping::Range) {
                key.reducers.len().saturating_sub(1)
            } else {
                0
            };
            (key.reducers.len() == 1 || (key.reducers.len() > 1 && chopping.is_some()))
                && key.reducers.is_sorted()
                && key.reducers.iter().all(|&reducer| reducer < reducers)
                && key.bounds.len() == bounds
                && key.bounds.is_sorted()
        };
        if reducers == 0 || !keys.iter().all(fits) {
            return Err("its keys do not fit its reducers or its kind of chopping");
        }
        let chopping =
            chopping.filter(|_| keys.iter().any(|key| key.reducers.first() != key.reducers.last()));
        let keys = keys.iter().map(|placed| (placed.key.clone(), placed.clone())).collect();
        Ok(Placement { reducers, chopping, keys })
    }

    /// How many partitions there are.
    pub fn reducers(&self) -> u32 {
        self.reducers
    }

    /// How it chops keys, if it chops any.
    pub fn chopping(&self) -> Option<Chopping> {
        self.chopping
    }

    /// The keys that go to more than one reducer, ascending.
    pub fn chopped_keys(&self) -> Vec<Vec<u8>> {
        let chopped = self.keys.values().filter(|key| key.reducers.first() != key.reducers.last());
        let mut keys: Vec<Vec<u8>> = chopped.map(|placed| placed.key.clone()).collect();
        keys.sort();
        keys
    }

    pub(crate) fn pieces(&self, key: &[u8]) -> Option<&[u32]> {
        self.keys.get(key).map(|placed| &placed.reducers[..])
    }

    /// A record's reducer, or `None` if its key is left to the job's own partitioner.
    /// `turn` is any number that differs from one record to the next.
    #[inline]
    pub fn place(
        &self,
        key: &[u8],
        order: &[u8],
        value_hash: impl FnOnce() -> u64,
        turn: u64,
    ) -> Option<u32> {
        let PlacedKey { reducers, bounds, .. } = self.keys.get(key)?;
        let piece = match self.chopping {
            _ if reducers.len() == 1 => 0,
            Some(Chopping::Range) => bounds.partition_point(|bound| bound[..] <= *order) as u64,
            Some(Chopping::Hash) => value_hash(),
            // Scrambled, since a key that came in every n-th record would always meet the same turn.
            _ => {
                ((u128::from(turn.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * reducers.len() as u128)
                    >> 64) as u64
            }
        };
        Some(reducers[(piece % reducers.len() as u64) as usize])
    }

    /// The partition of a key that is not placed, for jobs without a partitioner of their own.
    #[inline]
    pub fn by_hash(key: &[u8], reducers: u32) -> u32 {
        (stable_hash(key) % u64::from(reducers)) as u32
    }
}
