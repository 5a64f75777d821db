//! Chooses each mapper's host.

use super::stage::NOWHERE;
use super::tasks::{Tasks, largest_first};

/// Gives a host to each task that has none.
pub(super) fn complete(tasks: &Tasks, capacities: &[f64], hosts: &mut [u32]) {
    let mut loads = vec![0; capacities.len()];
    for (&host, task) in hosts.iter().zip(0..).filter(|&(&host, _)| host != NOWHERE) {
        loads[host as usize] += tasks.cost(task, host);
    }
    let unplaced = (0..hosts.len() as u32).filter(|&task| hosts[task as usize] == NOWHERE);
    for task in largest_first(&tasks.sizes, unplaced) {
        let rank = |&host: &u32| {
            let load = (loads[host as usize] + tasks.cost(task, host)) as f64;
            ((load / capacities[host as usize]).to_bits(), !tasks.held(task, host))
        };
        let host = (0..capacities.len() as u32).min_by_key(rank).expect("there are hosts");
        loads[host as usize] += tasks.cost(task, host);
        hosts[task as usize] = host;
    }
}
