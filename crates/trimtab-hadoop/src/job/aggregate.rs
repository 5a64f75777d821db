//! `-reducer aggregate`: a key is `Function:id`, and the result `id` and what the function gives.

use std::collections::HashMap;
use std::str::FromStr;

use bstr::ByteSlice;
use trimtab::{Error, Result};

use super::output::Part;
use crate::keys::show;
use crate::records::Pair;

enum Function {
    Long(i64, fn(i64, i64) -> i64),
    DoubleSum(f64),
    /// Java compares strings by their UTF-16 units.
    String(Option<Vec<u16>>, fn(Vec<u16>, Vec<u16>) -> Vec<u16>),
    Unique(HashMap<Vec<u8>, i64>),
    Histogram(HashMap<Vec<u8>, i64>),
}

fn number<T: FromStr>(text: &[u8]) -> Result<T> {
    let parsed = text.to_str().ok().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| not_a_number(text))
}

fn not_a_number(text: &[u8]) -> Error {
    Error::Record(format!("the value {} is not a number that its function takes", show(text)))
}

/// Java allows spaces and a type's letter, and only its own spelling of what is not finite.
fn double(text: &[u8]) -> Result<f64> {
    let trimmed = text.trim_ascii();
    match trimmed {
        [.., b'0'..=b'9' | b'.'] => number(trimmed),
        [digits @ .., b'0'..=b'9' | b'.', b'd' | b'D' | b'f' | b'F'] => {
            number(&trimmed[..=digits.len()])
        }
        _ if trimmed.ends_with(b"NaN") || trimmed.ends_with(b"Infinity") => number(trimmed),
        _ => Err(not_a_number(text)),
    }
}

/// As Java prints it.
fn double_text(value: f64) -> String {
    if value.is_infinite() {
        return if value > 0.0 { "Infinity" } else { "-Infinity" }.into();
    } else if value.is_nan() || value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        return with_even_tie(value, format!("{value:?}"));
    }
    let text = with_even_tie(value, format!("{value:E}"));
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

/// Where two shortest spellings are equally near, Rust takes the greater and Java the even one.
fn with_even_tie(value: f64, shortest: String) -> String {
    let decimals = shortest.split(['.', 'E']).nth(1).filter(|_| shortest.contains('.'));
    let decimals = decimals.map_or(0, str::len);
    let even = match shortest.contains('E') {
        true => format!("{value:.decimals$E}"),
        false => format!("{value:.decimals$}"),
    };
    if even.parse() == Ok(value) { even } else { shortest }
}

impl Function {
    fn named(name: &[u8]) -> Option<Function> {
        Some(match &name.to_ascii_lowercase()[..] {
            b"longvaluesum" => Function::Long(0, i64::wrapping_add),
            b"longvaluemin" => Function::Long(i64::MAX, i64::min),
            b"longvaluemax" => Function::Long(i64::MIN, i64::max),
            b"doublevaluesum" => Function::DoubleSum(0.0),
            b"stringvaluemin" => Function::String(None, Ord::min),
            b"stringvaluemax" => Function::String(None, Ord::max),
            b"uniqvaluecount" => Function::Unique(HashMap::new()),
            b"valuehistogram" => Function::Histogram(HashMap::new()),
            _ => return None,
        })
    }

    fn add(&mut self, value: &[u8]) -> Result<()> {
        match self {
            Function::Long(so_far, join) => *so_far = join(*so_far, number(value)?),
            Function::DoubleSum(sum) => *sum += double(value)?,
            Function::String(so_far, choose) => {
                let value = value.to_str_lossy().encode_utf16().collect();
                *so_far = so_far.take().into_iter().chain([value]).reduce(*choose);
            }
            Function::Unique(seen) => drop(seen.insert(value.into(), 1)),
            Function::Histogram(counts) => {
                let (value, count) = value.rsplit_once_str("\t").unwrap_or((value, b"1"));
                let sum = counts.entry(value.into()).or_default();
                *sum = sum.wrapping_add(number(count)?);
            }
        }
        Ok(())
    }

    fn result(self) -> String {
        match self {
            Function::Long(value, _) => value.to_string(),
            Function::DoubleSum(sum) => double_text(sum),
            Function::String(value, _) => String::from_utf16_lossy(&value.unwrap_or_default()),
            Function::Unique(seen) => seen.len().to_string(),
            Function::Histogram(counts) => {
                let mut counts: Vec<i64> = counts.into_values().collect();
                counts.sort_unstable();
                let (distinct, all) = (counts.len(), counts.iter().map(|&count| count as f64));
                let mean = all.clone().sum::<f64>() / distinct as f64;
                let squares: f64 = all.map(|count| (count - mean) * (count - mean)).sum();
                let [mean, deviation] = [mean, (squares / distinct as f64).sqrt()].map(double_text);
                let [least, median, most] = [0, distinct / 2, distinct - 1].map(|at| counts[at]);
                format!("{distinct}\t{least}\t{median}\t{most}\t{mean}\t{deviation}")
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Aggregator {
    key: Vec<u8>,
    /// With the place in the key where its id starts.
    function: Option<(Function, usize)>,
}

impl Aggregator {
    pub fn push(&mut self, (key, value): Pair, part: &mut Part) -> Result<()> {
        let at_key =
            |error: Error| Error::At(format!("the aggregate key {}", show(key)), error.into());
        let (function, _) = match &mut self.function {
            Some(function) if self.key == key => function,
            _ => {
                self.finish(part)?;
                key.clone_into(&mut self.key);
                let named = |(name, _)| Some((Function::named(name)?, name.len() + 1));
                let why = "it must start with LongValueSum:, LongValueMin:, LongValueMax:, \
                           DoubleValueSum:, StringValueMin:, StringValueMax:, UniqValueCount: or \
                           ValueHistogram:";
                let function = key.split_once_str(":").and_then(named);
                self.function.insert(function.ok_or_else(|| at_key(Error::Record(why.into())))?)
            }
        };
        function.add(value).map_err(at_key)
    }

    /// Writes the result for the last key.
    pub fn finish(&mut self, part: &mut Part) -> Result<()> {
        let Some((function, id)) = self.function.take() else { return Ok(()) };
        part.push((&self.key[id..], function.result().as_bytes()))
    }
}
