//! Cuts files on HDFS into map tasks at their blocks, and finds the nodes that hold them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use trimtab_io::hdfs::{Block, Place};
use trimtab_io::{InputFile, Split, map_in_parallel};
use trimtab_plan::NodeId;
use trimtab_plan::weighted::{self, Holder, Node, Planner, Weights};

use super::locality::MapTask;
use crate::Result;

/// A smaller file is read sooner than it is located, and shares a task with its neighbour.
const SMALLEST_LOCATED: u64 = 1 << 20;
/// Neighbours share a task up to this size, which is that of a usual block.
const LARGEST_SHARED: u64 = 128 << 20;

/// A block's bytes, and the nodes on its holders' hosts.
type Held = (Range<u64>, Vec<NodeId>);

/// Where the blocks of a stage's files are.
pub(super) struct Blocks {
    /// By the file's name, in order.
    files: HashMap<String, Vec<Held>>,
}

impl Blocks {
    /// `None` if there is no choice of nodes, or if none of them is on a datanode's host.
    pub fn of(files: &[InputFile], nodes: &[Node]) -> Result<Option<Blocks>> {
        let located = files.iter().filter(|_| nodes.len() > 1).filter_map(|file| {
            let size = file.size.filter(|size| *size >= SMALLEST_LOCATED)?;
            Some((&file.name, file.remote.as_ref()?.hdfs.as_ref()?, size))
        });
        let locate = |&(name, place, size): &(&String, &Place, u64)| {
            place.blocks(size).map(|blocks| (name.clone(), blocks))
        };
        Ok(Blocks::on(nodes, map_in_parallel(&Vec::from_iter(located), locate)?))
    }

    fn on(nodes: &[Node], located: Vec<(String, Vec<Block>)>) -> Option<Blocks> {
        let planner = Planner::new(nodes, Weights::default()).ok()?;
        let mut on_host = HashMap::<[String; 2], Vec<NodeId>>::new();
        // A host's name says more than its address, which several datanodes may share.
        let find = |names: &[String; 2]| {
            let local = |name| planner.local_nodes(&weighted::Split::new(1, [Holder::host(name)]));
            names.iter().map(local).find(|nodes| !nodes.is_empty()).unwrap_or_default()
        };
        let mut near = |Block { bytes, holders }| {
            let near = holders
                .into_iter()
                .flat_map(|one| on_host.entry(one).or_insert_with_key(find).clone());
            (bytes, Vec::from_iter(BTreeSet::from_iter(near)))
        };
        let files = located
            .into_iter()
            .map(|(name, blocks)| (name, blocks.into_iter().map(&mut near).collect()));
        let files = files.collect();
        on_host.values().any(|nodes| !nodes.is_empty()).then_some(Blocks { files })
    }

    /// The nodes whose hosts hold the most of these splits.
    pub fn near(&self, splits: &[Split]) -> Vec<NodeId> {
        let mut held = BTreeMap::<NodeId, u64>::new();
        for (split, wanted) in splits.iter().map(|split| (split, split.bytes())) {
            let blocks = self.of_file(split.name());
            let blocks = &blocks[blocks.partition_point(|(bytes, _)| bytes.end <= wanted.start)..];
            for (bytes, nodes) in blocks.iter().take_while(|(bytes, _)| bytes.start < wanted.end) {
                let overlap = bytes.end.min(wanted.end) - bytes.start.max(wanted.start);
                nodes.iter().for_each(|node| *held.entry(*node).or_default() += overlap);
            }
        }
        let most = held.values().copied().max();
        held.into_iter().filter(|(_, bytes)| Some(*bytes) == most).map(|(node, _)| node).collect()
    }

    fn of_file(&self, name: &str) -> &[Held] {
        self.files.get(name).map_or(&[], Vec::as_slice)
    }

    /// No task is larger than `share`, unless a whole file makes it so.
    pub fn cut(&self, files: &[InputFile], share: u64) -> Vec<MapTask> {
        let (mut tasks, mut filled) = (Vec::<MapTask>::new(), 0);
        for split in files.iter().flat_map(|file| self.splits(file, share)) {
            let (size, near) = (split.size(), self.near(std::slice::from_ref(&split)));
            let fits = filled + size <= share.min(LARGEST_SHARED);
            match tasks.last_mut() {
                Some(last)
                    if fits && (last.near == near || split.file_size() < SMALLEST_LOCATED) =>
                {
                    last.splits.push(split);
                    filled += size;
                }
                _ => {
                    tasks.push(MapTask { splits: vec![split], near });
                    filled = size;
                }
            }
        }
        tasks
    }

    /// They cover the file as it was listed, whatever its blocks are by now.
    fn splits(&self, file: &InputFile, share: u64) -> Vec<Split> {
        let size = file.size.unwrap_or(0);
        if size == 0 || !file.may_be_cut() {
            return vec![Split::of(file, 0..size)];
        }
        let (mut splits, mut start) = (Vec::new(), 0);
        for end in
            self.of_file(&file.name).iter().map(|(bytes, _)| bytes.end.min(size)).chain([size])
        {
            while start < end {
                let step = (end - start) / (end - start).div_ceil(share);
                splits.push(Split::of(file, start..start + step));
                start += step;
            }
        }
        splits
    }
}

#[cfg(test)]
mod tests {
    use trimtab_io::Remote;
    use trimtab_io::cache::Version;

    use super::*;

    #[test]
    fn tasks_follow_blocks_and_cover_every_file() {
        let file = |name: &str, mib: u64| {
            let version = Version { tag: String::new(), size: mib << 20, is_settled: true };
            let remote =
                Some(Remote { server: "".into(), identity: "".into(), version, hdfs: None });
            InputFile {
                path: name.into(),
                name: name.into(),
                size: Some(mib << 20),
                resolved: None,
                remote,
            }
        };
        let block = |mib: Range<u64>, hosts: &str| Block {
            bytes: mib.start << 20..mib.end << 20,
            holders: hosts
                .chars()
                .map(|host| [format!("{host}.example"), "10.0.0.1".into()])
                .collect(),
        };
        let files = [file("text", 190), file("empty", 0), file("whole.gz", 300), file("grown", 30)];
        let located = vec![
            (
                "text".into(),
                vec![
                    block(0..20, "ax"),
                    block(20..40, "a"),
                    block(40..180, "ba"),
                    block(180..190, "x"),
                ],
            ),
            ("whole.gz".into(), vec![block(0..100, "a"), block(100..300, "b")]),
            ("grown".into(), vec![block(0..40, "a"), block(40..50, "b")]),
        ];
        let nodes =
            |names: [&str; 2]| [0, 1].map(|id| Node::new(NodeId(id), names[id as usize], 1));
        assert!(Blocks::on(&nodes(["c", "d"]), located.clone()).is_none());
        let show = |task: MapTask| {
            let mib = |split: &Split| split.bytes().start >> 20..split.bytes().end >> 20;
            let splits =
                task.splits.iter().map(|split| format!("{} {:?} ", split.name(), mib(split)));
            let near = task.near.iter().map(|node| ["a", "b"][node.0 as usize]);
            format!("{}on {}", String::from_iter(splits), String::from_iter(near))
        };
        let expected = [
            "text 0..20 text 20..40 on a",
            "text 40..110 on ab",
            "text 110..180 on ab",
            "text 180..190 empty 0..0 on ",
            "whole.gz 0..300 on b",
            "grown 0..30 on a",
        ];
        let tasks = Blocks::on(&nodes(["a", "b"]), located).unwrap().cut(&files, 100 << 20);
        assert_eq!(Vec::from_iter(tasks.into_iter().map(show)), expected);
    }
}
