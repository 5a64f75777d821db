//! Block groups and their homes.

use std::collections::HashSet;
use std::num::NonZeroU32;

use fastrand::Rng;
use trimtab_plan::NodeId;
use trimtab_plan::affinity::{AffinityKey, BlockGroups, FileAffinity, GroupSplit, Rendezvous};
use trimtab_plan::weighted::{Holder, Host, Node, Planner, Split, Weights};

use crate::instances::nodes;
use crate::{case, list};

fn homes(count: usize) -> Rendezvous {
    Rendezvous::new(&nodes(count)).unwrap()
}

#[test]
fn a_group_shares_a_partition_and_the_next_group_has_the_next() {
    let case = case("block_groups", "groups_stay_together");
    let number = |path: &str| case.pointer(path).unwrap().as_u64().unwrap();
    let mut random = Rng::with_seed(1);
    for _ in 0..number("/trials") {
        let size = random.u64(number("/group_size/min")..=number("/group_size/max"));
        let groups = BlockGroups::new(64 << 10, size).unwrap();
        let file = FileAffinity::of_file(random.u128(..).to_le_bytes());
        let partitions = NonZeroU32::new(random.u32(1..size as u32)).unwrap();
        let partition = |block| groups.key(file, block).partition(partitions);
        for first in (0..number("/groups_checked")).map(|group| group * size) {
            assert_eq!(partition(first), partition(first + random.u64(..size)));
            assert_eq!(partition(first), partition(first + size - 1));
            assert_eq!((partition(first) + 1) % partitions, partition(first + size));
        }
    }
}

#[test]
fn block_numbers_may_pass_31_bits() {
    let case = case("block_groups", "block_index_past_31_bits");
    let groups = BlockGroups::new(64 << 10, case["group_size"].as_u64().unwrap()).unwrap();
    let mut random = Rng::with_seed(2);
    for _ in 0..case["trials"].as_u64().unwrap() {
        let file = FileAffinity::of_file(random.u128(..).to_le_bytes());
        let partitions = NonZeroU32::new(random.u32(1..i32::MAX as u32)).unwrap();
        for pair in list(&case["block_indices"]).windows(2) {
            let partition =
                |at: usize| groups.key(file, pair[at].as_u64().unwrap()).partition(partitions);
            assert_eq!((partition(0) + 1) % partitions, partition(1));
        }
    }
}

/// These values were computed apart from this crate, with the reference implementation of XXH3.
/// Changing them would move every table's partitions and empty every cache.
#[test]
fn placement_never_changes() {
    let homes = homes(5);
    let file = FileAffinity::of_file("s3://bucket/file");
    assert_eq!(file.key(0), AffinityKey(0x4704_d63a_4027_bce9));
    assert_eq!(homes.nodes(file.key(3), 4), [3, 2, 4, 0, 1].map(NodeId));
    assert_eq!(homes.nodes(AffinityKey::named("user"), 1), [0, 2].map(NodeId));
    let primaries = (0..12).map(|partition| homes.primary(AffinityKey::of_partition(partition)).0);
    assert!(primaries.eq([2, 3, 2, 1, 1, 4, 2, 2, 1, 4, 4, 2]));
}

#[test]
fn homes_follow_names_and_not_ids_or_order() {
    let renumber = |node: Node| Node { id: NodeId(100 - node.id.0), ..node };
    let other =
        Rendezvous::new(&nodes(9).into_iter().rev().map(renumber).collect::<Vec<_>>()).unwrap();
    for key in (0..200).map(AffinityKey) {
        assert_eq!(homes(9).primary(key).0, 100 - other.primary(key).0);
    }
}

#[test]
fn a_new_node_takes_its_share_and_nothing_else_moves() {
    for count in [1, 4, 20] {
        let (before, after) = (homes(count), homes(count + 1));
        let mut shares = vec![0.0; count + 1];
        for key in (0..40_000).map(|group| FileAffinity::of_file("file").key(group)) {
            let home = after.primary(key);
            assert!(home == before.primary(key) || home.0 as usize == count);
            shares[home.0 as usize] += (count + 1) as f64 / 40_000.0;
        }
        assert!(shares.iter().all(|share| (0.92..1.08).contains(share)), "{shares:?}");
    }
}

#[test]
fn backups_are_on_other_hosts() {
    let share_host = |node: Node| node.clone().on(Host::new(format!("h{}", node.id.0 % 3)));
    let homes = Rendezvous::new(&nodes(9).into_iter().map(share_host).collect::<Vec<_>>()).unwrap();
    for key in (0..200).map(AffinityKey) {
        for (backups, copies) in [(0, 1), (1, 2), (2, 3), (usize::MAX, 3)] {
            let nodes = homes.nodes(key, backups);
            assert_eq!((nodes[0], nodes.len()), (homes.primary(key), copies));
            assert_eq!(nodes.iter().map(|node| node.0 % 3).collect::<HashSet<_>>().len(), copies);
        }
    }
}

#[test]
fn splits_tile_the_range_and_each_has_one_list_of_homes() {
    let (groups, homes) = (BlockGroups::new(10, 4).unwrap(), homes(3));
    let mut random = Rng::with_seed(3);
    for _ in 0..500 {
        let file = FileAffinity::of_file([random.u8(..)]);
        let (start, end, backups) = (random.u64(..200), random.u64(200..900), random.usize(..2));
        let longest = random.bool().then(|| random.u64(..130));
        let splits = groups.splits(file, start..end, &homes, backups, longest);
        assert!(splits.iter().flat_map(|split| split.bytes.clone()).eq(start..end));
        for split in &splits {
            let is_home = |byte| homes.nodes(groups.key(file, byte / 10), backups) == split.nodes;
            assert!(split.bytes.clone().all(is_home));
            let length = split.bytes.end - split.bytes.start;
            assert!(
                length > 0 && longest.is_none_or(|longest| length <= (longest / 10).max(1) * 10)
            );
        }
        for pair in splits.windows(2) {
            assert!(pair[1].bytes.start.is_multiple_of(10));
            assert!(longest.is_some() || pair[0].nodes != pair[1].nodes);
        }
    }
}

#[test]
fn an_explicit_key_keeps_a_file_together() {
    let (key, homes) = (AffinityKey::named("customer 7"), homes(8));
    let splits =
        BlockGroups::default().splits(FileAffinity::Pinned(key), 0..1 << 34, &homes, 0, None);
    assert_eq!((splits.len(), &splits[0].nodes), (1, &vec![homes.primary(key)]));
}

#[test]
fn the_planner_keeps_most_groups_at_home() {
    let groups = BlockGroups::default();
    let splits = groups.splits(
        FileAffinity::of_file("file"),
        0..1 << 36,
        &homes(16),
        1,
        Some(groups.group_bytes()),
    );
    let split = |GroupSplit { bytes, nodes }| {
        Split::new(bytes.end - bytes.start, nodes.into_iter().map(Holder::node))
    };
    let splits: Vec<Split> = splits.into_iter().map(split).collect();
    let plan = Planner::new(&nodes(16), Weights::default()).unwrap().mappers(&splits);
    assert_eq!((plan.heaviest, plan.local_bytes), (6_400.0, 1 << 36));
}
