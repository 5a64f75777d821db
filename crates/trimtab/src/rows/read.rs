//! The source of rows.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use trimtab_formats::{Batch, Limits, Source, begins_as_parquet};
use trimtab_io::Split;

use super::aside::Aside;
use super::{Format, ReadOptions, RecordBatch, Rows};
use crate::attempt::Attempt;
use crate::dataset::{Sink, append_value, take_value};
use crate::text::BLANK_LINES;
use crate::work::{NextCut, units};
use crate::{Job, Result, hbase};

/// A format, and how it was found.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FoundFormat {
    /// That of the input's files.
    pub format: Format,
    /// Whether [`Job::read_rows`] would find it too, which goes by names alone.
    pub is_by_name: bool,
}

impl Job {
    /// The format that the names of the input's files give, if any does. TSV, which can also be
    /// read as plain lines, counts last. It is the answer for an input with no files.
    ///
    /// Hive's Parquet has no extension, so a local first file is also known by its first bytes.
    pub fn format_of(&self, inputs: &[PathBuf]) -> Result<Option<FoundFormat>> {
        if inputs.iter().any(hbase::is_table) {
            return Ok(None);
        }
        let found = self.remembered(&format!("format {inputs:?}"), || {
            let names = trimtab_io::input_names(inputs);
            let formats = names.iter().filter_map(Format::of_path);
            let named = formats.min_by_key(|&format| (format == Format::Tsv, format.name()));
            let found = match named.or(names.is_empty().then_some(Format::Tsv)) {
                Some(format) => Some(FoundFormat { format, is_by_name: true }),
                None => (inputs[0].as_os_str() != "-" && begins_as_parquet(&names[0]))
                    .then_some(FoundFormat { format: Format::Parquet, is_by_name: false }),
            };
            let mut bytes = Vec::new();
            append_value(&found, &mut bytes).map(|()| bytes)
        })?;
        take_value(&mut &found[..])
    }

    /// The rows of files, folders, patterns or [HBase tables](hbase). `-` is standard input.
    ///
    /// The first build of the job reads the top of the input, to learn its columns.
    pub fn read_rows(
        &self,
        inputs: impl IntoIterator<Item = impl Into<PathBuf>>,
        options: ReadOptions,
    ) -> Result<Rows> {
        let inputs: Vec<PathBuf> = inputs.into_iter().map(Into::into).collect();
        if inputs.iter().any(hbase::is_table) {
            return hbase::read_rows(self, &inputs, &options);
        }
        if let Some(path) = &options.malformed {
            trimtab_io::refuse_url(path, "setting malformed rows aside")?;
        }
        let settled = self.remembered(&format!("rows {inputs:?} {options:?}"), || {
            Ok(Source::settle(&inputs, &options)?)
        })?;
        let (upstream, _) = self.read_text(&inputs).blocks.into_parts();
        let malformed = options.malformed.clone();
        let source = Source::new(inputs, options, &settled)?;
        let schema = source.schema().clone();
        let batches = upstream.produce(move |attempt, sink| {
            let mut aside =
                malformed.as_deref().map(|path| Aside::new(attempt, path)).transpose()?;
            read_splits(attempt, &source, aside.as_mut(), sink)?;
            aside.map_or(Ok(()), Aside::finish)
        });
        Ok(Rows { schema, batches })
    }
}

fn read_splits(
    attempt: &Attempt,
    source: &Source,
    mut aside: Option<&mut Aside>,
    sink: Sink<RecordBatch>,
) -> Result<()> {
    let workspace = &attempt.workspace;
    let limits =
        Limits { block: workspace.budget.io_block(), longest_row: workspace.budget.record_limit() };
    let growing = &mut |held| workspace.make_room_for(held);
    // A line that is within quotes is a sound cut too: a row is in the split that it starts in.
    let next_cut: NextCut = match source.format() {
        Format::Parquet => |_, into| Some(into),
        _ => Split::next_line,
    };
    let (splits, mut claims) = attempt.open_splits(next_cut);
    let (mut base, mut wanted) = (0, attempt.records_wanted());
    for split in splits {
        if wanted == 0 || !claims.covers(base)? {
            break;
        }
        let mut reader = source.open(split, limits)?;
        while wanted > 0 {
            // A refusal needs no action: the reader stops at the cut, and a compressed file has none.
            claims.covers(base + reader.bytes_done())?;
            workspace.check_cancelled()?;
            let Some(Batch { mut rows, malformed, mut lines, blank }) =
                reader.next_batch(claims.granted - base, growing)?
            else {
                break;
            };
            if rows.num_rows() as u64 > wanted {
                (rows, lines) = (rows.slice(0, wanted as usize), wanted);
            }
            wanted -= rows.num_rows() as u64;
            attempt.tally.borrow_mut().lines_read += lines;
            if blank > 0 {
                attempt.tally.borrow_mut().count(BLANK_LINES, blank as i64);
            }
            if let Some(aside) = &mut aside {
                malformed.iter().try_for_each(|row| aside.add(split.name(), row))?;
            }
            if rows.num_rows() > 0 {
                sink(&rows).map_err(|error| match error {
                    crate::Error::InBlock(..) => error.at(|row| reader.place(row as usize)),
                    _ if rows.num_rows() == 1 => error.at(|_| reader.place(0)),
                    _ => error.at(|_| {
                        format!("{} or the {} rows after it", reader.place(0), rows.num_rows() - 1)
                    }),
                })?;
            }
        }
        base += units(split);
    }
    Ok(())
}
