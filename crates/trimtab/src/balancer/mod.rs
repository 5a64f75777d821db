//! Plans a job's first shuffle before it runs, from a sample of what its mapper writes.

mod file;
mod sample;

use std::ffi::OsString;
use std::num::NonZeroU32;

use clap::builder::TypedValueParser;
use trimtab_io::{Scratch, list_inputs, plan_splits};
use trimtab_plan::{Goal, shuffled};

use crate::job::JobSpec;
use crate::plan::{Ranging, StageInput};
use crate::{Chopping, CostModel, EngineOptions, Error, JobOptions, Jobs, Result};
pub use file::SampledPlan;
use file::{Stored, VERSION};

const MOST_REDUCERS: u32 = 100_000;
/// Splits are sized so that the cap allows about this many, within these bounds in bytes.
const SPLITS_IN_CAP: f64 = 2000.0;
const SPLIT_BYTES: (f64, f64) = (2048.0, 65536.0);
const MOST_SPLITS: usize = 1 << 20;
/// Sampling stops once it holds this many keys, counted once for each split that has them.
const MOST_SIGHTINGS: usize = 2 << 20;

/// What a [`Balancer`] must achieve, and how much it may read.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Sampling", about = None, long_about = None)]
pub struct BalancerSettings {
    /// How to cut large keys, if the job allows it. Only range keeps a key's values in order
    #[arg(long, value_name = "HOW", value_parser = clap::builder::PossibleValuesParser::new(["hash", "round-robin", "range"]).map(chopping))]
    pub chopping: Option<Chopping>,

    /// By how much a reducer may exceed its planned load
    #[arg(long, value_name = "PART", default_value_t = BalancerSettings::default().max_load_factor)]
    pub max_load_factor: f64,

    /// The probability that none exceeds it: at least 0.5, and below 1
    #[arg(long, value_name = "P", default_value_t = BalancerSettings::default().confidence)]
    pub confidence: f64,

    /// The most of the input to read, from above 0 to 1
    #[arg(long, value_name = "PART", default_value_t = BalancerSettings::default().max_sample)]
    pub max_sample: f64,

    /// The fewest splits to read, whatever the cap
    #[arg(long, value_name = "N", default_value_t = BalancerSettings::default().min_splits)]
    pub min_splits: usize,

    /// Chooses the splits
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

fn chopping(name: String) -> Chopping {
    match &name[..] {
        "hash" => Chopping::Hash,
        "range" => Chopping::Range,
        _ => Chopping::RoundRobin,
    }
}

impl Default for BalancerSettings {
    fn default() -> BalancerSettings {
        BalancerSettings {
            chopping: None,
            max_load_factor: 0.05,
            confidence: 0.95,
            max_sample: 0.01,
            min_splits: 5,
            seed: 0,
        }
    }
}

/// Makes [`SampledPlan`]s. Jobs balance themselves without one; a plan is for a fixed number of
/// parts that must be known beforehand, or for partitioning outside trimtab.
#[derive(Clone, Debug)]
pub struct Balancer {
    reducers: u32,
    settings: BalancerSettings,
    cost: CostModel,
}

impl Balancer {
    /// Refuses settings that make no sense.
    pub fn new(
        reducers: NonZeroU32,
        settings: BalancerSettings,
        cost: CostModel,
    ) -> Result<Balancer> {
        let BalancerSettings { max_load_factor, confidence, max_sample, min_splits, .. } = settings;
        let rules = [
            (reducers.get() <= MOST_REDUCERS, "--reducers can be at most 100000"),
            (
                max_load_factor > 0.0 && max_load_factor.is_finite(),
                "--max-load-factor must be above 0",
            ),
            ((0.5..1.0).contains(&confidence), "--confidence must be at least 0.5, and below 1"),
            (max_sample > 0.0 && max_sample <= 1.0, "--max-sample must be above 0, and at most 1"),
            (min_splits >= 2, "--min-splits must be at least 2"),
        ];
        match rules.iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(Error::Usage((*rule).into())),
            None => Ok(Balancer { reducers: reducers.get(), settings, cost }),
        }
    }

    /// Runs the mapper of the named job on random splits, on threads of this process, until the plan
    /// holds or the cap is reached. The job's output is not touched.
    pub fn plan(
        &self,
        jobs: &Jobs,
        name: &str,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
        resources: &EngineOptions,
    ) -> Result<SampledPlan> {
        let BalancerSettings {
            chopping,
            max_load_factor,
            confidence,
            max_sample,
            min_splits,
            seed,
        } = self.settings;
        let job = jobs.build(JobSpec::new(name, arguments, JobOptions::default()))?;

        let StageInput::Files { paths, .. } = &job.plan.stages[0].input else {
            unreachable!("a job starts from files")
        };
        if paths.is_empty() {
            return Err(Error::Usage(
                "a plan is sampled from files, not from persisted data".into(),
            ));
        }
        let shuffle = job.plan.first_shuffle()?;
        shuffle.check_plan(self.reducers, chopping)?;
        let files = list_inputs(paths)?;
        if let Some(pipe) = files.iter().find(|file| file.size.is_none()) {
            return Err(Error::Usage(format!(
                "{} cannot be sampled, since it is not a file",
                pipe.name
            )));
        }
        let bytes = files.iter().filter_map(|file| file.size).sum::<u64>() as f64;
        let split_bytes = (bytes * max_sample / SPLITS_IN_CAP).clamp(SPLIT_BYTES.0, SPLIT_BYTES.1);
        let splits = plan_splits(&files, ((bytes / split_bytes) as usize).clamp(1, MOST_SPLITS));
        let cap = ((splits.len() as f64 * max_sample) as usize).max(min_splits).min(splits.len());

        let scratch = Scratch::create(&resources.scratch())?;
        let has_partitioner = matches!(shuffle.ranging, Ranging::Partitions(_));
        let sampler = sample::Sampler {
            balancer: self,
            job: &job,
            layout: shuffle.layout,
            has_partitioner,
            budget: resources.budget()?,
            scratch: scratch.path(),
        };
        let goal = Goal { reducers: self.reducers, chopping, max_load_factor, confidence };
        let (order, mut sample) = (shuffled(splits.len(), seed), Vec::new());
        let estimate = loop {
            let round = &order[sample.len()..(2 * sample.len()).max(min_splits).min(cap)];
            sample.extend(sampler.read(&splits, round)?);
            let estimate = goal.estimate(&sample, splits.len());
            let is_full = sample.iter().map(Vec::len).sum::<usize>() >= MOST_SIGHTINGS;
            if estimate.is_confident || sample.len() == cap || is_full {
                break estimate;
            }
        };
        let has_orders = sample
            .iter()
            .flatten()
            .flat_map(|seen| &seen.probes)
            .any(|(order, _)| !order.is_empty());
        if chopping == Some(Chopping::Range) && !has_orders && !estimate.keys.is_empty() {
            return Err(Error::Usage(
                "chopping by range needs a value order, such as --order-by".into(),
            ));
        }
        let stored = Stored {
            version: VERSION,
            reducers: self.reducers,
            chopping,
            max_load_factor,
            confidence,
            is_confident: estimate.is_confident,
            splits_sampled: sample.len(),
            splits: splits.len(),
            shares: estimate.shares,
            heaviest: estimate
                .keys
                .iter()
                .take(8)
                .map(|placed| (shuffle.show_key)(&placed.key))
                .collect(),
            keys: estimate.keys,
        };
        SampledPlan::new(stored).map_err(Error::Usage)
    }
}
