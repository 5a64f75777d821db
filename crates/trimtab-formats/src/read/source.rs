//! Opens each file of an input for the columns that were settled on.

use std::ops::Range;
use std::path::PathBuf;

use arrow_schema::{FieldRef, SchemaRef};
use trimtab_io::{Input, Split};

use super::csv::{CsvParser, read_header};
use super::folder_members::FolderMembers;
use super::jsonl::JsonParser;
use super::parquet::ParquetSplit;
use super::settle::Settled;
use super::text::TextReader;
use super::window::Window;
use super::{Body, Limits, Reader};
use crate::{Column, Error, Format, ParquetReader, ReadOptions, Result};
use crate::{is_json, partition, schema_from_bytes};

/// Files of rows, and the columns to read from them.
#[derive(Debug)]
pub struct Source {
    inputs: Vec<PathBuf>,
    options: ReadOptions,
    schema: SchemaRef,
    settled: Settled,
}

impl Source {
    /// `settled` is what [`Source::settle`] made of the same inputs and options.
    pub fn new(inputs: Vec<PathBuf>, options: ReadOptions, settled: &[u8]) -> Result<Source> {
        let settled: Settled =
            serde_json::from_slice(settled).map_err(|cause| Error::Options(cause.to_string()))?;
        Ok(Source { inputs, options, schema: schema_from_bytes(&settled.schema)?, settled })
    }

    /// That of every batch. All its fields are nullable.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The format of the files.
    pub fn format(&self) -> Format {
        self.settled.format
    }

    /// Starts on the rows of a split. However a file's bytes are cut, each row is in one split.
    pub fn open(&self, split: &Split, limits: Limits) -> Result<Reader> {
        self.open_file(split.open()?, split.name(), (split.bytes(), split.file_size()), limits)
    }

    pub(crate) fn open_file(
        &self,
        file: Input,
        name: &str,
        range: (Range<u64>, u64),
        limits: Limits,
    ) -> Result<Reader> {
        let is_partition = |field: &FieldRef| self.settled.partitions.contains(field.name());
        let folders = partition::values_of(name, &self.inputs);
        let constant = |field: &FieldRef| {
            let value = folders.iter().rfind(|(column, _)| column == field.name());
            let missing = || {
                Error::at(
                    name,
                    format!("it is in no folder {}=..., as the first file is", field.name()),
                )
            };
            is_partition(field)
                .then(|| value.map(|(_, value)| value.clone()).ok_or_else(missing))
                .transpose()
        };
        let constants = self.schema.fields().iter().map(constant).collect::<Result<_>>()?;
        let stored =
            self.schema.fields().iter().filter(|field| !is_partition(field)).cloned().collect();
        let body = self.open_body(file, name, stored, range, limits)?;
        let sets_aside = self.options.malformed.is_some();
        let whole = self
            .options
            .whole_object
            .as_ref()
            .filter(|_| !folders.is_empty() && self.options.columns.is_some());
        let folder_members = whole.and_then(|whole| {
            let members = self
                .settled
                .partitions
                .iter()
                .filter_map(|name| folders.iter().rfind(|(column, _)| column == name).cloned());
            Some(FolderMembers {
                column: self.schema.index_of(whole).ok()?,
                members: members.collect(),
            })
        });
        let reader = Reader::new(name, self.schema.clone(), constants, body, sets_aside);
        Ok(Reader { folder_members, ..reader })
    }

    fn open_body(
        &self,
        file: Input,
        name: &str,
        fields: Vec<FieldRef>,
        range: (Range<u64>, u64),
        limits: Limits,
    ) -> Result<Body> {
        let (options, format) = (&self.options, self.settled.format);
        let wanted: Vec<&str> = fields.iter().map(|field| &field.name()[..]).collect();
        let pick = |names: &[String]| {
            let is_lost =
                |other: &&String| options.columns.is_none() && !wanted.contains(&&other[..]);
            let find = |wanted: &&str| {
                let is_like_data = options.header.is_none() && wanted.starts_with(char::is_numeric);
                let hint = if is_like_data {
                    "; if the files have no header, give --no-header"
                } else {
                    ""
                };
                Column::from(*wanted).find(names).map_err(|why| Error::at(name, why + hint))
            };
            let picks = wanted.iter().map(find).collect::<Result<Vec<_>>>()?;
            match names.iter().find(is_lost) {
                Some(extra) => Err(Error::at(
                    name,
                    format!(
                        "it has a column {extra:?}, which the first file lacks; list those to read with --columns"
                    ),
                )),
                None => Ok(picks),
            }
        };
        if format == Format::Parquet {
            let file = ParquetReader::of_file(file, name)?;
            let picks = pick(
                &file
                    .schema()
                    .fields()
                    .iter()
                    .map(|field| field.name().clone())
                    .collect::<Vec<_>>(),
            )?;
            let fields = fields
                .iter()
                .map(|field| (field.clone(), self.settled.declared.contains(field.name())));
            return ParquetSplit::new(file, name, &picks, fields.collect(), range, limits.block)
                .map(Body::Parquet);
        }
        file.will_read(range.0.start.saturating_sub(1)..range.0.end);
        let (mut window, (bytes, size)) = (Window::open(file, name, options, limits)?, range);
        if format == Format::Jsonl {
            let is_key = |name: &&str| options.whole_object.as_deref() != Some(name);
            let mut seen = std::collections::HashSet::new();
            let keys = wanted.iter().copied().filter(is_key).filter(|key| seen.insert(*key));
            let keys: Vec<String> = keys.map(String::from).collect();
            let pick = |field: &FieldRef| {
                (keys.iter().position(|key| key == field.name()), is_json(field))
            };
            let picks = fields.iter().map(pick).collect();
            let is_closed = options.columns.is_none() && options.whole_object.is_none();
            let parser = Box::new(JsonParser { keys, picks, is_closed });
            return TextReader::new(window, parser, None, fields, bytes, size).map(Body::Text);
        }
        let format = options.format.or(Format::of_path(name)).unwrap_or(format);
        let Some(header) = read_header(&mut window, format, options, &wanted)? else {
            return Ok(Body::Empty);
        };
        let parser = CsvParser {
            dialect: header.dialect,
            width: header.names.len(),
            picks: pick(&header.names)?,
            is_spaced: header.is_spaced,
            nulls: options.nulls.clone(),
        };
        TextReader::new(window, Box::new(parser), Some(header.dialect), fields, bytes, size)
            .map(Body::Text)
    }
}
