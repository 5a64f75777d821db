//! `--check-contract`.

use crate::balancing::{run, skewed};

#[test]
fn a_reducer_that_keeps_its_contract_passes_and_counts_once() {
    let sandbox = skewed(3000);
    sandbox.write("count", r#"{ print; print "reporter:counter:a,rows,1" > "/dev/stderr" }"#);
    for job in [
        "--reduce 'awk -f count' --chop concat",
        "--reduce 'awk -f count | awk -f join' --merge 'awk -f join'",
    ] {
        let (checked, summary) = run(&sandbox, &format!("{job} --check-contract"));
        assert!(checked == run(&sandbox, job).0 && summary.contains("a.rows: 3000"), "{summary}");
    }
    assert_eq!(run(&sandbox, "--reduce 'wc -l' --reducers 1 --check-contract").0, b"3000\n");
}

#[test]
fn a_broken_contract_names_a_key_and_publishes_nothing() {
    let sandbox = skewed(3000);
    sandbox
        .write("mean", r#"{ n[$1]++; s[$1] += $2 } END { for (k in n) print k "\t" s[k] / n[k] }"#);
    for (job, says) in [
        ("--reduce 'awk -f join' --chop concat", "another when cut"),
        ("--reduce 'awk -f mean' --merge 'awk -f mean'", "another when cut"),
        ("--reduce 'head -n 3'", "after other keys"),
    ] {
        let job = format!("trimtab run in -o out --sorted --workers 1 --check-contract {job}");
        sandbox.fails(&job, &["key \"", "contract check failed", says]);
    }
}
