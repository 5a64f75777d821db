//! One spelling for each JSON number. Python writes `1.0` and `1e-05` where JavaScript writes `1`
//! and `0.00001`.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Field;

use crate::conform::batch_of;
use crate::lines::holds_numbers;
use crate::render::build;
use crate::{Result, is_json, to_json, to_text};

/// A number that needs more zeros than these gets an exponent.
const MOST_ZEROS: i64 = 20;

/// Spells equal numbers alike, without rounding, in each JSON column of numbers.
pub fn respell_numbers(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(batch.schema_ref().fields());
    let columns = columns.map(|(array, field)| match is_json(field) && holds_numbers(field) {
        true => respell_column(array, field),
        false => Ok(array.clone()),
    });
    batch_of(batch.schema_ref(), columns.collect::<Result<_>>()?, batch.num_rows())
}

/// The text of a column of numbers or of JSON, in which equal numbers are spelled alike.
pub fn respell_column(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let json = if is_json(field) { to_json(array, field) } else { to_text(array, field) }?;
    Ok(Arc::new(build(&json, |row, out| {
        let value = json.value(row);
        let other = if is_usual(value) { None } else { respelled(value) };
        out.extend(other.as_deref().unwrap_or(value).as_bytes());
    })?))
}

/// Most numbers need no other spelling, and so no allocation.
fn is_usual(json: &str) -> bool {
    let has_spare_zero = json.ends_with('0') && (json.contains('.') || json == "-0");
    json.len() <= MOST_ZEROS as usize && !has_spare_zero && !json.contains(['e', 'E'])
}

/// `None` for JSON that is not a number.
fn respelled(json: &str) -> Option<String> {
    let (sign, unsigned) = json.split_at(usize::from(json.starts_with('-')));
    unsigned.bytes().next().filter(u8::is_ascii_digit)?;
    let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_matches('0');
    // How many digits come before the point.
    let point = i64::from(power.parse::<i32>().ok()?) + all.trim_start_matches('0').len() as i64
        - fraction.len() as i64;
    let zeros = |count: i64| "0".repeat(count as usize);
    Some(match point - digits.len() as i64 {
        _ if digits.is_empty() => "0".into(),
        after @ 0..=MOST_ZEROS => format!("{sign}{digits}{}", zeros(after)),
        ..0 if point > 0 => {
            let (whole, fraction) = digits.split_at(point as usize);
            format!("{sign}{whole}.{fraction}")
        }
        ..0 if -point <= MOST_ZEROS => format!("{sign}0.{}{digits}", zeros(-point)),
        after => format!("{sign}{digits}e{after}"),
    })
}

#[test]
fn equal_numbers_get_the_first_spelling() {
    let numbers = "0 -0 0.00 0e5|1 1.0 1e0 0.1E+1|-2.5 -2.50 -25e-1|1200 1.2e3|0.00001 1e-05\
        |9007199254740993 9007199254740993.0|15e399 1.5e400|15e-401 1.5e-400";
    for equal in numbers.split('|') {
        for number in equal.split(' ') {
            assert_eq!(respelled(number).as_deref(), equal.split(' ').next(), "{number}");
            assert!(!is_usual(number) || equal.split(' ').next() == Some(number), "{number}");
        }
    }
    assert_eq!(["\"1.0\"", "true", "[1.0]"].map(respelled), [None, None, None]);
}
