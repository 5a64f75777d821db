//! Rows into the parts of an output.

mod file;
mod parts;
mod single;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use trimtab_io::{Codec, Part};

use crate::conform::batch_of;
use crate::options::delimiter_byte;
use crate::{
    ColumnType, Error, Format, Limits, ParquetReader, ReadOptions, Result, Source, WriteOptions,
};
use crate::{conform, schema_from_bytes, to_json, to_text, widen};
use file::FileWriter;
use parts::Manifest;
pub use parts::PartsWriter;
pub use single::SingleWriter;

/// What a writer may use, and what the job asks of all its files.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// For whole files of text, or for Parquet's pages.
    pub codec: Option<Codec>,
    /// Whether to wait until files are on the disk.
    pub sync: bool,
    /// For rows that are held back.
    pub memory: usize,
    /// The size of a write.
    pub block: usize,
}

/// An output of rows.
#[derive(Debug)]
pub struct Target {
    options: WriteOptions,
    format: Format,
    delimiter: u8,
    /// Whether the parts are to be joined into one stream.
    is_stream: bool,
}

impl Target {
    /// Checks the options. The output `-` is one stream, with one header.
    pub fn new(output: &Path, options: WriteOptions) -> Result<Target> {
        let unknown = || {
            format!(
                "the format of {} is not known from its name; give csv, tsv, jsonl or parquet",
                output.display()
            )
        };
        let format =
            options.format.or(Format::of_path(output)).ok_or_else(|| Error::Options(unknown()))?;
        let delimiter = delimiter_byte(options.delimiter.unwrap_or(if format == Format::Tsv {
            '\t'
        } else {
            ','
        }))?;
        let is_stream = output == Path::new("-");
        if is_stream && !options.partition_by.is_empty() {
            return Err(Error::Options(
                "partitions are folders, so they cannot go to standard output".into(),
            ));
        }
        if options.whole_object.is_some() && format != Format::Jsonl {
            return Err(Error::Options(format!(
                "whole_object does not apply to {}",
                format.name()
            )));
        }
        let target = Target { options, format, delimiter, is_stream };
        target.given_schema().map_err(|why| Error::Options(why.to_string()))?;
        Ok(target)
    }

    /// That of the files, if the user gave one.
    fn given_schema(&self) -> Result<Option<SchemaRef>> {
        let stored = |schema| {
            parts::stored(&RecordBatch::new_empty(schema), &self.options.partition_by, self.format)
        };
        Ok(self.options.schema.clone().map(stored).transpose()?.map(|batch| batch.schema()))
    }

    /// Creates `folder`, for one task's files.
    pub fn writer(&self, folder: PathBuf, resources: Resources) -> Result<PartsWriter<'_>> {
        if self.format == Format::Parquet {
            crate::parquet_file::compression(resources.codec)?;
        }
        PartsWriter::create(self, folder, resources)
    }

    fn has_header(&self) -> bool {
        self.options.header.unwrap_or(true)
    }

    fn parts_have_headers(&self) -> bool {
        self.has_header() && !self.is_stream
    }

    /// Like [`widen`], but in text, columns agree whatever their types.
    fn widen(&self, first: &Schema, second: &Schema) -> Result<SchemaRef> {
        let as_text = |schema: &Schema| {
            let column_type =
                if self.format == Format::Jsonl { ColumnType::Json } else { ColumnType::Text };
            Schema::new(
                schema
                    .fields()
                    .iter()
                    .map(|field| column_type.field(field.name()))
                    .collect::<Vec<_>>(),
            )
        };
        let mut metadata = second.metadata.clone();
        first.metadata.iter().for_each(|(key, value)| drop(metadata.insert(key, value)));
        let widened = match self.format {
            Format::Parquet => widen(first, second)?,
            _ => widen(&as_text(first), &as_text(second))?,
        };
        Ok(widened.with_metadata(metadata).into())
    }

    /// Like [`conform`], for a schema from [`Target::widen`].
    fn conform(&self, batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let render = match self.format {
            Format::Parquet => return conform(batch, schema),
            Format::Jsonl => to_json,
            Format::Csv | Format::Tsv => to_text,
        };
        let column = |field: &Field| match batch.schema_ref().column_with_name(field.name()) {
            Some((index, given)) => {
                Ok(std::sync::Arc::new(render(batch.column(index), given)?) as ArrayRef)
            }
            None => Ok(arrow_array::new_null_array(field.data_type(), batch.num_rows())),
        };
        batch_of(
            schema,
            schema.fields().iter().map(|field| column(field)).collect::<Result<_>>()?,
            batch.num_rows(),
        )
    }

    /// Turns the folders of finished [`PartsWriter`]s, of which there is at least one, into the
    /// output's parts. Files whose schema is narrower than that of others are written again.
    pub fn arrange(&self, folders: &[PathBuf], resources: Resources) -> Result<Vec<Part>> {
        let (mut files, mut schema) = (Vec::new(), self.given_schema()?);
        for folder in folders {
            let path = Manifest::path(folder);
            let manifest =
                fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice::<Manifest>(&bytes)?));
            let manifest = manifest.map_err(trimtab_io::Error::on("read", &path))?;
            let schemas = manifest
                .schemas
                .iter()
                .map(|bytes| schema_from_bytes(bytes))
                .collect::<Result<Vec<_>>>()?;
            for own in &schemas {
                schema = Some(self.widen(schema.as_ref().unwrap_or(own), own)?);
            }
            let written = manifest.files.into_iter().enumerate();
            files.extend(written.map(|(index, (within, own))| {
                (Manifest::file(folder, index, resources.codec), within, schemas[own].clone())
            }));
        }
        let schema = schema.unwrap_or_else(|| Schema::empty().into());
        let codec = resources.codec.filter(|_| self.format != Format::Parquet);
        let part = |staged, folder: &str| Part {
            folder: folder.into(),
            ..Part::of_format(staged, self.format.name(), codec)
        };
        let mut parts = Vec::new();
        if self.is_stream || (files.is_empty() && self.options.partition_by.is_empty()) {
            // A header or a schema alone, or else all of a stream of Parquet, which has one footer.
            let (path, is_parquet) = (folders[0].join("first"), self.format == Format::Parquet);
            let mut first = FileWriter::create(&path, self, &schema, self.has_header(), resources)?;
            for (path, _, own) in files.extract_if(.., |_| is_parquet) {
                self.copy(&path, &own, &schema, &mut first)?;
            }
            first.finish(resources.sync)?;
            parts.push(part(path, ""));
        }
        for (mut path, within, own) in files {
            if self.format != Format::Jsonl && own.fields() != schema.fields() {
                let wider = path.with_extension("wider");
                let mut file = FileWriter::create(
                    &wider,
                    self,
                    &schema,
                    self.parts_have_headers(),
                    resources,
                )?;
                self.copy(&path, &own, &schema, &mut file)?;
                file.finish(resources.sync)?;
                let _ = fs::remove_file(std::mem::replace(&mut path, wider));
            }
            parts.push(part(path, &within));
        }
        Ok(parts)
    }

    fn copy(
        &self,
        path: &Path,
        own: &SchemaRef,
        schema: &SchemaRef,
        to: &mut FileWriter,
    ) -> Result<()> {
        let mut write = |batch: RecordBatch| to.write(&self.conform(&batch, schema)?);
        if self.format == Format::Parquet {
            return ParquetReader::open(path)?.batches()?.try_for_each(|batch| write(batch?));
        }
        let options = ReadOptions {
            format: Some(self.format),
            delimiter: Some(self.delimiter.into()),
            quoting: self.options.quoting,
            header: Some(self.parts_have_headers()),
            // By position, since the reader would rename a column that has no name.
            names: Some((0..own.fields().len()).map(|index| index.to_string()).collect()),
            ..ReadOptions::default()
        };
        let settled = Source::settle(&[path.into()], &options)?;
        let source = Source::new(Vec::new(), options, &settled)?;
        let file = File::open(path).map_err(trimtab_io::Error::on("read", path))?;
        let limits = Limits { block: 256 << 10, longest_row: 1 << 30 };
        let mut reader =
            source.open_file(file.into(), &path.to_string_lossy(), (0..0, 0), limits)?;
        while let Some(batch) = reader.next_batch(u64::MAX, &mut |_| {})? {
            write(batch_of(own, batch.rows.columns().into(), batch.rows.num_rows())?)?;
        }
        Ok(())
    }
}
