//! Sampled plans and contract checks on typed jobs.

use std::num::NonZeroU32;

use trimtab::{
    Balancer, BalancerSettings, Chopping, EngineOptions, ExecutorKind, Grouped, Job, JobOptions,
    Jobs, SampledPlan, fields, parse,
};

use crate::support::*;

pub const STORIES: &[crate::Story] = crate::stories![
    a_job_puts_each_record_where_its_plan_alone_would,
    a_contract_check_passes_a_sum_and_fails_a_mean,
];

fn grouped(job: &Job) -> Grouped<u64, u64> {
    input(job).group_pairs(|line, pairs| {
        let number: u64 = parse(line)?;
        pairs.emit(number % 2 * (number % 201), number);
        Ok(())
    })
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("planned", |job| {
        let rows = grouped(job).order_by(|number| *number).reduce_concat(|key, numbers, out| {
            numbers.for_each(|number| out.emit((*key, number)));
            Ok(())
        });
        Ok(rows.write_tsv(path(job, "out")))
    })
    .with("planned-join", |job| {
        let sums = grouped(job).combine(|total, more| *total += more).group_by(|(key, _)| *key);
        Ok(sums.join(grouped(job)).collect())
    })
    .with("checked", |job| {
        let is_mean = argument(job, 0) == "mean";
        let merge =
            move |total: &mut u64, more| *total = (*total + more) / (1 + u64::from(is_mean));
        Ok(grouped(job).reduce_merge(|_, numbers| Ok(numbers.sum::<u64>()), merge).collect())
    })
}

fn a_job_puts_each_record_where_its_plan_alone_would(executor: ExecutorKind) {
    let sandbox = Sandbox::new([numbers(0..30_000)]);
    let settings =
        BalancerSettings { chopping: Some(Chopping::Range), max_sample: 1.0, ..Default::default() };
    let balancer =
        Balancer::new(NonZeroU32::new(5).unwrap(), settings, Default::default()).unwrap();
    let resources = EngineOptions { scratch: Some(sandbox.path("scratch")), ..Default::default() };
    let plan = balancer.plan(&crate::jobs(), "planned", [sandbox.path("")], &resources).unwrap();
    assert!(plan.is_confident() && plan.shares().iter().all(|&share| share < 0.23), "{plan}");
    plan.save(&sandbox.path("plan.json"), false).unwrap();
    let plan = SampledPlan::from_json(plan.to_json().as_bytes()).unwrap();

    let options = JobOptions { plan: Some(sandbox.path("plan.json")), ..options() };
    let engine = sandbox.engine(executor, 2, 64 * MIB);
    assert_fails(
        sandbox.submit(&engine, "planned-join", options.clone()).and_then(finish),
        &["without a join"],
    );
    assert_eq!(
        finish(sandbox.submit(&engine, "planned", options).unwrap()).unwrap().output_records,
        30_000
    );
    for (part, lines) in (0..).zip(sandbox.parts()) {
        for line in lines {
            let [key, number] = fields(&line).unwrap().map(|field| parse::<u64>(field).unwrap());
            assert_eq!(plan.partition(key, number, &[], 0), part);
        }
    }
}

fn a_contract_check_passes_a_sum_and_fails_a_mean(executor: ExecutorKind) {
    let sandbox = Sandbox::new([numbers(0..3000)]);
    let engine = sandbox.engine(executor, 2, 64 * MIB);
    let run = |job| {
        finish(
            sandbox.submit(&engine, job, JobOptions { check_contract: true, ..options() }).unwrap(),
        )
    };
    let sums = run("checked sum").unwrap().records::<(u64, u64)>().unwrap();
    assert_eq!(sums.iter().map(|(_, sum)| sum).sum::<u64>(), (0..3000).sum::<u64>());
    assert_fails(run("checked mean"), &["key ", "contract check failed"]);
}
