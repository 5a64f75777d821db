//! The order in which tasks get slots: servers in turn, and short calls in batches.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::time::Duration;

use proptest::prelude::*;
use trimtab_plan::affinity::AffinityKey;
use trimtab_plan::scheduler::{
    Command, Ending, Event, JobShape, Outcome, Scheduler, Seat, Target, TaskShape, Weight,
};
use trimtab_plan::weighted::{Holder, Node};
use trimtab_plan::{AttemptId, JobId, NodeId, TaskId};

/// Runs jobs of one stage. Each slot works through what it was given.
#[derive(Default)]
struct World {
    scheduler: Scheduler,
    now: Duration,
    tasks: BTreeMap<JobId, Vec<TaskShape>>,
    given: BTreeMap<Seat, VecDeque<(AttemptId, TaskId)>>,
    started: Vec<TaskId>,
    accepted: Vec<(TaskId, NodeId)>,
    endings: BTreeMap<JobId, Ending>,
}

impl World {
    fn with_nodes(slots: &[usize]) -> World {
        let mut world = World::default();
        (0..).zip(slots).for_each(|(id, &slots)| world.join(id, slots));
        world
    }

    fn join(&mut self, id: u32, slots: usize) {
        self.send(Event::NodeJoined(Node::new(NodeId(id), format!("n{id}"), slots)));
    }

    fn submit(&mut self, job: u64, shape: JobShape, tasks: Vec<TaskShape>) {
        self.tasks.insert(JobId(job), tasks);
        let shape = JobShape { stage_inputs: vec![Vec::new()], ..shape };
        self.send(Event::Submitted { job: JobId(job), shape });
    }

    /// Ends what one of the busy slots is running, ten microseconds on. False if there is none.
    fn step(&mut self, pick: usize, outcome: Outcome) -> bool {
        self.given.retain(|_, given| !given.is_empty());
        let busy = self.given.len().max(1);
        let given = self.given.values_mut().nth(pick % busy);
        let Some((attempt, _)) = given.and_then(VecDeque::pop_front) else { return false };
        self.now += Duration::from_micros(10);
        self.send(Event::Ended { attempt, outcome });
        true
    }

    fn run_to_the_end(&mut self) {
        let _ = (0..).find(|&pick| !self.step(pick, Outcome::Succeeded));
    }

    fn outstanding(&self) -> impl Iterator<Item = TaskId> {
        self.given.values().flatten().map(|&(_, task)| task)
    }

    fn reading(&self, server: &str) -> usize {
        let server_of = |task: &TaskId| self.tasks[&task.job][task.index].server.as_deref();
        self.outstanding().filter(|task| server_of(task) == Some(server)).count()
    }

    fn send(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for command in self.scheduler.handle(event, self.now) {
                match command {
                    Command::Plan { job, stage } => {
                        let tasks = self.tasks[&job].clone();
                        events.push_back(Event::Planned { job, stage, tasks, may_steal: false });
                    }
                    Command::Start { attempt, task, seat, .. } => {
                        self.given.entry(seat).or_default().push_back((attempt, task));
                        self.started.push(task);
                    }
                    Command::Recall(seat) => {
                        let given = self.given.entry(seat).or_default();
                        let behind = given.split_off(given.len().min(1)).into_iter();
                        let outcome = Outcome::Returned;
                        events.extend(behind.map(|(attempt, _)| Event::Ended { attempt, outcome }));
                    }
                    Command::Accept { task, node, .. } => self.accepted.push((task, node)),
                    Command::Finish { job, ending } => {
                        assert_eq!(self.endings.insert(job, ending), None)
                    }
                    _ => {}
                }
            }
        }
    }
}

/// One task for each letter, read from the server of that name. Earlier ones are heavier.
fn on_servers(letters: &str) -> Vec<TaskShape> {
    let task = |(index, letter): (usize, char)| TaskShape {
        server: Some(letter.to_string().into()),
        ..Weight { indivisible: 0, total: 1000 - index as u64 }.into()
    };
    letters.chars().enumerate().map(task).collect()
}

fn capped(reads: usize) -> JobShape {
    JobShape { reads_per_server: NonZeroUsize::new(reads), ..JobShape::default() }
}

fn calls(priority: i32) -> JobShape {
    JobShape { priority, is_calls: true, ..JobShape::default() }
}

#[test]
fn servers_take_turns_whatever_their_tasks_weigh() {
    for slots in [&[1][..], &[1, 2]] {
        let mut world = World::with_nodes(slots);
        world.submit(0, JobShape::default(), on_servers("aaabbbccc"));
        world.run_to_the_end();
        let order: Vec<usize> = world.started.iter().map(|task| task.index).collect();
        assert_eq!(order, [0, 3, 6, 1, 4, 7, 2, 5, 8]);
    }
}

#[test]
fn a_full_server_holds_back_only_its_own_tasks_in_any_job() {
    let mut world = World::with_nodes(&[8]);
    world.submit(0, capped(2), on_servers("aaaaaab"));
    world.submit(1, capped(2), on_servers("aabbc"));
    assert_eq!(["a", "b", "c"].map(|server| world.reading(server)), [2, 2, 1]);
    while world.step(0, Outcome::Succeeded) {
        assert!(world.reading("a") <= 2 && world.reading("b") <= 2);
    }
    assert_eq!(world.accepted.len(), 12);
}

#[test]
fn map_tasks_start_on_their_holders_under_any_of_their_names() {
    let mut world = World::with_nodes(&[1, 1, 1]);
    let near =
        |host| TaskShape { target: Target::Near(vec![Holder::host(host)]), ..Default::default() };
    world.submit(0, JobShape::default(), ["n2.example", "N0", "n1:9866"].map(near).into());
    world.run_to_the_end();
    world.accepted.sort();
    assert!(world.accepted.iter().map(|(_, node)| node.0).eq([2, 0, 1]));
}

/// One slot that is well into 10,000 short calls.
fn in_full_flow() -> World {
    let mut world = World::with_nodes(&[1]);
    world.submit(0, calls(0), vec![TaskShape::default(); 10_000]);
    (0..1000).for_each(|_| assert!(world.step(0, Outcome::Succeeded)));
    assert!(world.outstanding().count() >= 100);
    world
}

#[test]
fn a_higher_priority_overtakes_calls_that_a_slot_holds() {
    let mut world = in_full_flow();
    world.submit(1, calls(1), vec![TaskShape::default()]);
    (0..2).for_each(|_| assert!(world.step(0, Outcome::Succeeded)));
    assert_eq!(world.endings[&JobId(1)], Ending::Succeeded);
}

#[test]
fn calls_behind_a_long_one_are_taken_back() {
    let mut world = in_full_flow();
    world.now += Duration::from_millis(15);
    world.send(Event::Progress(Vec::new()));
    assert_eq!(world.outstanding().count(), 1);
    world.run_to_the_end();
    assert!(world.accepted.iter().map(|(task, _)| task.index).eq(0..10_000));
}

proptest! {
    #[test]
    fn every_task_is_accepted_once_where_it_may_run(
        jobs in prop::collection::vec(prop::collection::vec((0..4u8, 0..4u8, -1..2), 0..40), 1..4),
        steps in prop::collection::vec((0..30u8, 0..100usize), 0..120),
    ) {
        let mut world = World::with_nodes(&[2, 1, 3]);
        let task = |&(target, server, priority): &(u8, u8, i32)| TaskShape {
            priority,
            server: (server > 1).then(|| server.to_string().into()),
            target: match target {
                0 => Target::Anywhere,
                1 => Target::Near(vec![Holder::node(NodeId(server.into()))]),
                2 => Target::OneOf([NodeId(0), NodeId(2)].into()),
                _ => Target::Home(AffinityKey::of_partition(server.into())),
            },
            ..TaskShape::default()
        };
        for (job, tasks) in (0..).zip(&jobs) {
            let shape = JobShape { is_calls: job != 1, retries: 200, ..capped(2) };
            world.submit(job, shape, tasks.iter().map(task).collect());
        }
        for (what, pick) in steps {
            match what {
                0 => {
                    let node = NodeId(1 + pick as u32 % 2);
                    world.given.retain(|seat, _| seat.node != node);
                    world.send(Event::NodeLost(node));
                    world.join(node.0, 1 + pick % 3);
                }
                1 => world.send(Event::Prioritized { job: JobId(pick as u64 % 3), priority: pick as i32 % 5 }),
                2 if pick < 30 => world.send(Event::Cancelled(JobId(0))),
                3 => {
                    world.now += Duration::from_millis(15);
                    world.send(Event::Progress(Vec::new()));
                }
                4..8 => drop(world.step(pick, Outcome::Failed)),
                _ => drop(world.step(pick, Outcome::Succeeded)),
            }
            prop_assert!(world.reading("2") <= 2 && world.reading("3") <= 2);
        }
        world.run_to_the_end();
        world.accepted.sort();
        for (job, tasks) in (0..).map(JobId).zip(&jobs) {
            let accepted = world.accepted.iter().filter(|(task, _)| task.job == job);
            prop_assert!(accepted.clone().all(|(task, node)| tasks[task.index].0 != 2 || node.0 != 1));
            let is_whole = accepted.map(|(task, _)| task.index).eq(0..tasks.len());
            prop_assert!(is_whole || world.endings[&job] == Ending::Cancelled);
        }
    }
}
