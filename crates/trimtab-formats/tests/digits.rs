//! Values that are spelled without Arrow's formatter.

use std::sync::Arc;

use arrow_array::{ArrayRef, Date32Array, Decimal128Array, Int32Array, Int64Array};
use arrow_schema::{DataType, Field};

fn assert_like_arrow(array: ArrayRef) {
    let field = Field::new("it", array.data_type().clone(), true);
    let ours: ArrayRef = Arc::new(trimtab_formats::to_text(&array, &field).unwrap());
    assert_eq!(&ours, &arrow_cast::cast(&array, &DataType::Utf8).unwrap());
}

#[test]
fn numbers_and_dates_are_spelled_as_arrow_spells_them() {
    // The years 0 to 9999.
    let (first, last) = (-719_528, 2_932_896);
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
        assert_like_arrow(Arc::new(decimals.clone().with_precision_and_scale(38, scale).unwrap()));
    }
}
