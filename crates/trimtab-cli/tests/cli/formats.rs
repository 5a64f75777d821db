//! CSV, TSV, JSON Lines and Parquet.

use crate::support::{CODECS, EXECUTORS, Sandbox, assert_says, compressed, sorted};

const CLEAN: &str = "zip,city\n007,\"Bond, MI\"\n7,Köln\n007,Ely\n";
const COUNTS: [&str; 2] = ["007\t2", "7\t1"];

fn with_file(name: &str, bytes: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(name, bytes);
    sandbox
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let semicolons = "zip;city\n007;Bond, MI\n7;Köln\n007;Ely";
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        semicolons.into(),
        format!("sep=;\n{semicolons}"),
        format!("\n{}", CLEAN.replace('\n', "\n\n,\n")),
        format!("Sales by zip,\n\n{CLEAN}"),
        format!("Sales, 2027\n{semicolons}"),
        CLEAN.replace("zip,city", " zip , city"),
        semicolons.replace(';', "; "),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let printed = with_file("in.csv", &bytes).prints("trimtab sort in.csv -o - --key zip,city");
        assert_eq!(
            printed,
            "zip,city\n007,\"Bond, MI\"\n007,Ely\n7,Köln\n",
            "{}",
            bytes.escape_ascii()
        );
    }
}

#[test]
fn an_ambiguous_file_names_the_flag_that_settles_it() {
    for (bytes, says, flag) in [
        (&b"Sales\n\nzip,city\n007,a\n7,b\n007,c\n"[..], "looks like a title", "--skip-rows 2"),
        (b"# one\n# two\nzip,city\n007,a\n7,b\n007,c\n", "looks like a title", "--skip-rows 2"),
        (b"007,1\n7,2\n007,3\n", "may be a row", "--no-header"),
        (b"zip,a;b\n007,1;2\n7,1;2\n007,1;2\n", "delimiter could be", "--delimiter ,"),
        (b"zip,caf\xe9\n007,a\n7,b\n007,c\n", "not UTF-8", "--encoding windows-1252"),
        (
            b"zip,size\n007,\"5\" disk\n7,b\n007,c\n",
            "line 2: text follows a closing",
            "--no-quotes",
        ),
    ] {
        let sandbox = with_file("in.csv", bytes);
        sandbox.fails("trimtab count in.csv -o out", &[says, flag.trim_end_matches(" ,")]);
        assert_eq!(sorted(&sandbox.prints(&format!("trimtab count in.csv -o - {flag}"))), COUNTS);
    }
}

#[test]
fn a_title_that_fits_the_rows_is_not_taken_for_the_header() {
    let rows = "zip,city\n007,a\n7,b\n007,c\n";
    for (text, skip) in [
        (format!("Sales, by zip\n{rows}"), 1),
        (format!("Sales,by zip\n\n{rows}"), 2),
        (format!("Exported,2027-01-31\nRows,\n{rows}"), 2),
        (format!("Place,,Other\n{}", rows.replace('\n', ",x\n")), 1),
        (format!("Sales\n{rows}The end\n"), 1),
        ("Staff, by city\n\nname,city\nAnn,Ely\n".into(), 2),
    ] {
        let says = ["looks like a title", &format!("--skip-rows {skip};")];
        with_file("in.csv", text).fails("trimtab sort in.csv -o out", &says);
    }
}

#[test]
fn a_header_with_one_sign_of_a_title_is_the_header() {
    for text in [
        "name,size\nAnn,n/a\nBo,1\nCy,2\n",
        ",city\nAnn,Ely\nBo,Rye\n",
        ",size\nAnn,1\nBo,n/a\nCy,2\nDi,3\n",
        "name, city\nAnn,Ely\nBo,Rye\n",
        "name,city\n\nAnn,Ely\nBo,Rye\n",
    ] {
        let counts = with_file("in.csv", text).prints("trimtab count in.csv -o -");
        assert_eq!(sorted(&counts)[..2], ["Ann\t1", "Bo\t1"], "{text}");
    }
}

#[test]
fn integers_may_be_written_as_pandas_writes_those_with_a_gap() {
    let sandbox = with_file("in.csv", "n,s\n12.0,a\n,b\n-3.0,c\n9,d\n");
    let sort = |flags| sandbox.prints(&format!("trimtab sort in.csv -o - {flags}"));
    assert_eq!(sort("--key n --types n:int"), "n,s\n,b\n-3,c\n9,d\n12,a\n");
    assert_eq!(sort("--key n:int"), "n,s\n,b\n-3.0,c\n9,d\n12.0,a\n");
    for value in ["12.000", ".0"] {
        sandbox.write("in.csv", format!("n\n{value}\n"));
        for flags in ["--types n:int", "--key n:int"] {
            sandbox.fails(&format!("trimtab sort in.csv -o out {flags}"), &["not an integer"]);
        }
    }
}

#[test]
fn json_numbers_are_counted_by_value() {
    let numbers = ["1", "1.0", "1e-05", "0.00001", "\"1\"", "1E0"];
    let lines = numbers.map(|number| format!("{{\"n\":{number}}}\n")).concat();
    let sandbox = with_file("in.jsonl", "{\"n\":2.50}\n".repeat(30_000) + &lines);
    let counts = sandbox.prints("trimtab count in.jsonl -o - --key n");
    assert_eq!(sorted(&counts), ["\"1\"\t1", "0.00001\t2", "1\t3", "2.5\t30000"]);
}

#[test]
fn a_zone_that_carries_a_time_out_of_the_years_0_to_9999_keeps_its_order() {
    let times = ["0000-01-01T00:00:00+01:00\n", "2027-01-31\n", "9999-12-31T23:59:59-05:00\n"];
    let sandbox = with_file("in.txt", [times[2], times[1], times[0]].concat());
    assert_eq!(sandbox.prints("trimtab sort in.txt -o - --key 1:time"), times.concat());
}

#[test]
fn each_file_is_matched_by_name_and_a_missing_column_is_an_error() {
    let sandbox = with_file("in/a.csv", "zip,city\n007,a\n");
    sandbox.write("in/b.csv", "");
    sandbox.write("in/c.tsv.gz", compressed(CODECS[0], "city\tzip\tmore\nb\t7\t1\nc\t007\t1\n"));
    for key in ["zip", "1"] {
        assert_eq!(sorted(&sandbox.prints(&format!("trimtab count in -o - --key {key}"))), COUNTS);
    }
    sandbox.fails("trimtab sort in -o out", &["c.tsv.gz", "\"more\", which the first file lacks"]);
    sandbox.fails("trimtab count in -o out --key Zip", &["no column \"Zip\"", "\"zip\", \"city\""]);
    sandbox.write("in/d.csv", "postcode,city\n1,x\n");
    sandbox.fails("trimtab count in -o out --key zip", &["d.csv: there is no column \"zip\""]);
    sandbox.write("twice.csv", "a,a\n1,2\n");
    sandbox.fails("trimtab count twice.csv -o out --key a", &["more than once"]);
}

#[test]
fn every_format_comes_from_standard_input_compressed_or_not() {
    let sandbox = with_file("in.csv", CLEAN);
    let cases =
        [("csv", "--compress gzip"), ("tsv", ""), ("jsonl", "--compress zstd"), ("parquet", "")];
    for ((format, flag), executor) in cases.into_iter().zip(EXECUTORS.iter().cycle()) {
        let script = format!(
            "trimtab sort in.csv -o - --output-format {format} {flag} |
             trimtab count - -o - --format {format} --key zip {executor}"
        );
        assert_eq!(sorted(&sandbox.prints(&script)), COUNTS, "{format}");
    }
    let long = "{ echo n; seq 700000 | sed s,.*,1234567,; } | trimtab count - -o - --format csv";
    assert_eq!(sandbox.prints(long), "1234567\t700000\n");
}

#[test]
fn tsv_has_a_header_only_if_something_says_so() {
    let sandbox = with_file("in.tsv", "zip\tnote\n7\t\\n\n");
    let count = |flags| sandbox.prints(&format!("trimtab count in.tsv -o - {flags}"));
    assert_eq!(sorted(&count("--key 2")), ["\\n\t1", "note\t1"]);
    assert_eq!(sorted(&count("--key a --names a,b")), ["7\t1", "zip\t1"]);
    assert_eq!([count("--key zip"), count("--key 1 --header")], ["7\t1\n"; 2]);
}

#[test]
fn programs_get_escaped_rows_and_their_escapes_are_undone() {
    let sandbox = with_file("in.csv", "note,n\n\"a\tb\nc\\d\",\n");
    assert_eq!(
        sandbox.prints("trimtab run in.csv -o - --map cat --types n:int"),
        "a\\tb\\nc\\\\d\t\\N\n"
    );
    let job = "trimtab run in.csv -o - --key n --reduce cat --output-format jsonl --output-columns s,n:int";
    assert_eq!(sandbox.prints(job), "{\"s\":\"a\\tb\\nc\\\\d\",\"n\":null}\n");
    assert_eq!(
        sandbox.prints(
            "trimtab run in.csv -o - --map 'head -n 1' --format text --workers 1 --balance hash"
        ),
        "note,n\n"
    );
}

#[test]
fn a_word_is_null_only_if_it_is_declared_so() {
    let sandbox = with_file("in.csv", "country\nNA\n");
    assert_eq!(sandbox.prints("trimtab count in.csv -o -"), "NA\t1\n");
    assert_eq!(sandbox.prints("trimtab count in.csv -o - --null NA"), "\\N\t1\n");
}

#[test]
fn orders_follow_types() {
    let rows =
        ["10,2027-01-31T08:30:00+01:00,a b", "9,2027-01-31 07:45:00.5,a\tb", ",2027-01-31,a!"];
    let sandbox = with_file("in.csv", format!("n,at,2027\n{}\n", rows.join("\n")));
    for (flags, order) in [
        ("--key n", [2, 0, 1]),
        ("--key n:int:desc", [0, 1, 2]),
        ("--key n --types n:int", [2, 1, 0]),
        ("--key at:time", [2, 0, 1]),
        ("--key '\"2027\"'", [1, 0, 2]),
    ] {
        let expected = format!("n,at,2027\n{}\n", order.map(|index| rows[index]).join("\n"));
        assert_eq!(
            sandbox.prints(&format!("trimtab sort in.csv -o - {flags}")),
            expected,
            "{flags}"
        );
    }
    sandbox.fails("trimtab sort in.csv -o out --key 3:time", &["in.csv, line 2", "not a time"]);
}

#[test]
fn json_values_stay_apart_unless_a_type_joins_them() {
    let strings = "{\"id\":\"7\"}\n".repeat(30_000);
    let sandbox =
        with_file("in.jsonl", strings + "{\"id\":7}\n{\"id\":\"\\u0037\"}\n{\"late\":1}\n");
    let count = |flags| sandbox.prints(&format!("trimtab count in.jsonl -o - --key {flags}"));
    assert_eq!(sorted(&count("id")), ["7\t30001", "\\N\t1", "\\j7\t1"]);
    assert_eq!(sorted(&count("id --types id:int")), ["7\t30002", "\\N\t1"]);
    assert_eq!(sorted(&count("late")), ["1\t1", "\\N\t30002"]);
    sandbox.fails("trimtab count in.jsonl -o out --key never", &["no column \"never\""]);
    sandbox.fails("trimtab sort in.jsonl -o out.csv", &["line 30003", "\"late\"", "--columns"]);
}

#[test]
fn sorted_json_lines_are_the_same_lines() {
    let lines = ["{\"n\": 10, \"s\": \"a\\tb\"}\n", "{\"other\":[1.0]}\n", "{\"n\":9}\n"];
    let printed =
        with_file("in.jsonl", lines.concat()).prints("trimtab sort in.jsonl -o - --key n");
    assert_eq!(printed, [lines[1], lines[2], lines[0]].concat());
}

#[test]
fn a_malformed_row_fails_with_its_line_or_is_set_aside() {
    let csv = format!("n,m\n{}", "1,\"a\nb\"\n".repeat(20_000));
    let json = "{\"n\":1}\n\n".repeat(20_000) + "\n";
    for (name, good, bad, says) in [
        ("in.csv", &csv, "1,2,3", "has 3 fields, but should have 2"),
        ("in.csv", &csv, "x,2", "column \"n\" is \"x\""),
        ("in.csv", &csv, "1,\"open", "never closed"),
        ("in.jsonl", &json, "{\"n\":1,\"m\":tru}", "not JSON Lines"),
        ("in.jsonl", &json, "{\"n\":1} {\"n\":1}", "trailing characters"),
        ("in.jsonl", &json, "{\"n\":1,\"n\":2}", "twice"),
    ] {
        let sandbox = with_file(name, format!("{good}{bad}"));
        let job = format!("trimtab count {name} -o - --key n --types n:int --workers 3");
        sandbox.fails(&job, &[&format!("{name}, line 40002: "), says]);
        let finished = sandbox.succeeds(&format!("{job} --malformed aside"));
        assert_eq!(finished.stdout, b"1\t20000\n");
        assert_says(&finished.stderr, &["malformed rows set aside: 1"]);
        let aside = sandbox.read("aside");
        assert!(
            aside.starts_with(&format!("{name}\t40002\t"))
                && aside.ends_with(&format!("\t{bad}\n"))
        );
        sandbox.fails(&format!("{job} --malformed aside"), &["aside already exists"]);
    }
}

#[test]
fn truncated_files_are_errors() {
    let sandbox = with_file("in.csv", CLEAN);
    sandbox.succeeds(
        "trimtab sort in.csv -o whole.parquet; head -c 99 whole.parquet/part* > cut.parquet",
    );
    sandbox.fails("trimtab count cut.parquet -o out", &["cut.parquet", "truncated"]);
    sandbox.write("cut.csv.gz", &compressed(CODECS[0], CLEAN)[..40]);
    sandbox
        .fails("trimtab count cut.csv.gz -o out --malformed aside", &["cut.csv.gz", "truncated"]);
}

#[test]
fn partitions_have_safe_names_and_come_back() {
    let values = ["../up", "", "a=b %2F", "NULL", "__HIVE_DEFAULT_PARTITION__", "é"];
    let rows: String =
        (0..).zip(values).map(|(n, value)| format!("{n},{value},{}\n", n % 2)).collect();
    let sandbox = with_file("in.csv", format!("n,_k,odd\n{rows}9,x,\n"));
    for format in ["parquet", "csv", "jsonl"] {
        let job =
            format!("trimtab sort in.csv -o out --output-format {format} --partition-by _k,odd");
        sandbox.succeeds(&format!("{job} --types odd:int --overwrite"));
        assert_eq!(sandbox.list("out/%5Fk=..%2Fup/odd=0"), [format!("part-00000.{format}")]);
        assert_eq!(sandbox.list("out/%5Fk=x"), ["odd=__HIVE_DEFAULT_PARTITION__"]);
        for input in ["out", "'./out/*/*/part*'"] {
            let back = sandbox.prints(&format!("trimtab sort {input} -o - --output-format csv"));
            assert_eq!(back, sandbox.read("in.csv"), "{format}");
        }
    }
    sandbox.write("out/%5Fk=x/notes", "mine");
    sandbox.fails("trimtab sort in.csv -o out --overwrite", &["holds %5Fk=x/notes"]);
}

#[test]
fn many_partitions_need_few_descriptors_and_little_memory() {
    let rows: String = (0..6000).map(|n| format!("{n},{}\n", n % 200)).collect();
    let sandbox = with_file("in.csv", format!("n,k\n{rows}"));
    sandbox.succeeds(
        "ulimit -n 48; trimtab sort in.csv -o out --partition-by k --types k:int --memory 1M --workers 2 --no-sync",
    );
    assert!(sandbox.list("out/k=7").len() > 1);
    let back = sandbox.prints("trimtab sort out -o - --key n:int --output-format jsonl");
    let expected: String =
        (0..6000).map(|n| format!("{{\"n\":\"{n}\",\"k\":{}}}\n", n % 200)).collect();
    assert!(back == expected);
}

#[test]
fn whole_objects_get_back_the_keys_that_name_their_folders() {
    let lines = "{\"n\":1,\"p\":\"a\\\"\"}\n{\"n\":2,\"p\":null}\n";
    let sandbox = with_file("in.jsonl", lines);
    sandbox.succeeds("trimtab sort in.jsonl --key n -o out.jsonl --partition-by p");
    assert_eq!(sandbox.prints("trimtab sort out.jsonl --key n -o - --output-format jsonl"), lines);
}

#[test]
fn each_part_has_a_header_but_a_stream_has_one() {
    let text = format!("n\n{}", crate::support::numbered(100_000));
    let sandbox = with_file("in.csv", &text);
    sandbox.succeeds("trimtab sort in.csv -o out --workers 3");
    let parts = sandbox.parts("out");
    assert!(
        parts.len() > 1
            && parts
                .iter()
                .all(|part| part.ends_with(".csv") && sandbox.read(part).starts_with("n\n"))
    );
    assert!(sandbox.prints("trimtab sort out -o - --workers 3") == text);
}

#[test]
fn an_empty_result_keeps_its_columns() {
    let sandbox = with_file("in.csv", "zip,city\n");
    sandbox.succeeds("trimtab count in.csv -o out.parquet --key city");
    assert_eq!(sandbox.prints("trimtab sort out.parquet -o - --output-format csv"), "city,count\n");
    sandbox.write("nothing.csv", "");
    assert_eq!(sandbox.prints("trimtab count nothing.csv -o - --key city"), "");
}

#[test]
fn a_plan_is_sampled_from_rows() {
    let sandbox = with_file("in.csv", CLEAN);
    let flags = "in.csv --key city --reducers 2";
    let script = format!(
        "trimtab plan {flags} -o plan -q; trimtab run {flags} --plan plan -o - --reduce 'cut -f 1'"
    );
    assert_eq!(sorted(&sandbox.prints(&script)), ["007", "007", "7"]);
}

#[test]
fn a_run_with_no_program_and_no_key_converts_in_input_order() {
    let rows: String = (0..500).map(|row| format!("{},2027-01-31,{row}.50\n", row % 7)).collect();
    let sandbox = with_file("in.csv", format!("n,day,price\n{rows}"));
    sandbox
        .succeeds("trimtab run in.csv -o in.parquet --types 'n:int,day:date,price:decimal(9,2)'");
    let back = sandbox.prints("trimtab run in.parquet -o - --output-format csv");
    assert_eq!(back, format!("n,day,price\n{rows}"));
}

#[test]
fn rows_sort_as_their_lines_do() {
    let row = |row| format!("t{},{},2027-01-{:02},{row}\n", row % 3, row % 11 - 5, row % 28 + 1);
    let sandbox =
        with_file("in.csv", format!("a,b,c,d\n,,,0\n{}", String::from_iter((1..3000).map(row))));
    for key in ["c:desc,b", "a:desc", "b:text,c"] {
        let sort = format!(
            "trimtab sort in.csv -o - --types b:int,c:date --key {key} --memory 512K --workers 2"
        );
        let lines = sandbox.prints(&format!("{sort} --output-format text | cut -f 4"));
        assert_eq!(sandbox.prints(&format!("{sort} --no-output-header | cut -d , -f 4")), lines);
    }
    sandbox
        .fails("trimtab sort in.csv -o out --key a:int", &["in.csv, line 3", "column 1 is \"t1\""]);
}
