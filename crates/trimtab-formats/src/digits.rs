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
