//! Runs an engine's attempts on a Ray cluster.
//!
//! ```text
//! coordinator ── bridge.py ══ Ray ══ actor ── agent ── workers      on each node
//!                                      ║
//!                              the other nodes' actors
//! ```
//!
//! The Python side only reserves CPUs, installs this program and passes packets on. The agent and the
//! workers are this program again. Attempts are started by orders; all else is a [`wire::Question`],
//! which any peer may put to any other.

mod agent;
mod bridge;
mod exchange;
mod executor;
mod files;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod head;
mod mirror;
mod probe;
mod shipment;
mod site;
mod wire;

pub(crate) use agent::{AGENT_FLAG, run_agent};
pub use bridge::start_nodes_with;
pub(crate) use executor::RayExecutor;
pub(crate) use head::{Head, Lease};
pub(crate) use probe::{PROBE_FLAG, run_probe};
pub(crate) use shipment::Needs;
pub(crate) use site::{Address, Site, adapt_command};
pub use site::{node_resources, send_home, shipped};
