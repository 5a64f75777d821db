//! What idle slots do: take the tail of a task that would end late, or try a slow one again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::{Command, Running, Scheduler, Target};
use crate::AttemptId;

/// A piece must be worth this many seconds, on top of the time that its attempt takes to get going.
const SMALLEST_PIECE: f64 = 0.04;
/// The same across a network, where a cut and a thief's start take round trips, and for a task that is
/// placed near its input, whose tail a thief may have to fetch.
const SMALLEST_FAR_PIECES: (f64, f64) = (0.15, 1.0);
/// Before this age an attempt's pace means nothing.
const TOO_YOUNG: Duration = Duration::from_millis(30);
/// How long an attempt may take to get going while none of its stage has.
const FIRST_WARM_UP: Duration = Duration::from_millis(50);
/// How long a refusal stands.
const REFUSAL: Duration = Duration::from_millis(250);
/// A second attempt must be expected to end this much sooner, as a ratio and in seconds.
const WORTH_A_TWIN: (f64, f64) = (2.0, 0.5);
/// Looking for victims takes a pass over the attempts, so each event pays for this many of them.
const ATTEMPTS_PER_EVENT: usize = 128;
/// An attempt gives up one piece at a time. With more thieves than this it is halved instead, so that
/// the halves can be cut side by side.
const MOST_THIEVES: u32 = 64;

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

    /// Greater for a task that ends later, if it is worth another thief. Such floats sort as their bits.
    fn urgency(&self) -> Option<u64> {
        (self.seconds_with(self.thieves + 1) >= self.smallest_piece)
            .then(|| self.seconds_with(self.thieves).to_bits())
    }
}

/// Deals idle slots to whichever victim would still end last, and returns how many are left.
fn deal(victims: &mut [Victim], mut spare: usize) -> usize {
    // Dealing one by one would bring every victim below this level, so start from there.
    let level = victims.iter().map(|victim| victim.seconds_left).sum::<f64>() / spare as f64;
    for victim in victims.iter_mut() {
        let most = victim.seconds_left / victim.smallest_piece - 1.0;
        let due = (victim.seconds_left / level).min(most) as usize;
        let more = due.saturating_sub(victim.thieves as usize).min(spare);
        victim.thieves += more as u32;
        spare -= more;
    }
    let ranked = |(place, victim): (usize, &Victim)| Some((victim.urgency()?, Reverse(place)));
    let mut latest: BinaryHeap<_> = victims.iter().enumerate().filter_map(ranked).collect();
    while spare > 0
        && let Some((_, Reverse(place))) = latest.pop()
    {
        victims[place].thieves += 1;
        spare -= 1;
        latest.extend(ranked((place, &victims[place])));
    }
    spare
}

impl Scheduler {
    /// Each task that is dealt idle slots is asked for one piece; when it has answered, the dealing
    /// starts again.
    pub(super) fn steal(&mut self, is_tick: bool) {
        let (idle, now) = (self.nodes.idle_slots(), self.now);
        self.events_since_stealing += 1;
        let is_due =
            is_tick || self.events_since_stealing * ATTEMPTS_PER_EVENT >= self.running.len();
        if idle == 0 || !is_due {
            return;
        }
        self.events_since_stealing = 0;
        let victim = |(&attempt, running)| self.as_victim(attempt, running, now);
        let mut victims: Vec<Victim> = self.running.iter().filter_map(victim).collect();
        let promised = self.running.values().filter(|running| running.is_being_cut).count();
        let spare = deal(&mut victims, idle.saturating_sub(promised));
        for Victim { attempt, thieves, is_being_cut, .. } in victims {
            if let Some(running) = self.running.get_mut(&attempt)
                && thieves > 0
                && !is_being_cut
            {
                running.is_being_cut = true;
                self.commands.push(Command::Cut {
                    attempt,
                    seat: running.seat,
                    pieces: if thieves > MOST_THIEVES { 2 } else { thieves + 1 },
                });
            }
        }
        self.speculate(spare, now);
    }

    fn as_victim(&self, attempt: AttemptId, running: &Running, now: Duration) -> Option<Victim> {
        let job = self.jobs.get(&running.task.job).filter(|_| !running.is_unwanted)?;
        let stage = Some(&job.stages[running.task.stage.0]).filter(|stage| stage.may_steal)?;
        // An attempt that is still starting up is not slow, and a thief would have to start up too.
        let (least, most) = stage.warm_ups.unwrap_or((Duration::ZERO, FIRST_WARM_UP));
        let own = running.pace.reading.warm_up;
        let patience = own.unwrap_or(2 * most);
        let is_ripe = now >= running.since + patience + TOO_YOUNG
            && running.refused_at.is_none_or(|refused| now >= refused + REFUSAL);
        let is_whole = running.twin.is_some() || job.task(running.task).was_done;
        // A tail that could not start would be no help.
        if !is_ripe || is_whole || !stage.is_open || !self.server_has_room(running.task) {
            return None;
        }
        let (age, recently) = (now.saturating_sub(running.since), running.pace.seconds_left(now));
        let (smallest_piece, seconds_left) =
            match (self.is_far, &job.task(running.task).shape.target) {
                (false, _) => (SMALLEST_PIECE, recently),
                // A thief would fetch its input again, so a slow start or a pause is not reason enough.
                (true, Target::Near(_)) if age.as_secs_f64() < 2.0 * SMALLEST_FAR_PIECES.1 => {
                    return None;
                }
                (true, Target::Near(_)) => {
                    (SMALLEST_FAR_PIECES.1, recently.min(running.pace.seconds_left_on_average(now)))
                }
                (true, _) => (SMALLEST_FAR_PIECES.0, recently),
            };
        Some(Victim {
            attempt,
            seconds_left,
            smallest_piece: smallest_piece + least.as_secs_f64(),
            thieves: u32::from(running.is_being_cut),
            is_being_cut: running.is_being_cut,
        })
    }

    /// Gives a second attempt to tasks that cannot be cut, and that an ordinary slot would finish
    /// sooner from the start.
    fn speculate(&mut self, spare: usize, now: Duration) {
        let mut stragglers = Vec::new();
        for (&attempt, running) in self.running.iter().filter(|(_, one)| !one.is_unwanted) {
            let job = &self.jobs[&running.task.job];
            let (stage, reading) = (&job.stages[running.task.stage.0], running.pace.reading);
            let is_whole = !stage.may_steal || running.refused_at.is_some() || reading.left <= 1;
            if job.shape.may_speculate
                && is_whole
                && stage.is_open
                && matches!(job.task(running.task).shape.target, Target::Anywhere | Target::Near(_))
                && !(running.twin.is_some() || running.is_being_cut)
                && let Some(usual_rate) = stage.usual_rate()
            {
                let afresh = (reading.done + reading.left) as f64 / usual_rate;
                let age = now.saturating_sub(running.since).as_secs_f64();
                // Of one that has read everything, all we know is how long it has taken so far.
                let left = if reading.left <= 1 { age } else { running.pace.seconds_left(now) };
                if age > WORTH_A_TWIN.1 && left > WORTH_A_TWIN.0 * afresh + WORTH_A_TWIN.1 {
                    stragglers.push((attempt, running.task));
                }
            }
        }
        for (slow, task) in stragglers.into_iter().take(spare) {
            let node = self.nodes.with_room().next().filter(|_| self.server_has_room(task));
            let Some(seat) = node.and_then(|node| self.nodes.take_seat(node)) else { continue };
            let second = self.start(task, seat);
            for (one, other) in [(slow, second), (second, slow)] {
                self.running.entry(one).and_modify(|running| running.twin = Some(other));
            }
        }
    }
}
