//! Makes sense of the top of a CSV file: its delimiter, any title, and its header.

use std::collections::HashSet;

use super::scan::{Dialect, is_blank, scanner};
use crate::error::{excerpt, listed};
use crate::options::delimiter_byte;
use crate::read::window::Window;
use crate::{Error, Format, ReadOptions, Result};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many rows are looked at.
const SAMPLE: usize = 30;

pub(in crate::read) struct Header {
    pub dialect: Dialect,
    /// All differ.
    pub names: Vec<String>,
    /// Names that the file has more than once. All but the first have their position appended.
    pub repeated: Vec<String>,
    /// Whether a space after a delimiter is a part of that.
    pub is_spaced: bool,
}

/// One of the first rows that are not blank.
struct Sampled {
    fields: Vec<Vec<u8>>,
    is_flawed: bool,
    /// Whether a space follows each delimiter.
    is_spaced: bool,
    /// The lines before it, and the lines and bytes up to its end.
    lines_before: u64,
    lines: u64,
    end: usize,
}

impl Sampled {
    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    fn has_number(&self) -> bool {
        self.fields.iter().any(|field| looks_numeric(field))
    }

    /// Whether it has several fields, which all differ, and are neither empty nor numbers.
    fn could_be_names(&self) -> bool {
        let names: HashSet<_> = self.fields.iter().filter(|field| !field.is_empty()).collect();
        names.len() == self.fields.len().max(2) && !self.has_number()
    }

    fn has(&self, name: &str) -> bool {
        let is_made_up = |position, field: &[u8]| match name.strip_suffix(&format!("{position}")) {
            Some("column") => field.is_empty(),
            stem => stem.and_then(|stem| stem.strip_suffix('_')).map(str::as_bytes) == Some(field),
        };
        self.fields.iter().any(|field| field == name.trim_ascii().as_bytes())
            || (1..).zip(&self.fields).any(|(position, field)| is_made_up(position, field))
    }
}

/// Dates and numbers in any country's spelling count.
fn looks_numeric(field: &[u8]) -> bool {
    field.iter().any(u8::is_ascii_digit) && !field.iter().any(u8::is_ascii_alphabetic)
}

fn sample(text: &[u8], dialect: Dialect) -> Vec<Sampled> {
    let (mut scanner, mut fields, mut rows) = (scanner(text, dialect), Vec::new(), Vec::new());
    let (mut start, mut lines) = (0, 0);
    while rows.len() < SAMPLE
        && let Some(row) = scanner.next(&mut fields)
    {
        let lines_before = lines;
        lines += row.inner_line_breaks + 1;
        if !is_blank(&text[std::mem::replace(&mut start, row.end)..row.end], dialect) {
            let is_spaced =
                fields.len() > 1 && fields[1..].iter().all(|field| field.follows_space(text));
            let fields = fields.iter().map(|field| {
                let mut bytes = Vec::new();
                field.append(text, &mut bytes);
                bytes.trim_ascii().to_vec()
            });
            let (fields, is_flawed) = (fields.collect(), row.has_text_after_quote);
            rows.push(Sampled { fields, is_flawed, is_spaced, lines_before, lines, end: row.end });
        }
    }
    rows
}

/// One way to read the top of a file.
struct Reading {
    dialect: Dialect,
    rows: Vec<Sampled>,
    /// The row with the names, or the first of a file that has none.
    top: usize,
    has_names: bool,
}

impl Reading {
    /// A title is passed over only if the names asked for leave no doubt that it is one.
    fn new(text: &[u8], dialect: Dialect, wanted: &[&str]) -> Reading {
        let rows = sample(text, dialect);
        let named = rows.iter().position(|row| wanted.iter().all(|name| row.has(name)));
        let top = named
            .filter(|&top| rows[..top].iter().all(|title| title.filled() < rows[top].filled()));
        Reading { dialect, top: top.unwrap_or(0), has_names: top.is_some(), rows }
    }

    fn width(&self) -> usize {
        self.rows.get(self.top).map_or(0, |row| row.fields.len())
    }

    /// The greatest is the reading to go by.
    fn merit(&self) -> (bool, bool, bool) {
        let fits = |row: &&Sampled| row.fields.len() == self.width() && !row.is_flawed;
        let rows = &self.rows[self.top..];
        (self.has_names, self.width() > 1, 2 * rows.iter().filter(fits).count() > rows.len())
    }

    /// The row that looks like the header, if the first looks like a title.
    fn below_title(&self) -> Option<&Sampled> {
        self.below_narrow_title().or_else(|| self.below_wide_title())
    }

    /// A title that has one field, or a width that no row has.
    fn below_narrow_title(&self) -> Option<&Sampled> {
        let (first, last) = (self.rows.first()?, self.rows.last()?);
        let is_like_last = |row: &Sampled| row.fields.len() == last.fields.len();
        let header =
            self.rows.iter().position(|row| is_like_last(row) && row.filled() > first.filled())?;
        let is_title = match first.fields.len() {
            _ if is_like_last(first) => first.filled() == 1 && !first.fields[0].is_empty(),
            _ if header + 1 == self.rows.len() => false,
            width => {
                self.rows[header..].iter().all(|row| row.fields.len() != width)
                    && (width == 1 || header == 1)
            }
        };
        is_title.then(|| &self.rows[header])
    }

    /// A title that holds the delimiter may fit the rows, and so may one that has a footer to match.
    /// A true header can show any one of the signs here, so it takes two.
    fn below_wide_title(&self) -> Option<&Sampled> {
        let (first, rest) = self.rows.split_first()?;
        let (above, rest) = rest.split_at(rest.iter().position(Sampled::could_be_names)?);
        let (header, below) = rest.split_first()?;
        let width = header.fields.len();
        let rows: Vec<_> = below.iter().filter(|row| row.fields.len() == width).collect();
        if 2 * rows.len() <= below.len() || above.iter().any(|row| row.filled() == width) {
            return None;
        }
        let heads_numbers = |column: usize| {
            let numbers = rows.iter().filter(|row| looks_numeric(&row.fields[column])).count();
            numbers == rows.len().max(2)
        };
        let follows_gap = |row: &Sampled, before: &Sampled| row.lines_before > before.lines;
        let signs = [
            (0..width).any(heads_numbers),
            first.filled() != width || first.has_number(),
            first.is_spaced && !header.is_spaced,
            follows_gap(header, above.last().unwrap_or(first)) && !follows_gap(&below[0], header),
        ];
        (signs.iter().filter(|&&sign| sign).count() >= 2).then_some(header)
    }
}

/// Consumes all that is above the first row of data. `None` if the file has nothing in it.
/// `wanted` are names that the header is known to have.
pub(in crate::read) fn read_header(
    window: &mut Window,
    format: Format,
    options: &ReadOptions,
    wanted: &[&str],
) -> Result<Option<Header>> {
    let tab = (format == Format::Tsv).then_some(b'\t');
    let mut given = options.delimiter.map(delimiter_byte).transpose()?.or(tab);
    // Excel's own way to name the delimiter.
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = *window.unread() {
        given = given.or(delimiter_byte(delimiter.into()).ok());
        window.skip_lines(1)?;
    }
    let is_named = options.has_header() && options.names.is_none();
    let wanted = if is_named { wanted } else { &[] };
    let delimiters = given.map_or(DELIMITERS.to_vec(), |given| vec![given]);
    let readings = loop {
        let dialect = |&delimiter: &u8| Dialect { delimiter, quoting: options.quoting };
        let read = |dialect| Reading::new(window.unread(), dialect, wanted);
        let readings: Vec<_> = delimiters.iter().map(dialect).map(read).collect();
        if readings.iter().any(|reading| !reading.rows.is_empty()) || !window.grow(&mut |_| {})? {
            break readings;
        }
    };
    let place = |lines| window.place(window.lines + lines);
    let best =
        readings.iter().rev().max_by_key(|reading| reading.merit()).expect("there is a delimiter");
    let Some(top) = best.rows.get(best.top) else {
        return match is_blank(window.unread(), best.dialect) {
            true => Ok(None),
            false => Err(Error::at(place(0), super::UNCLOSED)),
        };
    };
    let refuse = |why: String| Err(Error::at(place(top.lines_before), why));
    let rivals =
        readings.iter().filter(|reading| reading.merit() == best.merit() && best.width() > 1);
    if let [_, _, ..] = rivals.clone().collect::<Vec<_>>()[..] {
        let rivals = listed(rivals.map(|reading| [reading.dialect.delimiter]));
        return refuse(format!("the delimiter could be any of {rivals}; name it with --delimiter"));
    }
    let is_in_doubt = is_named && options.skip_rows == 0 && (wanted.is_empty() || !best.has_names);
    let mut suspects =
        readings.iter().filter(|reading| best.width() == 1 || reading.merit() == best.merit());
    if is_in_doubt && let Some(header) = suspects.find_map(Reading::below_title) {
        let (title, skip) = (excerpt(&top.fields[0]), window.lines + header.lines_before);
        let line = skip + 1;
        return refuse(format!(
            "{title} looks like a title, with the header on line {line}. Pass over it with \
             --skip-rows {skip}; if it is the header, give --names and --header"
        ));
    }
    let is_number = |field: &Vec<u8>| {
        field.last().is_some_and(u8::is_ascii_digit)
            && str::from_utf8(field).is_ok_and(|text| text.parse::<f64>().is_ok())
    };
    if is_named && options.header.is_none() && wanted.is_empty() && top.fields.iter().all(is_number)
    {
        return refuse(
            "the header has nothing but numbers, so it may be a row; give --header or --no-header"
                .into(),
        );
    }
    let names = match &options.names {
        Some(names) => Ok(names.clone()),
        None if !is_named => Ok(vec![String::new(); top.fields.len()]),
        None if top.is_flawed => return refuse(super::TEXT_AFTER_QUOTE.into()),
        None => top.fields.iter().cloned().map(String::from_utf8).collect(),
    };
    let Some(names) = names.ok().filter(|names| !names.concat().contains('\0')) else {
        let remedy = "name the file's encoding, such as --encoding windows-1252 or utf-16";
        return refuse(format!("the header is not UTF-8 text; {remedy}"));
    };
    let is_spaced = top.is_spaced && options.has_header() && given.is_none();
    if options.has_header() {
        window.consume(top.end, top.lines);
    }
    Ok(Some(Header::new(best.dialect, names, is_spaced)))
}

impl Header {
    fn new(dialect: Dialect, mut names: Vec<String>, is_spaced: bool) -> Header {
        let (mut seen, mut repeated) = (HashSet::new(), Vec::new());
        for (position, name) in (1..).zip(&mut names) {
            if name.is_empty() {
                *name = format!("column{position}");
            }
            while !seen.insert(name.clone()) {
                repeated.push(name.clone());
                *name = format!("{name}_{position}");
            }
        }
        Header { dialect, names, repeated, is_spaced }
    }
}
