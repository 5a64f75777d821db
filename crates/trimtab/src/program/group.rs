//! Ends a user's programs with everything that they started, however we end.

use std::cell::OnceCell;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

/// The group's leader waits on a pipe that only we can write. If we die, even by `kill -9`, the
/// pipe closes and it kills the group.
const WATCHDOG: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";

/// A process group that is killed when dropped. It starts with its first member.
#[derive(Default)]
pub(crate) struct ProcessGroup {
    /// Not waited for until the end, so the group's id cannot pass to anyone else.
    watchdog: OnceCell<Child>,
}

impl ProcessGroup {
    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let leader = match self.watchdog.get() {
            Some(watchdog) => watchdog,
            None => {
                let mut watchdog = Command::new("/bin/sh");
                watchdog.args(["-c", WATCHDOG]).process_group(0).stdin(Stdio::piped());
                let watchdog = watchdog.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
                self.watchdog.get_or_init(|| watchdog)
            }
        };
        command.process_group(Pid::from_child(leader).as_raw_pid()).spawn()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(watchdog) = self.watchdog.get_mut() {
            let _ = kill_process_group(Pid::from_child(watchdog), Signal::KILL);
            let _ = watchdog.wait();
        }
    }
}
