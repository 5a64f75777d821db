//! What is refused before any gateway is asked. `interop/test_hbase.py` has the real server.

use crate::support::Sandbox;

#[test]
fn a_wrong_url_or_flag_is_a_usage_error_that_names_it() {
    let sandbox = Sandbox::with_input("a\n");
    for (arguments, says) in [
        ("hbase://localhost", "expected hbase://HOST"),
        ("hbase://localhost:port/t", "expected hbase://HOST"),
        ("hbase://localhost/a/b", "not the name of a table"),
        ("hbase://ann:secret@localhost/t", "no user or password"),
        ("hbase://ann:secret/x@localhost/t", "no user or password"),
        ("'hbase://localhost/t?password=secret'", "no such option"),
        ("'hbase://localhost/t?start=b&stop=a'", "start is after stop"),
        ("'hbase://localhost/t?start=a&start=b'", "start: it is given twice"),
        ("'hbase://localhost/t?start=5%'", "bad escape"),
        ("'hbase://localhost/t?columns=a'", "not FAMILY:QUALIFIER"),
        ("'hbase://localhost/t?columns=a:b,a:b'", "twice"),
        ("'hbase://localhost/t?families='", "not the name of a family"),
        ("'hbase://localhost/t?versions=0'", "versions: expected a whole number from 1"),
        ("'hbase://localhost/t?min-time=2&max-time=1'", "min-time is after max-time"),
        ("'hbase://localhost/t?layout=columns'", "needs columns="),
        ("'hbase://localhost/t?binary=key'", "row, qualifier, value"),
        ("'hbase://localhost/t?binary=value' --types value:date", "int, float or bool"),
        ("hbase://localhost/t --key city", "there is no column \"city\""),
        ("hbase://localhost/t --key a:city", "in double quotes"),
        ("hbase://localhost/t --names a,b", "2 names for the columns"),
        ("hbase://localhost/t --format csv", "only columns, types and names"),
        ("hbase://localhost/t in", "cannot be one input of rows"),
        ("hbase://localhost/t 'hbase://localhost/t?columns=a:b'", "different columns"),
    ] {
        let finished = sandbox.run(&format!("trimtab sort {arguments} -o out"));
        assert_eq!(finished.status.code(), Some(2), "{arguments}: {}", finished.stderr);
        assert!(finished.stderr.contains(says), "{arguments}: {}", finished.stderr);
        assert!(!finished.stderr.contains("secret"), "{}", finished.stderr);
    }
}

#[test]
fn a_table_is_no_output() {
    let sandbox = Sandbox::with_input("a\n");
    let finished = sandbox.run("trimtab sort in -o hbase://localhost/t");
    assert!(finished.stderr.contains("only a job's input"), "{}", finished.stderr);
    assert_eq!((finished.status.code(), sandbox.path("hbase:").exists()), (Some(2), false));
}
