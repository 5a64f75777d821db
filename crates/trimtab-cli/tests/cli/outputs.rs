//! What is published, and what may be replaced.

use std::os::unix::fs::PermissionsExt;

use crate::support::{CODECS, Sandbox, numbered, wait_until};

fn with_old_output() -> Sandbox {
    let sandbox = Sandbox::with_input("new\n");
    sandbox.succeeds("echo old | trimtab run - -o out --reducers 3");
    sandbox
}

#[test]
fn one_jobs_output_is_the_next_jobs_input() {
    let sandbox = Sandbox::with_input("a b b\nc c c\n");
    sandbox.succeeds("trimtab count in -o new/folder/words --words --no-sync");
    assert_eq!(sandbox.parts("new/folder/words")[0], "new/folder/words/part-00000");
    let ranked = sandbox.prints("trimtab sort new/folder/words -o - --key 2:int:desc");
    assert_eq!(ranked, "c\t3\nb\t2\na\t1\n");
}

#[test]
fn compressed_output_has_its_extension_and_reads_back() {
    for codec in CODECS {
        let text = numbered(20_000);
        let sandbox = Sandbox::with_input(&text);
        sandbox.succeeds(&format!("trimtab sort in -o out --compress {codec}"));
        assert!(sandbox.parts("out").iter().all(|part| part.ends_with(codec.extension())));
        assert!(sandbox.records("out").len() < text.len() / 2);
        assert!(sandbox.prints("trimtab run out -o - --map cat") == text);
        let piped = format!("trimtab sort in -o - --compress {codec} | tee piped | trimtab sort -");
        assert!(sandbox.prints(&format!("{piped} -o -")) == text);
        assert!(sandbox.path("piped").metadata().unwrap().len() < text.len() as u64 / 2);
        sandbox.succeeds("trimtab sort in -o out --overwrite");
        assert!(sandbox.records("out") == text.as_bytes());
    }
}

#[test]
fn a_reader_of_standard_output_may_leave_early() {
    let sandbox = Sandbox::with_input(numbered(100_000));
    let finished = sandbox.succeeds("trimtab sort in -o - --quiet | head -n 1");
    assert_eq!((&finished.stdout[..], &finished.stderr[..]), (&b"000000\n"[..], ""));
}

#[test]
fn an_existing_output_is_refused_before_any_work() {
    let sandbox = with_old_output();
    let says = ["output out already exists", "--overwrite"];
    sandbox.fails("trimtab run in -o out --map 'touch started'", &says);
    assert!(!sandbox.path("started").exists());
    assert_eq!(sandbox.records("out"), b"old\n");
}

#[test]
fn overwrite_leaves_none_of_the_old_parts_and_keeps_the_folder_private() {
    let sandbox = with_old_output();
    sandbox.succeeds("chmod 700 out; trimtab run in -o out --overwrite --reducers 1");
    assert_eq!((sandbox.records("out"), sandbox.parts("out").len()), (b"new\n".into(), 1));
    assert_eq!(sandbox.path("out").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn overwrite_takes_an_empty_folder_or_none() {
    let sandbox = Sandbox::with_input("a\n");
    for output in ["empty", "absent"] {
        sandbox.succeeds(&format!("mkdir -p empty; trimtab sort in -o {output} --overwrite"));
        assert_eq!(sandbox.records(output), b"a\n");
    }
}

#[test]
fn the_old_output_survives_a_failed_overwrite() {
    let sandbox = with_old_output();
    sandbox.fails("trimtab run in -o out --overwrite --reduce 'cat; exit 3'", &["exit status 3"]);
    assert_eq!(sandbox.records("out"), b"old\n");
}

#[test]
fn overwrite_refuses_what_no_job_wrote() {
    let sandbox = with_old_output();
    for (output, file, says) in [
        ("out", "out/notes.txt", "holds notes.txt"),
        ("file", "file", "is not a folder"),
        ("partial", "partial/part-00000", "has no _SUCCESS"),
    ] {
        sandbox.write(file, "precious");
        sandbox.fails(&format!("trimtab sort in -o {output} --overwrite"), &[says]);
        assert_eq!(sandbox.read(file), "precious");
    }
}

#[test]
fn a_dangling_link_is_not_an_output() {
    let sandbox = Sandbox::with_input("a\n");
    sandbox.fails("ln -s absent link; trimtab sort in -o link", &["output link already exists"]);
    sandbox.fails("trimtab sort in -o link --overwrite", &["link is not a folder"]);
}

#[test]
fn an_output_that_contains_an_input_is_refused_by_any_name() {
    let sandbox = with_old_output();
    sandbox.succeeds("ln -s out link");
    for input in ["out", "out/part-00000", "'out/part-*'", "link", "."] {
        let job = format!("trimtab sort {input} -o out --overwrite");
        sandbox.fails(&job, &["output out contains the input"]);
    }
    assert_eq!(sandbox.records("out"), b"old\n");
}

#[test]
fn of_two_jobs_with_one_output_the_later_fails_and_neither_clears_the_others_scratch() {
    let sandbox = Sandbox::with_input("slow\n");
    let mapper = "cat; touch started; until [ -e go ]; do sleep 0.01; done";
    let slow = sandbox.start(&format!("trimtab run in -o out --map '{mapper}'"));
    wait_until("the mapper starts", || sandbox.path("started").exists());
    assert!(!sandbox.path("out").exists());
    let in_use = sandbox.leftovers();
    assert!(sandbox.start("echo fast | trimtab sort - -o out").finish().status.success());
    assert_eq!(sandbox.leftovers(), in_use);
    sandbox.write("go", "");
    let slow = slow.finish();
    assert!(!slow.status.success() && slow.stderr.contains("already exists"), "{}", slow.stderr);
    assert_eq!(sandbox.records("out"), b"fast\n");
}
