//! The exits from a shuffle that call the user's functions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList};
use serde::Deserialize;
use trimtab::{BStr, BString, Dataset, Emitter};

use super::records::emit_all;
use super::values::{MOST_KEPT, Piece, key_object};
use super::{Groups, Object, Records};
use crate::arrow::Known;
use crate::python::{self, Failure, Function, Functions, attached, or_abort};
use crate::values::key::{self, PyKey};
use crate::values::{Cell, Held, Packed, with_buffers};

/// A reducer, and what may be done to its keys.
#[derive(Deserialize)]
pub struct Reducing {
    function: usize,
    is_concat: bool,
    merge: Option<usize>,
}

/// Cuts a key that may be cut into pieces that take the reducer about this long. What has been
/// handed to Python cannot be stolen.
const PIECE_TIME: Duration = Duration::from_millis(40);

struct Reducer {
    function: Function,
    columns: Known,
    piece_size: AtomicUsize,
}

impl Reducer {
    #[inline]
    fn call<'py>(&self, py: Python<'py>, key: &PyKey, piece: Piece) -> PyResult<Bound<'py, PyAny>> {
        self.function
            .get(py)?
            .call1((key_object(py, key, piece.spelling.as_deref())?, piece.values))
    }

    /// A list or an iterator is many records, `None` is none, and anything else is one.
    #[inline]
    fn emit(
        &self,
        py: Python,
        key: &PyKey,
        piece: Piece,
        out: &mut Emitter<Object>,
    ) -> Result<(), Failure> {
        let made = self.call(py, key, piece)?;
        if made.is_instance_of::<PyIterator>() || made.is_instance_of::<PyList>() {
            return emit_all(&made, out);
        } else if !made.is_none() {
            out.emit(Object(made.unbind()));
        }
        Ok(())
    }

    fn for_each_piece(
        &self,
        values: &mut trimtab::Values<Held>,
        mut each: impl FnMut(Piece) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut first_spelling = None;
        loop {
            let size = self.piece_size.load(Ordering::Relaxed);
            let Some(mut piece) = Piece::take(values, size, &self.columns) else { return Ok(()) };
            piece.spelling = first_spelling.get_or_insert(piece.spelling).clone();
            if !piece.is_full {
                return each(piece);
            }
            let started = Instant::now();
            each(piece)?;
            // Never so small that a reducer's fixed cost per call would take over.
            let next = if started.elapsed() > PIECE_TIME { size / 2 } else { size * 2 };
            self.piece_size.store(next.clamp(256, MOST_KEPT.0), Ordering::Relaxed);
        }
    }
}

impl Reducing {
    pub fn apply(
        &self,
        Groups { grouped, columns, .. }: Groups,
        functions: &Arc<Functions>,
    ) -> Records {
        let reducer =
            Reducer { function: functions.number(self.function), columns, piece_size: 1024.into() };
        if let Some(merge) = self.merge {
            let (merge, merge_pieces) = (functions.number(merge), functions.number(merge));
            let reduce = move |key: &PyKey, values: &mut trimtab::Values<Held>| {
                let mut total: Option<Held> = None;
                attached(|py| {
                    reducer.for_each_piece(values, |piece| {
                        let spelling = piece.spelling.clone();
                        let made = reducer.call(py, key, piece)?;
                        if made.is_instance_of::<PyIterator>() {
                            return Err(Failure::of_record(
                                "a reducer with merge= returns one result, and does not yield"
                                    .into(),
                            ));
                        }
                        match (&mut total, Held::made(spelling, made)) {
                            (Some(total), more) => fold(total, more, &merge_pieces),
                            (total, first) => *total = Some(first),
                        }
                        Ok(())
                    })
                })?;
                Ok(total.unwrap_or(Held::Int(0)))
            };
            return pairs(
                grouped.reduce_merge(reduce, move |total, more| fold(total, more, &merge)),
            );
        }
        Records::Objects(match self.is_concat {
            true => grouped.reduce_concat(move |key, values, out| {
                attached(|py| {
                    reducer.for_each_piece(values, |piece| reducer.emit(py, key, piece, out))
                })
            }),
            false => grouped.reduce(move |key, values, out| {
                let Some(piece) = Piece::whole(values, &reducer.columns)? else { return Ok(()) };
                attached(|py| reducer.emit(py, key, piece, out))
            }),
        })
    }
}

fn fold(total: &mut Held, more: Held, with: &Function) {
    or_abort(total.fold(more, |total, more| with.get(total.py())?.call1((total, more))));
}

/// How a key's values become one.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fold {
    Function(usize),
    /// Python's `+`.
    Add,
    /// The same for numbers: like Python's `sum`, it refuses text, which is usually a column without a type.
    Sum,
    Count,
}

fn refuse_text(value: &Held) {
    if value.is_text() {
        let why = "sum() got a str; give its column a type, such as types={\"n\": int}";
        or_abort(Err(Failure::of_record(why.into())))
    }
}

impl Groups {
    pub fn combine(self, how: Fold, functions: &Arc<Functions>) -> Records {
        pairs(match how {
            Fold::Function(number) => {
                let with = functions.number(number);
                self.grouped.combine(move |total, more| fold(total, more, &with))
            }
            Fold::Add => {
                self.grouped.combine(|total, more| total.add(more, |total, more| total.add(more)))
            }
            Fold::Sum => {
                let sums = self.grouped.combine(|total, more| {
                    if total.add_decimal(&more) {
                        return;
                    }
                    refuse_text(&more);
                    total
                        .add(more, |total, more| python::ADD.get(total.py())?.call1((total, more)));
                });
                sums.filter(|(_, sum)| {
                    refuse_text(sum);
                    true
                })
            }
            Fold::Count => {
                let count = |_: &PyKey, values: &mut trimtab::Values<Held>| {
                    let spelling = values
                        .next_as::<&BStr>()
                        .and_then(|first| Packed(first).spelling_and_value().0.map(Vec::from));
                    let count =
                        1 + std::iter::from_fn(|| values.next_as::<&BStr>().map(drop)).count();
                    attached(|py| {
                        Ok(Held::made(spelling, pyo3::types::PyInt::new(py, count).into_any()))
                    })
                };
                self.grouped.reduce_merge(count, |total, more| {
                    total.add(more, |total, more| total.add(more))
                })
            }
        })
    }
}

fn pairs(results: Dataset<(PyKey, Held)>) -> Records {
    Records::Packed(results.map(|(key, result)| tuple(key, [Some(result)])))
}

/// Packs a key and some values as a tuple. The first value that there is spells the key.
pub fn tuple<const N: usize>(key: &PyKey, values: [Option<&Held>; N]) -> BString {
    with_buffers(|buffers| {
        for (value, buffer) in values.iter().zip(&mut *buffers) {
            match value {
                Some(value) => value.write(buffer),
                None => Cell::None.write(buffer),
            }
        }
        let parts = std::array::from_fn::<_, N, _>(|at| Packed(&buffers[at]).spelling_and_value());
        let spelling = values.iter().position(Option::is_some).and_then(|first| parts[first].0);
        let mut tuple = Vec::with_capacity(64);
        Cell::Tuple.write(&mut tuple);
        key::append_spelled(key, spelling, &mut tuple);
        parts.iter().for_each(|(_, value)| tuple.extend_from_slice(value));
        Cell::End.write(&mut tuple);
        tuple.into()
    })
}
