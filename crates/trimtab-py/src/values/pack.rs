//! From Python objects to packed bytes.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyFloat, PyInt, PyList, PyString, PyTime,
    PyTuple,
};
use pyo3::{PyTypeInfo, intern};
use trimtab::BStr;

use super::Cell;
use super::cell::NANOS_PER_SECOND;
use crate::python;

/// Deeper than this, a value is pickled whole, which also copes with cycles.
const DEEPEST: u32 = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Exactness {
    /// It unpacks as the same type. What has no cell is pickled.
    Exact,
    /// It unpacks as something equal, made of cells alone.
    Key,
    /// Made of cells alone, with what has named fields as a dict.
    Row,
}

/// Appends the object, and returns whether it unpacks as the same type.
#[inline]
pub fn pack(object: &Bound<PyAny>, exactness: Exactness, out: &mut Vec<u8>) -> PyResult<bool> {
    let start = out.len();
    let mut packer = Packer { exactness, out, is_exact: true, is_too_deep: false };
    match packer.value(object, 0) {
        Err(_) if packer.is_too_deep && exactness == Exactness::Exact => {
            packer.out.truncate(start);
            packer.pickle(object).map(|()| true)
        }
        packed => packed.map(|()| packer.is_exact),
    }
}

pub fn type_name(object: &Bound<PyAny>) -> String {
    object.get_type().fully_qualified_name().map_or_else(|_| "?".into(), |name| name.to_string())
}

struct Packer<'a> {
    exactness: Exactness,
    out: &'a mut Vec<u8>,
    is_exact: bool,
    is_too_deep: bool,
}

fn nanos(time: TimeDelta) -> i128 {
    i128::from(time.num_seconds()) * NANOS_PER_SECOND + i128::from(time.subsec_nanos())
}

/// What pandas' subclasses hold beyond microseconds.
fn extra_nanos(object: &Bound<PyAny>, attribute: &str) -> PyResult<i128> {
    object.getattr_opt(attribute)?.map_or(Ok(0), |nanos| nanos.extract::<i64>().map(Into::into))
}

impl Packer<'_> {
    /// The object as a `T`, which for a plain value it may be a subclass of.
    #[inline(always)]
    fn of_type<'a, 'py, T: PyTypeInfo>(
        &mut self,
        object: &'a Bound<'py, PyAny>,
    ) -> Option<&'a Bound<'py, T>> {
        if object.is_exact_instance_of::<T>() {
            return object.cast_exact().ok();
        }
        let subclass = (self.exactness != Exactness::Exact && object.is_instance_of::<T>())
            .then(|| object.cast().ok())?;
        self.is_exact = false;
        subclass
    }

    fn value(&mut self, object: &Bound<PyAny>, depth: u32) -> PyResult<()> {
        if let Some(text) = self.of_type::<PyString>(object) {
            match text.to_str() {
                Ok(text) => Cell::text(text).write(self.out),
                Err(_) => {
                    let bytes = text.call_method1("encode", ("utf-8", "surrogatepass"))?;
                    Cell::text(bytes.cast::<PyBytes>()?.as_bytes()).write(self.out);
                }
            }
        } else if object.is_exact_instance_of::<PyBool>() {
            Cell::Bool(object.is_truthy()?).write(self.out);
        } else if let Some(integer) = self.of_type::<PyInt>(object) {
            match integer.extract() {
                Ok(small) => Cell::Int(small).write(self.out),
                Err(_) => {
                    let (sign, magnitude) = integer.extract::<num_bigint::BigInt>()?.to_bytes_be();
                    Cell::BigInt(sign == num_bigint::Sign::Minus, BStr::new(&magnitude))
                        .write(self.out);
                }
            }
        } else if let Some(float) = self.of_type::<PyFloat>(object) {
            Cell::Float(float.value()).write(self.out);
        } else if object.is_none() {
            Cell::None.write(self.out);
        } else if let Some(tuple) = self.of_type::<PyTuple>(object) {
            if self.exactness == Exactness::Row
                && !object.is_exact_instance_of::<PyTuple>()
                && object.hasattr("_asdict")?
            {
                return self.unusual(object, depth);
            }
            self.container(Cell::Tuple, tuple.iter(), depth)?;
        } else if let Some(dict) = self.of_type::<PyDict>(object) {
            self.container(Cell::Dict, dict.iter().flat_map(<[_; 2]>::from), depth)?;
        } else if let Some(list) = self.of_type::<PyList>(object) {
            self.container(Cell::List, list.iter(), depth)?;
        } else if let Some(bytes) = self.of_type::<PyBytes>(object) {
            Cell::Bytes(BStr::new(bytes.as_bytes())).write(self.out);
        } else if let Some(cell) = self.temporal(object)? {
            cell.write(self.out);
        } else if self.exactness == Exactness::Exact {
            self.pickle(object)?;
        } else {
            self.unusual(object, depth)?;
        }
        Ok(())
    }

    fn container<'py>(
        &mut self,
        start: Cell,
        mut members: impl Iterator<Item = Bound<'py, PyAny>>,
        depth: u32,
    ) -> PyResult<()> {
        if depth >= DEEPEST {
            self.is_too_deep = true;
            return Err(PyValueError::new_err(format!("it is nested over {DEEPEST} deep")));
        }
        start.write(self.out);
        members.try_for_each(|member| self.value(&member, depth + 1))?;
        Cell::End.write(self.out);
        Ok(())
    }

    fn temporal(&mut self, object: &Bound<PyAny>) -> PyResult<Option<Cell<'static>>> {
        let py = object.py();
        if self.of_type::<PyDateTime>(object).is_some() {
            if object.ne(object)? {
                // pandas' NaT.
                return Ok(Some(Cell::None));
            }
            let zone = object.getattr(intern!(py, "tzinfo"))?;
            let is_usual = (zone.is_none() || zone.is(&*pyo3::types::PyTzInfo::utc(py)?))
                && !object.getattr(intern!(py, "fold"))?.is_truthy()?;
            if !is_usual && self.exactness == Exactness::Exact {
                return Ok(None);
            }
            self.is_exact &= is_usual;
            let offset: Option<TimeDelta> =
                object.call_method0(intern!(py, "utcoffset"))?.extract()?;
            let day: NaiveDate = object.call_method0(intern!(py, "date"))?.extract()?;
            let local = day.and_time(object.call_method0(intern!(py, "time"))?.extract()?);
            let since_1970 = nanos(local - NaiveDateTime::default()) - offset.map_or(0, nanos);
            let extra = if self.is_exact { 0 } else { extra_nanos(object, "nanosecond")? };
            return Ok(Some(Cell::Instant(since_1970 + extra, offset.is_some())));
        }
        Ok(if self.of_type::<PyDate>(object).is_some() {
            Some(Cell::Date(object.extract::<NaiveDate>()?.to_epoch_days()))
        } else if self.of_type::<PyDelta>(object).is_some() {
            Some(Cell::Duration(nanos(object.extract()?) + extra_nanos(object, "nanoseconds")?))
        } else if self.of_type::<PyTime>(object).is_some() && object.getattr("tzinfo")?.is_none() {
            Some(Cell::Time(nanos(object.extract::<NaiveTime>()? - NaiveTime::MIN) as i64))
        } else {
            None
        })
    }

    fn pickle(&mut self, object: &Bound<PyAny>) -> PyResult<()> {
        let pickled = python::DUMPS.get(object.py())?.call1((object,))?;
        Cell::Pickle(BStr::new(pickled.cast::<PyBytes>()?.as_bytes())).write(self.out);
        Ok(())
    }

    #[cold]
    fn unusual(&mut self, object: &Bound<PyAny>, depth: u32) -> PyResult<()> {
        self.is_exact = false;
        if object.is_instance(python::DECIMAL.get(object.py())?)?
            && object.call_method0("is_finite")?.is_truthy()?
        {
            let digits = object.call_method1("__format__", ("f",))?;
            Cell::Decimal(digits.cast::<PyString>()?.to_str()?).write(self.out);
            return Ok(());
        }
        match python::SIMPLIFY
            .get(object.py())?
            .call1((object, self.exactness == Exactness::Key))?
        {
            simpler if !simpler.is(object) => self.value(&simpler, depth + 1),
            _ => {
                Err(PyTypeError::new_err(format!("it holds a value of type {}", type_name(object))))
            }
        }
    }
}
