//! Adds up the integers in an HBase table twice: by a job, and by a compute task for each region.
//!
//! It takes a URL such as `hbase://gateway/visits?columns=a:count`, and the usual flags.

use clap::Parser;
use trimtab::compute::{ComputeOptions, Task, TaskContext};
use trimtab::hbase::{self, Layout, Partition, Scan, Table};
use trimtab::rows::ReadOptions;
use trimtab::{Engine, EngineOptions, Job, JobOptions, Jobs, Plan, UserResult};

#[derive(Parser)]
struct Flags {
    url: Scan,
    #[command(flatten)]
    engine: EngineOptions,
}

fn sum_by_column(job: &Job) -> UserResult<Plan> {
    let mut scan = Scan::of_path(&job.arguments()[0])?;
    scan.layout = Some(Layout::Cells);
    let cells = job.read_rows([&scan], ReadOptions::default().columns(["qualifier", "value"]))?;
    let by_column = cells.records::<(String, i64)>().group_pairs(|(column, value), pairs| {
        pairs.emit(column.as_str(), *value);
        Ok(())
    });
    Ok(by_column.combine(|total, more| *total += more).collect())
}

fn sum_of_region(_: &TaskContext, region: Partition) -> UserResult<i64> {
    let mut sum = 0;
    for row in hbase::rows(&region.scan) {
        for cell in row?.cells {
            sum += trimtab::parse::<i64>(&cell.value)?;
        }
    }
    Ok(sum)
}

fn main() -> UserResult {
    let jobs = Jobs::default().with("by column", sum_by_column).with_function("sum", sum_of_region);
    trimtab::serve_if_worker(&jobs);
    let Flags { url, engine } = Flags::parse();
    let engine = Engine::start(jobs, &engine)?;

    let summary = engine.submit("by column", [url.to_string()], JobOptions::default())?.wait()?;
    for (column, sum) in summary.records::<(String, i64)>()? {
        println!("{column}\t{sum}");
    }

    let table = Table::open(&url)?;
    let task = |region: &Partition| Task::new("sum", region.clone());
    let sums = engine.compute(
        ComputeOptions::default(),
        move |_| Ok(table.partitions().iter().map(task).collect()),
        |sums| Ok(sums.values::<i64>()?),
    )?;
    println!("{:?}", sums.wait()?);
    Ok(())
}
