//! `trimtab table`.

use crate::support::{EXECUTORS, Sandbox, assert_says, sorted};

fn sales() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows: String = (0..500).map(|n| format!("shop{},{},{n}\n", n % 20, n % 3 - 1)).collect();
    sandbox.write("in.csv", format!("shop,day,cents\n{rows}"));
    sandbox
}

#[test]
fn a_table_is_described_replaced_and_read_as_parquet() {
    let sandbox = sales();
    let counts = sandbox.prints("trimtab count in.csv -o - --key shop");
    for (executor, partitions) in EXECUTORS.into_iter().zip([70, 4]) {
        sandbox.succeeds(&format!(
            "trimtab table create in.csv -o t --key shop,2 --types day:int --partitions {partitions} --overwrite --no-sync {executor}"
        ));
        assert_eq!(sandbox.parts("t").len(), partitions);
        assert_eq!(sorted(&sandbox.prints("trimtab count t -o - --key shop")), sorted(&counts));
    }
    let described = sandbox.prints("trimtab table describe t");
    assert_says(
        &described,
        &[r#""shop" (text), "day" (int)"#, "rows        500", r#""cents" Utf8"#, "part-00003"],
    );
    let found = sandbox.prints("trimtab table describe t --key shop7 --key -1");
    let file = found.split_whitespace().last().unwrap();
    assert_says(
        &sandbox.prints(&format!("trimtab count t/{file} -o - --key shop,day")),
        &["shop7\t-1\t"],
    );
}

#[test]
fn a_key_in_json_is_a_string_or_has_a_type() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", "{\"id\":7,\"name\":\"\\u0061\"}\n{\"id\":8,\"name\":\"a\"}\n");
    let create = "trimtab table create in.jsonl -o out --partitions 64 --no-sync --overwrite";
    sandbox.fails(&format!("{create} --key id"), &["in.jsonl, line 1", "--types"]);
    sandbox.succeeds(&format!("{create} --key id --types id:int"));
    sandbox.succeeds(&format!("{create} --key name"));
    assert_eq!(
        sandbox.prints("trimtab table describe out --key a | awk 'NR == 2 { print $2 }'"),
        "2\n"
    );
}

#[test]
fn wrong_arguments_are_named() {
    let sandbox = sales();
    let create = "trimtab table create in.csv --partitions 2";
    sandbox.fails(&format!("{create} -o out --key town"), &["town", "shop"]);
    for (command, saying) in [
        (format!("{create} -o out --key shop,1"), "each once"),
        (format!("{create} -o out --key day:int"), "--types"),
        (format!("{create} -o - --key shop"), "standard output"),
        ("trimtab table describe in.csv".into(), "is not a table"),
    ] {
        let refused = sandbox.run(&command);
        assert_eq!(refused.status.code(), Some(2), "{command}");
        assert_says(&refused.stderr, &[saying]);
    }
}
