//! Folders such as `day=3`, as Hive, Spark, DuckDB and Arrow name them.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Before a column's name, the key of its type in the metadata of Parquet that lies in its folders.
pub(crate) const TYPE_KEY: &str = "trimtab:partition:";
pub(crate) const LONGEST_NAME: usize = 255;

/// Appends a folder's name, which is never hidden and never holds a `/`.
pub(crate) fn append_folder(column: &str, value: Option<&str>, out: &mut String) {
    append(column, column.starts_with(['.', '_']), out);
    out.push('=');
    match value {
        // DuckDB takes a folder for `NULL` as one for nulls.
        Some(value) => append(value, value == NULL || value.eq_ignore_ascii_case("null"), out),
        None => out.push_str(NULL),
    }
}

fn append(mut text: &str, disguise_start: bool, out: &mut String) {
    if disguise_start {
        out.push_str(percent_encoding::percent_encode_byte(text.as_bytes()[0]));
        text = &text[1..];
    }
    out.extend(utf8_percent_encode(text, UNSAFE));
}

/// The columns that a file's folders give it. Only folders that were found count: one that an input
/// spells out, such as `/data/run=5/`, is merely where the input lies.
pub(crate) fn values_of(file: &str, inputs: &[PathBuf]) -> Vec<(String, Option<String>)> {
    let below = |input: &PathBuf| {
        let is_spelled =
            |piece: &&std::ffi::OsStr| !piece.to_string_lossy().contains(['*', '?', '[']);
        let spelled: PathBuf = input.iter().take_while(is_spelled).collect();
        let file = Path::new(file);
        let relative = || file.strip_prefix(spelled.strip_prefix(".").ok()?).ok();
        file.strip_prefix(&spelled).ok().or_else(relative)
    };
    let found = inputs.iter().filter_map(below).max_by_key(|path| path.iter().count());
    let decode = |text| percent_decode_str(text).decode_utf8().map_or(text.into(), String::from);
    let folders = found.and_then(Path::parent).into_iter().flatten();
    folders
        .filter_map(|folder| folder.to_str()?.split_once('='))
        .map(|(column, value)| (decode(column), (value != NULL).then(|| decode(value))))
        .collect()
}
