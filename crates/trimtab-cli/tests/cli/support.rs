//! A folder to run commands in, and ways to look at what they did.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use trimtab_io::{Codec, PartWriter};

pub const EXECUTORS: [&str; 2] = ["--executor threads", "--executor processes"];
pub const CODECS: [Codec; 3] = [Codec::Gzip, Codec::Zstd, Codec::Bzip2];

/// Only so that a hang fails its test instead of stopping all of them.
const PATIENCE: Duration = Duration::from_secs(120);

/// A working folder, with its own `$TMPDIR` named `scratch` and with `trimtab` on the path.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir().unwrap());
        fs::create_dir(sandbox.path("scratch")).unwrap();
        sandbox
    }

    /// With one file, named `in`.
    pub fn with_input(bytes: impl AsRef<[u8]>) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write("in", bytes);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The sorted names in a folder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// The paths of a published output's parts, in order.
    pub fn parts(&self, output: &str) -> Vec<String> {
        assert!(self.path(output).join("_SUCCESS").is_file(), "{output} is not complete");
        let parts = self.list(output).into_iter().filter(|name| name.starts_with("part-"));
        parts.map(|name| format!("{output}/{name}")).collect()
    }

    /// A published output's records, in part order.
    pub fn records(&self, output: &str) -> Vec<u8> {
        let read = |part: &String| fs::read(self.path(part)).unwrap();
        self.parts(output).iter().map(read).collect::<Vec<_>>().concat()
    }

    /// Whatever is in `scratch`, and the staging folders beside the output.
    pub fn leftovers(&self) -> Vec<String> {
        let staged = self.list(".").into_iter().filter(|name| name.starts_with('.'));
        let scratch = self.list("scratch").into_iter().map(|name| format!("scratch/{name}"));
        staged.chain(scratch).collect()
    }

    /// Starts a bash script in a process group of its own, as a terminal would.
    pub fn start(&self, script: &str) -> Running {
        let binaries = Path::new(env!("CARGO_BIN_EXE_trimtab")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let captured = tempfile::tempdir().unwrap();
        let capture = |name| fs::File::create(captured.path().join(name)).unwrap();
        let child = Command::new("bash")
            .args(["-e", "-o", "pipefail", "-c", script])
            .current_dir(self.0.path())
            .env("PATH", path)
            .env("TMPDIR", self.path("scratch"))
            .env("XDG_STATE_HOME", self.path("state"))
            .env("XDG_DATA_HOME", self.path("data"))
            .env("XDG_CACHE_HOME", self.path("caches"))
            .env_remove("TRIMTAB_UNIT_STORE")
            .env("HADOOP_CONF_DIR", self.path("hadoop-conf"))
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .stdout(capture("stdout"))
            .stderr(capture("stderr"))
            .process_group(0)
            .spawn()
            .unwrap();
        Running { child, script: script.into(), captured }
    }

    /// Runs a script, which must leave no scratch files however it ends.
    #[track_caller]
    pub fn run(&self, script: &str) -> Finished {
        let finished = self.start(script).finish();
        assert_eq!(self.leftovers(), [""; 0], "{script}");
        finished
    }

    #[track_caller]
    pub fn succeeds(&self, script: &str) -> Finished {
        let finished = self.run(script);
        assert!(finished.status.success(), "{script}: {}\n{}", finished.status, finished.stderr);
        finished
    }

    /// What a successful script prints.
    #[track_caller]
    pub fn prints(&self, script: &str) -> String {
        String::from_utf8(self.succeeds(script).stdout).unwrap()
    }

    /// Runs a job that must fail with one message that has all of `says`, and publish nothing.
    #[track_caller]
    pub fn fails(&self, script: &str, says: &[&str]) {
        let had_output = self.path("out").exists();
        let Finished { status, stdout, stderr } = self.run(script);
        assert_eq!(status.code(), Some(1), "{script}\n{stderr}");
        let messages = stderr.lines().filter(|line| line.starts_with("trimtab: "));
        assert_eq!(messages.count(), 1, "{script}\n{stderr}");
        assert_says(&stderr, says);
        assert!(stdout.is_empty() && self.path("out").exists() == had_output, "{script}");
    }
}

/// A script that is killed if its test ends first.
pub struct Running {
    child: Child,
    script: String,
    captured: tempfile::TempDir,
}

impl Running {
    /// To the first process alone, which `exec` makes trimtab.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// A terminal signals the whole group, worker processes included.
    pub fn press_ctrl_c(&self) {
        kill_process_group(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        wait_until(&format!("`{}` ends", self.script), || self.child.try_wait().unwrap().is_some());
        let read = |name| fs::read(self.captured.path().join(name)).unwrap();
        let stderr = String::from_utf8_lossy(&read("stderr")).into();
        Finished { status: self.child.wait().unwrap(), stdout: read("stdout"), stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn assert_died_of(&self, signal: Signal) {
        assert_eq!(self.status.signal(), Some(signal.as_raw()), "{}", self.stderr);
    }
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// A zombie counts as dead: in a container, nobody may be there to collect it.
pub fn is_alive(pid: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

pub fn compressed(codec: Codec, text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("part");
    let mut part = PartWriter::create(path.clone(), Some(codec), 1 << 16).unwrap();
    part.write(text.as_bytes()).unwrap();
    part.finish(false).unwrap();
    fs::read(path).unwrap()
}

/// Distinct lines of seven bytes, in order.
pub fn numbered(lines: usize) -> String {
    (0..lines).map(|number| format!("{number:06}\n")).collect()
}

/// For comparing output whose keys come in the order of their hashes.
pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    lines
}
