//! Nodes, their hosts, and where the input is.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::PlacementError;
use super::names::{HostNames, canonical};
use crate::NodeId;

/// A machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    /// Nodes whose hosts have matching names share a machine. A blank name matches no other.
    pub name: String,
    /// Other names and addresses by which a source may refer to it.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// How many tasks it can really run at once, if its nodes together may have more slots.
    #[serde(default)]
    pub cores: Option<usize>,
}

impl Host {
    /// A host with one name or address.
    pub fn new(name: impl Into<String>) -> Host {
        Host { name: name.into(), ..Host::default() }
    }

    /// Adds names and addresses.
    pub fn also_known_as(mut self, aliases: impl IntoIterator<Item = impl Into<String>>) -> Host {
        self.aliases.extend(aliases.into_iter().map(Into::into));
        self
    }
}

/// A place that runs tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// What plans call it.
    pub id: NodeId,
    /// Unlike the id, it stays the same from run to run. Affinity depends on it.
    pub name: String,
    /// How many tasks it runs at once.
    pub slots: usize,
    /// The machine that it is on.
    pub host: Host,
}

impl Node {
    /// A node on a host of the same name.
    pub fn new(id: NodeId, name: impl Into<String>, slots: usize) -> Node {
        let name = name.into();
        Node { id, host: Host::new(&name), name, slots }
    }

    /// Puts it on another host.
    pub fn on(self, host: Host) -> Node {
        Node { host, ..self }
    }
}

/// How a source says where data is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// A short name, a full name or an address. A port is ignored.
    Host(String),
    /// The data is local to the node's whole host, but this node is preferred.
    Node(NodeId),
}

/// A place that has a copy of a split, or of a part of it. It need not be in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// Where the copy is.
    pub place: Place,
    /// How much of the split it has, if not all.
    pub bytes: Option<u64>,
}

impl Holder {
    /// A host with the whole split.
    pub fn host(name: impl Into<String>) -> Holder {
        Holder { place: Place::Host(name.into()), bytes: None }
    }

    /// A node with the whole split.
    pub fn node(id: NodeId) -> Holder {
        Holder { place: Place::Node(id), bytes: None }
    }

    /// Says that it has only so much.
    pub fn holding(self, bytes: u64) -> Holder {
        Holder { bytes: Some(bytes), ..self }
    }
}

/// The input of one map task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// Its size. 0 means unknown, and counts as the average of the known ones.
    pub bytes: u64,
    /// Where it can be read without the network.
    pub holders: Vec<Holder>,
}

impl Split {
    /// A split of so many bytes.
    pub fn new(bytes: u64, holders: impl IntoIterator<Item = Holder>) -> Split {
        Split { bytes, holders: holders.into_iter().collect() }
    }
}

/// Nodes and hosts, each numbered from zero.
#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    pub nodes: Vec<KnownNode>,
    /// The nodes of each host.
    pub(super) hosts: Vec<Vec<u32>>,
    /// How many tasks each host runs at once.
    pub(super) capacities: Vec<f64>,
    names: HostNames,
    /// Ids and node numbers, by id.
    numbers: Vec<(NodeId, u32)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct KnownNode {
    pub id: NodeId,
    pub host: u32,
    /// Its part of its host's capacity.
    pub capacity: f64,
}

impl Cluster {
    pub fn new(nodes: &[Node]) -> Result<Cluster, PlacementError> {
        if nodes.is_empty() {
            return Err(PlacementError::NoNodes);
        }
        if let Some(node) = nodes.iter().find(|node| node.slots == 0 || node.host.cores == Some(0))
        {
            return Err(PlacementError::NoSlots(node.name.clone()));
        }
        let mut numbers: Vec<_> = nodes.iter().map(|node| node.id).zip(0..).collect();
        numbers.sort_unstable();
        if let Some(pair) = numbers.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(PlacementError::SameId(pair[0].0));
        }
        let hosts = group_by_host(nodes);
        let mut known: Vec<_> =
            nodes.iter().map(|node| KnownNode { id: node.id, host: 0, capacity: 0.0 }).collect();
        let mut names = HostNames::default();
        let mut capacities = Vec::new();
        for (members, host) in hosts.iter().zip(0..) {
            let members =
                || members.iter().map(|&number| (number as usize, &nodes[number as usize]));
            let slots: f64 = members().map(|(_, node)| node.slots as f64).sum();
            let cores = members().filter_map(|(_, node)| node.host.cores).max();
            let capacity = cores.map_or(slots, |cores| slots.min(cores as f64));
            capacities.push(capacity);
            for (number, node) in members() {
                known[number].host = host;
                known[number].capacity = capacity * node.slots as f64 / slots;
                for name in node.host.aliases.iter().chain([&node.host.name]) {
                    names.add(name, host);
                }
            }
        }
        Ok(Cluster { nodes: known, hosts, capacities, names, numbers })
    }

    #[inline]
    pub(super) fn number(&self, id: NodeId) -> Option<u32> {
        // Ids usually count from zero.
        match self.numbers.get(id.0 as usize) {
            Some(&(found, number)) if found == id => Some(number),
            _ => self
                .numbers
                .binary_search_by_key(&id, |pair| pair.0)
                .ok()
                .map(|at| self.numbers[at].1),
        }
    }

    #[inline]
    pub(super) fn host_of(&self, place: &Place) -> Option<u32> {
        match place {
            Place::Host(name) => self.names.find(name),
            Place::Node(id) => self.number(*id).map(|number| self.nodes[number as usize].host),
        }
    }
}

/// Aliases do not join hosts: every machine may call itself `localhost` or share a bridge's address.
fn group_by_host(nodes: &[Node]) -> Vec<Vec<u32>> {
    let names: Vec<String> = nodes.iter().map(|node| canonical(&node.host.name)).collect();
    let mut first_with = HashMap::new();
    let mut full_names = HostNames::default();
    for (name, number) in names.iter().zip(0..).filter(|(name, _)| !name.is_empty()) {
        let first = *first_with.entry(name).or_insert(number);
        if name.contains('.') {
            full_names.add(name, first);
        }
    }
    let mut host_of = HashMap::new();
    let mut hosts: Vec<Vec<u32>> = Vec::new();
    for (name, number) in names.iter().zip(0..) {
        let first = full_names.find(name).or(first_with.get(name).copied()).unwrap_or(number);
        let host = *host_of.entry(first).or_insert(hosts.len());
        hosts.resize_with(host_of.len(), Vec::new);
        hosts[host].push(number);
    }
    hosts
}
