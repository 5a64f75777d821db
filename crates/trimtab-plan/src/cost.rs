//! What reducing an amount of data is expected to cost.

use std::fmt;
use std::ops::AddAssign;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An amount of shuffled data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    /// An upper bound: a key is counted once for each sorted run that holds it.
    pub keys: u64,
    /// Records, exactly.
    pub records: u64,
    /// Bytes of keys and values, exactly.
    pub bytes: u64,
}

/// What a key and a record each weigh, in bytes, when nothing is known of the reducer.
const ITEM_WEIGHT: u64 = 32;

impl Load {
    /// Its cost under the default [`CostModel`].
    #[inline]
    pub fn weight(&self) -> u64 {
        self.bytes + ITEM_WEIGHT * (self.records + self.keys)
    }
}

impl AddAssign for Load {
    #[inline]
    fn add_assign(&mut self, other: Load) {
        self.keys += other.keys;
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

/// A key with `n` records and `b` bytes costs `key + record * n + byte * b + power * n^exponent`.
/// Only the ratios of the weights matter.
///
/// It parses from a list such as `record=1,power=0.5`; what the list leaves out is 0, but for the
/// exponent, which is 2.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CostModel {
    key: f64,
    record: f64,
    byte: f64,
    power: f64,
    exponent: f64,
}

const FREE: CostModel = CostModel { key: 0.0, record: 0.0, byte: 0.0, power: 0.0, exponent: 2.0 };

impl Default for CostModel {
    fn default() -> CostModel {
        CostModel { key: ITEM_WEIGHT as f64, record: ITEM_WEIGHT as f64, byte: 1.0, ..FREE }
    }
}

impl fmt::Display for CostModel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let CostModel { key, record, byte, power, exponent } = self;
        write!(
            out,
            "key={key:.2e},record={record:.2e},byte={byte:.2e},power={power:.2e},exponent={exponent}"
        )
    }
}

impl CostModel {
    pub(crate) fn quadratic([key, record, byte, power]: crate::Terms) -> CostModel {
        CostModel { key, record, byte, power, ..FREE }
    }

    /// The cost of a load whose records are spread evenly over its keys.
    pub fn of(&self, load: Load) -> f64 {
        let (keys, records) = (load.keys as f64, load.records as f64);
        let linear = self.key * keys + self.record * records + self.byte * load.bytes as f64;
        if self.power == 0.0 || load.keys == 0 {
            return linear;
        }
        linear + self.power * keys * (records / keys).powf(self.exponent)
    }
}

impl FromStr for CostModel {
    type Err = String;

    fn from_str(list: &str) -> Result<CostModel, String> {
        let mut model = FREE;
        for setting in list.split(',') {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let (field, allowed) = match name.trim() {
                "key" => (&mut model.key, 0.0..=1e18),
                "record" => (&mut model.record, 0.0..=1e18),
                "byte" => (&mut model.byte, 0.0..=1e18),
                "power" => (&mut model.power, 0.0..=1e18),
                "exponent" => (&mut model.exponent, 1.0..=4.0),
                _ => return Err(format!("{name:?} is not key, record, byte, power or exponent")),
            };
            let (least, most) = (allowed.start(), allowed.end());
            let value = value.trim().parse().ok().filter(|value| allowed.contains(value));
            *field = value.ok_or(format!("{name} must be a number from {least} to {most:e}"))?;
        }
        let is_free = model.key + model.record + model.byte + model.power == 0.0;
        if is_free { Err("at least one weight must be above 0".into()) } else { Ok(model) }
    }
}

#[test]
fn a_model_is_parsed_and_checked() {
    let model: CostModel = "key=5, power=2".parse().unwrap();
    assert_eq!(model.of(Load { keys: 2, records: 20, bytes: 99 }), 410.0);
    for bad in ["", "key", "key=-1", "key=nan", "key=0", "rows=1", "power=1,exponent=0.5"] {
        assert!(bad.parse::<CostModel>().is_err(), "{bad}");
    }
}
