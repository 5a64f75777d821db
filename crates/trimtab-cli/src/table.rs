use std::process::ExitCode;

use trimtab::Jobs;
use trimtab::console::Flags;

/// Create or describe a partitioned table
#[derive(clap::Args)]
pub struct Table {}

impl Table {
    pub fn run(self, _: Jobs, _: Flags) -> ExitCode {
        ExitCode::FAILURE
    }
}
