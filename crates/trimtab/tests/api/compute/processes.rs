//! Worker processes, and the processes that their code starts.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use trimtab::{EngineOptions, ExecutorKind};

use super::*;

pub const STORIES: &[crate::Story] = crate::stories![
    what_a_worker_started_ends_with_a_cancelled_call_or_the_engine,
    what_a_worker_started_ends_with_a_killed_coordinator,
    a_death_is_noticed_while_a_child_holds_the_socket,
    another_command_for_workers_retires_the_old_ones,
];

const ROLE: &str = "TRIMTAB_TEST_ROLE";
const SANDBOX: &str = "TRIMTAB_TEST_SANDBOX";
const EDITION: &str = "TRIMTAB_TEST_EDITION";

pub fn jobs(jobs: Jobs) -> Jobs {
    // A worker's standard input is its socket until it serves. A fork would inherit that.
    static SOCKET: OnceLock<OwnedFd> = OnceLock::new();
    let socket = SOCKET.get_or_init(|| std::io::stdin().as_fd().try_clone_to_owned().unwrap());
    jobs.with_function("parent", |_, (sandbox, then): (PathBuf, String)| {
        let socket = File::from(socket.try_clone()?);
        assert!(socket.metadata()?.file_type().is_socket());
        let mut sleep = Command::new("sleep");
        let child = sleep.arg("400").stdin(socket).stdout(Stdio::null()).stderr(Stdio::null());
        fs::write(sandbox.join("new"), child.spawn()?.id().to_string())?;
        fs::rename(sandbox.join("new"), sandbox.join("child"))?;
        match &then[..] {
            "die" => std::process::exit(3),
            "stay" => wait_until(|| false),
            _ => {}
        }
        Ok(String::new())
    })
    .with_function("edition", |_, (): ()| {
        Ok(format!("{} {}", std::env::var(EDITION)?, std::process::id()))
    })
}

/// Plays a coordinator that is to be killed, or that changes what is global to its process.
pub fn coordinate_if_asked() {
    let (Ok(role), Some(sandbox)) = (std::env::var(ROLE), std::env::var_os(SANDBOX)) else {
        return;
    };
    let sandbox = PathBuf::from(sandbox);
    let (workers, scratch) = (2.try_into().ok(), Some(sandbox.join("scratch")));
    let executor = ExecutorKind::Processes;
    let options = EngineOptions { workers, scratch, executor, ..Default::default() };
    let engine = Engine::start(crate::jobs(), &options).unwrap();
    match &role[..] {
        "editions" => change_editions(&engine, &sandbox),
        _ => drop(finish(submit(&engine, [Task::new("parent", (sandbox, role))]))),
    }
    drop(engine);
    std::process::exit(0)
}

fn coordinator(sandbox: &Sandbox, role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(ROLE, role).env(SANDBOX, sandbox.path(""));
    command
}

fn parent(sandbox: &Sandbox, then: &str) -> Task {
    Task::new("parent", (sandbox.path(""), then.to_string()))
}

fn child(sandbox: &Sandbox) -> String {
    sandbox.await_file("child");
    let pid = fs::read_to_string(sandbox.path("child")).unwrap();
    fs::remove_file(sandbox.path("child")).unwrap();
    pid
}

fn is_alive(pid: &str) -> bool {
    let (mut system, pid) = (sysinfo::System::new().unwrap(), pid.parse().unwrap());
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}

fn what_a_worker_started_ends_with_a_cancelled_call_or_the_engine(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 1, MIB);
    let (job, first) = (submit(&engine, [parent(&sandbox, "stay")]), child(&sandbox));
    job.cancel();
    wait_until(|| !is_alive(&first));

    finish(submit(&engine, [parent(&sandbox, "return")])).unwrap();
    let second = child(&sandbox);
    assert!(is_alive(&second));
    drop(engine);
    wait_until(|| !is_alive(&second));
}

fn what_a_worker_started_ends_with_a_killed_coordinator(_: ExecutorKind) {
    let sandbox = sandbox();
    let mut coordinator = coordinator(&sandbox, "stay").spawn().unwrap();
    let child = child(&sandbox);
    assert!(is_alive(&child));
    coordinator.kill().and_then(|()| coordinator.wait()).unwrap();
    wait_until(|| !is_alive(&child));
}

fn a_death_is_noticed_while_a_child_holds_the_socket(executor: ExecutorKind) {
    let sandbox = sandbox();
    let engine = sandbox.engine(executor, 1, MIB);
    assert_fails(finish(submit(&engine, [parent(&sandbox, "die")])), &["died (exit status: 3)"]);
    let child = child(&sandbox);
    wait_until(|| !is_alive(&child));
}

fn another_command_for_workers_retires_the_old_ones(_: ExecutorKind) {
    assert!(coordinator(&sandbox(), "editions").status().unwrap().success());
}

fn change_editions(engine: &Engine, sandbox: &Path) {
    let publish = |edition: &'static str| {
        trimtab::start_workers_with(move || {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.env(EDITION, edition);
            command
        })
    };
    let ask = |edition: &str| {
        let answers = finish(submit(engine, [(); 2].map(|()| Task::new("edition", ())))).unwrap();
        let pid = |answer: &String| answer.strip_prefix(edition).expect(answer).trim().to_string();
        Vec::from_iter(answers.iter().map(pid))
    };
    publish("first");
    let first = ask("first");
    assert!(ask("first").iter().any(|pid| first.contains(pid)));
    let busy = submit(engine, [Task::new("hold", sandbox.to_path_buf())]);
    wait_until(|| sandbox.join("entered-local").exists());
    publish("second");
    ask("second");
    fs::write(sandbox.join("open"), "").unwrap();
    finish(busy).unwrap();
    ask("second");
    assert!(!first.iter().any(|pid| is_alive(pid)));
}
