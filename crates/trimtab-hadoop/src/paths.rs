//! What Hadoop's paths mean here.

use std::path::{Component, Path, PathBuf};

use trimtab::{Error, Result};
use trimtab_io::{hdfs, is_url};

use crate::properties::Properties;
use crate::usage;

/// Names the folder that stands in for HDFS where no namenode is configured.
const STAND_IN: &str = "TRIMTAB_HDFS_FOLDER";

pub(crate) struct Paths {
    /// Such as `hdfs://namenode:8020`. `None` is this machine.
    default_fs: Option<String>,
    /// What `hdfs:///` means, if not the stand-in.
    namenode: Option<String>,
}

pub(crate) fn user() -> String {
    hdfs::user().unwrap_or_else(|| "hadoop".into())
}

/// The scheme, the authority and the path.
fn pieces(text: &str) -> Option<(&str, &str, &str)> {
    let (scheme, rest) = text.split_once(':').filter(|(_, rest)| rest.starts_with('/'))?;
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "+-".contains(char);
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    (!scheme.is_empty() && scheme.chars().all(is_plain)).then_some((scheme, authority, path))
}

/// An absolute path without `.` and `..`, which cannot lead above the root.
fn normal(path: &Path) -> PathBuf {
    path.components().fold("/".into(), |mut so_far: PathBuf, name| {
        match name {
            Component::Normal(name) => so_far.push(name),
            Component::ParentDir => drop(so_far.pop()),
            _ => {}
        }
        so_far
    })
}

/// Whether a URL or an absolute path is the top of its file system, however it is spelled.
pub(crate) fn is_root(text: &str) -> bool {
    let path = pieces(text).map(|(.., path)| path).or(text.starts_with('/').then_some(text));
    path.is_some_and(|path| normal(path.as_ref()) == Path::new("/"))
}

/// How Hadoop would show a resolved path to a program.
pub(crate) fn uri(path: &Path, launch_folder: &Path) -> String {
    match pieces(&path.to_string_lossy()) {
        Some(_) => path.display().to_string(),
        None => format!("file:{}", normal(&launch_folder.join(path)).display()),
    }
}

fn stand_in() -> Result<PathBuf> {
    let set = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path != Path::new(""));
    let data = || set("XDG_DATA_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/share")));
    let folder = set(STAND_IN).or_else(|| Some(data()?.join("trimtab/hdfs")));
    let folder = folder.and_then(|folder| std::path::absolute(folder).ok()).ok_or_else(|| {
        Error::Usage(format!("no namenode is configured; set ${STAND_IN} to a folder for hdfs:///"))
    })?;
    std::fs::create_dir_all(&folder).map_err(trimtab_io::Error::on("create", &folder))?;
    Ok(folder)
}

impl Paths {
    pub fn new(properties: &Properties) -> Result<Paths> {
        let unreadable = |why| Error::System("read Hadoop's configuration", why);
        let configured = hdfs::default_url().map_err(unreadable)?;
        let setting = hdfs::setting("fs.defaultFS").map_err(unreadable)?;
        let default_fs = match properties.get("fs.defaultFS").or(setting.as_deref()).map(str::trim)
        {
            None | Some("local") => None,
            Some(given) => match pieces(given) {
                Some(("file", ..)) => None,
                Some((scheme, authority, _)) => Some(format!("{scheme}://{authority}")),
                None => Some(format!("hdfs://{given}")),
            },
        };
        let is_namenode = |root: &String| hdfs::is_url(root.as_ref()) && !root.ends_with('/');
        Ok(Paths { namenode: default_fs.clone().filter(is_namenode).or(configured), default_fs })
    }

    /// A path of this machine, or a URL that the engine reads.
    pub fn resolve(&self, path: &str) -> Result<String> {
        self.resolve_from_here(&self.on_default_fs(path))
    }

    /// Gives a path without a scheme that of the default file system, even one that we lack.
    pub fn on_default_fs(&self, path: &str) -> String {
        match &self.default_fs {
            Some(root) if pieces(path).is_none() && !matches!(path, "" | "-") => {
                format!("{root}{}", normal(&Path::new("/user").join(user()).join(path)).display())
            }
            _ => path.into(),
        }
    }

    /// The same, but a path without a scheme is always on this machine.
    pub fn resolve_from_here(&self, text: &str) -> Result<String> {
        match pieces(text) {
            None if text.is_empty() => usage("a path is empty"),
            None => Ok(text.into()),
            Some(("file", "" | "localhost", path)) => Ok(path.into()),
            Some(("file", ..)) => {
                usage(format!("{text} names a host; a file's URL has three slashes"))
            }
            Some(("hdfs", "", path)) => Ok(match &self.namenode {
                Some(root) => format!("{root}{path}"),
                None => format!("{}{}", stand_in()?.display(), normal(path.as_ref()).display()),
            }),
            Some(("hbase", ..)) => Ok(text.into()),
            Some(_) if is_url(text.as_ref()) => Ok(text.into()),
            Some((scheme, ..)) => usage(format!("trimtab has no file system for {scheme}://")),
        }
    }
}
