//! What a job that goes well gives back.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;

use serde::{Deserialize, Serialize};
use trimtab::bstr::ByteSlice;
use trimtab::{BString, ExecutorKind, JobOptions, Jobs, fields, parse, words};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    the_summary_counts_what_was_read_and_written,
    an_empty_input_gives_a_complete_empty_output,
    steps_without_a_shuffle_keep_the_input_order,
    typed_keys_and_structs_come_back_as_they_went_in,
    records_of_another_type_are_refused,
    workers_see_side_data_as_it_was_at_submission,
    an_existing_output_stays_unless_it_may_be_overwritten,
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    place: String,
    degrees: Option<f64>,
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("count", |job| {
        let (seen, keys) = (job.counter("words"), job.counter("keys"));
        let _ = job.counter("unused");
        let grouped = input(job).group_pairs(move |line, pairs| {
            for word in words(line) {
                seen.add(1);
                pairs.emit(word, 1u64);
            }
            Ok(())
        });
        let counts = grouped.combine(|total, more| *total += more).filter(move |_| {
            keys.add(1);
            true
        });
        Ok(counts.write_tsv(path(job, "out")))
    })
    .with("even-twice", |job| {
        let twice = input(job).flat_map(|line, out| {
            let number = parse::<u64>(line)?;
            out.emit(number);
            out.emit(number);
            Ok(())
        });
        Ok(twice.filter(|number| number % 2 == 0).map(|number| number / 2).collect())
    })
    .with("warmest-first", |job| {
        let readings = input(job).flat_map(|line, out| {
            let [place, degrees] = fields(line)?;
            out.emit(Reading { place: place.to_string(), degrees: degrees.to_str()?.parse().ok() });
            Ok(())
        });
        let key = |reading: &Reading| (Reverse(reading.degrees), reading.place.clone());
        let groups = readings.group_by(key).sorted().reduce(|(degrees, place), readings, out| {
            out.emit((degrees.0, place.clone(), readings.collect::<Vec<_>>()));
            Ok(())
        });
        Ok(groups.collect())
    })
    .with("prefix", |job| {
        let prefix = job.side_data(path(job, "prefix"))?;
        // The first build is the submitter's, so no worker can have read the file.
        let _ = fs::remove_file(path(job, "prefix"));
        let lines = input(job).map(move |line| [&prefix[..], line].concat());
        Ok(lines.write_lines(path(job, "out")))
    })
}

fn the_summary_counts_what_was_read_and_written(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["a b a\n\n", "b a c"]);
    let summary = sandbox.run(executor, "count").unwrap();
    assert_eq!(sorted(sandbox.lines()), ["a\t3", "b\t2", "c\t1"]);
    assert_eq!((summary.input_files, summary.input_bytes, summary.input_lines), (2, 12, 3));
    assert_eq!((summary.output_records, summary.retries), (3, 0));
    assert_eq!((summary.output, summary.parts), (Some(sandbox.path("out")), sandbox.parts().len()));
    let counters = [("keys".into(), 3), ("unused".into(), 0), ("words".into(), 6)];
    assert_eq!(summary.counters, BTreeMap::from(counters));
    assert_eq!(sandbox.list("scratch"), [""; 0]);
}

fn an_empty_input_gives_a_complete_empty_output(executor: ExecutorKind) {
    let sandbox = Sandbox::new([""]);
    assert_eq!(sandbox.run(executor, "count").unwrap().output_records, 0);
    assert_eq!(sandbox.parts(), [Vec::<BString>::new()]);
    assert!(sandbox.run(executor, "even-twice").unwrap().records::<u64>().unwrap().is_empty());
}

fn steps_without_a_shuffle_keep_the_input_order(executor: ExecutorKind) {
    let sandbox = Sandbox::new([numbers(0..50_000), numbers(50_000..50_010)]);
    let records = sandbox.run(executor, "even-twice").unwrap().records::<u64>().unwrap();
    assert!(records.into_iter().eq((0..25_005).flat_map(|number| [number; 2])));
}

fn typed_keys_and_structs_come_back_as_they_went_in(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["Oslo\t-3.5\nŁódź\t?\nRome\t21\n", "Bern\t21\nOslo\t-3.5\n"]);
    let group = |degrees, place: &str, count| {
        (degrees, place.to_owned(), vec![Reading { place: place.into(), degrees }; count])
    };
    let expected = vec![
        group(Some(21.0), "Bern", 1),
        group(Some(21.0), "Rome", 1),
        group(Some(-3.5), "Oslo", 2),
        group(None, "Łódź", 1),
    ];
    let summary = sandbox.run(executor, "warmest-first").unwrap();
    assert_eq!(summary.records::<(Option<f64>, String, Vec<Reading>)>().unwrap(), expected);
}

fn records_of_another_type_are_refused(executor: ExecutorKind) {
    let summary = Sandbox::new(["2\n"]).run(executor, "even-twice").unwrap();
    let message = summary.records::<i64>().unwrap_err().to_string();
    assert!(message.contains("did not collect records of type i64"), "{message}");
}

fn workers_see_side_data_as_it_was_at_submission(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["a\n", "b\n"]);
    let engine = sandbox.engine(executor, 2, MIB);
    // Twice, since a worker that is used again must not keep the first job's bytes.
    for prefix in [&b"\xff:"[..], b"second:"] {
        fs::write(sandbox.path("prefix"), prefix).unwrap();
        sandbox.run_on(&engine, "prefix").unwrap();
        assert_eq!(sandbox.lines(), [[prefix, b"a"].concat(), [prefix, b"b"].concat()]);
    }
    assert_fails(sandbox.run_on(&engine, "prefix"), &["/prefix", "No such file"]);
}

fn an_existing_output_stays_unless_it_may_be_overwritten(executor: ExecutorKind) {
    let sandbox = Sandbox::new(["old\n"]);
    let engine = sandbox.engine(executor, 2, MIB);
    let run = || finish(sandbox.submit(&engine, "count", JobOptions::default())?);
    run().unwrap();
    fs::write(sandbox.path("in/0.txt"), "new\n").unwrap();
    assert_fails(run(), &["/out", "--overwrite"]);
    assert_eq!(sandbox.lines(), ["old\t1"]);
    sandbox.run_on(&engine, "count").unwrap();
    assert_eq!(sandbox.lines(), ["new\t1"]);
}
