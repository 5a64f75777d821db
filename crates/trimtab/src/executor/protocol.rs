//! What a coordinator and a worker process say to each other: postcard frames, each after its length.

use std::ffi::OsString;
use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use trimtab_plan::AttemptId;
use trimtab_plan::scheduler::Reading;

use super::{End, Settings};
use crate::attempt::Assignment;
use crate::cluster::Address;
use crate::compute::Call;
use crate::frontier::Cut;
use crate::job::JobSpec;

/// A worker's last argument. Its standard input is a socket to the coordinator.
pub(super) const WORKER_FLAG: &str = "--trimtab-worker";

/// A frame holds a list of these. Closing the socket asks a worker to die.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The name of the worker's node, and on a cluster its agent. It comes first.
    Node(String, Option<Address>),
    /// The job of each `Start` from here on.
    Job(Box<JobSpec>),
    Start(Box<Start>),
    Call(AttemptId, Call),
    Cut {
        attempt: AttemptId,
        pieces: u32,
    },
    Recall,
    Cancel(AttemptId),
}

/// Asks for an attempt at a stage.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub assignment: Assignment,
    pub settings: Settings,
    pub scratch: OsString,
}

/// A frame holds one of these. An attempt's end is sent before the next attempt begins, so that a
/// crash is put down to the right one.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Progress(AttemptId, Reading),
    Cut(AttemptId, Option<Cut>),
    Ended(AttemptId, End),
}

pub(crate) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 8]).map_err(io::Error::other)?;
    let length = frame.len() as u64 - 8;
    frame[..8].copy_from_slice(&length.to_le_bytes());
    to.write_all(&frame)
}

pub(crate) fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut frame = Vec::new();
    from.take(u64::from_le_bytes(length)).read_to_end(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
