//! The line between what an attempt has taken and what can still be stolen from it.
//!
//! ```text
//! 0        done      claimed            a cut           end
//! |=========|~~~~~~~~~|------------------|---------------|     bytes or records
//! ```
//!
//! The attempt claims a batch before it hands anything to the user's code. Another thread may lower
//! `end` to any place that is not claimed, so a cut never waits for that code.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use trimtab_plan::Position;
use trimtab_plan::scheduler::Reading;
use trimtab_shuffle::Workspace;

use crate::Result;
use crate::executor::lock;

/// Where a task's range is cut.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum CutPoint {
    /// At a line's start in one of its splits.
    InSplit {
        index: usize,
        offset: u64,
    },
    InShuffle(Position),
}

/// An accepted request to cut.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Cut {
    pub point: CutPoint,
    /// The units that the attempt still has to do.
    pub left: u64,
}

/// Finds a cut within a range of units and near a wanted one, with the units before it.
type Cutter = dyn Fn(Range<u64>, u64) -> Option<(u64, CutPoint)> + Send + Sync;

pub(crate) struct Frontier {
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    done: u64,
    claimed: u64,
    end: u64,
    claims: u64,
    warm_up: Option<Duration>,
    cutter: Option<Arc<Cutter>>,
}

/// A pipe takes one batch before its program has started, so only the third claim shows life.
const WARM_CLAIMS: u64 = 3;

impl Default for Frontier {
    fn default() -> Frontier {
        Frontier { started: Instant::now(), state: Mutex::default() }
    }
}

impl Frontier {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Starts the attempt on a range of `units`.
    pub fn open<'a>(
        &'a self,
        units: u64,
        largest_batch: u64,
        workspace: &'a Workspace,
        cutter: impl Fn(Range<u64>, u64) -> Option<(u64, CutPoint)> + Send + Sync + 'static,
    ) -> Claims<'a> {
        *self.state() = State { end: units, cutter: Some(Arc::new(cutter)), ..State::default() };
        let (granted, last, recent) = (0, (Instant::now(), 0), (0.0, 0.0));
        Claims { frontier: self, workspace, largest_batch, granted, last, recent }
    }

    /// Refuses all further cuts, and returns the units that the attempt answers for.
    pub fn close(&self) -> u64 {
        let mut state = self.state();
        (state.claimed, state.cutter) = (state.end, None);
        state.end
    }

    pub fn reading(&self) -> Reading {
        let State { done, end, warm_up, .. } = *self.state();
        Reading { done, left: end - done, warm_up }
    }

    /// Gives up the last of `pieces` pieces of what is not claimed, if it can. This may read files.
    ///
    /// `answer` is called before the attempt can end, so that the two are never heard out of order.
    pub fn cut(&self, pieces: u32, answer: impl FnOnce(Option<Cut>)) {
        let state = self.state();
        let (allowed, cutter) = (state.claimed.max(1)..state.end, state.cutter.clone());
        drop(state);
        let found = cutter.filter(|_| !allowed.is_empty()).and_then(|cutter| {
            let wanted = allowed.end - (allowed.end - allowed.start).div_ceil(pieces.into());
            cutter(allowed, wanted)
        });
        let mut state = self.state();
        answer(found.filter(|(at, _)| (state.claimed..state.end).contains(at)).map(
            |(at, point)| {
                state.end = at;
                Cut { point, left: at.saturating_sub(state.done) }
            },
        ));
    }
}

/// A batch should keep the user's code busy for this many seconds. What is claimed cannot be
/// stolen, and may turn out to cost a hundred times more than what came before.
const BATCH_SECONDS: f64 = 0.002;
/// The pace is averaged over about this many seconds, since programs read in bursts.
const MEMORY_SECONDS: f64 = 0.04;

/// The attempt's side of a [`Frontier`]. It sizes batches by the pace of the user's code.
pub(crate) struct Claims<'a> {
    frontier: &'a Frontier,
    workspace: &'a Workspace,
    largest_batch: u64,
    /// The units before this are the attempt's for good.
    pub granted: u64,
    last: (Instant, u64),
    /// Decaying sums of units and seconds.
    recent: (f64, f64),
}

impl Claims<'_> {
    /// Whether the unit at `position` is the attempt's. Fails if the attempt is cancelled.
    #[inline(always)]
    pub fn covers(&mut self, position: u64) -> Result<bool> {
        if position < self.granted { Ok(true) } else { self.extend(position) }
    }

    #[inline(never)]
    fn extend(&mut self, position: u64) -> Result<bool> {
        self.workspace.check_cancelled()?;
        let now = Instant::now();
        let (then, before) = std::mem::replace(&mut self.last, (now, position));
        let (units, seconds) = (position.saturating_sub(before), (now - then).as_secs_f64());
        let kept = (-seconds / MEMORY_SECONDS).exp();
        self.recent = (self.recent.0 * kept + units as f64, self.recent.1 * kept + seconds);
        let paced = (self.recent.0 / self.recent.1 * BATCH_SECONDS) as u64;

        let mut state = self.frontier.state();
        state.claims += 1;
        let batch = match state.claims {
            ..WARM_CLAIMS => 1,
            _ => paced.min(2 * units).clamp(1, self.largest_batch),
        };
        if state.claims == WARM_CLAIMS {
            state.warm_up = Some(now - self.frontier.started);
        }
        state.done = position.min(state.end);
        state.claimed = state.claimed.max(position + batch).min(state.end);
        self.granted = state.claimed;
        Ok(position < self.granted)
    }
}
