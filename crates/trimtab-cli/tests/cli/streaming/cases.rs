//! Each folder in `streaming-cases` is a job: its `args`, its files, the `expected` records, and in
//! `case.json` whatever else must hold.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use serde_json::Value;
use trimtab_io::Codec;

use crate::support::{Sandbox, assert_says};

fn unpacked(part: &Path) -> Vec<u8> {
    let Some(codec) = Codec::of_name(part) else { return fs::read(part).unwrap() };
    let mut bytes = Vec::new();
    codec.decoder(File::open(part).unwrap().into()).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

fn check(case: &Path, flags: &str) {
    let spec: Value = serde_json::from_slice(&fs::read(case.join("case.json")).unwrap()).unwrap();
    let (sandbox, why) = (Sandbox::new(), format!("{} {flags}: {}", case.display(), spec["why"]));
    let finished = sandbox.run(&format!(
        "cp -r '{}' job; cd job; mapfile -t args <args; trimtab streaming {flags} \"${{args[@]}}\"",
        case.display()
    ));
    let (succeeds, why) = (spec["exit"] == 0, format!("{why}\n{}", finished.stderr));
    assert_eq!(finished.status.code().map(|code| code == 0), Some(succeeds), "{why}");
    assert_eq!(sandbox.path("job/out/_SUCCESS").exists(), succeeds, "{why}");

    let mut parts = if sandbox.path("job/out").exists() { sandbox.list("job/out") } else { vec![] };
    parts.retain(|name| name.starts_with("part-"));
    assert!(spec["parts"].as_array().is_none_or(|wanted| *wanted == parts), "{parts:?} {why}");
    let part = |name: &String| unpacked(&sandbox.path(&format!("job/out/{name}")));
    let both = [parts.iter().flat_map(part).collect(), fs::read(case.join("expected")).unwrap()];
    let [got, wanted] = both.map(|bytes: Vec<u8>| {
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        let mut lines: Vec<_> = lines.map(|line| line.escape_ascii().to_string()).collect();
        if spec["compare"] == "sorted" {
            lines.sort();
        }
        lines
    });
    assert_eq!(got, wanted, "{why}");
    for text in spec["stderr_has"].as_array().into_iter().flatten() {
        assert_says(&finished.stderr, &[text.as_str().unwrap()]);
    }
    for (name, text) in spec["files"].as_object().into_iter().flatten() {
        assert_eq!(*text, sandbox.read(&format!("job/{name}")), "{why}");
    }
}

fn check_all(flags: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/streaming-cases");
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(cases.len() >= 32);
    cases.iter().for_each(|case| check(case, flags));
}

#[test]
fn all_pass_on_threads() {
    check_all("");
}

#[test]
fn all_pass_in_worker_processes() {
    check_all("--executor processes --workers 3 --no-sync");
}
