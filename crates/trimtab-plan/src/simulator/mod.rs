//! How long would a job take on a cluster?
//!
//! A [`Simulation`] drives the real planner and scheduler in virtual time. Only the tasks are made
//! up: each is an amount of work that a slot does at a steady pace. Equal simulations end alike.

mod described;
mod world;

pub use crate::NodeId;
use crate::StageId;
use crate::weighted::{Node, PlacementError, Planner, Weights};
pub use described::Described;

/// A task, as work.
#[derive(Clone, Debug, Default)]
pub struct Task {
    /// What it takes on a node that holds its input.
    pub seconds: f64,
    /// So many of them, at its start, cannot be stolen.
    pub whole_seconds: f64,
    /// The nodes that hold its input. With none, it runs as fast on any.
    pub holders: Vec<NodeId>,
}

/// The tasks of one stage.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// The earlier stages whose output it reads.
    pub inputs: Vec<StageId>,
    /// As first planned.
    pub tasks: Vec<Task>,
    /// Whether idle slots may take their tails.
    pub may_steal: bool,
}

/// Who decides where tasks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rule {
    /// The weighted planner, then the scheduler.
    #[default]
    Trimtab,
    /// Ignite's one-pass rule. Each task stays on its node, and so the job fails if that is lost.
    Greedy,
}

/// When something happens to the cluster.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// This many seconds into the job.
    Seconds(f64),
    /// When the scheduler has taken this many of the job's events. See [`Forecast::steps`].
    Step(u64),
}

/// What happens to it.
#[derive(Clone, Debug)]
pub enum Change {
    /// A node joins.
    Join(Node),
    /// A node is lost, with its attempts and its shuffle output. Its input can still be read remotely.
    Lose(NodeId),
}

/// A job and a cluster.
#[derive(Clone, Debug, Default)]
pub struct Simulation {
    /// Those that are there at the start.
    pub nodes: Vec<Node>,
    /// The last is the result.
    pub stages: Vec<Stage>,
    /// For the planner.
    pub weights: Weights,
    /// See [`Rule`].
    pub rule: Rule,
    /// By what part a task is slower away from its holders: at 0.5 it takes half as long again.
    pub remote_surcharge: f64,
    /// The seconds that every attempt takes before it gets to work.
    pub start_up: f64,
    /// In the order in which they happen.
    pub changes: Vec<(Moment, Change)>,
}

/// How a simulated job went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// Whether it reached its end. If not, a task had no node left to run on.
    pub is_complete: bool,
    /// Until it ended.
    pub seconds: f64,
    /// The part of the accepted work with holders that was done on one of them, if there is any.
    pub local_share: Option<f64>,
    /// The part of the slots' time that went into attempts, by the slots that there were at the start.
    pub busy_share: f64,
    /// Attempts started.
    pub attempts: u64,
    /// Tails taken from running attempts.
    pub steals: u64,
    /// Events that the scheduler took, from the job's submission on.
    pub steps: u64,
    /// The scheduler's events and commands, with each attempt's reading of progress as one more.
    pub messages: u64,
    /// Reads of a shuffle: one by each attempt from each node that has some of a stage that it reads.
    pub fetches: u64,
}

impl Simulation {
    /// Fails if the nodes or the weights are invalid.
    ///
    /// # Panics
    ///
    /// If the scheduler breaks a promise: it overfills a slot, starts a task without its input, or
    /// ends a job of which some work is missing or was accepted twice.
    pub fn run(&self) -> Result<Forecast, PlacementError> {
        Ok(world::run(self, Planner::new(&self.nodes, self.weights)?))
    }
}
