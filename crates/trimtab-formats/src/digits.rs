//! The usual numbers and dates as text. Arrow spells them the same, but through `fmt`, and it
//! allocates for each decimal.

use std::ops::RangeInclusive;

/// The days since 1970 whose years have four digits and no sign.
pub(crate) const PLAIN_DAYS: RangeInclusive<i32> = -719_528..=2_932_896;

#[inline]
pub(crate) fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// `units` are of the last of `scale` places.
#[inline]
pub(crate) fn decimal(units: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(units.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(units.unsigned_abs()),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend((units < 0).then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Of [`PLAIN_DAYS`].
#[inline]
pub(crate) fn date(days: i32, out: &mut Vec<u8>) {
    use chrono::Datelike;
    let date = chrono::NaiveDate::from_epoch_days(days).unwrap_or_default();
    let pair = |number: u32| [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8];
    let year = date.year() as u32;
    let [[a, b], [c, d], [e, f], [g, h]] = [year / 100, year, date.month(), date.day()].map(pair);
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Date32Array, Decimal128Array, Int32Array, Int64Array};
    use arrow_schema::{DataType, Field};

    use super::PLAIN_DAYS;

    fn assert_like_arrow(array: ArrayRef) {
        let field = Field::new("it", array.data_type().clone(), true);
        let ours: ArrayRef = Arc::new(crate::to_text(&array, &field).unwrap());
        assert_eq!(&ours, &arrow_cast::cast(&array, &DataType::Utf8).unwrap());
    }

    #[test]
    fn they_are_spelled_as_arrow_spells_them() {
        let (first, last) = PLAIN_DAYS.into_inner();
        let days = (first..=last).step_by(97).chain([last]).map(Some).chain([None]);
        assert_like_arrow(Arc::new(Date32Array::from_iter(days)));
        assert_like_arrow(Arc::new(Date32Array::from(vec![first - 1])));
        assert_like_arrow(Arc::new(Date32Array::from(vec![last + 1])));
        assert_like_arrow(Arc::new(Int32Array::from(vec![Some(i32::MIN), None, Some(0)])));
        assert_like_arrow(Arc::new(Int64Array::from(vec![Some(i64::MIN), None, Some(7)])));
        let powers = (0..38).map(|power| 10i128.pow(power));
        let units = powers.flat_map(|ten| [ten, ten - 1, -ten, 1 - ten]).map(Some).chain([None]);
        let decimals = Decimal128Array::from_iter(units);
        for scale in [-2, 0, 1, 2, 20, 38] {
            assert_like_arrow(Arc::new(
                decimals.clone().with_precision_and_scale(38, scale).unwrap(),
            ));
        }
    }
}
