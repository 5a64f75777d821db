//! Rows from files, and parts of them.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Deserialize;
use trimtab::rows::{Format, ReadOptions, RecordBatch, SchemaRef, SortKeys};
use trimtab::{BString, Dataset, Emitter, Job, UserResult};

use super::columns::Column;
use super::{ColumnName, Known};
use crate::python::Failure;
use crate::steps::{Object, Records, Selector};
use crate::values::key::{self, KeyBytes, Use};
use crate::values::{Cell, unpack};

#[derive(Deserialize)]
pub struct RowsSource {
    pub paths: Vec<PathBuf>,
    options: ReadOptions,
}

pub struct Rows {
    pub batches: Dataset<RecordBatch>,
    pub schema: SchemaRef,
    /// What the job calls each column, if only those that it names were read.
    wanted: Option<Vec<ColumnName>>,
    /// The one column is the record.
    pub is_whole_objects: bool,
}

const WHOLE_OBJECT: &str = "trimtab: the whole object";

impl RowsSource {
    /// Whether reading it twice does something twice.
    pub fn sets_rows_aside(&self) -> bool {
        self.options.malformed.is_some()
    }

    /// `wanted` are the only columns that will be picked.
    pub fn read(&self, job: &Job, wanted: Option<Vec<ColumnName>>) -> UserResult<Records> {
        let mut options = self.options.clone();
        let wanted = wanted.filter(|_| options.columns.is_none()).map(|named| {
            let is_first = |(index, name): &(usize, &ColumnName)| !named[..*index].contains(name);
            named
                .iter()
                .enumerate()
                .filter(is_first)
                .map(|(_, name)| name.clone())
                .collect::<Vec<_>>()
        });
        options.columns = options.columns.or(wanted.clone());
        // A record is then its line's whole value, whatever keys that has.
        let format = options.format.or_else(|| Format::of_path(self.paths.first()?));
        let is_whole_objects =
            format == Some(Format::Jsonl) && options.columns.is_none() && options.types.is_empty();
        options.whole_object = is_whole_objects.then(|| WHOLE_OBJECT.into());
        let rows = job.read_rows(&self.paths, options)?;
        let rows = Rows {
            schema: rows.schema().clone(),
            batches: rows.batches(),
            wanted,
            is_whole_objects,
        };
        Ok(Records::Rows(rows))
    }
}

/// Calls `each` on every row, and says in an error which it was.
#[inline(always)]
pub fn for_each_row(
    batch: &RecordBatch,
    mut each: impl FnMut(usize) -> Result<bool, Failure>,
) -> UserResult {
    for row in 0..batch.num_rows() {
        if !each(row).map_err(|failure| failure.in_row(row))? {
            break;
        }
    }
    Ok(())
}

/// Which columns make a value, and how.
pub struct Pick {
    indices: Vec<usize>,
    shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    One,
    Scalar,
    Tuple,
    Dict,
    /// The first column is a dict, to which the others, which name folders, are added.
    Object,
}

/// The same within one batch.
pub struct Picked(Vec<Column>, Shape);

impl Pick {
    pub fn of(&self, batch: &RecordBatch) -> Result<Picked, Failure> {
        let fields = batch.schema_ref().fields();
        let columns =
            self.indices.iter().map(|&index| Column::new(batch.column(index), &fields[index]));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        let first_named = match self.shape {
            Shape::Dict => 0,
            Shape::Object => 1,
            shape => return Ok(Picked(columns, shape)),
        };
        let names = self.indices[first_named..].iter().map(|&index| fields[index].name().clone());
        let named = Column::of_fields(names.zip(columns.drain(first_named..)).collect());
        columns.push(named);
        Ok(Picked(columns, self.shape))
    }
}

impl Picked {
    /// The value, if it is text.
    #[inline(always)]
    pub fn text(&self, row: usize) -> Option<&[u8]> {
        if self.1 == Shape::Scalar { self.0[0].text(row) } else { None }
    }

    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), Failure> {
        match self.1 {
            Shape::Scalar | Shape::Dict => return self.0[0].write(row, out),
            Shape::One => Cell::Int(1).write(out),
            Shape::Object => {
                let start = out.len();
                self.0[0].write(row, out)?;
                if Cell::first(&out[start..]) != Cell::Dict {
                    return Err(Failure::of_record(
                        "a line in a partition's folder is not an object".into(),
                    ));
                }
                // One dict's end and the other's start are a byte each.
                out.pop();
                let seam = out.len();
                self.0[1].write(row, out)?;
                out.remove(seam);
            }
            Shape::Tuple => {
                Cell::Tuple.write(out);
                self.0.iter().try_for_each(|column| column.write(row, out))?;
                Cell::End.write(out);
            }
        }
        Ok(())
    }
}

impl Rows {
    fn whole(&self) -> Pick {
        let mut indices: Vec<_> = (0..self.schema.fields().len()).collect();
        indices.sort_by_key(|&index| self.schema.field(index).name() != WHOLE_OBJECT);
        let shape = match indices.len() {
            _ if !self.is_whole_objects => Shape::Dict,
            1 => Shape::Scalar,
            _ => Shape::Object,
        };
        Pick { indices, shape }
    }

    pub fn known(&self) -> Known {
        if self.is_whole_objects { Known::JsonObjects } else { Known::Columns(self.schema.clone()) }
    }

    pub fn pick(&self, selector: &Selector) -> UserResult<Pick> {
        let names: Vec<_> = self.schema.fields().iter().map(|field| field.name()).collect();
        let index = |name: &ColumnName| match self
            .wanted
            .iter()
            .flatten()
            .position(|other| other == name)
        {
            Some(index) => Ok(index),
            None => name.find(&names).map_err(trimtab::Error::Usage),
        };
        Ok(match selector {
            Selector::One => Pick { indices: Vec::new(), shape: Shape::One },
            Selector::Column(name) => Pick { indices: vec![index(name)?], shape: Shape::Scalar },
            Selector::Columns(names) => Pick {
                indices: names.iter().map(index).collect::<Result<_, _>>()?,
                shape: Shape::Tuple,
            },
            Selector::Whole | Selector::Function(_) => self.whole(),
        })
    }

    pub fn known_of_part(&self, selector: &Selector) -> UserResult<Known> {
        let Pick { indices, shape } = self.pick(selector)?;
        Ok(if shape == Shape::One {
            Known::Nothing
        } else {
            Known::Columns(self.schema.project(&indices)?.into())
        })
    }

    fn each<T>(
        self,
        make: impl Fn(&[u8]) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Dataset<T> {
        let whole = self.whole();
        self.batches.flat_map(move |batch, out: &mut Emitter<T>| {
            let (rows, mut packed) = (whole.of(batch)?, Vec::new());
            for_each_row(batch, |row| {
                packed.clear();
                rows.write(row, &mut packed)?;
                out.emit_for_row(row, make(&packed)?);
                Ok(!out.has_failed())
            })
        })
    }

    /// Without Python.
    pub fn sort(self, key: &Selector, is_reversed: bool) -> UserResult<Rows> {
        let key = self.pick(key)?;
        let keys = move |batch: &RecordBatch, take: SortKeys| {
            let (key, mut packed, mut encoded) = (key.of(batch)?, Vec::new(), Vec::new());
            for_each_row(batch, |row| {
                packed.clear();
                key.write(row, &mut packed)?;
                key::encode(&packed, Use::Order { is_reversed }, &mut encoded)?;
                take(&encoded)?;
                Ok(true)
            })
        };
        let show = |key: &[u8]| format!("{:.200}", format!("{:?}", KeyBytes(key)));
        Ok(Rows { batches: self.batches.sort_rows(self.schema.clone(), keys, show)?, ..self })
    }

    pub fn packed(self) -> Dataset<BString> {
        self.each(|packed| Ok(packed.into()))
    }

    pub fn objects(self) -> Dataset<Object> {
        self.each(|packed| Python::attach(|py| Ok(Object(unpack(py, packed)?.unbind()))))
    }
}
