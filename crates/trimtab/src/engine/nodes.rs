//! The nodes among which an engine divides its slots.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, mpsc};

use trimtab_plan::NodeId;
use trimtab_plan::weighted::{Host, Node};
use trimtab_shuffle::Budget;

use super::Message;
use crate::executor::{Settings, lock};
use crate::options::budget_of;
use crate::{EngineOptions, Error, Result};

/// The name of an engine's only node, unless its options name others.
const ONLY_NODE: &str = "local";

#[derive(Clone)]
pub(crate) struct Nodes {
    pub live: Vec<Node>,
    /// A name keeps its id, so that a task can run on a node that has come back.
    ids: HashMap<Arc<str>, NodeId>,
    /// What is divided among the slots. A cluster's nodes have their own.
    memory: Option<usize>,
    pub budget: Budget,
}

impl Nodes {
    pub(super) fn new(options: &EngineOptions) -> Result<Nodes> {
        let (memory, slots) = options.memory_and_slots()?;
        if options.cluster().is_some() {
            let (live, ids, budget) = (Vec::new(), HashMap::new(), budget_of(memory, 1)?);
            return Ok(Nodes { live, ids, memory: None, budget });
        }
        let only = [ONLY_NODE.to_string()];
        let names = if options.local_nodes.is_empty() { &only } else { &options.local_nodes[..] };
        if slots < names.len() {
            let count = names.len();
            return Err(Error::Usage(format!(
                "{count} local nodes need --workers {count} or more"
            )));
        }
        let budget = budget_of(memory, slots)?;
        let mut nodes =
            Nodes { live: Vec::new(), ids: HashMap::new(), memory: Some(memory), budget };
        for (place, name) in names.iter().enumerate() {
            nodes.add(name, slots / names.len() + usize::from(place < slots % names.len()))?;
        }
        Ok(nodes)
    }

    /// Of a node that is there, or once was.
    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub fn slots(&self) -> usize {
        self.live.iter().map(|node| node.slots).sum::<usize>().max(1)
    }

    fn capacity(&self) -> Capacity {
        (Settings { budget: self.budget, wants_digest: self.ids.len() > 1 }, self.slots())
    }

    fn own_memory(&self) -> Result<usize> {
        self.memory.ok_or_else(|| Error::Usage("Ray decides which nodes a cluster has".into()))
    }

    fn add(&mut self, name: &str, slots: usize) -> Result<Node> {
        if name.trim().is_empty() || slots == 0 {
            return Err(Error::Usage("a node needs a name, and at least one slot".into()));
        } else if self.live.iter().any(|node| node.name == name) {
            return Err(Error::Usage(format!("there is a node named {name:?} already")));
        }
        let all_slots = self.live.iter().map(|node| node.slots).fold(slots, usize::saturating_add);
        self.budget = budget_of(self.own_memory()?, all_slots)?;
        Ok(self.admit(name, slots, Host::new(name)))
    }

    fn admit(&mut self, name: &str, slots: usize, host: Host) -> Node {
        let unused = NodeId(self.ids.len() as u32);
        let node = Node::new(*self.ids.entry(name.into()).or_insert(unused), name, slots).on(host);
        self.live.push(node.clone());
        node
    }

    fn remove(&mut self, name: &str) -> Result<NodeId> {
        let (memory, place) = (self.own_memory()?, self.live.iter().position(|it| it.name == name));
        let place = place.ok_or_else(|| self.none_of(&[name]))?;
        if self.live.len() == 1 {
            return Err(Error::Usage(format!("{name:?} is the last node; add another first")));
        }
        let node = self.live.remove(place);
        self.budget = budget_of(memory, self.slots())?;
        Ok(node.id)
    }

    pub fn none_of(&self, wanted: &[impl AsRef<str>]) -> Error {
        let wanted: Vec<&str> = wanted.iter().map(AsRef::as_ref).collect();
        let live: Vec<&str> = self.live.iter().map(|node| &node.name[..]).collect();
        Error::Usage(format!("there is no node among {wanted:?}; the nodes are {live:?}"))
    }
}

/// The settings of attempts, and the slots of all nodes.
pub(crate) type Capacity = (Settings, usize);

/// An engine's nodes as they change.
pub(crate) struct Membership {
    /// Locked until a change is on its way to the coordinator, so that both see them in one order.
    nodes: Mutex<Arc<Nodes>>,
    messages: mpsc::Sender<Message>,
}

impl Membership {
    pub(super) fn new(nodes: Nodes, messages: mpsc::Sender<Message>) -> Membership {
        for node in &nodes.live {
            let _ = messages.send(Message::Join(node.clone(), nodes.capacity()));
        }
        Membership { nodes: Arc::new(nodes).into(), messages }
    }

    pub fn now(&self) -> Arc<Nodes> {
        lock(&self.nodes).clone()
    }

    pub(super) fn capacity(&self) -> Capacity {
        self.now().capacity()
    }

    pub(super) fn add(&self, name: &str, slots: usize) -> Result<()> {
        let mut nodes = lock(&self.nodes);
        let node = Arc::make_mut(&mut nodes).add(name, slots)?;
        let _ = self.messages.send(Message::Join(node, nodes.capacity()));
        Ok(())
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        let mut nodes = lock(&self.nodes);
        let node = Arc::make_mut(&mut nodes).remove(name)?;
        let _ = self.messages.send(Message::Leave(node, nodes.capacity()));
        Ok(())
    }

    /// Takes a cluster's node.
    pub fn admit(&self, name: &str, slots: usize, host: Host) {
        let mut nodes = lock(&self.nodes);
        let node = Arc::make_mut(&mut nodes).admit(name, slots, host);
        let _ = self.messages.send(Message::Join(node, nodes.capacity()));
    }

    /// Gives up a cluster's node, even the last: another may come.
    pub fn lose(&self, name: &str) {
        let mut nodes = lock(&self.nodes);
        Arc::make_mut(&mut nodes).live.retain(|node| node.name != name);
        if let Some(node) = nodes.id(name) {
            let _ = self.messages.send(Message::Leave(node, nodes.capacity()));
        }
    }

    /// Ends all jobs, since no node will run them.
    pub fn abandon(&self) {
        let _ = self.messages.send(Message::Stop);
    }
}

/// What the coordinator calls each node and slot.
#[derive(Default)]
pub(super) struct Roster(BTreeMap<NodeId, (Arc<str>, Vec<usize>)>);

impl Roster {
    /// Its slots get the lowest numbers that no other node's have.
    pub fn add(&mut self, node: &Node) {
        let mut taken: Vec<usize> = self.0.values().flat_map(|(_, slots)| slots).copied().collect();
        taken.sort_unstable();
        let free = (0..).filter(|number| taken.binary_search(number).is_err());
        self.0.insert(node.id, (node.name[..].into(), free.take(node.slots).collect()));
    }

    pub fn remove(&mut self, node: NodeId) {
        self.0.remove(&node);
    }

    pub fn name(&self, node: NodeId) -> Arc<str> {
        self.0[&node].0.clone()
    }

    /// A slot's number among those of all nodes.
    pub fn worker(&self, node: NodeId, slot: usize) -> usize {
        self.0[&node].1[slot]
    }
}
