//! `--sample N`.

use crate::support::*;

#[test]
fn the_first_lines_are_taken_whatever_the_files_and_workers() {
    let sandbox = Sandbox::new();
    let lines = numbered(100_000);
    sandbox.write("in/a", &lines[..21]);
    sandbox.write("in/b", "");
    sandbox.write("in/c.gz", compressed(CODECS[0], &lines[21..70]));
    sandbox.write("in/d", &lines[70..]);
    sandbox.write("in/e.gz", "never opened");
    for executor in EXECUTORS {
        for count in [1, 3, 4, 10, 60_000, 100_000] {
            let job = format!("trimtab run in --map cat --sample {count} --workers 3 {executor}");
            assert!(sandbox.prints(&job) == lines[..7 * count], "{job}");
        }
    }
    assert_eq!(sandbox.prints("trimtab sort in/a -r --sample 99"), "000002\n000001\n000000\n");
    assert_eq!(
        sandbox.prints("seq 9 | trimtab run - --reducers 1 --reduce 'wc -l' --sample 4"),
        "4\n"
    );
    assert_says(&sandbox.succeeds("trimtab count in --sample 5").stderr, &["read 5 lines"]);
    assert_says(&sandbox.run("trimtab count in").stderr, &["required", "--output"]);
}

#[test]
fn a_sample_is_printed_as_text_and_changes_no_file() {
    let sandbox = Sandbox::with_input("a\nb\n");
    sandbox.write("in.csv", "k,v\nb,\"two\nlines\"\nbad\na,1\nc,3\n");
    sandbox.succeeds("trimtab sort in -o old");
    let before = sandbox.list(".");
    assert_eq!(
        sandbox.prints("trimtab sort in -o old --overwrite --compress gzip --sample 1"),
        "a\n"
    );
    for command in
        ["sort", "sort -o out.parquet --partition-by k", "table create --key k --partitions 1"]
    {
        let rows = sandbox.prints(&format!("trimtab {command} in.csv --malformed bad --sample 2"));
        assert_eq!(sorted(&rows), ["a,1", "b,\"two", "k,v", "lines\""], "{command}");
    }
    assert_eq!((sandbox.list("."), &sandbox.records("old")[..]), (before, &b"a\nb\n"[..]));
}

#[test]
fn a_sample_takes_only_the_start_of_a_pipe() {
    let sandbox = Sandbox::new();
    let script = "{ seq 20000000 && touch drained || :; } | trimtab sort - --sample 2";
    assert_eq!(sandbox.prints(script), "1\n2\n");
    assert!(!sandbox.path("drained").exists());
}
