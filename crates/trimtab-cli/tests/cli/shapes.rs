//! Inputs that have broken other engines.

use crate::support::{EXECUTORS, Sandbox, assert_says, numbered, sorted};

#[test]
fn one_key_with_values_four_times_the_memory_reaches_one_reducer_in_order() {
    let lines: Vec<_> = (0..90_000).map(|row| format!("hot\t{row}\t{:90}\n", "")).collect();
    let forwards = lines.concat();
    let backwards: String = lines.iter().rev().map(String::as_str).collect();
    assert!(forwards.len() > 4 * (2 << 20));
    let sandbox = Sandbox::with_input(&forwards);
    for executor in EXECUTORS {
        let job = format!("trimtab run in -o - --memory 2M --workers 2 {executor}");
        let finished = sandbox.succeeds(&format!("{job} --reduce cat"));
        assert!(finished.stdout == forwards.as_bytes());
        assert_says(&finished.stderr, &["spilled"]);
        let ordered = format!("{job} --order-by 2:int:desc --per-key --reduce 'cat; echo end'");
        assert!(sandbox.prints(&ordered).strip_suffix("end\n") == Some(&backwards));
    }
}

#[test]
fn one_value_larger_than_the_sort_buffer_comes_through_whole() {
    // Eight workers have 26 MB each, and the limit on a record is 52 MB.
    let giant = format!("m\t{}\n", "0123456789".repeat(5 << 20));
    let sandbox = Sandbox::with_input(format!("z\t1\n{giant}a\t2\nm\t3\n"));
    let expected = format!("a\t2\n{giant}m\t3\nz\t1\n");
    for job in ["sort --key 1", "run --map cat --reduce cat --sorted --executor processes"] {
        let output = sandbox.prints(&format!("trimtab {job} in -o - --memory 208M --workers 8"));
        assert!(output == expected, "{job}");
    }
}

#[test]
fn hundreds_of_spills_merge_in_the_least_memory_with_few_open_files() {
    let expected = numbered(200_000);
    let shuffled = (0..200_000).map(|row| format!("{:06}\n", row * 7919 % 200_000));
    let sandbox = Sandbox::with_input(shuffled.collect::<String>());
    for executor in EXECUTORS {
        let job =
            format!("ulimit -n 128; trimtab sort in -o - --memory 64K --workers 2 {executor}");
        assert!(sandbox.prints(&job) == expected, "{executor}");
    }
}

#[test]
fn nine_in_ten_keys_may_be_empty() {
    let sandbox = Sandbox::with_input(("\tv\n".repeat(9) + "k\tv\n").repeat(10_000));
    let counts = sandbox.prints("trimtab count in -o - --workers 3");
    assert_eq!(sorted(&counts), ["\t90000", "k\t10000"]);
    let job = "trimtab run in -o - --workers 3 --sorted --per-key --reduce 'wc -l'";
    assert_eq!(sandbox.prints(job), "90000\n10000\n");
}

#[test]
fn the_one_large_key_of_an_all_pairs_reducer_has_a_task_to_itself() {
    let rows = (0..20_000).map(|row| format!("k{}\t{row}\n", row % 2000));
    let sandbox = Sandbox::with_input(rows.collect::<String>() + &"large\t1\n".repeat(2000));
    sandbox.write("pairs", "{ pairs[$1] += seen[$1]++ } END { for (k in seen) print k, pairs[k] }");
    sandbox.succeeds(
        "trimtab run in -o out --reduce 'awk -f pairs' --workers 4 --cost power=1,exponent=2",
    );
    let parts: Vec<_> = sandbox.parts("out").iter().map(|part| sandbox.read(part)).collect();
    assert!(parts.iter().any(|part| part == "large 1999000\n"));
    assert_eq!(parts.concat().lines().filter(|line| line.ends_with(" 45")).count(), 2000);
}
