//! Chopping, stealing and second attempts, with programs that are slow on purpose.

use std::collections::BTreeSet;

use crate::support::{EXECUTORS, Sandbox, numbered};

/// Lists each key's values, so that a lost, doubled or misplaced piece shows. It is its own merge.
const JOIN: &str = r#"BEGIN { FS = "\t" }
NR == 1 || $1 != key { if (NR > 1) print ""; key = $1; printf "%s\t%s", $1, $2; next }
{ printf ",%s", $2 }
END { if (NR) print "" }"#;

/// Half of the rows have the key `hot`.
pub fn skewed(rows: usize) -> Sandbox {
    let key = |row: usize| {
        if row.is_multiple_of(2) { "hot".into() } else { format!("k{}", row * 7 % 41) }
    };
    let line = |row| format!("{}\t{}\n", key(row), row * 37 % 1001);
    let sandbox = Sandbox::with_input((0..rows).map(line).collect::<String>());
    sandbox.write("join", JOIN);
    // Passes lines on, with a pause after each whose key is $1, or in worker $2 after every one.
    let slow = r#"while IFS= read -r line; do
        [ "${line%%$'\t'*}" != "$1" ] && [ "$TRIMTAB_WORKER" != "$2" ] || sleep 0.01
        printf '%s\n' "$line"
    done"#;
    sandbox.write("slow", slow);
    sandbox
}

/// The job's output and summary.
pub fn run(sandbox: &Sandbox, flags: &str) -> (Vec<u8>, String) {
    let job = format!("trimtab run in -o out --overwrite --no-sync {flags} 2> summary");
    sandbox.succeeds(&job);
    (sandbox.records("out"), sandbox.read("summary"))
}

fn has_stolen(summary: &str) -> bool {
    summary.contains(" steal") && !summary.contains("by 0 steals")
}

#[test]
fn a_chopped_key_is_merged_in_order_and_in_its_place() {
    let sandbox = skewed(6000);
    for order in ["", "--sorted", "--order-by 2:int:desc", "--per-key", "--reducers 5 --sorted"] {
        let job = format!("--reduce 'awk -f join' {order}");
        let (whole, summary) = run(&sandbox, &format!("{job} --workers 1"));
        assert!(!summary.contains("chopped"));
        for settings in ["--workers 7", "--workers 3 --memory 400K --executor processes"] {
            let (merged, summary) =
                run(&sandbox, &format!("{job} --merge 'awk -f join' {settings}"));
            assert!(merged == whole, "{order} {settings}");
            assert!(summary.contains("chopped") && !summary.contains(" 0 chopped"), "{summary}");
        }
    }
}

#[test]
fn a_merged_key_may_be_any_typed_columns() {
    let rows = (0..4000).map(|row| format!("x\t{:03}\t{}\n", row % 2, row % 3 / 2));
    let sandbox = Sandbox::with_input(rows.collect::<String>());
    sandbox.write("count", r#"{ n[$3 "\t" $2 + 0]++ } END { for (k in n) print k "\t" n[k] }"#);
    sandbox.write("sum", r#"{ n[$1 "\t" $2] += $3 } END { for (k in n) print k "\t" n[k] }"#);
    let flags =
        "--key 3,2:int:desc --sorted --workers 6 --reduce 'awk -f count' --merge 'awk -f sum'";
    assert_eq!(run(&sandbox, flags).0, b"0\t1\t1334\n0\t0\t1333\n1\t1\t666\n1\t0\t667\n");
}

#[test]
fn all_pieces_of_a_key_get_the_same_spelling_of_it() {
    let sandbox = Sandbox::with_input("1\n".to_owned() + &"1.0\n".repeat(999));
    let job = "--key 1:float --per-key --chop concat --workers 4 --reduce 'echo $TRIMTAB_KEY'";
    let names = String::from_utf8(run(&sandbox, job).0).unwrap();
    assert!(names.lines().count() > 1 && names.lines().all(|name| name == "1"), "{names}");
}

#[test]
fn with_merge_a_line_that_does_not_begin_with_its_key_fails_the_job() {
    let sandbox = skewed(600);
    let job = |reduce, merge| {
        format!("trimtab run in -o out --workers 4 --reduce '{reduce}' --merge '{merge}'")
    };
    sandbox.fails(&job("uniq -c", "cat"), &["the reducer `uniq -c`", "must begin with a key"]);
    sandbox.fails(&job("cat", "wc -l"), &["the merge program `wc -l`", "must begin with a key"]);
}

#[test]
fn concat_shares_a_hot_key_among_parts_and_without_it_no_key_is_cut() {
    let sandbox = skewed(6000);
    let parts_with_hot =
        || sandbox.parts("out").iter().filter(|part| sandbox.read(part).contains("hot")).count();
    let (whole, _) = run(&sandbox, "--reduce cat --workers 8");
    assert_eq!(parts_with_hot(), 1);
    let (chopped, _) = run(&sandbox, "--reduce cat --workers 8 --chop concat");
    assert!(chopped == whole && parts_with_hot() >= 4);
}

#[test]
fn keys_that_are_nearly_all_empty_are_shared_too() {
    let row =
        |row: usize| if row.is_multiple_of(10) { format!("k{row}\t1\n") } else { "\t1\n".into() };
    let sandbox = Sandbox::with_input((0..20_000).map(row).collect::<String>());
    let (whole, _) = run(&sandbox, "--reduce cat --workers 1");
    assert!(run(&sandbox, "--reduce cat --chop concat --workers 4 --balance chop").0 == whole);
    assert!(sandbox.parts("out").iter().all(|part| sandbox.read(part).lines().count() < 6000));
}

#[test]
fn fixed_reducers_get_heavy_keys_packed_apart() {
    let sizes = [("a", 400), ("b", 400), ("c", 300), ("d", 300)];
    let heavy = sizes.map(|(key, rows)| format!("{key}\n").repeat(rows)).concat();
    let sandbox = Sandbox::with_input(heavy);
    assert_eq!(run(&sandbox, "--reducers 2 --reduce 'wc -l'").0, b"700\n700\n");
}

#[test]
fn keys_on_a_small_grid_sort_into_even_parts() {
    let rows = (0..200_000u64).map(|row| format!("{}\t{}\t{row}\n", row % 9 / 8, row * row % 5));
    let sandbox = Sandbox::with_input(rows.collect::<String>());
    sandbox.succeeds("trimtab sort in -o out --key 1,2 --workers 8 --balance chop --no-sync");
    let sizes: BTreeSet<_> =
        sandbox.parts("out").iter().map(|part| sandbox.read(part).len()).collect();
    assert!(
        sizes.len() > 1 && sizes.last().unwrap() * 10 < sizes.first().unwrap() * 13,
        "{sizes:?}"
    );
}

#[test]
fn a_key_is_cut_while_it_is_being_reduced_and_then_merged() {
    let sandbox = skewed(1200);
    let (expected, _) = run(&sandbox, "--reduce 'awk -f join'");
    for executor in EXECUTORS {
        let job = "--reduce 'bash slow hot | awk -f join' --merge 'awk -f join' --workers 8";
        // To this cost model the hot key looks like any other.
        let (found, summary) = run(&sandbox, &format!("{job} {executor} --cost key=1"));
        assert!(found == expected && has_stolen(&summary), "{executor}: {summary}");
    }
}

#[test]
fn a_slow_workers_mapper_and_reducer_are_stolen_from() {
    let sandbox = skewed(1600);
    for step in ["--map 'bash slow - 0'", "--reduce 'bash slow - 1' --chop concat"] {
        let (expected, _) = run(&sandbox, &format!("{step} --workers 1").replace("- 0", "- -"));
        for executor in EXECUTORS {
            let (found, summary) = run(&sandbox, &format!("{step} --workers 2 {executor}"));
            assert!(found == expected && has_stolen(&summary), "{step} {executor}: {summary}");
        }
    }
}

#[test]
fn a_tiny_input_keeps_every_worker_busy() {
    let sandbox = Sandbox::with_input(numbered(240));
    for step in ["--map", "--reduce"] {
        let job = format!("{step} 'cat > /dev/null; sleep 0.3; echo $TRIMTAB_WORKER' --workers 4");
        let workers = String::from_utf8(run(&sandbox, &job).0).unwrap();
        assert_eq!(workers.lines().collect::<BTreeSet<_>>().len(), 4, "{step}");
    }
}

#[test]
fn a_stuck_task_gets_a_second_attempt_if_the_job_allows_it() {
    for executor in EXECUTORS {
        let sandbox = skewed(2000);
        let (expected, _) = run(&sandbox, "--reduce cat --reducers 2 --sorted");
        let reducer =
            "cat; echo reporter:counter:job,reducers,1 >&2; sleep 0.1; ! mkdir once || sleep 3600";
        let job = format!(
            "--reduce '{reducer}' --reducers 2 --sorted --workers 2 --speculate {executor}"
        );
        let (found, summary) = run(&sandbox, &job);
        assert!(found == expected && summary.contains("job.reducers: 2"), "{summary}");
        assert!(!summary.contains("retried") && sandbox.leftovers().is_empty(), "{summary}");
    }
}

#[test]
fn bad_balancing_flags_are_refused() {
    let sandbox = skewed(10);
    for (flags, says) in [
        ("--cost rows=1", "is not key, record"),
        ("--cost key=-1", "must be a number"),
        ("--merge cat", "--reduce"),
        ("--reduce cat --merge cat --chop concat", "cannot be used with"),
    ] {
        let script = format!("trimtab run in -o out {flags} 2> message || echo $?");
        assert_eq!(sandbox.prints(&script), "2\n");
        assert!(sandbox.read("message").contains(says), "{flags}");
    }
}
