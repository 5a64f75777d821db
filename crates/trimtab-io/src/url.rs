//! Paths that name objects in a store, or files on HDFS.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Error, Result, hdfs};

const SCHEMES: [&str; 4] = ["s3", "s3a", "gs", "az"];

/// Whether a path starts with `s3://`, `s3a://`, `gs://` or `az://`, or is one on HDFS.
pub fn is_url(path: &Path) -> bool {
    if hdfs::is_url(path) {
        return true;
    }
    let path = path.as_os_str().as_encoded_bytes();
    let rest = |scheme: &&str| path.strip_prefix(scheme.as_bytes());
    SCHEMES.iter().filter_map(rest).any(|rest| rest.starts_with(b"://"))
}

/// For what works only on a file system, where a URL would make a folder named `s3:`.
pub fn refuse_url(path: &Path, what: &'static str) -> Result<()> {
    crate::hbase::refuse(path, what)?;
    if hdfs::is_url(path) {
        return Err(Error::NotOnHdfs(what));
    }
    if is_url(path) { Err(Error::NotOnAStore(what)) } else { Ok(()) }
}

/// How long a connection to HDFS may take to open.
pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long an open one may then go without a byte.
pub(crate) const SILENCE: Duration = Duration::from_secs(60);

/// For `store::web::send`.
#[cfg_attr(not(feature = "stores"), expect(dead_code))]
pub(crate) struct Request {
    pub method: &'static str,
    pub url: String,
    /// The file that is its body.
    pub upload: Option<PathBuf>,
}

pub(crate) struct Reply {
    pub status: u16,
    pub redirect: Option<String>,
    pub body: Vec<u8>,
}

/// Stands in for the real module in a build without it.
#[cfg(not(feature = "stores"))]
pub(crate) mod store {
    use std::path::Path;
    use std::sync::atomic::AtomicBool;

    use crate::cache::RemoteFile;
    use crate::{Error, InputFile, Result};

    pub fn list(_: &Path) -> Result<Vec<InputFile>> {
        Err(Error::NoStores)
    }

    pub fn open(_: &Path) -> std::io::Result<Box<dyn RemoteFile>> {
        Err(std::io::Error::other(Error::NoStores))
    }

    pub fn check_output(_: &Path) -> Result<()> {
        Err(Error::NoStores)
    }

    pub fn publish(_: &Path, _: &Path, _: &AtomicBool) -> Result<()> {
        Err(Error::NoStores)
    }

    pub mod web {
        use std::io;

        use crate::url::{Reply, Request};

        pub fn send(_: Request, _: &super::AtomicBool) -> io::Result<Reply> {
            Err(io::Error::new(io::ErrorKind::Unsupported, super::Error::NoStores))
        }
    }

    pub mod single {
        use super::{Error, Path, Result};

        pub fn names(_: &Path, _: bool) -> Result<Vec<String>> {
            Err(Error::NoStores)
        }

        pub fn put(_: &Path, _: Vec<u8>, _: bool) -> Result<()> {
            Err(Error::NoStores)
        }

        pub fn remove(_: &Path) -> Result<()> {
            Err(Error::NoStores)
        }
    }
}
