//! Nodes join and leave.

use fastrand::Rng;
use trimtab_plan::NodeId;
use trimtab_plan::weighted::{Plan, Planner, Weights};

use crate::instances::{families, nodes};
use crate::quality::mixed_instance;

fn moves(old: &Plan, new: &Plan) -> Vec<(NodeId, NodeId)> {
    old.nodes
        .iter()
        .copied()
        .zip(new.nodes.iter().copied())
        .filter(|(from, to)| from != to)
        .collect()
}

#[test]
fn when_a_node_leaves_only_its_tasks_move() {
    for family in families() {
        let splits = family.splits(2_000, 100, 0.0, 1);
        let old = Planner::new(&nodes(100), family.weights()).unwrap().mappers(&splits);
        let planner = Planner::new(&nodes(100)[1..], family.weights()).unwrap();
        let new = planner.replan_mappers(&splits, &old);
        assert!(
            moves(&old, &new).iter().map(|step| step.0).eq(vec![NodeId(0); old.loads[0].tasks])
        );
        let lightest_step = if family.copies > 1 { 100.0 } else { f64::from(family.remote) };
        assert!(new.heaviest <= old.heaviest + 2.0 * lightest_step, "{family:?}: {}", new.heaviest);
        assert_eq!(planner.replan_mappers(&splits, &new).nodes, new.nodes);
    }
}

#[test]
fn a_new_node_gets_the_fewest_tasks_that_reach_the_best_weight() {
    let family = families().next().unwrap();
    for (count, before, after) in [(2_000, 10, 11), (2_000, 100, 101), (2_000, 100, 125), (7, 1, 3)]
    {
        let splits = family.splits(count, 100, 0.0, 2);
        let old = Planner::new(&nodes(before), Weights::default()).unwrap().mappers(&splits);
        let planner = Planner::new(&nodes(after), Weights::default()).unwrap();
        let new = planner.replan_mappers(&splits, &old);
        let best = count.div_ceil(after);
        assert_eq!(new.heaviest, 100.0 * best as f64);
        let surplus: usize = old.loads.iter().map(|load| load.tasks.saturating_sub(best)).sum();
        assert_eq!(moves(&old, &new).len(), surplus);
    }
}

#[test]
fn a_new_node_takes_what_it_holds_and_evens_out_unequal_splits() {
    let family = families().nth(1).unwrap();
    let splits = family.splits(2_000, 11, 1.0, 3);
    let old = Planner::new(&nodes(10), family.weights()).unwrap().mappers(&splits);
    let planner = Planner::new(&nodes(11), family.weights()).unwrap();
    let new = planner.replan_mappers(&splits, &old);
    assert!(new.heaviest < 1.02 * planner.mappers(&splits).heaviest, "{}", new.heaviest);
    assert!(new.local_bytes as f64 > 0.99 * new.bytes as f64);
    assert!(moves(&old, &new).len() <= 2_000 / 11);
}

#[test]
fn no_task_moves_between_nodes_that_stay() {
    let mut random = Rng::with_seed(4);
    for _ in 0..300 {
        let count = random.usize(..80);
        let (nodes, weights, splits) = mixed_instance(&mut random, 8, count);
        let (before, after) = (&nodes[..random.usize(3..=8)], &nodes[random.usize(..3)..]);
        let [first, second] = [before, after].map(|nodes| Planner::new(nodes, weights).unwrap());
        let sizes: Vec<u64> = splits.iter().map(|split| split.bytes).collect();
        let old = first.mappers(&splits);
        let new = second.replan_mappers(&splits, &old);
        assert!(
            new.heaviest <= second.mappers_keeping(&splits, &old.nodes).heaviest * (1.0 + 1e-9)
        );
        let old_reducers = first.reducers(&old, &sizes);
        let new_reducers = second.replan_reducers(&new, &sizes, &old_reducers);
        assert!(new.nodes.iter().chain(&new_reducers.nodes).all(|&node| node >= after[0].id));
        for (from, to) in [moves(&old, &new), moves(&old_reducers, &new_reducers)].concat() {
            assert!(from < after[0].id || to.0 as usize >= before.len());
        }
    }
}
