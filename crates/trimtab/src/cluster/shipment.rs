//! What a job needs on a node besides this program: files to bring, and files that must be there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use trimtab_io::{InputFile, Split};
use trimtab_shuffle::stable_hash;

use super::exchange::Asks;
use super::files::{download, failed};
use super::probe::one_for_each_server;
use super::wire::{Refusal, refusal};
use crate::program::words::{paths_in, variables_in};
use crate::{Error, Result};

/// Every node gets a copy, so more than this belongs on shared storage.
const MOST_BYTES: u64 = 1 << 30;
const MOST_FILES: usize = 100_000;
/// A command's words are only likely to be files that it needs.
const LARGEST_NAMED: u64 = 256 << 20;
/// Each node has its own.
const SYSTEM_FOLDERS: [&str; 11] =
    ["/bin", "/dev", "/etc", "/lib", "/lib64", "/nix", "/opt", "/proc", "/sbin", "/sys", "/usr"];
const SYSTEM_VARIABLES: [&str; 7] = ["HOME", "HOSTNAME", "PATH", "PWD", "SHELL", "TMPDIR", "USER"];
const SEARCH_PATHS: [&str; 3] = ["PATH", "PYTHONPATH", crate::options::SHIP];
const LEFT_BEHIND: [&str; 2] = [".git", "__pycache__"];

/// As the coordinator knows it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    /// Files and folders.
    pub shipped: Vec<PathBuf>,
    /// Those of its child programs.
    pub commands: Vec<String>,
    inputs: Vec<Witness>,
    /// An input of each store.
    probed: Vec<Split>,
    /// The staging folder, and the output that it is for.
    pub output: Option<(OsString, OsString)>,
}

impl Needs {
    /// A node's working directory may differ, so the paths of shared files become absolute.
    pub fn add_inputs(
        &mut self,
        inputs: &mut [Vec<InputFile>],
        is_shared: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let files = inputs.iter_mut().flatten().filter(|input| !input.is_region());
        for input in files.filter(|input| is_shared(&input.path)) {
            input.path = trimtab_io::resolve(&input.path)?;
            let unreadable = trimtab_io::Error::on("read", input.name.as_ref());
            self.inputs.push(Witness::of(&input.path).map_err(unreadable)?);
        }
        self.probed = one_for_each_server(inputs.iter().flatten());
        Ok(())
    }
}

/// Tells a shared file from another of the same path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Witness {
    path: OsString,
    size: u64,
    modified: i64,
}

impl Witness {
    fn of(path: &Path) -> std::io::Result<Witness> {
        let found = fs::File::open(path)?.metadata()?;
        Ok(Witness { path: path.into(), size: found.len(), modified: found.mtime() })
    }

    fn check(&self) -> std::result::Result<(), String> {
        let seen = Witness::of(self.path.as_ref()).map_err(|error| error.to_string())?;
        (seen == *self).then_some(()).ok_or("its file of that name has another size or time".into())
    }
}

/// As it travels.
#[derive(Serialize, Deserialize)]
pub(super) struct Shipment {
    directory: OsString,
    /// Each file's content hash, and whether it may be run.
    files: BTreeMap<OsString, (u64, bool)>,
    /// Those that are there only because a command names them. It may mean to write to a shared file.
    named: BTreeSet<OsString>,
    variables: Vec<(String, OsString)>,
    /// The shipped folders that each of [`SEARCH_PATHS`] has.
    searched: [Vec<OsString>; SEARCH_PATHS.len()],
    inputs: Vec<Witness>,
    pub probed: Vec<Split>,
    output: Option<(OsString, OsString)>,
}

/// Where a job runs on a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Home {
    /// What the paths of shipped files are below. `None` if the node sees the very same files.
    pub root: Option<OsString>,
    pub directory: OsString,
    /// Those that its commands name.
    pub variables: Vec<(String, OsString)>,
}

/// Where an absolute path is below `root`. `..` never leads out of it.
pub(super) fn below(root: &Path, path: &Path) -> PathBuf {
    let mut inner = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inner.push(name),
            Component::ParentDir => drop(inner.pop()),
            _ => {}
        }
    }
    root.join(inner)
}

fn content_of(path: &Path) -> std::io::Result<(u64, bool)> {
    Ok((stable_hash(&fs::read(path)?), fs::metadata(path)?.mode() & 0o100 != 0))
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py")
}

/// The files that a command names and, beside a Python script, the modules that it may import.
fn named_in(command: &str, directory: &Path) -> Vec<PathBuf> {
    let mut named = Vec::new();
    for word in paths_in(command).map(|span| Path::new(&command[span])) {
        let path = directory.join(word);
        let is_system = |path: &Path| SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
        // Such as an interpreter, which works only beside its libraries.
        let has_libraries =
            path.parent().is_some_and(|it| it.ends_with("bin") && it.join("../lib").is_dir());
        let is_installed = has_libraries && (word.is_absolute() || path.is_symlink());
        let is_small = path.metadata().is_ok_and(|one| one.is_file() && one.len() <= LARGEST_NAMED);
        if !is_small || is_installed || (is_system(word) && !word.starts_with(directory)) {
            continue;
        }
        if let Some(folder) = path.parent().filter(|_| is_python(&path)) {
            let beside = fs::read_dir(folder).into_iter().flatten().flatten().map(|one| one.path());
            named.extend(beside.filter(|one| {
                (is_python(one) && one.is_file()) || one.join("__init__.py").exists()
            }));
        }
        named.push(path);
    }
    named
}

impl Shipment {
    pub fn pack(Needs { shipped, commands, inputs, probed, output }: Needs) -> Result<Shipment> {
        let directory = std::env::current_dir()
            .map_err(|cause| Error::System("find the working directory", cause))?;
        let named: Vec<_> = commands.iter().flat_map(|it| named_in(it, &directory)).collect();
        let (mut files, mut bytes) = (BTreeMap::new(), 0);
        for top in shipped.iter().map(|path| directory.join(path)).chain(named.clone()) {
            let unreadable = trimtab_io::Error::on::<std::io::Error>("ship", &top);
            let walk = walkdir::WalkDir::new(&top).follow_links(true).into_iter();
            for entry in
                walk.filter_entry(|one| !LEFT_BEHIND.iter().any(|it| one.file_name() == *it))
            {
                let entry = entry.map_err(|error| unreadable(error.into()))?;
                if !entry.file_type().is_file() || files.contains_key(entry.path().as_os_str()) {
                    continue;
                }
                bytes += entry.metadata().map_or(0, |found| found.len());
                if bytes > MOST_BYTES || files.len() >= MOST_FILES {
                    return Err(Error::Usage(format!(
                        "with {}, the files to ship are over 1 GiB or {MOST_FILES} in number; put \
                         data on storage that the nodes can read",
                        top.display()
                    )));
                }
                let content = content_of(entry.path()).map_err(&unreadable)?;
                files.insert(entry.into_path().into_os_string(), content);
            }
        }
        let names = commands.iter().flat_map(|command| variables_in(command));
        let variables = names
            .filter(|name| !SYSTEM_VARIABLES.contains(name))
            .filter_map(|name| Some((name.into(), std::env::var_os(name)?)))
            .collect();
        let is_shipped =
            |it: &PathBuf| shipped.iter().any(|top| it.starts_with(directory.join(top)));
        // Python looks for modules beside the real file, where they may be stale.
        let named = named.into_iter().filter(|it| !is_shipped(it) && !is_python(it));
        let named = named.map(PathBuf::into_os_string).collect();
        let searched = SEARCH_PATHS.map(|name| {
            let folders = std::env::var_os(name).unwrap_or_default();
            let folders = std::env::split_paths(&folders).map(|folder| directory.join(folder));
            folders.filter(is_shipped).map(PathBuf::into_os_string).collect()
        });
        Ok(Shipment {
            directory: directory.into(),
            files,
            named,
            variables,
            searched,
            inputs,
            probed,
            output,
        })
    }

    pub fn has(&self, path: &OsString) -> bool {
        self.files.contains_key(path)
    }

    /// Fails unless this node sees the job's input and output as the coordinator does.
    pub fn check_paths(&self, node: &str) -> std::result::Result<(), Refusal> {
        let unseen = |what: String, why: String| {
            refusal(format!(
                "the node {node} cannot {what}: {why}; on a cluster, use a file system that every \
                 node mounts at the same path, or a store such as s3://"
            ))
        };
        for input in &self.inputs {
            let what = || format!("see the input {}", input.path.display());
            input.check().map_err(|why| unseen(what(), why))?;
        }
        if let Some((staging, output)) = &self.output {
            let what = format!("write the output {}", output.display());
            tempfile::tempfile_in(staging).map_err(|why| unseen(what, why.kind().to_string()))?;
        }
        Ok(())
    }

    /// Makes the job's files and variables ready, with any copies in a folder within `folder`.
    pub fn install(&self, folder: &Path, line: &impl Asks) -> std::result::Result<Home, Refusal> {
        let root = self.fetch(folder, line)?;
        let here = |path: &OsString| below(root.as_deref().unwrap_or("/".as_ref()), path.as_ref());
        let (directory, mut variables) = (here(&self.directory), self.variables.clone());
        fs::create_dir_all(&directory).map_err(failed("create", &directory))?;
        for (name, folders) in SEARCH_PATHS.into_iter().zip(&self.searched) {
            let own = std::env::var_os(name).unwrap_or_default();
            let own = std::env::split_paths(&own).filter(|it| !it.as_os_str().is_empty());
            let joined = std::env::join_paths(folders.iter().map(here).chain(own));
            variables
                .extend(joined.ok().filter(|_| !folders.is_empty()).map(|it| (name.into(), it)));
        }
        Ok(Home { root: root.map(Into::into), directory: directory.into(), variables })
    }

    /// `None` if the very same files are in place.
    fn fetch(
        &self,
        folder: &Path,
        line: &impl Asks,
    ) -> std::result::Result<Option<PathBuf>, Refusal> {
        let Shipment { directory, files, .. } = self;
        let is_here = |(path, content): (&OsString, _)| {
            content_of(path.as_ref()).is_ok_and(|found| &found == content)
        };
        if fs::read_dir(directory).is_ok() && files.iter().all(is_here) {
            return Ok(None);
        }
        let hash = stable_hash(&postcard::to_stdvec(files).map_err(refusal)?);
        let (root, partial) =
            (folder.join(format!("code-{hash:016x}")), folder.join("code-partial"));
        let unwritable = failed("write", &root);
        if !root.exists() {
            let _ = fs::remove_dir_all(&partial);
            fs::create_dir(&partial).map_err(&unwritable)?;
            for (path, (_, may_run)) in files {
                let copy = below(&partial, path.as_ref());
                download(line, path.as_ref(), &copy)?;
                let is_shared = self.named.contains(path)
                    && content_of(path.as_ref()).is_ok_and(|ours| {
                        ours.1 == *may_run && content_of(&copy).is_ok_and(|it| it.0 == ours.0)
                    });
                // What was written to a copy would be lost.
                let mode = fs::Permissions::from_mode(if *may_run { 0o500 } else { 0o400 });
                match is_shared {
                    true => fs::remove_file(&copy).and_then(|()| symlink(path, &copy)),
                    false => fs::set_permissions(copy, mode),
                }
                .map_err(&unwritable)?;
            }
            fs::rename(partial, &root).map_err(&unwritable)?;
        }
        Ok(Some(root.clone()))
    }
}
