//! Cuts input into map tasks that each read from one server, and finds the nodes that are near them.

use trimtab_io::{InputFile, Remote, Split, plan_splits};
use trimtab_plan::NodeId;
use trimtab_plan::affinity::{AffinityKey, BlockGroups, FileAffinity, Rendezvous};

use super::Nodes;
use super::blocks::Blocks;
use crate::cluster::Lease;
use crate::job::BuiltJob;
use crate::remote::Residency;
use crate::{Error, Result};

/// A map task as first planned.
#[derive(Clone, Default)]
pub(crate) struct MapTask {
    pub splits: Vec<Split>,
    /// The nodes whose caches or datanodes hold its input, or else the one whose cache should.
    pub near: Vec<NodeId>,
}

impl From<Vec<Split>> for MapTask {
    fn from(splits: Vec<Split>) -> MapTask {
        MapTask { splits, near: Vec::new() }
    }
}

impl MapTask {
    fn size(&self) -> u64 {
        self.splits.iter().map(Split::size).sum()
    }
}

/// Where the groups of a job with a cache belong, and where they are.
pub(super) struct Homes {
    groups: BlockGroups,
    rendezvous: Rendezvous,
    pinned: Option<AffinityKey>,
    /// Empty if there is only one node.
    cached: Vec<(NodeId, Residency)>,
}

impl Homes {
    /// Opens every node's cache, so that one that cannot be used fails the job before it starts.
    pub fn of(job: &BuiltJob, nodes: &Nodes, lease: Option<&Lease>) -> Result<Option<Homes>> {
        let (options, mut cached) = (&job.spec.options.remote, Vec::new());
        if options.cache.is_none() {
            return Ok(None);
        }
        let mut reported = lease.map(|lease| lease.residencies(options)).transpose()?;
        let is_several = nodes.live.len() > 1;
        for node in &nodes.live {
            let held = match &mut reported {
                Some(reported) => reported.remove(&node.name),
                None => {
                    let cache = job.caches.of(&node.name, options, nodes.budget)?;
                    cache.filter(|_| is_several).map(|cache| cache.residency())
                }
            };
            cached.extend(is_several.then(|| (node.id, held.unwrap_or_default())));
        }
        Ok(Some(Homes {
            groups: options.groups()?,
            rendezvous: Rendezvous::new(&nodes.live)
                .map_err(|error| Error::Usage(error.to_string()))?,
            pinned: options.affinity.as_ref().map(AffinityKey::named),
            cached,
        }))
    }

    /// No task is larger than `share`, unless whole groups or a whole file make it so.
    fn cut(&self, files: &[InputFile], share: u64) -> Vec<MapTask> {
        let group = self.groups.group_bytes();
        let longest = match self.cached.len() {
            _ if share < group => share,
            0 => share.next_multiple_of(group),
            _ => group,
        };
        let (mut tasks, mut filled) = (Vec::<MapTask>::new(), 0);
        for (file, remote) in files.iter().filter_map(|file| Some((file, file.remote.as_ref()?))) {
            let (size, affinity) = (remote.version.size, self.affinity(remote));
            let is_one_piece = size <= longest.min(group) || !file.may_be_cut();
            if !is_one_piece {
                let pieces =
                    self.groups.splits(affinity, 0..size, &self.rendezvous, 0, Some(longest));
                tasks.extend(pieces.into_iter().map(|piece| MapTask {
                    splits: vec![Split::of(file, piece.bytes)],
                    near: piece.nodes,
                }));
                filled = tasks.last().map_or(0, MapTask::size);
            } else if let Some(last) = tasks.last_mut().filter(|_| filled + size <= longest) {
                // A task for each small file would cost more than its home could save.
                last.splits.push(Split::of(file, 0..size));
                filled += size;
            } else {
                let near = vec![self.rendezvous.primary(affinity.key(0))];
                tasks.push(MapTask { splits: vec![Split::of(file, 0..size)], near });
                filled = size;
            }
        }
        tasks.iter_mut().for_each(|task| self.follow_caches(task));
        tasks
    }

    fn affinity(&self, remote: &Remote) -> FileAffinity {
        self.pinned.map_or_else(|| FileAffinity::of_file(&*remote.identity), FileAffinity::Pinned)
    }

    /// An earlier job may have run the task away from its home, to even out the work.
    fn follow_caches(&self, task: &mut MapTask) {
        let wanted = |split: &Split| Some((split.remote()?.content(), split.bytes()));
        let wanted: Vec<_> = task.splits.iter().filter_map(wanted).collect();
        let held_in = |cache: &Residency| -> u64 {
            let overlaps = wanted.iter().flat_map(|(content, bytes)| {
                let ranges = cache.get(content).map_or(&[][..], Vec::as_slice);
                let ranges = &ranges[ranges.partition_point(|held| held.end <= bytes.start)..];
                let ranges = ranges.iter().take_while(|held| held.start < bytes.end);
                ranges.map(|held| held.end.min(bytes.end) - held.start.max(bytes.start))
            });
            overlaps.sum()
        };
        let held: Vec<_> =
            self.cached.iter().map(|(node, cache)| (*node, held_in(cache))).collect();
        let most = held.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0);
        // A neighbour holds a few blocks too: those of the lines that cross into its own groups.
        let is_at_home = held.iter().any(|&(node, bytes)| bytes == most && task.near == [node]);
        if most > task.size() / 4 && !is_at_home {
            let holders = held.iter().filter(|(_, bytes)| *bytes == most);
            task.near = holders.map(|(node, _)| *node).collect();
        }
    }
}

/// About `count` tasks in the order of the input, or more if groups or servers divide it further.
pub(super) fn cut(
    files: &[InputFile],
    count: usize,
    homes: Option<&Homes>,
    blocks: Option<&Blocks>,
) -> Vec<MapTask> {
    let size =
        |files: &[InputFile]| files.iter().map(|file| file.size.unwrap_or(0) + 1).sum::<u64>();
    let (total, mut tasks) = (size(files), Vec::new());
    let server = |file: &InputFile| file.remote.as_ref().map(|remote| remote.server.clone());
    for run in files.chunk_by(|a, b| server(a) == server(b)) {
        let is_on_hdfs = run[0].remote.as_ref().is_some_and(|remote| remote.hdfs.is_some());
        if let Some(blocks) = blocks.filter(|_| is_on_hdfs) {
            tasks.extend(blocks.cut(run, total.div_ceil(count as u64)));
            continue;
        }
        match homes.filter(|_| run[0].remote.is_some() && !run[0].is_region()) {
            Some(homes) => tasks.extend(homes.cut(run, total.div_ceil(count as u64))),
            None => {
                let count = (count as u128 * u128::from(size(run))).div_ceil(total.into());
                tasks.extend(plan_splits(run, count as usize).into_iter().map(MapTask::from));
            }
        }
    }
    tasks
}
