//! Turns the coordinator's commands into orders for the nodes' agents.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use trimtab_plan::scheduler::{Reading, Seat};
use trimtab_plan::{AttemptId, NodeId};

use super::bridge::Member;
use super::head::Head;
use super::wire::{Common, CommonId, Order, Packet, Peer};
use crate::attempt::{Assignment, MapOutput};
use crate::compute::Call;
use crate::executor::launch::generation;
use crate::executor::{End, Executor, Notice, Notify, Settings};
use crate::job::BuiltJob;

pub(crate) struct RayExecutor {
    head: Arc<Head>,
    notify: Notify,
    agents: BTreeMap<NodeId, Agent>,
    unsent: BTreeMap<Peer, Vec<Order>>,
    /// Where each attempt at a stage has its files.
    holders: HashMap<AttemptId, NodeId>,
    /// Whether the engine still has each thing that agents keep. Its address is its id, which the
    /// weak reference in here keeps from being used again.
    kept: HashMap<CommonId, Box<dyn Fn() -> bool + Send>>,
}

/// What an agent has been told, and need not be told again.
struct Agent {
    peer: Peer,
    generation: Option<u64>,
    keeps: HashSet<CommonId>,
}

impl RayExecutor {
    pub fn new(head: Arc<Head>, notify: Notify) -> RayExecutor {
        let (agents, unsent, holders, kept) = Default::default();
        RayExecutor { head, notify, agents, unsent, holders, kept }
    }

    /// Has `node` keep something, and with it all others that lack it. They get one packet, or what
    /// we send would grow as maps times nodes.
    fn share<T: ?Sized + Send + Sync + 'static>(
        &mut self,
        node: NodeId,
        thing: &Arc<T>,
        common: impl FnOnce() -> Common,
    ) -> CommonId {
        let (id, weak) = (Arc::as_ptr(thing).addr(), Arc::downgrade(thing));
        if !self.agents[&node].keeps.contains(&id) {
            self.kept.insert(id, Box::new(move || weak.strong_count() > 0));
            self.order_now(|agent| agent.keeps.insert(id), Order::Keep(id, common()));
        }
        id
    }

    /// Ahead of the unsent orders.
    fn order_now(&mut self, mut is_meant: impl FnMut(&mut Agent) -> bool, order: Order) {
        let meant = self.agents.values_mut().filter_map(|one| is_meant(one).then_some(one.peer));
        self.head.exchange.send_to_each(&Vec::from_iter(meant), &Packet::Orders(vec![order]));
    }

    fn order(&mut self, node: NodeId, order: Order) {
        if let Some(agent) = self.agents.get(&node) {
            self.unsent.entry(agent.peer).or_default().push(order);
        }
    }

    /// Makes a node's agent answerable for an attempt, which `order` starts.
    fn give(&mut self, node: NodeId, attempt: AttemptId, order: Order) {
        let agent = self.agents.get_mut(&node).expect("only a node that is there gets attempts");
        self.head.state().owed.insert(attempt, agent.peer);
        let (orders, now) = (self.unsent.entry(agent.peer).or_default(), generation());
        if agent.generation.replace(now) != Some(now) {
            orders.push(Order::Environment(self.head.environment()));
        }
        orders.push(order);
    }
}

impl Executor for RayExecutor {
    fn add_node(&mut self, node: NodeId, _: &str) {
        let Member { number, name, slots, cpus, .. } =
            self.head.state().arrivals.pop_front().expect("a node arrives before it joins");
        let (generation, keeps) = Default::default();
        self.agents.insert(node, Agent { peer: number, generation, keeps });
        self.order(node, Order::Join { node, name, slots, share: slots as f64 / cpus as f64 });
    }

    fn start(&mut self, seat: Seat, job: &Arc<BuiltJob>, mut work: Assignment, _: Settings) {
        self.holders.insert(work.attempt, seat.node);
        let job = self.share(seat.node, job, || Common::Job(job.spec.clone().into()));
        let share =
            |side: Arc<[MapOutput]>| self.share(seat.node, &side, || Common::Outputs(side.clone()));
        let inputs = work.map_outputs.drain(..).map(share).collect();
        self.give(seat.node, work.attempt, Order::Start { seat, job, inputs, work: work.into() });
    }

    fn call(&mut self, seat: Seat, attempt: AttemptId, call: Call) {
        self.give(seat.node, attempt, Order::Call(seat, attempt, call));
    }

    fn flush(&mut self) {
        while let Some((peer, orders)) = self.unsent.pop_first() {
            self.head.exchange.send(peer, &Packet::Orders(orders));
        }
        for (id, _) in Vec::from_iter(self.kept.extract_if(|_, is_in_use| !is_in_use())) {
            self.order_now(|agent| agent.keeps.remove(&id), Order::Forget(id));
        }
    }

    fn tick(&mut self) -> Vec<(AttemptId, Reading)> {
        let mut state = self.head.state();
        let mut readings = std::mem::take(&mut state.readings);
        readings.retain(|(attempt, _)| state.owed.contains_key(attempt));
        readings
    }

    fn cut(&mut self, seat: Seat, attempt: AttemptId, pieces: u32) {
        self.order(seat.node, Order::Cut(seat, attempt, pieces));
    }

    fn recall(&mut self, seat: Seat) {
        self.order(seat.node, Order::Recall(seat));
    }

    fn cancel(&mut self, seat: Seat, attempt: AttemptId) {
        self.order(seat.node, Order::Cancel(seat, attempt));
    }

    fn discard(&mut self, attempt: AttemptId) {
        if let Some(node) = self.holders.remove(&attempt) {
            self.order(node, Order::Discard(attempt));
        }
    }

    fn remove_node(&mut self, node: NodeId) {
        let Some(Agent { peer, .. }) = self.agents.remove(&node) else { return };
        self.holders.retain(|_, holder| *holder != node);
        for (attempt, _) in self.head.state().owed.extract_if(|_, debtor| *debtor == peer) {
            (self.notify)(Notice::Ended(attempt, End::Returned));
        }
    }
}

impl Drop for RayExecutor {
    fn drop(&mut self) {
        self.head.close();
    }
}
