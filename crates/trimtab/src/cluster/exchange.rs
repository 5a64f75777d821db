//! One peer's end of the line: it sends packets, and matches answers to questions.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};

use serde::de::DeserializeOwned;

use super::wire::{
    Answer, BRIDGE, Packet, Peer, Question, Refusal, SEVERAL, frame, refusal, write_frames,
};
use crate::executor::lock;

/// Whatever can put a question to a peer, and wait for the answer.
pub(super) trait Asks: Sync {
    fn ask_for_bytes(&self, peer: Peer, question: Question) -> Answer;

    fn ask<T: DeserializeOwned>(&self, peer: Peer, question: Question) -> Result<T, Refusal> {
        decode(self.ask_for_bytes(peer, question))
    }
}

pub(super) fn decode<T: DeserializeOwned>(answer: Answer) -> Result<T, Refusal> {
    postcard::from_bytes(&answer?).map_err(refusal)
}

pub(super) struct Exchange {
    /// To a thread, so that sending never waits.
    frames: mpsc::Sender<Vec<u8>>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    asked: u64,
    waiting: HashMap<(Peer, u64), mpsc::Sender<Answer>>,
    /// With [`BRIDGE`] among them, all are.
    lost: HashSet<Peer>,
}

impl Exchange {
    pub fn new(socket: UnixStream) -> io::Result<Arc<Exchange>> {
        let (frames, unsent) = mpsc::channel();
        std::thread::Builder::new().spawn(move || write_frames(unsent, socket))?;
        Ok(Arc::new(Exchange { frames, open: Mutex::default() }))
    }

    /// If the line is dead, whoever reads it finds out.
    pub fn send(&self, to: Peer, packet: &Packet) {
        self.send_to_each(&[to], packet);
    }

    /// The packet is encoded once, and Ray spreads it. Only the coordinator may name several peers.
    pub fn send_to_each(&self, peers: &[Peer], packet: &Packet) {
        let (to, named) = match peers {
            [] => return,
            [only] => (*only, Vec::new()),
            _ => (SEVERAL, [&[peers.len() as Peer], peers].concat()),
        };
        let fill = |mut frame: Vec<u8>| {
            frame.extend(named.into_iter().flat_map(Peer::to_le_bytes));
            postcard::to_extend(packet, frame).expect("a packet is plain data")
        };
        let _ = self.frames.send(frame(to, fill));
    }

    pub fn tell_bridge(&self, message: serde_json::Value) {
        let fill = |header: Vec<u8>| [header, message.to_string().into()].concat();
        let _ = self.frames.send(frame(BRIDGE, fill));
    }

    /// Gives a receiver for each peer, which hangs up if that peer is lost.
    pub fn put(&self, peers: &[Peer], question: Question) -> Vec<mpsc::Receiver<Answer>> {
        let (mut open, mut asked) = (lock(&self.open), Vec::new());
        open.asked += 1;
        let number = open.asked;
        let expect = |&peer: &Peer| {
            let (answer, answered) = mpsc::channel();
            if !open.lost.contains(&peer) && !open.lost.contains(&BRIDGE) {
                open.waiting.insert((peer, number), answer);
                asked.push(peer);
            }
            answered
        };
        let answers = peers.iter().map(expect).collect();
        drop(open);
        self.send_to_each(&asked, &Packet::Question(number, question));
        answers
    }

    pub fn on_answer(&self, from: Peer, number: u64, answer: Answer) {
        if let Some(waiting) = lock(&self.open).waiting.remove(&(from, number)) {
            let _ = waiting.send(answer);
        }
    }

    /// Answers on a new thread, since `answer` may read files or ask in turn.
    pub fn on_question(
        self: &Arc<Self>,
        from: Peer,
        number: u64,
        answer: impl FnOnce() -> Answer + Send + 'static,
    ) {
        let exchange = self.clone();
        let reply = move || exchange.send(from, &Packet::Answer(number, answer()));
        if let Err(error) = std::thread::Builder::new().spawn(reply) {
            self.send(from, &Packet::Answer(number, Err(refusal(error))));
        }
    }

    pub fn on_lost(&self, peer: Peer) {
        let mut open = lock(&self.open);
        open.lost.insert(peer);
        open.waiting.retain(|(asked, _), _| *asked != peer && peer != BRIDGE);
    }
}

impl Asks for Exchange {
    fn ask_for_bytes(&self, peer: Peer, question: Question) -> Answer {
        self.put(&[peer], question)[0].recv().unwrap_or(Err(Refusal::Lost))
    }
}
