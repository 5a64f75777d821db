//! A job's output, as plain lines or as rows.

use std::path::PathBuf;

use clap::builder::ArgPredicate;
use trimtab::rows::{ColumnType, Format, ReadOptions, Schema, SchemaRef, WriteOptions};
use trimtab::{Error, Plan, Result, Text};

use crate::input::{FormatOrText, Records, format_or_text};
use crate::keys::{List, Typed};

#[derive(clap::Args)]
pub struct Output {
    /// The folder to create; - is standard output. With --sample, none is needed
    #[arg(short, long, value_name = "OUT", required = false, required_unless_present = "sample")]
    #[arg(default_value_if("sample", ArgPredicate::IsPresent, "-"))]
    output: PathBuf,

    /// text, csv, tsv, jsonl or parquet [default: by OUT's extension, or else that of rows that pass
    /// unchanged, or else text]
    #[arg(long, value_name = "FORMAT", value_parser = format_or_text, help_heading = "Output")]
    output_format: Option<FormatOrText>,

    /// Names and types for the tab-separated fields of the result, such as word,total:int
    #[arg(long, value_name = "NAME:TYPE,...", help_heading = "Output")]
    output_columns: Option<List<Typed>>,

    /// Write CSV and TSV without a header
    #[arg(long, help_heading = "Output")]
    no_output_header: bool,

    /// Put the rows in a folder for each value of these columns, such as day=2027-01-31/
    #[arg(long, value_name = "NAMES", help_heading = "Output")]
    partition_by: Option<List<Typed>>,
}

/// What is known of a job's result.
pub struct Made<'a> {
    /// How the input was read, if it was rows. The result's fields are then escaped.
    pub input: Option<&'a ReadOptions>,
    /// Its columns, unless a program made it.
    pub schema: Option<SchemaRef>,
    /// Whether it is the input's own rows.
    pub is_unchanged: bool,
}

impl Output {
    /// Plain lines to standard output.
    pub fn standard() -> Output {
        let (output_columns, no_output_header, partition_by) = Default::default();
        Output {
            output: "-".into(),
            output_format: Some(FormatOrText(None)),
            output_columns,
            no_output_header,
            partition_by,
        }
    }

    /// Whether unchanged rows of JSON Lines would be written back as they are.
    pub fn keeps_json(&self) -> bool {
        let format = self
            .output_format
            .map_or(Format::of_path(&self.output).or(Some(Format::Jsonl)), |given| given.0);
        format == Some(Format::Jsonl)
            && self.output_columns.is_none()
            && self.partition_by.is_none()
    }

    fn format(&self, made: &Made) -> Option<Format> {
        if let Some(given) = self.output_format {
            return given.0;
        }
        // Plain lines are tab-separated already, and get no header that was not asked for.
        let has_names =
            self.output_columns.is_some() || (made.input.is_some() && made.schema.is_some());
        let by_name =
            Format::of_path(&self.output).filter(|&format| format != Format::Tsv || has_names);
        let is_readable =
            |&format: &Format| format != Format::Parquet || self.output.as_os_str() != "-";
        let kept = made
            .input
            .filter(|_| made.is_unchanged)
            .and_then(|input| input.format)
            .filter(is_readable);
        by_name.or(self.partition_by.is_some().then_some(Format::Parquet)).or(kept)
    }

    fn schema(&self, known: Option<SchemaRef>, format: Format) -> Result<SchemaRef> {
        let Some(List(given)) = &self.output_columns else {
            let why = format!(
                "{} needs names for the result's fields, such as --output-columns word,total:int",
                format.name()
            );
            return known.ok_or(Error::Usage(why));
        };
        if let Some(count) = known
            .as_ref()
            .map(|known| known.fields().len())
            .filter(|&count| count > 0 && count != given.len())
        {
            return Err(Error::Usage(format!(
                "--output-columns names {} columns, but the result has {count}",
                given.len()
            )));
        }
        let field = |(index, typed): (usize, &Typed)| match (
            typed.column_type,
            known.as_ref().and_then(|known| known.fields().get(index)),
        ) {
            (None, Some(known)) => known.as_ref().clone().with_name(typed.name()),
            (column_type, _) => column_type.unwrap_or(ColumnType::Text).field(typed.name()),
        };
        Ok(Schema::new(given.iter().enumerate().map(field).collect::<Vec<_>>()).into())
    }

    /// Whether the result's rows would be written with the columns that they have.
    pub fn keeps_rows(&self, made: &Made) -> bool {
        self.format(made).is_some() && self.output_columns.is_none()
    }

    pub fn write(self, text: Text, made: Made) -> Result<Plan> {
        self.write_records(Records::Text(text), made)
    }

    pub fn write_records(self, records: Records, made: Made) -> Result<Plan> {
        let Some(format) = self.format(&made) else {
            if self.partition_by.is_some() || self.output_columns.is_some() {
                return Err(Error::Usage(
                    "plain lines have no columns; give --output-format csv, tsv, jsonl or parquet"
                        .into(),
                ));
            }
            return Ok(records.into_text().write(self.output));
        };
        let alike = made.input.filter(|input| made.is_unchanged && input.format == Some(format));
        let lacks_names = |input: &ReadOptions| {
            input.header == Some(false) && input.names.is_none() && self.output_columns.is_none()
        };
        let options = WriteOptions {
            header: Some(!self.no_output_header && !alike.is_some_and(lacks_names)),
            quoting: alike
                .filter(|_| format == Format::Tsv)
                .map(|input| input.quoting)
                .unwrap_or_default(),
            partition_by: self
                .partition_by
                .iter()
                .flat_map(|list| &list.0)
                .map(|typed| typed.name().into())
                .collect(),
            whole_object: alike.and_then(|input| input.whole_object.clone()),
            ..format.into()
        };
        let rows = match records {
            Records::Rows(rows) if self.keeps_rows(&made) => rows,
            other => {
                let is_escaped = made.input.is_some();
                other.into_text().into_rows(self.schema(made.schema, format)?, is_escaped)
            }
        };
        rows.write_rows(self.output, options)
    }
}
