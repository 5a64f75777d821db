//! CSV and TSV.

mod boundary;
mod header;
mod scan;

use super::text::{Gathered, Parser};
use crate::Quoting;
use crate::error::excerpt;
pub(super) use boundary::first_row;
pub(super) use header::read_header;
pub(super) use scan::Dialect;
use scan::{Field, LONGEST_QUOTED, is_blank, scanner};

const UNCLOSED: &str = "a quote is never closed; if quotes are plain text here, give --no-quotes";
const TEXT_AFTER_QUOTE: &str = "text follows a closing quote. A quote within quotes must be doubled; \
    if quotes are plain text here, give --no-quotes";

const SPACE_BEFORE_QUOTE: &str = "a space comes before an opening quote. Remove it, or give \
    --no-quotes to keep the quotes as text";

pub(super) struct CsvParser {
    pub dialect: Dialect,
    /// How many fields a row has.
    pub width: usize,
    /// The field of each column that is read.
    pub picks: Vec<usize>,
    /// Whether a space after a delimiter is a part of that.
    pub is_spaced: bool,
    /// Fields that mean null.
    pub nulls: Vec<String>,
}

impl CsvParser {
    /// Returns false if a quote follows one, which the scanner has then taken for text.
    fn drop_spaces(&self, text: &[u8], fields: &mut [Field]) -> bool {
        fields[1..].iter_mut().filter(|field| field.follows_space(text)).all(|field| {
            field.start += 1;
            text[field.start] != b'"' || self.dialect.quoting == Quoting::None
        })
    }
}

impl Parser for CsvParser {
    fn parse(
        &mut self,
        text: &[u8],
        until: usize,
        is_last: bool,
        rows: &mut Gathered,
    ) -> Result<(), String> {
        let too_long = || {
            Err(format!(
                "a quoted field is longer than the limit of {} MiB, or else {UNCLOSED}",
                LONGEST_QUOTED >> 20
            ))
        };
        let (mut scanner, mut fields) =
            (scanner(text, self.dialect), Vec::with_capacity(self.width));
        while rows.bytes < until {
            let Some(row) = scanner.next(&mut fields) else {
                match scanner.open_quote {
                    Some(open) if text.len() - open > LONGEST_QUOTED => return too_long(),
                    Some(_) if is_last => {
                        rows.reject(UNCLOSED.into());
                        rows.end_row(text.len(), trimtab_io::count_lines(&text[rows.bytes..]));
                    }
                    _ => {}
                }
                break;
            };
            let line = &text[rows.bytes..row.end];
            if row.longest_quoted > LONGEST_QUOTED {
                return too_long();
            } else if is_blank(line, self.dialect) {
                rows.skip_blank(row.end);
                continue;
            } else if row.has_text_after_quote {
                rows.reject(TEXT_AFTER_QUOTE.into());
            } else if self.is_spaced && !self.drop_spaces(text, &mut fields) {
                rows.reject(SPACE_BEFORE_QUOTE.into());
            } else if fields.len() != self.width {
                let (line, found, width) =
                    (excerpt(line.trim_ascii_end()), fields.len(), self.width);
                let fields = if found == 1 { "field" } else { "fields" };
                rows.reject(format!("{line} has {found} {fields}, but should have {width}"));
            } else {
                for (&pick, column) in self.picks.iter().zip(&mut rows.columns) {
                    let field = fields[pick];
                    if self
                        .nulls
                        .iter()
                        .any(|null| *null.as_bytes() == text[field.start..field.end])
                    {
                        column.push_null();
                    } else {
                        field.append(text, &mut column.bytes);
                        column.end();
                    }
                }
            }
            rows.end_row(row.end, row.inner_line_breaks + 1);
        }
        Ok(())
    }
}
