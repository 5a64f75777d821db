//! Rows out of files.

mod csv;
mod folder_members;
mod jsonl;
mod parquet;
mod quick_json;
mod settle;
mod source;
mod text;
mod window;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow_schema::SchemaRef;
use arrow_select::filter::filter_record_batch;

use crate::cells::{Faults, parse};
use crate::conform::batch_of;
use crate::{Error, Result, lines};
pub(crate) use jsonl::members_of;
pub use source::Source;

/// The memory that a reader may take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes of input in one batch, roughly.
    pub block: usize,
    /// A longer row of text is an error. At most 1 GiB.
    pub longest_row: usize,
}

/// What one read brought.
#[derive(Debug)]
pub struct Batch {
    /// The good rows, of which there may be none.
    pub rows: RecordBatch,
    /// The others, if they are to be set aside.
    pub malformed: Vec<Malformed>,
    /// How many lines, or rows of Parquet, were read.
    pub lines: u64,
    /// How many of those were blank.
    pub blank: u64,
}

/// A row that could not be read.
#[derive(Debug)]
pub struct Malformed {
    /// The line on which it starts, or its number in Parquet. The first is 1.
    pub line: u64,
    /// What is wrong with it.
    pub why: String,
    /// The row as the file has it.
    pub text: Vec<u8>,
}

/// The columns that a file holds itself, malformed rows included.
struct Decoded {
    columns: Vec<ArrayRef>,
    rows: usize,
    faults: Faults,
    lines: u64,
    blank: u64,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each open file")]
enum Body {
    Empty,
    Text(text::TextReader),
    Parquet(parquet::ParquetSplit),
}

/// Gives the rows of one split.
pub struct Reader {
    name: String,
    schema: SchemaRef,
    /// For each column that comes from a folder's name, its value.
    constants: Vec<Option<Option<String>>>,
    folder_members: Option<folder_members::FolderMembers>,
    body: Body,
    sets_aside: bool,
    /// The rows that the last batch lacks, ascending.
    set_aside: Vec<usize>,
}

impl Reader {
    fn new(
        name: &str,
        schema: SchemaRef,
        constants: Vec<Option<Option<String>>>,
        body: Body,
        sets_aside: bool,
    ) -> Reader {
        let (folder_members, set_aside) = Default::default();
        Reader { name: name.into(), schema, constants, folder_members, body, sets_aside, set_aside }
    }

    /// The next rows that start less than `until` bytes into the split, or of a compressed file,
    /// anywhere. `growing` hears of the memory that a long row is about to take.
    pub fn next_batch(
        &mut self,
        until: u64,
        growing: &mut dyn FnMut(usize),
    ) -> Result<Option<Batch>> {
        let decoded = match &mut self.body {
            Body::Empty => None,
            Body::Text(text) => text.next(until, growing)?,
            Body::Parquet(parquet) => parquet.next(until)?,
        };
        let Some(Decoded { columns, rows, mut faults, lines, blank }) = decoded else {
            return Ok(None);
        };
        let mut stored = columns.into_iter();
        let column = |(constant, field): (&Option<Option<String>>, &arrow_schema::FieldRef)| {
            match constant {
                Some(value) => {
                    parse(StringArray::from(vec![value.as_deref(); rows]), field, &mut faults)
                }
                None => Ok(stored.next().expect("the file gives all other columns")),
            }
        };
        let mut columns: Vec<_> =
            self.constants.iter().zip(self.schema.fields()).map(column).collect::<Result<_>>()?;
        self.folder_members.iter().for_each(|members| members.add_to(&mut columns));
        let mut batch = Batch {
            rows: batch_of(&self.schema, columns, rows)?,
            malformed: Vec::new(),
            lines,
            blank,
        };
        self.set_aside.clear();
        if let Some((&row, why)) = faults.0.first_key_value() {
            if !self.sets_aside {
                return Err(Error::at(self.place(row), why));
            }
            let is_good: BooleanArray =
                (0..rows).map(|row| Some(!faults.0.contains_key(&row))).collect();
            batch.rows = filter_record_batch(&batch.rows, &is_good)?;
            for (row, why) in faults.0 {
                batch.malformed.push(Malformed {
                    line: self.number(row),
                    why,
                    text: self.text(row)?,
                });
                self.set_aside.push(row);
            }
        }
        Ok(Some(batch))
    }

    /// How much of the split's size has been given out.
    pub fn bytes_done(&self) -> u64 {
        match &self.body {
            Body::Empty => 0,
            Body::Text(text) => text.bytes_done(),
            Body::Parquet(parquet) => parquet.bytes_done(),
        }
    }

    /// Names the file and the line of a row of the last batch. It may read the file up to there.
    pub fn place(&self, row: usize) -> String {
        let row = self.set_aside.iter().fold(row, |row, &gone| row + usize::from(gone <= row));
        let unit = if matches!(self.body, Body::Parquet(_)) { "row" } else { "line" };
        format!("{}, {unit} {}", self.name, self.number(row))
    }

    fn number(&self, row: usize) -> u64 {
        match &self.body {
            Body::Empty => 1,
            Body::Text(text) => text.line_number(row),
            Body::Parquet(parquet) => parquet.row_number(row),
        }
    }

    fn text(&self, row: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        match &self.body {
            Body::Text(reader) => text.extend(reader.text(row)),
            Body::Parquet(parquet::ParquetSplit { last: Some(last), .. }) => {
                lines::write(&last.slice(row, 1), &mut text)?;
                text.pop();
            }
            _ => {}
        }
        Ok(text)
    }
}
