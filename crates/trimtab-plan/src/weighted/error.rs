use super::weights::{MAX_WEIGHT, NAMES};
use crate::NodeId;

/// Why settings or a description of nodes cannot be used for placement.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum PlacementError {
    #[error("expected NAME=NUMBER with a name from {names}, but found {0:?}", names = NAMES.join(", "))]
    UnknownWeight(String),
    #[error("the weight {0} is given twice")]
    RepeatedWeight(&'static str),
    #[error("the weight {name} must be a whole number from {least} to {MAX_WEIGHT}, not {found:?}")]
    WeightOutOfRange { name: &'static str, least: u32, found: String },
    #[error("the weight remote-{task} ({remote}) must be at least local-{task} ({local})")]
    RemoteIsLighter { task: &'static str, local: u32, remote: u32 },
    #[error("there is no node to place work on")]
    NoNodes,
    #[error("node {0:?} has no slots, or its host no cores")]
    NoSlots(String),
    #[error("two nodes have the id {}", .0.0)]
    SameId(NodeId),
    #[error("two nodes are named {0:?}")]
    SameName(String),
    #[error("a block must have from 1 byte to 64 MiB, not {0} bytes")]
    BlockSize(u64),
    #[error("a group must have at least one block and under 2^64 bytes, not {0} blocks")]
    GroupSize(u64),
}
