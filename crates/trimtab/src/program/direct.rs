//! A program that is started without a shell.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::Role;

pub(super) type TakeReport = Arc<dyn Fn(&[u8]) -> bool + Send + Sync>;

/// A program that is started without a shell, and how it is judged.
#[derive(Clone)]
pub struct Direct {
    /// What messages call it.
    pub role: Role,
    /// The command as its user wrote it.
    pub shown: String,
    /// The file to run.
    pub program: PathBuf,
    /// Without the program's own name.
    pub arguments: Vec<OsString>,
    /// Where it runs.
    pub folder: PathBuf,
    /// Added to our own variables. Later ones win.
    pub environment: Vec<(OsString, OsString)>,
    /// It fails if it neither reads nor writes, not even to standard error, for this long.
    pub timeout: Option<Duration>,
    /// Whether any exit status, and a signal too, is a success.
    pub may_fail: bool,
    /// How a user turns `may_fail` on, for a hint.
    pub to_allow_failure: &'static str,
    /// Sees each line of standard error on the task's thread, so it may [`crate::count`]. A line
    /// for which it returns true is not shown.
    pub take_report: TakeReport,
}

impl Direct {
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).current_dir(&self.folder);
        command.envs(self.environment.iter().map(|(name, value)| (name, value)));
        command
    }
}
