//! From packed bytes to Python objects.

use std::cell::RefCell;

use chrono::TimeDelta;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyList, PyString, PyTuple};

use super::Cell;
use super::cell::{NANOS_PER_SECOND, date, instant, time};
use crate::python;

const NAMES: usize = 256;

thread_local! {
    /// The dict keys seen lately, by a hash. Every row repeats its columns' names.
    static RECENT_NAMES: RefCell<[Option<Py<PyString>>; NAMES]> = const { RefCell::new([const { None }; NAMES]) };
}

#[inline]
pub fn unpack<'py>(py: Python<'py>, mut packed: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    object(py, Cell::take(&mut packed), &mut packed)
}

/// Of values that follow each other.
pub fn unpack_list<'py>(py: Python<'py>, mut packed: &[u8]) -> PyResult<Bound<'py, PyList>> {
    let list = PyList::empty(py);
    while !packed.is_empty() {
        list.append(object(py, Cell::take(&mut packed), &mut packed)?)?;
    }
    Ok(list)
}

/// `errors` is Python's name for what to do with bytes that are not UTF-8.
#[inline]
pub fn text<'py>(py: Python<'py>, bytes: &[u8], errors: &str) -> PyResult<Bound<'py, PyAny>> {
    match PyString::from_bytes(py, bytes) {
        Ok(text) => Ok(text.into_any()),
        Err(_) => PyBytes::new(py, bytes).call_method1("decode", ("utf-8", errors)),
    }
}

fn name<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    RECENT_NAMES.with_borrow_mut(|names| {
        let slot = &mut names[trimtab::stable_hash(bytes) as usize % NAMES];
        if let Some(known) = slot.as_ref().map(|known| known.bind(py))
            && known.to_str().is_ok_and(|known| known.as_bytes() == bytes)
        {
            return Ok(known.clone().into_any());
        }
        let name = text(py, bytes, "surrogatepass")?;
        *slot = name.cast().ok().map(|name| name.clone().unbind());
        Ok(name)
    })
}

#[inline(always)]
fn object<'py>(py: Python<'py>, cell: Cell, rest: &mut &[u8]) -> PyResult<Bound<'py, PyAny>> {
    match cell {
        Cell::Int(integer) => integer.into_bound_py_any(py),
        Cell::Float(float) => Ok(PyFloat::new(py, float).into_any()),
        Cell::Text(bytes) => text(py, bytes, "surrogatepass"),
        Cell::None => Ok(py.None().into_bound(py)),
        Cell::Bool(truth) => truth.into_bound_py_any(py),
        other => less_usual(py, other, rest),
    }
}

fn members<'py>(py: Python<'py>, rest: &mut &[u8]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut members = Vec::with_capacity(8);
    loop {
        match Cell::take(rest) {
            Cell::End => return Ok(members),
            cell => members.push(object(py, cell, rest)?),
        }
    }
}

fn less_usual<'py>(py: Python<'py>, cell: Cell, rest: &mut &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let too_far = || PyOverflowError::new_err(format!("a {} is out of range", cell.type_name()));
    match cell {
        Cell::Tuple => Ok(PyTuple::new(py, members(py, rest)?)?.into_any()),
        Cell::List => Ok(PyList::new(py, members(py, rest)?)?.into_any()),
        Cell::Dict => {
            let dict = PyDict::new(py);
            loop {
                let key = match Cell::take(rest) {
                    Cell::End => return Ok(dict.into_any()),
                    Cell::Text(bytes) if bytes.len() < 64 => name(py, bytes)?,
                    cell => object(py, cell, rest)?,
                };
                dict.set_item(key, object(py, Cell::take(rest), rest)?)?;
            }
        }
        Cell::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Cell::Pickle(bytes) => python::LOADS.get(py)?.call1((PyBytes::new(py, bytes),)),
        Cell::BigInt(is_negative, magnitude) => {
            let magnitude = num_bigint::BigUint::from_bytes_be(magnitude).into_bound_py_any(py)?;
            if is_negative { magnitude.neg() } else { Ok(magnitude) }
        }
        Cell::Decimal(digits) => python::DECIMAL.get(py)?.call1((digits,)),
        Cell::Date(days) => date(days).ok_or_else(too_far)?.into_bound_py_any(py),
        Cell::Instant(nanos, _) | Cell::Duration(nanos) if nanos % 1000 != 0 => {
            python::WITH_NANOSECONDS.get(py)?.call1((cell.type_name(), nanos as i64))
        }
        Cell::Time(nanos) if nanos % 1000 != 0 => {
            python::WITH_NANOSECONDS.get(py)?.call1((cell.type_name(), nanos))
        }
        Cell::Instant(nanos, true) => instant(nanos).ok_or_else(too_far)?.into_bound_py_any(py),
        Cell::Instant(nanos, false) => {
            instant(nanos).ok_or_else(too_far)?.naive_utc().into_bound_py_any(py)
        }
        Cell::Time(nanos) => time(nanos).ok_or_else(too_far)?.into_bound_py_any(py),
        Cell::Duration(nanos) => {
            let (seconds, nanos) =
                (nanos.div_euclid(NANOS_PER_SECOND), nanos.rem_euclid(NANOS_PER_SECOND));
            TimeDelta::new(seconds as i64, nanos as u32).ok_or_else(too_far)?.into_bound_py_any(py)
        }
        _ => unreachable!("a packed value starts with a scalar or a container"),
    }
}
