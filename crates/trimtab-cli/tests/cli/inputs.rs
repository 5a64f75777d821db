//! Where lines come from, and what happens to their bytes.

use trimtab_io::Codec;

use crate::support::{CODECS, EXECUTORS, Sandbox, assert_says, compressed, numbered};

/// Prints the inputs' lines in the order in which they are read.
fn read(sandbox: &Sandbox, inputs: &str) -> String {
    sandbox.prints(&format!("trimtab run {inputs} -o - --map cat"))
}

fn tree() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["b.txt", "a.txt", "c.log", "deep/d.txt", "_tmp/e.txt", "_note", ".hidden"] {
        sandbox.write(&format!("logs/{name}"), name);
    }
    sandbox
}

#[test]
fn files_are_read_in_the_order_given_and_a_last_line_needs_no_newline() {
    assert_eq!(read(&tree(), "logs/b.txt logs/a.txt logs/_note"), "b.txt\na.txt\n_note\n");
}

#[test]
fn a_folder_is_read_at_any_depth_without_its_hidden_names() {
    assert_eq!(read(&tree(), "logs"), "a.txt\nb.txt\nc.log\ndeep/d.txt\n");
}

#[test]
fn a_pattern_reads_each_match_once_and_stays_out_of_hidden_folders() {
    let sandbox = tree();
    assert_eq!(read(&sandbox, "'./logs/*.txt'"), "a.txt\nb.txt\n");
    sandbox.write("logs/LOUD.TXT", "loud");
    assert_eq!(read(&sandbox, "'logs/*.TXT'"), "loud\n");
    assert_eq!(read(&sandbox, "'logs/**/*'"), read(&sandbox, "logs"));
    assert_eq!(read(&sandbox, "'logs/../logs/*/*.txt'"), "deep/d.txt\n");
}

#[test]
fn a_pattern_with_an_extension_has_the_files_that_start_with_an_underscore() {
    let sandbox = Sandbox::new();
    for name in ["__init__.py", "a.py", ".b.py", "_build/c.py", "d/_e.py", "_SUCCESS"] {
        sandbox.write(&format!("src/{name}"), name);
    }
    assert_eq!(read(&sandbox, "'src/**/*.py'"), "__init__.py\na.py\nd/_e.py\n");
    assert_eq!(read(&sandbox, "'src/*.*'"), "a.py\n");
    let said = |inputs| sandbox.succeeds(&format!("trimtab count {inputs} -o -")).stderr;
    assert_says(&said("src"), &["were not read, such as \"src/__init__.py\""]);
    assert!(!said("src/d src/d/_e.py").contains("warning"));
}

#[test]
fn with_filename_names_each_line_and_errors_still_give_its_number() {
    let (sandbox, lines) = (Sandbox::new(), numbered(50_000));
    sandbox.write("in/a", &lines);
    sandbox.write("in/b.gz", compressed(CODECS[0], "\nx\ty"));
    let named: String = lines.lines().map(|line| format!("in/a\t{line}\n")).collect();
    let printed = read(&sandbox, "in --with-filename --workers 3");
    assert!(printed == named + "in/b.gz\t\nin/b.gz\tx\ty\n");
    sandbox.write("bad", lines + "x\n");
    sandbox.fails("trimtab sort bad --with-filename --key 2:int -o out", &["bad, line 50001:"]);
    sandbox.write("odd/a\tb", "x\n");
    sandbox.fails("trimtab sort odd --with-filename -o out", &["no tab or newline"]);
    sandbox.write("rows.csv", "k\nx\n");
    assert_says(
        &sandbox.run("trimtab sort rows.csv --with-filename -o -").stderr,
        &["--format text"],
    );
}

#[test]
fn a_pattern_can_ask_for_hidden_names_without_getting_the_parent_folder() {
    let sandbox = tree();
    assert_eq!(read(&sandbox, "'logs/.*'"), ".hidden\n");
    assert_eq!(read(&sandbox, "'logs/_*'"), "_note\n_tmp/e.txt\n");
    assert_eq!(read(&sandbox, "'logs/_tmp/*'"), "_tmp/e.txt\n");
}

#[test]
fn a_file_whose_name_looks_like_a_pattern_is_that_file() {
    let sandbox = Sandbox::new();
    sandbox.write("day[1]", "brackets\n");
    sandbox.write("day1", "plain\n");
    assert_eq!(read(&sandbox, "'day[1]'"), "brackets\n");
}

#[test]
fn a_missing_input_is_named_even_among_good_ones() {
    let sandbox = tree();
    sandbox.fails("trimtab sort logs absent -o out", &["input absent does not exist"]);
    sandbox.fails("trimtab sort logs 'logs/*.csv' -o out", &["no file matches logs/*.csv"]);
    sandbox.fails("ln -s absent logs/link; trimtab sort logs -o out", &["logs/link"]);
}

#[test]
fn standard_input_and_pipes_are_inputs_on_both_executors() {
    let sandbox = Sandbox::with_input("b\na\n");
    sandbox.succeeds("mkfifo fifo");
    for executor in EXECUTORS {
        for script in [
            "cat in | trimtab sort -",
            "<in trimtab sort -",
            "<in trimtab sort /dev/stdin",
            "trimtab sort <(cat in)",
            "cat in >fifo & trimtab sort fifo",
            "cp in deleted; exec 5<deleted; rm deleted; trimtab sort /dev/fd/5",
        ] {
            assert_eq!(sandbox.prints(&format!("{script} -o - {executor}")), "a\nb\n", "{script}");
        }
    }
}

#[test]
fn many_small_files_share_a_mapper() {
    let sandbox = Sandbox::new();
    (0..300).for_each(|file| sandbox.write(&format!("in/{file}"), "line\n"));
    let counts = sandbox.prints("trimtab run in -o - --map 'wc -l' --workers 2");
    let counts: Vec<u32> = counts.lines().map(|count| count.parse().unwrap()).collect();
    assert!(counts.len() < 30 && counts.iter().sum::<u32>() == 300, "{counts:?}");
}

#[test]
fn one_large_file_is_split_between_mappers() {
    let sandbox = Sandbox::with_input(numbered(100_000));
    let counts = sandbox.prints("trimtab run in -o - --map 'wc -l' --workers 3");
    let counts: Vec<u32> = counts.lines().map(|count| count.parse().unwrap()).collect();
    assert!(counts.len() >= 3 && counts.iter().sum::<u32>() == 100_000, "{counts:?}");
}

#[test]
fn every_member_of_a_compressed_file_is_read_with_or_without_an_extension() {
    let (sandbox, text) = (Sandbox::new(), numbered(30_000));
    for codec in CODECS {
        // The first member is empty, and the second ends inside a line.
        let members = ["", &text[..100], &text[100..]].map(|text| compressed(codec, text));
        let name = format!("in.{}", codec.extension());
        sandbox.write(&name, members.concat());
        sandbox.write("rotated.1", members.concat());
        for input in [&name, "rotated.1", "- <rotated.1"] {
            assert!(read(&sandbox, &format!("{input} --workers 3")) == text, "{codec} {input}");
        }
    }
}

#[test]
fn a_zstd_stream_may_begin_with_a_skippable_frame() {
    let frames = [b"P*M\x18\x02\0\0\0xx".to_vec(), compressed(Codec::Zstd, "a\n")];
    assert_eq!(read(&Sandbox::with_input(frames.concat()), "- <in"), "a\n");
}

#[test]
fn a_truncated_file_fails_wherever_it_was_cut() {
    let sandbox = Sandbox::new();
    for codec in CODECS {
        let (whole, name) = (compressed(codec, &numbered(20_000)), codec.extension());
        for length in [0, 3, whole.len() / 2, whole.len() - 1] {
            sandbox.write(&format!("in.{name}"), &whole[..length]);
            let says: [&str; 3] = [&format!("in.{name}, line "), &codec.to_string(), "truncated"];
            sandbox.fails(&format!("trimtab count in.{name} -o out"), &says);
        }
    }
}

#[test]
fn a_mapper_that_has_seen_enough_does_not_hide_truncation() {
    let whole = compressed(Codec::Gzip, &numbered(200_000));
    let sandbox = Sandbox::with_input(&whole[..whole.len() - 9]);
    sandbox.fails("trimtab run - -o out --map 'head -n 1' <in", &["standard input", "truncated"]);
}

#[test]
fn a_windows_file_gives_the_same_result_as_a_clean_one() {
    let (sandbox, windows) = (Sandbox::with_input("b\t2\na\t10\n"), "\u{feff}b\t2\r\na\t10\r\n");
    sandbox.write("windows", windows);
    sandbox.write("windows.gz", compressed(Codec::Gzip, windows));
    for job in ["count", "count --words", "sort --key 2:int", "run --map cat --reduce cat"] {
        let clean = sandbox.prints(&format!("trimtab {job} in in -o -"));
        assert_eq!(sandbox.prints(&format!("trimtab {job} windows windows.gz -o -")), clean);
    }
}

#[test]
fn invalid_utf8_passes_through() {
    let sandbox = Sandbox::with_input(b"\xff\xfe\tb\0\ncaf\xe9\t\x80\r.\n");
    let lines = b"caf\xe9\t\x80\r.\n\xff\xfe\tb\0\n";
    for executor in EXECUTORS {
        let output = |job| sandbox.succeeds(&format!("trimtab {job} -o - {executor}")).stdout;
        assert_eq!(output("sort in"), lines);
        assert_eq!(output("run in --map cat --reduce cat --sorted"), lines);
        let keys = r#"run in --sorted --per-key --reduce 'echo "$TRIMTAB_KEY"'"#;
        assert_eq!(output(keys), b"caf\xe9\n\xff\xfe\n");
    }
    assert_eq!(sandbox.succeeds("head -n 1 in | trimtab count - -o -").stdout, b"\xff\xfe\t1\n");
}

#[test]
fn a_file_name_need_not_be_utf8() {
    for executor in EXECUTORS {
        let job = format!(r"echo a >$'\xff'; trimtab sort $'\xff' -o - {executor}");
        assert_eq!(Sandbox::new().prints(&job), "a\n");
    }
}

#[test]
fn an_empty_file_or_folder_gives_a_complete_empty_output() {
    for job in ["count in", "sort in", "run in --map cat --reduce cat", "sort folder"] {
        let sandbox = Sandbox::with_input("");
        let finished = sandbox.succeeds(&format!("mkdir folder; trimtab {job} -o out"));
        assert_says(&finished.stderr, &["read 0 lines"]);
        assert_eq!(sandbox.records("out"), b"");
    }
}

#[test]
fn hadoops_codecs_are_read_back_joined_and_never_truncated() {
    let (sandbox, text) = (Sandbox::new(), numbered(50_000));
    sandbox.write("in", &text);
    for codec in ["deflate", "snappy", "lz4"] {
        sandbox.succeeds(&format!("trimtab sort in -o {codec} --compress {codec}"));
        let joined = format!("cat {codec}/part-* {codec}/part-* >two.{codec}");
        let read = format!("{joined}; trimtab run two.{codec} --map cat -o -");
        assert!(sandbox.prints(&read) == text.repeat(2), "{codec}");
        let cut = format!("head -c -3 two.{codec} >cut.{codec}; trimtab count cut.{codec} -o out");
        sandbox.fails(&cut, &["truncated or damaged"]);
    }
}
