use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;

use trimtab::console::Flags;
use trimtab::{Balancer, BalancerSettings, Error, Jobs, Result, SampledPlan};

use crate::input::Input;
use crate::run::Programs;

/// Sample a job's map output, and show or save a partitioning for `run --plan`
#[derive(clap::Args)]
#[command(after_help = "Example:
  trimtab plan events.tsv --reducers 16 --chop concat --chopping hash -o plan.json")]
pub struct Plan {
    #[command(flatten)]
    pub input: Input,

    /// Save the plan as JSON; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    pub programs: Programs,

    #[command(flatten)]
    settings: BalancerSettings,
}

impl Plan {
    pub fn make(self, jobs: &Jobs, arguments: Vec<OsString>, flags: &Flags) -> Result<()> {
        if flags.job.sample.is_some() {
            return Err(Error::Usage(
                "a plan's sample is set by --max-sample, not --sample".into(),
            ));
        }
        let reducers = self.programs.reducers.and_then(NonZeroU32::new);
        let reducers = reducers.ok_or(Error::Usage("a plan needs --reducers N".into()))?;
        let balancer = Balancer::new(reducers, self.settings, flags.job.cost.unwrap_or_default())?;
        let file = self.output.as_deref().filter(|path| path.as_os_str() != "-");
        file.map_or(Ok(()), |path| SampledPlan::check_destination(path, flags.job.overwrite))?;
        let plan = balancer.plan(jobs, crate::JOB, arguments, &flags.engine)?;
        file.map_or(Ok(()), |path| plan.save(path, flags.job.overwrite))?;
        match (file, &self.output) {
            (None, Some(_)) => crate::print(plan.to_json()),
            _ if flags.quiet => Ok(()),
            _ => crate::print(plan.to_string()),
        }
    }
}
