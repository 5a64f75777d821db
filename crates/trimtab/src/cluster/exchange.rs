//! One peer's end of the line: it sends packets, and matches answers to questions.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};

use serde::de::DeserializeOwned;

use super::wire::{Answer, BRIDGE, Packet, Peer, Question, Refusal, frame, refusal, write_frames};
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
    waiting: HashMap<u64, (Peer, mpsc::Sender<Answer>)>,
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
        let fill = |frame| postcard::to_extend(packet, frame).expect("a packet is plain data");
        let _ = self.frames.send(frame(to, fill));
    }

    pub fn tell_bridge(&self, message: serde_json::Value) {
        let fill = |header: Vec<u8>| [header, message.to_string().into()].concat();
        let _ = self.frames.send(frame(BRIDGE, fill));
    }

    /// The receiver hangs up if the peer is lost.
    pub fn put(&self, to: Peer, question: Question) -> mpsc::Receiver<Answer> {
        let (answer, answered) = mpsc::channel();
        let mut open = lock(&self.open);
        if !open.lost.contains(&to) && !open.lost.contains(&BRIDGE) {
            open.asked += 1;
            let number = open.asked;
            open.waiting.insert(number, (to, answer));
            drop(open);
            self.send(to, &Packet::Question(number, question));
        }
        answered
    }

    pub fn on_answer(&self, number: u64, answer: Answer) {
        if let Some((_, waiting)) = lock(&self.open).waiting.remove(&number) {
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
        open.waiting.retain(|_, (asked, _)| *asked != peer && peer != BRIDGE);
    }
}

impl Asks for Exchange {
    fn ask_for_bytes(&self, peer: Peer, question: Question) -> Answer {
        self.put(peer, question).recv().unwrap_or(Err(Refusal::Lost))
    }
}
