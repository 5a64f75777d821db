//! A placement under construction.

use std::hint::select_unpredictable;

use crate::weighted::stage::NOWHERE;
use crate::weighted::tasks::Tasks;

/// More than all tasks together can weigh.
const MAX_LOAD: f64 = (1u64 << 53) as f64;

pub(super) struct State<'a> {
    pub tasks: &'a Tasks,
    pub capacities: &'a [f64],
    /// Each task's host.
    pub hosts: Vec<u32>,
    pub loads: Vec<u64>,
    /// The load that each host may have at the present level.
    pub limits: Vec<u64>,
    /// Every load is a multiple of this, and so limits are rounded down to one.
    grain: u64,
    /// Each host's tasks. Empty until the first search needs it.
    members: Vec<Vec<u32>>,
    /// Where each task is among its host's members.
    positions: Vec<u32>,
    /// Moved tasks and their earlier hosts, while moves may have to be undone.
    journal: Option<Vec<(u32, u32)>>,
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

impl<'a> State<'a> {
    pub fn new(
        tasks: &'a Tasks,
        capacities: &'a [f64],
        loads: Vec<u64>,
        hosts: Vec<u32>,
    ) -> State<'a> {
        let mut size = 0;
        for equal in tasks.sizes.chunk_by(PartialEq::eq) {
            size = common_divisor(size, equal[0].into());
            if size == 1 {
                break;
            }
        }
        let grain = size * common_divisor(tasks.local_weight, tasks.remote_weight);
        State {
            tasks,
            capacities,
            hosts,
            limits: vec![0; loads.len()],
            grain: loads.iter().copied().fold(grain, common_divisor),
            loads,
            members: Vec::new(),
            positions: Vec::new(),
            journal: None,
        }
    }

    /// The level of the heaviest host.
    pub fn peak(&self) -> f64 {
        let levels = self.loads.iter().zip(self.capacities);
        levels.map(|(&load, capacity)| load as f64 / capacity).fold(0.0, f64::max)
    }

    pub fn set_level(&mut self, level: f64) {
        for (limit, capacity) in self.limits.iter_mut().zip(self.capacities) {
            // A load divided by a capacity and multiplied again must not come out lower.
            let load = (level * capacity * (1.0 + 4.0 * f64::EPSILON)).min(MAX_LOAD) as u64;
            *limit = load - load % self.grain;
        }
    }

    /// The lowest level at which some limit is higher than now.
    pub fn next_level(&self) -> f64 {
        let limits = self.limits.iter().zip(self.capacities);
        let levels = limits.map(|(limit, capacity)| (limit + self.grain) as f64 / capacity);
        levels.fold(f64::INFINITY, f64::min)
    }

    /// How far the host is over its limit; negative if it has room.
    #[inline]
    pub fn excess(&self, host: u32) -> i64 {
        self.loads[host as usize] as i64 - self.limits[host as usize] as i64
    }

    /// How much more of the task would be local on its best holder.
    #[inline]
    pub fn gain(&self, task: u32) -> u64 {
        if self.tasks.holders(task).is_empty() {
            return 0;
        }
        self.tasks.held_by_rank(task, 0) - self.tasks.held(task, self.hosts[task as usize])
    }

    /// Moves the task from wherever it is. Either end may be [`NOWHERE`].
    #[inline]
    pub fn assign(&mut self, task: u32, to: u32) {
        let from = std::mem::replace(&mut self.hosts[task as usize], to);
        if let Some(journal) = &mut self.journal {
            journal.push((task, from));
        }
        if from != NOWHERE {
            self.loads[from as usize] -= self.tasks.cost(task, from);
            if let Some(members) = self.members.get_mut(from as usize) {
                let position = self.positions[task as usize];
                members.swap_remove(position as usize);
                if let Some(&moved) = members.get(position as usize) {
                    self.positions[moved as usize] = position;
                }
            }
        }
        if to != NOWHERE {
            self.loads[to as usize] += self.tasks.cost(task, to);
            self.enrol(task, to);
        }
    }

    /// Says whether the waiting task fits there.
    #[inline]
    pub fn place_on_roomiest_holder(&mut self, task: u32) -> bool {
        let cost = (self.tasks.size(task) * self.tasks.local_weight) as i64;
        let rooms = self.tasks.holders(task).iter().map(|&host| (-self.excess(host), host));
        let roomiest = rooms.fold((0, NOWHERE), |a, b| select_unpredictable(b.0 > a.0, b, a));
        let fits = roomiest.0 >= cost;
        if fits {
            self.assign(task, roomiest.1);
        }
        fits
    }

    #[inline]
    fn enrol(&mut self, task: u32, host: u32) {
        if let Some(members) = self.members.get_mut(host as usize) {
            self.positions[task as usize] = members.len() as u32;
            members.push(task);
        }
    }

    /// Call before [`State::members`].
    pub fn index_members(&mut self) {
        if self.members.is_empty() {
            let expected = self.tasks.len() / self.loads.len() * 9 / 8;
            self.members.resize_with(self.loads.len(), || Vec::with_capacity(expected));
            self.positions = vec![0; self.tasks.len()];
            for task in 0..self.tasks.len() as u32 {
                self.enrol(task, self.hosts[task as usize]);
            }
        }
    }

    pub fn members(&self, host: u32) -> &[u32] {
        &self.members[host as usize]
    }

    pub fn start_journal(&mut self) {
        self.journal = Some(Vec::new());
    }

    pub fn end_journal(&mut self, keeps_moves: bool) {
        let journal = self.journal.take().filter(|_| !keeps_moves);
        for (task, host) in journal.into_iter().flatten().rev() {
            self.assign(task, host);
        }
    }
}
