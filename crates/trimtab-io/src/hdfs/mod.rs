//! HDFS. Names and writes go through WebHDFS, and blocks are read from the datanodes themselves.
//!
//! A [`Place`] carries what the configuration said of its cluster, so a worker needs none.

mod cluster;
mod config;
mod datanode;
mod listing;
pub(crate) mod packets;
mod publish;
mod read;
mod request;
mod write;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use cluster::user;
use cluster::{Cluster, invalid, is_authority};
use config::Config;
pub use config::{override_settings, properties_in, setting};
pub(crate) use listing::list;
pub(crate) use publish::{check_output, publish};
pub use read::Block;

use crate::{Error, Result};

/// Whether a path starts with `hdfs:/`, `webhdfs:/` or `swebhdfs:/`. To Hadoop, `hdfs:/a` is
/// `hdfs:///a`.
pub fn is_url(path: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    ["hdfs:/", "webhdfs:/", "swebhdfs:/"].iter().any(|scheme| path.starts_with(scheme.as_bytes()))
}

/// `fs.defaultFS` of Hadoop's configuration, such as `hdfs://prod`, if that is HDFS.
pub fn default_url() -> io::Result<Option<String>> {
    let default = cluster::default_of(&Config::load()?);
    Ok(default.map(|(scheme, authority)| format!("{scheme}://{authority}")))
}

/// A path in a cluster. Nothing need be there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    cluster: Arc<Cluster>,
    /// As the user spelled it, since the names of files are compared with the inputs.
    url: String,
    /// From the root, without `.`, `..` or a slash too many.
    path: String,
    /// Whether its blocks may be read from the datanodes' data ports.
    is_direct: bool,
}

/// What the namenode says of a file or a folder.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// `FILE`, `DIRECTORY` or `SYMLINK`.
    #[serde(rename = "type")]
    kind: String,
    path_suffix: String,
    /// In bytes.
    pub length: u64,
    /// In milliseconds since 1970.
    pub modification_time: i64,
    /// The name of its user.
    pub owner: String,
    /// The name of its group.
    pub group: String,
    /// In octal digits.
    pub permission: String,
    /// How many copies a file's blocks should have.
    pub replication: u16,
    /// Never used again, and kept by a rename.
    #[serde(default)]
    file_id: u64,
    #[serde(default, rename = "encBit")]
    is_encrypted: bool,
    #[serde(default, rename = "ecBit")]
    is_erasure_coded: bool,
}

impl Status {
    /// Its name in the folder that was listed. It is empty if it was asked for by itself.
    pub fn name(&self) -> &str {
        &self.path_suffix
    }

    /// Otherwise it is a file.
    pub fn is_folder(&self) -> bool {
        self.kind == "DIRECTORY"
    }
}

impl Place {
    /// Finds the cluster of a URL in Hadoop's configuration. The path is taken as it is written,
    /// without percent-decoding.
    pub fn of(url: &Path) -> Result<Place> {
        let pieces = url.to_str().filter(|_| is_url(url)).and_then(|url| url.split_once(':'));
        let unnamed = |why| Error::on("use", Path::new("an HDFS URL"))(invalid(why));
        let (scheme, rest) = pieces.ok_or_else(|| unnamed("it must be UTF-8, as in hdfs:///a"))?;
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        // Either could hold a credential, so the URL is not repeated.
        if !is_authority(authority) || path.contains("?delegation=") {
            return Err(unnamed(
                "it takes only a host, a port and a path; the user comes from HADOOP_USER_NAME, \
                 and a token from TRIMTAB_HDFS_TOKEN",
            ));
        }
        let cluster = Config::load()
            .and_then(|config| Cluster::find(scheme, authority, &config))
            .and_then(|cluster| cluster.confirm().map(|()| cluster))
            .map_err(Error::on("reach", url))?;
        let (url, is_direct) = (format!("{scheme}://{rest}"), scheme == "hdfs");
        Ok(Place { cluster: cluster.into(), url, path: normalized(path), is_direct })
    }

    /// As it was given.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// From the cluster's root.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whom the cluster is told that requests come from. The home folder is `/user/` and this.
    pub fn user(&self) -> Option<&str> {
        self.cluster.user.as_deref()
    }

    /// What lies in this folder under a name, or a relative path.
    pub fn join(&self, name: &str) -> Place {
        let ends_in_slash = self.url.ends_with('/') && !self.url.ends_with("://");
        let url = format!("{}{}{name}", self.url, if ends_in_slash { "" } else { "/" });
        Place { url, path: normalized(&format!("{}/{name}", self.path)), ..self.clone() }
    }

    /// `None` if nothing is there.
    pub fn status(&self) -> io::Result<Option<Status>> {
        match self.ask("GET", "GETFILESTATUS", &[]) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            status => status.map(Some),
        }
    }

    /// For `map_err`.
    fn failed_to(&self, action: &'static str) -> impl Fn(io::Error) -> Error {
        Error::on(action, self.url.as_ref())
    }
}

fn normalized(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}
