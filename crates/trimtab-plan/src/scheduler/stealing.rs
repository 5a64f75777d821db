//! What idle slots do: take the tail of a task that would end late, or try a slow one again.

use std::time::Duration;

use super::{Command, Running, Scheduler, find};
use crate::AttemptId;

/// A piece must be worth this many seconds, on top of the time that its attempt takes to get going.
const SMALLEST_PIECE: f64 = 0.04;
/// Before this age an attempt's pace means nothing.
const TOO_YOUNG: Duration = Duration::from_millis(30);
/// How long an attempt may take to get going while none of its stage has.
const FIRST_WARM_UP: Duration = Duration::from_millis(50);
/// How long a refusal stands.
const REFUSAL: Duration = Duration::from_millis(250);
/// A second attempt must be expected to end this much sooner, as a ratio and in seconds.
const WORTH_A_TWIN: (f64, f64) = (2.0, 0.5);

struct Victim {
    attempt: AttemptId,
    seconds_left: f64,
    smallest_piece: f64,
    thieves: u32,
    is_being_cut: bool,
}

impl Victim {
    fn seconds_with(&self, thieves: u32) -> f64 {
        self.seconds_left / f64::from(thieves + 1)
    }
}

impl Scheduler {
    /// Deals the idle slots, one by one, to whichever task would still end last. Each such task is
    /// asked for one piece; when it has answered, the dealing starts again.
    pub(super) fn steal(&mut self, now: Duration) {
        let idle: usize = self.free_slots.values().map(|free| free.len()).sum();
        if idle == 0 || self.jobs.iter().any(|job| job.awaits_a_plan()) {
            return;
        }
        let victim = |(&attempt, running)| self.as_victim(attempt, running, now);
        let mut victims: Vec<Victim> = self.running.iter().filter_map(victim).collect();
        let promised = self.running.values().filter(|running| running.is_being_cut).count();
        let mut spare = idle.saturating_sub(promised);
        while spare > 0
            && let Some(last) = victims
                .iter_mut()
                .filter(|victim| victim.seconds_with(victim.thieves + 1) >= victim.smallest_piece)
                .max_by(|a, b| a.seconds_with(a.thieves).total_cmp(&b.seconds_with(b.thieves)))
        {
            last.thieves += 1;
            spare -= 1;
        }
        for Victim { attempt, thieves, is_being_cut, .. } in victims {
            if let Some(running) = self.running.get_mut(&attempt)
                && thieves > 0
                && !is_being_cut
            {
                running.is_being_cut = true;
                self.commands.push(Command::Cut {
                    attempt,
                    node: running.node,
                    pieces: thieves + 1,
                });
            }
        }
        self.speculate(spare, now);
    }

    fn as_victim(&self, attempt: AttemptId, running: &Running, now: Duration) -> Option<Victim> {
        let stage =
            self.jobs.iter().find(|job| job.id() == running.task.job)?.stage(running.task.stage);
        // An attempt that is still starting up is not slow, and a thief would have to start up too.
        let (least, most) = stage.warm_ups.unwrap_or((Duration::ZERO, FIRST_WARM_UP));
        let own = running.pace.reading.warm_up;
        let patience = own.unwrap_or(2 * most);
        let is_ripe = now >= running.since + patience + TOO_YOUNG
            && running.refused_at.is_none_or(|refused| now >= refused + REFUSAL);
        (stage.may_steal && is_ripe && !running.has_twin).then(|| Victim {
            attempt,
            seconds_left: running.pace.seconds_left(now),
            smallest_piece: SMALLEST_PIECE + least.as_secs_f64(),
            thieves: u32::from(running.is_being_cut),
            is_being_cut: running.is_being_cut,
        })
    }

    /// Gives a second attempt to tasks that cannot be cut, and that an ordinary slot would finish
    /// sooner from the start.
    fn speculate(&mut self, spare: usize, now: Duration) {
        let mut stragglers = Vec::new();
        for running in self.running.values() {
            let Some(job) = find(&mut self.jobs, running.task.job) else { continue };
            let (stage, reading) = (job.stage(running.task.stage), running.pace.reading);
            let is_whole = !stage.may_steal || running.refused_at.is_some() || reading.left <= 1;
            if job.may_speculate()
                && is_whole
                && job.has_inputs(running.task.stage)
                && !(running.has_twin || running.is_being_cut)
                && let Some(usual_rate) = stage.usual_rate()
            {
                let afresh = (reading.done + reading.left) as f64 / usual_rate;
                let age = now.saturating_sub(running.since).as_secs_f64();
                // Of one that has read everything, all we know is how long it has taken so far.
                let left = if reading.left <= 1 { age } else { running.pace.seconds_left(now) };
                if age > WORTH_A_TWIN.1 && left > WORTH_A_TWIN.0 * afresh + WORTH_A_TWIN.1 {
                    stragglers.push(running.task);
                }
            }
        }
        for task in stragglers.into_iter().take(spare) {
            self.start(task, now);
            let twins = self.running.values_mut().filter(|running| running.task == task);
            twins.for_each(|running| running.has_twin = true);
        }
    }
}
