//! Between JSON text and packed values.

use std::io::Write;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Cell, Exactness, items, members, pack};
use crate::python::{self, Failure};

/// Appends what Python's `json.loads` would make of valid JSON.
pub fn read(json: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
    let start = out.len();
    if Reader(out).deserialize(&mut serde_json::Deserializer::from_slice(json)).is_ok() {
        return Ok(());
    }
    out.truncate(start);
    Python::attach(|py| {
        let object = python::JSON_LOADS.get(py)?.call1((PyBytes::new(py, json),))?;
        pack(&object, Exactness::Exact, out).map(drop)
    })?;
    Ok(())
}

/// Fails on what it might get wrong: serde_json makes a float of an integer beyond 64 bits.
struct Reader<'a>(&'a mut Vec<u8>);

impl Reader<'_> {
    fn scalar<E>(self, cell: Cell) -> Result<(), E> {
        cell.write(self.0);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.scalar(Cell::None)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<(), E> {
        self.scalar(Cell::Bool(truth))
    }

    fn visit_i64<E>(self, integer: i64) -> Result<(), E> {
        self.scalar(Cell::Int(integer))
    }

    fn visit_u64<E: serde::de::Error>(self, integer: u64) -> Result<(), E> {
        self.scalar(Cell::Int(integer.try_into().map_err(E::custom)?))
    }

    fn visit_f64<E: serde::de::Error>(self, float: f64) -> Result<(), E> {
        if float.abs() < 9e18 { self.scalar(Cell::Float(float)) } else { Err(E::custom("large")) }
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.scalar(Cell::text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        Cell::List.write(self.0);
        while members.next_element_seed(Reader(self.0))?.is_some() {}
        self.scalar(Cell::End)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        Cell::Dict.write(self.0);
        while items.next_key_seed(Reader(self.0))?.is_some() {
            items.next_value_seed(Reader(self.0))?;
        }
        self.scalar(Cell::End)
    }
}

/// Appends a plain packed value as JSON. Dates and times become ISO 8601 text.
pub fn write(packed: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
    let refuse = |what: &str| Failure::of_record(format!("JSON cannot hold {what}"));
    let close = |out: &mut Vec<u8>, bracket| {
        out.pop_if(|last| *last == b',');
        out.push(bracket);
    };
    match Cell::first(packed) {
        Cell::None => out.extend_from_slice(b"null"),
        Cell::Text(text) => {
            let text =
                str::from_utf8(text).map_err(|_| refuse("text that is not valid Unicode"))?;
            serde_json::to_writer(out, text).expect("a vector takes any text");
        }
        Cell::Float(float) if !float.is_finite() => {
            return Err(refuse(&format!("the float {float}")));
        }
        Cell::Tuple | Cell::List => {
            out.push(b'[');
            for member in members(packed) {
                write(member, out)?;
                out.push(b',');
            }
            close(out, b']');
        }
        Cell::Dict => {
            out.push(b'{');
            for (key, value) in items(packed) {
                match Cell::first(key) {
                    Cell::Text(_) => write(key, out)?,
                    other => {
                        return Err(refuse(&format!("a dict key of type {}", other.type_name())));
                    }
                }
                out.push(b':');
                write(value, out)?;
                out.push(b',');
            }
            close(out, b'}');
        }
        bare @ (Cell::Bool(_)
        | Cell::Int(_)
        | Cell::BigInt(..)
        | Cell::Float(_)
        | Cell::Decimal(_)) => {
            write!(out, "{bare}").expect("a vector takes any number");
        }
        time @ (Cell::Date(_) | Cell::Instant(..) | Cell::Time(_) | Cell::Duration(_)) => {
            write!(out, "\"{time}\"").expect("a time that Python made is in range");
        }
        other => return Err(refuse(&format!("a value of type {}", other.type_name()))),
    }
    Ok(())
}
