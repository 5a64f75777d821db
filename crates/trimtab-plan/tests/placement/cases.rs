//! What Ignite documents and tests, and the weaknesses that it has and we must not.

use serde_json::Value;
use trimtab_plan::NodeId;
use trimtab_plan::weighted::{Holder, Host, Node, Plan, Planner, Split, Weights};

use crate::instances::nodes;
use crate::{case, list, section};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn id(name: &Value) -> NodeId {
    NodeId(text(name)[1..].parse().unwrap())
}

fn load(case: &Value) -> (Planner, Vec<Split>) {
    let node = |node: &Value| {
        let host = Host::new(text(&node["machine"]))
            .also_known_as(list(&node["addresses"]).iter().map(text));
        Node::new(id(&node["id"]), text(&node["id"]), 1).on(host)
    };
    let split = |split: &Value| {
        let holders = list(&split["hosts"]).iter().map(text).map(Holder::host);
        Split::new(split["length"].as_u64().unwrap(), holders)
    };
    let nodes: Vec<Node> = list(&case["nodes"]).iter().map(node).collect();
    let weights = serde_json::from_value(case["weights"].clone()).unwrap();
    (Planner::new(&nodes, weights).unwrap(), list(&case["splits"]).iter().map(split).collect())
}

fn counts(plan: &Plan) -> Vec<usize> {
    plan.loads.iter().map(|load| load.tasks).collect()
}

#[test]
fn ignites_own_tests_pass() {
    let cases: Vec<_> =
        section("planner").into_iter().filter(|case| case["origin"] == "upstream").collect();
    assert_eq!(cases.len(), 3);
    for case in cases {
        let (planner, splits) = load(&case);
        let mappers = planner.mappers(&splits);
        let reducers =
            planner.reducers(&mappers, &vec![0; case["reducers"].as_u64().unwrap() as usize]);
        for (plan, task) in [(mappers, "mapper"), (reducers, "reducer")] {
            assert_eq!(case["expect"][format!("{task}_count")], plan.nodes.len());
            assert_eq!(counts(&plan).iter().sum::<usize>(), plan.nodes.len());
            if let Some(expected) = case["expect"].get(format!("nodes_with_{task}s")) {
                let busy = plan.loads.iter().filter(|load| load.tasks > 0).map(|load| load.node);
                assert!(busy.eq(list(expected).iter().map(id)), "{}", case["name"]);
            }
        }
    }
}

#[test]
fn the_planner_finds_each_optimum_and_the_greedy_rule_does_what_ignite_does() {
    let cases: Vec<_> = section("planner")
        .into_iter()
        .filter(|case| case["derived"]["optimum"].is_object())
        .collect();
    assert_eq!(cases.len(), 6);
    for case in cases {
        let (planner, mut splits) = load(&case);
        let (seed, optimum) = (&case["derived"]["seed_algorithm"], &case["derived"]["optimum"]);
        let greedy = planner.greedy_mappers(&splits);
        for (split, node) in list(&case["splits"]).iter().zip(&greedy.nodes) {
            let options = list(&seed["mapper_node_options"][text(&split["id"])]);
            assert!(options.iter().any(|option| id(option) == *node), "{}", case["name"]);
        }
        // The cases count every split as one, whatever its length.
        splits.iter_mut().for_each(|split| split.bytes = 0);
        let greedy = planner.mappers_keeping(&splits, &greedy.nodes);
        for (plan, expected) in [(greedy, seed), (planner.mappers(&splits), optimum)] {
            assert_eq!(expected["max_mapper_weight"], plan.heaviest, "{}", case["name"]);
            assert_eq!(expected["local_mappers"], plan.local_tasks, "{}", case["name"]);
        }
    }
}

#[test]
fn a_reducers_remote_weight_counts_in_its_choice() {
    let (planner, splits) = load(&case("planner", "reducer_ignores_remote_cost"));
    let reducers = planner.reducers(&planner.mappers(&splits), &[0, 0]);
    assert_eq!((counts(&reducers), reducers.heaviest), (vec![2, 0], 300.0));
}

#[test]
fn no_splits_are_no_fault_and_a_negative_count_cannot_be_stated() {
    let (planner, splits) = load(&case("planner", "no_splits"));
    let mappers = planner.mappers(&splits);
    assert_eq!((mappers.nodes.len(), mappers.heaviest), (0, 0.0));
    assert_eq!(planner.reducers(&mappers, &[0]).nodes, [NodeId(1)]);
    // Reducers are given as a list of sizes.
    assert!(case("planner", "negative_reducers")["reducers"].as_u64().is_none());
    assert_eq!(planner.reducers(&mappers, &[]).nodes, []);
}

#[test]
fn reducers_stay_with_the_mappers_up_to_the_threshold_per_slot() {
    let place = |slots: usize, threshold: u32, bytes: &[u64]| {
        let nodes: Vec<_> = nodes(3).into_iter().map(|node| Node { slots, ..node }).collect();
        let weights = Weights { prefer_local_reducer_threshold: threshold, ..Weights::default() };
        let planner = Planner::new(&nodes, weights).unwrap();
        counts(&planner.reducers(&planner.mappers(&[Split::new(1, [Holder::host("n0")])]), bytes))
    };
    assert_eq!(place(1, 0, &[0; 2]), [0, 1, 1]);
    assert_eq!(place(1, 200, &[0; 3]), [1, 1, 1]);
    assert_eq!(place(1, 500, &[0; 6]), [4, 1, 1]);
    assert_eq!(place(2, 200, &[0; 5]), [3, 1, 1]);
    assert_eq!(place(1, 200, &[1, 1, 1, 1, 20]), [1, 2, 2]);
}

#[test]
fn weights_scale_with_slots_and_nodes_share_their_hosts_load() {
    let place = |hosts: [(&str, usize); 3], cores| {
        let node = |(id, (host, slots))| {
            Node::new(NodeId(id), format!("node {id}"), slots).on(Host { cores, ..Host::new(host) })
        };
        let nodes: Vec<_> = (0..).zip(hosts).map(node).collect();
        counts(
            &Planner::new(&nodes, Weights::default()).unwrap().mappers(&vec![Split::default(); 48]),
        )
    };
    assert_eq!(place([("a", 1), ("b", 2), ("c", 5)], None), [6, 12, 30]);
    assert_eq!(place([("a", 1), ("a", 2), ("c", 5)], None), [6, 12, 30]);
    assert_eq!(place([("a", 4), ("A.example", 4), ("c", 4)], Some(4)), [12, 12, 24]);
    assert_eq!(place([("a.one", 4), ("a.two", 4), ("a", 4)], Some(4)), [16, 16, 16]);
    assert_eq!(place([("", 4), ("", 4), ("c", 4)], Some(4)), [16, 16, 16]);
}

#[test]
fn a_holding_node_is_preferred_within_its_host() {
    let nodes: Vec<_> = nodes(2).into_iter().map(|node| node.on(Host::new("one"))).collect();
    let planner = Planner::new(&nodes, Weights::default()).unwrap();
    let place = |holders: [u32; 4]| {
        planner.mappers(&holders.map(|id| Split::new(9, [Holder::node(NodeId(id))])))
    };
    assert_eq!(place([1, 1, 0, 0]).nodes, [1, 1, 0, 0].map(NodeId));
    let lopsided = place([1; 4]);
    assert_eq!((counts(&lopsided), lopsided.local_tasks), (vec![2, 2], 4));
}

#[test]
fn names_and_addresses_match_their_own_host_only() {
    let hosts = [
        Host::new("n1.a.example").also_known_as(["10.0.0.1", "localhost"]),
        Host::new("n2").also_known_as(["fd00::2", "localhost"]),
        Host::new("n3.a.example"),
        Host::new("n3.b.example"),
        Host::new("n4").also_known_as(["n4.a.example"]),
        Host::new("10"),
    ];
    let nodes: Vec<_> = nodes(6).into_iter().zip(hosts).map(|(node, host)| node.on(host)).collect();
    let planner = Planner::new(&nodes, Weights::default()).unwrap();
    let meanings: [(&[&str], Option<u32>); 5] = [
        (
            &["n1", "N1.A.example.", "n1:9866", "10.0.0.1", "10.0.0.1:80", "::ffff:10.0.0.1"],
            Some(0),
        ),
        (
            &["n2", "n2.example", " n2.example:1 ", "FD00:0::2", "[fd00::2]:80", "[fd00::2]"],
            Some(1),
        ),
        (&["n3.b.example"], Some(3)),
        (&["n4", "n4.a.example"], Some(4)),
        (
            &["n1.b.example", "10.9.9.9", "n3", "n4.b.example", "localhost", "n10", "", "fd00::3"],
            None,
        ),
    ];
    for (names, node) in meanings {
        for &name in names {
            let found = planner.local_nodes(&Split::new(1, [Holder::host(name)]));
            assert_eq!(found, Vec::from_iter(node.map(NodeId)), "{name}");
        }
    }
}
