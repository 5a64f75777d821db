//! Rows in and out of jobs.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab::rows::arrow_array::{ArrayRef, Float64Array, Int64Array, NullArray};
use trimtab::rows::formats::{ParquetReader, lines};
use trimtab::rows::{ColumnType, Format, ReadOptions, RecordBatch, Rows};
use trimtab::{Error, ExecutorKind, Job, Jobs, Result};

use crate::support::{MIB, Sandbox, argument, assert_fails, is_first, path};
use crate::{Story, stories};

pub const STORIES: &[Story] = stories![
    structs_go_through_every_format,
    steals_and_retries_set_each_malformed_row_aside_once,
    an_error_in_a_later_step_names_its_line,
    parts_of_different_schemas_come_to_agree,
    whole_objects_keep_keys_that_vary,
];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    zip: String,
    cents: Option<i64>,
    note: String,
}

fn read(job: &Job, options: ReadOptions) -> Result<Rows> {
    job.read_rows(
        [path(job, "in")],
        ReadOptions { format: argument(job, 0).parse().ok(), ..options },
    )
}

fn setting_aside(job: &Job) -> ReadOptions {
    ReadOptions { malformed: Some(path(job, "aside")), ..ReadOptions::default() }
}

/// One row, whose columns depend on the number.
fn changing(number: i64) -> RecordBatch {
    let value: ArrayRef = match number {
        ..10 => Arc::new(NullArray::new(1)),
        10..19_999 => Arc::new(Int64Array::from(vec![number])),
        _ => Arc::new(Float64Array::from(vec![0.5])),
    };
    let late =
        (number == 19_999).then(|| ("late", Arc::new(Int64Array::from(vec![1])) as ArrayRef));
    RecordBatch::try_from_iter(late.into_iter().chain([("value", value)])).unwrap()
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("convert-sales", |job| {
        let sales = read(job, ReadOptions::default())?.records::<Sale>();
        let columns =
            [("note", ColumnType::Text), ("zip", ColumnType::Text), ("cents", ColumnType::Int)];
        Ok(sales
            .into_rows(columns)
            .write_rows(path(job, "out"), argument(job, 1).parse::<Format>()?.into())?)
    })
    .with("slow-rows", |job| {
        let marker = path(job, "failed once");
        let rows = read(job, setting_aside(job))?.records::<(u32, String)>();
        let checked = rows.flat_map(move |(number, note), out| {
            if *number < 400 {
                std::thread::sleep(Duration::from_millis(2));
            } else if *number == 3001 && is_first(&marker) {
                return Err("once".into());
            }
            out.emit((*number, note.clone()));
            Ok(())
        });
        Ok(checked.collect())
    })
    .with("refuse-13", |job| {
        let batches = read(job, setting_aside(job))?.batches().flat_map::<u8>(|batch, _| {
            let mut text = Vec::new();
            lines::write(batch, &mut text)?;
            let row = text.split(|&byte| byte == b'\n').position(|line| line.starts_with(b"13\t"));
            row.map_or(Ok(()), |row| Err(Error::Record("unlucky".into()).in_row(row).into()))
        });
        Ok(batches.collect())
    })
    .with("changing-schema", |job| {
        let batches =
            read(job, ReadOptions::default())?.records::<(i64,)>().map(|row| changing(row.0));
        Ok(batches.write_rows(path(job, "out"), argument(job, 1).parse::<Format>()?.into())?)
    })
    .with("whole-objects", |job| {
        let options = ReadOptions { whole_object: Some("line".into()), ..ReadOptions::default() };
        Ok(read(job, options)?.into_text().write(path(job, "out")))
    })
}

fn structs_go_through_every_format(executor: ExecutorKind) {
    let csv = "note,zip,cents\n\"a, \"\"b\"\"\nc\",007,-5\n,7,\n";
    let sandbox = Sandbox::new([csv]);
    let engine = sandbox.engine(executor, 2, 64 * MIB);
    for pair in ["csv", "parquet", "jsonl", "tsv", "csv"].windows(2) {
        let summary =
            sandbox.run_on(&engine, &format!("convert-sales {}", pair.join(" "))).unwrap();
        assert_eq!(summary.output_records, 2);
        fs::remove_dir_all(sandbox.path("in")).unwrap();
        fs::rename(sandbox.path("out"), sandbox.path("in")).unwrap();
    }
    assert_eq!(fs::read_to_string(sandbox.path("in/part-00000.csv")).unwrap(), csv);
    let bad =
        Sandbox::new(["zip,note,cents\n1,a,2\n1,b,2.5\n"]).run(executor, "convert-sales csv csv");
    assert_fails(bad, &["0.txt, line 3", "column \"cents\" is \"2.5\""]);
}

fn steals_and_retries_set_each_malformed_row_aside_once(executor: ExecutorKind) {
    let row = |number: u32| match number % 10 {
        0 => format!("{number},\"a\nb\",extra\n"),
        _ => format!("{number},\"1,x\n2,y\"\n"),
    };
    let sandbox =
        Sandbox::new([format!("number,note\n{}", (0..6000).map(row).collect::<String>())]);
    let summary = sandbox.run_on(&sandbox.engine(executor, 4, 64 * MIB), "slow-rows csv").unwrap();
    assert!(summary.steals > 0 && summary.retries == 1);
    let good = (0..6000).filter(|number| number % 10 > 0).map(|number| (number, "1,x\n2,y".into()));
    assert_eq!(summary.records::<(u32, String)>().unwrap(), good.collect::<Vec<_>>());
    let aside = fs::read_to_string(sandbox.path("aside")).unwrap();
    let found: Vec<_> = aside
        .lines()
        .map(|line| line.split('\t').collect::<Vec<_>>())
        .map(|row| format!("{} {}", row[1], row[3]))
        .collect();
    let expected =
        (0..6000).step_by(10).map(|number| format!("{} {number},\"a\\nb\",extra", 2 * number + 2));
    assert_eq!(found, expected.collect::<Vec<_>>());
    assert_eq!(summary.counters["malformed rows set aside"], 600);
}

fn an_error_in_a_later_step_names_its_line(executor: ExecutorKind) {
    let text = format!("n,note\n{}13,x\n14,x\n", "1,\"a\nb\"\n\nmalformed\n".repeat(20_000));
    let sandbox = Sandbox::new([text]);
    assert_fails(sandbox.run(executor, "refuse-13 csv"), &["0.txt, line 80002: unlucky"]);
    assert!(!sandbox.path("aside").exists());
}

fn parts_of_different_schemas_come_to_agree(executor: ExecutorKind) {
    let sandbox = Sandbox::new([format!("n\n{}", crate::support::numbers(0..20_000))]);
    let parts = || {
        sandbox
            .list("out")
            .into_iter()
            .filter(|name| name.starts_with("part-"))
            .map(|name| sandbox.path("out").join(name))
    };

    assert!(sandbox.run(executor, "changing-schema csv parquet").unwrap().parts > 2);
    let mut text = Vec::new();
    for part in parts() {
        let file = ParquetReader::open(&part).unwrap();
        assert_eq!(
            file.schema().fields()[..],
            [ColumnType::Float.field("value").into(), ColumnType::Int.field("late").into()]
        );
        file.batches().unwrap().for_each(|batch| lines::write(&batch.unwrap(), &mut text).unwrap());
    }
    let middle: String = (10..19_999).map(|number| format!("{number}.0\t\\N\n")).collect();
    assert!(text == format!("{}{middle}0.5\t1\n", "\\N\t\\N\n".repeat(10)).as_bytes());

    sandbox.run(executor, "changing-schema csv csv").unwrap();
    let bodies = parts().map(|part| {
        fs::read_to_string(part).unwrap().strip_prefix("value,late\n").unwrap().to_owned()
    });
    let middle: String = (10..19_999).map(|number| format!("{number},\n")).collect();
    assert!(bodies.collect::<String>() == format!("{}{middle}0.5,1\n", "\"\",\n".repeat(10)));
}

fn whole_objects_keep_keys_that_vary(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["{\"a\": 1e400}\r\n\n[1]\n{\"b\":{\"c\":null}}"]);
    sandbox.run(executor, "whole-objects jsonl").unwrap();
    assert_eq!(sandbox.lines(), ["{\"a\": 1e400}", "[1]", "{\"b\":{\"c\":null}}"]);
}
