//! A job's settings for remote input, and the caches that its attempts read through.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use trimtab_io::cache::{BlockCache, CacheSettings, ContentId};
use trimtab_plan::affinity::BlockGroups;
use trimtab_shuffle::{Budget, stable_hash};

use crate::executor::lock;
use crate::options::parse_size;
use crate::{Error, Result};

/// The least and the most that a task fetches ahead of what it has read.
const AHEAD: (usize, usize) = (256 << 10, 32 << 20);

/// How a job reads from object stores and slow mounts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Remote input", about = None, long_about = None)]
pub struct RemoteOptions {
    /// Treat the inputs under this folder as remote: it is a slow or network mount. May be repeated
    #[arg(long = "remote", value_name = "DIR", global = true)]
    pub mounts: Vec<PathBuf>,

    /// Keep what is read of remote inputs in this folder, for later jobs
    #[arg(long, value_name = "DIR", global = true)]
    pub cache: Option<PathBuf>,

    /// Bound on each node's cache [default: 4G]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, global = true)]
    pub cache_size: Option<usize>,

    /// The unit in which the cache fetches and evicts [default: 64K]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, global = true)]
    pub block_size: Option<usize>,

    /// How many consecutive blocks have one home node [default: 1024]
    #[arg(long, value_name = "N", global = true)]
    pub group_blocks: Option<u64>,

    /// Give all cached inputs the home node of this key, instead of spreading their groups
    #[arg(long, value_name = "KEY", global = true)]
    pub affinity: Option<String>,
}

impl RemoteOptions {
    /// Refuses what makes no sense, and makes the cache's folder mean the same to every process.
    pub(crate) fn settle(&mut self) -> Result<()> {
        let has_settings = self.cache_size.or(self.block_size).is_some()
            || self.group_blocks.is_some()
            || self.affinity.is_some();
        match &mut self.cache {
            Some(folder) => {
                trimtab_io::refuse_url(folder, "--cache")?;
                *folder = std::path::absolute(&folder)
                    .map_err(trimtab_io::Error::on("keep a cache in", folder))?
            }
            None if has_settings => {
                let why = "--cache-size, --block-size, --group-blocks and --affinity need --cache";
                return Err(Error::Usage(why.into()));
            }
            None => {}
        }
        let block = self.groups()?.block_bytes();
        match self.cache_size {
            Some(size) if (size as u64) < 2 * block + (8 << 10) => Err(Error::Usage(format!(
                "--cache-size is {size} bytes, and a block has {block}; give a size such as 4G"
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn groups(&self) -> Result<BlockGroups> {
        let usual = BlockGroups::default();
        let block_bytes = self.block_size.map_or(usual.block_bytes(), |size| size as u64);
        BlockGroups::new(block_bytes, self.group_blocks.unwrap_or(usual.group_blocks()))
            .map_err(|error| Error::Usage(error.to_string()))
    }
}

/// How far an attempt reads ahead in a remote file.
pub(crate) fn ahead(budget: Budget) -> u64 {
    (budget.sort_memory() / 8).clamp(AHEAD.0, AHEAD.1) as u64
}

/// What a cache holds.
pub(crate) type Residency = BTreeMap<ContentId, Vec<Range<u64>>>;

/// The caches that one job has opened in this process, by node.
#[derive(Default)]
pub(crate) struct Caches(Mutex<HashMap<String, BlockCache>>);

impl Caches {
    pub fn of(
        &self,
        node: &str,
        options: &RemoteOptions,
        budget: Budget,
    ) -> Result<Option<BlockCache>> {
        let Some(folder) = &options.cache else { return Ok(None) };
        let mut caches = lock(&self.0);
        if !caches.contains_key(node) {
            let usual = CacheSettings::default();
            let cache = BlockCache::new(&CacheSettings {
                groups: options.groups()?,
                memory_bytes: ahead(budget) / 2,
                // A node's name may hold anything, and several nodes may share a machine.
                folder: Some(folder.join(format!("node-{:016x}", stable_hash(node.as_bytes())))),
                disk_bytes: options.cache_size.map_or(usual.disk_bytes, |size| size as u64),
            })?;
            caches.insert(node.into(), cache);
        }
        Ok(caches.get(node).cloned())
    }
}
