//! Joins, which need no Python.

use serde::Deserialize;

use super::reduce::tuple;
use super::{Groups, Records};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinKind {
    Inner,
    Left,
    Outer,
    Anti,
}

impl Groups {
    pub fn join(self, right: Groups, how: JoinKind) -> Records {
        let (left, right) = (self.grouped, right.grouped);
        Records::Packed(match how {
            JoinKind::Inner => {
                left.join(right).map(|(key, left, right)| tuple(key, [Some(left), Some(right)]))
            }
            JoinKind::Left => left
                .left_join(right)
                .map(|(key, left, right)| tuple(key, [Some(left), right.as_ref()])),
            JoinKind::Outer => left
                .outer_join(right)
                .map(|(key, left, right)| tuple(key, [left.as_ref(), right.as_ref()])),
            JoinKind::Anti => left.anti_join(right).map(|(key, left)| tuple(key, [Some(left)])),
        })
    }
}
