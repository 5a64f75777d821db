use std::collections::BTreeSet;

use super::JOB;
use crate::support::{Sandbox, assert_says, sorted};

const BY_USER: &str = "-D stream.num.map.output.key.fields=2 -D num.key.fields.for.partition=1 \
                       -partitioner KeyFieldBasedPartitioner";

/// Even numbers of three digits and even digit sum, which all go to one of two reducers.
fn users() -> impl Iterator<Item = u32> {
    (0..).map(|n| 200 + n / 25 * 200 + n / 5 % 5 * 20 + n % 5 * 2).take(40)
}

fn visits() -> String {
    (0..30).flat_map(|time| users().map(move |user| format!("{user}\t{time}\tpage\n"))).collect()
}

#[test]
fn balancing_keeps_groups_whole_and_each_part_in_order() {
    let by_time = "-D mapred.output.key.comparator.class=KeyFieldBasedComparator \
                   -D mapred.text.key.comparator.options='-k2,2nr -k1,1'";
    let sandbox = Sandbox::with_input(visits());
    for (options, order) in [
        (String::new(), "-s -k1,1"),
        (BY_USER.into(), "-k1,1 -k2,2"),
        (format!("{BY_USER} {by_time} -combiner cat --memory 128K"), "-k2,2nr -k1,1"),
    ] {
        let job = format!(
            "trimtab streaming -input in -output out -mapper cat -reducer cat -numReduceTasks 2 \
             --workers 2 --overwrite {options}"
        );
        let sizes =
            || sandbox.parts("out").iter().map(|p| sandbox.read(p).lines().count()).collect();
        sandbox.succeeds(&job);
        let placed: Vec<usize> = sizes();
        assert_eq!(placed.iter().max(), Some(&1200), "{options}");

        sandbox.succeeds(&format!("{job} -D trimtab.balance=true"));
        let balanced: Vec<usize> = sizes();
        assert!(balanced.len() == 2 && balanced[0].abs_diff(600) <= 60, "{balanced:?} {options}");
        sandbox.succeeds(&format!("for part in out/part-*; do sort -c {order} $part; done"));
        let parts = [0, 1].map(|part| sandbox.read(&format!("out/part-0000{part}")));
        let [first, second]: [BTreeSet<_>; 2] =
            parts.each_ref().map(|part| part.lines().map(|line| &line[..3]).collect());
        assert!(first.is_disjoint(&second), "{options}");
        assert_eq!(sorted(&parts.concat()), sorted(&visits()));
    }
}

/// The reducer with input outlasts all else in the job, however loaded the machine is.
fn summary_of(input: &str) -> String {
    let sandbox = Sandbox::with_input(input);
    sandbox.write("slow", "if read -r line; then sleep 3; fi");
    let job = format!("{JOB} -mapper cat -reducer slow -numReduceTasks 2 --workers 2 {BY_USER}");
    sandbox.succeeds(&job).stderr
}

#[test]
fn a_straggler_by_placement_gets_a_hint() {
    assert_says(&summary_of(&visits()), &["-D trimtab.balance=true would save about"]);
}

#[test]
fn one_large_group_gets_no_false_hope() {
    let summary = summary_of(&(0..999).map(|time| format!("ann\t{time}\n")).collect::<String>());
    assert!(!summary.contains("trimtab.balance"), "{summary}");
    assert_says(&summary, &["the partitioner keeps together"]);
}
