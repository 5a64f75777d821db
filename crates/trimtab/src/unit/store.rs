//! Where units are kept. In the folder of a unit's name:
//!
//! - `VERSION.json` is a manifest. A version is deployed for exactly as long as that exists.
//! - `VERSION-ID.tar.zst` is its archive. Each deployment has its own, which never changes.
//! - `VERSION-ID.retired` holds the time since which no manifest names that archive.
//!
//! A job that has read a manifest needs only the archive, which therefore outlasts it.

use std::ffi::OsString;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use trimtab_io::Shelf;

use super::names::is_name;
use super::{Reference, Version, archive, users_folder};
use crate::{Error, Result};

/// The environment variable that names the store, unless a program or a flag does.
pub const STORE_VARIABLE: &str = "TRIMTAB_UNIT_STORE";

const FORMAT: u32 = 1;
const ARCHIVE: &str = ".tar.zst";
const RETIRED: &str = ".retired";
/// How long running jobs can still fetch what has been undeployed or replaced.
const GRACE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// Tells this deployment's archive from others of its version.
    id: String,
    sha256: String,
    bytes: u64,
    /// In seconds since 1970.
    deployed: u64,
}

/// One deployment of a unit: all that any machine needs to install it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub(super) store: OsString,
    name: String,
    version: Version,
    manifest: Manifest,
}

impl Release {
    /// The unit's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The unit's version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The hash of its archive, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.manifest.sha256
    }

    /// The size of its archive.
    pub fn bytes(&self) -> u64 {
        self.manifest.bytes
    }

    /// When it was deployed, in seconds since 1970.
    pub fn deployed(&self) -> u64 {
        self.manifest.deployed
    }

    fn stem(&self) -> String {
        format!("{}/{}-{}", self.name, self.version, self.manifest.id)
    }

    pub(super) fn archive_name(&self) -> String {
        self.stem() + ARCHIVE
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.name, self.version)
    }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn is_hash(text: &str) -> bool {
    is_hex(text, 64)
}

fn is_id(text: &str) -> bool {
    is_hex(text, 16)
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn manifest_name(name: &str, version: Version) -> String {
    format!("{name}/{version}.json")
}

/// The version that has this text in a store's names.
fn stored_version(text: &str) -> Option<Version> {
    text.parse().ok().filter(|version: &Version| version.to_string() == text)
}

/// The units in a folder or an object store.
#[derive(Clone, Debug)]
pub struct Store(Shelf);

impl Store {
    /// By default `$TRIMTAB_UNIT_STORE`, or else `~/.local/share/trimtab/units`.
    pub fn open(place: Option<&Path>) -> Result<Store> {
        let configured = std::env::var_os(STORE_VARIABLE).filter(|place| !place.is_empty());
        let place = match place.map(PathBuf::from).or(configured.map(PathBuf::from)) {
            Some(place) => place,
            None => users_folder("XDG_DATA_HOME", ".local/share")?,
        };
        Ok(Store(Shelf::new(&place)?))
    }

    /// Its URL, or its absolute path.
    pub fn place(&self) -> &Path {
        self.0.place()
    }

    /// Makes a version of files and folders. With `force` it replaces one that exists.
    pub fn deploy(&self, unit: &Reference, paths: &[PathBuf], force: bool) -> Result<Release> {
        let (name, version) = (&unit.name, unit.exact_version()?);
        let exists = || {
            Error::Unit(format!(
                "the unit {name}:{version} is deployed already; choose another version, or \
                 replace it with --force"
            ))
        };
        if !force && self.0.get(&manifest_name(name, version))?.is_some() {
            return Err(exists());
        }
        let packed = archive::pack(paths, self.place())?;
        let manifest = Manifest {
            format: FORMAT,
            id: format!("{:016x}", RandomState::new().hash_one(SystemTime::now())),
            sha256: archive::hash(&packed),
            bytes: packed.len() as u64,
            deployed: now(),
        };
        let json = serde_json::to_string_pretty(&manifest).expect("plain data") + "\n";
        let release = self.release(name, version, manifest);
        self.0.put(&release.archive_name(), packed, true)?;
        if force {
            self.retire(name, version)?;
        }
        // A request that is tried again may find what its own first try wrote.
        if !self.0.put(&manifest_name(name, version), json.into(), force)?
            && self.read(name, version)?.is_none_or(|winner| winner.stem() != release.stem())
        {
            self.0.remove(&release.archive_name())?;
            return Err(exists());
        }
        self.sweep();
        Ok(release)
    }

    /// Refuses the version to new jobs. Running ones can fetch it for another week, unless it is
    /// `purge`d, which also deletes what earlier deployments of the version have left.
    pub fn undeploy(&self, unit: &Reference, purge: bool) -> Result<()> {
        let (name, version) = (&unit.name, unit.exact_version()?);
        let files = self.0.files(name)?;
        let left: Vec<_> = files
            .iter()
            .filter(|file| parse_stem(file).is_some_and(|of| of.1 == version))
            .collect();
        if !files.contains(&format!("{version}.json")) && (left.is_empty() || !purge) {
            return Err(self.not_deployed(unit)?);
        }
        self.retire(name, version)?;
        self.0.remove(&manifest_name(name, version))?;
        if purge {
            left.iter().try_for_each(|file| self.0.remove(&format!("{name}/{file}")))?;
        }
        self.sweep();
        Ok(())
    }

    /// What is deployed of one name or of all, ascending.
    pub fn list(&self, name: Option<&str>) -> Result<Vec<Release>> {
        let mut releases = Vec::new();
        for name in self.names()?.iter().filter(|one| name.is_none_or(|name| name == *one)) {
            for version in self.versions(name)? {
                releases.extend(self.read(name, version)?);
            }
        }
        Ok(releases)
    }

    /// What the reference means now.
    pub fn resolve(&self, unit: &Reference) -> Result<Release> {
        let versions = match unit.version {
            Some(version) => vec![version],
            None => self.versions(&unit.name)?,
        };
        // The highest may have been undeployed since it was listed.
        for &version in versions.iter().rev() {
            if let Some(release) = self.read(&unit.name, version)? {
                return Ok(release);
            }
        }
        Err(self.not_deployed(unit)?)
    }

    fn not_deployed(&self, unit: &Reference) -> Result<Error> {
        let others: Vec<_> = self.versions(&unit.name)?.iter().map(Version::to_string).collect();
        let (name, place) = (&unit.name, self.place().display());
        Ok(Error::Unit(match unit.version.filter(|_| !others.is_empty()) {
            None => format!("no unit named {name} is deployed in {place}"),
            Some(version) => format!(
                "the unit {name}:{version} is not deployed in {place}, which has {}",
                others.join(", ")
            ),
        }))
    }

    fn names(&self) -> Result<Vec<String>> {
        let mut names = self.0.folders()?;
        names.retain(|name| is_name(name));
        names.sort();
        Ok(names)
    }

    fn versions(&self, name: &str) -> Result<Vec<Version>> {
        let version = |file: &String| stored_version(file.strip_suffix(".json")?);
        let mut versions: Vec<_> = self.0.files(name)?.iter().filter_map(version).collect();
        versions.sort();
        Ok(versions)
    }

    fn release(&self, name: &str, version: Version, manifest: Manifest) -> Release {
        Release { store: self.place().into(), name: name.into(), version, manifest }
    }

    fn read(&self, name: &str, version: Version) -> Result<Option<Release>> {
        let file = manifest_name(name, version);
        let Some(json) = self.0.get(&file)? else { return Ok(None) };
        let format = serde_json::from_slice::<serde_json::Value>(&json).ok();
        let why = match format.and_then(|value| value.get("format")?.as_u64()) {
            Some(format) if format != u64::from(FORMAT) => {
                format!("has format {format}, but this version of trimtab reads format {FORMAT}")
            }
            // Both become parts of paths.
            _ => match serde_json::from_slice::<Manifest>(&json) {
                Ok(manifest) if is_id(&manifest.id) && is_hash(&manifest.sha256) => {
                    return Ok(Some(self.release(name, version, manifest)));
                }
                Ok(_) => "is damaged: its id or its hash is malformed".into(),
                Err(cause) => format!("is damaged: {cause}"),
            },
        };
        Err(Error::Unit(format!("the manifest {} {why}", self.place().join(file).display())))
    }

    /// Starts the grace of the version's archive afresh: a sweep may have met it before its manifest
    /// was written. A damaged manifest names none, and must still be removable.
    fn retire(&self, name: &str, version: Version) -> Result<()> {
        match self.read(name, version) {
            Ok(Some(release)) => self.mark(&release.stem()),
            Ok(None) | Err(Error::Unit(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn mark(&self, stem: &str) -> Result<()> {
        self.0.put(&format!("{stem}{RETIRED}"), format!("{}\n", now()).into(), true)?;
        Ok(())
    }

    /// Deletes the archives whose grace is over. Those of other users may be out of our reach.
    fn sweep(&self) {
        for name in self.names().unwrap_or_default() {
            let _ = self.sweep_unit(&name);
        }
    }

    fn sweep_unit(&self, name: &str) -> Result<()> {
        let files = self.0.files(name)?;
        let mut stems: Vec<_> = files.iter().filter_map(|file| parse_stem(file)).collect();
        stems.sort();
        stems.dedup();
        for of_version in stems.chunk_by(|a, b| a.1 == b.1) {
            let version = of_version[0].1;
            // The usual case, which needs no request.
            if of_version.len() == 1 && files.contains(&format!("{version}.json")) {
                continue;
            }
            let deployed = self.read(name, version)?.map(|release| release.stem());
            let stems = of_version.iter().map(|(stem, _)| format!("{name}/{stem}"));
            for stem in stems.filter(|stem| Some(stem) != deployed.as_ref()) {
                let [archive, mark] = [ARCHIVE, RETIRED].map(|end| format!("{stem}{end}"));
                let since =
                    self.0.get(&mark)?.and_then(|text| crate::parse(text.trim_ascii()).ok());
                match since.map(|since: u64| now().saturating_sub(since) > GRACE.as_secs()) {
                    _ if !files.contains(&archive[name.len() + 1..].into()) => {
                        self.0.remove(&mark)?
                    }
                    Some(true) => self.0.remove(&archive).and_then(|()| self.0.remove(&mark))?,
                    Some(false) => {}
                    // Its deployment was killed, or is about to write the manifest.
                    None => self.mark(&stem)?,
                }
            }
        }
        Ok(())
    }
}

/// `VERSION-ID` and the version, if the file is an archive or the mark of one. No other is deleted.
fn parse_stem(file: &str) -> Option<(&str, Version)> {
    let stem = file.strip_suffix(ARCHIVE).or(file.strip_suffix(RETIRED))?;
    let (version, _) = stem.split_once('-').filter(|(_, id)| is_id(id))?;
    Some((stem, stored_version(version)?))
}
