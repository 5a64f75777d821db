use super::JOB;
use crate::support::{Sandbox, numbered};

#[test]
fn patterns_have_commas_braces_and_negation_and_may_repeat() {
    let sandbox = Sandbox::new();
    for name in ["a1", "a2", "b1", "c,1", "_a3", "sub/d"] {
        sandbox.write(&format!("in/{name}"), format!("{name}\n"));
    }
    for (inputs, names) in [
        ("in/a1,in/a1 file:$PWD/in/b1", "a1 a1 b1"),
        ("'in/{a,b,z}1,./in/s*'", "a1 b1 sub/d"),
        ("'in/{a{1,2},c?1}'", "a1 a2 c,1"),
        ("'in/*[^1]'", "a2 sub/d"),
        (
            "in -D mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs=true",
            "a1 a2 b1 c,1",
        ),
    ] {
        let read =
            sandbox.prints(&format!("trimtab streaming -output - -mapper cat -input {inputs}"));
        assert_eq!(read.split_whitespace().collect::<Vec<_>>().join(" "), names);
    }
    let hidden = sandbox.run("trimtab streaming -input in/_a3 -output out");
    assert_eq!(hidden.status.code(), Some(5));
}

#[test]
fn splits_follow_the_properties_and_lose_nothing() {
    let sandbox = Sandbox::with_input(numbered(400_000));
    let counts = |options: &str| -> Vec<u64> {
        let job = format!("{JOB} -mapper 'wc -l' -reducer NONE --workers 2 {options}");
        sandbox.prints(&job).split_whitespace().map(|count| count.parse().unwrap()).collect()
    };
    assert_eq!(counts(""), [200_000; 2]);
    assert_eq!(counts("-D mapred.map.tasks=5"), [80_000; 5]);
    assert_eq!(
        counts("-D mapred.map.tasks=5 -D mapred.min.split.size=9223372036854775807"),
        [400_000]
    );
    let combined = "-input in -inputformat CombineTextInputFormat -D mapred.max.split.size=9999999";
    assert_eq!(counts(combined), [800_000]);
    assert_eq!(counts("--sample 7"), [7]);
}

#[test]
fn keys_are_sent_as_the_format_and_the_properties_say() {
    let sandbox = Sandbox::with_input("a\tb;c\n");
    for (options, lines) in [
        ("-D stream.map.input.ignoreKey=false -D stream.map.input.field.separator=:", "0:a\tb;c\n"),
        ("-inputformat KeyValueTextInputFormat -D stream.map.input.ignoreKey=true", "b;c\t\n"),
        ("-D 'textinputformat.record.delimiter=;'", "a\tb\nc\t\n\t\n"),
    ] {
        assert_eq!(sandbox.prints(&format!("{JOB} -mapper cat -reducer NONE {options}")), lines);
    }
}

#[test]
fn without_a_mapper_offsets_sort_as_numbers() {
    let sandbox = Sandbox::with_input("c\nbbbbbbb\na\n");
    assert_eq!(sandbox.prints(JOB), "0\tc\n2\tbbbbbbb\n10\ta\n");
}

#[test]
fn every_codec_is_written_and_read_and_truncation_fails() {
    let sandbox = Sandbox::with_input("a\t1\n");
    for (class, extension) in [
        ("Default", "deflate"),
        ("Gzip", "gz"),
        ("BZip2", "bz2"),
        ("Snappy", "snappy"),
        ("Lz4", "lz4"),
        ("ZStandard", "zst"),
    ] {
        sandbox.succeeds(&format!(
            "trimtab streaming -input in -output {class} -mapper cat -D mapred.output.compress=true \
             -D mapred.output.compression.codec=org.apache.hadoop.io.compress.{class}Codec
             head -c -2 {class}/part-00000.{extension} >cut.{extension}"
        ));
        let read = "trimtab streaming -output - -mapper cat -input";
        assert_eq!(sandbox.prints(&format!("{read} {class}")), "a\t1\n");
        let cut = sandbox.run(&format!("{read} cut.{extension}"));
        assert!(!cut.status.success() && cut.stderr.contains("truncated"), "{}", cut.stderr);
    }
}
