//! Users' programs: shell commands that read lines and write lines.

mod child;
mod direct;
mod group;
mod stderr;
pub(crate) mod words;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

use crate::attempt::Attempt;
use crate::dataset::Sink;
use crate::error::excerpt;
use crate::{BString, Error, Result};
use child::Child;
pub use direct::Direct;
pub(crate) use group::ProcessGroup;

/// Runs before each command that has a pipeline. It slows the shell's own loops, so others go without.
static PRELUDE: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("prelude.bash").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(|line| [line, " "]).collect()
});

/// Linux allows one environment variable 128 KiB, with its name.
const LONGEST_KEY: usize = 127 << 10;

/// What messages call a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Role {
    Mapper,
    Combiner,
    Reducer,
    Merger,
}

/// A shell command, and the one key that it is started for, if any.
#[derive(Clone)]
pub(crate) struct Program {
    role: Role,
    command: String,
    key: Option<BString>,
    /// What is started in place of a shell.
    direct: Option<Direct>,
}

impl Program {
    pub fn new(role: Role, command: &str) -> Program {
        crate::job::note_command(command);
        Program { role, command: command.into(), key: None, direct: None }
    }

    pub fn direct(direct: Direct) -> Program {
        Program {
            role: direct.role,
            command: direct.shown.clone(),
            key: None,
            direct: Some(direct),
        }
    }

    pub fn for_key(&self, key: BString) -> Result<Program> {
        if key.len() > LONGEST_KEY || key.contains(&0) {
            return Err(Error::Record(format!(
                "the key {} cannot be put in $TRIMTAB_KEY, which holds at most 127 KiB and no NUL",
                excerpt(&key)
            )));
        }
        Ok(Program { key: Some(key), ..self.clone() })
    }

    /// Runs the program on the blocks that `input` feeds it, and gives its output to `sink`.
    pub fn pipe(
        &self,
        attempt: &Attempt,
        group: &ProcessGroup,
        even_if_empty: bool,
        sink: Sink<[u8]>,
        input: impl FnOnce(Sink<[u8]>) -> Result<()>,
    ) -> Result<()> {
        let mut child = even_if_empty.then(|| Child::start(self, attempt, group)).transpose()?;
        input(&mut |block| match &mut child {
            Some(child) => child.write(block, sink),
            None => child.insert(Child::start(self, attempt, group)?).write(block, sink),
        })?;
        child.map_or(Ok(()), |mut child| child.finish(sink))
    }

    fn command(&self, slot: usize) -> Command {
        let mut command = self.direct.as_ref().map_or_else(|| self.shell(), Direct::command);
        command.env("TRIMTAB_WORKER", slot.to_string());
        command
    }

    fn shell(&self) -> Command {
        let mut shell = Command::new("bash");
        let prelude = if self.command.contains('|') { &PRELUDE[..] } else { "" };
        let (command, variables) = crate::cluster::adapt_command(&self.command);
        shell.arg("-c").arg([prelude, &command].concat()).envs(variables);
        if let Some(key) = &self.key {
            shell.env("TRIMTAB_KEY", OsStr::from_bytes(key));
        }
        shell
    }

    /// Names the program and its input in a message.
    fn describe(&self, attempt: &Attempt) -> String {
        let role = match self.role {
            Role::Mapper => "mapper",
            Role::Combiner => "combiner",
            Role::Reducer => "reducer",
            Role::Merger => "merge program",
        };
        let input = match &self.key {
            Some(key) => format!("key {}", excerpt(key)),
            None => attempt.describe_input(),
        };
        format!("the {role} `{}`, given {input}", self.command)
    }

    fn explain(&self, status: ExitStatus, stderr: &str) -> String {
        let text = match (status.code(), status.signal()) {
            (Some(code), _) => format!("exit status {code}"),
            (None, _) => format!("killed by {status}"),
        };
        if status.code() == Some(1) && stderr.is_empty() && self.command.contains("grep") {
            let remedy = match &self.direct {
                Some(direct) => direct.to_allow_failure,
                None => "`{ grep ... || [ $? = 1 ]; }`",
            };
            return format!(
                "{text}\n(grep exits with 1 when nothing matches; {remedy} allows that)"
            );
        }
        let program = self.command.split_whitespace().next().unwrap_or_default();
        let is_here = !program.contains('/') && Path::new(program).is_file();
        if status.code() == Some(127) && self.direct.is_none() && is_here {
            let hint = format!("(bash finds a program in the current folder only as ./{program})");
            return format!("{}\n{hint}", with_stderr(text, stderr));
        }
        with_stderr(text, stderr)
    }
}

fn with_stderr(mut text: String, stderr: &str) -> String {
    if !stderr.is_empty() {
        text += "; its standard error ended with:";
        stderr.lines().for_each(|line| text += &format!("\n  {line}"));
    }
    text
}
