//! JSON Lines.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::quick_json;
use super::text::{Gathered, Parser};
use super::window::Window;
use crate::error::excerpt;
use crate::render::json_string;
use crate::types::Likely;
use crate::{Error, Result};

/// The keys of this much of a file's text are its columns.
const SAMPLE_BYTES: u64 = 256 << 10;
/// A key that is asked for by name may first appear this far down.
pub(super) const SEARCH_BYTES: u64 = 32 << 20;

/// Serde borrows a `Cow` only as a field.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Hands an object's members to `take`, if `find` knows their keys.
struct Members<Find, Take> {
    find: Find,
    take: Take,
}

impl<'a, Find: FnMut(&str) -> Option<usize>, Take: FnMut(usize, &'a str)> Visitor<'a>
    for Members<Find, Take>
{
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> std::result::Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            match (self.find)(&key) {
                Some(index) => (self.take)(index, map.next_value::<&RawValue>()?.get()),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// Checks a whole line, and calls `take` with the JSON of each member that `find` numbers.
#[inline]
fn for_each_member<'a>(
    line: &'a str,
    find: impl FnMut(&str) -> Option<usize>,
    take: impl FnMut(usize, &'a str),
) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_str(line);
    parser.deserialize_map(Members { find, take })?;
    parser.end()
}

/// The keys of an object, each with the JSON of its value.
pub(crate) fn members_of(json: &str) -> serde_json::Result<Vec<(String, &str)>> {
    let (mut keys, mut values) = (Vec::new(), Vec::new());
    let find = |key: &str| {
        keys.push(key.to_owned());
        Some(0)
    };
    for_each_member(json, find, |_, json| values.push(json))?;
    Ok(keys.into_iter().zip(values).collect())
}

#[cold]
fn not_json(line: &str, cause: &serde_json::Error) -> String {
    let cause = cause.to_string().replace(" at line 1 column ", " at byte ");
    format!("{} is not JSON Lines, which has one whole object on each line: {cause}", excerpt(line))
}

const NOT_UTF8: &str =
    "the line is not UTF-8; name the file's encoding, such as --encoding windows-1252";

/// The keys seen so far in their order, each with whether it has had a string, a number or another value.
#[derive(Default)]
pub(super) struct Keys {
    pub names: Vec<String>,
    kinds: Vec<[bool; 3]>,
    indices: std::collections::HashMap<String, usize>,
}

impl Keys {
    pub fn has(&self, name: &str) -> bool {
        self.indices.contains_key(name)
    }

    pub fn likely(&self, name: &str) -> Option<Likely> {
        match self.kinds[*self.indices.get(name)?] {
            [_, false, false] => Some(Likely::Strings),
            [false, true, false] => Some(Likely::Numbers),
            _ => None,
        }
    }

    /// Notes the keys at the top of a file, and reads on while one of `wanted` is missing.
    /// Malformed lines are left to whoever reads the rows, unless there are no others.
    pub fn sample(&mut self, window: &mut Window, wanted: &[&str]) -> Result<()> {
        let mut first_fault = None;
        while window.offset < SAMPLE_BYTES
            || (window.offset < SEARCH_BYTES && !wanted.iter().all(|name| self.has(name)))
        {
            let Some(end) = memchr::memchr(b'\n', window.unread()) else {
                if window.grow(&mut |_| {})? { continue } else { break }
            };
            let line = String::from_utf8_lossy(window.unread()[..end].trim_ascii());
            if !line.is_empty()
                && let Err(cause) = self.note(&line)
            {
                first_fault.get_or_insert_with(|| {
                    Error::at(window.place(window.lines), not_json(&line, &cause))
                });
            }
            window.consume(end + 1, 1);
        }
        first_fault.filter(|_| self.names.is_empty()).map_or(Ok(()), Err)
    }

    fn note(&mut self, line: &str) -> serde_json::Result<()> {
        for (key, json) in members_of(line)? {
            let index = *self.indices.entry(key).or_insert_with_key(|key| {
                self.names.push(key.clone());
                self.kinds.push([false; 3]);
                self.names.len() - 1
            });
            match json.as_bytes()[0] {
                b'n' => {}
                b'"' => self.kinds[index][0] = true,
                b'-' | b'0'..=b'9' => self.kinds[index][1] = true,
                _ => self.kinds[index][2] = true,
            }
        }
        Ok(())
    }
}

pub(super) struct JsonParser {
    /// The keys that are read. All differ.
    pub keys: Vec<String>,
    /// For each column, its key, or `None` for the whole line; and whether it stays JSON.
    pub picks: Vec<(Option<usize>, bool)>,
    /// Whether all columns were asked for, so that another key would be lost.
    pub is_closed: bool,
}

impl JsonParser {
    /// `next` is the key after the last one found: they mostly come in the same order.
    #[inline(always)]
    fn find(&self, key: &[u8], next: &mut usize) -> Option<usize> {
        let is_it =
            |known: &String| known.as_bytes().first() == key.first() && known.as_bytes() == key;
        let index = match self.keys.get(*next) {
            Some(expected) if is_it(expected) => *next,
            _ => self.keys.iter().position(is_it)?,
        };
        *next = index + 1;
        Some(index)
    }

    /// Checks a line, and finds the JSON of each key.
    #[inline]
    fn members<'a>(
        &self,
        line: &'a str,
        values: &mut [Option<&'a str>],
    ) -> std::result::Result<(), String> {
        values.fill(None);
        let mut next = 0;
        let quickly = quick_json::for_each_member(
            line,
            #[inline(always)]
            |key, json| match self.find(key, &mut next) {
                Some(index) => values[index].replace(json).is_none().then_some(()),
                None => (!self.is_closed).then_some(()),
            },
        );
        quickly.map_or_else(|| self.unusual_members(line, values), Ok)
    }

    #[inline(never)]
    fn unusual_members<'a>(
        &self,
        line: &'a str,
        values: &mut [Option<&'a str>],
    ) -> std::result::Result<(), String> {
        if self.keys.is_empty() && !self.is_closed {
            return serde_json::from_str::<IgnoredAny>(line)
                .map(drop)
                .map_err(|cause| not_json(line, &cause));
        }
        values.fill(None);
        let (mut next, mut unknown, mut repeated) = (0, None, None);
        let find = |key: &str| {
            let found = self.find(key.as_bytes(), &mut next);
            if found.is_none() && self.is_closed {
                unknown = Some(excerpt(key));
            }
            found
        };
        let take = |index: usize, json| {
            if values[index].replace(json).is_some() {
                repeated = Some(index);
            }
        };
        for_each_member(line, find, take).map_err(|cause| not_json(line, &cause))?;
        match (unknown, repeated) {
            (Some(key), _) => Err(format!(
                "the key {key} is not in the first lines of the input, which give the columns; \
                 list those to read with --columns"
            )),
            (_, Some(index)) => Err(format!("the object has the key {:?} twice", self.keys[index])),
            (None, None) => Ok(()),
        }
    }

    #[inline]
    fn gather(&self, line: &str, values: &[Option<&str>], rows: &mut Gathered) {
        for (&(pick, stays_json), column) in self.picks.iter().zip(&mut rows.columns) {
            match pick.map_or(Some(line), |index| values[index].filter(|&json| json != "null")) {
                None => column.push_null(),
                Some(json) if stays_json || !json.starts_with('"') => column.push(json.as_bytes()),
                Some(json) => {
                    let text = json_string(json).unwrap_or_else(|| {
                        rows.faults.add(
                            rows.starts.len(),
                            format!("{} holds half of a surrogate pair", excerpt(json)),
                        );
                        "".into()
                    });
                    column.push(text.as_bytes());
                }
            }
        }
    }
}

impl Parser for JsonParser {
    fn parse(
        &mut self,
        text: &[u8],
        until: usize,
        _: bool,
        rows: &mut Gathered,
    ) -> std::result::Result<(), String> {
        let last = until.min(text.len()).saturating_sub(1);
        let end = memchr::memchr(b'\n', &text[last..])
            .map(|end| last + end)
            .or_else(|| memchr::memrchr(b'\n', text));
        let text = &text[..end.map_or(0, |end| end + 1)];
        let all = str::from_utf8(text);
        let mut values = vec![None; self.keys.len()];
        for end in memchr::memchr_iter(b'\n', text) {
            let line = match all {
                Ok(all) => Ok(&all[rows.bytes..end]),
                Err(_) => str::from_utf8(&text[rows.bytes..end]),
            };
            match line.map(str::trim_ascii) {
                Ok("") => {
                    rows.skip_blank(end + 1);
                    continue;
                }
                Ok(line) => match self.members(line, &mut values) {
                    Ok(()) => self.gather(line, &values, rows),
                    Err(why) => rows.reject(why),
                },
                Err(_) => rows.reject(NOT_UTF8.into()),
            }
            rows.end_row(end + 1, 1);
        }
        Ok(())
    }
}
