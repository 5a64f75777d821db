//! The life of a node's agent. It runs the node's workers and serves their output, and clears its
//! scratch folder when its actor goes away, however that happens.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use trimtab_io::Scratch;
use trimtab_plan::JobId;
use trimtab_shuffle::Budget;

use super::exchange::{Asks, Exchange};
use super::files::serve_pieces;
use super::mirror::serve_excerpts;
use super::probe::probe;
use super::shipment::{Home, Shipment};
use super::site::{Address, with_socket};
use super::wire::{
    Answer, COORDINATOR, Common, CommonId, Order, Packet, Question, Refusal, Welcome, encode,
    read_frame, refusal,
};
use crate::executor::protocol::{receive, send};
use crate::executor::{Executor, Notice, Processes, Settings, lock};
use crate::remote::Caches;
use crate::{EngineOptions, Error, Result, start_workers_with};

/// An agent's last argument. Its standard input is a socket to its actor.
pub(crate) const AGENT_FLAG: &str = "--trimtab-agent";

/// How often the coordinator hears how far the attempts are. Each time is a call through Ray.
const TICK: Duration = Duration::from_millis(40);
const REMEMBERED_JOBS: usize = 64;

/// What the threads that answer questions share.
struct Agent {
    folder: PathBuf,
    exchange: Arc<Exchange>,
    /// What starts this program.
    command: Vec<String>,
    name: OnceLock<String>,
    homes: Mutex<VecDeque<(JobId, Entry)>>,
    /// Held while a job's files are installed.
    installing: Mutex<()>,
}

/// Those who enter a job together wait for the first of them.
type Entry = Arc<OnceLock<std::result::Result<Home, Refusal>>>;

enum Event {
    Orders(Vec<Order>),
    Notice(Notice),
    Closed,
}

pub(crate) fn run_agent() -> Result<()> {
    let broken = |cause| Error::System("start a node's agent", cause);
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().map_err(broken)?);
    let welcome = read_frame(&socket).and_then(|(_, json)| Ok(serde_json::from_slice(&json)?));
    let Welcome { number, command, settings } = welcome.map_err(broken)?;
    let scratch = settings.scratch.map(PathBuf::from);
    let options = EngineOptions { memory: settings.memory, scratch, ..EngineOptions::default() };
    let scratch = Scratch::create(&options.scratch())?;
    let (memory, spare) = (options.memory_and_slots()?.0, options.workers_and_spare_memory()?.1);
    let exchange = socket.try_clone().and_then(Exchange::new).map_err(broken)?;
    let (folder, name, homes) = (scratch.path().into(), OnceLock::new(), Mutex::default());
    let agent =
        Arc::new(Agent { folder, exchange, command, name, homes, installing: Mutex::default() });

    let (events, inbox) = mpsc::channel();
    let workers = with_socket(scratch.path(), UnixListener::bind).map_err(broken)?;
    let (serving, listening, orders) = (agent.clone(), agent.clone(), events.clone());
    let listen = move || {
        let _ = listening.listen(socket, &orders);
        orders.send(Event::Closed)
    };
    std::thread::Builder::new().spawn(move || serving.serve_workers(&workers)).map_err(broken)?;
    std::thread::Builder::new().spawn(listen).map_err(broken)?;
    // The actor takes the first packet for a sign of life.
    agent.exchange.send(COORDINATOR, &Packet::Notices(Vec::new()));

    let notify = Arc::new(move |notice| drop(events.send(Event::Notice(notice))));
    let (folder, private) = (scratch.path().into(), settings.private);
    let foreman = Foreman {
        processes: Processes::new(scratch.path(), notify),
        address: Address { number, folder, private, resources: (1, spare) },
        memory: (memory, options.memory.is_some(), spare),
        budget: crate::options::budget_of(memory, 1)?,
        kept: HashMap::new(),
    };
    foreman.run(&agent, &inbox);
    Ok(())
}

impl Agent {
    fn listen(
        self: &Arc<Self>,
        socket: UnixStream,
        events: &mpsc::Sender<Event>,
    ) -> io::Result<()> {
        let mut socket = BufReader::new(socket);
        loop {
            let (from, bytes) = read_frame(&mut socket)?;
            match postcard::from_bytes(&bytes).map_err(io::Error::other)? {
                Packet::Question(number, question) => {
                    let agent = self.clone();
                    self.exchange.on_question(from, number, move || agent.answer(question));
                }
                Packet::Answer(number, answer) => self.exchange.on_answer(from, number, answer),
                Packet::Lost(peer) => self.exchange.on_lost(peer),
                Packet::Orders(orders) => drop(events.send(Event::Orders(orders))),
                Packet::Notices(_) | Packet::Readings(_) | Packet::Unfit(..) => {}
            }
        }
    }

    /// A worker connects once for each question.
    fn serve_workers(self: &Arc<Self>, workers: &UnixListener) {
        for worker in workers.incoming().flatten() {
            let agent = self.clone();
            let _ = std::thread::Builder::new().spawn(move || {
                let (peer, question) = receive(&worker)?;
                let answer = match question {
                    Question::Enter(job) => agent.enter(job, None).and_then(|home| encode(&home)),
                    question => agent.exchange.ask_for_bytes(peer, question),
                };
                send(&worker, &answer)
            });
        }
    }

    fn answer(&self, question: Question) -> Answer {
        match question {
            Question::Excerpts(runs, ranges) => serve_excerpts(&self.folder, runs, &ranges),
            Question::Pieces(pieces) => serve_pieces(&self.folder, |_| false, pieces),
            Question::Prepare(job, shipment) => encode(&self.enter(job, Some(shipment)).map(drop)?),
            Question::Residency(options) => {
                let budget = Budget::new(Budget::LEAST_PER_SLOT, 1).expect("it is the least");
                let cache = Caches::default().of(self.name.wait(), &options, budget);
                encode(&cache.map_err(refusal)?.map(|cache| cache.residency()).unwrap_or_default())
            }
            Question::Write { .. }
            | Question::Shipment(_)
            | Question::Environment
            | Question::Enter(_) => Err(refusal("it is not for another node's agent")),
        }
    }

    /// Without a shipment, the job began before this node joined.
    fn enter(
        &self,
        job: JobId,
        shipment: Option<Arc<Shipment>>,
    ) -> std::result::Result<Home, Refusal> {
        let mut homes = lock(&self.homes);
        // A failure is only for those who waited for it: a retry tries again.
        homes.retain(|(_, entry)| entry.get().is_none_or(|home| home.is_ok()));
        let found = homes.iter().find(|(entered, _)| *entered == job).map(|(_, it)| it.clone());
        let entry = found.unwrap_or_else(|| {
            homes.truncate(REMEMBERED_JOBS);
            homes.push_front((job, Entry::default()));
            homes[0].1.clone()
        });
        drop(homes);
        entry.get_or_init(|| self.install(job, shipment)).clone()
    }

    fn install(
        &self,
        job: JobId,
        shipment: Option<Arc<Shipment>>,
    ) -> std::result::Result<Home, Refusal> {
        let has_begun = shipment.is_none();
        let ask = || self.exchange.ask(COORDINATOR, Question::Shipment(job));
        let shipment = shipment.map_or_else(ask, Ok)?;
        self.check(&shipment).inspect_err(|why| {
            // Before the attempt fails, so that the job loses this node instead.
            if has_begun {
                self.exchange.send(COORDINATOR, &Packet::Unfit(job, why.to_string()));
            }
        })?;
        // Only now, so that a slow store holds up no other job.
        let _turn = lock(&self.installing);
        shipment.install(&self.folder, &*self.exchange)
    }

    fn check(&self, shipment: &Shipment) -> std::result::Result<(), Refusal> {
        let node = self.name.wait();
        shipment.check_paths(node)?;
        if shipment.probed.is_empty() {
            return Ok(());
        }
        let worker = self.launcher(self.exchange.ask(COORDINATOR, Question::Environment)?)();
        probe(worker, &shipment.probed).map_err(|why| refusal(format!("the node {node} {why}")))
    }

    /// Makes the command for a process that has these variables of the coordinator's.
    fn launcher(&self, mut variables: Vec<(OsString, OsString)>) -> impl Fn() -> Command + use<> {
        // Such as a key file, which the node has at a path of its own.
        let is_missing = |value: &Path| value.is_absolute() && !value.exists();
        variables.retain(|(name, value)| {
            !(is_missing(value.as_ref()) && std::env::var_os(name).is_some())
        });
        let words = self.command.clone();
        move || {
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).envs(variables.clone());
            command
        }
    }
}

/// Carries out the coordinator's orders. Dropping it ends the workers.
struct Foreman {
    processes: Processes,
    address: Address,
    /// The bound on buffers, whether the user gave it, and what it leaves.
    memory: (usize, bool, usize),
    budget: Budget,
    kept: HashMap<CommonId, Common>,
}

impl Foreman {
    fn run(mut self, agent: &Agent, inbox: &mpsc::Receiver<Event>) {
        let mut next_tick = Instant::now();
        loop {
            let first = inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now()));
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            let mut notices = Vec::new();
            for event in first.into_iter().chain(inbox.try_iter()) {
                match event {
                    Event::Orders(orders) => orders.into_iter().for_each(|it| self.obey(it, agent)),
                    Event::Notice(notice) => notices.push(notice),
                    Event::Closed => return,
                }
            }
            self.processes.flush();
            if !notices.is_empty() {
                agent.exchange.send(COORDINATOR, &Packet::Notices(notices));
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                let readings = self.processes.tick();
                if !readings.is_empty() {
                    agent.exchange.send(COORDINATOR, &Packet::Readings(readings));
                }
            }
        }
    }

    fn obey(&mut self, order: Order, agent: &Agent) {
        match order {
            Order::Join { node, name, slots, share } => {
                // Those who have the node's other CPUs want memory too.
                let (memory, is_given, spare) = self.memory;
                let ours = |bytes: usize| (bytes as f64 * share) as usize;
                let memory = if is_given { memory } else { ours(memory) };
                self.budget = Budget::new(memory.max(slots * Budget::LEAST_PER_SLOT), slots)
                    .expect("it has the least for each slot");
                self.address.resources = (slots, ours(spare));
                self.processes.address = Some(self.address.clone());
                self.processes.add_node(node, agent.name.get_or_init(|| name));
            }
            Order::Environment(variables) => start_workers_with(agent.launcher(variables)),
            Order::Keep(id, common) => drop(self.kept.insert(id, common)),
            Order::Forget(id) => drop(self.kept.remove(&id)),
            Order::Start { seat, job, inputs, mut work } => {
                let Common::Job(spec) = &self.kept[&job] else { unreachable!("it names a job") };
                work.map_outputs.extend(inputs.iter().map(|id| match &self.kept[id] {
                    Common::Outputs(outputs) => outputs.clone(),
                    Common::Job(_) => unreachable!("it names a stage's outputs"),
                }));
                let settings = Settings { budget: self.budget, wants_digest: true };
                self.processes.start_from(seat, spec, *work, settings);
            }
            Order::Call(seat, attempt, call) => self.processes.call(seat, attempt, call),
            Order::Cut(seat, attempt, pieces) => self.processes.cut(seat, attempt, pieces),
            Order::Recall(seat) => self.processes.recall(seat),
            Order::Cancel(seat, attempt) => self.processes.cancel(seat, attempt),
            Order::Discard(attempt) => {
                self.processes.discard(attempt);
                // That of a worker which was killed.
                let outbox = Path::new(&self.address.folder).join("outbox");
                let _ = std::fs::remove_dir_all(crate::attempt::path_of(attempt, &outbox));
            }
        }
    }
}
