//! Asks the weighted planner where tasks should wait, and decides when another node may take one.

use std::sync::Arc;
use std::time::Duration;

use super::Target;
use super::job::Job;
use super::lane::{Backlog, Ticket, Wish};
use super::nodes::Nodes;
use super::stage::{Stage, Standing, Task};
use crate::weighted::{Plan, Planner, Split};
use crate::{NodeId, StageId};

/// How long a node may start nothing before others take its tasks, while nothing shows what they cost.
const BLIND_WAIT: f64 = 3.0;

impl Task {
    fn split(&self) -> Split {
        let holders =
            if let Target::Near(holders) = &self.shape.target { &holders[..] } else { &[] };
        Split::new(self.shape.weight.total, holders.iter().cloned())
    }

    fn is_for_the_planner(&self) -> bool {
        match self.shape.target {
            // Queues by node would undo the round robin, and gain nothing.
            Target::Anywhere => self.shape.server.is_none(),
            Target::Near(_) => true,
            Target::OneOf(_) | Target::Home(_) | Target::NearHome(_) => false,
        }
    }

    /// Sets its wish from the nodes that there are now, and tells whether any could ever run it.
    pub fn renew_wish(&mut self, nodes: &mut Nodes) -> bool {
        let is_live = |node: &NodeId| nodes.slots(*node) > 0;
        self.wish = match (&self.shape.target, std::mem::take(&mut self.wish)) {
            (Target::OneOf(wanted), _) if !wanted.iter().any(is_live) => return false,
            (Target::OneOf(wanted), _) => Wish::OneOf(wanted.clone()),
            (Target::Home(key), _) => Wish::OneOf(nodes.home(*key).into_iter().collect()),
            (Target::NearHome(key), _) => nodes.home(*key).map_or(Wish::Anywhere, |node| {
                Wish::Planned { node, slots: nodes.slots(node), local: [node].into() }
            }),
            (_, planned @ Wish::Planned { node, .. }) if is_live(&node) => planned,
            _ => Wish::Anywhere,
        };
        true
    }
}

impl Job {
    /// Plans the waiting tasks of a stage. Those that were planned before move only if they must.
    pub fn place(&mut self, id: StageId, nodes: &Nodes) {
        if self.shape.is_calls || nodes.len() < 2 {
            return;
        }
        let Ok(planner) = Planner::new(&nodes.list(), self.shape.weights) else { return };
        let writers = (!self.inputs(id).is_empty()).then(|| self.writers(id, &planner));
        let stage = &mut self.stages[id.0];
        let is_ours =
            |task: &&mut Task| task.standing == Standing::Waiting && task.is_for_the_planner();
        let mut tasks: Vec<&mut Task> = stage.tasks.iter_mut().filter(is_ours).collect();
        if tasks.is_empty() {
            return;
        }
        tasks.sort_by_key(|task| task.planned.is_none());
        let kept = tasks.iter().map_while(|task| task.planned).collect();
        let old = stage.plan.take().map(|old| Plan { nodes: kept, ..old });
        let splits: Vec<Split> = tasks.iter().map(|task| task.split()).collect();
        let sizes: Vec<u64> = splits.iter().map(|split| split.bytes).collect();
        let mut plan = match (&writers, &old) {
            (None, None) => planner.mappers(&splits),
            (None, Some(old)) => planner.replan_mappers(&splits, old),
            (Some(writers), None) => planner.reducers(writers, &sizes),
            (Some(writers), Some(old)) => planner.replan_reducers(writers, &sizes, old),
        };
        let nowhere = Arc::<[NodeId]>::default();
        for ((task, split), node) in tasks.into_iter().zip(&splits).zip(plan.nodes.drain(..)) {
            let local = match split.holders.is_empty() {
                true => nowhere.clone(),
                false => planner.local_nodes(split).into(),
            };
            task.planned = Some(node);
            task.wish = Wish::Planned { node, slots: nodes.slots(node), local };
        }
        let loads = writers.iter().flat_map(|writers| &writers.loads);
        stage.writers = loads.filter(|load| load.tasks > 0).map(|load| load.node).collect();
        stage.plan = Some(plan);
    }

    /// Where the stage's input was really written, which may not be where that was planned.
    fn writers(&self, stage: StageId, planner: &Planner) -> Plan {
        let tasks = self.inputs(stage).iter().flat_map(|input| &self.stages[input.0].tasks);
        let written = tasks.filter_map(|task| match task.standing {
            Standing::Done(_, node) => Some((task.split(), node)),
            _ => None,
        });
        let (splits, nodes): (Vec<_>, Vec<_>) = written.unzip();
        planner.mappers_keeping(&splits, &nodes)
    }

    /// By what part of its cost a task gets dearer if `thief` runs it instead of its planned node.
    fn surcharge(&self, stage: &Stage, ticket: Ticket, thief: NodeId) -> f64 {
        let Wish::Planned { node, local, .. } = &stage.tasks[ticket.index].wish else { return 0.0 };
        let weights = self.shape.weights;
        let (near, far) = if local.contains(node) && !local.contains(&thief) {
            (weights.local_mapper, weights.remote_mapper)
        } else if stage.writers.contains(node) && !stage.writers.contains(&thief) {
            (weights.local_reducer, weights.remote_reducer)
        } else {
            return 0.0;
        };
        f64::from(far) / f64::from(near) - 1.0
    }

    /// The task that an idle node should take from another's backlog: one that would otherwise wait
    /// for longer than running it remotely adds, or that has waited so long already.
    pub fn worth_taking(
        &self,
        stage: StageId,
        backlog: &Backlog,
        thief: NodeId,
        now: Duration,
    ) -> Option<Ticket> {
        let stage = &self.stages[stage.0];
        let (&first, &last) = backlog.tickets.first().zip(backlog.tickets.last())?;
        if self.surcharge(stage, first, thief) <= 0.0 {
            return Some(first);
        }
        let (size, slots) = (last.size() as f64, backlog.slots as f64);
        let added = self.surcharge(stage, last, thief) * size;
        // The second term is for the first of the running tasks to end.
        let wait = (backlog.size as f64 - size) / slots + size / (slots + 1.0);
        let patience = stage.mean.map_or(BLIND_WAIT, |(seconds, size)| added * seconds / size);
        (wait > added || now.saturating_sub(backlog.moved).as_secs_f64() > patience).then_some(last)
    }
}
