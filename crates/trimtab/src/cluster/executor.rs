//! Turns the coordinator's commands into orders for the nodes' agents.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use trimtab_plan::scheduler::{Reading, Seat};
use trimtab_plan::{AttemptId, JobId, NodeId};

use super::bridge::{Member, environment};
use super::head::Head;
use super::wire::{Order, Packet, Peer};
use crate::attempt::{Assignment, MapOutput};
use crate::compute::Call;
use crate::executor::launch::generation;
use crate::executor::{End, Executor, Notice, Notify, Settings};
use crate::job::BuiltJob;

pub(crate) struct RayExecutor {
    head: Arc<Head>,
    notify: Notify,
    /// The names of further variables that workers get.
    variables: Vec<String>,
    agents: BTreeMap<NodeId, Agent>,
    unsent: BTreeMap<Peer, Vec<Order>>,
    /// Where each attempt at a stage has its files.
    holders: HashMap<AttemptId, NodeId>,
}

/// What an agent was told last, and need not be told again.
struct Agent {
    peer: Peer,
    generation: Option<u64>,
    job: Option<JobId>,
    inputs: Vec<Arc<[MapOutput]>>,
}

impl RayExecutor {
    pub fn new(head: Arc<Head>, variables: Vec<String>, notify: Notify) -> RayExecutor {
        let (agents, unsent, holders) = Default::default();
        RayExecutor { head, notify, variables, agents, unsent, holders }
    }

    fn order(&mut self, node: NodeId, order: Order) {
        if let Some(agent) = self.agents.get(&node) {
            self.unsent.entry(agent.peer).or_default().push(order);
        }
    }

    /// Makes a node's agent answerable for an attempt, and returns it with its next orders.
    fn give(&mut self, node: NodeId, attempt: AttemptId) -> (&mut Agent, &mut Vec<Order>) {
        let agent = self.agents.get_mut(&node).expect("only a node that is there gets attempts");
        self.head.state().owed.insert(attempt, agent.peer);
        let (orders, now) = (self.unsent.entry(agent.peer).or_default(), generation());
        if agent.generation.replace(now) != Some(now) {
            orders.push(Order::Environment(environment(&self.variables)));
        }
        (agent, orders)
    }
}

impl Executor for RayExecutor {
    fn add_node(&mut self, node: NodeId, _: &str) {
        let Member { number, name, slots, cpus, .. } =
            self.head.state().arrivals.pop_front().expect("a node arrives before it joins");
        let (generation, job, inputs) = Default::default();
        self.agents.insert(node, Agent { peer: number, generation, job, inputs });
        self.order(node, Order::Join { node, name, slots, share: slots as f64 / cpus as f64 });
    }

    fn start(&mut self, seat: Seat, job: &Arc<BuiltJob>, mut work: Assignment, _: Settings) {
        self.holders.insert(work.attempt, seat.node);
        let (agent, orders) = self.give(seat.node, work.attempt);
        if agent.job.replace(work.task.job) != Some(work.task.job) {
            orders.push(Order::Job(job.spec.clone().into()));
        }
        // Once for each node, or what we send would grow as maps times reducers.
        let inputs = std::mem::take(&mut work.map_outputs);
        if !inputs.iter().map(Arc::as_ptr).eq(agent.inputs.iter().map(Arc::as_ptr)) {
            orders.push(Order::Inputs(inputs.clone()));
            agent.inputs = inputs;
        }
        orders.push(Order::Start(seat, work.into()));
    }

    fn call(&mut self, seat: Seat, attempt: AttemptId, call: Call) {
        self.give(seat.node, attempt).1.push(Order::Call(seat, attempt, call));
    }

    fn flush(&mut self) {
        while let Some((peer, orders)) = self.unsent.pop_first() {
            self.head.exchange.send(peer, &Packet::Orders(orders));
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
