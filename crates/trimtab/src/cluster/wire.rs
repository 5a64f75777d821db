//! What the coordinator and the agents say to each other.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trimtab_plan::scheduler::{Reading, Seat};
use trimtab_plan::{AttemptId, JobId, KeyRange, NodeId};
use trimtab_shuffle::RunFile;

use super::shipment::Shipment;
use crate::attempt::{Assignment, MapOutput};
use crate::compute::Call;
use crate::executor::Notice;
use crate::job::JobSpec;
use crate::{BString, RemoteOptions};

/// The coordinator, or one agent. A node that comes back has a new number.
pub(super) type Peer = u32;

pub(super) const COORDINATOR: Peer = 0;
/// The Python process at the other end of the socket, which speaks JSON.
pub(super) const BRIDGE: Peer = Peer::MAX;
/// The frame starts with a number of peers and those peers, who all get its packet.
pub(super) const SEVERAL: Peer = BRIDGE - 1;

/// The most file data that one packet should carry.
pub(super) const CHUNK: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum Packet {
    Question(u64, Question),
    Answer(u64, Answer),
    Orders(Vec<Order>),
    Notices(Vec<Notice>),
    Readings(Vec<(AttemptId, Reading)>),
    /// The agent joined during a job, and cannot see its files.
    Unfit(JobId, String),
    /// The coordinator has given up on this peer, so it will answer nothing.
    Lost(Peer),
}

/// The encoded value that the question calls for.
pub(super) type Answer = Result<BString, Refusal>;

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the node that has it was lost")]
    Lost,
    #[error("{0}")]
    Failed(String),
}

impl From<Refusal> for crate::Error {
    fn from(refusal: Refusal) -> crate::Error {
        crate::Error::Cluster(refusal.to_string())
    }
}

pub(super) fn refusal(why: impl ToString) -> Refusal {
    Refusal::Failed(why.to_string())
}

pub(super) fn encode(value: &impl Serialize) -> Answer {
    postcard::to_stdvec(value).map(BString::from).map_err(refusal)
}

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// An [`super::mirror::Excerpt`] of each run, for a task with these ranges.
    Excerpts(Vec<RunFile>, Vec<KeyRange>),
    /// Up to [`CHUNK`] bytes of each file, and fewer at its end.
    Pieces(Vec<(OsString, Range<u64>)>),
    /// Adds to a file below `folder`, or with no bytes makes a folder there.
    Write { folder: OsString, name: OsString, offset: u64, bytes: Option<BString> },
    /// Of the coordinator: the job's [`Shipment`], for an agent that has joined late.
    Shipment(JobId),
    /// Of the coordinator: the variables that workers get.
    Environment,
    /// Of an agent: checks and installs what the job needs.
    Prepare(JobId, Arc<Shipment>),
    /// Of a worker's own agent: the job's [`super::shipment::Home`].
    Enter(JobId),
    /// Of an agent: what its block cache holds.
    Residency(RemoteOptions),
}

/// The methods of [`crate::executor::Executor`], for one node.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// `share` is the part of the node's CPUs that its slots are.
    Join {
        node: NodeId,
        name: String,
        slots: usize,
        share: f64,
    },
    /// Retires the workers. New ones get these variables.
    Environment(Vec<(OsString, OsString)>),
    /// Something that many attempts have in common, until it is forgotten.
    Keep(CommonId, Common),
    Forget(CommonId),
    /// The assignment's own map outputs are left empty.
    Start {
        seat: Seat,
        job: CommonId,
        inputs: Vec<CommonId>,
        work: Box<Assignment>,
    },
    Call(Seat, AttemptId, Call),
    Cut(Seat, AttemptId, u32),
    Recall(Seat),
    Cancel(Seat, AttemptId),
    Discard(AttemptId),
}

pub(super) type CommonId = usize;

#[derive(Serialize, Deserialize)]
pub(super) enum Common {
    Job(Box<JobSpec>),
    /// Those of a whole stage.
    Outputs(Arc<[MapOutput]>),
}

/// What an agent is told first, as JSON, by its actor.
#[derive(Deserialize)]
pub(super) struct Welcome {
    pub number: Peer,
    /// What starts this program on the node.
    pub command: Vec<String>,
    pub settings: NodeSettings,
}

/// The coordinator's part of a [`Welcome`].
#[derive(Serialize, Deserialize)]
pub(super) struct NodeSettings {
    pub memory: Option<usize>,
    pub scratch: Option<OsString>,
    /// The coordinator's scratch folder, which no node can see.
    pub private: OsString,
}

/// A frame is a peer, a length and that many bytes. The peer is where it goes, or where it came from.
const HEADER: usize = 12;

pub(super) fn frame(to: Peer, fill: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let mut frame = fill(vec![0; HEADER]);
    let length = (frame.len() - HEADER) as u64;
    frame[..4].copy_from_slice(&to.to_le_bytes());
    frame[4..HEADER].copy_from_slice(&length.to_le_bytes());
    frame
}

pub(super) fn read_frame(mut from: impl Read) -> io::Result<(Peer, Vec<u8>)> {
    let (mut peer, mut length) = ([0; 4], [0; 8]);
    from.read_exact(&mut peer).and_then(|()| from.read_exact(&mut length))?;
    let length = u64::from_le_bytes(length);
    let mut bytes = Vec::with_capacity(length.min(2 * CHUNK) as usize);
    match from.take(length).read_to_end(&mut bytes)? as u64 == length {
        true => Ok((Peer::from_le_bytes(peer), bytes)),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

pub(super) fn write_frames(
    frames: impl IntoIterator<Item = Vec<u8>>,
    mut to: impl Write,
) -> io::Result<()> {
    frames.into_iter().try_for_each(|frame| to.write_all(&frame))
}
