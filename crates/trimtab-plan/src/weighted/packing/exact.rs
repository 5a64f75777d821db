//! Branch and bound, for stages so small that one task in the wrong place matters.

use super::state::State;
use crate::weighted::tasks::Tasks;

const MAX_TASKS: usize = 24;
/// Enough to try every placement of 8 tasks on 4 hosts even if no branch is cut.
const MAX_STEPS: usize = 200_000;

/// The best placement found, which is the given one unless another is better.
pub(super) fn improve(state: State, pinned: Vec<u64>, floor: f64) -> Vec<u32> {
    let tasks = state.tasks;
    if tasks.len() > MAX_TASKS {
        return state.hosts;
    }
    let mut search = Search {
        tasks,
        capacities: state.capacities,
        loads: pinned,
        hosts: Vec::new(),
        best: (state.peak(), (0..tasks.len() as u32).map(|task| state.gain(task)).sum()),
        best_hosts: state.hosts,
        steps: 0,
    };
    search.extend(floor, 0);
    search.best_hosts
}

struct Search<'a> {
    tasks: &'a Tasks,
    capacities: &'a [f64],
    loads: Vec<u64>,
    /// The hosts of the first tasks.
    hosts: Vec<u32>,
    /// The heaviest host's level, then the size that could be local and is not.
    best: (f64, u64),
    best_hosts: Vec<u32>,
    steps: usize,
}

impl Search<'_> {
    fn extend(&mut self, peak: f64, forgone: u64) {
        if (peak, forgone) >= self.best {
            return;
        }
        let (tasks, task) = (self.tasks, self.hosts.len() as u32);
        if self.hosts.len() == tasks.len() {
            self.best = (peak, forgone);
            self.best_hosts.clone_from(&self.hosts);
            return;
        }
        let holders = tasks.holders(task);
        let most = holders.first().map_or(0, |&host| tasks.held(task, host));
        let others = (0..self.loads.len() as u32).filter(|host| !holders.contains(host));
        for host in holders.iter().copied().chain(others) {
            self.steps += 1;
            if self.steps > MAX_STEPS {
                return;
            }
            let (at, cost) = (host as usize, tasks.cost(task, host));
            self.loads[at] += cost;
            self.hosts.push(host);
            let level = self.loads[at] as f64 / self.capacities[at];
            self.extend(peak.max(level), forgone + most - tasks.held(task, host));
            self.hosts.pop();
            self.loads[at] -= cost;
        }
    }
}
