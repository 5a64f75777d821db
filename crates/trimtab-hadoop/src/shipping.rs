//! Gathers the files that a job names in one folder, which each task's folder links to.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use trimtab::{Codec, Result};
use trimtab_io::Error;

use crate::paths::Paths;
use crate::{shell, usage};

/// A file or folder that a job wants beside its programs.
#[derive(PartialEq)]
pub(crate) struct Named {
    pub path: String,
    pub alias: Option<String>,
    pub is_archive: bool,
    /// Whether a path without a scheme is on the default file system, or on this machine.
    pub is_on_default_fs: bool,
}

impl Named {
    pub fn path(path: String) -> Named {
        Named { path, alias: None, is_archive: false, is_on_default_fs: false }
    }

    fn base_name(&self) -> &str {
        self.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.alias.as_deref().unwrap_or(self.base_name())
    }
}

/// Where `trimtab submit` has put its unit.
pub(crate) fn unit_folders() -> Vec<PathBuf> {
    let listed = std::env::var_os("TRIMTAB_SHIP").unwrap_or_default();
    let paths = std::env::split_paths(&listed).filter_map(|path| std::path::absolute(path).ok());
    paths.filter(|path| path.is_dir()).collect()
}

/// The unit's file of this relative path, or else the path as it is.
fn unit_first(path: &str) -> String {
    let is_within = !path.is_empty() && Path::new(path).iter().all(|name| name != "..");
    let mut own = unit_folders().into_iter().map(|folder| folder.join(path));
    own.find(|own| is_within && own.exists()).map_or(path.into(), |own| own.display().to_string())
}

/// A command that starts with the path of a named file must find it under its name.
pub(crate) fn by_shipped_name(command: &str, named: &[Named]) -> Option<String> {
    let program = command.split(' ').next()?;
    let resolved = fs::canonicalize(unit_first(program)).ok()?;
    let is_program =
        |file: &&Named| fs::canonicalize(unit_first(&file.path)).is_ok_and(|path| path == resolved);
    let name = named.iter().find(is_program)?.name();
    (!name.contains([' ', '\'', '"'])).then(|| format!("{name}{}", &command[program.len()..]))
}

/// Copies, so that a job neither changes its user's files nor sees them change. Fills `into`, and
/// may leave anything in `scratch`.
pub(crate) fn gather(named: &[Named], paths: &Paths, into: &Path, scratch: &Path) -> Result<()> {
    fs::create_dir(into).map_err(Error::on("create", into))?;
    let mut sources = BTreeMap::new();
    for file in named {
        let source = match file.is_on_default_fs {
            true => paths.resolve(&file.path)?,
            false => paths.resolve_from_here(&unit_first(&file.path))?,
        };
        let (name, same) =
            (file.name(), fs::canonicalize(&source).unwrap_or(source.clone().into()));
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return usage(format!("{} needs a plain name, such as {0}#NAME", file.path));
        }
        match sources.insert(name, same.clone()) {
            Some(other) if other == same => continue,
            Some(_) => return usage(format!("two of the job's files have the name {name}")),
            None => {}
        }
        let (target, packed) =
            (into.join(name), scratch.join(format!("archive-{}", sources.len())));
        match unpacker(file.base_name()).filter(|_| file.is_archive) {
            Some(unpack) => {
                shell::download(&source, &packed)?;
                let unpacked = File::open(&packed).and_then(|packed| unpack(packed, &target));
                unpacked.map_err(Error::on("unpack", file.path.as_ref()))?;
            }
            None => shell::download(&source, &target)?,
        }
    }
    Ok(make_executable(into).map_err(Error::on("prepare", into))?)
}

type Unpack = fn(File, &Path) -> io::Result<()>;

/// Hadoop takes an archive of any other kind for a plain file. Both libraries keep entries within
/// the folder.
fn unpacker(name: &str) -> Option<Unpack> {
    let is = |ends: &[&str]| ends.iter().any(|end| name.to_ascii_lowercase().ends_with(end));
    if is(&[".zip", ".jar"]) {
        Some(|file, into| Ok(zip::ZipArchive::new(io::BufReader::new(file))?.extract(into)?))
    } else if is(&[".tar.gz", ".tgz"]) {
        Some(|file, into| tar::Archive::new(Codec::Gzip.decoder(file.into())?).unpack(into))
    } else if is(&[".tar"]) {
        Some(|file, into| tar::Archive::new(io::BufReader::new(file)).unpack(into))
    } else {
        None
    }
}

/// As on a cluster. All attempts share the files, so none may write to them.
fn make_executable(folder: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if !entry.path_is_symlink() {
            let mode = if entry.file_type().is_dir() { 0o755 } else { 0o555 };
            fs::set_permissions(entry.path(), fs::Permissions::from_mode(mode))?;
        }
    }
    Ok(())
}
