use crate::support::{Sandbox, assert_says};

#[test]
fn what_cannot_be_honoured_is_refused_before_any_work() {
    let sandbox = Sandbox::with_input("x\n");
    sandbox.write("other/in", "");
    for (options, says) in [
        ("-reducer com.example.Sum", "Java class com.example.Sum"),
        ("-combiner org.apache.hadoop.mapred.lib.LongSumReducer", "LongSumReducer"),
        ("-partitioner com.example.HashPartitioner", "it has HashPartitioner"),
        ("-inputformat SequenceFileInputFormat", "SequenceFileInputFormat"),
        ("-outputformat org.apache.hadoop.mapred.SequenceFileOutputFormat", "SequenceFileOutput"),
        ("-D mapred.output.key.comparator.class=a.B", "a.B"),
        ("-D mapred.output.value.groupfn.class=a.C", "a.C"),
        ("-D mapred.output.compress=true -D mapred.output.compression.codec=a.Lzo", "a.Lzo"),
        ("-inputreader StreamXmlRecord,begin=a", "-inputreader"),
        ("-io typedbytes", "typedbytes"),
        ("-mapdebug script", "-mapdebug"),
        ("-background", "-background"),
        ("-reducers 2", "unknown option -reducers"),
        ("-reducer python3 sum.py", "needs quotes"),
        ("-reducer absent.py", "no program \"absent.py\""),
        ("-numReduceTasks -1", "not a whole number"),
        ("-D trimtab.balanced=true", "only trimtab.balance"),
        ("-D novalue", "NAME=VALUE"),
        (
            "-partitioner KeyFieldBasedPartitioner -D mapred.text.key.partitioner.options=-k1,x",
            "-k1,x",
        ),
        (
            "-partitioner TotalOrderPartitioner -numReduceTasks 2 -D mapreduce.totalorderpartitioner.path=in",
            "SequenceFile",
        ),
        ("-files absent", "absent"),
        ("-files in,other/in", "have the name in"),
        ("-files in#../up", "plain name"),
        ("-input viewfs://cluster/in", "viewfs://"),
        ("--balance hash", "--balance"),
        ("--workers none", "--workers"),
    ] {
        let job =
            format!("trimtab streaming -input in -output out -mapper \"touch $PWD/ran\" {options}");
        sandbox.fails(&job, &[says]);
        assert!(!sandbox.path("ran").exists(), "{options}");
    }
    sandbox.fails("trimtab streaming -input in", &["-output"]);
    sandbox.fails("trimtab hadoop jar mine.jar -input in -output out", &["runs no Java"]);
    sandbox.fails("trimtab hadoop jar mine.jar WordCount in out", &["runs no Java"]);
}

#[test]
fn a_missing_input_or_an_existing_output_exits_with_five() {
    let sandbox = Sandbox::with_input("x\n");
    sandbox.succeeds("trimtab streaming -input in -output out");
    for (paths, says) in
        [("-input absent -output new", "absent"), ("-input in -output out", "exists")]
    {
        let finished = sandbox.run(&format!("trimtab streaming {paths}"));
        assert_eq!(finished.status.code(), Some(5));
        assert_says(&finished.stderr, &[says]);
    }
    let quiet = sandbox.succeeds("trimtab --overwrite streaming -input in -q -output out");
    assert_eq!(quiet.stderr, "");
}

#[test]
fn a_second_mapper_is_dropped_with_a_warning() {
    let job = "trimtab streaming -input in -output - -mapper cat -mapper false";
    let finished = Sandbox::with_input("x\n").succeeds(job);
    assert_eq!(finished.stdout, b"x\t\n");
    assert_says(&finished.stderr, &["WARN trimtab: -mapper is given twice"]);
}

#[test]
fn secrets_are_not_shown() {
    let sandbox = Sandbox::with_input("x\n");
    for (words, says) in [
        ("streaming -input in -output - -verbose -D my.pass=hush", "my.pass=(hidden)"),
        ("streaming -input in -output - -verbose -D mapreduce.map.env=A=hush", "job.reduces=1"),
        ("streaming -jobconf A=1 B=hush", "unexpected argument \"B=\""),
        ("streaming -cmdenv=B=hush", "unknown option -cmdenv="),
        ("hadoop fs -D A=1 B=hush -ls", "hadoop fs B="),
    ] {
        let stderr = sandbox.run(&format!("trimtab {words}")).stderr;
        assert!(stderr.contains(says) && !stderr.contains("hush"), "{stderr}");
    }
}
