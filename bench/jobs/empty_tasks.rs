//! Runs one compute job of tasks that return their argument. Prints its seconds and the results' sum.

use std::time::Instant;

use clap::Parser;
use trimtab::compute::{ComputeOptions, Task};
use trimtab::{Engine, EngineOptions, Jobs, UserResult};

#[derive(Parser)]
struct Arguments {
    tasks: u64,
    #[command(flatten)]
    engine: EngineOptions,
}

fn main() -> UserResult {
    let jobs = Jobs::default().with_function("same", |_, number: u64| Ok(number));
    trimtab::serve_if_worker(&jobs);
    let Arguments { tasks, engine } = Arguments::parse();
    let started = Instant::now();
    let engine = Engine::start(jobs, &engine)?;
    let job = engine.compute(
        ComputeOptions::default(),
        move |_| Ok((0..tasks).map(|number| Task::new("same", number)).collect()),
        |results| Ok(results.values::<u64>()?.iter().sum::<u64>()),
    )?;
    let sum = job.wait()?;
    println!("{} {sum}", started.elapsed().as_secs_f64());
    Ok(())
}
