//! Passes events to the scheduler, and carries out its commands.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

use trimtab_plan::scheduler::{Command, Ending, Event, JobShape, Outcome, Scheduler, Seat};
use trimtab_plan::weighted::Node;
use trimtab_plan::{AttemptId, IdMap, JobId, NodeId, StageId, TaskId};

use super::calls::CallsJob;
use super::nodes::{Capacity, Roster};
use super::stages::{Prepared, RunningJob};
use super::status::{State, Status};
use crate::Error;
use crate::executor::{End, Executor, Notice, Settings, TICK};
use crate::frontier::Cut;

pub(crate) enum Message {
    Submit(JobId, Box<Prepared>),
    Compute(JobId, Box<CallsJob>),
    Cancel(JobId),
    Prioritize(JobId, i32),
    Join(Node, Capacity),
    Leave(NodeId, Capacity),
    Notice(Notice),
    Stop,
}

enum Job {
    Shuffle(Box<RunningJob>),
    Calls(Box<CallsJob>),
}

impl Job {
    fn status(&self) -> &Arc<Status> {
        match self {
            Job::Shuffle(job) => &job.job.status,
            Job::Calls(job) => &job.status,
        }
    }
}

/// An attempt that the executor has not ended.
struct Attempt {
    task: TaskId,
    seat: Seat,
    is_call: bool,
    /// Its job's, from when it begins or the job ends, and for as long as it shows there.
    status: Option<Arc<Status>>,
    /// It is in its slot's queue as far as we know, and does not count among its task's attempts.
    is_queued: bool,
    /// Once it is cancelled or its node is lost, its news is of no interest.
    is_wanted: bool,
}

struct Coordinator {
    scheduler: Scheduler,
    executor: Box<dyn Executor>,
    settings: Settings,
    slots: usize,
    roster: Roster,
    started: Instant,
    /// When the message in hand came, or its last plan was made.
    now: Instant,
    jobs: BTreeMap<JobId, Job>,
    /// How many more tasks the unfinished compute jobs may have, and how many in all.
    room: (usize, usize),
    attempts: IdMap<AttemptId, Attempt>,
    /// The success that the scheduler is being told of.
    success: Option<End>,
    events: VecDeque<Event>,
}

pub(super) fn run(
    scheduler: Scheduler,
    executor: Box<dyn Executor>,
    (settings, slots): Capacity,
    max_tasks: usize,
    inbox: Receiver<Message>,
) {
    let (roster, jobs, attempts, success, events) = Default::default();
    let (started, room) = (Instant::now(), (max_tasks, max_tasks));
    let mut coordinator = Coordinator {
        scheduler,
        executor,
        settings,
        slots,
        roster,
        started,
        now: started,
        jobs,
        room,
        attempts,
        success,
        events,
    };
    let mut next_tick = Instant::now();
    loop {
        let message = inbox.try_recv().or_else(|_| match coordinator.attempts.is_empty() {
            true => inbox.recv().map_err(RecvTimeoutError::from),
            false => inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now())),
        });
        coordinator.now = Instant::now();
        match message {
            Ok(Message::Submit(id, job)) => coordinator.on_submit(id, *job),
            Ok(Message::Compute(id, job)) => coordinator.on_compute(id, job),
            Ok(Message::Cancel(id)) => coordinator.tell(Event::Cancelled(id)),
            Ok(Message::Prioritize(job, priority)) => {
                coordinator.tell(Event::Prioritized { job, priority })
            }
            Ok(Message::Join(node, capacity)) => coordinator.on_join(node, capacity),
            Ok(Message::Leave(node, capacity)) => coordinator.on_leave(node, capacity),
            Ok(Message::Notice(Notice::Cut(attempt, cut))) => coordinator.on_cut(attempt, cut),
            Ok(Message::Notice(Notice::Ended(attempt, end))) => coordinator.on_ended(attempt, end),
            Err(RecvTimeoutError::Timeout) => {}
            Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => break,
        }
        if coordinator.now >= next_tick {
            next_tick = coordinator.now + TICK;
            coordinator.on_tick();
        }
    }
    let unheard = coordinator.attempts.values().filter_map(|attempt| attempt.status.as_ref());
    for status in coordinator.jobs.values().map(Job::status).chain(unheard) {
        status.record().cancel_tasks(false);
    }
    // Before the jobs, whose drivers then remove the folders that the attempts write to.
    drop(coordinator.executor);
}

impl Coordinator {
    fn on_submit(&mut self, id: JobId, job: Prepared) {
        // Its cancel message may have come first.
        if !job.status.is_cancelled() {
            let job = RunningJob::new(job, self.slots);
            self.admit(id, job.shape(), Job::Shuffle(job.into()));
        }
    }

    fn on_compute(&mut self, id: JobId, job: Box<CallsJob>) {
        let (room, most) = self.room;
        if job.status.is_cancelled() {
            job.refuse(Error::Cancelled);
        } else if job.len() > room {
            let (own, others) = (job.len(), most - room);
            job.refuse(Error::QueueFull(format!(
                "this job has {own} tasks and unfinished compute jobs have {others}, but \
                 max_queued_tasks is {most}"
            )));
        } else {
            self.room.0 -= job.len();
            self.admit(id, job.shape(), Job::Calls(job));
        }
    }

    fn admit(&mut self, id: JobId, shape: JobShape, job: Job) {
        // It may have changed while the job was being prepared.
        let priority = job.status().record().job.priority;
        self.jobs.insert(id, job);
        self.tell(Event::Submitted { job: id, shape: JobShape { priority, ..shape } });
    }

    fn on_join(&mut self, node: Node, capacity: Capacity) {
        self.set(capacity);
        self.roster.add(&node);
        self.executor.add_node(node.id, &node.name);
        self.tell(Event::NodeJoined(node));
    }

    fn on_leave(&mut self, node: NodeId, capacity: Capacity) {
        self.set(capacity);
        self.executor.remove_node(node);
        for (&id, lost) in self.attempts.iter_mut().filter(|(_, one)| one.seat.node == node) {
            lost.is_queued = false;
            lost.status.take().inspect(|status| status.record().end_attempt(lost.task, true));
            if std::mem::take(&mut lost.is_wanted)
                && let Some(Job::Shuffle(job)) = self.jobs.get_mut(&lost.task.job)
            {
                job.note_end(id, lost.task, false);
            }
        }
        for job in self.jobs.values_mut() {
            if let Job::Shuffle(job) = job {
                job.note_loss(&self.roster.name(node));
            }
        }
        self.roster.remove(node);
        self.tell(Event::NodeLost(node));
    }

    fn set(&mut self, capacity: Capacity) {
        (self.settings, self.slots) = capacity;
        for job in self.jobs.values_mut() {
            if let Job::Shuffle(job) = job {
                job.set_slots(self.slots);
            }
        }
    }

    fn shuffle_task(&mut self, attempt: AttemptId) -> Option<(&mut RunningJob, TaskId)> {
        let task = self.attempts.get(&attempt).filter(|attempt| attempt.is_wanted)?.task;
        let Job::Shuffle(job) = self.jobs.get_mut(&task.job)? else { return None };
        Some((job, task))
    }

    fn on_tick(&mut self) {
        let readings = self.executor.tick();
        for &(attempt, reading) in &readings {
            if let Some((job, task)) = self.shuffle_task(attempt) {
                job.set_progress(task, reading.done);
            }
        }
        self.tell(Event::Progress(readings));
    }

    fn on_cut(&mut self, attempt: AttemptId, cut: Option<Cut>) {
        let left = cut.zip(self.shuffle_task(attempt)).map(|(Cut { point, left }, (job, task))| {
            job.cut(task, point);
            job.job.status.record().add_tasks(task.stage, 1);
            left
        });
        self.tell(Event::Cut { attempt, left });
    }

    fn on_ended(&mut self, attempt: AttemptId, end: End) {
        let Some(ended) = self.attempts.remove(&attempt) else { return };
        let Attempt { task, seat, is_wanted, .. } = ended;
        if let Some(status) = &ended.status {
            let (mut record, has_run) = (status.record(), !matches!(end, End::Returned));
            if has_run && ended.is_queued {
                record.count_attempt(task, self.roster.name(seat.node));
            }
            record.end_attempt(task, has_run || ended.is_queued);
        }
        let outcome = match (end, self.jobs.get_mut(&task.job).filter(|_| is_wanted)) {
            (End::Failed(failure), Some(job)) => {
                match job {
                    Job::Shuffle(job) => job.note_failure(attempt, task, failure.message),
                    Job::Calls(job) => {
                        job.note_failure(task, &self.roster.name(seat.node), &failure.message)
                    }
                }
                if failure.is_worth_a_retry { Outcome::Failed } else { Outcome::FailedForGood }
            }
            (End::Returned, _) | (_, None) => Outcome::Returned,
            (success, Some(job)) => {
                let differs = matches!((&success, job), (End::Shuffled(_, digest), Job::Shuffle(job))
                    if job.would_change(task, *digest));
                self.success = Some(success);
                if differs { Outcome::Differed } else { Outcome::Succeeded }
            }
        };
        self.tell(Event::Ended { attempt, outcome });
        // The scheduler has forgotten the attempts of a lost node.
        if !is_wanted && !ended.is_call {
            self.executor.discard(attempt);
        }
    }

    fn tell(&mut self, event: Event) {
        self.events.push_back(event);
        while let Some(event) = self.events.pop_front() {
            for command in self.scheduler.handle(event, self.now - self.started) {
                self.obey(command);
            }
        }
        self.executor.flush();
    }

    /// `None` if the command is about something that is over.
    fn obey(&mut self, command: Command) -> Option<()> {
        match command {
            Command::Plan { job, stage } => self.plan(job, stage)?,
            Command::Cut { attempt, seat, pieces } => self.executor.cut(seat, attempt, pieces),
            Command::Start { attempt, task, seat, is_behind } => {
                self.start(attempt, task, seat)?;
                if !is_behind {
                    self.note_begun(attempt)?;
                }
            }
            Command::Begun(attempt) => self.note_begun(attempt)?,
            Command::Recall(seat) => self.executor.recall(seat),
            Command::Cancel { attempt, seat } => {
                if let Some((job, task)) = self.shuffle_task(attempt) {
                    job.note_end(attempt, task, false);
                }
                self.attempts.get_mut(&attempt)?.is_wanted = false;
                self.executor.cancel(seat, attempt);
            }
            Command::Accept { attempt, task, node } => self.accept(attempt, task, node)?,
            Command::Excuse(task) => {
                let Job::Shuffle(job) = self.jobs.get_mut(&task.job)? else { return None };
                job.excuse_failure(task);
            }
            Command::Discard { attempt, .. } => self.executor.discard(attempt),
            Command::Reset { job, stage } => {
                let is_stale = |one: &&mut Attempt| (one.task.job, one.task.stage) == (job, stage);
                self.attempts.values_mut().filter(is_stale).for_each(|stale| stale.status = None);
                let Job::Shuffle(job) = self.jobs.get_mut(&job)? else { return None };
                job.job.status.record().tasks[stage.0].clear();
                job.reset(stage);
            }
            Command::Finish { job, ending } => self.finish(job, ending)?,
        }
        Some(())
    }

    fn plan(&mut self, id: JobId, stage: StageId) -> Option<()> {
        let job = self.jobs.get_mut(&id)?;
        let (tasks, may_steal) = match job {
            Job::Shuffle(job) => job.plan(stage),
            Job::Calls(job) => (job.plan(), false),
        };
        job.status().record().add_tasks(stage, tasks.len());
        self.now = Instant::now();
        self.events.push_back(Event::Planned { job: id, stage, tasks, may_steal });
        Some(())
    }

    fn start(&mut self, id: AttemptId, task: TaskId, seat: Seat) -> Option<()> {
        let job = self.jobs.get_mut(&task.job)?;
        let is_call = matches!(job, Job::Calls(_));
        let attempt =
            Attempt { task, seat, is_call, status: None, is_queued: true, is_wanted: true };
        self.attempts.insert(id, attempt);
        match job {
            Job::Calls(job) => self.executor.call(seat, id, job.call(task)),
            Job::Shuffle(job) => {
                let node = (seat.node, self.roster.name(seat.node));
                let assignment =
                    job.assign(id, task, node, self.roster.worker(seat.node, seat.slot));
                self.executor.start(seat, &job.job.built, assignment, self.settings);
            }
        }
        Some(())
    }

    fn note_begun(&mut self, id: AttemptId) -> Option<()> {
        let attempt = self.attempts.get_mut(&id)?;
        let status = attempt.status.insert(self.jobs.get(&attempt.task.job)?.status().clone());
        status.record().begin_attempt(attempt.task, self.roster.name(attempt.seat.node));
        attempt.is_queued = false;
        Some(())
    }

    fn accept(&mut self, attempt: AttemptId, task: TaskId, node: NodeId) -> Option<()> {
        let (job, node) = (self.jobs.get_mut(&task.job)?, self.roster.name(node));
        job.status().record().end_task(task, State::Completed, Some(node.clone()));
        match (job, self.success.take()?) {
            (Job::Calls(job), End::Answered(answer)) => job.accept(task, answer, node),
            (Job::Shuffle(job), End::Shuffled(success, digest)) => {
                job.accept((attempt, task), &node, *success, digest);
                // Its output is staged, and nothing reads the runs that it made for itself.
                if task.stage.0 + 1 == job.job.built.plan.stages.len() {
                    self.executor.discard(attempt);
                }
            }
            _ => unreachable!("an attempt answers for the kind of job that it was given"),
        }
        Some(())
    }

    fn finish(&mut self, id: JobId, ending: Ending) -> Option<()> {
        let job = self.jobs.remove(&id)?;
        let mut record = job.status().record();
        if let Ending::Failed(task) | Ending::Stranded(task) = ending {
            record.end_task(task, State::Failed, None);
        }
        // A slot may have run calls that it was handed ahead. Only their ends will tell.
        for ahead in self.attempts.values_mut().filter(|one| one.task.job == id && one.is_queued) {
            record.watch_attempt(ahead.task);
            ahead.status = Some(job.status().clone());
        }
        record.cancel_tasks(true);
        drop(record);
        match (job, ending) {
            (Job::Calls(job), ending) => {
                self.room.0 += job.len();
                job.finish(ending);
            }
            (Job::Shuffle(job), Ending::Succeeded) => job.succeed(),
            (Job::Shuffle(job), Ending::Cancelled) => drop(job),
            (Job::Shuffle(job), Ending::Failed(task) | Ending::Stranded(task)) => job.fail(task),
        }
        Some(())
    }
}
