//! WebHDFS requests: which namenode gets them, when they are made again, and what their errors say.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Place;
use super::cluster::{Cluster, invalid};
use super::config::variable;
use crate::parallel::lock;
use crate::store::web;
use crate::url::{Reply, Request};

const TOKEN: &str = "TRIMTAB_HDFS_TOKEN";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'=');
/// How long namenodes are asked that say to come back, as during a failover.
const PATIENCE: Duration = Duration::from_secs(60);
/// The same if none answers, which is more often a wrong address.
const PATIENCE_WITH_SILENCE: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long a server that has failed is asked last. After that it may be the nearest again.
const SUSPICION: Duration = Duration::from_secs(300);

/// The servers whose last request from this process failed, and when.
static SUSPECTS: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());

pub(super) fn is_suspect(server: &str) -> bool {
    let suspects = lock(&SUSPECTS);
    suspects.get(server).is_some_and(|failed| failed.elapsed() < SUSPICION)
}

pub(super) fn note(server: &str, has_failed: bool) {
    let mut suspects = lock(&SUSPECTS);
    match has_failed {
        true => suspects.insert(server.into(), Instant::now()),
        false => suspects.remove(server),
    };
}

pub(super) type Parameters<'a> = [(&'a str, String)];

pub(super) fn send(method: &'static str, url: String) -> io::Result<Reply> {
    web::send(Request { method, url, upload: None }, &AtomicBool::new(false))
}

impl Place {
    /// The active namenode's answer, which may be a redirect.
    pub(super) fn call(
        &self,
        method: &'static str,
        operation: &str,
        parameters: &Parameters,
    ) -> io::Result<Reply> {
        let escaped = |text| utf8_percent_encode(text, ESCAPED);
        let mut target = format!("/webhdfs/v1{}?op={operation}", escaped(&self.path));
        let identity = match variable(TOKEN) {
            Some(token) => Some(("delegation", token)),
            None => self.cluster.user.clone().map(|user| ("user.name", user)),
        };
        for (name, value) in identity.iter().chain(parameters) {
            target += &format!("&{name}={}", escaped(value));
        }
        let mut namenodes: Vec<_> = self.cluster.namenodes.iter().collect();
        namenodes.sort_by_cached_key(|namenode| is_suspect(namenode));
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        let mut patience = PATIENCE_WITH_SILENCE;
        loop {
            let mut failures = Vec::new();
            for namenode in &namenodes {
                let failure = match send(method, format!("{namenode}{target}")).map(accepted) {
                    Ok(Err(busy)) if busy.kind() == ErrorKind::ResourceBusy => {
                        patience = PATIENCE;
                        busy
                    }
                    Ok(answer) => {
                        note(namenode, false);
                        return answer;
                    }
                    Err(unbuilt) if unbuilt.kind() == ErrorKind::Unsupported => {
                        return Err(unbuilt);
                    }
                    Err(silence) => silence,
                };
                note(namenode, true);
                failures.push(format!("{namenode}: {failure}"));
            }
            // A connection that was kept open may just have been closed, so there is a second round.
            if started.elapsed() > patience && pause > FIRST_PAUSE {
                let advice = match patience == PATIENCE {
                    true => "",
                    false => {
                        "; trimtab needs its web port, so set HADOOP_CONF_DIR to the cluster's \
                         configuration, or write webhdfs://HOST:PORT/PATH"
                    }
                };
                let failures = failures.join("; ");
                return Err(io::Error::other(format!(
                    "no namenode is active ({failures}){advice}"
                )));
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// What the answer holds under its one name.
    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        method: &'static str,
        operation: &str,
        parameters: &Parameters,
    ) -> io::Result<T> {
        let body = self.call(method, operation, parameters)?.body;
        let named = serde_json::from_slice::<BTreeMap<String, T>>(&body);
        // The parser's message could quote a block's token.
        named.ok().and_then(|named| named.into_values().next()).ok_or_else(|| {
            io::Error::other(format!("the answer to {operation} is not that of WebHDFS"))
        })
    }
}

impl Cluster {
    /// One machine may have several namenodes, and the usual web port would lead to the wrong files.
    pub fn confirm(&self) -> io::Result<()> {
        let (Some(port), [namenode]) = (self.unconfirmed_port, &self.namenodes[..]) else {
            return Ok(());
        };
        let url = format!("{namenode}/jmx?qry=Hadoop:service=NameNode,name=NameNodeStatus");
        // If it does not answer, the request that follows says why.
        let body = send("GET", url).map(|reply| reply.body).unwrap_or_default();
        let status: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        match status["beans"][0]["HostAndPort"].as_str() {
            Some(found) if !found.ends_with(&format!(":{port}")) => Err(invalid(format!(
                "{namenode} belongs to the namenode {found}; set HADOOP_CONF_DIR to the \
                 cluster's configuration, or write webhdfs://HOST:PORT/PATH with its web port"
            ))),
            _ => Ok(()),
        }
    }
}

/// Makes an error of a refusal. The status says little: nearly every exception is a 403.
pub(super) fn accepted(reply: Reply) -> io::Result<Reply> {
    #[derive(Deserialize)]
    struct Refusal {
        #[serde(rename = "RemoteException")]
        thrown: Thrown,
    }
    #[derive(Deserialize)]
    struct Thrown {
        exception: String,
        message: Option<String>,
    }
    if matches!(reply.status, 200 | 201 | 307) {
        return Ok(reply);
    }
    let Ok(Refusal { thrown }) = serde_json::from_slice(&reply.body) else {
        // A page of errors may echo the request, with its token.
        return Err(match reply.status {
            401 => io::Error::new(
                ErrorKind::PermissionDenied,
                format!("the cluster wants authentication; set {TOKEN} to a delegation token"),
            ),
            502..=504 => io::Error::new(ErrorKind::ResourceBusy, format!("HTTP {}", reply.status)),
            status => io::Error::other(format!(
                "the server answered HTTP {status}, and not as WebHDFS does; is that a web port?"
            )),
        });
    };
    let message = thrown.message.unwrap_or_default();
    let message = message.lines().next().unwrap_or_default();
    let kind = match &thrown.exception[..] {
        "FileNotFoundException" => ErrorKind::NotFound,
        "FileAlreadyExistsException" => ErrorKind::AlreadyExists,
        "StandbyException" | "RetriableException" | "ObserverRetryOnActiveException" => {
            ErrorKind::ResourceBusy
        }
        // A standby cannot check a token.
        "SecurityException" if message.contains("StandbyException") => ErrorKind::ResourceBusy,
        "AccessControlException" | "SecurityException" | "InvalidToken" => {
            ErrorKind::PermissionDenied
        }
        "IllegalArgumentException" | "UnsupportedOperationException" => ErrorKind::InvalidInput,
        name if name.ends_with("QuotaExceededException") => ErrorKind::QuotaExceeded,
        _ => ErrorKind::Other,
    };
    let message =
        variable(TOKEN).map_or(message.into(), |token| message.replace(&token, "[hidden]"));
    Err(io::Error::new(kind, format!("{message} ({})", thrown.exception)))
}
