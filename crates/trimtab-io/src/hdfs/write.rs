//! Creates, renames and removes.

use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use super::Place;
use super::request::accepted;
use crate::store::web;
use crate::url::Request;

/// The namenode goes on offering a dead datanode for minutes.
const TRIES: u32 = 12;
const PAUSE_STEP: Duration = Duration::from_millis(100);

impl Place {
    /// With any folders above it. It may be there already.
    pub fn make_folder(&self) -> io::Result<()> {
        self.call("PUT", "MKDIRS", &self.permissions(0o777)).map(drop)
    }

    /// Tells whether anything was there. Nothing goes to the trash.
    pub fn remove(&self, with_contents: bool) -> io::Result<bool> {
        self.ask("DELETE", "DELETE", &[("recursive", with_contents.to_string())])
    }

    /// In one step, to that very path in the same cluster: never into a folder that is there.
    /// `overwrite` lets it replace a file or an empty folder.
    pub fn rename(&self, to: &Place, overwrite: bool) -> io::Result<()> {
        let id = self.status()?.ok_or(ErrorKind::NotFound)?.file_id;
        let option = if overwrite { "OVERWRITE" } else { "NONE" };
        let parameters = [("destination", to.path.clone()), ("renameoptions", option.into())];
        let Err(error) = self.call("PUT", "RENAME", &parameters) else { return Ok(()) };
        // If the answer to a first try was lost, the second has failed because the first did not.
        match to.status() {
            Ok(Some(found)) if found.file_id == id && id != 0 => Ok(()),
            _ => Err(error),
        }
    }

    /// Makes it a copy of a local file, whole or not at all, with any folders above it.
    pub fn put(&self, local: &Path, overwrite: bool) -> io::Result<()> {
        let staged = self.hidden_sibling();
        // A file in the folder's place must not pass for the file that is to be written.
        let in_the_way = |error: io::Error| match error.kind() {
            ErrorKind::AlreadyExists => io::Error::new(ErrorKind::NotADirectory, error),
            _ => error,
        };
        self.join("..")
            .make_folder()
            .map_err(in_the_way)
            .and_then(|()| staged.upload(local, &AtomicBool::new(false)))
            .and_then(|()| staged.rename(self, overwrite))
            .inspect_err(|_| drop(staged.remove(false)))
    }

    /// A new name, beside this one so that both are in one encryption zone and under one quota.
    pub(super) fn hidden_sibling(&self) -> Place {
        use std::hash::{BuildHasher, RandomState};
        let random = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        self.join(&format!("../.trimtab-{random:016x}"))
    }

    /// The second serves in a folder that has a default ACL.
    fn permissions(&self, most: u32) -> Vec<(&'static str, String)> {
        let masked = most & !self.cluster.umask;
        vec![("permission", format!("{masked:o}")), ("unmaskedpermission", format!("{most:o}"))]
    }

    /// To a name that nobody else uses, since each try replaces what an earlier one left.
    pub(super) fn upload(&self, local: &Path, cancelled: &AtomicBool) -> io::Result<()> {
        let size = local.metadata()?.len();
        let (mut excluded, mut tries) = (Vec::new(), 0);
        loop {
            let mut parameters = self.permissions(0o666);
            // A try that was given up must not bring back a folder that has been removed.
            parameters.extend([("overwrite", "true".into()), ("createparent", "false".into())]);
            let cluster = &self.cluster;
            parameters.extend(cluster.replication.map(|count| ("replication", count.to_string())));
            parameters.extend(cluster.block_bytes.map(|bytes| ("blocksize", bytes.to_string())));
            if !excluded.is_empty() {
                parameters.push(("excludedatanodes", excluded.join(",")));
            }
            let url = match self.call("PUT", "CREATE", &parameters) {
                // Perhaps no datanode is left.
                Err(_) if !excluded.is_empty() => {
                    excluded.clear();
                    continue;
                }
                reply => reply?.redirect,
            };
            let url = url.ok_or_else(|| io::Error::other("the namenode named no datanode"))?;
            let datanode = url.split('/').nth(2).unwrap_or_default().to_owned();
            let request = Request { method: "PUT", url, upload: Some(local.into()) };
            let sent = web::send(request, cancelled).and_then(accepted);
            let error = match sent.and_then(|_| self.status()) {
                Ok(Some(stored)) if stored.length == size => return Ok(()),
                Ok(_) => io::Error::other("it did not store all of a file"),
                Err(error) => error,
            };
            tries += 1;
            let may_pass = matches!(error.kind(), ErrorKind::Other | ErrorKind::ResourceBusy);
            if !may_pass || cancelled.load(Ordering::Relaxed) {
                return Err(error);
            } else if tries == TRIES {
                return Err(io::Error::other(format!("datanode {datanode}: {error}")));
            }
            // The namenode looks them up by address only.
            let addresses = datanode.to_socket_addrs().into_iter().flatten();
            excluded.extend(addresses.filter(|one| one.is_ipv4()).map(|one| one.ip().to_string()));
            std::thread::sleep(PAUSE_STEP * (tries - 1));
        }
    }
}
