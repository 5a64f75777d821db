//! Starts the Python process that talks to Ray.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::json;

use super::wire::{NodeSettings, Peer};
use crate::executor::launch::{Process, worker_command};
use crate::{EngineOptions, Error, Result};

/// Names the interpreter that has Ray, in place of `python3`.
const PYTHON: &str = "TRIMTAB_PYTHON";

/// Variables that begin so reach the workers on every node: the stores' settings, ours, and what
/// changes how programs read and sort text.
const PASSED: [&str; 9] =
    ["AWS_", "AZURE_", "GOOGLE_", "HADOOP_", "HBASE_", "LANG", "LC_", "TRIMTAB_", "TZ"];
/// A program that a worker starts must not go to the cluster in its turn.
const KEPT: [&str; 3] = [crate::options::CLUSTER, crate::options::SHIP, PYTHON];

struct Packages {
    interpreter: PathBuf,
    folders: Vec<PathBuf>,
    module: String,
}

static PACKAGES: OnceLock<Packages> = OnceLock::new();

/// For a program that lives in a Python `interpreter`: a cluster's nodes get these packages' folders
/// in place of its executable, and call `main()` of `module`, which must reach
/// [`crate::serve_if_worker`]. Only the first call counts.
pub fn start_nodes_with(interpreter: PathBuf, packages: Vec<PathBuf>, module: &str) {
    PACKAGES.get_or_init(|| Packages { interpreter, folders: packages, module: module.into() });
}

/// A node as it joins.
#[derive(Clone, Deserialize)]
pub(super) struct Member {
    pub number: Peer,
    pub name: String,
    /// What a file system may call its machine.
    pub aliases: Vec<String>,
    /// The CPUs that Ray has granted. With none, it keeps its workers but gets no work.
    pub slots: usize,
    pub cpus: usize,
}

/// What the bridge says.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum News {
    Granted(Member),
    Lost(Peer),
    /// The nodes that could be had after this call for CPUs have joined.
    Ready(u64),
    /// Its last words.
    Failed(String),
}

/// Returns the process, the socket to it, and the first thing to tell it.
pub(super) fn spawn(
    address: &str,
    options: &EngineOptions,
    private: &Path,
) -> Result<(Process, UnixStream, serde_json::Value)> {
    if ["", "local"].contains(&address.trim()) {
        let why = "--cluster takes the address of a running Ray cluster: HOST:PORT, or auto";
        return Err(Error::Usage(why.into()));
    }
    let packages = PACKAGES.get();
    let usual = packages.map_or("python3".into(), |packages| packages.interpreter.clone());
    let python = std::env::var_os(PYTHON).map_or(usual, PathBuf::from);
    let start = || {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&python);
        // Not as an argument, which would fill a list of processes.
        command.env("TRIMTAB_BRIDGE", include_str!("bridge.py")).stdin(OwnedFd::from(theirs));
        // Without the working directory on its path, where a file could stand in for a module.
        let path = "import os, sys; sys.path[:] = filter(None, sys.path)";
        command.args(["-c", &format!("{path}; exec(os.environ.pop('TRIMTAB_BRIDGE'))")]);
        // Standard output may be the job's.
        io::Result::Ok((Process::spawn(command.stdout(io::stderr()))?, ours))
    };
    let (process, socket) = start().map_err(|cause| {
        Error::Cluster(format!(
            "--cluster needs a Python that has Ray, but {} cannot be started: {cause}; \
             ${PYTHON} names another",
            python.display()
        ))
    })?;
    // By this path, it is the running program even if its file has been replaced.
    let executable = vec![format!("/proc/{}/exe", std::process::id()).into()];
    let files = packages.map_or(&executable, |packages| &packages.folders);
    let scratch = options.scratch.clone().map(PathBuf::into_os_string);
    let first = json!({
        "address": address,
        "workers": options.workers,
        "files": Vec::from_iter(files.iter().map(|path| path.to_string_lossy())),
        "module": packages.map(|packages| &packages.module),
        "flag": super::AGENT_FLAG,
        "settings": NodeSettings { memory: options.memory, scratch, private: private.into() },
    });
    Ok((process, socket, first))
}

/// What the workers on nodes get of this process's variables, and of those that its own would get.
pub(super) fn environment(also: &[String]) -> Vec<(OsString, OsString)> {
    let is_passed = |name: &str| {
        let is_usual = PASSED.iter().any(|start| name.starts_with(start)) && !KEPT.contains(&name);
        is_usual || also.iter().any(|wanted| wanted == name)
    };
    let mut variables: Vec<_> =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_passed)).collect();
    if let Ok(command) = worker_command() {
        let set = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        variables.extend(set);
    }
    variables
}
