//! Parts of records.

use std::sync::Arc;

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde::Deserialize;
use trimtab::UserResult;

use crate::arrow::{ColumnName, Known};
use crate::python::{Failure, Function, Functions};
use crate::values::type_name;

/// A part of a record.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selector {
    Whole,
    /// The number 1, for counting.
    One,
    Column(ColumnName),
    /// As a tuple.
    Columns(Vec<ColumnName>),
    Function(usize),
}

impl Selector {
    /// `None` if it needs the whole record.
    pub fn columns(&self) -> Option<&[ColumnName]> {
        match self {
            Selector::One => Some(&[]),
            Selector::Column(name) => Some(std::slice::from_ref(name)),
            Selector::Columns(names) => Some(names),
            Selector::Whole | Selector::Function(_) => None,
        }
    }

    pub fn bind(&self, known: &Known, functions: &Arc<Functions>) -> UserResult<Getter> {
        Ok(match self {
            Selector::Function(number) => Getter::Function(functions.number(*number)),
            other => Getter::Part(known.by_name(other)?, matches!(known, Known::JsonObjects)),
        })
    }
}

pub enum Getter {
    /// With whether a key that a dict lacks is `None`.
    Part(Selector, bool),
    Function(Function),
}

impl Getter {
    #[inline]
    pub fn get<'py>(&self, record: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>, Failure> {
        let py = record.py();
        let column = |name: &ColumnName| {
            let found = match name {
                ColumnName::Position(position) => record.get_item(position),
                // A named tuple or a dataclass.
                ColumnName::Name(name) => record.get_item(name).or_else(|error| {
                    match error.is_instance_of::<PyKeyError>(py) {
                        false
                            if let Ok(field) = record.getattr(name)
                                && !field.is_callable() =>
                        {
                            Ok(field)
                        }
                        true if matches!(self, Getter::Part(_, true)) => {
                            Ok(py.None().into_bound(py))
                        }
                        _ => Err(error),
                    }
                }),
            };
            found.map_err(|_| {
                Failure::of_record(format!(
                    "a record of type {} has no column {name}",
                    type_name(record)
                ))
            })
        };
        Ok(match self {
            Getter::Function(function) => function.get(py)?.call1((record,))?,
            Getter::Part(Selector::Column(name), _) => column(name)?,
            Getter::Part(Selector::Columns(names), _) => {
                PyTuple::new(py, names.iter().map(column).collect::<Result<Vec<_>, _>>()?)?
                    .into_any()
            }
            Getter::Part(Selector::One, _) => pyo3::types::PyInt::new(py, 1).into_any(),
            Getter::Part(..) => record.clone(),
        })
    }
}
