//! What a Python reducer gets.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple};
use trimtab::{BStr, Pass, Replay};

use crate::arrow::Known;
use crate::arrow::build::{Holding, Layout};
use crate::arrow::stream::Batches;
use crate::python::Failure;
use crate::values::key::{self, PyKey};
use crate::values::{Held, Packed, each_value, unpack, unpack_list};

/// A group up to this size is copied out of the shuffle. A larger one is read anew for each pass.
pub const MOST_KEPT: (usize, usize) = (32 << 10, 1 << 20);

/// The values of one key. Iterate over them as often as you like; they need not fit in memory.
#[pyclass(frozen, generic, sequence, module = "trimtab")]
pub struct Values {
    /// Packed, one after the other: all of them, or if there is a replay, the first.
    kept: Vec<u8>,
    count: usize,
    list: PyOnceLock<Py<PyList>>,
    replay: Option<Box<Mutex<Replay<Held>>>>,
    columns: Known,
}

/// Some values of a key, and how the first spelled that key.
pub struct Piece {
    pub spelling: Option<Vec<u8>>,
    pub values: Values,
    pub is_full: bool,
}

impl Piece {
    /// Takes up to `most` values. `None` if there are none left.
    #[inline]
    pub fn take(from: &mut trimtab::Values<Held>, most: usize, columns: &Known) -> Option<Piece> {
        let (spelling, first) = Packed(from.next_as::<&BStr>()?).spelling_and_value();
        let (spelling, mut kept, mut count) = (spelling.map(Vec::from), Vec::with_capacity(256), 1);
        kept.extend_from_slice(first);
        let is_full = loop {
            if count >= most || kept.len() >= MOST_KEPT.1 {
                break true;
            }
            let Some(packed) = from.next_as::<&BStr>() else { break false };
            trimtab_shuffle::bytes::append(&mut kept, Packed(packed).spelling_and_value().1);
            count += 1;
        };
        let values =
            Values { kept, count, list: PyOnceLock::new(), replay: None, columns: columns.clone() };
        Some(Piece { spelling, values, is_full })
    }

    /// Takes all of a key's values, however many.
    pub fn whole(
        from: &mut trimtab::Values<Held>,
        columns: &Known,
    ) -> Result<Option<Piece>, Failure> {
        let Some(mut piece) = Piece::take(from, MOST_KEPT.0, columns) else { return Ok(None) };
        if piece.is_full {
            piece.values.replay = Some(Mutex::new(from.replay()?).into());
        }
        Ok(Some(piece))
    }
}

/// The key as its first value spelled it.
#[inline]
pub fn key_object<'py>(
    py: Python<'py>,
    key: &PyKey,
    spelling: Option<&[u8]>,
) -> PyResult<Bound<'py, PyAny>> {
    crate::values::with_buffers(|[packed, ..]| {
        key::append_spelled(key, spelling, packed);
        unpack(py, packed)
    })
}

impl Values {
    fn list<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyList>> {
        let load = || match self.replay {
            Some(_) => Ok(py.get_type::<PyList>().call1((self.__iter__(py)?,))?.cast_into()?),
            None => unpack_list(py, &self.kept),
        };
        Ok(self.list.get_or_try_init(py, || load().map(Bound::unbind))?.bind(py))
    }

    fn with_replay<T>(&self, read: impl FnOnce(&Replay<Held>) -> T) -> Option<T> {
        self.replay
            .as_ref()
            .map(|replay| read(&replay.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[pymethods]
impl Values {
    fn __len__(&self) -> usize {
        self.with_replay(|replay| replay.count() as usize).unwrap_or(self.count)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>, Failure> {
        if let Some(pass) = self.with_replay(Replay::pass) {
            // One call into Rust for each chunk, and none for each value.
            let chunks = Bound::new(py, Chunks(Mutex::new(pass?)))?;
            return Ok(crate::python::CHAIN.get(py)?.call_method1("from_iterable", (chunks,))?);
        }
        Ok(self.list(py)?.try_iter()?.into_any())
    }

    /// The first use loads them all.
    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.list(index.py())?.as_any().get_item(index)
    }

    fn __repr__(&self) -> String {
        format!("<{} values>", self.__len__())
    }

    /// Emitted as a record, they travel as a list.
    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let list = slf.py().get_type::<PyList>();
        (&list, (list.call1((slf,))?,)).into_pyobject(slf.py())
    }

    /// About how many bytes they take as a frame.
    #[getter]
    fn nbytes(&self) -> usize {
        (self.kept.len() / self.count + 8) * self.__len__()
    }

    /// As Arrow rows. `names` are for values that are tuples or scalars.
    fn _rows(&self, names: Option<Vec<String>>, is_one_cell: bool) -> Result<Batches, Failure> {
        let mut all = Vec::new();
        if let Some(pass) = self.with_replay(Replay::pass) {
            let mut pass = pass?;
            while let Some(packed) = pass.next_as::<&BStr>()? {
                all.extend_from_slice(Packed(packed).spelling_and_value().1);
            }
        }
        let fields =
            self.columns.schema().map(|schema| schema.fields().clone()).unwrap_or_default();
        let stored = fields.iter().map(|field| field.name().clone());
        let names = names.map(|names| if fields.is_empty() { names } else { stored.collect() });
        let layout =
            Layout { names, fields, are_declared: false, holding: Holding::Types, is_one_cell };
        Batches::of_records(
            each_value(if self.replay.is_some() { &all } else { &self.kept }),
            &layout,
        )
    }
}

#[pyclass(frozen)]
struct Chunks(Mutex<Pass<Held>>);

#[pymethods]
impl Chunks {
    fn __iter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyList>>, Failure> {
        let (mut pass, mut chunk) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
        while chunk.len() < 16 << 10
            && let Some(packed) = pass.next_as::<&BStr>()?
        {
            trimtab_shuffle::bytes::append(&mut chunk, Packed(packed).spelling_and_value().1);
        }
        Ok((!chunk.is_empty()).then(|| unpack_list(py, &chunk)).transpose()?)
    }
}
