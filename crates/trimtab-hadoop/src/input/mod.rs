//! Hadoop's input formats: which files are read, how they are split, and what a record is.

mod listing;
mod reader;
mod splitting;

use std::num::NonZeroU64;

use trimtab::Result;

use crate::arguments::Arguments;
use crate::classes::choose;
pub(crate) use listing::{alternatives, at_commas};
pub(crate) use reader::{Block, Limits};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Text,
    /// The key ends at this byte.
    KeyValue(u8),
    /// With this many lines for each task.
    NLine(u64),
    Combine,
}

pub(crate) struct Reading {
    pub format: Format,
    /// What ends a record, in place of LF, CRLF and CR.
    delimiter: Option<Vec<u8>>,
    is_recursive: bool,
    skips_subfolders: bool,
    /// How many map tasks the job asks for.
    maps: Option<u64>,
    smallest_split: u64,
    largest_split: Option<u64>,
}

impl Reading {
    pub fn new(arguments: &Arguments) -> Result<Reading> {
        let properties = &arguments.properties;
        let of_files = |name: &str| format!("mapreduce.input.fileinputformat.{name}");
        let positive = |name: &str| {
            let number = properties.number::<i64>(name)?;
            Result::Ok(number.filter(|&number| number > 0).map(|number| number as u64))
        };
        let lines = properties.number("mapreduce.input.lineinputformat.linespermap")?;
        let separator = "mapreduce.input.keyvaluelinerecordreader.key.value.separator";
        let known = [
            ("TextInputFormat", Format::Text),
            ("KeyValueTextInputFormat", Format::KeyValue(properties.separator(separator)[0])),
            ("NLineInputFormat", Format::NLine(lines.map_or(1, NonZeroU64::get))),
            ("CombineTextInputFormat", Format::Combine),
        ];
        let class = arguments.input_format.as_deref().unwrap_or(known[0].0);
        let is_set = |name| Result::Ok(properties.flag(&of_files(name))? == Some(true));
        Ok(Reading {
            format: choose("-inputformat", class, &known)?,
            delimiter: properties.get("textinputformat.record.delimiter").map(Vec::from),
            is_recursive: is_set("input.dir.recursive")?,
            skips_subfolders: is_set("input.dir.nonrecursive.ignore.subdirs")?,
            maps: positive("mapreduce.job.maps")?,
            smallest_split: positive(&of_files("split.minsize"))?.unwrap_or(1),
            largest_split: positive(&of_files("split.maxsize"))?,
        })
    }

    /// Whether a record's key is its place in its file.
    pub fn has_offsets(&self) -> bool {
        !matches!(self.format, Format::KeyValue(_))
    }
}
