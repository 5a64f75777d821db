use bstr::ByteSlice;

/// The result of the engine's own functions.
pub type Result<T> = std::result::Result<T, Error>;

/// What your functions return. `?` takes any error, and so does `Err("text".into())`.
pub type UserResult<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Why a job did not start or did not finish. Its message is complete: it has no `source`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments or options are wrong.
    #[error("{0}")]
    Usage(String),
    /// An input could not be read, or the output written.
    #[error(transparent)]
    Io(trimtab_io::Error),
    /// Records could not be grouped.
    #[error(transparent)]
    Shuffle(trimtab_shuffle::Error),
    /// A record does not suit the job, and never will.
    #[error("{0}")]
    Record(String),
    /// Your function or program failed, or panicked.
    #[error("{0}")]
    User(String),
    /// A thread, process or pipe could not be had.
    #[error("cannot {0}: {1}")]
    System(&'static str, std::io::Error),
    /// Another error, with the file and line or the key that caused it.
    #[error("{0}: {1}")]
    At(String, Box<Error>),
    /// Another error, on its way to the source of a block of lines, which knows where they are.
    #[doc(hidden)]
    #[error("{1}")]
    InBlock(u64, Box<Error>),
    /// A task failed for the last time, perhaps in another process.
    #[error("{message}{}{}{}", attempts_note(*attempts), report_note(report), call_note(*call))]
    Task {
        /// The last attempt's error.
        message: String,
        /// How many attempts the task had.
        attempts: u32,
        /// Where the job's report was kept: see [`crate::JobOptions::failed_reports`].
        report: Option<std::path::PathBuf>,
        /// In a compute job, what [`crate::compute::ComputeOptions::rerun`] takes.
        call: Option<usize>,
    },
    /// The one task of [`crate::compute::ComputeOptions::rerun`] did not fail.
    #[error("the task succeeded this time; a rerun has no result")]
    RerunSucceeded,
    /// A unit could not be deployed, found or installed.
    #[error("{0}")]
    Unit(String),
    /// The cluster cannot be reached, or cannot run the job.
    #[error("{0}")]
    Cluster(String),
    /// The engine has as many jobs or tasks as its options allow.
    #[error("the queue is full: {0}")]
    QueueFull(String),
    /// The job was cancelled.
    #[error("cancelled")]
    Cancelled,
}

fn attempts_note(attempts: u32) -> String {
    if attempts > 1 { format!("\n(the task was tried {attempts} times)") } else { String::new() }
}

fn report_note(report: &Option<std::path::PathBuf>) -> String {
    report.iter().map(|path| format!("\n(the job's report is in {})", path.display())).collect()
}

fn call_note(call: Option<usize>) -> String {
    let how = "\nTo run only that task again, give the same job the option";
    call.iter().map(|number| format!("{how} `rerun: Some({number})`")).collect()
}

impl From<trimtab_io::Error> for Error {
    fn from(error: trimtab_io::Error) -> Error {
        match error {
            trimtab_io::Error::Cancelled => Error::Cancelled,
            trimtab_io::Error::HBaseUrl(_) | trimtab_io::Error::NotInHBase(_) => {
                Error::Usage(error.to_string())
            }
            error => Error::Io(error),
        }
    }
}

impl From<trimtab_shuffle::Error> for Error {
    fn from(error: trimtab_shuffle::Error) -> Error {
        match error {
            trimtab_shuffle::Error::Cancelled => Error::Cancelled,
            too_large @ trimtab_shuffle::Error::RecordTooLarge { .. } => {
                Error::Record(too_large.to_string())
            }
            error => Error::Shuffle(error),
        }
    }
}

#[cfg(feature = "formats")]
impl From<trimtab_formats::Error> for Error {
    fn from(error: trimtab_formats::Error) -> Error {
        use trimtab_formats::Error as Theirs;
        match error {
            Theirs::Io(error) => error.into(),
            Theirs::Options(why) => Error::Usage(why),
            Theirs::At(place, why) => Error::At(place, Error::Record(why).into()),
            Theirs::Batch(why) => Error::Record(why),
            Theirs::Row(row, why) => Error::Record(why).in_row(row),
        }
    }
}

impl Error {
    pub(crate) fn task(message: String, attempts: u32) -> Error {
        Error::Task { message, attempts, report: None, call: None }
    }

    /// Takes the number of a failed compute task, and the message's advice with it, for a caller
    /// that has advice of its own.
    pub fn take_failed_call(&mut self) -> Option<usize> {
        if let Error::Task { call, .. } = self { call.take() } else { None }
    }

    /// The file that [`crate::JobOptions::rerun`] takes, if a task failed and was kept.
    pub fn failed_task(&self) -> Option<std::path::PathBuf> {
        let Error::Task { report: Some(folder), .. } = self else { return None };
        Some(folder.join(crate::engine::TASK_FILE)).filter(|task| task.exists())
    }

    /// Says that the error is about the row with this index in the batch that the step was given.
    /// If a reader gave that batch, the job's message then names the row's file and line.
    #[cold]
    #[must_use]
    pub fn in_row(self, row: usize) -> Error {
        match self {
            Error::InBlock(_, error) => Error::InBlock(row as u64, error),
            error if error.wants_place() => Error::InBlock(row as u64, error.into()),
            error => error,
        }
    }

    /// Takes a user's error with the whole chain of its causes.
    #[cold]
    pub(crate) fn user(error: Box<dyn std::error::Error + Send + Sync>) -> Error {
        let error = match error.downcast::<Error>() {
            Ok(ours) => return *ours,
            Err(error) => error,
        };
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Error::User(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }

    /// Whether a record caused it, and which record is still to be said.
    pub(crate) fn wants_place(&self) -> bool {
        matches!(self, Error::Record(_) | Error::User(_) | Error::InBlock(..))
    }

    /// Says where it happened, unless that is known or beside the point.
    /// `place` is told the line within the block, or 0.
    #[cold]
    pub(crate) fn at(self, place: impl FnOnce(u64) -> String) -> Error {
        match self {
            Error::InBlock(line, error) => Error::At(place(line), error),
            error if error.wants_place() => Error::At(place(0), error.into()),
            error => error,
        }
    }

    /// Whether another attempt might go better. Bad input and a full disk stay as they are.
    pub(crate) fn is_worth_a_retry(&self) -> bool {
        match self {
            Error::At(_, error) | Error::InBlock(_, error) => error.is_worth_a_retry(),
            error => matches!(error, Error::User(_) | Error::System(..) | Error::Unit(_)),
        }
    }
}

/// The start of a user's bytes, quoted and escaped for a message.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const LONGEST: usize = 80;
    let dots = if bytes.len() > LONGEST { "..." } else { "" };
    format!("{:?}{dots}", bytes[..bytes.len().min(LONGEST)].as_bstr())
}
