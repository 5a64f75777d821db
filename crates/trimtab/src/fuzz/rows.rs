use serde::de::IgnoredAny;
use serde_json::Value;
use trimtab_formats::arrow_array::cast::AsArray;
use trimtab_formats::{ColumnType, Limits, Quoting, ReadOptions, Result, Source};
use trimtab_io::{Codec, Split, list_inputs, plan_splits};

/// The good rows, and the line and the fault of each other one.
#[derive(Debug, Default, PartialEq)]
struct Rows {
    good: Vec<Vec<Option<String>>>,
    malformed: Vec<(u64, String)>,
}

/// Splits of a CSV file give what the whole file gives.
///
/// The input is a byte of options, one that says where to cut, and the file.
pub fn csv(input: &[u8]) -> bool {
    let [bits, step, text @ ..] = input else { return false };
    let is_set = |bit: u8| bits >> bit & 1 == 1;
    let options = ReadOptions {
        delimiter: is_set(0).then_some(','),
        quoting: if is_set(1) { Quoting::None } else { Quoting::Quotes },
        header: is_set(2).then_some(is_set(3)),
        skip_rows: is_set(4).into(),
        ..ReadOptions::default()
    };
    let options = if is_set(7) { options.columns(["a"]) } else { options };
    read_both_ways("rows.csv", text, options, *step).is_some()
}

/// The same for JSON Lines, whose values must also be those that serde_json finds.
///
/// The input is a byte that says where to cut, and the file.
pub fn json_lines(input: &[u8]) -> bool {
    let [step, text @ ..] = input else { return false };
    let options = ReadOptions::default().columns(["a"]).typed("a", ColumnType::Json);
    let Some(rows) = read_both_ways("rows.jsonl", text, options, *step) else { return false };
    // Other texts may have a byte order mark, or lines that end at CR.
    if text.starts_with(b"{") && text.ends_with(b"\n") {
        let mut good = rows.good.iter();
        for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)) {
            let fault = rows.malformed.iter().find(|row| row.0 == number);
            let row = (fault.is_none() && !line.is_empty()).then(|| good.next());
            match (serde_json::from_slice(line), row.map(Option::unwrap)) {
                // serde_json keeps the last of a repeated key.
                (_, None) if fault.is_some_and(|fault| fault.1.ends_with("twice")) => {}
                (Ok(Value::Object(mut object)), row) => {
                    let value = row.unwrap_or_else(|| panic!("{fault:?}"))[0].as_deref();
                    let value = serde_json::from_str::<Value>(value.unwrap_or("null"));
                    assert_eq!(value.unwrap(), object.remove("a").unwrap_or_default());
                }
                (Ok(_), row) => assert_eq!(row, None),
                // Numbers past a float's range are JSON, though no `Value`.
                (Err(_), Some(_)) => _ = serde_json::from_slice::<IgnoredAny>(line).unwrap(),
                (Err(_), None) => {}
            }
        }
    }
    true
}

fn read_both_ways(name: &str, text: &[u8], options: ReadOptions, step: u8) -> Option<Rows> {
    let scratch = super::scratch();
    let inputs = vec![scratch.path().join(name)];
    let options = ReadOptions { malformed: Some(scratch.path().join("aside")), ..options };
    std::fs::write(&inputs[0], text).unwrap();
    let file = std::fs::File::open(&inputs[0]).unwrap().into();
    // A compressed file is never cut.
    Codec::of_file(&inputs[0], &file).unwrap().is_none().then_some(())?;
    let settled = Source::settle(&inputs, &options).ok()?;
    let whole = plan_splits(&list_inputs(&inputs).unwrap(), 1).concat().pop()?;
    let source = Source::new(inputs, options, &settled).unwrap();

    let (step, mut rest, mut splits) = (u64::from(step) + 1, whole.clone(), Vec::new());
    while step < rest.size() && splits.len() < 4 {
        let (head, tail) = rest.cut_at(step);
        splits.extend(head);
        rest = tail;
    }
    splits.push(rest);
    let expected = read(&source, &[whole], 1 << 16).map_err(|error| error.to_string());
    assert_eq!(read(&source, &splits, step).map_err(|error| error.to_string()), expected);
    expected.ok()
}

fn read(source: &Source, splits: &[Split], step: u64) -> Result<Rows> {
    let mut rows = Rows::default();
    for split in splits {
        let mut reader =
            source.open(split, Limits { block: step as usize, longest_row: 1 << 20 })?;
        while let Some(batch) = reader.next_batch(reader.bytes_done() + step, &mut |_| {})? {
            for row in 0..batch.rows.num_rows() {
                let columns = batch.rows.columns().iter().map(|column| column.as_string::<i32>());
                let cells = columns.map(|column| column.iter().nth(row)?.map(String::from));
                rows.good.push(cells.collect());
            }
            rows.malformed.extend(batch.malformed.into_iter().map(|row| (row.line, row.why)));
        }
    }
    Ok(rows)
}
