//! What is known of records that are still a file's rows, after steps that only move or drop them.

use trimtab::UserResult;
use trimtab::rows::SchemaRef;
use trimtab::rows::formats::{schema_from_bytes, schema_to_bytes};

use super::ColumnName;
use crate::steps::Selector;

#[derive(Clone, Default)]
pub enum Known {
    #[default]
    Nothing,
    /// Lines of JSON, in which a missing key is null.
    JsonObjects,
    Columns(SchemaRef),
}

impl Known {
    pub fn schema(&self) -> Option<&SchemaRef> {
        if let Known::Columns(schema) = self { Some(schema) } else { None }
    }

    /// The same selector with names for positions, since a row is a dict.
    pub fn by_name(&self, selector: &Selector) -> UserResult<Selector> {
        let Some(schema) = self.schema() else { return Ok(selector.clone()) };
        let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
        let named = |column: &ColumnName| {
            column
                .find(&names)
                .map(|index| ColumnName::Name(names[index].clone()))
                .map_err(trimtab::Error::Usage)
        };
        Ok(match selector {
            Selector::Column(column) => Selector::Column(named(column)?),
            Selector::Columns(columns) => {
                Selector::Columns(columns.iter().map(named).collect::<Result<_, _>>()?)
            }
            other => other.clone(),
        })
    }

    /// Of what a selector by name picks.
    pub fn of_part(&self, selector: &Selector) -> Known {
        let (Some(schema), Some(columns)) = (self.schema(), selector.columns()) else {
            return if matches!(selector, Selector::Whole) { self.clone() } else { Known::Nothing };
        };
        let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
        let indices: Vec<_> = columns.iter().flat_map(|column| column.find(&names)).collect();
        let picked = schema.project(&indices).ok().filter(|_| !indices.is_empty());
        picked.map_or(Known::Nothing, |schema| Known::Columns(schema.into()))
    }

    pub fn to_bytes(&self) -> UserResult<Vec<u8>> {
        Ok(match self {
            Known::Nothing => Vec::new(),
            Known::JsonObjects => vec![0],
            Known::Columns(schema) => schema_to_bytes(schema)?,
        })
    }

    pub fn from_bytes(bytes: &[u8]) -> UserResult<Known> {
        Ok(match bytes {
            [] => Known::Nothing,
            [0] => Known::JsonObjects,
            schema => Known::Columns(schema_from_bytes(schema)?),
        })
    }
}
