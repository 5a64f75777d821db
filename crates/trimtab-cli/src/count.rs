use trimtab::rows::formats::lines::Fields;
use trimtab::rows::formats::{respell_numbers, to_text};
use trimtab::rows::{Column, ColumnType, ReadOptions, Rows, Schema};
use trimtab::{BStr, BString, Error, Grouped, Job, Plan, Result};

use crate::input::Input;
use crate::keys::{Keys, plain_keys};
use crate::output::{Made, Output};

/// Count words, or lines or rows by key. Writes: key TAB count
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab count books/ -o words --words
  trimtab count 'logs/*.tsv.gz' -o - --key 1,3
  trimtab count sales.csv -o counts.parquet --key country")]
pub struct Count {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    output: Output,

    /// Count the words between ASCII white space
    #[arg(long, conflicts_with_all = ["key", "with_filename"])]
    words: bool,

    /// Count by these columns, such as 2 or country,city [default: 1]
    #[arg(long, value_name = "COLS", value_parser = plain_keys, conflicts_with = "columns")]
    key: Option<Keys>,
}

impl Count {
    pub fn plan(self, job: &Job) -> Result<Plan> {
        let Count { input, output, words, key } = self;
        let key = key.unwrap_or_else(|| Keys::first(1));
        let options = input.options(job, &[&key])?;
        let text_field = |name: &str| ColumnType::Text.field(name);
        let (ones, mut fields) = match options.clone() {
            None if words => (input.read_text(job).group_words(), vec![text_field("word")]),
            Some(options) if words => {
                (group_words(input.read_rows(job, options)?), vec![text_field("word")])
            }
            None => {
                let ones =
                    input.read_text(job).columns(key.in_lines()?).group_pairs(|key, pairs| {
                        pairs.emit(key, 1);
                        Ok(())
                    });
                let field = |column| match column {
                    Column::Position(index) => text_field(&format!("column{}", index + 1)),
                    Column::Name(name) => text_field(&name),
                };
                (ones, key.columns().map(field).collect())
            }
            Some(options) => {
                let columns = options.columns.or(Some(key.columns().collect()));
                let rows = input.read_rows(job, ReadOptions { columns, ..options })?;
                let fields =
                    rows.schema().fields().iter().map(|field| field.as_ref().clone()).collect();
                (group_rows(rows), fields)
            }
        };
        // A key of several columns holds tabs, so it is written as it is and not as one field.
        let counts = ones.combine(|total, more| *total += more);
        let lines = counts.format(|(key, count), line| {
            line.extend_from_slice(key);
            line.push(b'\t');
            line.extend_from_slice(itoa::Buffer::new().format(*count).as_bytes());
        });
        let mut name = String::from("count");
        while fields.iter().any(|field| *field.name() == name) {
            name.push('_');
        }
        fields.push(ColumnType::Int.field(&name));
        let schema = Some(Schema::new(fields).into());
        output.write(lines, Made { input: options.as_ref(), schema, is_unchanged: false })
    }
}

/// Groups the value 1 under each row, as a line.
fn group_rows(rows: Rows) -> Grouped<BString, u64> {
    rows.batches().group_pairs(|batch, pairs| {
        let columns = respell_numbers(batch).and_then(|batch| Fields::of_batch(&batch));
        let (columns, mut key) = (columns.map_err(Error::from)?, Vec::new());
        if let [only] = &columns[..] {
            (0..batch.num_rows()).for_each(|row| pairs.emit(BStr::new(only.get(row, &mut key)), 1));
            return Ok(());
        }
        for row in 0..batch.num_rows() {
            key.clear();
            for column in &columns {
                column.write(row, &mut key);
                key.push(b'\t');
            }
            pairs.emit(BStr::new(&key[..key.len() - 1]), 1);
        }
        Ok(())
    })
}

/// Groups the value 1 under each word of each field, escaped.
fn group_words(rows: Rows) -> Grouped<BString, u64> {
    rows.batches().group_pairs(|batch, pairs| {
        let mut key = Vec::new();
        for (array, field) in batch.columns().iter().zip(batch.schema_ref().fields()) {
            for word in to_text(array, field)
                .map_err(Error::from)?
                .iter()
                .flatten()
                .flat_map(trimtab::words)
            {
                key.clear();
                trimtab::rows::formats::lines::escape(word, &mut key);
                pairs.emit(BStr::new(&key), 1);
            }
        }
        Ok(())
    })
}
