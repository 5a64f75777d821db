//! Takes one compute job from its `split` to its `reduce`, on a thread of its own.

use std::any::type_name;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use trimtab_plan::affinity::{AffinityKey, Rendezvous};
use trimtab_plan::scheduler::{self, TaskShape};
use trimtab_plan::weighted::Node;
use trimtab_plan::{NodeId, StageId, TaskId};

use super::units::Resolver;
use super::{Request, Results, Target, Task, TaskResult, Type};
use crate::engine::{CallsJob, Message, Nodes, Status, Submission};
use crate::{Engine, Error, JobHandle, Jobs, Result, UserResult};

/// The settings of one compute job.
#[derive(Clone, Debug, Default)]
pub struct ComputeOptions {
    /// Among the jobs of one engine, a higher priority gets free slots first.
    pub priority: i32,
    /// How often a failed task is tried again. A call may have side effects, so the default is 0.
    pub retries: u32,
    /// Where its tasks' units are. For the default, see [`crate::unit::Store::open`].
    pub unit_store: Option<PathBuf>,
    /// Runs only the task at this place in the split, as the message of its failure suggests.
    /// `reduce` is not called: if the task succeeds, the job ends with [`Error::RerunSucceeded`].
    pub rerun: Option<usize>,
}

/// The nodes, as they were when the job was submitted.
pub struct Cluster {
    nodes: Arc<Nodes>,
    by_name: Vec<Node>,
    live: HashSet<NodeId>,
    homes: Rendezvous,
    status: Arc<Status>,
}

impl Cluster {
    /// By name, so that a task has the same place in the split in a rerun. There is at least one.
    pub fn nodes(&self) -> &[Node] {
        &self.by_name
    }

    /// The node on which a task with [`Target::Key`] runs.
    pub fn node_of_key(&self, key: AffinityKey) -> &Node {
        let home = self.homes.primary(key);
        self.nodes().iter().find(|node| node.id == home).expect("a key's home is one of the nodes")
    }

    /// The node on which a task with [`Target::Partition`] runs.
    pub fn node_of_partition(&self, partition: u32) -> &Node {
        self.node_of_key(AffinityKey::of_partition(partition))
    }

    /// Whether the job has been cancelled. A long `split` should look now and then, and return.
    pub fn is_cancelled(&self) -> bool {
        self.status.is_cancelled()
    }

    fn one_of(&self, names: &[String]) -> Result<scheduler::Target> {
        let known: Vec<NodeId> = names.iter().filter_map(|name| self.nodes.id(name)).collect();
        match known.iter().any(|node| self.live.contains(node)) {
            true => Ok(scheduler::Target::OneOf(known.into())),
            false => Err(self.nodes.none_of(names)),
        }
    }

    /// One for each task that the scheduler will see.
    fn resolve(&self, target: &Target) -> Result<Vec<scheduler::Target>> {
        let only = |node: &Node| scheduler::Target::OneOf([node.id].into());
        Ok(vec![match target {
            Target::Anywhere => scheduler::Target::Anywhere,
            Target::Node(name) => self.one_of(std::slice::from_ref(name))?,
            Target::AnyOf(names) => self.one_of(names)?,
            Target::Key(key) => scheduler::Target::Home(*key),
            Target::Partition(number) => {
                scheduler::Target::Home(AffinityKey::of_partition(*number))
            }
            Target::EveryNode => return Ok(self.nodes().iter().map(only).collect()),
        }])
    }
}

type Split<A> = dyn Fn(&Cluster, A) -> UserResult<Vec<Task>> + Send + Sync;
type Reduce<T> = dyn Fn(Results) -> UserResult<T> + Send + Sync;

/// A registered compute job.
struct Recipe<A, T>(Arc<Split<A>>, Arc<Reduce<T>>);

impl Jobs {
    /// Adds a compute job, for [`Engine::submit_compute`].
    #[must_use]
    pub fn with_compute<A: 'static, T: 'static>(
        mut self,
        name: &str,
        split: impl Fn(&Cluster, A) -> UserResult<Vec<Task>> + Send + Sync + 'static,
        reduce: impl Fn(Results) -> UserResult<T> + Send + Sync + 'static,
    ) -> Jobs {
        self.recipes
            .insert(name.into(), Arc::new(Recipe::<A, T>(Arc::new(split), Arc::new(reduce))));
        self
    }
}

impl Engine {
    /// Starts a compute job. `split` and `reduce` run in this process, on a thread of the job's own
    /// that takes no slot. If a task fails, the others are cancelled and `reduce` is not called.
    pub fn compute<T: Send + 'static>(
        &self,
        options: ComputeOptions,
        split: impl FnOnce(&Cluster) -> UserResult<Vec<Task>> + Send + 'static,
        reduce: impl FnOnce(Results) -> UserResult<T> + Send + 'static,
    ) -> Result<JobHandle<T>> {
        let jobs = self.jobs().clone();
        self.launch(options.priority, move |job| {
            let status = job.status.clone();
            let results = run(job, &jobs, &options, split);
            let unless_cancelled =
                || if status.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) };
            let result =
                unless_cancelled().and(results).and_then(|all| reduce(all).map_err(Error::user));
            unless_cancelled().and(result)
        })
    }

    /// Starts the compute job that was registered under `name`, and gives `argument` to its `split`.
    pub fn submit_compute<A: Send + 'static, T: Send + 'static>(
        &self,
        name: &str,
        argument: A,
        options: ComputeOptions,
    ) -> Result<JobHandle<T>> {
        let unknown = || Error::Usage(format!("there is no compute job named {name:?}"));
        let recipe = self.jobs().recipes.get(name).ok_or_else(unknown)?;
        let Some(Recipe::<A, T>(split, reduce)) = recipe.downcast_ref() else {
            let (from, to) = (type_name::<A>(), type_name::<T>());
            return Err(Error::Usage(format!("the job {name:?} does not make {to} from {from}")));
        };
        let (split, reduce) = (split.clone(), reduce.clone());
        self.compute(options, move |cluster| split(cluster, argument), move |all| reduce(all))
    }
}

fn run(
    job: Submission,
    jobs: &Jobs,
    options: &ComputeOptions,
    split: impl FnOnce(&Cluster) -> UserResult<Vec<Task>>,
) -> Result<Results> {
    let nodes = job.ready_nodes(|_| Ok(Default::default()))?;
    let (id, status, messages) = (job.id, job.status.clone(), &job.messages);
    let homes = Rendezvous::new(&nodes.live).map_err(|error| Error::Usage(error.to_string()))?;
    let live = nodes.live.iter().map(|node| node.id).collect();
    let mut by_name = nodes.live.clone();
    by_name.sort_by(|a, b| a.name.cmp(&b.name));
    let cluster = Cluster { nodes, by_name, live, homes, status: status.clone() };
    let units = Resolver::new(options.unit_store.as_deref());
    let (mut tasks, types) = prepare(split(&cluster).map_err(Error::user)?, jobs, &cluster, units)?;
    match (options.rerun, tasks.len()) {
        (Some(place), count) if place >= count => {
            let why = format!("cannot rerun task {place}: the split has only {count} tasks");
            return Err(Error::Usage(why));
        }
        (Some(place), _) => tasks = vec![tasks.swap_remove(place)],
        (None, _) => {}
    }
    let (done, answers) = mpsc::channel();
    // If the engine has stopped, the job is dropped and there are no answers.
    let _ = messages.send(Message::Compute(id, CallsJob::new(status, tasks, options, done).into()));
    let answers = answers.recv().map_err(|_| Error::Cancelled)??;
    if options.rerun.is_some() {
        return Err(Error::RerunSucceeded);
    }
    let result = |(index, (answer, of_type)): (usize, (Option<_>, Type))| {
        let (bytes, node) = answer.expect("a job succeeds only when all its tasks have");
        TaskResult { id: TaskId { job: id, stage: StageId(0), index }, node, bytes, of_type }
    };
    Ok(Results(answers.into_iter().zip(types).enumerate().map(result).collect()))
}

/// The tasks as the coordinator takes them, and the type of each one's result.
type Prepared = (Vec<(Arc<Request>, TaskShape)>, Vec<Type>);

/// Checks every task before any runs.
fn prepare(
    tasks: Vec<Task>,
    jobs: &Jobs,
    cluster: &Cluster,
    mut resolver: Resolver,
) -> Result<Prepared> {
    let mut prepared = (Vec::with_capacity(tasks.len()), Vec::with_capacity(tasks.len()));
    // Neighbours often have one target, and then share its list of nodes.
    let mut last = (Target::Anywhere, cluster.resolve(&Target::Anywhere)?);
    for Task { function: name, argument, argument_type, target, priority, retries, units } in tasks
    {
        let function = jobs.function(&name)?;
        if function.argument.id != argument_type.id {
            let (index, takes, given) =
                (prepared.0.len(), function.argument.name, argument_type.name);
            return Err(Error::Usage(format!(
                "task {index} gives {given} to {name:?}, which takes {takes}"
            )));
        }
        let (argument, units) = (argument.map_err(|why| *why)?, resolver.resolve(&units)?);
        let request = Arc::new(Request { function: name, argument, units });
        if target != last.0 {
            last.1 = cluster.resolve(&target)?;
            last.0 = target;
        }
        for target in last.1.iter().cloned() {
            let shape = TaskShape { target, priority, retries, ..TaskShape::default() };
            prepared.0.push((request.clone(), shape));
            prepared.1.push(function.result);
        }
    }
    Ok(prepared)
}
