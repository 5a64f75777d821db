//! A value of a group, as the engine holds it.

use pyo3::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use trimtab::BStr;

use super::cell::packed_int;
use super::fixed::Fixed;
use super::{Cell, Exactness, Packed, pack, unpack};
use crate::python::{self, Failure, or_abort};

thread_local! {
    #[expect(clippy::vec_box, reason = "lending them moves one word")]
static BUFFERS: std::cell::RefCell<Vec<Box<[Vec<u8>; 4]>>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// Lends empty buffers that keep their memory between records. Calls may nest.
#[inline]
pub fn with_buffers<T>(work: impl FnOnce(&mut [Vec<u8>; 4]) -> T) -> T {
    let mut buffers = BUFFERS.with_borrow_mut(Vec::pop).unwrap_or_default();
    buffers.iter_mut().for_each(Vec::clear);
    let result = work(&mut buffers);
    BUFFERS.with_borrow_mut(|spare| spare.push(buffers));
    result
}

/// It serializes as packed bytes. It is two words, so that a combiner's slot is half a cache line.
pub enum Held {
    Int(i64),
    Float(f64),
    Other(Box<Other>),
}

pub enum Other {
    /// A copy, so that nothing changes if the mapper changes what it has emitted.
    Packed(Vec<u8>),
    /// What a combiner has made, with the packed spelling of its key.
    Made(Option<Vec<u8>>, Py<PyAny>),
    /// A sum of decimals so far, whose key has its usual spelling.
    Sum(Fixed),
}

impl Held {
    #[inline(always)]
    pub fn of_packed(packed: &[u8]) -> Held {
        match Cell::first(packed) {
            Cell::Int(integer) => Held::Int(integer),
            Cell::Float(float) => Held::Float(float),
            _ => Held::Other(Other::Packed(packed.into()).into()),
        }
    }

    pub fn made(spelling: Option<Vec<u8>>, object: Bound<PyAny>) -> Held {
        match (&spelling, object.is_exact_instance_of::<pyo3::types::PyInt>()) {
            (None, true) if let Ok(small) = object.extract() => Held::Int(small),
            _ => Held::Other(Other::Made(spelling, object.unbind()).into()),
        }
    }

    /// Its key's spelling, and the value.
    pub fn into_object(self, py: Python) -> PyResult<(Option<Vec<u8>>, Bound<PyAny>)> {
        Ok(match self {
            Held::Int(integer) => (None, integer.into_pyobject(py)?.into_any()),
            Held::Float(float) => (None, float.into_pyobject(py)?.into_any()),
            Held::Other(other) => match *other {
                Other::Made(spelling, object) => (spelling, object.into_bound(py)),
                Other::Sum(sum) => (None, python::DECIMAL.get(py)?.call1((sum.to_string(),))?),
                Other::Packed(packed) => {
                    let (spelling, value) = Packed(&packed).spelling_and_value();
                    (spelling.map(Vec::from), unpack(py, value)?)
                }
            },
        })
    }

    /// Folds `more` in with a function of Python objects. The first spelling stays, as in a dict.
    pub fn fold(
        &mut self,
        more: Held,
        with: impl for<'py> FnOnce(Bound<'py, PyAny>, Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
    ) -> Result<(), Failure> {
        Python::attach(|py| {
            let (spelling, total) = std::mem::replace(self, Held::Int(0)).into_object(py)?;
            *self = Held::made(spelling, with(total, more.into_object(py)?.1)?);
            Ok(())
        })
    }

    #[inline]
    pub fn is_text(&self) -> bool {
        matches!(self, Held::Other(other) if matches!(&**other, Other::Packed(packed)
        if matches!(Cell::first(Packed(packed).spelling_and_value().1), Cell::Text(_))))
    }

    /// Adds numbers here, and anything else with `in_python`.
    #[inline]
    pub fn add(
        &mut self,
        more: Held,
        in_python: impl for<'py> FnOnce(
            Bound<'py, PyAny>,
            Bound<'py, PyAny>,
        ) -> PyResult<Bound<'py, PyAny>>,
    ) {
        match (&mut *self, &more) {
            (Held::Int(total), Held::Int(more)) if let Some(sum) = total.checked_add(*more) => {
                *total = sum
            }
            (Held::Float(total), Held::Float(more)) => *total += more,
            _ => or_abort(self.fold(more, in_python)),
        }
    }

    /// Adds two decimals exactly and without Python, and returns whether it could.
    #[inline]
    pub fn add_decimal(&mut self, more: &Held) -> bool {
        let fixed = |held: &Other| match held {
            Other::Sum(sum) => Some(*sum),
            Other::Packed(packed) if let Cell::Decimal(digits) = Cell::first(packed) => {
                Fixed::parse(digits)
            }
            _ => None,
        };
        let (Held::Other(total), Held::Other(more)) = (self, more) else { return false };
        let sum = fixed(total).and_then(|total| total.checked_add(fixed(more)?));
        sum.map(|sum| **total = Other::Sum(sum)).is_some()
    }

    /// Appends the packed form, with any spelling.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Held::Int(integer) => Cell::Int(*integer).write(out),
            Held::Float(float) => Cell::Float(*float).write(out),
            Held::Other(other) => match &**other {
                Other::Packed(packed) => out.extend_from_slice(packed),
                Other::Sum(sum) => Cell::Decimal(&sum.to_string()).write(out),
                Other::Made(spelling, object) => {
                    if let Some(spelling) = spelling {
                        Cell::Spelled.write(out);
                        out.extend_from_slice(spelling);
                    }
                    or_abort(Python::attach(|py| {
                        Ok(pack(object.bind(py), Exactness::Exact, out)?)
                    }));
                }
            },
        }
    }
}

impl Serialize for Held {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Held::Int(integer) => {
                let (bytes, length) = packed_int(*integer);
                serializer.serialize_bytes(&bytes[..length])
            }
            Held::Other(other) if let Other::Packed(packed) = &**other => {
                serializer.serialize_bytes(packed)
            }
            _ => with_buffers(|[packed, ..]| {
                self.write(packed);
                serializer.serialize_bytes(packed)
            }),
        }
    }
}

impl<'de> Deserialize<'de> for Held {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Held, D::Error> {
        <&BStr>::deserialize(deserializer).map(|packed| Held::of_packed(packed))
    }
}

/// Python's `==`, for contract checks.
impl PartialEq for Held {
    fn eq(&self, other: &Held) -> bool {
        with_buffers(|[ours, theirs, ..]| {
            self.write(ours);
            other.write(theirs);
            ours == theirs
                || or_abort(Python::attach(|py| {
                    let value = |packed| unpack(py, Packed(packed).spelling_and_value().1);
                    Ok(value(ours)?.eq(value(theirs)?)?)
                }))
        })
    }
}
