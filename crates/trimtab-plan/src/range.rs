//! Places and ranges in a shuffle.

use serde::{Deserialize, Serialize};

/// The place before a record of a shuffle. The default is the very start.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// It need not be a key that the shuffle holds.
    pub key: Vec<u8>,
    /// How many of that key's records lie before it. More than there are means all of them.
    pub rank: u64,
}

impl Position {
    /// Before all records of `key`.
    pub fn before(key: impl Into<Vec<u8>>) -> Position {
        Position { key: key.into(), rank: 0 }
    }

    /// After all records of `key`, and before any greater key.
    pub fn after(key: &[u8]) -> Position {
        Position::before([key, &[0]].concat())
    }
}

/// The records between two positions. The default holds all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    /// Where it starts.
    pub start: Position,
    /// Where it ends, unless that is the end of the shuffle.
    pub end: Option<Position>,
}

impl KeyRange {
    /// All records of one key.
    pub fn of_key(key: &[u8]) -> KeyRange {
        KeyRange { start: Position::before(key), end: Some(Position::after(key)) }
    }

    /// Whether it holds the first record of `key`.
    pub fn holds_start_of(&self, key: &[u8]) -> bool {
        let position = Position::before(key);
        self.start <= position && self.end.as_ref().is_none_or(|end| position < *end)
    }
}
