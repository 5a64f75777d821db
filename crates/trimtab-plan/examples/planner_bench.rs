//! Prints the tables of docs/benchmarks.md: `cargo run --release -p trimtab-plan --example planner_bench`.
//!
//! Fails if the planner is slower than the greedy rule on any instance with a million splits.

#[path = "../tests/placement/instances.rs"]
mod instances;

use std::process::ExitCode;
use std::time::Instant;

use instances::{Family, families, nodes};
use trimtab_plan::weighted::{Plan, Planner};

const INSTANCES: u64 = 300;
const RUNS: usize = 11;

fn planner(family: Family, count: usize) -> Planner {
    Planner::new(&nodes(count), family.weights()).expect("the families are valid")
}

fn local_percent(plan: &Plan) -> f64 {
    100.0 * plan.local_bytes as f64 / plan.bytes as f64
}

fn means<const N: usize>(measure: impl FnMut(u64) -> [f64; N]) -> [f64; N] {
    let rows: Vec<_> = (0..INSTANCES).map(measure).collect();
    std::array::from_fn(|column| rows.iter().map(|row| row[column]).sum::<f64>() / INSTANCES as f64)
}

fn equal_sizes() {
    println!("2,000 equal splits on 100 nodes, mean of {INSTANCES}: greedy / trimtab / optimum\n");
    println!("| Placement | Remote weight | Heaviest node | Local % |\n|---|---|---|---|");
    for family in families() {
        let planner = planner(family, 100);
        let [a, b, c, d, e, f] = means(|seed| {
            let splits = family.splits(2_000, 100, 0.0, seed);
            let (greedy, ours) = (planner.greedy_mappers(&splits), planner.mappers(&splits));
            let (best, local, is_reached) = family.optimum(&splits, 100);
            assert!(is_reached || ours.heaviest == best, "the optimum is not proven");
            let local = local as f64 / 20.0;
            [
                greedy.heaviest,
                ours.heaviest,
                best,
                local_percent(&greedy),
                local_percent(&ours),
                local,
            ]
        });
        let Family { name, remote, .. } = family;
        println!("| {name} | {remote} | {a:.0} / {b:.0} / {c:.0} | {d:.1} / {e:.1} / {f:.1} |");
    }
}

fn log_normal_sizes() {
    println!("\n2,000 log-normal splits on 100 nodes, mean of {INSTANCES}: greedy / trimtab\n");
    println!(
        "| Placement | Remote weight | Heaviest over the bound | Local bytes % | trimtab's worst | Above 1.02 |"
    );
    println!("|---|---|---|---|---|---|");
    for family in families() {
        let planner = planner(family, 100);
        let (mut worst, mut misses) = (0.0_f64, 0);
        let [a, b, c, d] = means(|seed| {
            let splits = family.splits(2_000, 100, 1.0, seed);
            let (greedy, ours) = (planner.greedy_mappers(&splits), planner.mappers(&splits));
            let bound = family.lower_bound(&splits, 100);
            worst = worst.max(ours.heaviest / bound);
            misses += usize::from(ours.heaviest > 1.02 * bound);
            [
                greedy.heaviest / bound,
                ours.heaviest / bound,
                local_percent(&greedy),
                local_percent(&ours),
            ]
        });
        let Family { name, remote, .. } = family;
        println!(
            "| {name} | {remote} | {a:.3} / {b:.3} | {c:.1} / {d:.1} | {worst:.3} | {misses} |"
        );
    }
}

/// Says whether the planner was never slower.
fn speed() -> bool {
    println!("\n1,000,000 splits on 1,000 nodes, median of {RUNS} runs: greedy / trimtab\n");
    println!(
        "| Sizes | Placement | Remote weight | Milliseconds | Heaviest over the bound | Local bytes % |"
    );
    println!("|---|---|---|---|---|---|");
    let mut is_never_slower = true;
    for (sizes, sigma) in [("Equal", 0.0), ("Log-normal", 1.0)] {
        for family in families() {
            let planner = planner(family, 1_000);
            let splits = family.splits(1_000_000, 1_000, sigma, 0);
            let mut runs = [Vec::new(), Vec::new()];
            for _ in 0..RUNS {
                for (rule, runs) in
                    [Planner::greedy_mappers, Planner::mappers].iter().zip(&mut runs)
                {
                    let start = Instant::now();
                    let plan = rule(&planner, &splits);
                    runs.push((start.elapsed(), plan.heaviest, local_percent(&plan)));
                }
            }
            let bound = family.lower_bound(&splits, 1_000);
            let [(a, c, e), (b, d, f)] = runs.map(|mut runs| {
                runs.sort_by_key(|run| run.0);
                let (time, heaviest, local) = runs[RUNS / 2];
                (time.as_secs_f64() * 1e3, heaviest / bound, local)
            });
            is_never_slower &= b <= a;
            let Family { name, remote, .. } = family;
            println!(
                "| {sizes} | {name} | {remote} | {a:.0} / {b:.0} | {c:.3} / {d:.3} | {e:.1} / {f:.1} |"
            );
        }
    }
    is_never_slower
}

fn main() -> ExitCode {
    equal_sizes();
    log_normal_sizes();
    if speed() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
