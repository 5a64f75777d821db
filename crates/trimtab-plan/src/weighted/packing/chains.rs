//! Makes room on a host through a chain of moves.
//!
//! ```text
//!   task ──▶ A (full) ── passes one on ──▶ B (full) ── passes one on ──▶ C (has room)
//! ```
//!
//! A host's *need* is the load that it must pass on to stay within its limit. The search always
//! continues from the least need, so the spare room along a chain adds up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::state::State;
use crate::weighted::stage::NOWHERE;

/// A chain that was found cheaply costs no effort, so any number of easy repairs get made.
const FREE_EFFORT: i64 = 128;
/// How many of a host's tasks are offered in exchange for a lighter one.
const SWAPS_TRIED: usize = 6;

/// With fewer tasks than this on a host, a fresh search is as cheap as following the last one.
const WORTH_FOLLOWING: usize = 64;

/// How a chain arrives at a host.
#[derive(Clone, Copy, Default)]
struct Link {
    /// The task that arrives, from `from`.
    task: u32,
    from: u32,
    need: i64,
    /// How much locality the rest of the chain may give up.
    allowance: u64,
    /// What the chain's first move takes off the host that is being relieved.
    relief: u64,
}

#[derive(Clone, Copy, Default)]
struct Visit {
    /// The search to which `link` belongs.
    search: u32,
    link: Link,
    is_settled: bool,
    /// Since the last [`Chains::begin`], a search gave up here with about this need.
    hopeless_from: i64,
    /// Where the last look at its tasks stopped. Those before were of no use then.
    cursor: usize,
    /// Where the last chain through it went next.
    next: Option<u32>,
}

/// The working memory of searches.
pub(super) struct Chains {
    visits: Vec<Visit>,
    queue: BinaryHeap<Reverse<(i64, u32, u32)>>,
    settled: Vec<u32>,
    search: u32,
    /// Queued hosts so far: equal needs are served in order of arrival.
    arrivals: u32,
    effort: i64,
    /// The host that is being relieved, where a chain may end with a lighter task than it took.
    source: u32,
    /// The size of the smallest task that this search has offered to all hosts.
    smallest_offered: u64,
    /// Whether this search only follows the ways of earlier chains.
    is_following: bool,
}

/// The last host of a chain, and how the chain arrives there.
type End = (u32, Link);

impl Chains {
    pub fn new(hosts: usize) -> Chains {
        Chains {
            visits: vec![Visit::default(); hosts],
            queue: BinaryHeap::new(),
            settled: Vec::new(),
            search: 0,
            arrivals: 0,
            effort: 0,
            source: NOWHERE,
            smallest_offered: 0,
            is_following: false,
        }
    }

    /// Forgets past failures, and lets the next searches look at so many tasks in all.
    pub fn begin(&mut self, effort: i64) {
        self.effort = effort;
        self.visits.iter_mut().for_each(|visit| visit.hopeless_from = i64::MAX);
    }

    pub fn effort_left(&self) -> i64 {
        self.effort.max(0)
    }

    /// Puts a waiting task on one of its holders, without making any other task less local.
    #[inline]
    pub fn place(&mut self, state: &mut State, task: u32) -> bool {
        self.bring_home(state, task, false)
    }

    /// Moves a task to a host that holds more of it. If `is_trading`, other tasks may lose locality,
    /// but less than it gains.
    #[inline]
    pub fn bring_home(&mut self, state: &mut State, task: u32, is_trading: bool) -> bool {
        let tasks = state.tasks;
        let origin = state.hosts[task as usize];
        let held = tasks.held(task, origin);
        let cost = (tasks.size(task) * tasks.local_weight) as i64;
        let better = tasks.holders(task).iter().enumerate().filter_map(|(rank, &host)| {
            let gain = tasks.held_by_rank(task, rank).saturating_sub(held);
            (gain > 0).then_some((host, gain))
        });
        let mut has_hope = false;
        for (host, _) in better.clone() {
            let need = state.excess(host) + cost;
            if need <= 0 {
                state.assign(task, host);
                return true;
            }
            has_hope |= self.effort > 0 && need < self.visits[host as usize].hopeless_from;
        }
        if !has_hope {
            return false;
        }
        state.assign(task, NOWHERE);
        // Where many tasks must go the same long way, only the first has to look for it.
        let is_home = [true, false].into_iter().any(|is_following| {
            self.start(NOWHERE);
            self.is_following = is_following;
            for (host, gain) in better.clone() {
                let allowance = if is_trading { gain - 1 } else { 0 };
                let need = state.excess(host) + cost;
                self.reach(host, Link { task, from: NOWHERE, need, allowance, relief: 0 });
            }
            self.run(state)
        });
        if !is_home {
            state.assign(task, origin);
            for &host in &self.settled {
                let visit = &mut self.visits[host as usize];
                visit.hopeless_from = visit.link.need - visit.link.need / 4;
            }
        }
        is_home
    }

    /// Lightens a host without taking any other over its limit; if possible, at no loss of locality.
    pub fn relieve(&mut self, state: &mut State, host: u32) -> bool {
        if self.effort <= 0 {
            return false;
        }
        state.index_members();
        let members = state.members(host);
        let mut swaps: Vec<i64> = (members.iter().step_by(members.len() / SWAPS_TRIED + 1))
            .map(|&task| state.tasks.cost(task, host) as i64)
            .collect();
        swaps.sort_unstable();
        swaps.dedup();
        let swaps = swaps.into_iter().map(|need| (need, u64::MAX));
        [(1, 0), (1, u64::MAX)].into_iter().chain(swaps).any(|(need, allowance)| {
            self.start(host);
            self.reach(host, Link { task: NOWHERE, from: NOWHERE, need, allowance, relief: 0 });
            self.run(state)
        })
    }

    fn start(&mut self, source: u32) {
        self.search += 1;
        self.arrivals = 0;
        self.queue.clear();
        self.settled.clear();
        self.source = source;
        self.smallest_offered = u64::MAX;
        self.is_following = false;
    }

    /// Notes a way to a host, and returns it if the chain can end there.
    #[inline]
    fn reach(&mut self, host: u32, link: Link) -> Option<End> {
        let visit = &mut self.visits[host as usize];
        let is_known = visit.search == self.search;
        if is_known && visit.is_settled {
            return None;
        }
        if link.need <= 0 {
            return Some((host, link));
        }
        if link.need < visit.hopeless_from && (!is_known || link.need < visit.link.need) {
            (visit.search, visit.link, visit.is_settled) = (self.search, link, false);
            self.arrivals += 1;
            self.queue.push(Reverse((link.need, self.arrivals, host)));
        }
        None
    }

    /// Searches from the hosts reached so far, and makes the moves of the first chain that ends.
    fn run(&mut self, state: &mut State) -> bool {
        state.index_members();
        let before = self.effort;
        while self.effort > 0
            && let Some(Reverse((_, _, host))) = self.queue.pop()
        {
            if std::mem::replace(&mut self.visits[host as usize].is_settled, true) {
                continue;
            }
            self.settled.push(host);
            if let Some((mut to, mut link)) = self.pass_on(state, host) {
                while link.task != NOWHERE {
                    state.assign(link.task, to);
                    let Some(earlier) = self.visits.get_mut(link.from as usize) else { break };
                    earlier.next =
                        Some(to).filter(|_| state.members(link.from).len() >= WORTH_FOLLOWING);
                    (to, link) = (link.from, earlier.link);
                }
                // Relief may come in steps as small as one likes, so it is never quite free.
                self.effort =
                    (self.effort + FREE_EFFORT).min(before - i64::from(self.source != NOWHERE));
                return true;
            }
        }
        false
    }

    /// Tries each task that would meet the host's need on that task's holders, and the smallest one
    /// that may become remote on all hosts.
    fn pass_on(&mut self, state: &State, host: u32) -> Option<End> {
        let (tasks, members) = (state.tasks, state.members(host));
        let Visit { link: arrival, cursor, next, .. } = self.visits[host as usize];
        if self.is_following && next.is_none() {
            return None;
        }
        let source = self.source;
        let onward = |task: u32, to: u32, cost: u64, cost_here: u64, loss: u64| {
            let relief = if host == source { cost_here } else { arrival.relief };
            let need = state.excess(to) + cost as i64;
            Link { task, from: host, need, allowance: arrival.allowance - loss, relief }
        };
        let returns = |to: u32, cost: u64| to == source && cost < arrival.relief;
        let mut smallest: Option<(u64, u64, u32)> = None;
        self.effort -= 1;
        for at in (cursor.min(members.len())..members.len()).chain(0..cursor.min(members.len())) {
            self.effort -= 1;
            let task = members[at];
            let (size, held) = (tasks.size(task), tasks.held(task, host));
            let cost_here = size * if held > 0 { tasks.local_weight } else { tasks.remote_weight };
            if (cost_here as i64) < arrival.need {
                continue;
            }
            for (rank, &to) in tasks.holders(task).iter().enumerate() {
                let loss = held.saturating_sub(tasks.held_by_rank(task, rank));
                if to != host
                    && loss <= arrival.allowance
                    && (!self.is_following || next == Some(to))
                {
                    let cost = size * tasks.local_weight;
                    let link = onward(task, to, cost, cost_here, loss);
                    let end =
                        if returns(to, cost) { Some((to, link)) } else { self.reach(to, link) };
                    if end.is_some() || self.is_following {
                        self.visits[host as usize].cursor = at;
                        return end;
                    }
                }
            }
            if held <= arrival.allowance && smallest.is_none_or(|best| (size, held, task) < best) {
                smallest = Some((size, held, task));
            }
        }
        if self.is_following {
            self.visits[host as usize].next = None;
            return None;
        }
        let (size, held, task) = smallest?;
        let (cost, cost_here) = (size * tasks.remote_weight, tasks.cost(task, host));
        let link_to = |to: u32| onward(task, to, cost, cost_here, held);
        if returns(source, cost) {
            return Some((source, link_to(source)));
        }
        if size >= self.smallest_offered {
            return None;
        }
        self.smallest_offered = size;
        let hosts = 0..state.loads.len() as u32;
        self.effort -= hosts.len() as i64 / 4;
        let roomiest = hosts.clone().min_by_key(|&to| state.excess(to))?;
        [roomiest].into_iter().chain(hosts).find_map(|to| self.reach(to, link_to(to)))
    }
}
