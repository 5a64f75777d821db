//! A job's input, as plain lines or as rows.

use std::path::PathBuf;

use trimtab::rows::{Column, Format, Quoting, ReadOptions, Rows, SchemaRef};
use trimtab::{Columns, Error, Job, Result, Text};

use crate::keys::{Keys, List, Typed};

/// The column that carries each line of JSON Lines through a job that leaves it as it is.
pub const WHOLE_LINE: &str = "trimtab:line";

/// A format of rows, or else plain lines.
#[derive(Clone, Copy)]
pub struct FormatOrText(pub Option<Format>);

pub fn format_or_text(name: &str) -> std::result::Result<FormatOrText, &'static str> {
    let format = (name != "text").then(|| name.parse()).transpose();
    format.map(FormatOrText).map_err(|_| "expected text, csv, tsv, jsonl or parquet")
}

fn delimiter(text: &str) -> std::result::Result<char, &'static str> {
    if matches!(text, "tab" | "\\t") {
        Ok('\t')
    } else {
        text.parse().or(Err("expected one character"))
    }
}

#[derive(Clone, clap::Args)]
pub struct Input {
    /// Files, folders or patterns, plain or compressed with gzip, zstd or bzip2; - is standard input;
    /// hbase://HOST/TABLE is a table
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// text (plain lines), csv, tsv, jsonl or parquet [default: by extension, or else text]
    #[arg(long, value_name = "FORMAT", value_parser = format_or_text, help_heading = "Input")]
    format: Option<FormatOrText>,

    /// Put its file's name and a tab before each plain line
    #[arg(long, help_heading = "Input")]
    with_filename: bool,

    /// Read only these columns, in this order
    #[arg(long, value_name = "COLS", help_heading = "Input")]
    pub columns: Option<List<Typed>>,

    /// Read columns as text, int, float, decimal(12,2), bool, date, timestamp, timestamptz or json,
    /// such as price:float,day:date
    #[arg(long, value_name = "COL:TYPE,...", help_heading = "Input")]
    types: Option<List<Typed>>,

    /// Each file begins with a header [default: CSV does; TSV does if a column is given by name]
    #[arg(long, help_heading = "Input")]
    header: bool,

    /// The files have no header
    #[arg(long, conflicts_with = "header", help_heading = "Input")]
    no_header: bool,

    /// Names for all columns of files that have no header; with --header, in place of its names
    #[arg(long, value_name = "NAMES", help_heading = "Input")]
    names: Option<List<Typed>>,

    /// The character between fields [default: the comma, semicolon, tab or bar in the header]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, help_heading = "Input")]
    delimiter: Option<char>,

    /// A double quote is a character like any other
    #[arg(long, help_heading = "Input")]
    no_quotes: bool,

    /// A field that means null, such as NA; it may be repeated
    #[arg(long = "null", value_name = "TEXT", help_heading = "Input")]
    nulls: Vec<String>,

    /// Pass over this many lines at the top of each file, such as a title
    #[arg(long, value_name = "N", help_heading = "Input")]
    skip_rows: Option<u64>,

    /// Such as windows-1252 [default: UTF-8, or UTF-16 after a byte order mark]
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    encoding: Option<String>,

    /// Set malformed rows aside in this file, instead of failing at the first
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    malformed: Option<PathBuf>,
}

/// Rows stay rows until a step needs their lines.
pub enum Records {
    Text(Text),
    Rows(Rows),
}

impl Records {
    pub fn into_text(self) -> Text {
        match self {
            Records::Text(text) => text,
            Records::Rows(rows) => rows.into_text(),
        }
    }
}

/// The input, and what is known of its lines.
pub struct Lines {
    pub records: Records,
    /// If they were rows: how they were read, and their columns.
    pub rows: Option<(ReadOptions, SchemaRef)>,
}

impl Input {
    /// How to read it as rows that have the `keys`, or `None` if it is plain lines.
    pub fn options(&self, job: &Job, keys: &[&Keys]) -> Result<Option<ReadOptions>> {
        fn members(list: &Option<List<Typed>>) -> impl Iterator<Item = &Typed> {
            list.iter().flat_map(|list| &list.0)
        }
        let mut types = Vec::new();
        for typed in members(&self.types) {
            let untyped = || {
                Error::Usage(format!("--types gives {:?} no type, as in price:float", typed.name()))
            };
            types.push((typed.column()?, typed.column_type.ok_or_else(untyped)?));
        }
        let columns = members(&self.columns).map(Typed::column).collect::<Result<Vec<_>>>()?;
        types.extend(
            columns
                .iter()
                .zip(members(&self.columns))
                .filter_map(|(column, typed)| Some((column.clone(), typed.column_type?))),
        );
        types.extend(
            members(&self.names)
                .filter_map(|typed| Some((typed.name().into(), typed.column_type?))),
        );
        let is_name = |column: &Column| matches!(column, Column::Name(_));
        let required: Vec<_> =
            keys.iter().flat_map(|keys| keys.columns()).filter(is_name).collect();
        let named = required
            .iter()
            .chain(&columns)
            .chain(types.iter().map(|(column, _)| column))
            .find(|column| is_name(column))
            .cloned();
        let mut options = ReadOptions {
            columns: self.columns.is_some().then_some(columns),
            types,
            delimiter: self.delimiter,
            header: self.header.then_some(true),
            names: self
                .names
                .is_some()
                .then(|| members(&self.names).map(|typed| typed.name().into()).collect()),
            nulls: self.nulls.clone(),
            skip_rows: self.skip_rows.unwrap_or(0),
            encoding: self.encoding.clone(),
            malformed: self.malformed.clone(),
            ..ReadOptions::default()
        };
        if self.format.is_none() && self.inputs.iter().any(trimtab::hbase::is_table) {
            return Ok(Some(ReadOptions { required, ..options }));
        }
        let describes_rows = options != ReadOptions::default();
        let found = match self.format {
            Some(given) => given.0,
            None => job.format_of(&self.inputs)?.map(|found| found.format),
        };
        let format = match (found, &named) {
            (None | Some(Format::Tsv), None) if !describes_rows => return Ok(None),
            (Some(format), _) => format,
            (None, _) if self.format.is_some() => {
                return Err(Error::Usage("--format text is plain lines, which have no names and take no other input flags".into()));
            }
            (None, _) if self.delimiter.is_some() => Format::Csv,
            (None, _) if self.names.is_some() || self.header => Format::Tsv,
            (None, _) => {
                let what = named.map_or("its rows".into(), |name| format!("the column {name}"));
                return Err(Error::Usage(format!(
                    "the input's name does not show how to find {what}; give --format csv, tsv, jsonl or parquet"
                )));
            }
        };
        // Without a sign of a header, a TSV file is what it is as plain lines.
        let is_bare = format == Format::Tsv
            && !self.header
            && (named.is_none() || self.names.is_some() || self.no_header);
        options.header = options.header.or((self.no_header || is_bare).then_some(false));
        options.quoting = if self.no_quotes || is_bare { Quoting::None } else { Quoting::Quotes };
        options.required = required;
        options.format = Some(format);
        Ok(Some(options))
    }

    pub fn read_text(&self, job: &Job) -> Text {
        match self.with_filename {
            true => job.read_named_text(&self.inputs),
            false => job.read_text(&self.inputs),
        }
    }

    /// Like [`Input::options`], but plain lines are rows too.
    pub fn row_options(&self, job: &Job, key: &Keys) -> Result<ReadOptions> {
        Ok(self.options(job, &[key])?.unwrap_or_else(|| ReadOptions {
            format: Some(Format::Tsv),
            header: Some(false),
            quoting: Quoting::None,
            ..ReadOptions::default()
        }))
    }

    /// The two inputs of a join. What `--columns` or `--types` names is for the side that has it.
    pub fn sides(self, job: &Job, keys: [&Keys; 2]) -> Result<[Input; 2]> {
        let [left, right] = &self.inputs[..] else {
            let why = "a join takes two inputs; give a folder or a quoted pattern for many files";
            return Err(Error::Usage(why.into()));
        };
        let mut sides =
            [left, right].map(|one| Input { inputs: vec![one.clone()], ..self.clone() });
        if self.columns.is_none() && self.types.is_none() {
            return Ok(sides);
        }
        let schema = |side: usize| -> Result<SchemaRef> {
            let all = Input { columns: None, types: None, ..sides[side].clone() };
            Ok(all.read_rows(job, all.row_options(job, keys[side])?)?.schema().clone())
        };
        let (left, right) = (schema(0)?, schema(1)?);
        for (side, [own, other]) in sides.iter_mut().zip([[&left, &right], [&right, &left]]) {
            for List(list) in side.columns.iter_mut().chain(&mut side.types) {
                list.retain(|one| {
                    own.index_of(one.name()).is_ok() || other.index_of(one.name()).is_err()
                });
            }
        }
        Ok(sides)
    }

    pub fn read_rows(&self, job: &Job, mut options: ReadOptions) -> Result<Rows> {
        if self.with_filename {
            let why = "--with-filename is for plain lines in run, count and sort; --format text reads any file so";
            return Err(Error::Usage(why.into()));
        }
        // The library checks that all names agree on a format that was taken from one of them.
        if self.format.is_none() && job.format_of(&self.inputs)?.is_some_and(|it| it.is_by_name) {
            options.format = None;
        }
        job.read_rows(&self.inputs, options)
    }

    /// `stays_json` says that rows of JSON Lines would be written back as such, unchanged.
    pub fn lines(&self, job: &Job, keys: &[&Keys], stays_json: bool) -> Result<Lines> {
        let Some(mut options) = self.options(job, keys)? else {
            return Ok(Lines { records: Records::Text(self.read_text(job)), rows: None });
        };
        if stays_json
            && options.format == Some(Format::Jsonl)
            && options.columns.is_none()
            && options.types.is_empty()
        {
            let mut columns = Vec::new();
            for column in keys.iter().flat_map(|keys| keys.columns()) {
                columns.extend((!columns.contains(&column)).then_some(column));
            }
            (options.columns, options.whole_object) = (Some(columns), Some(WHOLE_LINE.into()));
        }
        let rows = self.read_rows(job, options.clone())?;
        let schema = rows.schema().clone();
        Ok(Lines { records: Records::Rows(rows), rows: Some((options, schema)) })
    }
}

impl Lines {
    /// Where in the lines the keys are.
    pub fn find(&self, keys: &Keys) -> Result<Columns> {
        // An input with no columns has no rows either.
        let Some((options, schema)) =
            self.rows.as_ref().filter(|(_, schema)| !schema.fields().is_empty())
        else {
            return keys.in_lines();
        };
        let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
        let picked = options.columns.as_ref().filter(|_| options.whole_object.is_some());
        keys.in_rows(schema, |column| {
            let index = picked.and_then(|picked| picked.iter().position(|one| one == column));
            index.map_or_else(|| column.find(&names), Ok)
        })
    }
}
