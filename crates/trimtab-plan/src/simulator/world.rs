//! Plays the coordinator and the nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use super::{Change, Forecast, Moment, Rule, Simulation};
use crate::scheduler::{
    Command, Ending, Event, JobShape, Outcome, Reading, Scheduler, Seat, Target, TaskShape, Weight,
};
use crate::weighted::{Holder, Plan, Planner, Split};
use crate::{AttemptId, JobId, NodeId, StageId, TaskId};

const JOB: JobId = JobId(0);
/// Work is counted in microseconds on a holder.
const UNITS_PER_SECOND: f64 = 1e6;
/// Keeps every sum of times within its type.
const LONGEST_TASK: f64 = 1e9;
/// Readings come as often as the engine takes them, but in a long job only after this part of its
/// time so far. Their number then grows with the logarithm of its length.
const TICK: (Duration, u32) = (Duration::from_millis(15), 200);

/// A task as it is now, after any cuts.
struct Piece {
    /// The task of the simulation that it comes from.
    root: usize,
    units: u64,
    whole_units: u64,
    /// Whether its accepted attempt was local, if it has holders.
    was_local: Option<bool>,
}

struct Attempt {
    task: TaskId,
    seat: Seat,
    started: Duration,
    units_per_second: f64,
    ends: Duration,
}

struct World<'a> {
    simulation: &'a Simulation,
    planner: Planner,
    greedy_mappers: Plan,
    now: Duration,
    events: VecDeque<Event>,
    pieces: Vec<Vec<Piece>>,
    /// For each stage, the units whose output exists.
    units_kept: Vec<u64>,
    units_planned: Vec<u64>,
    outputs: HashMap<AttemptId, TaskId>,
    /// For each stage, the nodes that have some of its output, and of how many attempts.
    writers: Vec<HashMap<NodeId, usize>>,
    running: BTreeMap<AttemptId, Attempt>,
    by_end: BTreeSet<(Duration, AttemptId)>,
    taken: HashSet<Seat>,
    busy_seconds: f64,
    forecast: Forecast,
    ending: Option<Ending>,
}

pub(super) fn run(simulation: &Simulation, planner: Planner) -> Forecast {
    let stages = simulation.stages.len();
    let (greedy_mappers, now, events, outputs, running, by_end, taken) = Default::default();
    let (busy_seconds, forecast, ending) = Default::default();
    let pieces = (0..stages).map(|_| Vec::new()).collect();
    let (units_kept, units_planned) = (vec![0; stages], vec![0; stages]);
    let mut world = World {
        simulation,
        planner,
        greedy_mappers,
        now,
        events,
        pieces,
        units_kept,
        units_planned,
        outputs,
        writers: vec![HashMap::new(); stages],
        running,
        by_end,
        taken,
        busy_seconds,
        forecast,
        ending,
    };
    let mut scheduler = Scheduler::default();
    for node in &simulation.nodes {
        scheduler.handle(Event::NodeJoined(node.clone()), now);
    }
    let stage_inputs = simulation.stages.iter().map(|stage| stage.inputs.clone()).collect();
    let shape = JobShape { stage_inputs, weights: simulation.weights, ..JobShape::default() };
    world.events.push_back(Event::Submitted { job: JOB, shape });
    let (mut changes, mut next_tick) = (simulation.changes.iter().peekable(), TICK.0);
    while world.ending.is_none() {
        if let Some(event) = world.events.pop_front() {
            world.forecast.steps += 1;
            let readings = if let Event::Progress(readings) = &event { readings.len() } else { 0 };
            let commands = scheduler.handle(event, world.now);
            world.forecast.messages += (1 + readings + commands.len()) as u64;
            commands.into_iter().for_each(|command| world.obey(command));
            continue;
        }
        let change = changes.peek().and_then(|(moment, _)| match *moment {
            Moment::Seconds(seconds) => Some(time(seconds)),
            Moment::Step(step) => (step <= world.forecast.steps).then_some(world.now),
        });
        let end = world.by_end.first().map(|&(ends, _)| ends);
        // While every slot is busy, readings would change nothing.
        let tick = end.and(Some(next_tick)).filter(|_| scheduler.has_idle_slots());
        let Some(next) = [change, end, tick].into_iter().flatten().min() else { break };
        world.now = world.now.max(next);
        if let Some((_, change)) = changes.next_if(|_| change == Some(next)) {
            world.change(change);
        } else if let Some(&(_, attempt)) = world.by_end.first().filter(|_| end == Some(next)) {
            world.stop(attempt);
            world.events.push_back(Event::Ended { attempt, outcome: Outcome::Succeeded });
        } else {
            next_tick = world.now + TICK.0.max(world.now / TICK.1);
            world.events.push_back(Event::Progress(world.readings()));
        }
    }
    world.into_forecast()
}

fn time(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(1e3 * LONGEST_TASK)).unwrap_or_default()
}

fn units(seconds: f64) -> u64 {
    (seconds.min(LONGEST_TASK) * UNITS_PER_SECOND) as u64
}

impl World<'_> {
    fn piece(&self, task: TaskId) -> &Piece {
        &self.pieces[task.stage.0][task.index]
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Plan { job, stage } => {
                let tasks = self.plan(stage);
                let may_steal = self.simulation.stages[stage.0].may_steal
                    && self.simulation.rule == Rule::Trimtab;
                self.events.push_back(Event::Planned { job, stage, tasks, may_steal });
            }
            Command::Start { attempt, task, seat, .. } => self.start(attempt, task, seat),
            Command::Cut { attempt, pieces, .. } => {
                let left = self.cut(attempt, pieces);
                self.events.push_back(Event::Cut { attempt, left });
            }
            Command::Accept { attempt, task, node } => {
                let was_local = self.is_local(task, node);
                self.pieces[task.stage.0][task.index].was_local = was_local;
                let kept = &mut self.units_kept[task.stage.0];
                *kept = kept.wrapping_add(self.pieces[task.stage.0][task.index].units);
                self.outputs.insert(attempt, task);
                *self.writers[task.stage.0].entry(node).or_default() += 1;
            }
            Command::Discard { attempt, node } => {
                if let Some(task) = self.outputs.remove(&attempt) {
                    let units = self.piece(task).units;
                    self.units_kept[task.stage.0] =
                        self.units_kept[task.stage.0].wrapping_sub(units);
                    let writers = &mut self.writers[task.stage.0];
                    if let Some(others @ 1..) = writers.remove(&node).map(|count| count - 1) {
                        writers.insert(node, others);
                    }
                }
            }
            Command::Finish { ending, .. } => self.ending = Some(ending),
            // Only at the job's end, since nothing here fails, differs or is tried twice at once.
            Command::Cancel { .. } => {}
            Command::Begun(_) | Command::Recall(_) | Command::Excuse(_) | Command::Reset { .. } => {
                unreachable!("the tasks are not calls, never fail, and their output never differs")
            }
        }
    }

    fn plan(&mut self, id: StageId) -> Vec<TaskShape> {
        let stage = &self.simulation.stages[id.0];
        let (mut shapes, mut splits) = (Vec::new(), Vec::new());
        for (root, task) in stage.tasks.iter().enumerate() {
            let total = units(task.seconds).max(1);
            let indivisible = units(task.whole_seconds).min(total);
            let piece = Piece { root, units: total, whole_units: indivisible, was_local: None };
            self.pieces[id.0].push(piece);
            self.units_planned[id.0] = self.units_planned[id.0].wrapping_add(total);
            let holders: Vec<Holder> = task.holders.iter().copied().map(Holder::node).collect();
            if self.simulation.rule == Rule::Greedy {
                splits.push(Split::new(total, holders.clone()));
            }
            let target = if holders.is_empty() { Target::Anywhere } else { Target::Near(holders) };
            shapes.push(TaskShape { target, ..Weight { indivisible, total }.into() });
        }
        if self.simulation.rule == Rule::Greedy {
            let nodes = if stage.inputs.is_empty() {
                self.greedy_mappers = self.planner.greedy_mappers(&splits);
                self.greedy_mappers.nodes.clone()
            } else {
                let sizes: Vec<u64> = splits.iter().map(|split| split.bytes).collect();
                self.planner.reducers(&self.greedy_mappers, &sizes).nodes
            };
            for (shape, node) in shapes.iter_mut().zip(nodes) {
                shape.target = Target::OneOf([node].into());
            }
        }
        shapes
    }

    fn is_local(&self, task: TaskId, node: NodeId) -> Option<bool> {
        let holders = &self.simulation.stages[task.stage.0].tasks[self.piece(task).root].holders;
        (!holders.is_empty()).then(|| holders.contains(&node))
    }

    fn is_whole(&self, stage: StageId) -> bool {
        self.units_kept[stage.0] == self.units_planned[stage.0]
    }

    fn start(&mut self, id: AttemptId, task: TaskId, seat: Seat) {
        assert!(self.taken.insert(seat), "{seat:?} is in use");
        let inputs = &self.simulation.stages[task.stage.0].inputs;
        assert!(inputs.iter().all(|&input| self.is_whole(input)), "{task:?} lacks input");
        self.forecast.fetches +=
            inputs.iter().map(|input| self.writers[input.0].len() as u64).sum::<u64>();
        let is_remote = self.is_local(task, seat.node) == Some(false);
        let surcharge = if is_remote { self.simulation.remote_surcharge } else { 0.0 };
        let units_per_second = UNITS_PER_SECOND / (1.0 + surcharge);
        let attempt = Attempt { task, seat, started: self.now, units_per_second, ends: self.now };
        self.running.insert(id, attempt);
        self.set_end(id);
        self.forecast.attempts += 1;
    }

    fn set_end(&mut self, id: AttemptId) {
        let Some(attempt) = self.running.get_mut(&id) else { return };
        let units = self.pieces[attempt.task.stage.0][attempt.task.index].units;
        self.by_end.remove(&(attempt.ends, id));
        let seconds = self.simulation.start_up + units as f64 / attempt.units_per_second;
        attempt.ends = attempt.started + time(seconds);
        self.by_end.insert((attempt.ends, id));
    }

    fn stop(&mut self, id: AttemptId) {
        if let Some(attempt) = self.running.remove(&id) {
            self.by_end.remove(&(attempt.ends, id));
            self.taken.remove(&attempt.seat);
            self.busy_seconds += (self.now - attempt.started).as_secs_f64();
        }
    }

    fn reading(&self, attempt: &Attempt) -> Reading {
        let (units, start_up) = (self.piece(attempt.task).units, self.simulation.start_up);
        let working = (self.now - attempt.started).as_secs_f64() - start_up;
        let done = ((working * attempt.units_per_second) as u64).min(units);
        Reading { done, left: units - done, warm_up: (working >= 0.0).then(|| time(start_up)) }
    }

    fn readings(&self) -> Vec<(AttemptId, Reading)> {
        self.running.iter().map(|(&id, attempt)| (id, self.reading(attempt))).collect()
    }

    /// Returns the units that the attempt has left, unless it refuses.
    fn cut(&mut self, id: AttemptId, pieces: u32) -> Option<u64> {
        let attempt = self.running.get(&id)?;
        let (done, task) = (self.reading(attempt).done, attempt.task);
        let head = &mut self.pieces[task.stage.0][task.index];
        let free = head.units - done.max(head.whole_units);
        let given = Some(((head.units - done) / u64::from(pieces)).min(free)).filter(|&n| n > 0)?;
        head.units -= given;
        let left = head.units - done;
        let tail = Piece { root: head.root, units: given, whole_units: 0, was_local: None };
        self.pieces[task.stage.0].push(tail);
        self.set_end(id);
        self.forecast.steals += 1;
        Some(left)
    }

    fn change(&mut self, change: &Change) {
        let (node, event) = match change {
            Change::Join(node) => (node.id, Event::NodeJoined(node.clone())),
            Change::Lose(node) => (*node, Event::NodeLost(*node)),
        };
        let lost = self.running.iter().filter(|(_, attempt)| attempt.seat.node == node);
        lost.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.stop(id));
        self.events.push_back(event);
    }

    fn into_forecast(self) -> Forecast {
        let is_complete = self.ending == Some(Ending::Succeeded);
        let last = self.pieces.len().checked_sub(1).map(StageId);
        assert!(
            !is_complete || last.is_none_or(|last| self.is_whole(last)),
            "the result is not whole"
        );
        let (mut local, mut held) = (0.0, 0.0);
        for piece in self.pieces.iter().flatten() {
            local += if piece.was_local == Some(true) { piece.units as f64 } else { 0.0 };
            held += if piece.was_local.is_some() { piece.units as f64 } else { 0.0 };
        }
        let seconds = self.now.as_secs_f64();
        let slots: usize = self.simulation.nodes.iter().map(|node| node.slots).sum();
        Forecast {
            is_complete,
            seconds,
            local_share: (held > 0.0).then(|| local / held),
            busy_share: self.busy_seconds / (seconds * slots as f64).max(f64::MIN_POSITIVE),
            ..self.forecast
        }
    }
}
