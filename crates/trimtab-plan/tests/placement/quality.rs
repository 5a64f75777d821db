//! How close plans are to the best possible.

use fastrand::Rng;
use trimtab_plan::NodeId;
use trimtab_plan::weighted::{Holder, Host, Node, Place, Planner, Split, Weights};

use crate::instances::{BLOCK, families, nodes};

#[test]
fn equal_splits_come_within_two_percent_and_one_point_of_the_optimum() {
    for family in families() {
        let planner = Planner::new(&nodes(100), family.weights()).unwrap();
        for (seed, count) in [2_000, 2_000, 2_000, 1_930, 310].into_iter().enumerate() {
            let splits = family.splits(count, 100, 0.0, 100 + seed as u64);
            let (plan, (heaviest, local, _)) =
                (planner.mappers(&splits), family.optimum(&splits, 100));
            let found = format!(
                "{family:?} {count}: {} {} for {heaviest} {local}",
                plan.heaviest, plan.local_tasks
            );
            assert!((heaviest..=1.02 * heaviest).contains(&plan.heaviest), "{found}");
            assert!(plan.local_tasks + count / 100 >= local, "{found}");
        }
    }
}

#[test]
fn log_normal_splits_come_within_two_percent_of_the_lower_bound() {
    for family in families() {
        // The last has so many splits per node that they are sorted only roughly.
        for (seed, (count, hosts)) in
            (100..).zip([(2_000, 100); 9].into_iter().chain([(20_000, 20)]))
        {
            let splits = family.splits(count, hosts, 1.0, seed);
            let plan = Planner::new(&nodes(hosts), family.weights()).unwrap().mappers(&splits);
            let ratio = plan.heaviest / family.lower_bound(&splits, hosts);
            assert!(
                (0.9999..1.02).contains(&ratio),
                "{} {}, {seed}: {ratio}",
                family.name,
                family.remote
            );
        }
    }
}

#[test]
fn a_large_split_goes_home_even_if_it_displaces_several() {
    // With chains alone, this instance ends a quarter above the bound.
    let family = families().last().unwrap();
    let splits = family.splits(2_000, 100, 1.0, 37);
    let plan = Planner::new(&nodes(100), family.weights()).unwrap().mappers(&splits);
    assert!(plan.heaviest < 1.03 * family.lower_bound(&splits, 100), "{}", plan.heaviest);
}

#[test]
fn a_long_chain_of_overlapping_holders_is_all_local() {
    // Only one placement is even and local: each split on its second holder.
    for per_node in [10, 1_000] {
        let split = |at: u32| {
            Split::new(
                BLOCK,
                [(at / per_node).saturating_sub(1), at / per_node]
                    .map(|id| Holder::node(NodeId(id))),
            )
        };
        let splits: Vec<_> = (0..20 * per_node).rev().map(split).collect();
        let plan = Planner::new(&nodes(20), "remote-mapper=300".parse().unwrap())
            .unwrap()
            .mappers(&splits);
        let found = format!("{} {}", plan.heaviest, plan.local_tasks);
        assert!(plan.heaviest <= 102.0 * f64::from(per_node), "{found}");
        assert!(plan.local_tasks * 100 >= splits.len() * 99, "{found}");
    }
}

/// Nodes with different slots, and splits with different sizes and partial holders.
pub fn mixed_instance(
    random: &mut Rng,
    hosts: usize,
    count: usize,
) -> (Vec<Node>, Weights, Vec<Split>) {
    let nodes =
        nodes(hosts).into_iter().map(|node| Node { slots: random.usize(1..=3), ..node }).collect();
    let weights =
        Weights { remote_mapper: [100, 130, 300][random.usize(..3)], ..Weights::default() };
    let (largest, is_partial) = ([1, 4, 1000][random.usize(..3)], random.bool());
    let mut split = || {
        let bytes = 4 * random.u64(1..=largest);
        let holders = (0..random.usize(..=3)).map(|_| {
            let holder = Holder::node(NodeId(random.u32(..=hosts as u32)));
            if is_partial { holder.holding(bytes / 4 * random.u64(..=4)) } else { holder }
        });
        Split::new(bytes, holders)
    };
    (nodes, weights, (0..count).map(|_| split()).collect())
}

/// The heaviest node, in bytes times weight per slot, and the local bytes.
fn measure(nodes: &[Node], weights: Weights, splits: &[Split], chosen: &[NodeId]) -> (f64, u64) {
    let (mut loads, mut local) = (vec![0; nodes.len()], 0);
    for (split, &node) in splits.iter().zip(chosen) {
        let here = split.holders.iter().filter(|holder| holder.place == Place::Node(node));
        let held = here.map(|holder| holder.bytes.unwrap_or(split.bytes)).max().unwrap_or(0);
        let weight = if held > 0 { weights.local_mapper } else { weights.remote_mapper };
        loads[node.0 as usize] += split.bytes * u64::from(weight);
        local += held;
    }
    let levels = loads.iter().zip(nodes).map(|(&load, node)| load as f64 / node.slots as f64);
    (levels.fold(0.0, f64::max), local)
}

#[test]
fn small_instances_match_exhaustive_search() {
    let mut random = Rng::with_seed(1);
    for _ in 0..1_000 {
        let (hosts, count) = (random.usize(1..=4), random.usize(1..=7));
        let (nodes, weights, splits) = mixed_instance(&mut random, hosts, count);
        let outcomes = (0..hosts.pow(count as u32)).map(|number| {
            let node = |split| NodeId((number / hosts.pow(split) % hosts) as u32);
            measure(&nodes, weights, &splits, &(0..count as u32).map(node).collect::<Vec<_>>())
        });
        let best = outcomes.min_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).unwrap();
        let plan = Planner::new(&nodes, weights).unwrap().mappers(&splits);
        assert_eq!(measure(&nodes, weights, &splits, &plan.nodes), best, "{splits:?}");
        assert_eq!(plan.local_bytes, best.1);
    }
}

#[test]
fn mixed_instances_are_measured_truly_and_beat_the_greedy_rule() {
    let mut random = Rng::with_seed(2);
    for _ in 0..200 {
        let (hosts, count) = (random.usize(2..=12), [30, 100, 3_000][random.usize(..3)]);
        let (nodes, weights, splits) = mixed_instance(&mut random, hosts, count);
        let planner = Planner::new(&nodes, weights).unwrap();
        let (plan, greedy) = (planner.mappers(&splits), planner.greedy_mappers(&splits));
        let (heaviest, local) = measure(&nodes, weights, &splits, &plan.nodes);
        let mean = plan.bytes as f64 / count as f64;
        assert!((plan.heaviest * mean / heaviest - 1.0).abs() < 1e-9 && plan.local_bytes == local);
        assert!(plan.heaviest <= greedy.heaviest * 1.005, "{} {}", plan.heaviest, greedy.heaviest);
        assert_eq!(plan, planner.mappers(&splits));
    }
}

#[test]
fn extreme_sizes_slots_and_weights_do_not_overflow() {
    let mut random = Rng::with_seed(3);
    for _ in 0..300 {
        let (hosts, count) = (random.usize(1..=5), [0, 3, 40, 1_100][random.usize(..4)]);
        let (mut nodes, _, mut splits) = mixed_instance(&mut random, hosts, count);
        for node in &mut nodes {
            node.slots = [1, 7, 1 << 20, usize::MAX][random.usize(..4)];
            node.host = Host::new(format!("h{}", random.u32(..5)));
        }
        for split in &mut splits {
            split.bytes = [0, 1, 1 << 40, u64::MAX][random.usize(..4)];
        }
        let weights =
            format!("local-mapper={},remote-mapper=1000000", [1, 1_000_000][random.usize(..2)]);
        let planner = Planner::new(&nodes, weights.parse().unwrap()).unwrap();
        let mappers = planner.mappers(&splits);
        let reducers = planner.reducers(&mappers, &[u64::MAX, 0, 1, u64::MAX]);
        assert_eq!((mappers.nodes.len(), reducers.nodes.len()), (count, 4));
        assert!(mappers.heaviest <= reducers.heaviest && reducers.heaviest.is_finite());
    }
}
