//! The entrance to a shuffle.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use serde::Deserialize;
use trimtab::{BStr, BString, Grouped, Pairs, UserResult};

use super::{Object, Records, Selector};
use crate::arrow::{ColumnName, Known};
use crate::python::{Failure, Function, Functions, attached};
use crate::values::key::{self, KeyBytes, PyKey, Use};
use crate::values::{Cell, Exactness, Held, Packed, pack, type_name, with_buffers};

/// How records become keys and values.
#[derive(Clone, Deserialize)]
pub struct Grouping {
    source: Source,
    /// Of the record, or of a pair's value.
    order_by: Option<Selector>,
    reverse: bool,
    sorted: bool,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    Parts {
        key: Selector,
        value: Selector,
    },
    /// What a function makes of each record, or else the record itself.
    Pairs {
        function: Option<usize>,
    },
}

/// Values grouped by key.
pub struct Groups {
    pub grouped: Grouped<PyKey, Held>,
    /// What the values are, if they come straight from a file.
    pub columns: Known,
    /// The same for the keys.
    pub key: Known,
}

/// How a shuffle takes its pairs.
#[derive(Clone, Copy)]
struct Entrance {
    key: Use,
    order: Use,
    is_combined: bool,
}

type Out<'a, 'b> = &'a mut Pairs<'b, PyKey, Held>;

impl Entrance {
    #[inline(always)]
    fn emit(self, key: &[u8], order: &[u8], value: &[u8], pairs: Out) {
        match self.is_combined {
            true => pairs.emit(KeyBytes(key), Held::of_packed(value)),
            false => pairs.emit_as(KeyBytes(key), order, &BStr::new(value)),
        }
    }

    #[inline(always)]
    fn emit_objects(
        self,
        [key, value]: [&Bound<PyAny>; 2],
        order: Option<Bound<PyAny>>,
        [encoded_key, encoded_order, packed, spare]: &mut [Vec<u8>; 4],
        pairs: Out,
    ) -> Result<(), Failure> {
        packed.clear();
        if !key::encode_object(key, self.key, spare, encoded_key)? && self.key == Use::Key {
            Cell::Spelled.write(packed);
            pack(key, Exactness::Exact, packed)?;
        } else if self.is_combined
            && value.is_exact_instance_of::<pyo3::types::PyInt>()
            && let Ok(small) = value.extract()
        {
            pairs.emit(KeyBytes(encoded_key), Held::Int(small));
            return Ok(());
        }
        if let Some(order) = order {
            key::encode_object(&order, self.order, spare, encoded_order)?;
        }
        pack(value, Exactness::Exact, packed)?;
        self.emit(encoded_key, encoded_order, packed, pairs);
        Ok(())
    }
}

#[inline(always)]
fn as_pair<'py>(pair: &Bound<'py, PyAny>) -> Result<[Bound<'py, PyAny>; 2], Failure> {
    if let Ok(tuple) = pair.cast::<PyTuple>()
        && tuple.len() == 2
    {
        return Ok([tuple.get_item(0)?, tuple.get_item(1)?]);
    }
    pair.cast::<PyList>().ok().and_then(|list| list.extract().ok()).ok_or_else(|| {
        let shown = pair.repr().map_or_else(|_| type_name(pair), |shown| shown.to_string());
        Failure::of_record(format!("group_pairs needs (key, value) pairs, but got {shown:.80}"))
    })
}

impl Grouping {
    /// The only columns that it reads, if it names them all.
    pub fn columns(&self) -> Option<Vec<ColumnName>> {
        let Source::Parts { key, value } = &self.source else { return None };
        let lists = [key, value].into_iter().chain(&self.order_by).map(Selector::columns);
        lists.collect::<Option<Vec<_>>>().map(|lists| lists.concat())
    }

    /// The same keys with the value 1, if it names the parts of its records.
    pub fn for_counting(&self) -> Option<Grouping> {
        let Source::Parts { key, .. } = &self.source else { return None };
        let source = Source::Parts { key: key.clone(), value: Selector::One };
        Some(Grouping { source, order_by: None, ..*self })
    }

    pub fn apply(
        &self,
        input: (Records, Known),
        is_combined: bool,
        functions: &Arc<Functions>,
    ) -> UserResult<Groups> {
        self.with_keys(input, Use::Key, is_combined, functions)
    }

    fn with_keys(
        &self,
        (records, known): (Records, Known),
        key: Use,
        is_combined: bool,
        functions: &Arc<Functions>,
    ) -> UserResult<Groups> {
        let order = Use::Order { is_reversed: self.reverse };
        let entrance = Entrance { key, order, is_combined: is_combined && self.order_by.is_none() };
        let is_native = |selector: &Selector| !matches!(selector, Selector::Function(_));
        let key_columns = match &self.source {
            Source::Parts { key: Selector::Whole, .. } | Source::Pairs { .. } => Known::Nothing,
            Source::Parts { key, .. } => known.of_part(key),
        };
        let (columns, grouped) = match (records, &self.source) {
            (Records::Rows(rows), Source::Parts { key, value })
                if !rows.is_whole_objects
                    && [key, value].into_iter().chain(&self.order_by).all(is_native) =>
            {
                (rows.known_of_part(value)?, self.of_rows(rows, [key, value], entrance)?)
            }
            (records, Source::Parts { value, .. }) => (
                known.of_part(&known.by_name(value)?),
                self.of_objects(records, &known, entrance, functions)?,
            ),
            (records, _) => {
                (Known::Nothing, self.of_objects(records, &Known::Nothing, entrance, functions)?)
            }
        };
        let grouped = if self.order_by.is_some() { grouped.with_emitted_order() } else { grouped };
        Ok(Groups {
            grouped: if self.sorted { grouped.sorted() } else { grouped },
            columns,
            key: key_columns,
        })
    }

    /// Without Python.
    fn of_rows(
        &self,
        rows: crate::arrow::Rows,
        [key, value]: [&Selector; 2],
        entrance: Entrance,
    ) -> UserResult<Grouped<PyKey, Held>> {
        let (key, value) = (rows.pick(key)?, rows.pick(value)?);
        let order = self.order_by.as_ref().map(|order| rows.pick(order)).transpose()?;
        Ok(rows.batches.group_pairs(move |batch, pairs| {
            let (key, value) = (key.of(batch)?, value.of(batch)?);
            let order = order.as_ref().map(|order| order.of(batch)).transpose()?;
            with_buffers(|[encoded_key, encoded_order, packed, spare]| {
                crate::arrow::for_each_row(batch, |row| {
                    packed.clear();
                    let encoded = if let (Some(text), Use::Key) = (key.text(row), entrance.key) {
                        text
                    } else {
                        spare.clear();
                        key.write(row, spare)?;
                        if !key::encode(spare, entrance.key, encoded_key)?
                            && entrance.key == Use::Key
                        {
                            Cell::Spelled.write(packed);
                            packed.extend_from_slice(spare);
                        }
                        &encoded_key[..]
                    };
                    if let Some(order) = &order {
                        spare.clear();
                        order.write(row, spare)?;
                        key::encode(spare, entrance.order, encoded_order)?;
                    }
                    value.write(row, packed)?;
                    entrance.emit(encoded, encoded_order, packed, pairs);
                    Ok(!pairs.has_failed())
                })
            })
        }))
    }

    fn of_objects(
        &self,
        records: Records,
        known: &Known,
        entrance: Entrance,
        functions: &Arc<Functions>,
    ) -> UserResult<Grouped<PyKey, Held>> {
        let order_by =
            self.order_by.as_ref().map(|order| order.bind(known, functions)).transpose()?;
        let (parts, function) = match &self.source {
            Source::Parts { key, value } => {
                (Some([key.bind(known, functions)?, value.bind(known, functions)?]), None)
            }
            Source::Pairs { function } => (None, function.map(|number| functions.number(number))),
        };
        Ok(records.objects().group_pairs(move |Object(record), pairs| {
            attached(|py| {
                with_buffers(|buffers| {
                    let order_of =
                        |of: &_| order_by.as_ref().map(|order| order.get(of)).transpose();
                    let record = record.bind(py);
                    if let Some([key, value]) = &parts {
                        let pair = [&key.get(record)?, &value.get(record)?];
                        return entrance.emit_objects(pair, order_of(record)?, buffers, pairs);
                    }
                    let made = match &function {
                        Some(function) => pairs_of(function, record)?,
                        None => PyTuple::new(py, [record])?.into_any(),
                    };
                    for pair in made.try_iter()? {
                        let [key, value] = as_pair(&pair?)?;
                        entrance.emit_objects([&key, &value], order_of(&value)?, buffers, pairs)?;
                        if pairs.has_failed() {
                            break;
                        }
                    }
                    Ok(())
                })
            })
        }))
    }
}

/// A function that returns a tuple has returned one pair, and one that returns `None`, none.
#[inline]
fn pairs_of<'py>(function: &Function, record: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = record.py();
    Ok(match function.get(py)?.call1((record,))? {
        pair if pair.is_instance_of::<PyTuple>() => PyTuple::new(py, [pair])?.into_any(),
        nothing if nothing.is_none() => PyTuple::empty(py).into_any(),
        pairs => pairs,
    })
}

impl Records {
    pub fn sort(
        self,
        known: Known,
        key: &Selector,
        reverse: bool,
        functions: &Arc<Functions>,
    ) -> UserResult<Records> {
        let records = match self {
            Records::Rows(rows) if !rows.is_whole_objects && key.columns().is_some() => {
                return Ok(Records::Rows(rows.sort(key, reverse)?));
            }
            other => other,
        };
        let source = Source::Parts { key: key.clone(), value: Selector::Whole };
        let grouping = Grouping { source, order_by: None, reverse: false, sorted: true };
        let Groups { grouped, .. } = grouping.with_keys(
            (records, known),
            Use::Order { is_reversed: reverse },
            false,
            functions,
        )?;
        let sorted = grouped.reduce_concat(|_, records, out| {
            while let Some(record) = records.next_as::<&BStr>() {
                out.emit(BString::from(Packed(record).spelling_and_value().1));
            }
            Ok(())
        });

        Ok(Records::Packed(sorted))
    }
}
