//! The nodes among which an engine divides its slots.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use trimtab_plan::NodeId;
use trimtab_plan::weighted::Node;
use trimtab_shuffle::Budget;

use crate::executor::Settings;
use crate::options::budget_of;
use crate::{EngineOptions, Error, Result};

/// The name of an engine's only node, unless its options name others.
const ONLY_NODE: &str = "local";

#[derive(Clone)]
pub(crate) struct Nodes {
    pub live: Vec<Node>,
    /// A name keeps its id, so that a task can run on a node that has come back.
    ids: HashMap<Arc<str>, NodeId>,
    memory: usize,
    pub budget: Budget,
}

impl Nodes {
    pub(super) fn new(options: &EngineOptions) -> Result<Nodes> {
        let (memory, slots) = options.memory_and_slots()?;
        let only = [ONLY_NODE.to_string()];
        let names = if options.local_nodes.is_empty() { &only } else { &options.local_nodes[..] };
        if slots < names.len() {
            let count = names.len();
            return Err(Error::Usage(format!(
                "{count} local nodes need --workers {count} or more"
            )));
        }
        let budget = budget_of(memory, slots)?;
        let mut nodes = Nodes { live: Vec::new(), ids: HashMap::new(), memory, budget };
        for (place, name) in names.iter().enumerate() {
            nodes.add(name, slots / names.len() + usize::from(place < slots % names.len()))?;
        }
        Ok(nodes)
    }

    /// Of a node that is there, or once was.
    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub(super) fn settings(&self) -> Settings {
        Settings { budget: self.budget, wants_digest: self.ids.len() > 1 }
    }

    pub(super) fn add(&mut self, name: &str, slots: usize) -> Result<Node> {
        if name.trim().is_empty() || slots == 0 {
            return Err(Error::Usage("a node needs a name, and at least one slot".into()));
        } else if self.live.iter().any(|node| node.name == name) {
            return Err(Error::Usage(format!("there is a node named {name:?} already")));
        }
        let all_slots = self.live.iter().map(|node| node.slots).fold(slots, usize::saturating_add);
        self.budget = budget_of(self.memory, all_slots)?;
        let unused = NodeId(self.ids.len() as u32);
        let node = Node::new(*self.ids.entry(name.into()).or_insert(unused), name, slots);
        self.live.push(node.clone());
        Ok(node)
    }

    pub(super) fn remove(&mut self, name: &str) -> Result<NodeId> {
        let place = self.live.iter().position(|node| node.name == name);
        let place = place.ok_or_else(|| self.none_of(&[name]))?;
        if self.live.len() == 1 {
            return Err(Error::Usage(format!("{name:?} is the last node; add another first")));
        }
        let node = self.live.remove(place);
        self.budget = budget_of(self.memory, self.budget.slots() - node.slots)?;
        Ok(node.id)
    }

    pub fn none_of(&self, wanted: &[impl AsRef<str>]) -> Error {
        let wanted: Vec<&str> = wanted.iter().map(AsRef::as_ref).collect();
        let live: Vec<&str> = self.live.iter().map(|node| &node.name[..]).collect();
        Error::Usage(format!("there is no node among {wanted:?}; the nodes are {live:?}"))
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
