//! One running program. Its three pipes are served by one thread, so none can block the others.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{self, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::pipe::fcntl_setpipe_size;
use trimtab_io::{Filled, LineBuffer};

use super::stderr::Stderr;
use super::{ProcessGroup, Program, with_stderr};
use crate::attempt::Attempt;
use crate::dataset::Sink;
use crate::error::excerpt;
use crate::{Error, Result};

/// How long a wait may be before we look for cancellation, or for a death that no pipe showed.
const PATIENCE: Duration = Duration::from_millis(20);

/// A pipe of one page is ready for writing only when it is empty.
const SMALLEST_PIPE: usize = 4 << 10;
const LARGEST_PIPE: usize = 256 << 10;
/// A program that is given this much at once is fast, and gets the largest pipes.
const FAST_BATCH: usize = 16 << 10;
const READ_SIZE: usize = 64 << 10;
const NAP: Duration = Duration::from_millis(1);
const SHORTEST_NAP: Duration = Duration::from_micros(10);
const LONGEST_NAP: Duration = Duration::from_millis(4);

pub(super) struct Child<'a> {
    program: &'a Program,
    attempt: &'a Attempt<'a>,
    /// Each pipe is `None` once closed.
    process: process::Child,
    output: LineBuffer,
    stderr: Stderr,
    /// The capacity that we last gave its standard input.
    pipe_size: usize,
    has_large_pipes: bool,
    /// Less than the program takes to empty one large pipe, or to fill the other.
    nap: Duration,
    is_finished: bool,
    /// When it last read or wrote, and how much was then waiting in its standard input.
    last_sign: (Instant, u64),
}

fn system(cause: impl Into<io::Error>) -> Error {
    Error::System("talk to a child program", cause.into())
}

impl<'a> Child<'a> {
    pub fn start(program: &'a Program, attempt: &'a Attempt, group: &ProcessGroup) -> Result<Self> {
        let mut shell = program.command(attempt.slot());
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let process = group.spawn(&mut shell).map_err(|cause| match program.direct {
            Some(_) => {
                Error::At(program.describe(attempt), Error::System("start it", cause).into())
            }
            None => Error::System("start bash", cause),
        })?;
        let budget = attempt.workspace.budget;
        let output = LineBuffer::new(budget.io_block().min(READ_SIZE), budget.record_limit());
        let stderr = Stderr::new(program.direct.as_ref().map(|direct| direct.take_report.clone()));
        let child = Child {
            program,
            attempt,
            process,
            output,
            stderr,
            pipe_size: 0,
            has_large_pipes: false,
            nap: NAP,
            is_finished: false,
            last_sign: (Instant::now(), 0),
        };
        if let Some(stdin) = &child.process.stdin {
            rustix::io::ioctl_fionbio(stdin, true).map_err(system)?;
        }
        Ok(child)
    }

    /// Writes all of `input`, and meanwhile gives what the program writes to `sink`.
    /// A program may stop reading, as `head` does; its exit status tells whether that was well.
    pub fn write(&mut self, mut input: &[u8], sink: Sink<[u8]>) -> Result<()> {
        // The time since our last call was not the program's.
        self.last_sign.0 = Instant::now();
        self.wait_for_room(input.len(), sink)?;
        while let Some(stdin) = &mut self.process.stdin
            && !input.is_empty()
        {
            match stdin.write(input) {
                Ok(written) => (input, self.last_sign.0) = (&input[written..], Instant::now()),
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return self.finish(sink),
                Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(system(error)),
            }
            if !input.is_empty() {
                self.wait_for_reader(sink)?;
            }
        }
        Ok(())
    }

    /// `poll` would wake us for every few kilobytes that a fast program reads or writes, and each time
    /// take its processor and spoil its cache. With large pipes, we nap instead.
    fn wait_for_reader(&mut self, sink: Sink<[u8]>) -> Result<()> {
        if !self.has_large_pipes {
            return self.serve(PollFlags::OUT, PATIENCE, sink).map(drop);
        }
        let mut reads = 0;
        while reads < LARGEST_PIPE / READ_SIZE && is_readable(&self.process.stdout)? {
            self.read_output(sink)?;
            reads += 1;
        }
        if !self.serve(PollFlags::OUT, Duration::ZERO, sink)? && reads <= 2 {
            std::thread::sleep(self.nap);
            let written = self.process.stdout.as_ref().map_or(Ok(0), rustix::io::ioctl_fionread);
            let quarter = LARGEST_PIPE as u64 / 4;
            let is_late = self.unread()? < quarter || written.map_err(system)? > 3 * quarter;
            let nap = if is_late { self.nap / 2 } else { self.nap * 9 / 8 };
            self.nap = nap.clamp(SHORTEST_NAP, LONGEST_NAP);
        }
        Ok(())
    }

    /// Keeps about one batch in the pipe. Whatever waits there cannot be stolen, and the time that a
    /// write takes is how we learn the program's pace.
    fn wait_for_room(&mut self, batch: usize, sink: Sink<[u8]>) -> Result<()> {
        let wanted = if batch >= FAST_BATCH {
            LARGEST_PIPE
        } else {
            batch.next_power_of_two().max(SMALLEST_PIPE)
        };
        while let Some(stdin) = &self.process.stdin
            && (wanted > self.pipe_size || wanted * 4 <= self.pipe_size.min(FAST_BATCH))
        {
            // A pipe cannot shrink below what it holds. Any other refusal costs only balance.
            let resized = fcntl_setpipe_size(stdin, wanted);
            self.has_large_pipes = resized == Ok(LARGEST_PIPE)
                && self
                    .process
                    .stdout
                    .as_ref()
                    .is_some_and(|out| fcntl_setpipe_size(out, LARGEST_PIPE).is_ok());
            if resized != Err(Errno::BUSY)
                || self.serve(PollFlags::empty(), Duration::from_millis(1), sink)?
            {
                self.pipe_size = wanted;
            }
        }
        while self.pipe_size == SMALLEST_PIPE
            && self.process.stdin.is_some()
            && !self.serve(PollFlags::OUT, PATIENCE, sink)?
        {}
        Ok(())
    }

    /// Ends the input, takes the rest of the output and checks the exit status.
    pub fn finish(&mut self, sink: Sink<[u8]>) -> Result<()> {
        if std::mem::replace(&mut self.is_finished, true) {
            return Ok(());
        }
        self.last_sign.0 = Instant::now();
        // Once the pipe is closed, we could not see that the program is still reading.
        while self.timeout().is_some()
            && self.unread()? > 0
            && !self.serve(PollFlags::empty(), NAP, sink)?
        {}
        self.process.stdin = None;
        while self.process.stdout.is_some() {
            self.serve(PollFlags::OUT, PATIENCE, sink)?;
        }
        // Not until standard error closes: a daemon that the program left may keep it open.
        let mut wait = Duration::from_micros(20);
        loop {
            if let Some(status) = self.process.try_wait().map_err(system)? {
                return self.judge(status);
            }
            self.serve(PollFlags::OUT, wait, sink)?;
            wait = PATIENCE.min(wait + wait / 4);
        }
    }

    /// Waits until a pipe is ready, and reads once from each that has something.
    /// Tells whether standard input is ready as `input` asks, or closed by the program.
    fn serve(&mut self, input: PollFlags, wait: Duration, sink: Sink<[u8]>) -> Result<bool> {
        self.attempt.workspace.check_cancelled()?;
        let process::Child { stdin, stdout, stderr, .. } = &self.process;
        let pipes = [
            (stdin.as_ref().map(AsFd::as_fd), input),
            (stdout.as_ref().map(AsFd::as_fd), PollFlags::IN),
            (stderr.as_ref().map(AsFd::as_fd), PollFlags::IN),
        ];
        let [has_room, has_output, has_errors] = ready(pipes, wait)?;
        if has_errors {
            self.read_stderr()?;
        }
        if has_output {
            self.read_output(sink)?;
        } else if !has_room
            && let Some(status) = self.process.try_wait().map_err(system)?
            && self.is_failure(status)
        {
            self.judge(status)?;
        }
        self.check_silence(has_errors)?;
        Ok(has_room)
    }

    fn timeout(&self) -> Option<Duration> {
        self.program.direct.as_ref()?.timeout
    }

    fn unread(&self) -> Result<u64> {
        self.process.stdin.as_ref().map_or(Ok(0), rustix::io::ioctl_fionread).map_err(system)
    }

    fn check_silence(&mut self, has_written: bool) -> Result<()> {
        let Some(timeout) = self.timeout() else { return Ok(()) };
        let unread = if has_written { self.last_sign.1 } else { self.unread()? };
        if has_written || unread != self.last_sign.1 {
            self.last_sign = (Instant::now(), unread);
        } else if self.last_sign.0.elapsed() > timeout {
            let seconds = timeout.as_secs_f64();
            let mut why =
                format!("timed out after {seconds} s without reading, writing or reporting");
            if self.process.stdout.is_some() && self.process.try_wait().map_err(system)?.is_some() {
                why += "; it has exited, so a child that it left in the background probably holds \
                        its standard output open: start that child with >/dev/null";
            }
            let stderr = self.stderr.finish(&mut self.attempt.tally.borrow_mut());
            return Err(self.failure(with_stderr(why, &stderr)));
        }
        Ok(())
    }

    fn is_failure(&self, status: ExitStatus) -> bool {
        !status.success() && !self.program.direct.as_ref().is_some_and(|direct| direct.may_fail)
    }

    fn failure(&self, why: String) -> Error {
        Error::At(self.program.describe(self.attempt), Error::User(why).into())
    }

    fn read_output(&mut self, sink: Sink<[u8]>) -> Result<()> {
        let Some(stdout) = &mut self.process.stdout else { return Ok(()) };
        let who = || self.program.describe(self.attempt);
        match self.output.fill(stdout).map_err(system)? {
            Filled::End => self.process.stdout = None,
            Filled::PartOfALine => self.attempt.workspace.make_room_for(self.output.held()),
            Filled::TooLong => {
                let (place, limit) = (who(), self.output.longest_line());
                return Err(trimtab_io::Error::LineTooLong { place, limit }.into());
            }
            Filled::Lines => {
                let block = self.output.lines();
                sink(block).map_err(|error| {
                    error.at(|line| {
                        let line = block.lines().nth(line as usize).unwrap_or_default();
                        format!("{}, wrote {}", who(), excerpt(line))
                    })
                })?;
            }
        }
        self.last_sign.0 = Instant::now();
        Ok(())
    }

    fn read_stderr(&mut self) -> Result<()> {
        let Some(stderr) = &mut self.process.stderr else { return Ok(()) };
        let mut bytes = [0; 16 << 10];
        match stderr.read(&mut bytes) {
            Ok(0) => self.process.stderr = None,
            Ok(read) => self.stderr.push(&bytes[..read], &mut self.attempt.tally.borrow_mut()),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(system(error)),
        }
        Ok(())
    }

    fn judge(&mut self, status: ExitStatus) -> Result<()> {
        // Bounded, since what the program left behind may never stop writing.
        for _ in 0..64 {
            if !is_readable(&self.process.stderr)? {
                break;
            }
            self.read_stderr()?;
        }
        let stderr = self.stderr.finish(&mut self.attempt.tally.borrow_mut());
        if self.is_failure(status) {
            return Err(self.failure(self.program.explain(status, &stderr)));
        } else if !stderr.is_empty() {
            self.attempt.tally.borrow_mut().stderr = stderr;
        }
        Ok(())
    }
}

fn is_readable(pipe: &Option<impl AsFd>) -> Result<bool> {
    Ok(ready([(pipe.as_ref().map(AsFd::as_fd), PollFlags::IN)], Duration::ZERO)?[0])
}

/// Which of the open pipes are ready, or closed at their other end.
fn ready<const N: usize>(
    pipes: [(Option<BorrowedFd>, PollFlags); N],
    wait: Duration,
) -> Result<[bool; N]> {
    let open = pipes.iter().filter_map(|(pipe, flags)| Some(PollFd::new(pipe.as_ref()?, *flags)));
    let mut polled: Vec<PollFd> = open.collect();
    match poll(&mut polled, Timespec::try_from(wait).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(cause) => return Err(system(cause)),
    }
    let mut answers = polled.iter().map(|pipe| !pipe.revents().is_empty());
    Ok(pipes.each_ref().map(|(pipe, _)| pipe.is_some() && answers.next() == Some(true)))
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
