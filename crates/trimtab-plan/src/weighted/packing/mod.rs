//! Chooses each mapper's host.
//!
//! A *level* is a weight per slot; it gives each host a limit. The steps are:
//!
//! 1. Start at the lowest conceivable level, and put tasks on their holders while they fit. Raise
//!    the level until the room that is left would hold the other tasks, and place those remotely.
//! 2. Lower the heaviest host, by bisecting on the level.
//! 3. Within the level reached, bring remote tasks home.
//! 4. If there are few tasks, search all placements for a better one.
//!
//! Steps 1 to 3 make room through [`chains`] of moves. With equal sizes and weights these are the
//! augmenting paths of a maximum flow. The general problem is NP-hard, so the effort is bounded.

mod chains;
mod exact;
mod state;

use super::lightest::{Candidate, Lightest};
use super::stage::NOWHERE;
use super::tasks::{Tasks, largest_first};
use chains::Chains;
use state::State;

/// A level within this fraction of a lower bound is not worth lowering.
const TOLERANCE: f64 = 0.001;

/// Gives a host to each task that has none.
pub(super) fn complete(tasks: &Tasks, capacities: &[f64], hosts: &mut [u32]) {
    let unplaced = (0..hosts.len() as u32).filter(|&task| hosts[task as usize] == NOWHERE);
    let order = largest_first(&tasks.sizes, unplaced);
    if order.is_empty() {
        return;
    }
    let mut pinned = vec![0; capacities.len()];
    if order.len() < tasks.len() {
        for (&host, task) in hosts.iter().zip(0..).filter(|&(&host, _)| host != NOWHERE) {
            pinned[host as usize] += tasks.cost(task, host);
        }
    }
    let reordered = (order.len() < tasks.len() || !order.is_sorted()).then(|| tasks.select(&order));
    let packed = pack(reordered.as_ref().unwrap_or(tasks), capacities, pinned);
    for (task, host) in order.into_iter().zip(packed) {
        hosts[task as usize] = host;
    }
}

/// The tasks come largest first. `pinned` is the load that each host has without them.
fn pack(tasks: &Tasks, capacities: &[f64], pinned: Vec<u64>) -> Vec<u32> {
    let mut state = State::new(tasks, capacities, pinned.clone());
    let (floor, pressures) = survey(&mut state);
    let mut packer =
        Packer { chains: Chains::new(capacities.len()), effort: effort(&state), state };
    let waiting = packer.place_on_holders(pressures);
    let (estimate, mut away) = packer.raise_level(floor, waiting);
    packer.place_remotely(&away);
    for round in 0..3 {
        let has_moved = packer.lower_level(floor, estimate);
        if round > 0 && !has_moved {
            break;
        }
        if has_moved || tasks.has_partial_holders() {
            away = (0..tasks.len() as u32).filter(|&task| packer.state.gain(task) > 0).collect();
        }
        // Only a task that gets lighter by going home leaves room to lower the level again.
        if !packer.bring_home(&mut away) || tasks.local_weight == tasks.remote_weight {
            break;
        }
    }
    exact::improve(packer.state, pinned, floor)
}

/// How many tasks one step may look at while it searches for chains. The more tasks a host has, the
/// less any one of them matters, and the closer the first placement is.
fn effort(state: &State) -> i64 {
    let (tasks, hosts) = (state.tasks.len() as f64, state.capacities.len() as f64);
    (1e5 * hosts * hosts / tasks).min(500.0 * tasks).max(20_000.0) as i64
}

/// Sets the limits to a level that no placement can beat, and returns it. Also returns the load that
/// each host would have if every task were shared evenly among its holders.
fn survey(state: &mut State) -> (f64, Vec<f32>) {
    let tasks = state.tasks;
    let mut pressures: Vec<f32> = state.loads.iter().map(|&load| load as f32).collect();
    let mut total: u64 = state.loads.iter().sum();
    let mut dearest = 0;
    for task in 0..tasks.len() as u32 {
        let holders = tasks.holders(task);
        let weight = if holders.is_empty() { tasks.remote_weight } else { tasks.local_weight };
        let cost = tasks.size(task) * weight;
        total += cost;
        dearest = dearest.max(cost);
        let share = cost as i64 as f32 / holders.len() as f32;
        holders.iter().for_each(|&host| pressures[host as usize] += share);
    }
    let widest = state.capacities.iter().copied().fold(0.0, f64::max);
    let even = total as f64 / state.capacities.iter().sum::<f64>();
    let mut floor = even.max(dearest as f64 / widest).max(state.peak());
    state.set_level(floor);
    while state.limits.iter().sum::<u64>() < total {
        floor = state.next_level();
        state.set_level(floor);
    }
    (floor, pressures)
}

struct Packer<'a> {
    state: State<'a>,
    chains: Chains,
    effort: i64,
}

impl Packer<'_> {
    /// Puts each task on the holder with room that is least in demand, counting the tasks still to
    /// come. Returns those that fit on none.
    fn place_on_holders(&mut self, mut pressures: Vec<f32>) -> Vec<u32> {
        let State { tasks, capacities, loads, limits, hosts, .. } = &mut self.state;
        let scales: Vec<f32> = capacities.iter().map(|&capacity| 1.0 / capacity as f32).collect();
        let mut waiting = Vec::new();
        for task in 0..tasks.len() as u32 {
            let holders = tasks.holders(task);
            let cost = tasks.size(task) * tasks.local_weight;
            let whole = cost as i64 as f32;
            let share = whole / holders.len() as f32;
            // The bits of a pressure above a host's number.
            let mut best = u64::MAX;
            for (rank, &host) in holders.iter().enumerate() {
                let at = host as usize;
                pressures[at] -= share;
                let pressure = ((pressures[at] + whole) * scales[at]).abs();
                let mut key = u64::from(pressure.to_bits()) << 32 | u64::from(host);
                if tasks.has_partial_holders() {
                    key |= u64::from(tasks.held_by_rank(task, rank) < tasks.held_by_rank(task, 0))
                        << 63;
                }
                best = best.min(key | u64::from(loads[at] + cost > limits[at]).wrapping_neg());
            }
            if best == u64::MAX {
                waiting.push(task);
            } else {
                let host = best as u32;
                hosts[task as usize] = host;
                loads[host as usize] += cost;
                pressures[host as usize] += whole;
            }
        }
        waiting
    }

    /// Places waiting tasks locally at ever higher levels, until the rest would fit remotely if they
    /// could be divided at will. Returns that level and the rest.
    fn raise_level(&mut self, mut level: f64, mut waiting: Vec<u32>) -> (f64, Vec<u32>) {
        let (tasks, capacities) = (self.state.tasks, self.state.capacities);
        let capacity: f64 = capacities.iter().sum();
        let saving = tasks.remote_weight as f64 / tasks.local_weight as f64 - 1.0;
        let mut effort = self.effort;
        loop {
            self.chains.begin(effort / 2);
            let mut is_wanted = vec![false; capacities.len()];
            let mut size = 0;
            waiting.retain(|&task| {
                let is_waiting = !self.chains.place(&mut self.state, task);
                if is_waiting {
                    size += tasks.size(task);
                    tasks.holders(task).iter().for_each(|&host| is_wanted[host as usize] = true);
                }
                is_waiting
            });
            effort = effort / 2 + self.chains.effort_left();
            // A step of Newton's method: room on a holder also saves the price of being remote.
            let needed = self.state.loads.iter().sum::<u64>() + size * tasks.remote_weight;
            let wanted: f64 = capacities.iter().zip(is_wanted).filter(|x| x.1).map(|x| x.0).sum();
            let step = (needed as f64 - level * capacity) / (capacity + saving * wanted);
            if step <= level * TOLERANCE / 4.0 {
                return (level, waiting);
            }
            // Until some limit rises, nothing can change.
            level = (level + step).max(self.state.next_level());
            self.state.set_level(level);
        }
    }

    fn place_remotely(&mut self, waiting: &[u32]) {
        let state = &mut self.state;
        let mut lightest = Lightest::new((0..state.loads.len()).map(|host| Candidate {
            host: host as u32,
            load: state.loads[host] as f64,
            capacity: state.capacities[host],
            weight: state.tasks.remote_weight as f64,
        }));
        for &task in waiting {
            lightest.place(state.tasks.size(task) as f64, |host| {
                state.assign(task, host);
                Some(state.loads[host as usize] as f64)
            });
        }
    }

    /// Bisects between `floor` and the heaviest host, starting at `guess`. Says whether it gained.
    fn lower_level(&mut self, mut floor: f64, mut guess: f64) -> bool {
        let start = self.state.peak();
        let mut peak = start;
        let mut effort = self.effort;
        while peak > floor * (1.0 + TOLERANCE) {
            if !(floor..peak * (1.0 - TOLERANCE)).contains(&guess) {
                guess = floor.midpoint(peak);
            }
            self.state.set_level(guess);
            self.chains.begin(effort / 3);
            self.state.start_journal();
            let fits = self.fit_limits();
            self.state.end_journal(fits);
            if fits {
                peak = self.state.peak();
            } else {
                floor = self.state.next_level();
            }
            effort += self.chains.effort_left() - effort / 3;
            guess = f64::NAN;
        }
        peak < start
    }

    /// Tries to bring every host within its limit.
    fn fit_limits(&mut self) -> bool {
        let Packer { state, chains, .. } = self;
        let mut heavy: Vec<u32> =
            (0..state.loads.len() as u32).filter(|&host| state.excess(host) > 0).collect();
        heavy.sort_by_key(|&host| -state.excess(host));
        heavy.into_iter().all(|host| {
            while state.excess(host) > 0 && chains.relieve(state, host) {}
            state.excess(host) <= 0
        })
    }

    /// Moves tasks to their best holders, where the heaviest host allows it. Says whether any moved.
    fn bring_home(&mut self, away: &mut Vec<u32>) -> bool {
        let Packer { state, chains, .. } = self;
        let tasks = state.tasks;
        state.set_level(state.peak());
        // Among equal tasks, sending one away to bring another home gains nothing.
        let may_trade = tasks.sizes.first() != tasks.sizes.last() || tasks.has_partial_holders();
        let mut has_moved = false;
        let mut effort = self.effort;
        for is_trading in [false, true, false] {
            if is_trading && !may_trade {
                continue;
            }
            chains.begin(effort / 2);
            away.retain(|&task| {
                has_moved |= chains.bring_home(state, task, is_trading);
                state.gain(task) > 0
            });
            effort = effort / 2 + chains.effort_left();
            if chains.effort_left() == 0 || !has_moved && (is_trading || !may_trade) {
                break;
            }
        }
        has_moved
    }
}
