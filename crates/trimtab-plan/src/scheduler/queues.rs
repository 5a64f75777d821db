//! Keeps the lanes in step with the jobs: a task is in one while it waits and its stage is open.

use super::lane::Wish;
use super::stage::{Planning, Standing};
use super::{Command, Ending, Scheduler};
use crate::{JobId, StageId, TaskId};

impl Scheduler {
    /// Ends the job if it is complete, and otherwise opens and closes its stages.
    pub(super) fn advance(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if job.is_complete() {
            return self.finish(id, Ending::Succeeded);
        }
        for (stage, is_runnable) in job.runnable(&mut self.commands).into_iter().enumerate().rev() {
            match is_runnable {
                true => self.open(id, StageId(stage)),
                false => self.close(id, StageId(stage)),
            }
        }
    }

    fn open(&mut self, id: JobId, stage_id: StageId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let stage = &mut job.stages[stage_id.0];
        if stage.planning == Planning::NotAsked {
            stage.planning = Planning::Asked;
            self.plans_awaited.insert((id, stage_id));
            self.commands.push(Command::Plan { job: id, stage: stage_id });
        }
        if stage.planning != Planning::Done || std::mem::replace(&mut stage.is_open, true) {
            return;
        }
        job.place(stage_id, &self.nodes);
        let tasks = &job.stages[stage_id.0].tasks;
        let is_waiting = |&index: &usize| tasks[index].standing == Standing::Waiting;
        let mut waiting: Vec<usize> = (0..tasks.len()).filter(is_waiting).collect();
        waiting.sort_unstable_by_key(|&index| tasks[index].ticket(index));
        for index in waiting {
            self.enqueue(TaskId { job: id, stage: stage_id, index });
        }
    }

    pub(super) fn close(&mut self, id: JobId, stage_id: StageId) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.stages[stage_id.0].is_open) else {
            return;
        };
        job.stages[stage_id.0].is_open = false;
        for &priority in &job.stages[stage_id.0].priorities {
            self.lanes.remove(&job.lane(stage_id, priority));
        }
        // One of its tasks may have been the only one that was let back in for its server.
        for (lane, ticket) in std::mem::take(&mut self.parked).into_values().flatten() {
            self.enqueue(lane.task(ticket.index));
        }
    }

    /// Empties the job's lanes. [`Scheduler::advance`] fills them again.
    pub(super) fn close_all(&mut self, id: JobId) {
        let stages = self.jobs.get(&id).map_or(0, |job| job.stages.len());
        (0..stages).for_each(|stage| self.close(id, StageId(stage)));
    }

    /// For a task that is in no lane.
    pub(super) fn enqueue(&mut self, id: TaskId) {
        let Some(job) = self.jobs.get_mut(&id.job) else { return };
        let (lane, is_open) = (job.lane_of(id), job.stages[id.stage.0].is_open);
        let task = job.task_mut(id);
        task.standing = Standing::Waiting;
        if !is_open {
            return;
        }
        if !task.renew_wish(&mut self.nodes) {
            task.wish = Wish::Anywhere;
            return self.stranded.push(id);
        }
        self.lanes.entry(lane).or_default().insert(task.ticket(id.index), &task.wish, self.now);
        self.to_visit.extend(task.wish.nodes().filter(|&node| self.nodes.has_room(node)));
    }

    /// Whether one more attempt at the task would stay within its server's cap.
    pub(super) fn server_has_room(&self, id: TaskId) -> bool {
        let job = &self.jobs[&id.job];
        let server = job.task(id).shape.server.as_deref();
        job.shape.reads_per_server.is_none_or(|cap| self.reads.has_room(server, cap))
    }

    /// Sets aside a task that has left its lane, until a read from its server ends.
    pub(super) fn park(&mut self, id: TaskId) {
        let Some(job) = self.jobs.get_mut(&id.job) else { return };
        let (lane, task) = (job.lane_of(id), job.task_mut(id));
        task.standing = Standing::Parked;
        let server = parking_name(task.shape.server.as_deref().unwrap_or_default());
        self.parked.entry(server).or_default().insert((lane, task.ticket(id.index)));
    }

    pub(super) fn end_read(&mut self, server: &str) {
        self.reads.finish(Some(server));
        let parked = self.parked.get_mut(&parking_name(server));
        if let Some((lane, ticket)) = parked.and_then(|parked| parked.pop_first()) {
            self.enqueue(lane.task(ticket.index));
        }
    }
}

/// Equal for names that [`crate::round_robin::ReadCounts`] counts together.
fn parking_name(server: &str) -> String {
    server.trim().to_ascii_lowercase()
}
