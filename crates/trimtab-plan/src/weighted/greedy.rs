//! Ignite's own rule for mappers, kept as the yardstick for the planner.

use super::tasks::{Tasks, largest_first};

/// Each task's host. Largest first, each goes to the host whose weight would be lowest with it; ties
/// go to holders. Sizes and slots do not affect weights.
///
/// Ignite scans all hosts for each task. Only the holders and the lightest host can win, so a
/// tournament tree gives the same choices in logarithmic time.
pub(super) fn assign(tasks: &Tasks, hosts: usize) -> Vec<u32> {
    if !tasks.are_largest_first() {
        let order = largest_first(&tasks.sizes, 0..tasks.len() as u32);
        let mut assigned = vec![0; tasks.len()];
        for (&task, host) in order.iter().zip(assign(&tasks.select(&order), hosts)) {
            assigned[task as usize] = host;
        }
        return assigned;
    }
    // Each entry is a weight above a host's number, and each parent is the lesser of its children.
    let leaves = hosts.next_power_of_two();
    let host_bits = leaves.ilog2();
    let mut tree = vec![u64::MAX; 2 * leaves];
    for host in 0..hosts {
        tree[leaves + host] = host as u64;
    }
    for parent in (1..leaves).rev() {
        tree[parent] = tree[2 * parent].min(tree[2 * parent + 1]);
    }
    let mut assigned = Vec::with_capacity(tasks.len());
    for (_, holders) in tasks.iter() {
        let mut best = (u64::MAX, 0);
        for &host in holders {
            let weight = (tree[leaves + host as usize] >> host_bits) + tasks.local_weight;
            best = std::hint::select_unpredictable(weight < best.0, (weight, host), best);
        }
        let remote =
            ((tree[1] >> host_bits) + tasks.remote_weight, tree[1] as u32 & (leaves as u32 - 1));
        let (weight, host) = std::hint::select_unpredictable(remote.0 < best.0, remote, best);
        assigned.push(host);
        let (mut at, mut least) = (leaves + host as usize, weight << host_bits | u64::from(host));
        while at > 1 {
            tree[at] = least;
            least = least.min(tree[at ^ 1]);
            at /= 2;
        }
        tree[1] = least;
    }
    assigned
}
