//! Settles which columns some files give, before any of their rows is read.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_schema::{Field, Schema};
use serde::{Deserialize, Serialize};
use trimtab_io::{InputFile, list_inputs, peek};

use super::csv::read_header;
use super::jsonl::{Keys, SEARCH_BYTES};
use super::window::{Window, encoding};
use super::{Limits, Source};
use crate::conform::plain;
use crate::error::listed;
use crate::{Column, ColumnType, Error, Format, ParquetReader, ReadOptions, Result};
use crate::{partition, schema_to_bytes};

/// For the tops of files, which are read before any job has a budget.
const HEAD_LIMITS: Limits = Limits { block: 64 << 10, longest_row: 64 << 20 };
/// How many files of JSON Lines are looked at for keys.
const SAMPLED_FILES: usize = 8;

/// What was learned from the files.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Settled {
    pub format: Format,
    pub schema: Vec<u8>,
    /// The columns that have a declared type.
    pub declared: Vec<String>,
    /// The columns that come from the names of folders.
    pub partitions: Vec<String>,
}

/// All columns of the first file that has any.
#[derive(Default)]
struct Found {
    file: Option<String>,
    fields: Vec<Field>,
    repeated: Vec<String>,
    metadata: arrow_schema::Metadata,
}

impl Source {
    /// Reads the top of the input. The bytes that it returns make the same source in any process.
    pub fn settle(inputs: &[PathBuf], options: &ReadOptions) -> Result<Vec<u8>> {
        let files = list_inputs(inputs)?;
        let format = format_of(&files, options)?;
        check(options, format, &files)?;
        let folders = files.first().map(|file| partition::values_of(&file.name, inputs));
        let mut partitions: Vec<_> = folders.into_iter().flatten().map(|(name, _)| name).collect();
        let asked = || {
            let typed = options.types.iter().map(|(column, _)| column);
            options.columns.iter().flatten().chain(&options.required).chain(typed)
        };
        let names = asked().filter_map(|column| match column {
            Column::Name(name)
                if !partitions.contains(name) && options.whole_object.as_ref() != Some(name) =>
            {
                Some(&name[..])
            }
            _ => None,
        });
        let wanted: Vec<_> = names.collect();
        let Found { file, mut fields, repeated, metadata } =
            find(&files, format, options, &wanted)?;
        if file.is_none() {
            // An input with no rows has whichever columns are asked for.
            let made_up = asked().map(|column| match column {
                Column::Name(name) => name.clone(),
                Column::Position(index) => format!("column{}", index.saturating_add(1)),
            });
            let names: Vec<_> = options.names.iter().flatten().cloned().chain(made_up).collect();
            let untyped = if format == Format::Jsonl { ColumnType::Json } else { ColumnType::Text };
            let first = |(index, name): &(usize, &String)| !names[..*index].contains(name);
            fields = names
                .iter()
                .enumerate()
                .filter(first)
                .map(|(_, name)| untyped.field(name))
                .collect();
        }
        // A column that the files hold themselves is read from them.
        partitions.retain(|name| fields.iter().all(|field| field.name() != name));
        let stored = fields.len();
        fields.extend(partitions.iter().map(|name| {
            let noted = metadata.get(&format!("{}{name}", partition::TYPE_KEY));
            let data_type = noted.and_then(|noted| noted.parse().ok());
            data_type
                .map_or(ColumnType::Text.field(name), |data_type| Field::new(name, data_type, true))
        }));

        let names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
        let index_of = |column: &Column| match (column, &file) {
            (Column::Name(name), Some(file)) if repeated.contains(name) => Err(Error::at(
                file,
                format!("the header has {column} more than once; give its position"),
            )),
            (Column::Position(index), None) if options.names.is_none() => Ok(names
                .iter()
                .position(|name| *name == format!("column{}", index.saturating_add(1)))
                .unwrap_or(0)),
            _ => column.find(&names).map_err(|why| {
                let is_unsplit = stored == 1 && matches!(format, Format::Csv | Format::Tsv);
                let hint = if is_unsplit { "; see --delimiter and --skip-rows" } else { "" };
                Error::at(file.as_deref().unwrap_or("the input"), why + hint)
            }),
        };
        options.required.iter().try_for_each(|column| index_of(column).map(drop))?;
        let mut declared = Vec::new();
        for (column, column_type) in &options.types {
            let index = index_of(column)?;
            fields[index] = column_type.field(&names[index]);
            declared.push(names[index].clone());
        }
        let mut chosen = match &options.columns {
            Some(columns) => columns
                .iter()
                .map(|column| Ok(fields[index_of(column)?].clone()))
                .collect::<Result<_>>()?,
            None if options.whole_object.is_some() => fields.split_off(stored),
            None => fields,
        };
        if let Some(whole) = &options.whole_object {
            if chosen.iter().any(|field| field.name() == whole) {
                return Err(Error::Options(format!(
                    "{whole:?} names both a column and the whole object"
                )));
            }
            chosen.push(ColumnType::Json.field(whole));
        }
        let settled = Settled {
            format,
            schema: schema_to_bytes(&Schema::new(chosen))?,
            declared,
            partitions,
        };
        Ok(serde_json::to_vec(&settled).expect("it holds only strings and bytes"))
    }
}

fn format_of(files: &[InputFile], options: &ReadOptions) -> Result<Format> {
    let mut first: Option<(Format, &str)> = None;
    for InputFile { name, .. } in files.iter().filter(|_| options.format.is_none()) {
        let unknown = || format!("the format of {name} is not known from its name; give --format");
        let format = Format::of_path(name).ok_or_else(|| Error::Options(unknown()))?;
        let (usual, other) = *first.get_or_insert((format, name));
        if usual != format
            && [usual, format].iter().any(|one| !matches!(one, Format::Csv | Format::Tsv))
        {
            return Err(Error::Options(format!(
                "{other} and {name} have different formats; --format reads all as one"
            )));
        }
    }
    Ok(options.format.or(first.map(|first| first.0)).unwrap_or(Format::Csv))
}

/// Refuses options that would have no effect, or a harmful one.
fn check(options: &ReadOptions, format: Format, files: &[InputFile]) -> Result<()> {
    encoding(options)?;
    let is_csv = matches!(format, Format::Csv | Format::Tsv);
    let given = [
        ("--delimiter", options.delimiter.is_some() && !is_csv),
        ("--null", !options.nulls.is_empty() && !is_csv),
        ("--names", options.names.is_some() && !is_csv),
        ("--skip-rows", options.skip_rows > 0 && format == Format::Parquet),
        ("--encoding", options.encoding.is_some() && format == Format::Parquet),
        ("whole_object", options.whole_object.is_some() && format != Format::Jsonl),
    ];
    if let Some((option, _)) = given.iter().find(|(_, is_wrong)| *is_wrong && !files.is_empty()) {
        return Err(Error::Options(format!("{option} does not apply to {}", format.name())));
    }
    let aside = options.malformed.as_deref().and_then(|path| trimtab_io::resolve(path).ok());
    match files.iter().find(|file| aside.is_some() && file.resolved == aside) {
        Some(input) => Err(Error::Options(format!(
            "{} is an input; set malformed rows aside elsewhere",
            input.name
        ))),
        None => Ok(()),
    }
}

fn find(
    files: &[InputFile],
    format: Format,
    options: &ReadOptions,
    wanted: &[&str],
) -> Result<Found> {
    if format == Format::Jsonl {
        return find_keys(files, options, wanted);
    }
    for input in files {
        let file = Some(input.name.clone());
        if format == Format::Parquet {
            let schema =
                ParquetReader::of_file(peek(input, u64::MAX)?, &input.name)?.schema().clone();
            let usual = |field: &Arc<Field>| {
                Field::clone(field).with_data_type(plain(field.data_type())).with_nullable(true)
            };
            let fields = schema.fields().iter().map(usual).collect();
            return Ok(Found {
                file,
                fields,
                repeated: Vec::new(),
                metadata: schema.metadata.clone(),
            });
        }
        let mut window = Window::open(peek(input, 4 << 20)?, &input.name, options, HEAD_LIMITS)?;
        if let Some(header) = read_header(&mut window, format, options, wanted)? {
            let fields = header.names.iter().map(|name| ColumnType::Text.field(name)).collect();
            return Ok(Found { file, fields, repeated: header.repeated, ..Found::default() });
        }
    }
    Ok(Found::default())
}

fn find_keys(files: &[InputFile], options: &ReadOptions, wanted: &[&str]) -> Result<Found> {
    let (mut keys, mut found, mut searched) = (Keys::default(), Found::default(), 0);
    if options.whole_object.is_some() && options.columns.is_none() {
        return Ok(found);
    }
    for (index, input) in files.iter().enumerate() {
        let is_enough = !keys.names.is_empty() && wanted.iter().all(|name| keys.has(name));
        if searched >= SEARCH_BYTES || (is_enough && index >= SAMPLED_FILES) {
            break;
        }
        let mut window =
            Window::open(peek(input, 2 * SEARCH_BYTES)?, &input.name, options, HEAD_LIMITS)?;
        keys.sample(&mut window, wanted)?;
        searched += window.offset;
        found.file = found.file.or((!keys.names.is_empty()).then(|| input.name.clone()));
    }
    let is_declared = |name: &str| options.types.iter().any(|(column, _)| *column == name.into());
    let mut names = keys.names.clone();
    for &name in wanted {
        match &found.file {
            _ if names.iter().any(|known| known == name) => {}
            Some(file) if !is_declared(name) => {
                let (known, size) = (listed(&keys.names), SEARCH_BYTES >> 20);
                return Err(Error::at(
                    file,
                    format!(
                        "there is no column {name:?}; the keys in the first {size} MiB of the input are {known}. \
                     A key that is rarer than that needs a type from --types"
                    ),
                ));
            }
            _ => names.push(name.into()),
        }
    }
    let field = |name: &String| {
        let mut field = ColumnType::Json.field(name);
        keys.likely(name).inspect(|likely| likely.mark(&mut field));
        field
    };
    found.fields = names.iter().map(field).collect();
    Ok(found)
}
