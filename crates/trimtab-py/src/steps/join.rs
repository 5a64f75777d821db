//! Joins, which need no Python.

use serde::Deserialize;
use trimtab::rows::formats::is_json;
use trimtab::rows::formats::lines::{holds_json_strings, holds_numbers};
use trimtab::{Error, Result};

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
        let pairs = left.fields().iter().zip(right.fields());
        for (text, other) in pairs.flat_map(|(left, right)| [(left, right), (right, left)]) {
            // Two columns of JSON may both hold anything, whatever they begin with.
            let is_unlike = match is_json(text) {
                true => holds_json_strings(text) && other.data_type().is_primitive(),
                false => {
                    text.data_type().is_string()
                        && (other.data_type().is_primitive() || holds_numbers(other))
                }
            };
            if is_unlike {
                let kind = if holds_numbers(other) { "a number" } else { "a time" };
                let (text, name) = (text.name(), other.name());
                return Err(Error::Usage(format!(
                    "the join's key {text:?} is text on one side, and {name:?} is {kind} on the \
                     other, so nothing would match; give both one type with --types"
                )));
            }
        }
        Ok(())
    }
}
