//! The scheduler, told as stories and under random faults.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use proptest::prelude::*;
use trimtab_plan::scheduler::{Command, Ending, Event, JobShape, Outcome, Scheduler, Seat, Weight};
use trimtab_plan::weighted::Node;
use trimtab_plan::{AttemptId, JobId, NodeId, StageId, TaskId};

/// Plays the coordinator and the nodes, and checks the scheduler's promises at every command.
#[derive(Default)]
struct World {
    scheduler: Scheduler,
    slots: BTreeMap<NodeId, usize>,
    costs: BTreeMap<JobId, Vec<Vec<u64>>>,
    running: BTreeMap<AttemptId, (TaskId, NodeId)>,
    outputs: BTreeMap<TaskId, (AttemptId, NodeId)>,
    started: Vec<(u64, usize, usize)>,
    cancelled: BTreeSet<AttemptId>,
    endings: BTreeMap<JobId, Ending>,
}

impl World {
    fn with_nodes(slots: &[usize]) -> World {
        let mut world = World::default();
        (0..).zip(slots).for_each(|(node, &slots)| world.join(node, slots));
        world
    }

    fn join(&mut self, node: u32, slots: usize) {
        self.slots.insert(NodeId(node), slots);
        self.send(Event::NodeJoined(Node::new(NodeId(node), format!("n{node}"), slots)));
    }

    fn lose(&mut self, lost: NodeId) {
        self.slots.remove(&lost);
        self.running.retain(|_, (_, node)| *node != lost);
        let costs = &self.costs;
        self.outputs
            .retain(|task, (_, node)| *node != lost || task.stage.0 + 1 == costs[&task.job].len());
        self.send(Event::NodeLost(lost));
    }

    /// A chain of stages, each given by the costs of its tasks.
    fn submit(&mut self, job: u64, priority: i32, retries: u32, stages: Vec<Vec<u64>>) {
        let previous = |stage: usize| stage.checked_sub(1).map(StageId).into_iter().collect();
        let stage_inputs = (0..stages.len()).map(previous).collect();
        self.costs.insert(JobId(job), stages);
        let shape = JobShape { stage_inputs, priority, retries, ..JobShape::default() };
        self.send(Event::Submitted { job: JobId(job), shape });
    }

    fn end(&mut self, nth: usize, outcome: Outcome) {
        let attempt = *self.running.keys().nth(nth).unwrap();
        self.running.remove(&attempt);
        self.send(Event::Ended { attempt, outcome });
    }

    fn run_to_the_end(&mut self) {
        while !self.running.is_empty() {
            self.end(0, Outcome::Succeeded);
        }
    }

    fn assert_complete(&self, job: JobId, stage: usize) {
        for index in 0..self.costs[&job][stage].len() {
            assert!(self.outputs.contains_key(&TaskId { job, stage: StageId(stage), index }));
        }
    }

    fn send(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for command in self.scheduler.handle(event, Duration::ZERO) {
                events.extend(self.obey(command));
            }
        }
    }

    fn obey(&mut self, command: Command) -> Option<Event> {
        match command {
            Command::Plan { job, stage } => {
                let weight = |&total| Weight { indivisible: 0, total }.into();
                let tasks = self.costs[&job][stage.0].iter().map(weight).collect();
                return Some(Event::Planned { job, stage, tasks, may_steal: false });
            }
            Command::Cut { .. } => panic!("these tasks may not be cut"),
            Command::Begun(_) | Command::Recall(_) => panic!("these tasks are not calls"),
            Command::Reset { job, stage } => {
                assert!(self.outputs.keys().all(|task| (task.job, task.stage) != (job, stage)))
            }
            Command::Start { attempt, task, seat: Seat { node, .. }, .. } => {
                if let Some(input) = task.stage.0.checked_sub(1) {
                    self.assert_complete(task.job, input);
                }
                self.running.insert(attempt, (task, node));
                let busy = self.running.values().filter(|(_, other)| *other == node).count();
                assert!(busy <= self.slots[&node]);
                self.started.push((task.job.0, task.stage.0, task.index));
            }
            Command::Excuse(task) => assert!(task.stage.0 > 0, "a map has no input to lose"),
            Command::Cancel { attempt, .. } => assert!(self.cancelled.insert(attempt)),
            Command::Accept { attempt, task, node, .. } => {
                assert!(!self.cancelled.contains(&attempt));
                assert_eq!(self.outputs.insert(task, (attempt, node)), None);
            }
            Command::Discard { attempt, .. } => {
                self.outputs.retain(|_, (kept, _)| *kept != attempt)
            }
            Command::Finish { job, ending } => {
                let last = self.costs[&job].len() - 1;
                if ending == Ending::Succeeded {
                    self.assert_complete(job, last);
                }
                assert!(self.outputs.keys().all(|task| task.job != job || task.stage.0 == last));
                assert_eq!(self.endings.insert(job, ending), None);
            }
        }
        None
    }
}

fn map_task(index: usize) -> TaskId {
    TaskId { job: JobId(0), stage: StageId(0), index }
}

#[test]
fn the_heaviest_task_starts_first_and_reducers_wait_for_all_maps() {
    let mut world = World::with_nodes(&[2]);
    world.submit(0, 0, 0, vec![vec![1, 9, 5], vec![2, 3]]);
    world.run_to_the_end();
    assert_eq!(world.started, [(0, 0, 1), (0, 0, 2), (0, 0, 0), (0, 1, 1), (0, 1, 0)]);
    assert_eq!(world.endings[&JobId(0)], Ending::Succeeded);
}

#[test]
fn slots_go_by_priority_then_arrival() {
    let mut world = World::default();
    for (job, priority) in [(0, 0), (1, 5), (2, 0), (3, 5)] {
        world.submit(job, priority, 0, vec![vec![1]]);
    }
    world.join(0, 1);
    world.run_to_the_end();
    assert_eq!(world.started.iter().map(|start| start.0).collect::<Vec<_>>(), [1, 3, 0, 2]);
}

#[test]
fn a_job_keeps_its_slot_from_one_stage_to_the_next() {
    let mut world = World::with_nodes(&[1]);
    world.submit(0, 5, 0, vec![vec![1], vec![1]]);
    world.submit(1, 0, 0, vec![vec![1]]);
    world.run_to_the_end();
    assert_eq!(world.started.iter().map(|start| start.0).collect::<Vec<_>>(), [0, 0, 1]);
}

#[test]
fn a_task_out_of_retries_fails_the_job_and_cancels_its_siblings() {
    let mut world = World::with_nodes(&[2]);
    world.submit(0, 0, 1, vec![vec![1, 1]]);
    world.end(1, Outcome::Failed);
    assert!(world.endings.is_empty());
    world.end(1, Outcome::Failed);
    assert_eq!(world.endings[&JobId(0)], Ending::Failed(map_task(1)));
    assert_eq!(world.cancelled, [AttemptId(0)].into());
}

#[test]
fn bad_input_is_not_retried() {
    let mut world = World::with_nodes(&[1]);
    world.submit(0, 0, 5, vec![vec![1]]);
    world.end(0, Outcome::FailedForGood);
    assert_eq!(world.endings[&JobId(0)], Ending::Failed(map_task(0)));
}

#[test]
fn a_lost_node_costs_only_its_own_work_and_no_retry() {
    let mut world = World::with_nodes(&[1, 1]);
    world.submit(0, 0, 0, vec![vec![1, 1], vec![1, 1]]);
    world.end(0, Outcome::Succeeded);
    world.end(0, Outcome::Succeeded);
    world.started.clear();
    world.lose(NodeId(1));
    world.end(0, Outcome::Failed);
    world.run_to_the_end();
    assert_eq!(world.started, [(0, 0, 1), (0, 1, 0), (0, 1, 1)]);
    assert_eq!(world.endings[&JobId(0)], Ending::Succeeded);
}

proptest! {
    #[test]
    fn every_job_ends_whatever_fails(
        jobs in prop::collection::vec(
            prop::collection::vec(prop::collection::vec(0..9u64, 0..5), 1..5), 1..4),
        steps in prop::collection::vec((0..20u8, 0..100usize), 0..80),
    ) {
        let mut world = World::with_nodes(&[2, 1, 3]);
        let count = jobs.len();
        (0..).zip(jobs).for_each(|(job, stages)| world.submit(job, job as i32 % 2, 100, stages));
        for (step, (what, pick)) in (3..).zip(steps) {
            match what {
                0..3 => {
                    world.lose(*world.slots.keys().nth(pick % 3).unwrap());
                    world.join(step, 1 + pick % 2);
                }
                3 if pick < 30 => world.send(Event::Cancelled(JobId(0))),
                _ if world.running.is_empty() => {}
                4..7 => world.end(pick % world.running.len(), Outcome::Failed),
                7 => world.end(pick % world.running.len(), Outcome::Differed),
                _ => world.end(pick % world.running.len(), Outcome::Succeeded),
            }
        }
        world.run_to_the_end();
        prop_assert_eq!(world.endings.len(), count);
        prop_assert!(world.endings.values().skip(1).all(|ending| *ending == Ending::Succeeded));
    }
}
