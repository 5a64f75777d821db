//! The first two passes over the tasks: what is asked of each host, and a first placement.

use super::state::State;

/// What is known before any task is placed.
pub(super) struct Survey {
    /// A level that no placement can beat.
    pub floor: f64,
    /// Whether any task has two holders.
    pub has_choices: bool,
    /// The load that each host would get if every task were shared evenly among its holders.
    demands: Vec<f64>,
}

/// What the first placement keeps of a host, in one piece for the sake of the cache.
#[derive(Clone, Copy)]
struct Holder {
    /// Its load, and its share of the tasks still to come.
    pressure: f64,
    per_slot: f64,
    room: i64,
}

impl Survey {
    /// Also sets the limits to the floor.
    pub fn new(state: &mut State) -> Survey {
        let tasks = state.tasks;
        let mut demands = vec![0.0; state.loads.len()];
        let mut total: u64 = state.loads.iter().sum();
        let (mut dearest, mut has_choices, mut all_sizes) = (0, false, 0);
        for (size, holders) in tasks.iter() {
            let weight = if holders.is_empty() { tasks.remote_weight } else { tasks.local_weight };
            let cost = u64::from(size) * weight;
            total += cost;
            all_sizes += u64::from(size);
            dearest = dearest.max(cost);
            has_choices |= holders.len() > 1;
            let share = cost as i64 as f64 / holders.len() as i64 as f64;
            holders.iter().for_each(|&host| demands[host as usize] += share);
        }
        let widest = state.capacities.iter().copied().fold(0.0, f64::max);
        let even = total as f64 / state.capacities.iter().sum::<f64>();
        // A host that holds nothing gets less done for the same weight.
        let (mut work, mut pace) = (all_sizes as f64, 0.0);
        for ((demand, capacity), &load) in demands.iter().zip(state.capacities).zip(&state.loads) {
            let weight =
                if *demand > 0.0 { tasks.local_weight } else { tasks.remote_weight } as f64;
            work += load as f64 / weight;
            pace += capacity / weight;
        }
        // Rounding errors must not lift it above a level that can be reached.
        let paced = work / pace * (1.0 - 1e-12);
        let mut floor = even.max(paced).max(dearest as f64 / widest).max(state.peak());
        state.set_level(floor);
        // Nor should it stay a hair below a level at which the limits rise.
        if paced > even && state.next_level() < paced * (1.0 + 1e-9) {
            floor = state.next_level();
            state.set_level(floor);
        }
        while state.limits.iter().map(|&limit| u128::from(limit)).sum::<u128>() < total.into() {
            floor = state.next_level();
            state.set_level(floor);
        }
        Survey { floor, has_choices, demands }
    }

    pub fn is_holder(&self, host: u32) -> bool {
        self.demands[host as usize] > 0.0
    }

    /// Puts each task on the holder with room that is under the least pressure. Counting the tasks
    /// still to come keeps a host free for those that have no other. Returns those that fit on none.
    pub fn place_on_holders(&self, state: &mut State) -> Vec<u32> {
        let tasks = state.tasks;
        let holder = |host: usize| Holder {
            pressure: state.loads[host] as f64 + self.demands[host],
            per_slot: 1.0 / state.capacities[host],
            room: -state.excess(host as u32),
        };
        let mut known: Vec<Holder> = (0..self.demands.len()).map(holder).collect();
        let mut waiting = Vec::new();
        let has_partial_holders = tasks.has_partial_holders();
        for (((size, mut holders), chosen), task) in tasks.iter().zip(&mut state.hosts).zip(0..) {
            let cost = i64::from(size) * tasks.local_weight as i64;
            let mut best = u64::MAX;
            if let &[only] = holders
                && !self.has_choices
            {
                best = u64::from(only) | u64::from(known[only as usize].room < cost).wrapping_neg();
                holders = &[];
            }
            let share = cost as f64 / holders.len() as i64 as f64;
            for (rank, &host) in holders.iter().enumerate() {
                let holder = &mut known[host as usize];
                holder.pressure -= share;
                // A positive number orders as its bits do, and the last ones can name the host.
                let pressure = (holder.pressure + cost as f64) * holder.per_slot;
                let mut key = pressure.to_bits() & !u64::from(u32::MAX) | u64::from(host);
                if has_partial_holders
                    && tasks.held_by_rank(task, rank) < tasks.held_by_rank(task, 0)
                {
                    key |= 1 << 63;
                }
                best = best.min(key | u64::from(holder.room < cost).wrapping_neg());
            }
            if best == u64::MAX {
                waiting.push(task);
            } else {
                *chosen = best as u32;
                let holder = &mut known[*chosen as usize];
                holder.room -= cost;
                holder.pressure += cost as f64;
            }
        }
        for ((load, limit), holder) in state.loads.iter_mut().zip(&state.limits).zip(known) {
            *load = (*limit as i64 - holder.room) as u64;
        }
        waiting
    }
}
