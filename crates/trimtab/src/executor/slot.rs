//! What one long-lived thread has been given to run, in this process or in a worker.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use trimtab_plan::AttemptId;

use super::lock;
use crate::frontier::Frontier;

/// How other threads reach a running attempt.
#[derive(Default)]
pub(super) struct Controls {
    pub cancelled: Arc<AtomicBool>,
    pub frontier: Frontier,
}

pub(super) struct Slot<Order> {
    state: Mutex<State<Order>>,
    changed: Condvar,
}

struct State<Order> {
    queue: VecDeque<(AttemptId, Order)>,
    current: Option<(AttemptId, Arc<Controls>)>,
    is_closed: bool,
}

impl<Order> Slot<Order> {
    pub fn new() -> Arc<Slot<Order>> {
        let state = State { queue: VecDeque::new(), current: None, is_closed: false };
        Arc::new(Slot { state: state.into(), changed: Condvar::new() })
    }

    /// A batch costs one turn at the lock, and at most one wake-up.
    pub fn give(&self, orders: impl IntoIterator<Item = (AttemptId, Order)>) {
        let mut state = lock(&self.state);
        state.queue.extend(orders);
        let is_asleep = state.current.is_none() && !state.queue.is_empty();
        drop(state);
        if is_asleep {
            self.changed.notify_all();
        }
    }

    /// For the slot's thread, once it has reported its last attempt. Waits for the next.
    pub fn next(&self) -> Option<(AttemptId, Order, Arc<Controls>)> {
        let mut state = lock(&self.state);
        state.current = None;
        let is_idle = |state: &mut State<Order>| state.queue.is_empty() && !state.is_closed;
        state = self.changed.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner);
        let Some((attempt, order)) = state.queue.pop_front() else {
            self.changed.notify_all();
            return None;
        };
        let controls = Arc::new(Controls::default());
        state.current = Some((attempt, controls.clone()));
        Some((attempt, order, controls))
    }

    pub fn current(&self) -> Option<(AttemptId, Arc<Controls>)> {
        lock(&self.state).current.clone()
    }

    pub fn controls_of(&self, attempt: AttemptId) -> Option<Arc<Controls>> {
        self.current().filter(|(current, _)| *current == attempt).map(|(_, controls)| controls)
    }

    /// Returns the attempts that had not begun, and now never will.
    pub fn recall(&self) -> Vec<AttemptId> {
        lock(&self.state).queue.drain(..).map(|(attempt, _)| attempt).collect()
    }

    /// Returns the attempt if it had not begun.
    pub fn cancel(&self, attempt: AttemptId) -> Option<AttemptId> {
        let mut state = lock(&self.state);
        if let Some((current, controls)) = &state.current
            && *current == attempt
        {
            controls.cancelled.store(true, Ordering::Relaxed);
        }
        let place = state.queue.iter().position(|(queued, _)| *queued == attempt)?;
        state.queue.remove(place).map(|_| attempt)
    }

    /// Cancels everything, and lets the thread end. Returns the attempts that had not begun.
    pub fn close(&self) -> Vec<AttemptId> {
        let returned = self.recall();
        let mut state = lock(&self.state);
        state.is_closed = true;
        if let Some((_, controls)) = &state.current {
            controls.cancelled.store(true, Ordering::Relaxed);
        }
        self.changed.notify_all();
        returned
    }

    /// After [`Slot::close`], waits at most `time` for the running attempt.
    pub fn wait(&self, time: Duration) {
        let is_busy = |state: &mut State<Order>| state.current.is_some();
        drop(self.changed.wait_timeout_while(lock(&self.state), time, is_busy));
    }
}
