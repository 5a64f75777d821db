use crate::support::{Sandbox, assert_says};

/// Under the name `hadoop`, with a folder in place of HDFS.
const SET_UP: &str = "mkdir -p bin; ln -sf $(command -v trimtab) bin/hadoop; PATH=$PWD/bin:$PATH
                      export TRIMTAB_HDFS_FOLDER=$PWD/dfs\n";

#[test]
fn a_script_puts_its_input_runs_its_job_and_fetches_the_result() {
    let sandbox = Sandbox::with_input("b\na\n");
    let script = "hadoop version | sed -n 1p
        hadoop fs -mkdir -p hdfs:///data/in
        hadoop fs -put in hdfs:///data/in
        echo c | hadoop fs -put - hdfs:///data/in/more
        hadoop fs -touchz hdfs:///data/in/empty
        hadoop --workers 1 jar hadoop-streaming-3.4.2.jar -D mapred.output.compress=true \
            -input hdfs:///data/in -output hdfs:///data/out -mapper cat
        hadoop fs -text 'hdfs:///data/o*/part-*'
        hadoop fs -ls -C 'hdfs:///data/{in,none}'
        hadoop fs -du -s hdfs:///data/in
        hadoop fs -getmerge hdfs:///data/in merged; cat merged
        hadoop fs -mv hdfs:///data/in hdfs:///data/old
        hadoop fs -cp hdfs:///data/old hdfs:///data/copy
        hadoop fs -get hdfs:///data/copy; ls copy
        hadoop fs -rm -R -f -skipTrash hdfs:///data hdfs:///absent
        hadoop fs -test -e hdfs:///data || echo gone";
    let printed = "Hadoop 3.4.2\na\t\nb\t\nc\t\n\
        hdfs:///data/in/empty\nhdfs:///data/in/in\nhdfs:///data/in/more\n6  6  hdfs:///data/in\n\
        b\na\nc\nempty\nin\nmore\nDeleted hdfs:///data\ngone\n";
    assert_eq!(sandbox.prints(&format!("{SET_UP}{script}")), printed);
    assert_eq!(sandbox.list("dfs"), [""; 0]);
}

#[test]
fn a_listing_has_hadoops_columns() {
    let sandbox = Sandbox::new();
    sandbox.write("top/sub/a b", "123456789");
    let script = "chmod 640 top/sub/*; chmod 750 top/sub; export TZ=UTC
                  touch -d '2020-01-02 03:04' top/sub/* top/sub; hadoop fs -ls -R top | tr -s ' ' | cut -d' ' -f1,2,5-";
    assert_eq!(
        sandbox.prints(&format!("{SET_UP}{script}")),
        "drwxr-x--- - 0 2020-01-02 03:04 top/sub\n-rw-r----- 1 9 2020-01-02 03:04 top/sub/a b\n"
    );
}

#[test]
fn mistakes_are_named_and_cost_no_data() {
    let sandbox = Sandbox::with_input("kept\n");
    sandbox.write("top/file", "also kept\n");
    sandbox.write("dfs/file", "");
    for (command, says) in [
        ("-ls absent", "ls: `absent': No such file or directory"),
        ("-cat 'absent*' in", "cat: `absent*': No such file"),
        ("-put in top/file", "put: `top/file': File exists"),
        ("-mv in top/file", "File exists"),
        ("-cp top top/inner", "is within"),
        ("-touchz in", "Not a zero-length file"),
        ("-mkdir top", "File exists"),
        ("-mkdir new/deep", "No such file"),
        ("-rm top", "Is a directory"),
        ("-rm -r top/.", "cannot be removed"),
        ("-rm -r hdfs:///", "cannot be removed"),
        ("-rm hdfs:///../in", "No such file"),
        ("-rm -x in", "takes -r"),
        ("-setrep 3 in", "no `hadoop fs -setrep`"),
    ] {
        let finished = sandbox.run(&format!("{SET_UP}hadoop fs {command}"));
        assert_eq!(finished.status.code(), Some(1), "{command}");
        assert_says(&finished.stderr, &[says]);
    }
    sandbox.succeeds(&format!("{SET_UP}ln -s top link; hadoop fs -rm -r link/"));
    assert_eq!([sandbox.read("in"), sandbox.read("top/file")], ["kept\n", "also kept\n"]);
}
