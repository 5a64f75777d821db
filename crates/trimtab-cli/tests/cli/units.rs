//! `trimtab unit` and `trimtab submit`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const STORE: &str = "data/trimtab/units";
const COPIES: &str = "caches/trimtab/units";

/// Deploys a unit whose job `say` prints `text`.
fn deploy(sandbox: &Sandbox, unit_and_flags: &str, text: &str) {
    sandbox.write("code/say.sh", format!("echo {text} \"$@\""));
    sandbox.succeeds(&format!("trimtab unit deploy {unit_and_flags} code"));
}

fn listed(sandbox: &Sandbox, more: &str) -> String {
    sandbox.prints(&format!("trimtab unit list {more} | tail -n +2 | cut -d ' ' -f 1 | xargs"))
}

#[test]
fn latest_is_the_highest_deployed_version() {
    let sandbox = Sandbox::new();
    assert_eq!(listed(&sandbox, ""), "\n");
    for version in ["1.10", "1.9.5", "0"] {
        deploy(&sandbox, &format!("a:{version}"), version);
    }
    deploy(&sandbox, "b:7", "other");
    assert_eq!(listed(&sandbox, ""), "a:0.0.0 a:1.9.5 a:1.10.0 b:7.0.0\n");
    assert_eq!(listed(&sandbox, "b"), "b:7.0.0\n");
    let says = |unit: &str| sandbox.prints(&format!("trimtab submit {unit} say 'x  y' --help"));
    for unit in ["a", "a:latest", "a:LATEST", "a:1.10.0"] {
        assert_eq!(says(unit), "1.10 x  y --help\n");
    }
    assert_eq!(says("a:0.0"), "0 x  y --help\n");
    sandbox.succeeds("trimtab unit undeploy a:1.10");
    assert_eq!(says("a"), "1.9.5 x  y --help\n");
    sandbox.fails("trimtab submit a:1.10 say", &["a:1.10.0 is not deployed", "has 0.0.0, 1.9.5"]);
    sandbox.fails("trimtab unit undeploy a:1.10", &["a:1.10.0 is not deployed"]);
    sandbox.fails("trimtab submit c say", &["no unit named c", STORE]);
}

#[test]
fn the_job_is_told_of_the_cluster() {
    let sandbox = Sandbox::new();
    deploy(&sandbox, "a:1", "$TRIMTAB_CLUSTER");
    assert_eq!(sandbox.prints("trimtab submit --cluster 127.0.0.1:1 a say"), "127.0.0.1:1\n");
}

#[test]
fn the_command_that_reruns_a_task_finds_the_units_programs() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "line\n");
    sandbox
        .write("code/check", "#!/bin/sh\ncat; [ -e mended ] && cp \"$TRIMTAB_SHIP/check\" ran\n");
    sandbox.succeeds("chmod +x code/check; trimtab unit deploy a:1 code");
    let said = sandbox.run("trimtab submit a run in -o out --map check").stderr;
    let rerun = said.split("only that task again:\n").nth(1).unwrap().trim();
    sandbox.succeeds(&format!("touch mended; {rerun}; [ -e ran ] && [ ! -e out ]"));
}

#[test]
fn a_version_is_replaced_only_by_force() {
    let sandbox = Sandbox::new();
    deploy(&sandbox, "a:1", "old");
    assert_eq!(sandbox.prints("trimtab submit a say"), "old\n");
    sandbox.fails("trimtab unit deploy a:1.0.0 code", &["deployed already", "--force"]);
    deploy(&sandbox, "a:1 --force", "new");
    assert_eq!(sandbox.prints("trimtab submit a say"), "new\n");
}

#[test]
fn of_many_at_once_one_deploys_and_all_share_one_private_copy() {
    let sandbox = Sandbox::new();
    let winners = sandbox.prints(
        "for n in 1 2 3 4 5 6; do echo \"echo $n\" > $n.sh; done
         for n in 1 2 3 4 5 6; do { trimtab unit deploy a:1 $n.sh && echo $n; } & done; wait",
    );
    let mut stored = sandbox.list(&format!("{STORE}/a"));
    // The winner may have marked a loser's archive before that was removed.
    stored.retain(|name| !name.ends_with(".retired"));
    assert_eq!((winners.lines().count(), stored.len()), (1, 2));
    let job = winners.trim();
    let all = format!("for n in 1 2 3 4 5 6; do trimtab submit a {job} & done; wait");
    assert_eq!(sandbox.prints(&all), winners.repeat(6));
    sandbox.succeeds(&format!("touch {job}.sh; trimtab unit deploy same:2 {job}.sh"));
    assert_eq!(
        sandbox.prints(&format!("rm {STORE}/same/*.zst; trimtab submit same {job}")),
        winners
    );
    assert_eq!(sandbox.list(COPIES).len(), 1);
    let mode = fs::metadata(sandbox.path(COPIES)).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);
    sandbox.fails(&format!("chmod g+w {COPIES}; trimtab submit a {job}"), &["closed to others"]);
}

#[test]
fn programs_and_scripts_run_from_the_unit() {
    let sandbox = Sandbox::with_input("b\na\nb\n");
    sandbox.write("code/upper", "#!/bin/sh\ntr a-z A-Z");
    sandbox
        .write("code/nightly.sh", "trimtab run \"$1\" -o - --map \"$TRIMTAB_SHIP/upper\"; exit 7");
    sandbox.succeeds(
        "chmod +x code/upper; cp $(type -P sort) .
         trimtab unit deploy a:1 code sort --store shared; rm -r code sort",
    );
    let submit = "trimtab submit --store shared a";
    assert_eq!(sandbox.prints(&format!("{submit} sort -u in")), "a\nb\n");
    assert_eq!(sandbox.prints(&format!("{submit} run in -o - --map upper")), "B\nA\nB\n");
    let nightly = sandbox.run("TRIMTAB_UNIT_STORE=shared trimtab submit a nightly in");
    assert_eq!((nightly.status.code(), &nightly.stdout[..]), (Some(7), &b"B\nA\nB\n"[..]));
    for job in ["absent", "/bin/true", "../../../../in"] {
        assert_says(&sandbox.run(&format!("{submit} {job}")).stderr, &["nightly.sh, sort, upper"]);
    }
}

#[test]
fn a_unit_has_the_named_files_and_no_hidden_ones() {
    let sandbox = Sandbox::new();
    for name in
        ["package/__init__.py", "package/__pycache__/x", "code/.env", "code/in/deep", "home/.rc"]
    {
        sandbox.write(name, "");
    }
    sandbox.write("code/show.sh", "cd $TRIMTAB_SHIP; find . ! -type d -printf '%P:%y\\n' | sort");
    sandbox.succeeds("ln -s in/deep code/link; ln -s nowhere code/.#lock; mkdir empty");
    assert_eq!(
        sandbox.prints("trimtab unit deploy a:1 ./code/ package/ home/.rc; trimtab submit a show"),
        ".rc:f\nin/deep:f\nlink:f\npackage/__init__.py:f\nshow.sh:f\n"
    );
    for (arguments, says) in [
        ("unit deploy a:2 code code/show.sh", "would both be show.sh"),
        ("unit deploy a:2 empty", "no files"),
        ("unit deploy a:2 absent", "absent"),
        ("unit deploy a code", "give a version"),
        ("unit undeploy a:latest", "give a version"),
        ("unit deploy ../a:1 code", "not a unit's name"),
        ("unit deploy a:1.2.3.4 code", "not a version"),
        ("unit deploy a:2 code --overwrite", "does not apply"),
        ("submit --workers 2 a show", "goes after JOB"),
    ] {
        let finished = sandbox.run(&format!("trimtab {arguments}"));
        assert!(!finished.status.success(), "{arguments}");
        assert_says(&finished.stderr, &[says]);
    }
    assert_eq!(listed(&sandbox, ""), "a:1.0.0\n");
    let nested = "export TRIMTAB_UNIT_STORE=code/store; trimtab unit deploy b:1 code
        trimtab unit deploy b:2 code; trimtab submit b show";
    assert_eq!(sandbox.prints(nested), "in/deep:f\nlink:f\nshow.sh:f\n");
}

#[test]
fn a_running_job_outlasts_its_unit_and_an_idle_copy_does_not() {
    let sandbox = Sandbox::new();
    sandbox.write("code/word", "kept");
    let job = "touch started; until [ -e go ]; do sleep 0.01; done; cat $TRIMTAB_SHIP/word";
    sandbox.write("code/wait.sh", job);
    sandbox.succeeds("trimtab unit deploy a:1 code");
    let running = sandbox.start("trimtab submit a wait");
    wait_until("the job starts", || sandbox.path("started").exists());
    sandbox.succeeds("trimtab unit undeploy a:1 --purge");
    assert_eq!(sandbox.list(&format!("{STORE}/a")), [""; 0]);
    let age_and_install = |version| {
        deploy(&sandbox, &format!("b:{version}"), version);
        sandbox.succeeds(&format!("touch -d '40 days ago' {COPIES}/*; trimtab submit b say"));
        sandbox.list(COPIES).len()
    };
    assert_eq!(age_and_install("1"), 2);
    sandbox.write("go", "");
    assert_eq!(running.finish().stdout, b"kept");
    assert_eq!(age_and_install("2"), 1);
}

#[test]
fn an_archive_is_deleted_a_week_after_its_manifest() {
    let sandbox = Sandbox::new();
    let files = || sandbox.prints(&format!("ls {STORE}/a | sed 's/-[0-9a-f]*//' | sort | xargs"));
    deploy(&sandbox, "a:1", "one");
    deploy(&sandbox, "a:2", "two");
    deploy(&sandbox, "a:2 --force", "again");
    sandbox.write(&format!("{STORE}/a/notes.tar.zst"), "");
    sandbox.write(&format!("{STORE}/a/3.0.0-0123456789abcdef.tar.zst"), "of a killed deployment");
    sandbox.succeeds("trimtab unit undeploy a:1");
    assert_eq!((files().matches(".zst").count(), files().matches(".retired").count()), (5, 3));
    sandbox.succeeds(&format!("date -d '8 days ago' +%s | tee {STORE}/a/*.retired"));
    deploy(&sandbox, "b:1", "other");
    assert_eq!(files(), "2.0.0.json 2.0.0.tar.zst notes.tar.zst\n");
    assert_eq!(sandbox.prints("trimtab submit a say"), "again\n");
}

#[test]
fn an_archive_cannot_write_outside_its_folder() {
    let sandbox = Sandbox::new();
    deploy(&sandbox, "a:1", "fine");
    sandbox.write("made/file", "escaped");
    let outside = sandbox.path("outside").display().to_string();
    sandbox
        .succeeds(&format!("mkdir {outside}; ln -s {outside} made/link; ln made/file made/hard"));
    for (members, says) in [
        ("--transform 's,^,../../../../../outside/,' file", "leads outside"),
        (&format!("--transform 's,^,{outside}/,' file"), "leads outside"),
        ("--transform 's,^file,link/file,' link file", "is a link"),
        ("file hard", "is a link"),
    ] {
        sandbox.succeeds(&format!("tar -cPf made.tar -C made {members}"));
        let tar = fs::read(sandbox.path("made.tar")).unwrap();
        sandbox.write("made.zst", compressed(CODECS[1], str::from_utf8(&tar).unwrap()));
        sandbox.fails(&format!("cp made.zst {STORE}/a/*.zst; trimtab submit a say"), &["SHA-256"]);
        let vouch = format!(
            "sed -i \"s/[0-9a-f]\\{{64\\}}/$(sha256sum < made.zst | cut -c -64)/\" {STORE}/a/*.json"
        );
        sandbox.fails(&format!("{vouch}; trimtab submit a say"), &["cannot install", says]);
        assert!(sandbox.list("outside").is_empty() && sandbox.list(COPIES).is_empty());
    }
}

#[test]
fn a_store_of_format_1_is_read_and_no_other() {
    let sandbox = Sandbox::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/units/format-1");
    sandbox.succeeds(&format!("mkdir -p data/trimtab; cp -r '{fixture}' {STORE}"));
    assert_eq!(listed(&sandbox, ""), "hello:1.2.0\n");
    assert_eq!(sandbox.prints("trimtab submit hello greet you"), "hello, you\n");
    let manifest = format!("{STORE}/hello/1.2.0.json");
    let good = sandbox.read(&manifest);
    for (bad, says) in [
        (good.replace("\"format\": 1", "\"format\": 2"), "has format 2"),
        (good.replace("\"sha256\": \"", "\"sha256\": \"../"), "is damaged"),
        (good[..20].into(), "is damaged"),
    ] {
        sandbox.write(&manifest, bad);
        sandbox.fails("trimtab submit hello greet", &["1.2.0.json", says]);
    }
    sandbox.succeeds("trimtab unit undeploy hello:1.2");
    assert_eq!(listed(&sandbox, ""), "\n");
}
