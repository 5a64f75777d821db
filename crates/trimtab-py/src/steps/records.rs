//! Datasets, and the steps that need no shuffle.

use std::io::Write;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};
use trimtab::{BStr, BString, Dataset, Emitter};

use crate::arrow::Rows;
use crate::python::{Failure, Function, attached, or_abort};
use crate::values::{Exactness, pack, text, type_name, unpack};

/// A record in a worker's interpreter.
pub struct Object(pub Py<PyAny>);

impl Clone for Object {
    fn clone(&self) -> Object {
        Python::attach(|py| Object(self.0.clone_ref(py)))
    }
}

/// Python's `==`, for contract checks.
impl PartialEq for Object {
    fn eq(&self, other: &Object) -> bool {
        or_abort(Python::attach(|py| Ok(self.0.bind(py).eq(&other.0)?)))
    }
}

/// A dataset, in whichever form its last step left it.
pub enum Records {
    Rows(Rows),
    Packed(Dataset<BString>),
    Objects(Dataset<Object>),
}

/// Writes records where [`Records::of_items`] reads them: a line each, so that they can be stolen.
#[pyfunction]
pub fn save_items(items: &Bound<PyAny>, path: PathBuf) -> PyResult<()> {
    let (mut file, mut packed) =
        (std::io::BufWriter::new(std::fs::File::create_new(path)?), Vec::new());
    for item in items.try_iter()? {
        packed.clear();
        pack(&item?, Exactness::Exact, &mut packed)?;
        writeln!(file, "{}", STANDARD.encode(&packed))?;
    }
    Ok(file.flush()?)
}

/// Emits all that a function has yielded or returned.
#[inline]
pub fn emit_all(records: &Bound<PyAny>, out: &mut Emitter<Object>) -> Result<(), Failure> {
    for record in records.try_iter()? {
        out.emit(Object(record?.unbind()));
        if out.has_failed() {
            break;
        }
    }
    Ok(())
}

fn convert<T: ?Sized + 'static, U>(
    records: Dataset<T>,
    convert: impl Fn(Python, &T) -> PyResult<U> + Send + Sync + 'static,
) -> Dataset<U> {
    records.map(move |record| or_abort(Python::attach(|py| Ok(convert(py, record)?))))
}

impl Records {
    pub fn of_lines(lines: Dataset<BStr>) -> Records {
        Records::Objects(convert(lines, |py, line| {
            Ok(Object(text(py, line, "surrogateescape")?.unbind()))
        }))
    }

    /// Each is a file's name, a tab and the line.
    pub fn of_named_lines(lines: Dataset<BStr>) -> Records {
        Records::Objects(convert(lines, |py, named| {
            let parts = named.splitn(2, |&byte| byte == b'\t');
            let parts = parts.map(|part| text(py, part, "surrogateescape"));
            Ok(Object(PyTuple::new(py, parts.collect::<PyResult<Vec<_>>>()?)?.into_any().unbind()))
        }))
    }

    pub fn of_items(lines: Dataset<BStr>) -> Records {
        Records::Packed(lines.flat_map(|line, out| {
            out.emit(STANDARD.decode(line)?.into());
            Ok(())
        }))
    }

    pub fn objects(self) -> Dataset<Object> {
        match self {
            Records::Objects(objects) => objects,
            Records::Rows(rows) => rows.objects(),
            other => convert(other.packed(), |py, packed| Ok(Object(unpack(py, packed)?.unbind()))),
        }
    }

    pub fn packed(self) -> Dataset<BString> {
        match self {
            Records::Rows(rows) => rows.packed(),
            Records::Packed(packed) => packed,
            Records::Objects(objects) => convert(objects, |py, Object(object)| {
                let mut packed = Vec::with_capacity(64);
                pack(object.bind(py), Exactness::Exact, &mut packed).map(|_| packed.into())
            }),
        }
    }

    pub fn lines(self) -> Dataset<Vec<u8>> {
        convert(self.objects(), |py, Object(line)| {
            let line = line.bind(py);
            let bytes = match line.cast::<PyString>().map(|text| text.to_str()) {
                Ok(Ok(text)) => return Ok(text.into()),
                Ok(Err(_)) => &line.call_method1("encode", ("utf-8", "surrogateescape"))?,
                Err(_) => line,
            };
            let refuse = |_| {
                PyTypeError::new_err(format!(
                    "write_lines takes str or bytes, not {}",
                    type_name(line)
                ))
            };
            Ok(bytes.cast::<PyBytes>().map_err(refuse)?.as_bytes().into())
        })
    }

    pub fn map(self, map: Function) -> Records {
        Records::Objects(convert(self.objects(), move |py, Object(record)| {
            Ok(Object(map.get(py)?.call1((record,))?.unbind()))
        }))
    }

    pub fn filter(self, keep: Function) -> Records {
        Records::Objects(self.objects().filter(move |Object(record)| {
            or_abort(Python::attach(|py| Ok(keep.get(py)?.call1((record,))?.is_truthy()?)))
        }))
    }

    pub fn flat_map(self, map: Function) -> Records {
        Records::Objects(self.objects().flat_map(move |Object(record), out| {
            attached(|py| {
                let records = map.get(py)?.call1((record,))?;
                // Iterating over one of these gives its characters or keys, which nobody means.
                if records.is_instance_of::<PyString>() || records.is_instance_of::<PyBytes>() || records.is_instance_of::<PyDict>() {
                    let found = type_name(&records);
                    return Err(Failure::of_record(format!(
                        "flat_map's function returned a {found}; yield records, return a list of them, or use map"
                    )));
                }
                if records.is_none() { Ok(()) } else { emit_all(&records, out) }
            })
        }))
    }
}
