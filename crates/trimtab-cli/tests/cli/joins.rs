//! `trimtab join`.

use crate::support::*;

fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("orders.csv", "n,who,note\n1,7,\"a,\tb\"\n2,007,c\n3,7,d\\e\n");
    sandbox.write("people.csv", "note,id,age\nx,7,030\ny,9,40\n");
    sandbox
}

const JOIN: &str = "trimtab join orders.csv people.csv --key who --right-key id";

#[test]
fn each_kind_has_its_rows_and_a_repeated_name_is_told_apart() {
    let (sandbox, header) = (shop(), "who,n,note,note_right,age");
    let pairs = ["7,1,\"a,\tb\",x,030", "7,3,d\\e,x,030"];
    for (how, expected) in [
        ("inner", vec![pairs[0], pairs[1], header]),
        ("left", vec!["007,2,c,,", pairs[0], pairs[1], header]),
        ("outer", vec!["007,2,c,,", pairs[0], pairs[1], "9,,,y,40", header]),
        ("anti", vec!["007,2,c", "who,n,note"]),
    ] {
        assert_eq!(sorted(&sandbox.prints(&format!("{JOIN} --how {how} -o -"))), expected);
    }
}

#[test]
fn types_and_columns_are_for_the_side_that_has_them() {
    let sandbox = shop();
    sandbox.succeeds(&format!("{JOIN} --types who:int,age:int --columns who,id,age -o j.parquet"));
    let rows = sandbox.prints("trimtab sort j.parquet -o - --output-format jsonl");
    assert_eq!(rows, "{\"who\":7,\"age\":30}\n".repeat(3));
}

#[test]
fn an_outer_join_of_keys_of_two_types_changes_none() {
    let job = "trimtab join people.csv orders.csv --key id --right-key who --types id:int";
    let rows = shop().prints(&format!("{job} --columns id,who --how outer -o -"));
    assert_eq!(sorted(&rows), ["007", "7", "7", "9", "id"]);
}

#[test]
fn equal_keys_match_whatever_their_types_spell() {
    let sandbox = Sandbox::new();
    sandbox.write("strings.jsonl", "{\"k\":\"1\",\"a\":1}\n{\"k\":\"x\",\"a\":2}\n");
    sandbox.write(
        "mixed.jsonl",
        "{\"k\":1.0,\"b\":3}\n{\"k\":\"x\",\"b\":4}\n{\"k\":\"1\",\"b\":5}\n",
    );
    sandbox.write("one.csv", "k\n1\n");
    for (name, kind) in [("int", "int"), ("float", "float"), ("decimal", "'decimal(9,2)'")] {
        sandbox.succeeds(&format!("trimtab sort one.csv --types k:{kind} -o {name}.parquet"));
    }
    let pairs = [r#"{"k":"1","a":1,"b":5}"#, r#"{"k":"x","a":2,"b":4}"#];
    for (arguments, expected) in [
        ("strings.jsonl mixed.jsonl", &pairs[..]),
        (
            "strings.jsonl mixed.jsonl --how outer",
            &[pairs[0], pairs[1], r#"{"k":1,"a":null,"b":3}"#],
        ),
        ("mixed.jsonl int.parquet", &[r#"{"k":1.0,"b":3}"#]),
        ("mixed.jsonl one.csv", &[r#"{"k":"1","b":5}"#]),
        ("int.parquet float.parquet", &[r#"{"k":1}"#]),
        ("decimal.parquet float.parquet", &[r#"{"k":1.00}"#]),
        ("float.parquet decimal.parquet --how anti", &[]),
    ] {
        let rows = sandbox.prints(&format!("trimtab join {arguments} -o - --output-format jsonl"));
        assert_eq!(sorted(&rows), expected, "{arguments}");
    }
    let refused = sandbox.run("trimtab join one.csv float.parquet -o -");
    assert_says(&refused.stderr, &["is text", "--types"]);
    assert_eq!(
        sandbox.prints("trimtab join one.csv float.parquet -o - --types k:float"),
        "k\n1.0\n"
    );
}

#[test]
fn hot_keys_of_plain_lines_give_every_pair_whatever_the_workers() {
    let side = |count, cold| (0..count).map(move |n| (if n % 4 > 0 { 0 } else { n + cold }, n));
    let lines = |count, cold| side(count, cold).map(|(key, n)| format!("{key}\t\\{n}\n"));
    let sandbox = Sandbox::new();
    sandbox.write("left", lines(900, 4).collect::<String>());
    sandbox.write("right", lines(60, 8).collect::<String>());
    sandbox.write("none", "");
    let mut expected = String::new();
    for (key, left) in side(900, 4) {
        let partners = side(60, 8).filter(|&(other, _)| other == key);
        expected.extend(partners.map(|(_, right)| format!("{key}\t\\{left}\t\\{right}\n")));
    }
    let alone = sandbox.prints("trimtab join left right -o - --workers 1");
    assert!(sorted(&alone) == sorted(&expected));
    for executor in EXECUTORS {
        assert!(
            sandbox.prints(&format!("trimtab join left right -o - --workers 5 {executor}"))
                == alone
        );
    }
    assert_eq!(sandbox.prints("trimtab join none right -o -"), "");
    let all = sandbox.prints("trimtab join right none -o - --how left");
    assert_eq!(sorted(&all), sorted(&sandbox.read("right")));
}

#[test]
fn a_file_on_both_sides_has_each_malformed_row_set_aside_once() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "k,v\n1,a\n2,b,c\n2,b,c\n");
    sandbox.write("b.csv", "k,v\n1,a\n2,b,c\n");
    let said = sandbox.prints("trimtab join ./a.csv '*.csv' -o out --key k --malformed bad 2>&1");
    assert_eq!(
        sandbox.prints("cut -f 1,2 bad | sed 's,^[.]/,,'"),
        "a.csv\t3\na.csv\t4\nb.csv\t3\n"
    );
    assert_says(&said, &["malformed rows set aside: 3"]);
}

#[test]
fn wrong_sides_and_keys_are_refused() {
    for (arguments, says) in [
        ("orders.csv", "two inputs"),
        ("orders.csv people.csv", "give --key"),
        ("orders.csv people.csv --key who", "there is no column \"who\""),
        ("orders.csv people.csv --key who,n --right-key id", "as many columns"),
        ("orders.csv people.csv --types height:int", "height"),
    ] {
        let finished = shop().run(&format!("trimtab join {arguments} -o out"));
        assert!(!finished.status.success(), "{arguments}");
        assert_says(&finished.stderr, &[says]);
    }
}
