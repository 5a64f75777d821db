//! What a coordinator and a worker process say to each other: postcard frames, each after its length.

use std::ffi::OsString;
use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use trimtab_plan::AttemptId;
use trimtab_plan::scheduler::Reading;
use trimtab_shuffle::Budget;

use crate::attempt::{Assignment, Report};
use crate::frontier::Cut;
use crate::job::JobSpec;

/// A worker's last argument. Its standard input is a socket to the coordinator.
pub(super) const WORKER_FLAG: &str = "--trimtab-worker";

/// Closing the socket asks a worker to die.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Start(Box<Start>),
    /// Gets no answer if the attempt has ended.
    Cut {
        attempt: AttemptId,
        pieces: u32,
    },
}

/// Asks an idle worker to run an attempt.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    /// Left out when the worker's last attempt was of the same job.
    pub job: Option<JobSpec>,
    pub assignment: Assignment,
    pub budget: Budget,
    pub scratch: OsString,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Progress(Reading),
    Cut(Option<Cut>),
    Ended(Box<Report>),
}

pub(super) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let frame = postcard::to_stdvec(message).map_err(io::Error::other)?;
    to.write_all(&(frame.len() as u64).to_le_bytes())?;
    to.write_all(&frame)
}

pub(super) fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut frame = Vec::new();
    from.take(u64::from_le_bytes(length)).read_to_end(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
