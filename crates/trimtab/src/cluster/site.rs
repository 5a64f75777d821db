//! A worker's view from a node: where the coordinator's files are, and how its own get there.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};
use trimtab_io::Split;
use trimtab_plan::JobId;
use trimtab_shuffle::RunFile;

use super::exchange::Asks;
use super::files::{download, failed, upload};
use super::mirror::Spool;
use super::shipment::{Home, below};
use super::wire::{Answer, COORDINATOR, Peer, Question, refusal};
use crate::attempt::{Assignment, MapOutput, path_of};
use crate::executor::protocol::{receive, send};
use crate::executor::{End, lock};
use crate::program::words::paths_in;
use crate::work::Work;
use crate::{Error, Result};

static SITE: OnceLock<Site> = OnceLock::new();

/// How a worker reaches its node's agent, and through it any peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(super) number: Peer,
    /// The agent's scratch folder.
    pub(super) folder: OsString,
    /// The coordinator's.
    pub(super) private: OsString,
    /// See [`node_resources`].
    pub(super) resources: (usize, usize),
}

/// Calls `open` with a short path to the agent's socket, since a long one cannot be an address.
pub(super) fn with_socket<T>(
    folder: &Path,
    open: impl FnOnce(String) -> std::io::Result<T>,
) -> std::io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/agent", folder.as_raw_fd()))
}

impl Asks for Address {
    fn ask_for_bytes(&self, peer: Peer, question: Question) -> Answer {
        let answer = with_socket(self.folder.as_ref(), UnixStream::connect)
            .and_then(|agent| send(&agent, &(peer, question)).and_then(|()| receive(&agent)));
        answer.map_err(|error| refusal(format!("cannot reach the node's agent: {error}")))?
    }
}

pub(crate) struct Site {
    address: Arc<Address>,
    /// The job that this worker is in.
    home: Mutex<Option<(JobId, Home)>>,
}

impl Site {
    /// Makes this process a worker on a node.
    pub fn settle(address: Address) {
        SITE.get_or_init(|| Site { address: address.into(), home: Mutex::default() });
    }

    pub fn current() -> Option<&'static Site> {
        SITE.get()
    }

    /// Comes before any code of the job runs.
    pub fn enter(&self, job: JobId) -> Result<()> {
        if lock(&self.home).as_ref().is_none_or(|(entered, _)| *entered != job) {
            let home: Home = self.address.ask(self.address.number, Question::Enter(job))?;
            std::env::set_current_dir(&home.directory)
                .map_err(failed("enter", home.directory.as_ref()))?;
            *lock(&self.home) = Some((job, home));
        }
        Ok(())
    }

    fn is_private(&self, path: impl AsRef<Path>) -> bool {
        path.as_ref().starts_with(&self.address.private)
    }

    fn own(&self, name: &str) -> PathBuf {
        Path::new(&self.address.folder).join(name)
    }

    /// The coordinator never changes such a file, so a node fetches it once.
    fn copy_of_private(&self, path: &Path) -> Result<PathBuf> {
        let copy = below(&self.own("copies"), path);
        if !copy.exists() {
            let (turn, partial) = (self.own("copies-turn"), self.own("copy-partial"));
            let turn = File::create(&turn).and_then(|file| file.lock().map(|()| file));
            let _turn = turn.map_err(failed("write", &partial))?;
            if !copy.exists() {
                download(&*self.address, path, &partial)?;
                std::fs::create_dir_all(copy.parent().unwrap_or(&copy))
                    .and_then(|()| std::fs::rename(&partial, &copy))
                    .map_err(failed("write", &copy))?;
            }
        }
        Ok(copy)
    }

    fn copy_of_shipped(&self, path: &Path) -> Option<PathBuf> {
        let root = lock(&self.home).as_ref()?.1.root.clone()?;
        Some(below(root.as_ref(), path)).filter(|copy| path.is_absolute() && copy.exists())
    }

    /// Runs an attempt whose input and output may be elsewhere.
    pub fn run(
        &self,
        mut assignment: Assignment,
        run: impl FnOnce(Assignment) -> End,
    ) -> Result<End> {
        let spool = Spool::create(self.address.clone())
            .map_err(failed("write to", self.address.folder.as_ref()))?;
        self.reach_input(&mut assignment, &spool)?;
        // No node sees the coordinator's scratch folder, so such output is handed over at the end.
        let outbox = path_of(assignment.attempt, &self.own("outbox"));
        let staging = self
            .is_private(&assignment.staging)
            .then(|| std::mem::replace(&mut assignment.staging, outbox.clone().into()));
        if staging.is_some() {
            std::fs::create_dir_all(&outbox).map_err(failed("create", &outbox))?;
        }
        let mut end = run(assignment);
        let mut handed_over = Ok(());
        if let End::Shuffled(success, _) = &mut end {
            success.tally.bytes_received = spool.fetched_bytes();
            if let MapOutput::Files(runs) = &mut success.output {
                let is_ours = |run: &&mut RunFile| run.path().starts_with(&self.address.folder);
                let ours = Arc::make_mut(runs).iter_mut().filter(is_ours);
                ours.for_each(|run| run.holder = self.address.number);
            }
            if let Some(staging) = &staging {
                handed_over = upload(&*self.address, &outbox, "".as_ref(), staging);
            }
        }
        let _ = std::fs::remove_dir_all(outbox);
        Ok(handed_over.map(|()| end)?)
    }

    fn reach_input(&self, assignment: &mut Assignment, spool: &Arc<Spool>) -> Result<()> {
        match &mut assignment.work {
            Work::Splits(splits) => {
                let is_private = |split: &&mut Split| self.is_private(split.path());
                for split in Arc::make_mut(splits).iter_mut().filter(is_private) {
                    split.read_from(self.copy_of_private(split.path())?);
                }
            }
            Work::Keys { ranges, .. } => {
                let is_join = assignment.map_outputs.len() > 1;
                let outputs = assignment.map_outputs.iter_mut().flat_map(Arc::make_mut);
                let runs = outputs.flat_map(|output| match output {
                    MapOutput::Files(runs) => Arc::make_mut(runs),
                    MapOutput::Kept(_) => unreachable!("workers keep no output in memory"),
                });
                spool.mirror(runs.collect(), ranges, is_join)?;
            }
        }
        Ok(())
    }
}

/// Where a file or folder of the submitting machine is for this process. That is `path` itself,
/// except on a cluster's node that has a copy: see [`crate::Job::ship`] and
/// [`crate::Engine::folder`].
pub fn shipped(path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = path.as_ref();
    match Site::current() {
        Some(site) if site.is_private(path) => site.copy_of_private(path),
        site => Ok(site.and_then(|site| site.copy_of_shipped(path)).unwrap_or(path.into())),
    }
}

/// Makes a small new file within [`crate::Engine::folder`], from any worker.
pub fn send_home(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let Some(site) = Site::current() else {
        let path = folder.join(name);
        return Ok(std::fs::write(&path, bytes).map_err(trimtab_io::Error::on("write", &path))?);
    };
    let (folder, name, bytes) = (folder.into(), name.into(), Some(bytes.into()));
    let question = Question::Write { folder, name, offset: 0, bytes };
    site.address.ask(COORDINATOR, question).map_err(Error::from)
}

/// In a worker on a cluster: a folder that its node's workers share, their number, and the memory
/// that trimtab's own buffers leave to their code.
pub fn node_resources() -> Option<(PathBuf, usize, usize)> {
    let Address { folder, resources: (workers, memory), .. } = &*Site::current()?.address;
    Some((folder.into(), *workers, *memory))
}

/// A command with the paths that its files have here, and the coordinator's values of the
/// variables that it names.
pub(crate) fn adapt_command(command: &str) -> (String, Vec<(String, OsString)>) {
    let Some(site) = Site::current() else { return (command.into(), Vec::new()) };
    let (mut adapted, mut done) = (String::new(), 0);
    for span in paths_in(command) {
        let copy = site.copy_of_shipped(command[span.clone()].as_ref());
        if let Some(copy) =
            copy.filter(|copy| span.start >= done && copy.is_file() && !copy.is_symlink())
        {
            adapted.extend([&command[done..span.start], &copy.to_string_lossy()]);
            done = span.end;
        }
    }
    let variables = lock(&site.home).iter().flat_map(|(_, home)| home.variables.clone()).collect();
    (adapted + &command[done..], variables)
}
