//! How fast an attempt has been going lately. Its average says little: cost hides in some keys.

use std::collections::VecDeque;
use std::time::Duration;

use super::Reading;

const RECENT: Duration = Duration::from_millis(250);

pub(super) struct Pace {
    /// When the amount done changed, and to what. Most calls end before the first reading, so
    /// the start is put in only then.
    changes: VecDeque<(Duration, u64)>,
    started: Duration,
    pub reading: Reading,
}

impl Pace {
    pub fn new(started: Duration) -> Pace {
        Pace { changes: VecDeque::new(), started, reading: Reading::default() }
    }

    pub fn observe(&mut self, reading: Reading, now: Duration) {
        if self.changes.is_empty() {
            self.changes.push_back((self.started, 0));
        }
        if reading.done != self.reading.done {
            self.changes.push_back((now, reading.done));
        }
        while self.changes.len() > 2 && self.changes[1].0 + RECENT < now {
            self.changes.pop_front();
        }
        self.reading = reading;
    }

    /// Units per second. It falls for as long as nothing gets done.
    pub fn rate(&self, now: Duration) -> f64 {
        let (since, done_then) = self.changes.front().copied().unwrap_or((self.started, 0));
        let elapsed = now.saturating_sub(since).as_secs_f64().max(1e-3);
        (self.reading.done.saturating_sub(done_then)).max(1) as f64 / elapsed
    }

    pub fn seconds_left(&self, now: Duration) -> f64 {
        self.reading.left as f64 / self.rate(now)
    }

    pub fn seconds_left_on_average(&self, now: Duration) -> f64 {
        let Reading { done, left, .. } = self.reading;
        now.saturating_sub(self.started).as_secs_f64() * left as f64 / done.max(1) as f64
    }
}
