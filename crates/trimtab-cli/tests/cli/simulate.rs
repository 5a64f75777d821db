//! `trimtab simulate`, on described jobs and on finished ones.

use crate::support::*;

/// The column of seconds.
fn seconds(table: &str) -> Vec<f64> {
    let rows = table.lines().skip_while(|line| !line.contains("Seconds")).skip(1);
    rows.map(|row| row.split_whitespace().nth(2).unwrap().parse().unwrap()).collect()
}

#[test]
fn a_described_job_is_timed_on_each_cluster() {
    let table = Sandbox::new().prints(
        "trimtab simulate --maps 64 --map-seconds 3 --copies 0 --reduce-seconds 32 --start-up 0 \
         --slots 2 --nodes 1,4,16",
    );
    assert_says(&table, &["A simulation"]);
    assert_eq!(seconds(&table), [112.0, 28.0, 7.0]);
}

#[test]
fn the_greedy_rule_is_slower_and_dies_with_a_node() {
    let (sandbox, command) = (Sandbox::new(), "trimtab simulate --maps 800 --nodes 20 --greedy");
    let [ours, greedy] = seconds(&sandbox.prints(command))[..] else { panic!("two rows") };
    assert!(ours < greedy);
    let table = sandbox.prints(&format!("{command} --lose-at 15"));
    assert_says(&table, &["greedy   fails with its node at 15.00 s"]);
    assert_eq!(table.matches("fails").count(), 1);
}

#[test]
fn a_finished_job_scales_only_as_far_as_its_work_can_be_cut() {
    let sandbox = Sandbox::with_input(numbered(20_000));
    let speed_up = |input: &str, flags: &str| {
        let run = format!("trimtab run {input} -o out --overwrite --workers 1 {flags}");
        sandbox.succeeds(&run);
        // A thousand times as slow, so that nothing else shows.
        let report = sandbox.read("out/_balancer/report.json");
        let slower = |line: &str| match line.contains("seconds\": ") && !line.contains("null") {
            true => {
                let (name, number) = line.split_once(": ").unwrap();
                let comma = if number.ends_with(',') { "," } else { "" };
                let number: f64 = number.trim_end_matches(',').parse().unwrap();
                format!("{name}: {}{comma}", number * 1e3)
            }
            false => line.into(),
        };
        sandbox.write("out/_balancer/report.json", report.lines().map(slower).collect::<String>());
        let table = sandbox.prints("trimtab simulate out --nodes 1,16");
        assert_says(&table, &["The job took", "on 1 workers"]);
        seconds(&table)[0] / seconds(&table)[1]
    };
    sandbox.succeeds("gzip -k in");
    let slow = "'sleep 0.5; cat'";
    assert!(speed_up("in", &format!("--map {slow}")) > 3.0);
    assert!(speed_up("in.gz", &format!("--map {slow}")) < 1.1);
    assert!(speed_up("in", &format!("--reduce {slow} --reducers 1")) < 1.5);
}

#[test]
fn what_cannot_be_simulated_is_refused() {
    let sandbox = Sandbox::new();
    let refused = |script: &str, says: &[&str]| {
        let finished = sandbox.run(script);
        assert_eq!(finished.status.code(), Some(2), "{script}");
        assert_says(&finished.stderr, says);
    };
    refused("trimtab simulate", &["OUT"]);
    sandbox.fails("trimtab simulate nowhere", &["nowhere", "report.json"]);
    refused("trimtab simulate out --spread 1", &["cannot be used with"]);
    refused("trimtab simulate --maps 1 --nodes 0", &["--nodes"]);
    refused("trimtab simulate --maps 1 --map-seconds NaN", &["a number from 0"]);
    refused("trimtab simulate --maps 1 --nodes 10000 --slots 4096", &["at most 64000"]);
    refused("trimtab simulate --maps 1 --placement remote-mapper=1", &["at least local"]);
}
