//! `_balancer/` and `trimtab report`.

use trimtab::Report;

use crate::balancing::{run, skewed};
use crate::support::{Sandbox, assert_says};

#[test]
fn the_report_names_the_key_that_bounds_a_job_and_what_merging_would_gain() {
    let sandbox = skewed(300);
    let (_, summary) = run(&sandbox, "--reduce 'bash slow hot' --workers 4");
    assert_says(&summary, &["The key \"hot\" bounds stage 2", "--merge"]);
    let report = Report::open(&sandbox.path("out")).unwrap();
    let (stage, hot) = (&report.stages[1], &report.stages[1].heaviest_keys[0]);
    assert_eq!((&hot.key[..], hot.records, hot.pieces), ("\"hot\"", 150, 1));
    assert!(stage.floor_seconds <= stage.seconds && stage.hashing_seconds.unwrap() >= hot.seconds);
    assert_says(&sandbox.prints("trimtab report out"), &[&report.job_id, "150 records", "   3 |"]);
}

#[test]
fn keys_stay_text_in_the_page_and_the_terminal() {
    let sandbox = Sandbox::with_input("<script>alert(1)</script>\x1b[2J\t-1.50\n".repeat(9));
    run(&sandbox, "--key 1:desc,2:float");
    let page = sandbox.read("out/_balancer/report.html");
    assert!(page.contains("alert(1)") && !page.contains("<script") && !page.contains('\x1b'));
    let shown = sandbox.prints("trimtab report out");
    assert!(shown.contains(r"</script>\x1b[2J\t-1.5") && !shown.contains('\x1b'), "{shown}");
}

#[test]
fn measured_costs_feed_the_next_run() {
    let sandbox = skewed(300);
    run(&sandbox, "--reduce cat");
    let job = "trimtab run in -o next --reduce cat --feedback out";
    assert_says(&sandbox.run(job).stderr, &["--count-keys"]);
    run(&sandbox, "--reduce 'sleep 0.03; bash slow hot' --per-key --count-keys");
    let stage = &Report::open(&sandbox.path("out")).unwrap().stages[1];
    assert!(stage.fitted_cost.is_some() && stage.heaviest_keys[0].is_measured);
    assert_eq!(stage.heaviest_keys[0].key, "\"hot\"");
    sandbox.succeeds(job);
}

#[test]
fn a_failed_job_keeps_its_report_at_a_printed_path() {
    let sandbox = skewed(10);
    let message = sandbox.run("trimtab run in -o out --reduce 'exit 7' --workers 1").stderr;
    let path = message.split("report is in ").nth(1).unwrap().split(")\n").next().unwrap();
    assert_says(
        &sandbox.prints(&format!("trimtab report {path}")),
        &["failed after", "exit status 7"],
    );
    assert_eq!(Report::open(path.as_ref()).unwrap().stages[1].attempts.len(), 3);
}

#[test]
fn a_report_that_cannot_be_saved_is_only_a_warning() {
    let sandbox = Sandbox::with_input("a\n");
    let finished = sandbox.succeeds("ulimit -f 1; trimtab count in -o out");
    assert_says(&finished.stderr, &["warning", "report"]);
    assert_eq!(sandbox.list("out"), ["_SUCCESS", "part-00000"]);
}

#[test]
fn a_failed_task_names_a_command_that_reruns_only_it() {
    let lines: String = (0..1000).map(|number| format!("{number}\n")).collect();
    for role in ["--map", "--reduce"] {
        let sandbox = Sandbox::with_input(&lines);
        let program = "tee -a seen | awk '$1 == 777 && !ENVIRON[\"MENDED\"] { exit 3 }'";
        sandbox.write("program", program);
        let flags = "--workers 4 --retries 0 --balance chop";
        let job = format!("trimtab run in -o out {role} 'sh program' {flags}");
        let said = sandbox.prints(&format!("XDG_STATE_HOME=$PWD/kept {job} 2>&1 || true"));
        let rerun = said.split("only that task again:\n").nth(1).unwrap().trim();
        sandbox.fails(rerun, &["exit status 3"]);
        sandbox.succeeds(&format!("rm seen; MENDED=1 {rerun}; [ ! -e out ]"));
        let seen = sandbox.prints("cat seen");
        assert!(seen.lines().any(|line| line == "777") && seen.lines().count() < 500, "{role}");
        if role == "--map" {
            let refused = sandbox.prints(&format!("echo more >> in; {rerun} 2>&1 || true"));
            assert!(refused.contains("in is not the input it was"), "{refused}");
            sandbox.write("other", &lines);
            let other = rerun.replace(" in ", " other ");
            assert!(sandbox.prints(&format!("{other} 2>&1 || true")).contains("not the input"));
        }
    }
}
