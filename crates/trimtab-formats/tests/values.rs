//! No value changes on its way through text, or into a wider schema.

use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::types::Int64Type;
use arrow_array::*;
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use trimtab_formats::{
    ColumnType, Format, ParquetReader, Resources, Target, conform, lines, widen,
};

fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, array)| (name, array, true)),
    )
    .unwrap()
}

#[test]
fn columns_of_every_kind_come_back_from_lines() {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for (key, is_valid) in [(Some("a\t\"b"), true), (None, true), (None, false)] {
        key.inspect(|key| map.keys().append_value(key)).inspect(|_| map.values().append_value(1));
        map.append(is_valid).unwrap();
    }
    let text: ArrayRef = Arc::new(StringArray::from(vec![Some("\\N\t\r\n"), Some(""), None]));
    let floats: ArrayRef =
        Arc::new(Float64Array::from(vec![0.1 + 0.2, f64::NAN, f64::NEG_INFINITY]));
    let member = |name, array: &ArrayRef| {
        (Arc::new(Field::new(name, array.data_type().clone(), true)), array.clone())
    };
    let lists = [Some(vec![Some(i64::MAX), None]), Some(vec![]), None];
    let decimals = Decimal128Array::from(vec![Some(-5), Some(10i128.pow(30)), None]);
    let times = vec![Some(-1_500_000_001), Some(0), None];
    let all = batch(vec![
        ("struct", Arc::new(StructArray::from(vec![member("t", &text), member("f", &floats)]))),
        ("text", text),
        ("floats", floats),
        ("map", Arc::new(map.finish())),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))),
        ("bytes", Arc::new(BinaryArray::from(vec![Some(&b"\xff\0"[..]), Some(b""), None]))),
        ("u64", Arc::new(UInt64Array::from(vec![Some(u64::MAX), Some(0), None]))),
        ("bool", Arc::new(BooleanArray::from(vec![Some(true), Some(false), None]))),
        ("decimal", Arc::new(decimals.with_precision_and_scale(38, 2).unwrap())),
        ("date", Arc::new(Date32Array::from(vec![Some(-1), Some(20_000), None]))),
        ("time", Arc::new(Time64MicrosecondArray::from(vec![Some(1), Some(0), None]))),
        ("naive", Arc::new(TimestampNanosecondArray::from(times.clone()))),
        (
            "zoned",
            Arc::new(TimestampNanosecondArray::from(times.clone()).with_timezone("Europe/Paris")),
        ),
        ("duration", Arc::new(DurationNanosecondArray::from(times))),
        ("null", Arc::new(NullArray::new(3))),
    ]);
    for rows in [all.slice(1, 2), all] {
        let mut text = Vec::new();
        lines::write(&rows, &mut text).unwrap();
        assert_eq!(lines::read(&text, rows.schema_ref(), true).unwrap(), rows);
    }
}

#[test]
fn text_is_never_rounded_to_fit_a_type() {
    for (type_name, good, bad) in [
        ("int", " 007 ", &["1.5", "1e3", "9223372036854775808", "1,000"][..]),
        ("decimal(4,2)", "12.500", &["1.005", "123.4", "1e-3", "x"]),
        ("date", "2027-01-31", &["2027-01-31 08:00:00", "01/02/2027", "2027-02-30"]),
        (
            "timestamp",
            "2027-01-31 08:00:00.25",
            &["2027-01-31T08:00:00+01:00", "2027-01-31 08:00:00.1234567"],
        ),
        ("timestamptz", "2027-01-31T08:00:00Z", &["1800000000"]),
        ("json", "[1, {}]", &["{", "abc"]),
    ] {
        let schema =
            Arc::new(Schema::new(vec![type_name.parse::<ColumnType>().unwrap().field("c")]));
        let read = |cell| lines::read(format!("{cell}\n\n").as_bytes(), &schema, true);
        assert_eq!(read(good).unwrap().column(0).null_count(), 1, "{good}");
        for cell in bad {
            assert!(read(cell).unwrap_err().to_string().contains(cell), "{cell}");
        }
    }
}

#[test]
fn schemas_widen_only_as_far_as_values_stay_the_same() {
    let of = |array: ArrayRef| batch(vec![("c", array)]);
    let (small, large) = (
        of(Arc::new(Int64Array::from(vec![3]))),
        of(Arc::new(Int64Array::from(vec![(1 << 53) + 1]))),
    );
    let (floats, text) =
        (of(Arc::new(Float64Array::from(vec![3.0]))), of(Arc::new(StringArray::from(vec!["3"]))));
    let wide = Arc::new(widen(small.schema_ref(), floats.schema_ref()).unwrap());
    assert_eq!(wide.field(0).data_type(), &DataType::Float64);
    assert_eq!(conform(&small, &wide).unwrap(), floats);
    assert!(conform(&large, &wide).unwrap_err().to_string().contains("would change"));
    assert!(conform(&text, small.schema_ref()).is_err());
    assert!(
        widen(small.schema_ref(), text.schema_ref())
            .unwrap_err()
            .to_string()
            .contains("both Int64 and Utf8")
    );
}

#[test]
fn times_in_seconds_are_written_in_a_unit_that_parquet_has() {
    let folder = tempfile::tempdir().unwrap();
    let (target, files) =
        (Target::new(folder.path(), Format::Parquet.into()).unwrap(), folder.path().join("files"));
    let resources = Resources { codec: None, sync: false, memory: 1 << 20, block: 1 << 10 };
    let mut writer = target.writer(files.clone(), resources).unwrap();
    writer.write(&batch(vec![("at", Arc::new(TimestampSecondArray::from(vec![2])))])).unwrap();
    writer.finish().unwrap();
    let parts = target.arrange(&[files], resources).unwrap();
    let read =
        ParquetReader::open(&parts[0].staged).unwrap().batches().unwrap().next().unwrap().unwrap();
    assert_eq!(read.column(0).data_type(), &DataType::Timestamp(TimeUnit::Millisecond, None));
    assert_eq!(read, batch(vec![("at", Arc::new(TimestampMillisecondArray::from(vec![2000])))]));
}
