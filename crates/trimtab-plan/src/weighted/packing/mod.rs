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
mod survey;

use std::cmp::Reverse;

use super::lightest::{Candidate, Lightest};
use super::stage::NOWHERE;
use super::tasks::{Tasks, largest_first};
use chains::Chains;
use state::State;
use survey::Survey;

/// A level within this fraction of a lower bound is not worth lowering.
const TOLERANCE: f64 = 0.001;

/// How often one try at a level may overload a host, in the hope of relieving it afterwards.
const MAX_FORCED: usize = 32;

/// From this many tasks per host on, single tasks hardly matter. They are sorted only roughly, and
/// searches that could gain less than the tolerance are left out.
const CROWD: usize = 200;

/// Gives a host to each task that has none.
pub(super) fn complete(tasks: &Tasks, capacities: &[f64], hosts: &mut Vec<u32>) {
    let mut pinned = vec![0; capacities.len()];
    let count = hosts.iter().filter(|&&host| host == NOWHERE).count();
    if count == 0 {
        return;
    } else if count < tasks.len() {
        for (&host, task) in hosts.iter().zip(0..).filter(|&(&host, _)| host != NOWHERE) {
            pinned[host as usize] += tasks.cost(task, host);
        }
    } else if tasks.are_largest_first() {
        *hosts = pack(State::new(tasks, capacities, pinned, std::mem::take(hosts)));
        return;
    }
    let unplaced = (0..hosts.len() as u32).filter(|&task| hosts[task as usize] == NOWHERE);
    let order = if count >= CROWD * capacities.len() {
        roughly_largest_first(&tasks.sizes, unplaced)
    } else {
        largest_first(&tasks.sizes, unplaced)
    };
    let packed = pack(State::new(&tasks.select(&order), capacities, pinned, vec![NOWHERE; count]));
    for (task, host) in order.into_iter().zip(packed) {
        hosts[task as usize] = host;
    }
}

/// A counting sort by descending size, where sizes within a factor of two count as equal.
fn roughly_largest_first(sizes: &[u32], tasks: impl Iterator<Item = u32> + Clone) -> Vec<u32> {
    let class = |task: u32| sizes[task as usize].leading_zeros() as usize;
    let mut next = [0; 33];
    tasks.clone().for_each(|task| next[class(task)] += 1);
    let mut total = 0;
    for next in &mut next {
        total += std::mem::replace(next, total);
    }
    let mut order = vec![0; total];
    for task in tasks {
        order[next[class(task)]] = task;
        next[class(task)] += 1;
    }
    order
}

/// The tasks come largest first, and none has a host yet.
fn pack(mut state: State) -> Vec<u32> {
    let (tasks, pinned) = (state.tasks, state.loads.clone());
    let survey = Survey::new(&mut state);
    let floor = survey.floor;
    let mut packer = Packer {
        chains: Chains::new(pinned.len()),
        effort: effort(&state),
        is_crowded: tasks.len() >= CROWD * pinned.len(),
        state,
    };
    let waiting = survey.place_on_holders(&mut packer.state);
    let (estimate, mut away) = packer.raise_level(&survey, waiting);
    packer.place_remotely(&away);
    let is_close = packer.is_crowded && packer.state.peak() <= estimate * (1.0 + 3.0 * TOLERANCE);
    let rounds = if is_close && !tasks.has_partial_holders() { 0 } else { 3 };
    for round in 0..rounds {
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
    (1e5 * hosts * hosts / tasks).min(500.0 * tasks).clamp(2e4, 8e6) as i64
}

struct Packer<'a> {
    state: State<'a>,
    chains: Chains,
    effort: i64,
    is_crowded: bool,
}

impl Packer<'_> {
    /// Places waiting tasks locally at ever higher levels, until the rest would fit remotely if they
    /// could be divided at will. Returns that level and the rest.
    fn raise_level(&mut self, survey: &Survey, mut waiting: Vec<u32>) -> (f64, Vec<u32>) {
        let Packer { state, chains, .. } = self;
        let (tasks, capacities) = (state.tasks, state.capacities);
        let capacity: f64 = capacities.iter().sum();
        let saving = tasks.remote_weight as f64 / tasks.local_weight as f64 - 1.0;
        let mut level = survey.floor;
        // A crowd is searched only for a real gain, and then one search may have to see all of it.
        let mut effort = self.effort.max((100 * tasks.len() as i64).min(8_000_000));
        let mut has_risen = false;
        loop {
            if has_risen {
                waiting.retain(|&task| !state.place_on_roomiest_holder(task));
            }
            let size = |waiting: &[u32]| waiting.iter().map(|&task| tasks.size(task)).sum::<u64>();
            // Chains between holders end where a holder has room.
            let holders = (0..capacities.len() as u32).filter(|&host| survey.is_holder(host));
            let room = -holders.map(|host| state.excess(host) as f64).sum::<f64>();
            let trifle = if self.is_crowded { level * capacity * TOLERANCE } else { 0.0 };
            if survey.has_choices
                && room > trifle
                && (size(&waiting) * tasks.local_weight) as f64 > trifle
            {
                chains.begin(effort / 2);
                waiting.retain(|&task| !chains.place(state, task));
                effort = effort / 2 + chains.effort_left();
            }
            // A step of Newton's method: room on a holder also saves the price of being remote.
            let needed = state.loads.iter().sum::<u64>() + size(&waiting) * tasks.remote_weight;
            let shortfall = needed as f64 - level * capacity;
            let negligible = level * TOLERANCE / 4.0;
            if shortfall <= negligible * capacity {
                return (level, waiting);
            }
            let mut is_wanted = vec![false; capacities.len()];
            for &host in waiting.iter().flat_map(|&task| tasks.holders(task)) {
                is_wanted[host as usize] = true;
            }
            let wanted: f64 = capacities.iter().zip(is_wanted).filter(|x| x.1).map(|x| x.0).sum();
            let step = shortfall / (capacity + saving * wanted);
            // Until some limit rises, nothing can change.
            level = (level + step.max(negligible)).max(state.next_level());
            state.set_level(level);
            has_risen = true;
        }
    }

    /// Gives each task to the host that is lightest with it.
    fn place_remotely(&mut self, mut waiting: &[u32]) {
        let state = &mut self.state;
        let tasks = state.tasks;
        if self.is_crowded {
            // Most tasks need no heap: they fill one host after another, up to the limits. The last
            // ones, which are the smallest, even out what is left.
            let mut bulk = &waiting[..waiting.len().saturating_sub(8 * state.loads.len())];
            let size: u64 = bulk.iter().map(|&task| tasks.size(task)).sum();
            let hosts = 0..state.loads.len() as u32;
            let room = -hosts.clone().map(|host| state.excess(host) as f64).sum::<f64>();
            let part = ((size * tasks.remote_weight) as f64 / room).min(1.0);
            for host in hosts {
                let mut quota = (-state.excess(host) as f64 * part) as u64 / tasks.remote_weight;
                while let Some((&task, rest)) = bulk.split_first()
                    && let Some(left) = quota.checked_sub(tasks.size(task))
                {
                    state.assign(task, host);
                    (quota, bulk, waiting) = (left, rest, &waiting[1..]);
                }
            }
        }
        let mut lightest = Lightest::new((0..state.loads.len()).map(|host| Candidate {
            host: host as u32,
            load: state.loads[host] as f64,
            capacity: state.capacities[host],
            weight: tasks.remote_weight as f64,
        }));
        for &task in waiting {
            lightest.place(tasks.size(task) as f64, |host| {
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
                floor = self.state.next_level().max(guess);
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
        heavy.sort_by_key(|&host| state.excess(host));
        let mut forced = 0;
        while let Some(&host) = heavy.last() {
            if state.excess(host) <= 0 {
                heavy.pop();
            } else if !chains.relieve(state, host) {
                // A chain passes on one task at each host, and a large task may displace several.
                let may_force = forced < MAX_FORCED && chains.effort_left() > 0;
                let Some((task, to)) = may_force.then(|| displacement(state, host)).flatten()
                else {
                    return false;
                };
                state.assign(task, to);
                heavy.push(to);
                forced += 1;
            }
        }
        true
    }

    /// Moves tasks to their best holders, where the heaviest host allows it. Says whether any moved.
    fn bring_home(&mut self, away: &mut Vec<u32>) -> bool {
        let Packer { state, chains, .. } = self;
        let tasks = state.tasks;
        state.set_level(state.peak());
        // Among equal tasks, sending one away to bring another home gains nothing.
        let may_trade =
            tasks.sizes.windows(2).any(|pair| pair[0] != pair[1]) || tasks.has_partial_holders();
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

/// One of the host's dearest tasks, and another host that could take it by shedding smaller ones.
fn displacement(state: &State, host: u32) -> Option<(u32, u32)> {
    let tasks = state.tasks;
    let mut dearest = state.members(host).to_vec();
    dearest.sort_by_key(|&task| Reverse(tasks.cost(task, host)));
    dearest.into_iter().take(2).find_map(|task| {
        let need = |to: u32| state.excess(to) + tasks.cost(task, to) as i64;
        let could_take = |&to: &u32| {
            let smaller =
                state.members(to).iter().filter(|&&other| tasks.size(other) < tasks.size(task));
            smaller.map(|&other| tasks.cost(other, to) as i64).sum::<i64>() >= need(to)
        };
        let mut others: Vec<u32> = (0..state.loads.len() as u32).filter(|&to| to != host).collect();
        others.sort_by_cached_key(|&to| (!tasks.is_local(task, to), need(to)));
        Some((task, others.into_iter().take(8).find(could_take)?))
    })
}
