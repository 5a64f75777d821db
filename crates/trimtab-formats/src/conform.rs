//! Makes batches of different schemas alike, without changing a value.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, ListArray, RecordBatch, RecordBatchOptions, StructArray, new_null_array,
};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};

use crate::error::listed;
use crate::render::{is_binary, strict_cast};
use crate::{Error, Result, is_json, to_json};

/// The narrowest schema that holds the rows of both. Columns are matched by name.
pub fn widen(first: &Schema, second: &Schema) -> Result<Schema> {
    Ok(Schema::new(widen_fields(first.fields(), second.fields())?))
}

fn widen_fields(first: &Fields, second: &Fields) -> Result<Fields> {
    let added = second.iter().filter(|field| first.find(field.name()).is_none());
    let widened = |field: &Field| match second.find(field.name()) {
        Some((_, other)) => widen_field(field, other),
        None => Ok(field.clone().with_nullable(true)),
    };
    first.iter().chain(added).map(|field| widened(field)).collect()
}

fn widen_field(first: &Field, second: &Field) -> Result<Field> {
    use DataType::{Decimal128, Float64, Int64, List, Null, Struct, Timestamp};
    let like = |field: &Field| Ok(field.clone().with_name(first.name()).with_nullable(true));
    let data_type = match (plain(first.data_type()), plain(second.data_type())) {
        _ if is_json(first) => return like(first),
        _ if is_json(second) => return like(second),
        (Null, _) => return like(second),
        (List(one), List(other)) => List(widen_field(&one, &other)?.into()),
        (Struct(one), Struct(other)) => Struct(widen_fields(&one, &other)?),
        (one, other) if one == other || other == Null => one,
        (one, other) if one.is_integer() && other.is_integer() => Int64,
        (Decimal128(_, one), Decimal128(_, other)) => Decimal128(38, one.max(other)),
        (Decimal128(_, scale), other) | (other, Decimal128(_, scale)) if other.is_integer() => {
            Decimal128(38, scale)
        }
        (one, other) if one.is_numeric() && other.is_numeric() => Float64,
        (Timestamp(one, zone), Timestamp(other, other_zone))
            if zone.is_some() == other_zone.is_some() =>
        {
            Timestamp(one.max(other), zone)
        }
        (one, other) => {
            let name = first.name();
            return Err(Error::Batch(format!("column {name:?} holds both {one} and {other}")));
        }
    };
    like(&first.clone().with_data_type(data_type))
}

/// The usual type for the same values.
pub(crate) fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::LargeList(item) => DataType::List(item.clone()),
        other => other.clone(),
    }
}

/// The batch with the columns of `schema`, matched by name. One that it lacks is null. One too
/// many is an error, and so is a value that the new type does not hold exactly.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if batch.schema_ref() == schema {
        return Ok(batch.clone());
    }
    let (from, rows) = (batch.schema_ref().fields(), batch.num_rows());
    batch_of(schema, conform_columns(batch.columns(), from, schema.fields(), rows)?, rows)
}

/// A batch that has its rows even without columns.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

fn conform_columns(
    columns: &[ArrayRef],
    from: &Fields,
    to: &Fields,
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    if let Some(extra) = from.iter().find(|field| to.find(field.name()).is_none()) {
        let known = listed(to.iter().map(|field| field.name()));
        return Err(Error::Batch(format!("column {:?} is not among {known}", extra.name())));
    }
    let column = |field: &Field| match from.find(field.name()) {
        Some((index, old)) => conform_array(&columns[index], old, field),
        None => Ok(new_null_array(field.data_type(), rows)),
    };
    to.iter().map(|field| column(field)).collect()
}

pub(crate) fn conform_array(array: &ArrayRef, from: &Field, to: &Field) -> Result<ArrayRef> {
    let (old, new) = (array.data_type(), to.data_type());
    let refuse = |why: &str| Error::Batch(format!("column {:?} is {old}, {why} {new}", to.name()));
    match (old, new) {
        _ if is_json(to) && !is_json(from) => strict_cast(&to_json(array, from)?, new),
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(new, array.len())),
        _ if is_json(from) && !is_json(to) => Err(refuse("and holds JSON, but should be plain")),
        _ if old == new => Ok(array.clone()),
        _ if plain(old) != *old => conform_array(&strict_cast(array, &plain(old))?, from, to),
        (DataType::Struct(old), DataType::Struct(new)) => {
            let columns = conform_columns(array.as_struct().columns(), old, new, array.len())?;
            let nulls = array.nulls().cloned();
            Ok(Arc::new(StructArray::try_new_with_length(
                new.clone(),
                columns,
                nulls,
                array.len(),
            )?))
        }
        (DataType::List(old), DataType::List(new)) => {
            let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            let items = conform_array(&items, old, new)?;
            Ok(Arc::new(ListArray::try_new(new.clone(), offsets, items, nulls)?))
        }
        _ if family(old) != family(&plain(new)) => Err(refuse("but should be")),
        _ => {
            let is_exact =
                |cast: &ArrayRef| strict_cast(cast, old).is_ok_and(|back| &back == array);
            let cast = strict_cast(array, new).ok().filter(is_exact);
            cast.ok_or_else(|| refuse("and has a value that would change as"))
        }
    }
}

/// Values keep their meaning only within a family.
fn family(data_type: &DataType) -> String {
    match data_type {
        number if number.is_numeric() => "number".into(),
        bytes if is_binary(bytes) => "bytes".into(),
        nested if nested.is_nested() => "nested".into(),
        DataType::Timestamp(_, zone) => format!("timestamp {}", zone.is_some()),
        DataType::Date32 | DataType::Date64 => "date".into(),
        DataType::Time32(_) | DataType::Time64(_) => "time".into(),
        DataType::Duration(_) => "duration".into(),
        other => other.to_string(),
    }
}
