use trimtab::Jobs;

use crate::{Story, stories};

pub const STORIES: &[Story] = stories![];

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs
}
