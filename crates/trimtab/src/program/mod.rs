//! Users' programs: shell commands that read lines and write lines.

mod child;
mod group;
mod stderr;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use crate::attempt::Attempt;
use crate::dataset::Sink;
use crate::error::excerpt;
use crate::{BString, Error, Result};
use child::Child;
pub(crate) use group::ProcessGroup;

/// Runs before each command, on its first line so that the shell's line numbers stay right.
///
/// `pipefail` alone would fail `sort | head`, and would not stop at a broken pipeline that is not
/// the last. So a failed pipeline is judged by all its members: SIGPIPE (141) is forgiven in all
/// but the last, and anything else ends the shell.
const PRELUDE: &str = concat!(
    "set -E -o pipefail; _trimtab_judge() { [ $# -gt 1 ] || return 0; local each failed=0; ",
    "for each; do [ $each = 0 ] || [ $each = 141 ] || failed=$each; done; ",
    "[ $failed = 0 ] || exit $failed; [ $each = 0 ] || exit $each; ",
    r#"trap '[ "$? ${PIPESTATUS[*]}" = "141 '"$*"'" ] && exit 0' EXIT; }; "#,
    r#"trap '_trimtab_judge "${PIPESTATUS[@]}"' ERR; "#,
);

/// Linux allows one environment variable 128 KiB, with its name.
const LONGEST_KEY: usize = 127 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Mapper,
    Combiner,
    Reducer,
}

/// A shell command, and the one key that it is started for, if any.
#[derive(Clone)]
pub(crate) struct Program {
    role: Role,
    command: String,
    key: Option<BString>,
}

impl Program {
    pub fn new(role: Role, command: &str) -> Program {
        Program { role, command: command.into(), key: None }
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

    fn shell(&self) -> Command {
        let mut shell = Command::new("bash");
        shell.arg("-c").arg([PRELUDE, &self.command].concat());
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
        };
        let input = match &self.key {
            Some(key) => format!("key {}", excerpt(key)),
            None => attempt.describe_input(),
        };
        format!("the {role} `{}`, given {input}", self.command)
    }

    fn explain(&self, status: ExitStatus, stderr: &str) -> String {
        let mut text = match (status.code(), status.signal()) {
            (Some(code), _) => format!("exit status {code}"),
            (None, _) => format!("killed by {status}"),
        };
        match status.code() {
            Some(1) if stderr.is_empty() && self.command.contains("grep") => {
                text += "\n(grep exits with 1 when nothing matches; `{ grep ... || [ $? = 1 ]; }` allows that)";
            }
            Some(141) => {
                text += "\n(that is SIGPIPE; put a pipeline that ends early in parentheses, \
                         and follow it with `;`, not `&&`)"
            }
            _ => {}
        }
        if !stderr.is_empty() {
            text += "; its standard error ended with:";
            stderr.lines().for_each(|line| text += &format!("\n  {line}"));
        }
        text
    }
}
