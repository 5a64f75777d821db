//! `trimtab plan`, and jobs that follow a plan.

use crate::balancing::{run, skewed};
use crate::support::{EXECUTORS, sorted};

const PLAN: &str = "trimtab plan in --reducers 4 --max-sample 1 -o plan.json --overwrite";

#[test]
fn a_chopping_plan_gives_even_parts_with_the_same_records() {
    let sandbox = skewed(40_000);
    for chopping in ["hash", "round-robin", "range"] {
        let job = "--map cat --order-by 2:int --chop concat";
        let shown =
            sandbox.prints(&format!("{PLAN} {job} --chopping {chopping} --max-load-factor 0.2"));
        assert!(
            shown.contains("confidence") && shown.contains("\"hot\" to [0, 1, 2, 3]"),
            "{shown}"
        );
        let (found, _) =
            run(&sandbox, &format!("{job} --plan plan.json {}", EXECUTORS[chopping.len() % 2]));
        assert!(sorted(&String::from_utf8(found).unwrap()) == sorted(&sandbox.read("in")));
        let lines: Vec<_> =
            sandbox.parts("out").iter().map(|part| sandbox.read(part).lines().count()).collect();
        assert!(
            lines.len() == 4 && lines.iter().all(|&lines| lines < 12_000),
            "{chopping}: {lines:?}"
        );
    }
}

#[test]
fn keys_that_a_plan_chopped_by_range_are_merged_in_order() {
    let sandbox = skewed(6000);
    let job = "--order-by 2:int:desc --reduce 'awk -f join' --merge 'awk -f join'";
    sandbox.succeeds(&format!("{PLAN} {job} --chopping range"));
    assert!(
        run(&sandbox, &format!("{job} --plan plan.json")).0
            == run(&sandbox, &format!("{job} --sorted")).0
    );
}

#[test]
fn a_compressed_file_of_many_keys_is_planned_and_checked() {
    let sandbox = skewed(10);
    sandbox.succeeds("{ seq 150000; seq 100000 | sed 's,.*,hot,'; } | gzip > in.gz");
    let job = "in.gz --reducers 4 --chop concat";
    let shown = sandbox.prints(&format!("trimtab plan {job} --chopping round-robin"));
    assert!(shown.contains("chopped: 1.") && shown.contains("gets 1.0"), "{shown}");
    sandbox.succeeds(&format!("trimtab plan {job} --chopping round-robin -o - > plan.json"));
    let checked = "--chop concat --reduce cat --plan plan.json --check-contract";
    assert_eq!(sandbox.prints(&format!("trimtab run in.gz -o - {checked} | wc -l")), "250000\n");
}

#[test]
fn sampling_stops_at_its_cap_and_says_so() {
    let shown = skewed(400_000).prints("trimtab plan in --reducers 64");
    assert!(shown.starts_with("Sampled 1") && shown.contains("raise --max-sample"), "{shown}");
}

#[test]
fn a_plan_that_would_change_the_result_or_makes_no_sense_is_refused() {
    let sandbox = skewed(6000);
    sandbox.succeeds(&format!("{PLAN} --chop concat --chopping hash"));
    sandbox
        .write("future.json", sandbox.read("plan.json").replace("\"version\":1", "\"version\":2"));
    for (command, says) in [
        ("run in -o out --plan plan.json --reduce cat", "does not allow"),
        ("run in -o out --plan plan.json --chop concat --sorted", "in order"),
        ("run in -o out --plan plan.json --chop concat --reducers 3", "for 4 reducers"),
        ("run in -o out --plan plan.json --map cat", "shuffles"),
        ("run in -o out --plan future.json", "version is 2"),
        ("run in -o out --plan in", "not a plan"),
        ("plan in", "--reducers"),
        ("plan in --reducers 2 -o plan.json", "already exists"),
        ("plan in --reducers 2 -o in --overwrite", "only an earlier plan"),
        ("run in -o out --plan plan.json --order-by 2:int --reduce cat --merge cat", "range"),
        ("plan in --reducers 2 --confidence 1", "--confidence"),
        ("plan in --reducers 2 --max-sample 0", "--max-sample"),
        ("plan in --reducers 2 --chopping hash", "does not allow"),
        ("plan in --reducers 2 --chop concat --chopping range", "--order-by"),
        ("plan in --reducers 2 --map false", "the mapper `false`"),
    ] {
        let finished = sandbox.run(&format!("trimtab {command}"));
        assert!(
            !finished.status.success() && finished.stderr.contains(says),
            "{command}: {}",
            finished.stderr
        );
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn a_report_shows_a_planned_key_once_and_a_failed_job_keeps_its_plan() {
    let sandbox = skewed(6000);
    let job = "--order-by 2:int --reduce 'awk -f join' --merge 'awk -f join'";
    sandbox.succeeds(&format!("{PLAN} {job} --chopping range"));
    run(&sandbox, &format!("{job} --reducers 4 --plan plan.json"));
    let report = sandbox.read("out/_balancer/report.json");
    assert_eq!(report.matches(r#"\"hot\""#).count(), 1, "{report}");
    assert!(report.contains(r#""pieces": 4"#) && report.contains(r#""kind": "merge""#), "{report}");

    let failing = "trimtab run in -o new --chop concat --reduce false --plan plan.json";
    sandbox.fails(&format!("XDG_STATE_HOME=$PWD/kept {failing}"), &["report is in"]);
    sandbox.succeeds("cmp kept/trimtab/failed-*/plan.json plan.json");
    sandbox.fails(&format!("XDG_STATE_HOME=$PWD/in {failing}"), &["`false`", "warning: cannot"]);
}
