use std::os::unix::fs::PermissionsExt;

use super::JOB;
use crate::support::{Sandbox, assert_says};

#[test]
fn archives_are_unpacked_under_their_alias_or_their_name() {
    let sandbox = Sandbox::with_input("x\n");
    sandbox.write("far/pack/bin/show", "#!/bin/sh\ncat \"$@\"");
    sandbox.write("far/pack/word", "packed\n");
    sandbox.succeeds(
        "cd far/pack; tar cf ../a.tar *; tar czf ../b.tgz *; cp ../b.tgz ../c.tar.gz
         python3 -m zipfile -c ../d.zip *; cp ../d.zip ../e.jar",
    );
    let job = format!(
        "{JOB} -archives far/a.tar,far/b.tgz#b -archives file://$PWD/far/c.tar.gz,far/d.zip#d \
         -cacheArchive far/e.jar#e -files far/pack -reducer NONE \
         -mapper 'd/bin/show a.tar/word b/word c.tar.gz/word d/word e/word pack/word'"
    );
    assert_eq!(sandbox.prints(&job), "packed\t\n".repeat(6));
}

#[test]
fn programs_run_without_an_execute_bit_or_a_first_line_and_are_left_as_they_were() {
    let sandbox = Sandbox::with_input("x\n");
    sandbox.write("bare", "echo bare $1");
    sandbox.write("sub/named", "#!/usr/bin/env bash\necho ${BASH_VERSION:+bash} $1");
    for (job, prints) in [
        ("-mapper 'bare 1'", "bare 1\t\n"),
        ("-mapper 'sub/named 2'", "bash 2\t\n"),
        ("-files sub/named -mapper 'sh -c ./named'", "bash\t\n"),
    ] {
        assert_eq!(sandbox.prints(&format!("{JOB} {job}")), prints);
    }
    let above = "cd sub; trimtab streaming -input ../in -output - -mapper 'sh ../bare 3'";
    assert_eq!(sandbox.prints(above), "bare 3\t\n");
    assert_eq!(sandbox.path("sub/named").metadata().unwrap().permissions().mode() & 0o111, 0);
}

#[test]
fn each_attempt_has_folders_of_its_own() {
    let sandbox = Sandbox::new();
    (0..4).for_each(|name| sandbox.write(&format!("in/{name}"), format!("{name}\n")));
    sandbox.write("map", "set -e; mkdir mine $TMPDIR/mine; cat >mine/copy; cat mine/copy");
    assert_eq!(sandbox.prints(&format!("{JOB} -mapper map")), "0\t\n1\t\n2\t\n3\t\n");
    assert!(!sandbox.path("mine").exists());
}

#[test]
fn a_crowded_launch_folder_lends_what_the_job_mentions() {
    let sandbox = Sandbox::with_input("x\n");
    (0..1100).for_each(|name| sandbox.write(&format!("file-{name}"), format!("{name}\n")));
    assert_eq!(sandbox.prints(&format!("{JOB} -mapper 'cat ./file-7 file-1099'")), "1099\t\n7\t\n");
}

#[test]
fn side_files_of_mappers_are_kept_unless_their_attempt_fails() {
    let sandbox = Sandbox::with_input("x\n");
    let map = "cd ${mapreduce_task_output_dir#file:}; n=${mapred_task_id##*_}
               mkdir deep; tee deep/try-$n; [ $n = 1 ]";
    sandbox.write("map", map);
    sandbox.succeeds("trimtab streaming -input in -output out -mapper map -reducer cat");
    assert_eq!(sandbox.list("out"), ["_SUCCESS", "_balancer", "deep", "part-00000"]);
    assert_eq!(sandbox.list("out/deep"), ["try-1"]);

    sandbox.write("same", "echo >${mapred_work_output_dir#file:}/log");
    let twice = "trimtab streaming -input in in -output twice -mapper same";
    sandbox.fails(twice, &["two tasks wrote log"]);
}

#[test]
fn an_attempt_does_not_write_to_the_files_of_the_launch_folder() {
    let sandbox = Sandbox::new();
    (0..2).for_each(|name| sandbox.write(&format!("in/{name}"), format!("{name}\n")));
    sandbox.write("buffer", "mine\n");
    sandbox.write("map", "cat >>buffer; cat buffer");
    for (options, prints) in [
        ("-files map -mapper map", "0\t\n1\t\n"),
        ("-mapper map", "0\t\n1\t\nmine\t\nmine\t\n"),
        ("-files map -mapper map -cmdenv NAMED=buffer", "0\t\n1\t\nmine\t\nmine\t\n"),
    ] {
        assert_eq!(sandbox.prints(&format!("{JOB} --workers 2 {options}")), prints);
        assert_eq!(sandbox.read("buffer"), "mine\n");
    }
}

#[test]
fn a_units_files_come_before_those_of_the_launch_folder() {
    let sandbox = Sandbox::with_input("x\n");
    sandbox.write("code/map.sh", "echo unit");
    sandbox.succeeds("trimtab unit deploy a:1 code");
    for _ in ["without a local file", "with one"] {
        for options in ["-mapper map.sh", "-mapper 'sh map.sh'", "-files map.sh#m -mapper 'sh m'"] {
            let job = format!("trimtab submit a:1 streaming -input in -output - {options}");
            assert_eq!(sandbox.prints(&job), "unit\t\n");
        }
        sandbox.write("map.sh", "echo local");
    }
}

#[test]
fn a_side_file_that_is_a_link_becomes_a_copy_or_fails_its_attempt() {
    let sandbox = Sandbox::with_input("x\n");
    sandbox.write("map", "cat >made; ln -s $PWD/$1 ${mapreduce_task_output_dir#file:}/side");
    sandbox.succeeds("trimtab streaming -input in -output out -mapper 'map made'");
    assert_eq!(sandbox.read("out/side"), "x\n");
    let dangling = "trimtab streaming -input in -output none -mapper 'map absent'";
    assert_says(&sandbox.run(dangling).stderr, &["side is a symbolic link"]);
    assert!(!sandbox.path("none").exists());
}
