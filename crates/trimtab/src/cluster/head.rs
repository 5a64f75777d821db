//! The coordinator's side of a cluster: its members, and the jobs that hold its CPUs.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::OsString;
use std::io::BufReader;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;
use trimtab_plan::scheduler::Reading;
use trimtab_plan::weighted::Host;
use trimtab_plan::{AttemptId, JobId};

use super::bridge::{self, Member, News};
use super::exchange::{Exchange, decode};
use super::files::{serve_pieces, serve_write};
use super::mirror::serve_excerpts;
use super::shipment::{Needs, Shipment};
use super::wire::{Answer, BRIDGE, Packet, Peer, Question, Refusal, encode, read_frame, refusal};
use crate::engine::{Membership, Status};
use crate::executor::launch::Process;
use crate::executor::{Notice, Notify, lock};
use crate::remote::Residency;
use crate::{EngineOptions, Error, RemoteOptions, Result};

/// How long a wait is deaf to the job's cancellation.
const PATIENCE: Duration = Duration::from_millis(20);
/// How long the nodes get to clear up.
const CLOSING: Duration = Duration::from_secs(5);

pub(crate) struct Head {
    pub(super) exchange: Arc<Exchange>,
    socket: UnixStream,
    /// The engine's scratch folder.
    private: PathBuf,
    /// The names of further variables that workers get.
    pass_env: Vec<String>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    members: BTreeMap<Peer, Member>,
    /// Those of which the executor has yet to hear, in the order in which it will.
    pub arrivals: VecDeque<Member>,
    /// The attempts that have not ended.
    pub owed: HashMap<AttemptId, Peer>,
    pub readings: Vec<(AttemptId, Reading)>,
    leases: usize,
    shipments: HashMap<JobId, Arc<Shipment>>,
    /// How often CPUs were called for, and the last call that the bridge has met.
    calls: (u64, u64),
    /// Why the cluster is of no more use.
    failure: Option<String>,
    is_closing: bool,
    has_ended: bool,
}

impl Head {
    /// Returns at once. Nodes join and leave through `membership`, and jobs tell of any failure.
    pub fn connect(
        address: &str,
        options: &EngineOptions,
        private: &Path,
        (membership, notify): (Arc<Membership>, Notify),
    ) -> Result<Arc<Head>> {
        let (process, socket, first) = bridge::spawn(address, options, private)?;
        let start = || {
            let exchange = Exchange::new(socket.try_clone()?)?;
            exchange.tell_bridge(first);
            let (private, state, changed) = (private.into(), Mutex::default(), Condvar::new());
            let pass_env = options.pass_env.clone();
            let head = Arc::new(Head { exchange, socket, private, pass_env, state, changed });
            let listening = head.clone();
            let listen = move || listening.listen(process, &membership, &notify);
            std::thread::Builder::new().spawn(listen).map(|_| head)
        };
        start().map_err(|cause| Error::System("connect to the cluster", cause))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn environment(&self) -> Vec<(OsString, OsString)> {
        bridge::environment(&self.pass_env)
    }

    fn listen(self: &Arc<Self>, mut process: Process, membership: &Membership, notify: &Notify) {
        let mut socket = BufReader::new(&self.socket);
        while let Ok((from, bytes)) = read_frame(&mut socket) {
            if from == BRIDGE {
                serde_json::from_slice(&bytes)
                    .into_iter()
                    .for_each(|it| self.on_news(it, membership));
                self.changed.notify_all();
            } else if let Ok(packet) = postcard::from_bytes(&bytes) {
                self.on_packet(from, packet, (membership, notify));
            }
        }
        let ended = format!("the connection to Ray ended ({})", process.kill());
        let mut state = self.state();
        if !state.is_closing {
            state.failure.get_or_insert(ended);
        }
        drop(state);
        self.exchange.on_lost(BRIDGE);
        membership.abandon();
        self.state().has_ended = true;
        self.changed.notify_all();
    }

    fn on_news(&self, news: News, membership: &Membership) {
        let mut state = self.state();
        let leave = |gone: Option<Member>| {
            gone.filter(|it| it.slots > 0).map(|it| membership.lose(&it.name))
        };
        match news {
            News::Granted(member) => {
                leave(state.members.insert(member.number, member.clone()));
                if member.slots > 0 {
                    state.arrivals.push_back(member.clone());
                    let host = Host::new(&member.name).also_known_as(member.aliases);
                    membership.admit(&member.name, member.slots, host);
                }
            }
            // The scheduler hears of it first, so that it excuses the attempts which then fail.
            News::Lost(peer) => {
                leave(state.members.remove(&peer));
                self.exchange.on_lost(peer);
                let others: Vec<Peer> = state.members.keys().copied().collect();
                self.exchange.send_to_each(&others, &Packet::Lost(peer));
            }
            News::Ready(call) => state.calls.1 = call,
            News::Failed(why) => state.failure = Some(why),
        }
    }

    fn on_packet(
        self: &Arc<Self>,
        from: Peer,
        packet: Packet,
        (membership, notify): (&Membership, &Notify),
    ) {
        match packet {
            Packet::Question(number, question) => {
                let head = self.clone();
                self.exchange.on_question(from, number, move || head.answer(question));
            }
            Packet::Answer(number, answer) => self.exchange.on_answer(from, number, answer),
            Packet::Readings(readings) => self.state().readings.extend(readings),
            Packet::Notices(notices) => {
                let mut state = self.state();
                for notice in notices {
                    match &notice {
                        Notice::Ended(attempt, _) if state.owed.remove(attempt).is_none() => {}
                        Notice::Cut(attempt, _) => {
                            // They are from before the cut.
                            state.readings.retain(|(read, _)| read != attempt);
                            notify(notice);
                        }
                        Notice::Ended(..) => notify(notice),
                    }
                }
            }
            // A worker of a job that is over finds its staging folder gone, which is no fault.
            Packet::Unfit(job, why) if self.state().shipments.contains_key(&job) => {
                self.on_news(News::Lost(from), membership);
                self.exchange.tell_bridge(json!({ "unfit": from, "why": why }));
            }
            Packet::Orders(_) | Packet::Lost(_) | Packet::Unfit(..) => {}
        }
    }

    fn answer(&self, question: Question) -> Answer {
        match question {
            Question::Excerpts(runs, ranges) => serve_excerpts(&self.private, runs, &ranges),
            Question::Pieces(pieces) => {
                let is_shipped =
                    |path: &OsString| self.state().shipments.values().any(|one| one.has(path));
                serve_pieces(&self.private, is_shipped, pieces)
            }
            Question::Write { folder, name, offset, bytes } => {
                serve_write(&self.private, (&folder, &name), offset, bytes)
            }
            Question::Shipment(job) => {
                let shipment = self.state().shipments.get(&job).cloned();
                encode(&shipment.ok_or_else(|| refusal("the job is over"))?)
            }
            Question::Environment => encode(&self.environment()),
            Question::Prepare(..) | Question::Enter(_) | Question::Residency(_) => {
                Err(refusal("ask a node"))
            }
        }
    }

    /// Why the jobs were given up, if they were.
    pub fn failure(&self) -> Option<Error> {
        self.state().failure.clone().map(Error::Cluster)
    }

    /// Calls for CPUs, unless another job has them. `shipped` go with the job's own files.
    pub fn lease(
        self: &Arc<Self>,
        job: JobId,
        status: Arc<Status>,
        shipped: Vec<PathBuf>,
    ) -> Lease {
        let mut state = self.state();
        state.leases += 1;
        if state.leases == 1 {
            state.calls.0 += 1;
            self.exchange.tell_bridge(json!({ "call": state.calls.0 }));
        }
        Lease { head: self.clone(), job, status, shipped }
    }

    /// Has every node end its workers and clear its scratch folder.
    pub(super) fn close(&self) {
        self.state().is_closing = true;
        // Without members, the bridge may still be connecting, and deaf. Shutting both ways kills it.
        let has_members = !self.state().members.is_empty();
        for how in has_members.then_some(Shutdown::Write).into_iter().chain([Shutdown::Both]) {
            let _ = self.socket.shutdown(how);
            drop(self.changed.wait_timeout_while(self.state(), CLOSING, |state| !state.has_ended));
        }
    }
}

/// A job's hold on the cluster. Ray gets its CPUs back soon after the last one is dropped.
pub(crate) struct Lease {
    head: Arc<Head>,
    job: JobId,
    status: Arc<Status>,
    shipped: Vec<PathBuf>,
}

impl Lease {
    /// Whether nodes get this path from the coordinator, instead of seeing it.
    pub fn is_private(&self, path: &Path) -> bool {
        path.starts_with(&self.head.private)
    }

    pub fn wait_for_nodes(&self) -> Result<()> {
        let mut state = self.head.state();
        while state.calls.0 != state.calls.1 || state.members.values().all(|it| it.slots == 0) {
            if state.has_ended || self.status.is_cancelled() {
                return Err(Error::Cancelled);
            }
            let waited = self.head.changed.wait_timeout(state, PATIENCE);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(())
    }

    /// Waits for nodes, and has each check and install what the job needs.
    pub fn prepare(&self, mut needs: Needs) -> Result<()> {
        needs.shipped.extend(self.shipped.iter().cloned());
        let shipment = Arc::new(Shipment::pack(needs)?);
        self.head.state().shipments.insert(self.job, shipment.clone());
        self.wait_for_nodes()?;
        self.ask_all::<()>(Question::Prepare(self.job, shipment)).map(drop)
    }

    /// What the cache of each node holds, by the node's name.
    pub fn residencies(&self, options: &RemoteOptions) -> Result<HashMap<String, Residency>> {
        self.ask_all(Question::Residency(options.clone()))
    }

    /// A node that is lost meanwhile is left out.
    fn ask_all<T: DeserializeOwned>(&self, question: Question) -> Result<HashMap<String, T>> {
        let state = self.head.state();
        let working = state.members.values().filter(|it| it.slots > 0);
        let (names, peers): (Vec<_>, Vec<_>) =
            working.map(|it| (it.name.clone(), it.number)).unzip();
        drop(state);
        let mut answers = HashMap::new();
        for (name, pending) in names.into_iter().zip(self.head.exchange.put(&peers, question)) {
            let answer = loop {
                match pending.recv_timeout(PATIENCE) {
                    _ if self.status.is_cancelled() => return Err(Error::Cancelled),
                    Err(RecvTimeoutError::Timeout) => {}
                    answer => break decode(answer.unwrap_or(Err(Refusal::Lost))),
                }
            };
            if !matches!(answer, Err(Refusal::Lost)) {
                answers.insert(name, answer?);
            }
        }
        Ok(answers)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.head.state();
        state.shipments.remove(&self.job);
        state.leases -= 1;
        if state.leases == 0 {
            self.head.exchange.tell_bridge(json!({ "call": null }));
        }
    }
}
