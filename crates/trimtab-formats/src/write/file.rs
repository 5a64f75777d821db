//! One file of rows, in any format.

use std::path::Path;

use arrow_array::{Array, RecordBatch, StringArray};
use arrow_schema::SchemaRef;
use trimtab_io::PartWriter;

use super::{Resources, Target};
use crate::error::excerpt;
use crate::lines::all_bytes;
use crate::render::{JsonObjects, or_null};
use crate::{Error, Format, ParquetWriter, Quoting, Result, to_json, to_text};

pub(super) enum FileWriter {
    Csv(PartWriter, u8, Quoting),
    /// With the column that holds whole lines, if there is one.
    Jsonl(PartWriter, Option<String>),
    Parquet(Box<ParquetWriter>),
}

impl FileWriter {
    pub fn create(
        path: &Path,
        target: &Target,
        schema: &SchemaRef,
        has_header: bool,
        resources: Resources,
    ) -> Result<FileWriter> {
        let Resources { codec, memory, block, .. } = resources;
        let part = || PartWriter::create(path.into(), codec, block);
        let mut file = match target.format {
            Format::Parquet => FileWriter::Parquet(
                ParquetWriter::create(path, schema.clone(), codec, memory)?.into(),
            ),
            Format::Jsonl => FileWriter::Jsonl(part()?, target.options.whole_object.clone()),
            Format::Csv | Format::Tsv => {
                FileWriter::Csv(part()?, target.delimiter, target.options.quoting)
            }
        };
        if let FileWriter::Csv(part, delimiter, quoting) = &mut file
            && has_header
            && !schema.fields().is_empty()
        {
            let names: Vec<_> = schema
                .fields()
                .iter()
                .map(|field| StringArray::from(vec![&field.name()[..]]))
                .collect();
            write_csv(&names, 1, *delimiter, *quoting, part)
                .map_err(|why| Error::Batch(why.to_string()))?;
        }
        Ok(file)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let fields = batch.schema_ref().fields();
        match self {
            FileWriter::Parquet(writer) => writer.write(batch),
            FileWriter::Csv(part, delimiter, quoting) => {
                let columns =
                    batch.columns().iter().zip(fields).map(|(array, field)| to_text(array, field));
                write_csv(
                    &columns.collect::<Result<Vec<_>>>()?,
                    batch.num_rows(),
                    *delimiter,
                    *quoting,
                    part,
                )
            }
            FileWriter::Jsonl(part, whole) => {
                let whole =
                    whole.as_ref().map(|name| batch.schema_ref().index_of(name)).transpose()?;
                let whole =
                    whole.map(|index| to_json(batch.column(index), &fields[index])).transpose()?;
                let objects = JsonObjects::new(fields, batch.columns())?;
                for row in 0..batch.num_rows() {
                    let out = part.buffer()?;
                    let start = out.len();
                    match &whole {
                        Some(whole) => or_null(whole, row, out),
                        None => objects.write(row, out),
                    }
                    // Only a JSON column can bring one, and only as white space.
                    while let Some(at) = memchr::memchr(b'\n', &out[start..]) {
                        out[start + at] = b' ';
                    }
                    out.push(b'\n');
                }
                Ok(())
            }
        }
    }

    pub fn finish(self, sync: bool) -> Result<()> {
        match self {
            FileWriter::Csv(part, ..) | FileWriter::Jsonl(part, _) => Ok(part.finish(sync)?),
            FileWriter::Parquet(writer) => writer.finish(sync),
        }
    }
}

fn write_csv(
    columns: &[StringArray],
    rows: usize,
    delimiter: u8,
    quoting: Quoting,
    part: &mut PartWriter,
) -> Result<()> {
    let is_special = |bytes: &[u8]| {
        memchr::memchr3(delimiter, b'\n', b'\r', bytes).is_some()
            || (quoting == Quoting::Quotes && bytes.contains(&b'"'))
    };
    fn cell(column: &StringArray, row: usize) -> &[u8] {
        if column.is_null(row) { b"" } else { column.value(row).as_bytes() }
    }
    let may_be_special: Vec<_> =
        columns.iter().map(|column| is_special(all_bytes(column))).collect();
    for row in 0..rows {
        let out = part.buffer()?;
        // Readers pass over a row that looks blank, and over Excel's marks at a file's start.
        let is_mark = |cell: &[u8]| cell.starts_with(b"sep=") || cell.starts_with(b"\xef\xbb\xbf");
        let mut must_quote = quoting == Quoting::Quotes
            && (columns.iter().all(|column| cell(column, row).trim_ascii().is_empty())
                || columns.first().is_some_and(|column| is_mark(cell(column, row))));
        for (column, &may_be_special) in columns.iter().zip(&may_be_special) {
            let cell = cell(column, row);
            if !(std::mem::take(&mut must_quote) || may_be_special && is_special(cell)) {
                out.extend_from_slice(cell);
            } else if quoting == Quoting::None {
                let why = "holds the delimiter or a line break, and so needs quotes";
                return Err(Error::Row(row, format!("the field {} {why}", excerpt(cell))));
            } else {
                out.push(b'"');
                for piece in cell.split_inclusive(|&byte| byte == b'"') {
                    out.extend_from_slice(piece);
                    out.extend(piece.last().filter(|&&byte| byte == b'"'));
                }
                out.push(b'"');
            }
            out.push(delimiter);
        }
        out.truncate(out.len() - columns.len().min(1));
        out.push(b'\n');
    }
    Ok(())
}
