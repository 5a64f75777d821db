use rustix::process::Signal;

use super::JOB;
use crate::support::{Sandbox, assert_says, is_alive, numbered, wait_until};

#[test]
fn the_last_setting_wins_and_variables_keep_their_spaces() {
    let job = format!(
        "{JOB} -numReduceTasks 2 -D mapreduce.job.reduces=9 -D mapreduce.job.name=old \
         -jobconf mapred.job.name=new -Dgone=1 -D gone= -cmdenv 'WORDS=a  b' \
         -mapper 'bash -c \"echo $mapreduce_job_reduces,$mapreduce_job_name,${{gone-none}},${{WORDS// /_}}\"'"
    );
    assert_eq!(Sandbox::with_input("x\n").prints(&job), "2,new,none,a__b\t\n");
}

#[test]
fn a_combiner_is_started_for_each_partition_and_keeps_keys_of_several_fields() {
    let sandbox = Sandbox::with_input("a\t2\tx\nb\t1\ty\na\t1\tz\nc\t1\tw\n");
    let top = format!("{JOB} -mapper cat -combiner 'head -n 1' -numReduceTasks 2");
    assert_eq!(sandbox.prints(&top), "a\t2\tx\nb\t1\ty\n");
    let two = format!("{JOB} -mapper cat -combiner tac -D stream.num.map.output.key.fields=2");
    assert_eq!(sandbox.prints(&two), "a\t1\tz\na\t2\tx\nb\t1\ty\nc\t1\tw\n");
    let commas = "-mapper 'tr \\t ,' -D stream.map.output.field.separator=, -combiner cat";
    assert_eq!(sandbox.prints(&format!("{JOB} {commas}")), "a\t2,x\na\t1,z\nb\t1,y\nc\t1,w\n");
}

#[test]
fn little_memory_changes_no_part() {
    let words: String =
        (0..60_000u64).map(|n| format!("LongValueSum:{}\t1\n", n * n % 997)).collect();
    let sandbox = Sandbox::with_input(words);
    sandbox.write("sum", "awk '{n[$1] += $2} END {for (key in n) print key \"\\t\" n[key]}'");
    let job = format!("{JOB} -mapper cat -numReduceTasks 3 --workers 2");
    let roomy = sandbox.prints(&format!("{job} -reducer aggregate"));
    assert_eq!(sandbox.prints(&format!("{job} -reducer aggregate --memory 256K")), roomy);
    let class = "org.apache.hadoop.mapred.lib.aggregate.ValueAggregatorReducer";
    assert_eq!(sandbox.prints(&format!("{job} -reducer {class} -combiner sum --memory 2M")), roomy);
    let counts = roomy.lines().map(|line| line.split_once('\t').unwrap().1.parse::<u32>().unwrap());
    assert_eq!(counts.sum::<u32>(), 60_000);
}

#[test]
fn a_program_may_stop_reading_a_large_input() {
    let job = format!("{JOB} -mapper cat -reducer 'head -n 1'");
    assert_eq!(Sandbox::with_input(numbered(200_000)).prints(&job), "000000\t\n");
}

#[test]
fn lazy_output_keeps_the_numbers_of_its_parts() {
    let sandbox = Sandbox::with_input("a\n");
    sandbox.succeeds(
        "trimtab streaming -input in -output out -mapper cat -numReduceTasks 5 -lazyOutput",
    );
    assert_eq!(sandbox.parts("out"), ["out/part-00003"]);
}

#[test]
fn a_task_has_four_attempts_unless_its_stage_says_otherwise() {
    let sandbox = Sandbox::with_input("LongValueSum:a\tmany\n");
    for (options, says) in [
        ("-mapper false", "_m_000000_3, Status : FAILED"),
        ("-mapper false --retries 1", "_m_000000_1, "),
        ("-mapper cat -reducer false -D mapred.map.max.attempts=1", "_r_000000_3, "),
        ("-mapper cat -reducer false -D mapreduce.reduce.maxattempts=6", "_r_000000_5, "),
        ("-mapper cat -reducer aggregate", "\"many\" is not a number"),
    ] {
        let finished = sandbox.run(&format!("{JOB} {options}"));
        assert_eq!(finished.status.code(), Some(1));
        assert_says(&finished.stderr, &[says]);
    }
}

#[test]
fn reading_and_reporting_put_off_the_time_out() {
    let sandbox = Sandbox::with_input(numbered(25));
    let map = "while read -r line; do sleep 0.1; done
               for i in $(seq 25); do echo reporter:status:$i >&2; sleep 0.1; done; echo done";
    sandbox.write("map", map);
    assert_eq!(
        sandbox.prints(&format!("{JOB} -mapper map -D mapred.task.timeout=2000")),
        "done\t\n"
    );
}

#[test]
fn ctrl_c_ends_the_programs_and_leaves_nothing() {
    let sandbox = Sandbox::with_input("x\n");
    sandbox.write("wait", "sleep 600 & echo $! >$1.new; mv $1.new $1; wait");
    let job = "exec trimtab streaming -files wait -input in -output out -mapper \"wait $PWD/pid\"";
    let running = sandbox.start(job);
    wait_until("the mapper runs", || sandbox.path("pid").exists());
    running.press_ctrl_c();
    running.finish().assert_died_of(Signal::INT);
    wait_until("its child is dead", || !is_alive(sandbox.read("pid").trim()));
    assert_eq!(sandbox.leftovers(), [""; 0]);
}

#[test]
fn a_configuration_file_gives_way_to_the_command_line() {
    let sandbox = Sandbox::with_input("a\t1\n");
    let file = r#"<configuration>
        <property><name>mapred.textoutputformat.separator</name><value> = </value></property>
        <property><name>mapreduce.job.reduces</name><value>5</value></property>
    </configuration>"#;
    sandbox.write("job.xml", file);
    sandbox.succeeds(
        "trimtab streaming -D mapred.reduce.tasks=1 -conf job.xml -input in -output out -mapper cat",
    );
    assert_eq!((sandbox.parts("out").len(), sandbox.read("out/part-00000")), (1, "a = 1\n".into()));
}

#[test]
fn a_time_out_names_a_child_that_was_left_on_standard_output() {
    let job = format!(
        "{JOB} -mapper 'sh -c \"sleep 600 & cat\"' -D mapred.task.timeout=2000 --retries 0"
    );
    let stderr = Sandbox::with_input("x\n").run(&job).stderr;
    assert_says(&stderr, &["timed out", "left in the background"]);
}
