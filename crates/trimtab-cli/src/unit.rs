use std::io::Write;
use std::path::PathBuf;

use trimtab::Result;
use trimtab::unit::{Reference, Release, Store};

#[derive(clap::Args)]
pub struct StoreFlag {
    /// The folder or URL that keeps the units [default: $TRIMTAB_UNIT_STORE, or
    /// ~/.local/share/trimtab/units]
    #[arg(long, value_name = "STORE", global = true)]
    store: Option<PathBuf>,
}

impl StoreFlag {
    pub fn open(&self) -> Result<Store> {
        Store::open(self.store.as_deref())
    }
}

/// Keep named, versioned bundles of code, for `submit` and compute tasks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab unit deploy reports:1.4 jobs/ --store s3://team/units
  trimtab unit list --store s3://team/units")]
pub struct Unit {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    store: StoreFlag,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a version of a unit from programs, Python code, scripts or data
    #[command(after_help = "Examples:
  trimtab unit deploy words:2 target/release/wordcount
  trimtab unit deploy reports:1.4.1 jobs/ stopwords.txt --store s3://team/units")]
    Deploy {
        /// The version is up to three numbers
        #[arg(value_name = "NAME:VERSION")]
        unit: Reference,
        /// Files, Python packages, and folders whose contents to take, without hidden files
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Replace the version if it exists. Running jobs keep the old one
        #[arg(long)]
        force: bool,
    },
    /// Show the deployed versions
    #[command(after_help = "Examples:
  trimtab unit list
  trimtab unit list reports --store s3://team/units")]
    List {
        /// Only this unit, or with a version only that
        #[arg(value_name = "NAME")]
        unit: Option<String>,
    },
    /// Refuse a version to new jobs. Running jobs finish
    #[command(after_help = "Example:
  trimtab unit undeploy reports:1.3")]
    Undeploy {
        /// The version must be given
        #[arg(value_name = "NAME:VERSION")]
        unit: Reference,
        /// Delete its files now instead of after a week, even if a running job has yet to fetch them
        #[arg(long)]
        purge: bool,
    },
}

impl Unit {
    pub fn run(self, quiet: bool) -> Result<()> {
        let store = self.store.open()?;
        let place = store.place().display();
        let news = match self.action {
            Action::Deploy { unit, paths, force } => {
                let release = store.deploy(&unit, &paths, force)?;
                format!("deployed {release} ({} bytes) in {place}", release.bytes())
            }
            Action::Undeploy { unit, purge } => {
                store.undeploy(&unit, purge)?;
                format!("undeployed {unit} from {place}")
            }
            Action::List { unit } => {
                let releases = match unit {
                    Some(exact) if exact.contains(':') => vec![store.resolve(&exact.parse()?)?],
                    name => store.list(name.as_deref())?,
                };
                if !releases.is_empty() {
                    return crate::print(listing(&releases));
                }
                format!("found no units in {place}")
            }
        };
        if !quiet {
            let _ = writeln!(std::io::stderr(), "{news}");
        }
        Ok(())
    }
}

fn listing(releases: &[Release]) -> String {
    let width = releases.iter().map(|release| release.to_string().len()).max().unwrap_or(0).max(4);
    let mut text = format!("{:width$}  {:20}  {:>10}  sha256\n", "unit", "deployed", "bytes");
    for release in releases {
        let time = chrono::DateTime::from_timestamp(release.deployed() as i64, 0);
        let time = time.unwrap_or_default().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        let (unit, bytes, hash) = (release.to_string(), release.bytes(), &release.sha256()[..12]);
        text += &format!("{unit:width$}  {time}  {bytes:>10}  {hash}\n");
    }
    text
}
