//! Lists of columns on the command line, by name or by position.

use std::str::FromStr;

use trimtab::rows::arrow_schema::{DataType, Field};
use trimtab::rows::formats::lines::holds_numbers;
use trimtab::rows::{Column, ColumnType, Schema};
use trimtab::{Columns, Error, Result};

const DIRECTIONS: [&str; 2] = ["asc", "desc"];

/// Cuts at each `separator` that is not within double quotes or parentheses.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut depth) = (false, 0);
    text.split(move |character| {
        is_quoted ^= character == '"';
        if !is_quoted {
            depth += i32::from(character == '(') - i32::from(character == ')');
        }
        character == separator && !is_quoted && depth <= 0
    })
    .map(str::trim)
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// A number is a position, counted from 1, unless it is in double quotes.
fn column(text: &str) -> std::result::Result<Column, String> {
    match text.parse::<i64>() {
        Ok(position @ 1..) => Ok(Column::Position(position as usize - 1)),
        Err(_) if !text.is_empty() => Ok(unquoted(text).into()),
        _ => Err(format!("{text:?} is not a column's name or number; the first is 1")),
    }
}

/// Members between commas.
#[derive(Clone, Debug)]
pub struct List<T>(pub Vec<T>);

impl<T: FromStr<Err = String>> FromStr for List<T> {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<List<T>, String> {
        split(text, ',').map(str::parse).collect::<std::result::Result<_, _>>().map(List)
    }
}

/// `NAME` or `NAME:TYPE`.
#[derive(Clone, Debug)]
pub struct Typed {
    name: String,
    pub column_type: Option<ColumnType>,
}

impl FromStr for Typed {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Typed, String> {
        match split(text, ':').collect::<Vec<_>>()[..] {
            [name] if !name.is_empty() => Ok(Typed { name: name.into(), column_type: None }),
            [name, word] if !name.is_empty() => {
                Ok(Typed { name: name.into(), column_type: Some(word.parse()?) })
            }
            _ => Err(format!(
                "{text:?} is not NAME or NAME:TYPE; put a name that has a colon in double quotes"
            )),
        }
    }
}

impl Typed {
    pub fn name(&self) -> &str {
        unquoted(&self.name)
    }

    pub fn column(&self) -> Result<Column> {
        column(&self.name).map_err(Error::Usage)
    }
}

/// A column with the words for its order, such as `price:float:desc`.
#[derive(Clone, Debug)]
pub struct Key {
    pub column: Column,
    words: Vec<String>,
}

pub type Keys = List<Key>;

/// For a command that only asks whether keys are equal.
pub fn plain_keys(text: &str) -> std::result::Result<Keys, String> {
    let keys = Some(text.parse::<Keys>()?).filter(Keys::is_plain);
    keys.ok_or("keys are only matched here, so they take no type or direction; see --types".into())
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Key, String> {
        let mut pieces = split(text, ':');
        let key = Key {
            column: column(pieces.next().unwrap_or_default())?,
            words: pieces.map(String::from).collect(),
        };
        let hint = |why| format!("{why}; put a name that has a colon in double quotes");
        key.at(0, None).parse::<Columns>().map(|_| key).map_err(hint)
    }
}

impl Key {
    /// As [`Columns`] spells it.
    fn at(&self, index: usize, usual_type: Option<&str>) -> String {
        let is_typed = self.words.iter().any(|word| !DIRECTIONS.contains(&&word[..]));
        let words = usual_type
            .filter(|_| !is_typed)
            .into_iter()
            .chain(self.words.iter().map(String::as_str));
        words.fold((index + 1).to_string(), |text, word| format!("{text}:{word}"))
    }
}

fn usual_type(field: &Field) -> Option<&'static str> {
    match field.data_type() {
        _ if holds_numbers(field) => Some("float"),
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => Some("time"),
        _ => None,
    }
}

impl Keys {
    /// The first `count` columns.
    pub fn first(count: usize) -> Keys {
        List((0..count).map(|index| Key { column: index.into(), words: Vec::new() }).collect())
    }

    pub fn columns(&self) -> impl Iterator<Item = Column> {
        self.0.iter().map(|key| key.column.clone())
    }

    /// Whether no column has a type or a direction that matters.
    pub fn is_plain(&self) -> bool {
        self.0.iter().all(|key| key.at(0, None).parse().is_ok_and(|one: Columns| one.is_plain()))
    }

    /// For lines whose columns have no names.
    pub fn in_lines(&self) -> Result<Columns> {
        self.resolve(|key| match &key.column {
            Column::Position(index) => Ok(key.at(*index, None)),
            name => Err(format!(
                "the lines that are grouped have no header to find {name} in; give its position"
            )),
        })
    }

    /// For the lines of rows, in which `find` gives a column's index.
    /// A column of numbers or times is ordered as such, unless its key says otherwise.
    pub fn in_rows(
        &self,
        schema: &Schema,
        find: impl Fn(&Column) -> std::result::Result<usize, String>,
    ) -> Result<Columns> {
        self.resolve(|key| {
            find(&key.column).map(|index| key.at(index, usual_type(schema.field(index))))
        })
        .map(Columns::escaped)
    }

    fn resolve(
        &self,
        spell: impl Fn(&Key) -> std::result::Result<String, String>,
    ) -> Result<Columns> {
        let spelled = self.0.iter().map(spell).collect::<std::result::Result<Vec<_>, _>>();
        spelled.and_then(|spelled| spelled.join(",").parse()).map_err(Error::Usage)
    }
}
