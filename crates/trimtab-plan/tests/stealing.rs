//! Stealing and second attempts, in virtual time.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use trimtab_plan::scheduler::{
    Command, Event, JobShape, Outcome, Reading, Scheduler, Seat, Target, TaskShape,
};
use trimtab_plan::weighted::{Holder, Node};
use trimtab_plan::{AttemptId, JobId, NodeId};

const TICK: f64 = 0.015;

struct Cluster {
    slots: usize,
    tasks: Vec<Range<u64>>,
    /// The seconds that a unit takes in a slot.
    cost: fn(u64, usize) -> f64,
    start_up: f64,
    may_cut: bool,
    may_speculate: bool,
    /// Across a network, with each task placed near its input.
    is_cached: bool,
}

struct Attempt {
    task: usize,
    slot: usize,
    next: u64,
    /// Seconds of work in hand. It is negative while starting up.
    credit: f64,
    is_cancelled: bool,
}

impl Cluster {
    /// 32 slots, each with a task of 6 s.
    fn even() -> Cluster {
        let tasks = (0..32).map(|task| task * 6000..(task + 1) * 6000).collect();
        Cluster {
            slots: 32,
            tasks,
            cost: |_, _| 0.001,
            start_up: 0.02,
            may_cut: true,
            may_speculate: false,
            is_cached: false,
        }
    }

    /// Returns the seconds until the job ended, and the number of attempts.
    fn run(mut self) -> (f64, usize) {
        let (mut scheduler, target) = match self.is_cached {
            true => (Scheduler::across_a_network(), Target::Near([Holder::node(NodeId(0))].into())),
            false => (Scheduler::default(), Target::Anywhere),
        };
        let (task, mut running) =
            (TaskShape { target, ..TaskShape::default() }, BTreeMap::<AttemptId, Attempt>::new());
        let (mut now, mut started, mut accepted) = (0.0, 0, Vec::new());
        let shape = JobShape {
            stage_inputs: vec![vec![]],
            may_speculate: self.may_speculate,
            ..JobShape::default()
        };
        let mut events = VecDeque::from([
            Event::NodeJoined(Node::new(NodeId(0), "only", self.slots)),
            Event::Submitted { job: JobId(0), shape },
        ]);
        while now < 1000.0 {
            while let Some(event) = events.pop_front() {
                for command in scheduler.handle(event, Duration::from_secs_f64(now)) {
                    match command {
                        Command::Plan { job, stage } => {
                            let tasks = vec![task.clone(); self.tasks.len()];
                            events.push_back(Event::Planned { job, stage, tasks, may_steal: true });
                        }
                        Command::Start { attempt, task, seat: Seat { slot, .. }, .. } => {
                            let (task, next) = (task.index, self.tasks[task.index].start);
                            running.insert(
                                attempt,
                                Attempt {
                                    task,
                                    slot,
                                    next,
                                    credit: -self.start_up,
                                    is_cancelled: false,
                                },
                            );
                            started += 1;
                        }
                        Command::Cut { attempt, pieces, .. } => {
                            let left =
                                running.get(&attempt).and_then(|victim| self.cut(victim, pieces));
                            events.push_back(Event::Cut { attempt, left });
                        }
                        Command::Cancel { attempt, .. } => {
                            running.entry(attempt).and_modify(|loser| loser.is_cancelled = true);
                        }
                        Command::Accept { task, .. } => accepted.push(task.index),
                        Command::Discard { .. } => {}
                        other @ (Command::Begun(_)
                        | Command::Recall(_)
                        | Command::Excuse(_)
                        | Command::Reset { .. }) => {
                            panic!("{other:?}")
                        }
                        Command::Finish { .. } => {
                            accepted.sort();
                            assert!(accepted.into_iter().eq(0..self.tasks.len()));
                            return (now, started);
                        }
                    }
                }
            }
            now += TICK;
            events.extend(self.tick(&mut running));
        }
        panic!("the job never ended");
    }

    fn cut(&mut self, victim: &Attempt, pieces: u32) -> Option<u64> {
        let end = self.tasks[victim.task].end;
        let given = Some((end - victim.next) / u64::from(pieces))
            .filter(|&given| given > 0 && self.may_cut)?;
        self.tasks[victim.task].end -= given;
        self.tasks.push(end - given..end);
        Some(end - given - victim.next)
    }

    fn tick(&self, running: &mut BTreeMap<AttemptId, Attempt>) -> Vec<Event> {
        let mut readings = Vec::new();
        for (&id, attempt) in running.iter_mut() {
            let Range { start, end } = self.tasks[attempt.task];
            attempt.credit += TICK;
            while attempt.next < end && attempt.credit >= (self.cost)(attempt.next, attempt.slot) {
                attempt.credit -= (self.cost)(attempt.next, attempt.slot);
                attempt.next += 1;
            }
            let warm_up = (attempt.next > start).then(|| Duration::from_secs_f64(self.start_up));
            readings.push((
                id,
                Reading { done: attempt.next - start, left: end - attempt.next, warm_up },
            ));
        }
        let ended = running
            .extract_if(.., |_, one| one.is_cancelled || one.next == self.tasks[one.task].end);
        let ended = ended.map(|(attempt, _)| Event::Ended { attempt, outcome: Outcome::Succeeded });
        [Event::Progress(readings)].into_iter().chain(ended).collect()
    }
}

#[test]
fn even_work_is_left_alone() {
    assert_eq!(Cluster::even().run().1, 32);
}

#[test]
fn one_task_spreads_over_all_slots() {
    let (seconds, _) =
        Cluster { tasks: std::iter::once(0..192_000).collect(), ..Cluster::even() }.run();
    assert!(seconds < 6.0 * 1.05, "{seconds}");
}

#[test]
fn cost_that_size_does_not_predict_is_shared() {
    let cost = |unit, _| if (40_000..41_920).contains(&unit) { 0.101 } else { 0.001 };
    let (seconds, _) = Cluster { cost, ..Cluster::even() }.run();
    assert!(seconds < 12.0 * 1.1, "{seconds}");
}

#[test]
fn a_slow_slot_is_relieved() {
    let cost = |_, slot| if slot == 3 { 0.01 } else { 0.001 };
    let (seconds, _) = Cluster { cost, ..Cluster::even() }.run();
    assert!(seconds < 6.0 * 1.1, "{seconds}");
}

#[test]
fn code_that_is_slow_to_start_is_not_robbed_again_and_again() {
    let tasks = std::iter::once(0..8000).collect();
    let (seconds, _) = Cluster { slots: 8, tasks, start_up: 5.0, ..Cluster::even() }.run();
    assert!(seconds < 7.0, "{seconds}");
}

#[test]
fn work_that_cannot_be_cut_gets_a_second_attempt_only_if_the_job_allows_it() {
    let cost = |_, slot| if slot == 3 { 0.01 } else { 0.001 };
    let run =
        |may_speculate| Cluster { cost, may_cut: false, may_speculate, ..Cluster::even() }.run();
    assert!(matches!(run(false), (60.0..61.0, 32)));
    assert!(matches!(run(true), (12.0..13.0, 33)));
}

#[test]
fn a_task_near_its_input_is_robbed_for_being_long_but_not_for_a_pause() {
    let cached = |units, cost| {
        let tasks = std::iter::once(0..units).collect();
        Cluster { slots: 4, tasks, cost, is_cached: true, ..Cluster::even() }.run()
    };
    assert_eq!(cached(1000, |unit, _| if unit == 100 { 0.8 } else { 0.001 }).1, 1);
    assert_eq!(cached(3000, |unit, _| if unit == 2500 { 0.8 } else { 0.001 }).1, 1);
    assert!(cached(40_000, |_, _| 0.001).0 < 14.0);
}
