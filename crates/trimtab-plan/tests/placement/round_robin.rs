//! The order of dispatch, and the cap on reads.

use std::collections::HashSet;
use std::num::NonZeroUsize;

use fastrand::Rng;
use serde_json::Value;
use trimtab_plan::round_robin::{ReadCounts, dispatch_order};

use crate::{case, list};

/// Only the servers are passed on, so there is no size look-up to switch off and restore.
fn ordered(splits: &[Value]) -> Vec<&Value> {
    let order = dispatch_order(splits.iter().map(|split| split["server"].as_str()));
    order.into_iter().map(|split| &splits[split]).collect()
}

#[test]
fn equally_busy_servers_take_strict_turns() {
    let case = case("round_robin", "five_servers_fifty_regions");
    let window = case["expect"]["aligned_window"].as_u64().unwrap() as usize;
    let mut splits = list(&case["splits"]).to_vec();
    for seed in 0..20 {
        Rng::with_seed(seed).shuffle(&mut splits);
        let order = ordered(&splits);
        assert_eq!(order.iter().collect::<HashSet<_>>().len(), splits.len());
        for turn in order.chunks(window) {
            assert_eq!(
                turn.iter().map(|split| &split["server"]).collect::<HashSet<_>>().len(),
                window
            );
        }
    }
}

#[test]
fn unlocated_splits_come_first_and_no_splits_give_none() {
    let uneven = case("round_robin", "uneven_and_unlocated");
    let ids: Vec<_> = ordered(list(&uneven["splits"])).iter().map(|split| &split["id"]).collect();
    let mut rest = &ids[..];
    let prefix = list(&uneven["derived"]["prefix_in_order"]);
    assert!(rest.split_off(..prefix.len()).unwrap().iter().copied().eq(prefix));
    for round in list(&uneven["derived"]["then_rounds"]).iter().map(list) {
        let found = rest.split_off(..round.len()).unwrap();
        assert_eq!(HashSet::<&Value>::from_iter(round), found.iter().copied().collect());
    }
    assert!(rest.is_empty() && ordered(list(&case("round_robin", "empty")["splits"])).is_empty());
}

#[test]
fn everyone_gets_one_first_and_the_surplus_is_spread() {
    let mut random = Rng::with_seed(1);
    let names = ["a", "b", "c", "d", "e"];
    for _ in 0..200 {
        let counts =
            names.map(|name| if name == "a" { random.usize(1..200) } else { random.usize(1..30) });
        let mut servers: Vec<_> =
            names.iter().zip(counts).flat_map(|(&name, count)| vec![name; count]).collect();
        random.shuffle(&mut servers);
        let order = dispatch_order(servers.iter().copied().map(Some));
        assert_eq!(order[..5].iter().map(|&split| servers[split]).collect::<HashSet<_>>().len(), 5);
        for (name, count) in names.into_iter().zip(counts) {
            let own = order.iter().copied().filter(|&split| servers[split] == name);
            assert!(own.eq((0..servers.len()).filter(|&split| servers[split] == name)));
            // At every moment, a server has had about its share of the splits so far.
            let mut started = 0.0;
            for (moment, &split) in order[5..].iter().enumerate() {
                started += f64::from(servers[split] == name);
                let share = (moment + 1) as f64 * (count - 1) as f64 / (order.len() - 5) as f64;
                assert!((started - share).abs() <= 2.5, "{counts:?}");
            }
        }
    }
}

#[test]
fn reads_are_capped_for_each_server() {
    let (mut reads, cap) = (ReadCounts::default(), NonZeroUsize::new(2).unwrap());
    let servers = [Some("a"), Some("A"), Some("a"), Some("b"), None, Some(" "), None, None];
    let started = servers.map(|server| reads.try_start(server, cap));
    assert_eq!(started, [true, true, false, true, true, true, true, true]);
    reads.finish(Some("b"));
    assert!(!reads.has_room(Some("a"), cap));
    reads.finish(Some("a"));
    assert_eq!((reads.reading(Some("a")), reads.reading(Some("b"))), (1, 0));
}
