//! Tasks that name units.

use std::os::unix::process::CommandExt;
use std::process::Command;

use trimtab::unit::Store;
use trimtab::{Error, ExecutorKind};

use super::*;

pub const STORIES: &[crate::Story] = crate::stories![
    each_task_gets_the_versions_that_it_names,
    a_job_keeps_its_latest_through_deploying_and_undeploying,
    a_wrong_unit_is_named_before_any_task_runs,
];

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with_function("read unit", |task, name: String| {
        Ok(fs::read_to_string(task.unit(&name)?.join("text"))?)
    })
}

/// Keeps what the tests install out of the home folder.
pub fn restart_with_own_cache() {
    let (variable, cache) = ("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    if std::env::var_os(variable).is_none_or(|value| value != cache) {
        let mut again = Command::new(std::env::current_exe().unwrap());
        panic!("{}", again.args(std::env::args_os().skip(1)).env(variable, cache).exec());
    }
}

impl Sandbox {
    fn store(&self) -> Store {
        Store::open(Some(&self.path("store"))).unwrap()
    }

    /// Its content is new, so that no earlier run has installed it.
    fn deploy(&self, unit: &str) -> String {
        let text = format!("{unit} of {}", self.path("").display());
        fs::write(self.path("text"), &text).unwrap();
        self.store().deploy(&unit.parse().unwrap(), &[self.path("text")], false).unwrap();
        text
    }

    fn submit_with_units(&self, engine: &Engine, tasks: Vec<Task>) -> Job {
        let options = ComputeOptions { unit_store: Some(self.path("store")), ..Default::default() };
        engine.compute(options, |_| Ok(tasks), |results| Ok(results.values()?)).unwrap()
    }
}

fn reading(name: &str) -> Task {
    Task::new("read unit", name.to_string())
}

fn each_task_gets_the_versions_that_it_names(executor: ExecutorKind) {
    let sandbox = sandbox();
    let [old, new, other] = ["a:1", "a:2", "b:1"].map(|unit| sandbox.deploy(unit));
    let three =
        |_| [reading("a").unit("a:1"), reading("a").unit("a"), reading("b").unit("a").unit("b")];
    let engine = sandbox.engine(executor, 3, MIB);
    let texts = sandbox.submit_with_units(&engine, (0..20).flat_map(three).collect()).wait();
    assert_eq!(texts.unwrap(), vec![[old, new, other]; 20].concat());
    let unnamed = sandbox.submit_with_units(&engine, vec![reading("b").unit("a")]).wait();
    assert!(unnamed.unwrap_err().to_string().contains("does not name the unit \"b\""));
}

fn a_job_keeps_its_latest_through_deploying_and_undeploying(executor: ExecutorKind) {
    for purge in [false, true] {
        let sandbox = sandbox();
        let (engine, old) = (sandbox.engine(executor, 1, MIB), sandbox.deploy("a:1"));
        let tasks = vec![sandbox.holding().priority(1), reading("a").unit("a")];
        let job = sandbox.submit_with_units(&engine, tasks);
        sandbox.await_file("entered-local");
        sandbox.deploy("a:2");
        sandbox.store().undeploy(&"a:1".parse().unwrap(), purge).unwrap();
        sandbox.open_gate();
        match purge {
            false => assert_eq!(job.wait().unwrap()[1], old),
            true => assert!(job.wait().unwrap_err().to_string().contains("it was purged")),
        }
    }
}

fn a_wrong_unit_is_named_before_any_task_runs(executor: ExecutorKind) {
    let sandbox = sandbox();
    sandbox.deploy("a:1");
    let engine = sandbox.engine(executor, 1, MIB);
    let fails = |task| {
        sandbox.submit_with_units(&engine, vec![sandbox.logging("ran"), task]).wait().unwrap_err()
    };
    assert!(matches!(fails(reading("a").unit("a:2")), Error::Unit(why) if why.contains("a:2.0.0")));
    assert!(fails(reading("a").unit("a").unit("a:1")).to_string().contains("twice"));
    assert!(fails(reading("a").unit("a b")).to_string().contains("not a unit's name"));
    assert!(sandbox.log().is_empty());
}
