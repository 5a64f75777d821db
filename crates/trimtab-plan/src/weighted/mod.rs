//! On which node does each task start?
//!
//! Every task adds weight to its host: one of the [`Weights`], times its size over the stage's
//! average. The [`Planner`] makes the greatest weight per slot as small as it can, and then reads as
//! many bytes locally as that allows. Equal arguments give equal plans.
//!
//! ```
//! use trimtab_plan::NodeId;
//! use trimtab_plan::weighted::{Holder, Node, Planner, Split};
//!
//! let nodes = [Node::new(NodeId(0), "a", 1), Node::new(NodeId(1), "b", 1)];
//! let planner = Planner::new(&nodes, "remote-mapper=300".parse()?)?;
//! let on = |hosts: &[&str]| Split::new(64 << 20, hosts.iter().copied().map(Holder::host));
//! let mappers = planner.mappers(&[on(&["a.example", "b.example"]), on(&["a.example"])]);
//! assert_eq!(mappers.nodes, [NodeId(1), NodeId(0)]);
//! assert_eq!(planner.reducers(&mappers, &[10, 10]).heaviest, 200.0);
//! # Ok::<(), trimtab_plan::weighted::PlacementError>(())
//! ```

mod cluster;
mod error;
mod greedy;
mod lightest;
mod names;
mod packing;
mod stage;
mod tasks;
mod weights;

use serde::{Deserialize, Serialize};

pub(crate) use cluster::Cluster;
pub use cluster::{Holder, Host, Node, Place, Split};
pub use error::PlacementError;
pub use weights::Weights;

use crate::NodeId;
use lightest::{Candidate, Lightest};
use stage::{NOWHERE, Stage};
use tasks::{Tasks, bytes_on, largest_first, mean, scaled_sizes};

/// Where the tasks of one stage start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// Each task's node, in the order in which the tasks were given.
    pub nodes: Vec<NodeId>,
    /// Every node that the planner knew, in the order in which they were given.
    pub loads: Vec<NodeLoad>,
    /// The greatest weight per slot.
    pub heaviest: f64,
    /// Mappers on a host with some of their input, or reducers on a host with mappers.
    pub local_tasks: usize,
    /// How much of their input those mappers find there, or the size of those reducers.
    pub local_bytes: u64,
    /// The size of all tasks.
    pub bytes: u64,
}

/// One node's part of a [`Plan`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeLoad {
    /// The node.
    pub node: NodeId,
    /// How many of the stage's tasks it has.
    pub tasks: usize,
    /// Their weight. That of reducers is on top of the mappers'.
    pub weight: f64,
}

/// Places tasks on a fixed set of nodes. Make a new one when a node joins or leaves.
#[derive(Clone, Debug)]
pub struct Planner {
    cluster: Cluster,
    weights: Weights,
}

impl Planner {
    /// Fails on invalid weights, no nodes, a node without slots, or two nodes with one id.
    pub fn new(nodes: &[Node], weights: Weights) -> Result<Planner, PlacementError> {
        Ok(Planner { cluster: Cluster::new(nodes)?, weights: weights.validate()? })
    }

    /// The nodes on which a split is local, those whose host holds most of it first.
    pub fn local_nodes(&self, split: &Split) -> Vec<NodeId> {
        let tasks = Tasks::mappers(&self.cluster, self.weights, std::slice::from_ref(split));
        let nodes = tasks.holders(0).iter().flat_map(|&host| &self.cluster.hosts[host as usize]);
        nodes.map(|&node| self.cluster.nodes[node as usize].id).collect()
    }

    /// Places one map task for each split.
    pub fn mappers(&self, splits: &[Split]) -> Plan {
        self.place_mappers(splits, &[], None)
    }

    /// Places the splits of `old` again, after nodes joined or left.
    ///
    /// A task moves only if its node left, or to a new node in order to lighten the heaviest one.
    /// Splits beyond those of `old` are placed afresh.
    pub fn replan_mappers(&self, splits: &[Split], old: &Plan) -> Plan {
        self.place_mappers(splits, &old.nodes, Some(old))
    }

    /// Like [`Planner::mappers`], but the first tasks stay on the given nodes if these still exist.
    /// Given every task's node, it describes a placement that was made elsewhere.
    pub fn mappers_keeping(&self, splits: &[Split], nodes: &[NodeId]) -> Plan {
        self.place_mappers(splits, nodes, None)
    }

    /// What Ignite's one-pass rule would do with the splits, measured like any other plan.
    pub fn greedy_mappers(&self, splits: &[Split]) -> Plan {
        let tasks = Tasks::mappers(&self.cluster, self.weights, splits);
        let hosts = greedy::assign(&tasks, self.cluster.hosts.len());
        self.finish_mappers(splits, &tasks, self.surviving(&[], splits.len()), &hosts, None)
    }

    /// Places reduce tasks of the given sizes on top of the `mappers`. A size of 0 means unknown.
    pub fn reducers(&self, mappers: &Plan, bytes: &[u64]) -> Plan {
        self.place_reducers(mappers, bytes, None)
    }

    /// Like [`Planner::replan_mappers`], for reduce tasks.
    pub fn replan_reducers(&self, mappers: &Plan, bytes: &[u64], old: &Plan) -> Plan {
        self.place_reducers(mappers, bytes, Some(old))
    }

    /// The number of each task's node, if it has one in this cluster.
    fn surviving(&self, nodes: &[NodeId], tasks: usize) -> Vec<u32> {
        if self.cluster.nodes.len() == 1 {
            return vec![0; tasks];
        }
        let mut numbers: Vec<u32> =
            nodes.iter().map(|&id| self.cluster.number(id).unwrap_or(NOWHERE)).collect();
        numbers.resize(tasks, NOWHERE);
        numbers
    }

    fn place_mappers(&self, splits: &[Split], kept: &[NodeId], old: Option<&Plan>) -> Plan {
        let tasks = Tasks::mappers(&self.cluster, self.weights, splits);
        let nodes = self.surviving(kept, splits.len());
        let host = |&node: &u32| self.cluster.nodes.get(node as usize).map_or(NOWHERE, |n| n.host);
        let mut hosts: Vec<u32> = nodes.iter().map(host).collect();
        packing::complete(&tasks, &self.cluster.capacities, &mut hosts);
        self.finish_mappers(splits, &tasks, nodes, &hosts, old)
    }

    /// Makes a plan from each task's host, and from the nodes of the tasks that have one.
    fn finish_mappers(
        &self,
        splits: &[Split],
        tasks: &Tasks,
        mut nodes: Vec<u32>,
        hosts: &[u32],
        old: Option<&Plan>,
    ) -> Plan {
        let cluster = &self.cluster;
        for (node, &host) in nodes.iter_mut().zip(hosts) {
            if let [only] = cluster.hosts[host as usize][..] {
                *node = only;
            }
        }
        let mean_size = tasks.mean_size();
        let weights = [tasks.remote_weight as f64, tasks.local_weight as f64];
        let mut stage = Stage::new(cluster, vec![0.0; cluster.nodes.len()], nodes, |task, host| {
            let is_local = tasks.is_local(task, host);
            (tasks.size(task) as f64 / mean_size * weights[usize::from(is_local)], is_local)
        });
        let shared = largest_first(&tasks.sizes, stage.unplaced());
        let their_hosts: Vec<u32> = shared.iter().map(|&task| hosts[task as usize]).collect();
        stage.deal(&shared, &their_hosts, |task, node| {
            let place = Place::Node(cluster.nodes[node as usize].id);
            splits[task as usize].holders.iter().any(|holder| holder.place == place)
        });
        if let Some(old) = old {
            stage.hand_over(old);
        }
        stage.into_plan(
            |task| splits[task as usize].bytes,
            |task, host| {
                let split = &splits[task as usize];
                if tasks.has_partial_holders() {
                    bytes_on(cluster, split, host).unwrap_or(0)
                } else {
                    split.bytes
                }
            },
        )
    }

    fn place_reducers(&self, mappers: &Plan, bytes: &[u64], old: Option<&Plan>) -> Plan {
        let cluster = &self.cluster;
        let mut earlier = vec![0.0; cluster.nodes.len()];
        let mut has_mappers = vec![false; cluster.hosts.len()];
        for load in &mappers.loads {
            if let Some(node) = cluster.number(load.node) {
                earlier[node as usize] = load.weight;
                has_mappers[cluster.nodes[node as usize].host as usize] |= load.tasks > 0;
            }
        }
        let sizes = scaled_sizes(bytes.iter().copied());
        let mean_size = mean(&sizes);
        let size = |task: u32| f64::from(sizes[task as usize]) / mean_size;
        let weight = |host: usize| {
            let Weights { local_reducer, remote_reducer, .. } = self.weights;
            f64::from(if has_mappers[host] { local_reducer } else { remote_reducer })
        };
        let nodes = self.surviving(old.map_or(&[], |old| &old.nodes), bytes.len());
        let mut stage = Stage::new(cluster, earlier, nodes, |task, host| {
            (size(task) * weight(host as usize), has_mappers[host as usize])
        });
        let order = largest_first(&sizes, stage.unplaced());
        let mut loads = stage.host_weights();
        let mut hosts = Vec::with_capacity(order.len());
        let threshold = f64::from(self.weights.prefer_local_reducer_threshold);
        for is_preferring in [true, false] {
            let is_open = |host: usize, load: f64| {
                !is_preferring || has_mappers[host] && load / cluster.capacities[host] < threshold
            };
            let open = loads.iter().enumerate().filter(|&(host, &load)| is_open(host, load));
            let mut lightest = Lightest::new(open.map(|(host, &load)| Candidate {
                host: host as u32,
                load,
                capacity: cluster.capacities[host],
                weight: weight(host),
            }));
            while let Some(&task) = order.get(hosts.len())
                && let Some(host) = lightest.place(size(task), |host| {
                    let host = host as usize;
                    loads[host] += size(task) * weight(host);
                    is_open(host, loads[host]).then_some(loads[host])
                })
            {
                hosts.push(host);
            }
        }
        stage.deal(&order, &hosts, |_, node| {
            let id = cluster.nodes[node as usize].id;
            mappers.loads.get(node as usize).is_some_and(|load| load.node == id && load.tasks > 0)
        });
        if let Some(old) = old {
            stage.hand_over(old);
        }
        stage.into_plan(|task| bytes[task as usize], |task, _| bytes[task as usize])
    }
}
