//! Makes a table of sales, sums each partition on that partition's node, and adds up the sums.
//!
//! It takes no arguments, and the usual flags such as `--executor processes`.

use clap::Parser;
use trimtab::compute::{ComputeOptions, Task, TaskContext};
use trimtab::rows::arrow_array::{cast::AsArray, types::Int64Type};
use trimtab::rows::{ColumnType, ReadOptions};
use trimtab::table::{Partition, Table};
use trimtab::{Engine, EngineOptions, Job, JobOptions, Jobs, Plan, UserResult};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    engine: EngineOptions,
}

fn create(job: &Job) -> UserResult<Plan> {
    let [sales, table] = job.paths(["SALES", "TABLE"])?;
    let rows = job.read_rows([sales], ReadOptions::default().typed("cents", ColumnType::Int))?;
    Ok(rows.write_table(table, ["shop"], 8)?)
}

fn sum(_: &TaskContext, partition: Partition) -> UserResult<i64> {
    let mut sum = 0;
    for batch in partition.read(["cents"])? {
        sum += batch?.column(0).as_primitive::<Int64Type>().iter().flatten().sum::<i64>();
    }
    Ok(sum)
}

fn main() -> UserResult {
    let jobs = Jobs::default().with("create", create).with_function("sum", sum);
    trimtab::serve_if_worker(&jobs);
    let engine = Engine::start(jobs, &Flags::parse().engine)?;

    let folder = tempfile::tempdir()?;
    let [sales, table] = ["sales.csv", "sales"].map(|name| folder.path().join(name));
    let rows: String = (1..=1000).map(|cents| format!("shop{},{cents}\n", cents % 50)).collect();
    std::fs::write(&sales, format!("shop,cents\n{rows}"))?;
    engine.submit("create", [&sales, &table], JobOptions::default())?.wait()?;

    let table = Table::open(table)?;
    let task = |partition: Partition| Task::new("sum", partition.clone()).on(partition.target());
    let total = engine.compute(
        ComputeOptions::default(),
        move |_| Ok(table.partitions().map(task).collect()),
        |sums| Ok(sums.values::<i64>()?.iter().sum::<i64>()),
    )?;
    println!("{}", total.wait()?);
    Ok(())
}
