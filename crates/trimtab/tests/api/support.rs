//! A folder for each test. Jobs get it as their first argument, and talk to the test through it,
//! which works from any process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use trimtab::bstr::ByteSlice;
use trimtab::{
    BStr, BString, Dataset, Engine, EngineOptions, ExecutorKind, Job, JobHandle, JobOptions,
    Result, Summary,
};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Turns a hang into a failure. No passing test comes near it.
const PATIENCE: Duration = Duration::from_secs(300);

/// Holds `in/`, `scratch/` and, once a job has written it, `out/`.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    /// With one input file for each text, named `0.txt` and so on.
    pub fn new(inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir().unwrap());
        for folder in ["in", "scratch"] {
            fs::create_dir(sandbox.path(folder)).unwrap();
        }
        for (index, text) in inputs.into_iter().enumerate() {
            fs::write(sandbox.path(&format!("in/{index}.txt")), text).unwrap();
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn engine(&self, executor: ExecutorKind, workers: usize, memory: usize) -> Engine {
        Engine::start(crate::jobs(), &self.resources(executor, workers, memory)).unwrap()
    }

    /// An engine with one slot on each of these nodes.
    pub fn cluster(&self, executor: ExecutorKind, nodes: &[&str]) -> Engine {
        let local_nodes = nodes.iter().map(|name| name.to_string()).collect();
        let resources = self.resources(executor, nodes.len(), 8 * MIB);
        Engine::start(crate::jobs(), &EngineOptions { local_nodes, ..resources }).unwrap()
    }

    pub fn resources(
        &self,
        executor: ExecutorKind,
        workers: usize,
        memory: usize,
    ) -> EngineOptions {
        let (workers, scratch) = (NonZeroUsize::new(workers), Some(self.path("scratch")));
        EngineOptions { workers, memory: Some(memory), scratch, executor, ..Default::default() }
    }

    /// `job` is a name, and then any further arguments after spaces.
    pub fn submit(&self, engine: &Engine, job: &str, options: JobOptions) -> Result<JobHandle> {
        let mut words = job.split(' ');
        let name = words.next().unwrap();
        let arguments = [self.0.path().into()].into_iter().chain(words.map(OsString::from));
        engine.submit(name, arguments, options)
    }

    pub fn run_on(&self, engine: &Engine, job: &str) -> Result<Summary> {
        finish(self.submit(engine, job, options())?)
    }

    /// On two workers with plenty of memory.
    pub fn run(&self, executor: ExecutorKind, job: &str) -> Result<Summary> {
        self.run_on(&self.engine(executor, 2, 64 * MIB), job)
    }

    pub fn parts(&self) -> Vec<Vec<BString>> {
        assert!(self.path("out/_SUCCESS").exists(), "the output is not complete");
        let read = |name: &String| {
            let bytes = fs::read(self.path("out").join(name)).unwrap();
            assert!(bytes.is_empty() || bytes.ends_with(b"\n"), "{name} ends within a line");
            bytes.lines_with_terminator().map(|line| line[..line.len() - 1].into()).collect()
        };
        self.list("out").iter().filter(|name| name.starts_with("part-")).map(read).collect()
    }

    /// The output's lines in part order.
    pub fn lines(&self) -> Vec<BString> {
        self.parts().concat()
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect())
    }

    /// Once the engine is gone: nothing is published, staged or left in scratch.
    #[track_caller]
    pub fn assert_no_trace(&self) {
        let mut folders = self.list("");
        folders.retain(|name| self.path(name).is_dir());
        assert_eq!(folders, ["in", "scratch"]);
        assert_eq!(self.list("scratch"), [""; 0]);
    }
}

pub fn options() -> JobOptions {
    JobOptions { overwrite: true, no_sync: true, ..JobOptions::default() }
}

pub fn finish<T>(job: JobHandle<T>) -> Result<T> {
    assert!(job.ends_within(PATIENCE), "the job hangs at {:?}", job.progress());
    job.wait()
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "the condition never came true");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, saying: &[&str]) {
    let message = result.expect_err("the job should fail").to_string();
    for words in saying {
        assert!(message.contains(words), "{words:?} is not in: {message}");
    }
}

/// Shows only the first difference, since outputs are long.
#[track_caller]
pub fn assert_same(actual: &[BString], expected: &[BString], what: &str) {
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(actual, expected, "record {index} of {what}");
    }
    assert_eq!(actual.len(), expected.len(), "the number of records of {what}");
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// One line for each number.
pub fn numbers(range: std::ops::Range<u64>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

/// A path in the sandbox of a job that is being built.
pub fn path(job: &Job, name: &str) -> PathBuf {
    Path::new(&job.arguments()[0]).join(name)
}

/// A word after the job's name in [`Sandbox::submit`].
pub fn argument(job: &Job, index: usize) -> String {
    job.arguments()[1 + index].to_str().unwrap().into()
}

pub fn input(job: &Job) -> Dataset<BStr> {
    job.read_lines([path(job, "in")])
}

/// True for one caller only, across attempts and processes.
pub fn is_first(marker: &Path) -> bool {
    File::create_new(marker).is_ok()
}
