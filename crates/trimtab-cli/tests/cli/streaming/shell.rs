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
        ("-rm -r hdfs:/", "cannot be removed"),
        ("-rm -r hdfs:/file/..//", "cannot be removed"),
        ("-D fs.trash.interval=1440 -rm -r top", "only HDFS has a trash"),
        ("-D fs.trash.interval=1d -rm -r top", "not a number of minutes"),
        ("-D fs.permissions.umask-mode=9 -put in new", "umask-mode cannot be"),
        ("-D dfs.blocksize=big -ls webhdfs://127.0.0.1:1/", "dfs.blocksize cannot be"),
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

#[test]
fn a_configured_file_system_that_we_lack_is_not_taken_for_this_machine() {
    let sandbox = Sandbox::with_input("kept\n");
    let site =
        r#"<configuration><property name="fs.defaultFS" value="viewfs://all"/></configuration>"#;
    sandbox.write("hadoop-conf/core-site.xml", site);
    let removal = sandbox.run("trimtab hadoop fs -rm -r $PWD/in");
    assert_says(&removal.stderr, &["no file system for viewfs://"]);
    sandbox.fails("trimtab streaming -input in -output out", &["no file system for viewfs://"]);
    let job = "trimtab streaming -input file://$PWD/in -output - -mapper cat";
    assert_eq!(sandbox.prints(job), "kept\t\n");
}

#[test]
fn a_umask_on_the_command_line_holds_for_local_files() {
    let script = "umask 022; private='-D fs.permissions.umask-mode=077'
        trimtab hadoop fs $private -put in copy; trimtab streaming $private -input in -output out
        stat -c %a copy out out/part-00000";
    assert_eq!(Sandbox::with_input("x\n").prints(script), "600\n700\n600\n");
}

#[test]
fn a_wildcard_reads_a_jobs_records_without_its_report() {
    let sandbox = Sandbox::with_input("x\n");
    let script = "set -e; trimtab streaming -input in -output out -mapper cat
        hadoop fs -cat 'out/*'; hadoop fs -text 'out/*'; hadoop fs -getmerge 'out/*' all; cat all";
    assert_eq!(sandbox.prints(&format!("{SET_UP}{script}")), "x\t\n".repeat(3));
    assert_says(&sandbox.run("trimtab hadoop fs -cat 'o*/_balancer'").stderr, &["Is a directory"]);
}
