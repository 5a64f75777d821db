//! Settings, which are also the flags that every job's command line has.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};
use trimtab_plan::weighted::Weights;
use trimtab_shuffle::Budget;

use crate::{Codec, CostModel, Error, RemoteOptions, Result};

const MOST_WORKERS: usize = 4096;
/// Variables that stand in for `--cluster`, and add to `--ship`.
pub(crate) const CLUSTER: &str = "TRIMTAB_CLUSTER";
pub(crate) const SHIP: &str = "TRIMTAB_SHIP";

/// Where a job's functions run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ExecutorKind {
    /// Threads of this process
    #[default]
    Threads,
    /// Worker processes, so that a crash costs only a retry
    Processes,
}

/// How far trimtab goes to even out the work. Each level includes those before it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
pub enum Balance {
    /// Equal ranges of the keys' hashes
    Hash,
    /// Ranges of equal cost, from what the maps wrote
    Statistics,
    /// Cut heavy keys, if the job allows it
    Chop,
    /// Idle workers take over the tails of running tasks
    #[default]
    Steal,
}

/// The resources that all jobs of an [`crate::Engine`] share.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Resources", about = None, long_about = None)]
pub struct EngineOptions {
    /// Tasks to run at once [default: one per processor]
    #[arg(long, value_name = "N", global = true)]
    pub workers: Option<NonZeroUsize>,

    /// Bound on trimtab's own buffers, such as 512M or 4G [default: half of what is available]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, global = true)]
    pub memory: Option<usize>,

    /// Where data that does not fit in memory goes [default: $TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR", global = true)]
    pub scratch: Option<PathBuf>,

    /// Where tasks run
    #[arg(long, value_enum, default_value_t, value_name = "KIND", global = true)]
    pub executor: ExecutorKind,

    /// Divide the workers among nodes of these names, all on this machine
    #[arg(long, value_name = "NAMES", value_delimiter = ',', global = true)]
    pub local_nodes: Vec<String>,

    /// Run on the Ray cluster at this address, HOST:PORT or auto; --memory and --scratch then hold
    /// for each node [default: $TRIMTAB_CLUSTER]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "local_nodes", global = true)]
    pub cluster: Option<String>,

    /// Copy a file or folder to the cluster's nodes, besides those that commands name. May be repeated
    #[arg(long, value_name = "PATH", global = true)]
    pub ship: Vec<PathBuf>,

    /// Give the cluster's workers this environment variable. May be repeated
    #[arg(long, value_name = "NAME", global = true)]
    pub pass_env: Vec<String>,

    /// The most jobs that may be unfinished at once. The default is 4,096.
    #[arg(skip)]
    pub max_queued_jobs: Option<NonZeroUsize>,

    /// The most tasks that the unfinished compute jobs may have together. The default is 4,000,000.
    #[arg(skip)]
    pub max_queued_tasks: Option<NonZeroUsize>,
}

/// The settings of one job.
#[derive(Clone, Debug, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Job", about = None, long_about = None)]
pub struct JobOptions {
    /// Try the job on the first N records of its input, and print the result instead of writing it
    #[arg(long, value_name = "N", global = true)]
    pub sample: Option<NonZeroU64>,

    /// Replace an earlier job's output, once this job has succeeded
    #[arg(long, global = true)]
    pub overwrite: bool,

    /// Do not wait until the output is on the disk
    #[arg(long, global = true)]
    pub no_sync: bool,

    /// Compress the output with gzip, zstd or bzip2, or Hadoop's deflate, snappy or lz4
    #[arg(long, value_name = "CODEC", global = true)]
    pub compress: Option<Codec>,

    /// How often a failed task is tried again
    #[arg(long, value_name = "N", default_value_t = JobOptions::default().retries, global = true)]
    pub retries: u32,

    /// Run a second attempt beside a slow task that cannot be cut; side effects then happen twice
    #[arg(long, global = true)]
    pub speculate: bool,

    /// What a key with n records costs to reduce: key + record*n + byte*bytes + power*n^exponent,
    /// such as power=1,exponent=2 for all pairs [default: key=32,record=32,byte=1]
    #[arg(long, value_name = "WEIGHTS", global = true)]
    pub cost: Option<CostModel>,

    /// Time each key, name the slowest in the report, and fit the cost weights to the times
    #[arg(long, global = true)]
    pub count_keys: bool,

    /// Use the cost weights that an earlier run measured with --count-keys
    #[arg(long, value_name = "OUT", conflicts_with = "cost", global = true)]
    #[serde(skip)]
    pub feedback: Option<PathBuf>,

    /// Partition the job's first shuffle as this file from `trimtab plan` says
    #[arg(long, value_name = "FILE", global = true)]
    pub plan: Option<PathBuf>,

    /// Run only the task that failed an earlier run of this job, and the stages before it. Nothing
    /// is written
    #[arg(long, value_name = "FILE", global = true)]
    #[serde(skip)]
    pub rerun: Option<PathBuf>,

    /// Try sample keys whole and cut, together and apart, and fail if the results differ
    #[arg(long, global = true)]
    pub check_contract: bool,

    /// A folder that keeps the reports of the last 20 failed jobs.
    #[arg(skip)]
    #[serde(skip)]
    pub failed_reports: Option<PathBuf>,

    /// How far to go to even out the work; the lower levels are for comparison
    #[arg(long, value_enum, default_value_t, value_name = "LEVEL", global = true)]
    pub balance: Balance,

    /// What local and remote tasks weigh when they are placed on nodes, such as remote-mapper=300
    /// [default: local-mapper, remote-mapper, local-reducer and remote-reducer 100,
    /// prefer-local-reducer-threshold 200; with --cache, remote-mapper 400]
    #[arg(
        long,
        value_name = "WEIGHTS",
        default_value = "",
        hide_default_value = true,
        global = true
    )]
    pub placement: Weights,

    /// The most tasks that read from one outside server at once [default: no limit]
    #[arg(long, value_name = "N", global = true)]
    pub reads_per_server: Option<NonZeroUsize>,

    /// Among the jobs of one engine, a higher priority gets free slots first.
    #[arg(skip)]
    pub priority: i32,

    /// See [`RemoteOptions`].
    #[command(flatten)]
    pub remote: RemoteOptions,
}

impl Default for JobOptions {
    fn default() -> JobOptions {
        JobOptions {
            sample: None,
            rerun: None,
            overwrite: false,
            no_sync: false,
            compress: None,
            retries: 2,
            speculate: false,
            cost: None,
            count_keys: false,
            feedback: None,
            plan: None,
            check_contract: false,
            failed_reports: None,
            balance: Balance::default(),
            placement: Weights::default(),
            reads_per_server: None,
            priority: 0,
            remote: RemoteOptions::default(),
        }
    }
}

pub(crate) fn parse_size(text: &str) -> std::result::Result<usize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("expected a size such as 512M or 4G")
}

impl EngineOptions {
    /// The address of the cluster that the engine runs on, if it does.
    pub fn cluster(&self) -> Option<String> {
        let is_wanted = |address: &String| !address.is_empty() && self.local_nodes.is_empty();
        self.cluster.clone().or_else(|| std::env::var(CLUSTER).ok().filter(is_wanted))
    }

    pub(crate) fn shipped(&self) -> Vec<PathBuf> {
        let more = std::env::var_os(SHIP).unwrap_or_default();
        let more = std::env::split_paths(&more).filter(|path| !path.as_os_str().is_empty());
        self.ship.iter().cloned().chain(more).collect()
    }

    /// The folder in which an engine makes its own.
    pub fn scratch(&self) -> PathBuf {
        self.scratch.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// The number of workers, and the available memory that trimtab's own buffers leave to their code.
    pub fn workers_and_spare_memory(&self) -> Result<(usize, usize)> {
        let (memory, workers) = self.memory_and_slots()?;
        let available = available_memory().unwrap_or(memory);
        Ok((workers, available.saturating_sub(memory).max(available / 4)))
    }

    pub(crate) fn max_queued_jobs(&self) -> usize {
        // Each has a thread.
        self.max_queued_jobs.map_or(4096, NonZeroUsize::get)
    }

    pub(crate) fn max_queued_tasks(&self) -> usize {
        self.max_queued_tasks.map_or(4_000_000, NonZeroUsize::get)
    }

    pub(crate) fn budget(&self) -> Result<Budget> {
        self.memory_and_slots().and_then(|(memory, slots)| budget_of(memory, slots))
    }

    pub(crate) fn memory_and_slots(&self) -> Result<(usize, usize)> {
        let unknown = || Error::Usage("cannot tell how much memory there is; give --memory".into());
        let memory = self.memory.or_else(|| Some(available_memory()? / 2)).ok_or_else(unknown)?;
        let workers = self.workers.map(NonZeroUsize::get).unwrap_or_else(|| {
            let processors = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
            processors.min(memory / Budget::LEAST_PER_SLOT).max(self.local_nodes.len()).max(1)
        });
        Ok((memory, workers))
    }
}

pub(crate) fn budget_of(memory: usize, workers: usize) -> Result<Budget> {
    if workers > MOST_WORKERS {
        return Err(Error::Usage(format!("--workers can be at most {MOST_WORKERS}")));
    }
    Budget::new(memory, workers).ok_or_else(|| {
        let least = Budget::LEAST_PER_SLOT >> 10;
        Error::Usage(format!(
            "--memory is {memory} bytes, but each worker needs at least {least}K; \
             give a size with a unit, such as 512M"
        ))
    })
}

/// What the machine has free, or what this process's control group has left if that is less.
fn available_memory() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let limits = sysinfo::get_current_pid().ok().and_then(|pid| {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
        system.process(pid)?.cgroup_limits()
    });
    // Not the group's `free_memory`: that counts cached files, which give way, as used.
    let in_group = limits.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(in_group).try_into().ok()
}
