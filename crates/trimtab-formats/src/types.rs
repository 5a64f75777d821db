//! The types that users declare, and the marks on fields that hold JSON.

use std::str::FromStr;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::Result;

const EXTENSION: &str = "ARROW:extension:name";
const JSON: &str = "arrow.json";
const LIKELY: &str = "trimtab:likely";

/// Arrow knows zones by name only with a database of them.
pub(crate) const UTC: &str = "+00:00";

/// What a column's values are read as. In serde's formats it is a string, such as `"int"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ColumnType {
    /// `text`: UTF-8.
    Text,
    /// `int`: 64 bits, signed.
    Int,
    /// `float`: 64 bits.
    Float,
    /// `decimal(12,2)`: that many digits, and that many of them after the point.
    Decimal(u8, i8),
    /// `bool`: `true` or `false`, `yes` or `no`, `1` or `0`.
    Bool,
    /// `date`: `2027-01-31`.
    Date,
    /// `timestamp`: `2027-01-31 08:00:00`, to the microsecond, with no zone.
    Timestamp,
    /// `timestamptz`: an instant, such as `2027-01-31T08:00:00+01:00`. No zone means UTC.
    TimestampTz,
    /// `json`: any JSON value, kept as its text.
    Json,
}

const NAMES: [(ColumnType, &str); 8] = [
    (ColumnType::Text, "text"),
    (ColumnType::Int, "int"),
    (ColumnType::Float, "float"),
    (ColumnType::Bool, "bool"),
    (ColumnType::Date, "date"),
    (ColumnType::Timestamp, "timestamp"),
    (ColumnType::TimestampTz, "timestamptz"),
    (ColumnType::Json, "json"),
];

impl ColumnType {
    /// A nullable field of this type.
    pub fn field(self, name: &str) -> Field {
        let data_type = match self {
            ColumnType::Text | ColumnType::Json => DataType::Utf8,
            ColumnType::Int => DataType::Int64,
            ColumnType::Float => DataType::Float64,
            ColumnType::Decimal(precision, scale) => DataType::Decimal128(precision, scale),
            ColumnType::Bool => DataType::Boolean,
            ColumnType::Date => DataType::Date32,
            ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            ColumnType::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        };
        let mut field = Field::new(name, data_type, true);
        if self == ColumnType::Json {
            field.metadata_mut().insert(EXTENSION, JSON);
            field.metadata_mut().insert("ARROW:extension:metadata", "");
        }
        field
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<ColumnType, String> {
        let decimal = || {
            let (precision, scale) =
                name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            let fits = (1..=38).contains(&precision) && (0..=precision as i8).contains(&scale);
            fits.then_some(ColumnType::Decimal(precision, scale))
        };
        let plain = if name == "str" { "text" } else { name };
        let known = NAMES.iter().find(|known| known.1 == plain).map(|known| known.0);
        known.or_else(decimal).ok_or_else(|| {
            let names = NAMES.map(|known| known.1).join(", ");
            format!(
                "{name:?} is not a type; the types are {names} and decimal(12,2) up to 38 digits"
            )
        })
    }
}

impl TryFrom<String> for ColumnType {
    type Error = String;

    fn try_from(name: String) -> std::result::Result<ColumnType, String> {
        name.parse()
    }
}

impl From<ColumnType> for String {
    fn from(column_type: ColumnType) -> String {
        match column_type {
            ColumnType::Decimal(precision, scale) => format!("decimal({precision},{scale})"),
            _ => NAMES.iter().filter(|known| known.0 == column_type).map(|known| known.1).collect(),
        }
    }
}

/// Whether a field's strings are JSON text: Arrow's extension type `arrow.json`.
pub fn is_json(field: &Field) -> bool {
    field.metadata().get(EXTENSION).is_some_and(|name| name == JSON)
}

/// What all the first values of an undeclared JSON column were. Later ones may be anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Likely {
    Strings,
    Numbers,
}

impl Likely {
    pub fn of(field: &Field) -> Option<Likely> {
        let mark = field.metadata().get(LIKELY)?;
        Some(if mark == "strings" { Likely::Strings } else { Likely::Numbers })
    }

    pub fn mark(self, field: &mut Field) {
        field.metadata_mut().insert(LIKELY, ["strings", "numbers"][self as usize]);
    }
}

/// A schema as an Arrow IPC stream with no batches.
pub fn schema_to_bytes(schema: &Schema) -> Result<Vec<u8>> {
    Ok(StreamWriter::try_new(Vec::new(), schema)?.into_inner()?)
}

/// Undoes [`schema_to_bytes`].
pub fn schema_from_bytes(bytes: &[u8]) -> Result<SchemaRef> {
    Ok(StreamReader::try_new(bytes, None)?.schema())
}
