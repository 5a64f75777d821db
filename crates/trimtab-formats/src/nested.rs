//! JSON into columns of any type. It undoes [`crate::to_json`].

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, ListArray, MapArray, StringArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};
use serde_json::value::RawValue;

use crate::cells::{Faults, parse};
use crate::error::{excerpt, listed};
use crate::read::members_of;
use crate::render::{json_string, strict_cast};
use crate::{Result, is_json};

/// `None` and `null` are both null.
pub(crate) fn from_json(
    mut cells: Vec<Option<&str>>,
    field: &Field,
    faults: &mut Faults,
) -> Result<ArrayRef> {
    cells.iter_mut().for_each(|cell| *cell = cell.filter(|&json| json != "null"));
    let nulls = Some(cells.iter().map(Option::is_some).collect::<NullBuffer>());
    let unfit = |json, wanted: &str| {
        format!("{:?} is {}, which is not {wanted}", field.name(), excerpt(json))
    };
    Ok(match field.data_type() {
        _ if is_json(field) => strict_cast(&StringArray::from(cells), field.data_type())?,
        DataType::Struct(fields) => {
            let columns = columns_from_json(&cells, fields, faults)?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, cells.len())?)
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            let (items, offsets) =
                flatten(&cells, faults, |json| items_of(json).ok_or_else(|| unfit(json, "a list")));
            let items = within(&offsets, faults, |faults| {
                from_json(items.into_iter().map(Some).collect(), item, faults)
            })?;
            strict_cast(
                &ListArray::try_new(item.clone(), offsets, items, nulls)?,
                field.data_type(),
            )?
        }
        DataType::Map(entry, is_sorted) => {
            let (members, offsets) = flatten(&cells, faults, |json| {
                members_of(json).map_err(|_| unfit(json, "an object"))
            });
            let empty = arrow_array::new_empty_array(entry.data_type());
            let pair = empty.as_struct().fields();
            let columns = within(&offsets, faults, |faults| {
                let keys =
                    parse(members.iter().map(|(key, _)| Some(key)).collect(), &pair[0], faults)?;
                Result::Ok(vec![
                    keys,
                    from_json(
                        members.iter().map(|(_, json)| Some(*json)).collect(),
                        &pair[1],
                        faults,
                    )?,
                ])
            })?;
            let entries = StructArray::try_new(pair.clone(), columns, None)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *is_sorted)?)
        }
        DataType::Union(..) | DataType::ListView(_) | DataType::LargeListView(_) => {
            return Err(crate::Error::Batch(format!(
                "text cannot be read as {}",
                field.data_type()
            )));
        }
        _ => {
            let text = |json| json_string(json).unwrap_or(Cow::Borrowed(json));
            parse(cells.into_iter().map(|cell| cell.map(text)).collect(), field, faults)?
        }
    })
}

/// Of objects, whose keys are the fields' names, or of arrays with a member for each field.
pub(crate) fn columns_from_json(
    cells: &[Option<&str>],
    fields: &Fields,
    faults: &mut Faults,
) -> Result<Vec<ArrayRef>> {
    let mut columns = vec![vec![None; cells.len()]; fields.len()];
    for (row, json) in cells.iter().enumerate().filter_map(|(row, cell)| Some((row, (*cell)?))) {
        let placed: Option<Vec<_>> = match json.starts_with('[') {
            true => items_of(json)
                .filter(|items| items.len() == fields.len())
                .map(|items| (0..).zip(items).collect()),
            false => members_of(json).ok().and_then(|members| {
                members.into_iter().map(|(key, json)| Some((fields.find(&key)?.0, json))).collect()
            }),
        };
        match placed {
            Some(placed) => {
                placed.into_iter().for_each(|(index, json)| columns[index][row] = Some(json))
            }
            None => {
                let names = listed(fields.iter().map(|field| field.name()));
                faults.add(row, format!("{} does not fit the columns {names}", excerpt(json)));
            }
        }
    }
    columns.into_iter().zip(fields).map(|(cells, field)| from_json(cells, field, faults)).collect()
}

fn items_of(json: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// The members of all cells, and where each cell's start.
fn flatten<'a, T>(
    cells: &[Option<&'a str>],
    faults: &mut Faults,
    split: impl Fn(&'a str) -> std::result::Result<Vec<T>, String>,
) -> (Vec<T>, OffsetBuffer<i32>) {
    let (mut all, mut lengths) = (Vec::new(), Vec::new());
    for (row, cell) in cells.iter().enumerate() {
        let members = cell.and_then(|json| split(json).map_err(|why| faults.add(row, why)).ok());
        lengths.push(members.as_ref().map_or(0, Vec::len));
        all.extend(members.into_iter().flatten());
    }
    (all, OffsetBuffer::from_lengths(lengths))
}

/// Blames the faults of members on the cells that hold them.
fn within<T>(offsets: &[i32], faults: &mut Faults, build: impl FnOnce(&mut Faults) -> T) -> T {
    let mut inner = Faults::default();
    let built = build(&mut inner);
    for (member, why) in inner.0 {
        faults.add(offsets.partition_point(|&start| start as usize <= member) - 1, why);
    }
    built
}
