//! Finds out whether a node's workers will reach the servers that have a job's input.
//!
//! That takes a process of its own, since only workers have the coordinator's credentials.

use std::collections::HashSet;
use std::io;
use std::process::{Command, Stdio};

use trimtab_io::{InputFile, Split, hbase, is_url};

use crate::executor::protocol::{receive, send};
use crate::{Error, Result};

/// A probe's last argument. It reads splits from standard input.
pub(crate) const PROBE_FLAG: &str = "--trimtab-probe";

/// One input of each bucket, HDFS cluster and HBase gateway.
pub(super) fn one_for_each_server<'a>(files: impl Iterator<Item = &'a InputFile>) -> Vec<Split> {
    let server = |file: &InputFile| match file.is_region() {
        true => Some(hbase::Scan::of_path(&file.path).ok()?.gateway.into()),
        false if is_url(&file.path) && file.size > Some(0) => {
            Some(file.remote.as_ref()?.server.clone())
        }
        false => None,
    };
    let mut seen = HashSet::new();
    let firsts = files.filter(|file| server(file).is_some_and(|server| seen.insert(server)));
    firsts.map(|file| Split::of(file, 0..0)).collect()
}

/// `worker` starts this program as a worker would be started. The error is the probe's own.
pub(super) fn probe(mut worker: Command, splits: &[Split]) -> std::result::Result<(), String> {
    let mut run = || {
        let mut child =
            worker.arg(PROBE_FLAG).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let sent = send(child.stdin.take().expect("it is piped"), &splits);
        child.wait_with_output().and_then(|ended| sent.map(|()| ended))
    };
    match run().map_err(|cause| cause.to_string())? {
        ended if ended.status.success() => Ok(()),
        ended => Err(String::from_utf8_lossy(&ended.stderr).trim().into()),
    }
}

pub(crate) fn run_probe() -> Result<()> {
    let splits: Vec<Split> =
        receive(io::stdin()).map_err(|cause| Error::System("start a probe", cause))?;
    splits.iter().try_for_each(|split| match split.is_region() {
        true => Ok(hbase::regions(&hbase::Scan::of_path(split.path())?).map(drop)?),
        false => {
            let read = split.open()?.read_exact_at(&mut [0], 0);
            Ok(read.map_err(trimtab_io::Error::on("read", split.name().as_ref()))?)
        }
    })
}
