//! Keys, typed orders and words.

use crate::support::{Sandbox, assert_says, sorted};

const SALES: &str = "bob\t10\t1e1\nann\t9\t-0.5\nbob\t-2\t9.5\nann\t10\t.25\n";

#[test]
fn sort_obeys_each_type_and_direction_and_keeps_ties_in_input_order() {
    let sandbox = Sandbox::with_input(SALES);
    let lines: Vec<_> = SALES.split_inclusive('\n').collect();
    for (flags, order) in [
        ("", [3, 1, 2, 0]),
        ("--reverse", [0, 2, 1, 3]),
        ("--key 1", [1, 3, 0, 2]),
        ("--key 1 --reverse", [0, 2, 1, 3]),
        ("--key 2", [2, 0, 3, 1]),
        ("--key 2:int", [2, 1, 0, 3]),
        ("--key 2 --numeric", [2, 1, 0, 3]),
        ("--key 2:int:desc,1", [3, 0, 1, 2]),
        ("--key 2:int:desc,1 --reverse", [2, 1, 0, 3]),
        ("--key 3:float", [1, 3, 2, 0]),
        ("--key 1:text:desc,3 -n", [2, 0, 1, 3]),
    ] {
        let expected = order.map(|index| lines[index]).concat();
        assert_eq!(sandbox.prints(&format!("trimtab sort in -o - {flags}")), expected, "{flags}");
    }
}

#[test]
fn numbers_too_long_for_a_float_still_sort_exactly() {
    let sandbox = Sandbox::with_input("9007199254740993\ninf\n9007199254740992\n\tempty\n-1\n");
    let expected = "\tempty\n-1\n9007199254740992\n9007199254740993\ninf\n";
    assert_eq!(sandbox.prints("trimtab sort in -o - --numeric"), expected);
}

#[test]
fn a_typed_key_groups_equal_numbers_and_leaves_their_spelling() {
    let sandbox = Sandbox::with_input("10\n01\n2\n1\n");
    let job = "trimtab run in -o - --key 1:int --sorted --per-key --reduce 'paste -s'";
    assert_eq!(sandbox.prints(job), "01\t1\n2\n10\n");
}

#[test]
fn count_takes_the_first_column_or_those_asked_for() {
    let sandbox = Sandbox::with_input("a\tx\t1\na\ty\t1\nb\tx\t1\n");
    assert_eq!(sorted(&sandbox.prints("trimtab count in -o -")), ["a\t2", "b\t1"]);
    assert_eq!(sorted(&sandbox.prints("trimtab count in -o - --key 3,2")), ["1\tx\t2", "1\ty\t1"]);
}

#[test]
fn words_end_at_ascii_white_space_only() {
    let sandbox = Sandbox::with_input(" to\tbe\x0cto  Be\n\nto\u{a0}be");
    let counts = sandbox.prints("trimtab count in -o - --words");
    assert_eq!(sorted(&counts), ["Be\t1", "be\t1", "to\t2", "to\u{a0}be\t1"]);
}

#[test]
fn blank_lines_are_skipped_and_counted_only_when_they_lack_a_column() {
    let sandbox = Sandbox::with_input("a\t2\n\nb\t1\n");
    assert_eq!(sandbox.prints("trimtab sort in -o -"), "\na\t2\nb\t1\n");
    let finished = sandbox.succeeds("trimtab sort in -o - --key 2");
    assert_eq!(finished.stdout, b"b\t1\na\t2\n");
    assert_says(&finished.stderr, &["blank lines skipped: 1"]);
}

#[test]
fn a_comma_separated_file_is_told_that_columns_need_tabs() {
    let says = ["in, line 1", "\"a,1\" has no column 2", "tabs"];
    Sandbox::with_input("a,1\n").fails("trimtab count in -o out --key 2", &says);
}

#[test]
fn a_bad_number_deep_in_a_split_file_is_reported_with_its_line() {
    let sandbox = Sandbox::with_input("key\t1\n".repeat(50_000) + "key\t1.5\nkey\t2\n");
    let says = ["in, line 50001", "column 2 is \"1.5\"", "not an integer"];
    sandbox.fails("trimtab sort in -o out --key 2:int --workers 4", &says);
}

#[test]
fn a_bad_number_from_a_mapper_is_blamed_on_the_mapper() {
    let job = "trimtab run in -o out --map 'tr 1 x' --order-by 2:int";
    Sandbox::with_input("a\t1\n").fails(job, &["the mapper `tr 1 x`", "not an integer"]);
}
