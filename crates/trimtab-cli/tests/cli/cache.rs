//! Remote input on a marked mount: the cache, the homes of groups, and round robin.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use trimtab::Report;
use trimtab::report::Reads;
use trimtab_io::Codec;

use crate::support::{EXECUTORS, Sandbox, assert_says, compressed, numbered};

const NODES: &str = "--local-nodes a,b,c --workers 3";
const CACHE: &str = "--remote far --cache cache --block-size 4K --group-blocks 16";

/// A file on a mount is cached only once it has been left alone for 3 s.
fn let_files_settle() {
    std::thread::sleep(Duration::from_millis(3100));
}

/// The records of a job, and what it read.
fn run(sandbox: &Sandbox, job: &str) -> (Vec<u8>, Reads) {
    sandbox.succeeds(&format!("trimtab {job} -o out --overwrite --no-sync"));
    (sandbox.records("out"), Report::open(&sandbox.path("out")).unwrap().total_reads())
}

#[test]
fn every_format_gives_the_same_records_from_a_mount_and_from_the_cache() {
    let sandbox = Sandbox::new();
    let row = |n: usize| format!("{n},\"{}\nline \"\"{n}\"\"\"\r\n", "x".repeat(n % 97));
    sandbox.write("far/rows.csv", format!("n,text\r\n{}", (0..9000).map(row).collect::<String>()));
    sandbox.write("far/lines/a", numbered(50_000) + &"long".repeat(50_000) + "\nno end");
    sandbox.write("far/lines/b.gz", compressed(Codec::Gzip, &numbered(60_000)));
    sandbox.write("far/lines/c-no-extension", compressed(Codec::Gzip, &numbered(90_000)));
    sandbox.write("far/lines/d-empty", "");
    (0..40).for_each(|file| sandbox.write(&format!("far/lines/small-{file}"), numbered(file * 30)));
    sandbox.write("near", numbered(100));
    for format in ["jsonl", "parquet"] {
        sandbox.succeeds(&format!("trimtab sort far/rows.csv --key n -o far/rows.{format}"));
    }
    let_files_settle();
    let jobs = [
        "run near far/lines near --map cat",
        "count far/lines",
        "sort far/rows.csv --key text --output-format jsonl",
        "sort far/rows.jsonl --key text --output-format jsonl",
        "sort far/rows.parquet --key text --output-format jsonl",
    ];
    for job in jobs {
        let (expected, reads) = run(&sandbox, job);
        assert!(expected.len() > 100_000 && reads == Reads::default(), "{job}");
        for executor in EXECUTORS {
            for flags in ["--remote far --memory 8M", CACHE, &format!("{CACHE} --cache-size 64K")] {
                let (records, reads) = run(&sandbox, &format!("{job} {NODES} {executor} {flags}"));
                assert!(records == expected && reads.tasks > 0, "{job} {executor} {flags}");
            }
        }
    }
}

#[test]
fn a_second_pass_runs_where_the_first_left_its_blocks() {
    let (sandbox, text) = (Sandbox::new(), numbered(900_000));
    sandbox.write("far/in", &text);
    let_files_settle();
    for executor in EXECUTORS {
        // Nothing but the plan places these tasks, so the machine's load cannot change the counts.
        let job = format!("sort far {NODES} {CACHE} {executor} --balance chop");
        let job = format!("{job} --placement remote-mapper=1000000");
        let (records, first) = run(&sandbox, &job);
        assert!(records == text.as_bytes() && first.source_bytes >= text.len() as u64);
        assert_eq!(first.tasks, (text.len() as u64).div_ceil(64 << 10));
        let (records, second) = run(&sandbox, &job);
        assert!(records == text.as_bytes());
        assert!(second.source_bytes * 20 < text.len() as u64, "{second:?}");
        assert!(second.local_tasks * 100 >= second.tasks * 95, "{second:?}");
        assert_eq!(sandbox.list("cache").len(), 3);

        let says = ["from the source", "from the cache", "tasks local"];
        let summary = sandbox.succeeds(&format!("trimtab {job} -o out --overwrite")).stderr;
        assert_says(&summary, &[&says[..], &["on 3 nodes"]].concat());
        assert_says(&sandbox.prints("trimtab report out"), &[&says[..], &["node b: "]].concat());
        assert_says(&sandbox.read("out/_balancer/report.html"), &says);
        fs::remove_dir_all(sandbox.path("cache")).unwrap();
    }
    let pinned = format!("sort far {NODES} {CACHE} --balance chop --affinity key");
    run(&sandbox, &format!("{pinned} --placement remote-mapper=1000000"));
    let reads = Report::open(&sandbox.path("out")).unwrap().reads;
    assert_eq!(reads.iter().filter(|node| node.local_tasks > 0).count(), 1);
}

#[test]
fn a_changed_file_is_never_stale_and_a_damaged_cache_costs_a_read() {
    let (sandbox, text) = (Sandbox::new(), numbered(100_000));
    sandbox.write("far/in", &text);
    let_files_settle();
    for executor in EXECUTORS {
        let job = format!("sort far {CACHE} --cache-size 2M {executor}");
        run(&sandbox, &job);
        assert_eq!(run(&sandbox, &job).1.source_bytes, 0);
        for file in sandbox.prints("find cache -type f").lines() {
            let file = fs::File::options().write(true).open(sandbox.path(file)).unwrap();
            for offset in (40_000..file.metadata().unwrap().len()).step_by(9000) {
                file.write_all_at(b"damage", offset).unwrap();
            }
        }
        let (records, reads) = run(&sandbox, &job);
        assert!(records == text.as_bytes() && reads.source_bytes > 0 && reads.cached_bytes > 0);
    }
    // The same inode, size and time of modification.
    sandbox.succeeds(
        "touch -r far/in then; printf '!' | dd of=far/in conv=notrunc; touch -r then far/in",
    );
    for executor in EXECUTORS {
        let (records, _) = run(&sandbox, &format!("sort far {CACHE} --cache-size 2M {executor}"));
        assert!(records == format!("!{}", &text[1..]).as_bytes());
        let_files_settle();
    }
}

#[test]
fn a_file_that_changes_during_a_job_fails_it() {
    let sandbox = Sandbox::new();
    sandbox.write("far/in", numbered(900_000));
    sandbox.fails(
        "trimtab run far --remote far --workers 1 --memory 4M --map 'echo >> far/in; cat' -o out",
        &["far/in", "changed while it was being read"],
    );
}

#[test]
fn servers_take_turns_under_their_cap_and_the_records_keep_their_order() {
    let sandbox = Sandbox::new();
    let lines = |server: &str| format!("{server}-server\n").repeat(3 * 8192 / 9);
    ["x", "y", "z"].iter().for_each(|name| sandbox.write(&format!("{name}/in"), lines(name)));
    let job = "run x y z --remote x --remote y --remote z --cache cache --block-size 8K \
               --group-blocks 1 --balance chop";
    let expected = ["x", "y", "z"].map(lines).concat();

    // With several nodes, a task is one group.
    let alone = "read -r name; mkdir busy-$name; echo $name >> started; echo $name; cat; \
                 sleep 0.05; rmdir busy-$name";
    let flags = "--local-nodes a,b --workers 6 --reads-per-server 1 --retries 0";
    let (records, reads) = run(&sandbox, &format!("{job} {flags} --map 'set -e; {alone}'"));
    assert!(records == expected.as_bytes() && reads.tasks == 9, "{reads:?}");

    // Each mount is given twice, which makes two tasks of it.
    sandbox.write("near", "near\n");
    sandbox.succeeds("rm started");
    let job = "run x near x y near y --remote x --remote y --workers 1";
    let (records, _) = run(&sandbox, &format!("{job} --map '{alone}'"));
    let twice = |name| format!("{0}near\n{0}", lines(name));
    assert!(records == (twice("x") + &twice("y")).as_bytes());
    assert_eq!(sandbox.read("started"), "near\nnear\nx-server\ny-server\nx-server\ny-server\n");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let sandbox = Sandbox::with_input("a\n");
    for (flags, says) in [
        ("--cache-size 1G", "need --cache"),
        ("--cache c --cache-size 4", "--cache-size is 4 bytes"),
        ("--cache c --block-size 0", "block"),
        ("--cache c --group-blocks 0", "group"),
        ("--remote nowhere", "nowhere"),
        ("--remote . --cache in", "cannot keep a cache in"),
    ] {
        let finished = sandbox.run(&format!("trimtab count in -o out {flags}"));
        assert!(!finished.status.success() && !sandbox.path("out").exists(), "{flags}");
        assert_says(&finished.stderr, &[says]);
    }
    assert_says(&sandbox.succeeds("trimtab count in -o out --cache c").stderr, &["had no effect"]);
}
