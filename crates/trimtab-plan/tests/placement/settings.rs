//! Bad settings are refused with their cause.

use trimtab_plan::affinity::{BlockGroups, Rendezvous};
use trimtab_plan::weighted::{Node, PlacementError, Planner, Weights};

use crate::instances::nodes;

#[test]
fn weights_have_ignites_defaults_and_survive_text_and_json() {
    assert_eq!(
        Weights::default().to_string(),
        "local-mapper=100,remote-mapper=100,local-reducer=100,remote-reducer=100,\
         prefer-local-reducer-threshold=200"
    );
    let weights: Weights = "remote_mapper = 300, prefer-local-reducer-threshold=0".parse().unwrap();
    assert_eq!((weights.remote_mapper, weights.prefer_local_reducer_threshold), (300, 0));
    assert_eq!(weights.to_string().parse(), Ok(weights));
    let json = serde_json::to_string(&weights).unwrap();
    assert_eq!(serde_json::from_str::<Weights>(&json).unwrap(), weights);
}

#[test]
fn bad_weights_are_refused() {
    for (text, cause) in [
        ("remote=1", "but found \"remote=1\""),
        ("local-mapper", "expected NAME=NUMBER"),
        ("local-mapper=0", "local-mapper must be a whole number from 1 to 1000000, not \"0\""),
        ("local-reducer=-1", "not \"-1\""),
        ("remote-mapper=1000001", "from 1 to 1000000"),
        ("local-reducer=200", "remote-reducer (100) must be at least local-reducer (200)"),
        ("local-mapper=1,local-mapper=2", "given twice"),
    ] {
        let error = text.parse::<Weights>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    for json in [r#"{"local_mapper": 0}"#, r#"{"local": 1}"#] {
        assert!(serde_json::from_str::<Weights>(json).is_err());
    }
    assert!(Planner::new(&nodes(1), Weights { local_mapper: 0, ..Weights::default() }).is_err());
}

#[test]
fn bad_nodes_are_refused() {
    let [a, b] = nodes(2).try_into().unwrap();
    let error = |nodes: &[Node]| Planner::new(nodes, Weights::default()).unwrap_err();
    assert_eq!(error(&[]), PlacementError::NoNodes);
    assert_eq!(error(&[Node { slots: 0, ..a.clone() }]), PlacementError::NoSlots("n0".into()));
    assert_eq!(error(&[a.clone(), a.clone()]), PlacementError::SameId(a.id));
    let twins = [Node { name: b.name.clone(), ..a }, b];
    assert_eq!(Rendezvous::new(&twins).unwrap_err(), PlacementError::SameName("n1".into()));
}

#[test]
fn bad_block_groups_are_refused() {
    assert_eq!(BlockGroups::new(64 << 10, 1024), Ok(BlockGroups::default()));
    for (block, group) in [(0, 1), (1 << 30, 1), (1, 0), (2, u64::MAX)] {
        assert!(BlockGroups::new(block, group).is_err());
        assert!(serde_json::from_str::<BlockGroups>(&format!("[{block}, {group}]")).is_err());
    }
}
