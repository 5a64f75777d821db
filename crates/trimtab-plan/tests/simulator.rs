//! Placement and failover in virtual time. The simulator itself checks that no slot is overfilled,
//! that no task starts without its input, and that the accepted work adds up.

use trimtab_plan::simulator::{Change, Described, Moment, Rule, Simulation, Stage, Task};
use trimtab_plan::weighted::Node;
use trimtab_plan::{NodeId, StageId};

const JOB: Described = Described {
    maps: 2000,
    map_seconds: 10.0,
    spread: 0.0,
    copies: 3,
    empty_nodes: 0.0,
    reduce_seconds: 0.0,
    reducers: None,
    may_steal: false,
    seed: 0,
};

fn node(id: u32, slots: usize) -> Node {
    Node::new(NodeId(id), format!("n{id}"), slots)
}

fn cluster(nodes: u32, slots: usize, job: Described) -> Simulation {
    let stages = job.stages(nodes as usize, slots);
    let nodes = (0..nodes).map(|id| node(id, slots)).collect();
    Simulation { nodes, stages, remote_surcharge: 0.5, ..Simulation::default() }
}

/// Tasks of one second that are held by the first node, and take three anywhere else.
fn all_on_one_node(nodes: u32, tasks: usize) -> Simulation {
    let task = Task { seconds: 1.0, holders: vec![NodeId(0)], ..Task::default() };
    Simulation {
        stages: vec![Stage { tasks: vec![task; tasks], ..Stage::default() }],
        weights: "remote-mapper=300".parse().unwrap(),
        remote_surcharge: 2.0,
        ..cluster(nodes, 1, JOB)
    }
}

#[test]
fn even_tasks_run_where_their_input_is() {
    let simulation = cluster(50, 4, JOB);
    let ours = simulation.run().unwrap();
    assert_eq!((ours.seconds, ours.local_share), (100.0, Some(1.0)));
    let greedy = Simulation { rule: Rule::Greedy, ..simulation }.run().unwrap();
    assert!(greedy.seconds > 110.0 && greedy.local_share < Some(0.9), "{greedy:?}");
}

#[test]
fn uneven_tasks_end_near_the_floor() {
    let simulation = cluster(50, 4, Described { spread: 1.0, may_steal: true, ..JOB });
    let floor = simulation.stages[0].tasks.iter().map(|task| task.seconds).sum::<f64>() / 200.0;
    let forecast = simulation.run().unwrap();
    assert!(forecast.seconds < 1.05 * floor && forecast.local_share > Some(0.9), "{forecast:?}");
    assert_eq!(simulation.run().unwrap(), forecast);
}

#[test]
fn many_short_tasks_that_prefer_one_node_do_not_leave_the_others_idle() {
    let forecast = all_on_one_node(10, 400).run().unwrap();
    // Each second, the holder does one task and the other nine do three between them.
    assert!((100.0..=103.0).contains(&forecast.seconds), "{forecast:?}");
}

#[test]
fn an_idle_node_leaves_a_task_that_would_soon_run_locally() {
    let forecast = all_on_one_node(10, 2).run().unwrap();
    assert_eq!((forecast.seconds, forecast.local_share), (2.0, Some(1.0)));
}

#[test]
fn a_node_that_joins_takes_its_part() {
    let mut simulation = cluster(10, 2, Described { maps: 400, ..JOB });
    simulation.weights = "remote-mapper=150".parse().unwrap();
    simulation.changes = vec![(Moment::Seconds(50.0), Change::Join(node(10, 30)))];
    // 300 tasks are left then, and the old and the new slots each do two a second.
    let forecast = simulation.run().unwrap();
    assert!(forecast.seconds <= 130.0, "{forecast:?}");
}

#[test]
fn a_job_survives_the_loss_of_any_node_at_every_step() {
    for seed in 0..4 {
        let may_steal = seed % 2 == 0;
        let job = Described { maps: 12, map_seconds: 0.2, spread: 1.0, may_steal, seed, ..JOB };
        let mut simulation = cluster(3, 2, Described { copies: 1, reduce_seconds: 1.0, ..job });
        simulation.weights = "remote-mapper=150,remote-reducer=150".parse().unwrap();
        // A join of the first stage with the second.
        let last = Stage { inputs: vec![StageId(0), StageId(1)], ..simulation.stages[1].clone() };
        simulation.stages.push(last);
        let calm = simulation.run().unwrap();
        for (step, lost) in (0..calm.steps).flat_map(|step| (0..3).map(move |lost| (step, lost))) {
            simulation.changes = vec![
                (Moment::Step(step), Change::Lose(NodeId(lost))),
                (Moment::Step(step + 7), Change::Join(node(3, 2))),
                (Moment::Step(step + 15), Change::Lose(NodeId((lost + 1) % 3))),
            ];
            let forecast = simulation.run().unwrap();
            assert!(forecast.is_complete, "seed {seed}, node {lost} at step {step}");
            assert!(forecast.seconds < 5.0 * calm.seconds, "{forecast:?} against {calm:?}");
        }
    }
}

#[test]
fn lost_map_output_is_paid_for_again() {
    let mut simulation =
        cluster(4, 1, Described { maps: 4, copies: 0, reduce_seconds: 8.0, ..JOB });
    assert_eq!(simulation.run().unwrap().seconds, 12.0);
    simulation.changes = vec![(Moment::Seconds(11.0), Change::Lose(NodeId(2)))];
    let forecast = simulation.run().unwrap();
    // The map runs again when a slot is free at 12 s, and then the reducer that was lost.
    assert_eq!((forecast.seconds, forecast.attempts), (24.0, 10));
    assert!(!Simulation { rule: Rule::Greedy, ..simulation }.run().unwrap().is_complete);
}

#[test]
fn one_long_task_spreads_over_thousands_of_slots() {
    let job = Described { maps: 1, map_seconds: 40_000.0, copies: 0, may_steal: true, ..JOB };
    let forecast = Simulation { start_up: 0.01, ..cluster(500, 8, job) }.run().unwrap();
    // Shared evenly from the start, it would take 10 s.
    assert!(forecast.seconds < 12.0 && forecast.steals < 10 * 4000, "{forecast:?}");
}

#[test]
fn requests_grow_with_maps_plus_reducers() {
    let counts = |maps, reducers| {
        let job = Described { maps, reduce_seconds: 1000.0, reducers: Some(reducers), ..JOB };
        let forecast = cluster(50, 4, job).run().unwrap();
        assert_eq!(forecast.fetches, 50 * reducers as u64);
        forecast.messages
    };
    for (maps, reducers) in [(1000, 200), (8000, 200), (1000, 1600), (8000, 1600)] {
        let messages = counts(maps, reducers);
        assert!(messages < 5 * (maps + reducers) as u64, "{maps} by {reducers}: {messages}");
    }
}
