//! The timestamps of Spark, Hive and Impala.
//!
//! They are a day and its nanoseconds. The decoder's default is a count of nanoseconds, which wraps
//! around outside the years 1678 to 2261, and such tables often use 9999-12-31 for "no end".

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::Result;

/// Has INT96 columns read in microseconds, unless the file's writer has noted their unit.
pub(crate) fn in_microseconds(found: ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let mut notes = found.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let leaves = found.parquet_schema().columns().iter();
    let mut is_int96 = leaves.map(|leaf| leaf.physical_type() == Type::INT96);
    if !is_int96.clone().any(|it| it) || notes.any(|note| note.key == ARROW_SCHEMA_META_KEY) {
        return Ok(found);
    }
    let fields: Vec<_> =
        found.schema().fields().iter().map(|field| retyped(field, &mut is_int96)).collect();
    let schema = Schema::new_with_metadata(fields, found.schema().metadata.clone());
    let options = ArrowReaderOptions::new().with_schema(schema.into());
    ArrowReaderMetadata::try_new(found.metadata().clone(), options)
}

/// `is_int96` tells of each leaf, from this field's first on.
fn retyped(field: &Field, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(retyped(item, is_int96)),
        DataType::Map(entry, is_sorted) => DataType::Map(retyped(entry, is_int96), *is_sorted),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|member| retyped(member, is_int96)).collect())
        }
        _ if is_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    Arc::new(field.clone().with_data_type(data_type))
}
