use std::process::ExitCode;

use trimtab::Jobs;
use trimtab::console::Flags;

/// Estimate how long a job would take on a cluster
#[derive(clap::Args)]
pub struct Simulate {}

impl Simulate {
    pub fn run(self, _: Jobs, _: Flags) -> ExitCode {
        ExitCode::FAILURE
    }
}
