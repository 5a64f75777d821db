use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use trimtab::console::SUBMITTED_WITH;
use trimtab::unit::{Reference, Release, STORE_VARIABLE};
use trimtab::{Error, Result};

use crate::unit::StoreFlag;

/// The commands that run programs, which a unit may bring.
const COMMANDS: [&str; 4] = ["run", "plan", "streaming", "hadoop"];
const SEARCH_PATHS: [&str; 2] = ["PATH", "PYTHONPATH"];

/// Run a job of a deployed unit
#[derive(clap::Args)]
#[command(
    after_help = "The unit's folder is $TRIMTAB_SHIP, and comes first in $PATH and $PYTHONPATH.

Examples:
  trimtab submit words wordcount books/ out --workers 4
  trimtab submit --store s3://team/units reports:1.4 daily 2027-01-31
  trimtab submit scripts run books/ -o out --map mapper.py --reduce reducer.py"
)]
pub struct Submit {
    #[command(flatten)]
    store: StoreFlag,

    /// Without a version, the highest that is deployed
    #[arg(value_name = "NAME[:VERSION]")]
    unit: Reference,

    /// The unit's file JOB, JOB.py or JOB.sh, or else trimtab's command of that name, such as run.
    /// It gets all that follows
    #[arg(value_name = "JOB", required = true, trailing_var_arg = true)]
    job: Vec<OsString>,
}

impl Submit {
    /// This process becomes the job, which so gets its signals and gives its exit status.
    pub fn run(self, cluster: Option<&str>, python: Option<&Path>) -> Result<Infallible> {
        let store = self.store.open()?;
        let release = store.resolve(&self.unit)?;
        let installed = release.install()?;
        installed.share_with_programs()?;
        let folder = installed.path();
        let mut command = entry(&release, folder, &self.job[0], python)?;
        command.args(&self.job[1..]).env("TRIMTAB_SHIP", folder).env(STORE_VARIABLE, store.place());
        command.envs(cluster.map(|address| ("TRIMTAB_CLUSTER", address)));
        for variable in SEARCH_PATHS {
            let others = std::env::var_os(variable).filter(|others| !others.is_empty());
            let others = others.iter().flat_map(std::env::split_paths);
            let unfit = |_| Error::Unit(format!("{} cannot be in ${variable}", folder.display()));
            let joined = std::env::join_paths([folder.into()].into_iter().chain(others));
            command.env(variable, joined.map_err(unfit)?);
        }
        command.env(SUBMITTED_WITH, assignments(&command, folder).unwrap_or_default());
        let cause = command.exec();
        let program = command.get_program().display();
        Err(Error::Unit(format!("cannot start {program} for the unit {release}: {cause}")))
    }
}

/// The command's variables as a shell sets them, each followed by a space. The line that reruns a
/// failed task begins with these.
fn assignments(command: &Command, folder: &Path) -> Option<String> {
    let quoted = |value: &OsStr| Some(shlex::try_quote(value.to_str()?).ok()?.into_owned());
    let assignment = |(name, value): (&OsStr, Option<&OsStr>)| match name.to_str()? {
        name if SEARCH_PATHS.contains(&name) => {
            Some(format!("{name}={}${{{name}:+:${name}}} ", quoted(folder.as_ref())?))
        }
        name => Some(format!("{name}={} ", quoted(value?)?)),
    };
    command.get_envs().map(assignment).collect()
}

fn entry(release: &Release, folder: &Path, job: &OsStr, python: Option<&Path>) -> Result<Command> {
    let is_within = Path::new(job).is_relative() && Path::new(job).iter().all(|part| part != "..");
    let file = |end| folder.join([job, OsStr::new(end)].into_iter().collect::<OsString>());
    if let Some(file) = ["", ".py", ".sh"].map(file).iter().find(|file| is_within && file.is_file())
    {
        let unfit = || Error::Unit(format!("the file {job:?} of {release} is not executable"));
        return starter(file, python).ok_or_else(unfit);
    } else if COMMANDS.iter().any(|command| job == *command) {
        let own = || std::env::current_exe().map_err(|cause| Error::System("find trimtab", cause));
        let mut command = Command::new(python.map_or_else(own, |python| Ok(python.into()))?);
        // Unlike `-m`, this lets no file of the current folder stand in for a module.
        let start = "import sys; sys.path[:] = filter(None, sys.path); \
            from trimtab.__main__ import main; sys.exit(main())";
        command.args(python.map_or(&[][..], |_| &["-c"])).args(python.map(|_| start)).arg(job);
        return Ok(command);
    }
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|one| one.path());
    let is_job = |file: &PathBuf| file.is_file() && starter(file, python).is_some();
    let name = |file: PathBuf| file.file_name().unwrap_or_default().display().to_string();
    let mut jobs: Vec<_> = files.filter(is_job).map(name).collect();
    jobs.sort();
    let jobs = if jobs.is_empty() { "none".into() } else { jobs.join(", ") };
    Err(Error::Usage(format!("the unit {release} has no job {job:?}; at its top it has {jobs}")))
}

/// Python code gets the interpreter that has trimtab, whatever its first line says.
fn starter(file: &Path, python: Option<&Path>) -> Option<Command> {
    let chosen = std::env::var_os("TRIMTAB_PYTHON").filter(|name| !name.is_empty());
    let interpreter = match file.extension().and_then(OsStr::to_str) {
        Some("py") => python.or(chosen.as_deref().map(Path::new)).unwrap_or("python3".as_ref()),
        _ if file.metadata().ok()?.mode() & 0o100 != 0 => return Some(Command::new(file)),
        Some("sh") => "bash".as_ref(),
        _ => return None,
    };
    let mut command = Command::new(interpreter);
    command.arg(file);
    Some(command)
}
