//! What a job prints, in the layout of Hadoop's log, which mrjob and others parse.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use trimtab::{Error, Progress, Summary, console};

const CLIENT: &str = "mapreduce.Job";
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// A closed standard error is no reason to fail a job.
pub(crate) fn log(level: &str, logger: &str, message: &str) {
    let now = chrono::Local::now().format("%F %T,%3f");
    let _ = writeln!(io::stderr(), "{now} {level} {logger}: {message}");
}

pub(crate) fn print(text: &str) -> ExitCode {
    let _ = writeln!(io::stdout(), "{text}");
    ExitCode::SUCCESS
}

/// Of a failure outside all tasks. Hadoop exits with 5 if it cannot use the input or the output.
pub(crate) fn refusal(error: &Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "trimtab: {error}");
    ExitCode::from(if matches!(error, Error::Io(_)) { 5 } else { 1 })
}

pub(crate) struct JobLog<'a> {
    id: &'a str,
    is_quiet: bool,
    /// When the job was first seen running or its progress last shown, and what that was.
    shown: Option<(Instant, [u32; 2])>,
}

impl<'a> JobLog<'a> {
    pub fn new(id: &'a str, is_quiet: bool) -> JobLog<'a> {
        JobLog { id, is_quiet, shown: None }
    }

    fn info(&self, logger: &str, message: &str) {
        if !self.is_quiet {
            log("INFO", logger, message);
        }
    }

    fn start(&mut self) -> (Instant, [u32; 2]) {
        if self.shown.is_none() {
            self.info(CLIENT, &format!("Running job: job_{}", self.id));
        }
        *self.shown.get_or_insert((Instant::now(), [0, 0]))
    }

    pub fn progress(&mut self, Progress { stage, done, .. }: Progress) {
        let percent = (done * 100.0) as u32;
        let now @ [map, reduce] = match stage {
            0 => return,
            1 => [percent, 0],
            _ => [100, percent],
        };
        let (when, before) = self.start();
        if now != before && when.elapsed() >= PROGRESS_INTERVAL {
            self.info(CLIENT, &format!(" map {map}% reduce {reduce}%"));
            self.shown = Some((Instant::now(), now));
        }
    }

    pub fn success(mut self, mut summary: Summary, output: &str) -> ExitCode {
        self.start();
        self.info(CLIENT, &format!("Job job_{} completed successfully", self.id));
        let counters = std::mem::take(&mut summary.counters);
        let mut groups = BTreeMap::<&str, String>::new();
        for (counter, amount) in &counters {
            let (group, name) = counter.split_once(',').unwrap_or(("trimtab", counter));
            *groups.entry(group).or_default() += &format!("\n\t\t{name}={amount}");
        }
        let groups: String = groups.iter().map(|(name, all)| format!("\n\t{name}{all}")).collect();
        self.info(CLIENT, &format!("Counters: {}{groups}", counters.len()));
        summary.warnings.iter().for_each(|warning| log("WARN", "trimtab", warning));
        self.info("trimtab", console::summary(&summary).trim_start_matches("trimtab: "));
        self.info("streaming.StreamJob", &format!("Output directory: {output}"));
        ExitCode::SUCCESS
    }

    pub fn failure(mut self, error: &Error) -> ExitCode {
        let Error::Task { .. } = error else { return refusal(error) };
        self.start();
        let text = error.to_string();
        match text.split_once(": ").filter(|(attempt, _)| attempt.starts_with("attempt_")) {
            Some((attempt, why)) => {
                log("INFO", CLIENT, &format!("Task Id : {attempt}, Status : FAILED\nError: {why}"));
            }
            None => log("ERROR", CLIENT, &text),
        }
        log("ERROR", "streaming.StreamJob", "Job not successful!");
        ExitCode::FAILURE
    }
}
