//! What each node did for a job.

use std::fmt;

use indicatif::DecimalBytes;
use serde::{Deserialize, Serialize};

/// One node's part in a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeReport {
    /// The node's name.
    pub name: String,
    /// The tasks that it completed, even if their output was then lost.
    pub tasks: u64,
    /// What those tasks fetched of shuffles from other nodes.
    pub received_bytes: u64,
    /// How often it left during the job.
    pub losses: u32,
}

impl super::Report {
    /// Its nodes in one line, if it had several.
    pub(crate) fn describe_nodes(&self) -> Option<String> {
        let moved = DecimalBytes(self.nodes.iter().map(|node| node.received_bytes).sum());
        let mut text = format!("{} nodes, {moved} moved between them", self.nodes.len());
        match self.nodes.iter().filter(|node| node.losses > 0).count() {
            0 => {}
            lost => text += &format!(", {lost} lost"),
        }
        (self.nodes.len() > 1).then_some(text)
    }
}

impl fmt::Display for NodeReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let lost = if self.losses > 0 { ", lost" } else { "" };
        write!(out, "{} tasks, received {}{lost}", self.tasks, DecimalBytes(self.received_bytes))
    }
}
