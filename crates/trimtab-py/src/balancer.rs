//! Sampled plans.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;

use pyo3::prelude::*;
use trimtab::{Balancer, BalancerSettings, CostModel, Error, SampledPlan};

use crate::engine::{JOB, arguments, jobs, parse};
use crate::python::Failure;
use crate::values::key::{self, KeyBytes, Use};
use crate::values::with_buffers;

#[derive(clap::Args)]
struct Flags {
    #[arg(long)]
    reducers: NonZeroU32,
    #[arg(long)]
    cost: Option<CostModel>,
    #[command(flatten)]
    settings: BalancerSettings,
}

fn balancer(flags: Vec<OsString>) -> Result<Balancer, Failure> {
    let Flags { reducers, cost, settings } = parse(flags)?;
    Ok(Balancer::new(reducers, settings, cost.unwrap_or_default())?)
}

/// Refuses bad settings.
#[pyfunction]
pub fn check_balancer(flags: Vec<OsString>) -> Result<(), Failure> {
    balancer(flags).map(drop)
}

/// Runs the mapper on threads of this process.
#[pyfunction]
pub fn sample(
    py: Python,
    flags: Vec<OsString>,
    resources: Vec<OsString>,
    graph: String,
    functions: &[u8],
) -> Result<Plan, Failure> {
    let (balancer, resources) = (balancer(flags)?, parse(resources)?);
    Ok(Plan(py.detach(|| balancer.plan(&jobs(), JOB, arguments(graph, functions), &resources))?))
}

#[pyclass(frozen, module = "trimtab._native")]
pub struct Plan(SampledPlan);

#[pymethods]
impl Plan {
    #[new]
    fn new(json: &str) -> Result<Plan, Failure> {
        Ok(Plan(SampledPlan::from_json(json.as_bytes())?))
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn save(&self, path: PathBuf, overwrite: bool) -> Result<(), Failure> {
        Ok(self.0.save(&path, overwrite)?)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn shares(&self) -> Vec<f64> {
        self.0.shares().into()
    }

    fn is_confident(&self) -> bool {
        self.0.is_confident()
    }

    /// A key alone cannot say which range or hash of its values a record has.
    fn partition(&self, key: &Bound<PyAny>, turn: u64) -> Result<u32, Failure> {
        if self.0.chopping().is_some_and(|how| how != trimtab::Chopping::RoundRobin) {
            return Err(Error::Usage(
                "to partition by key alone, a plan must chop by round-robin or not at all".into(),
            )
            .into());
        }
        with_buffers(|[packed, encoded, ..]| {
            key::encode_object(key, Use::Key, packed, encoded)?;
            Ok(self.0.partition(KeyBytes(encoded), (), &[], turn))
        })
    }
}
