//! What users say about their files.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};
use trimtab_io::Codec;

use crate::error::listed;
use crate::{ColumnType, Error, Result};

/// How a file holds rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// `.csv`. Reading takes the delimiter from the header.
    Csv,
    /// `.tsv`: CSV with tabs.
    Tsv,
    /// `.jsonl`, `.ndjson` or `.json`: an object on each line.
    Jsonl,
    /// `.parquet`
    Parquet,
}

impl Format {
    /// By the extension, looking past that of a codec.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Format> {
        let path = Some(path.as_ref()).filter(|path| !trimtab_io::hbase::is_table(path))?;
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let extensions: Vec<_> = name.split('.').skip(1).collect();
        extensions.iter().rfind(|extension| extension.parse::<Codec>().is_err())?.parse().ok()
    }

    /// Its name, which is also the extension that it is written with.
    pub fn name(self) -> &'static str {
        ["csv", "tsv", "jsonl", "parquet"][self as usize]
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> std::result::Result<Format, &'static str> {
        match name {
            "csv" => Ok(Format::Csv),
            "tsv" => Ok(Format::Tsv),
            "jsonl" | "ndjson" | "json" => Ok(Format::Jsonl),
            "parquet" => Ok(Format::Parquet),
            _ => Err("expected csv, tsv, jsonl or parquet"),
        }
    }
}

/// How a field of CSV or TSV holds a delimiter or a line break.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quoting {
    /// Between double quotes, with those inside it doubled.
    #[default]
    Quotes,
    /// It cannot. A quote is a character like any other.
    None,
}

/// One of a file's columns. In serde's formats it is a string or a number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Column {
    /// Counted from 0, in the first file. Later files are matched by the name that it has there.
    Position(usize),
    /// Its name.
    Name(String),
}

impl Column {
    /// Its index among `names`, or else what to tell the user.
    pub fn find(&self, names: &[impl AsRef<str>]) -> std::result::Result<usize, String> {
        let names = || names.iter().map(AsRef::as_ref);
        let found = match self {
            Column::Position(index) => names().nth(*index).map(|_| *index),
            Column::Name(name) => names().position(|other| other == name),
        };
        found.ok_or_else(|| {
            format!("there is no column {self}; the columns are {}", listed(names()))
        })
    }
}

impl From<&str> for Column {
    fn from(name: &str) -> Column {
        Column::Name(name.into())
    }
}

impl From<usize> for Column {
    fn from(index: usize) -> Column {
        Column::Position(index)
    }
}

impl fmt::Display for Column {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Column::Position(index) => {
                write!(formatter, "{} (counting from 1)", index.saturating_add(1))
            }
            Column::Name(name) => write!(formatter, "{name:?}"),
        }
    }
}

/// How to read rows. The default reads all columns of files with a header and an extension.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// By default the files' extension says it.
    pub format: Option<Format>,
    /// The columns to read, in the order wanted. Others are neither decoded nor checked.
    pub columns: Option<Vec<Column>>,
    /// Columns that must be there, for when all are read. Their names tell a header from a title.
    pub required: Vec<Column>,
    /// A column without a type is text in CSV, JSON in JSON Lines, and as stored in Parquet.
    pub types: Vec<(Column, ColumnType)>,
    /// CSV and TSV: an ASCII character. By default the header shows it.
    pub delimiter: Option<char>,
    /// CSV and TSV.
    pub quoting: Quoting,
    /// CSV and TSV: whether each file has a header. By default it has, unless `names` are given.
    pub header: Option<bool>,
    /// CSV and TSV: the names of all columns, in place of a header's or of `column1`, `column2`...
    pub names: Option<Vec<String>>,
    /// CSV and TSV: fields that mean null, such as `NA`.
    pub nulls: Vec<String>,
    /// Lines to pass over at the top of each text file.
    pub skip_rows: u64,
    /// Such as `windows-1252`. By default it is UTF-8, or UTF-16 after a byte order mark.
    pub encoding: Option<String>,
    /// JSON Lines: the name of one more column, which holds each line's whole value as JSON.
    /// Without `columns` it is the only one that the lines give, and folders such as `day=3` give
    /// others. With `columns`, those folders add their keys to the object.
    pub whole_object: Option<String>,
    /// A file to which malformed rows are set aside. Without one, the first is an error.
    pub malformed: Option<PathBuf>,
}

impl ReadOptions {
    /// Reads only these columns.
    #[must_use]
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<Column>>) -> ReadOptions {
        ReadOptions { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Declares a column's type.
    #[must_use]
    pub fn typed(mut self, column: impl Into<Column>, column_type: ColumnType) -> ReadOptions {
        self.types.push((column.into(), column_type));
        self
    }

    pub(crate) fn has_header(&self) -> bool {
        self.header.unwrap_or(self.names.is_none())
    }
}

/// How to write rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WriteOptions {
    /// By default the output's extension says it.
    pub format: Option<Format>,
    /// CSV and TSV: an ASCII character in place of the comma or tab.
    pub delimiter: Option<char>,
    /// CSV and TSV.
    pub quoting: Quoting,
    /// CSV and TSV: whether each part has a header. By default it has.
    pub header: Option<bool>,
    /// Columns whose values name folders, such as `day=3/`, in place of being stored.
    pub partition_by: Vec<String>,
    /// JSON Lines: a column of JSON that is written as the whole line, in place of all columns.
    pub whole_object: Option<String>,
    /// What every batch is made to fit, and what an empty output has. By default it is the
    /// narrowest that holds all batches.
    #[serde(skip)]
    pub schema: Option<SchemaRef>,
}

impl From<Format> for WriteOptions {
    fn from(format: Format) -> WriteOptions {
        WriteOptions { format: Some(format), ..WriteOptions::default() }
    }
}

pub(crate) fn delimiter_byte(delimiter: char) -> Result<u8> {
    if !delimiter.is_ascii() || matches!(delimiter, '"' | '\n' | '\r') {
        let why = "it must be an ASCII character other than a quote or a line break";
        return Err(Error::Options(format!("{delimiter:?} cannot be the delimiter: {why}")));
    }
    Ok(delimiter as u8)
}
