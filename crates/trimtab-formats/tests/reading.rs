//! Any cuts of a file give each row once, as reading it from the top does.

use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use proptest::prelude::*;
use trimtab_formats::{Batch, Limits, ParquetWriter, ReadOptions, Result, Source};
use trimtab_io::{list_inputs, plan_splits};

fn read(path: &Path, options: ReadOptions, cuts: &[u64], step: u64) -> Result<Vec<Batch>> {
    let inputs = vec![path.to_owned()];
    let source = Source::new(inputs.clone(), options.clone(), &Source::settle(&inputs, &options)?)?;
    let (mut rest, mut splits) = (plan_splits(&list_inputs(&inputs)?, 1)[0][0].clone(), Vec::new());
    for &cut in cuts {
        if cut < rest.size() {
            let (head, tail) = rest.cut_at(cut);
            splits.extend(head);
            rest = tail;
        }
    }
    let mut batches = Vec::new();
    for split in splits.iter().chain([&rest]) {
        let limits = Limits { block: step.min(1 << 20) as usize, longest_row: 1 << 30 };
        let mut reader = source.open(split, limits)?;
        while let Some(batch) = reader.next_batch(reader.bytes_done() + step, &mut |_| {})? {
            batches.push(batch);
        }
    }
    Ok(batches)
}

/// The good rows of two columns and the lines of the malformed ones, one character at a time.
fn naive(text: &str) -> (Vec<Vec<String>>, Vec<u64>) {
    let (mut rest, mut line, mut good, mut bad) = (text, 2, Vec::new(), Vec::new());
    while !rest.is_empty() {
        let (start, mut fields, mut is_flawed) = (rest, Vec::new(), false);
        loop {
            let (mut field, is_quoted) = (String::new(), rest.starts_with('"'));
            rest = &rest[usize::from(is_quoted)..];
            while is_quoted
                && !rest.is_empty()
                && (!rest.starts_with('"') || rest.starts_with("\"\""))
            {
                field.push_str(&rest[..1]);
                rest = &rest[1 + usize::from(rest.starts_with('"'))..];
            }
            if is_quoted && rest.is_empty() {
                return (good, [bad, vec![line]].concat());
            }
            let (bare, after) = rest[usize::from(is_quoted)..]
                .split_at(rest.find([',', '\n']).unwrap() - usize::from(is_quoted));
            let is_last = after.starts_with('\n');
            let bare = bare.strip_suffix('\r').filter(|_| is_last).unwrap_or(bare);
            is_flawed |= is_quoted && !bare.is_empty();
            fields.push(field + bare);
            rest = &after[1..];
            if is_last {
                break;
            }
        }
        let row = &start[..start.len() - rest.len()];
        match row.trim_matches([',', '\r', '\n']) {
            "" => {}
            _ if is_flawed || fields.len() != 2 => bad.push(line),
            _ => good.push(fields),
        }
        line += row.matches('\n').count() as u64;
    }
    (good, bad)
}

fn lenient() -> ReadOptions {
    ReadOptions { delimiter: Some(','), malformed: Some("aside".into()), ..ReadOptions::default() }
}

fn texts(batches: &[Batch]) -> Vec<Vec<String>> {
    let row = |rows: &RecordBatch, row| {
        rows.columns().iter().map(|column| column.as_string::<i32>().value(row).into()).collect()
    };
    batches
        .iter()
        .flat_map(|batch| (0..batch.rows.num_rows()).map(|index| row(&batch.rows, index)))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn csv_is_read_alike_from_any_cuts_even_if_malformed(
        body in prop_oneof![
            "[ab\"\",\n\r]{0,60}\n",
            "((a|\"(a|\n|,|\"\")*\"|a\"),(|b|\"(\n|,|\"\"|b,b\n)*\")\r?\n){0,12}",
        ],
        cuts in prop::collection::vec(1..20u64, 0..12),
        step in 1..40u64,
    ) {
        let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
        std::fs::write(&file, format!("\u{feff}\"x\",y\n{body}")).unwrap();
        let batches = read(file.path(), lenient().columns(["x", "y"]), &cuts, step).unwrap();
        let bad = batches.iter().flat_map(|batch| &batch.malformed).map(|row| row.line).collect();
        prop_assert_eq!((texts(&batches), bad), naive(&body));
    }
}

#[test]
fn a_cut_far_from_any_quote_knows_whether_it_is_within_them() {
    let inner = "a,b\n".repeat(200_000);
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    let quotes = "\"\"".repeat(2_000);
    std::fs::write(&file, format!("x,y\n1,\"{quotes}\n{inner}\"\n{inner}")).unwrap();
    let rows = texts(&read(file.path(), ReadOptions::default(), &[100_003; 15], 1 << 20).unwrap());
    assert_eq!(rows[0][1], format!("{}\n{inner}", "\"".repeat(2_000)));
    assert!(rows.len() == 200_001 && rows[1..].iter().all(|row| row == &["a", "b"]));
}

#[test]
fn a_quoted_field_past_the_limit_fails_even_if_malformed_rows_are_set_aside() {
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    std::fs::write(&file, format!("x,y\n1,2\n3,\"{}\"\n", "aaaaaaa\n".repeat((4 << 20) + 1)))
        .unwrap();
    let message = read(file.path(), lenient(), &[], 1 << 20).unwrap_err().to_string();
    assert!(
        message.contains("line 3: a quoted field is longer than the limit of 32 MiB"),
        "{message}"
    );
}

#[test]
fn parquet_is_read_alike_from_any_cuts() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("numbers.parquet");
    let batch = |start| {
        let numbers = Arc::new(Int64Array::from_iter_values(start..start + 700)) as ArrayRef;
        RecordBatch::try_from_iter([("other", numbers.clone()), ("n", numbers)]).unwrap()
    };
    // With no memory, each batch is a row group.
    let mut writer = ParquetWriter::create(&path, batch(0).schema(), None, 0).unwrap();
    (0..7).for_each(|group| writer.write(&batch(group * 700)).unwrap());
    writer.finish(false).unwrap();
    for (cuts, step) in [(&[][..], 1 << 20), (&[1, 2, 3, 20_000, 7][..], 333), (&[4_001; 30], 5)] {
        let batches = read(&path, ReadOptions::default().columns(["n"]), cuts, step).unwrap();
        let numbers = batches
            .iter()
            .flat_map(|batch| batch.rows.column(0).as_primitive::<Int64Type>().values());
        assert!(numbers.copied().eq(0..4900), "{cuts:?}");
    }
}
