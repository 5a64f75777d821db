//! Joins, which need no Python.

use serde::Deserialize;
use trimtab::Result;
use trimtab::rows::formats::check_join_keys;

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
    pub fn join(self, right: Groups, how: JoinKind) -> Result<Records> {
        self.check_key_types(&right)?;
        let (left, right) = (self.grouped, right.grouped);
        Ok(Records::Packed(match how {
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
        }))
    }

    /// A column of CSV is text unless it has a type, and would silently match no number or time.
    fn check_key_types(&self, right: &Groups) -> Result<()> {
        let (Some(left), Some(right)) = (self.key.schema(), right.key.schema()) else {
            return Ok(());
        };
        let mut pairs = left.fields().iter().zip(right.fields());
        pairs.try_for_each(|(left, right)| Ok(check_join_keys(left, right)?))
    }
}
