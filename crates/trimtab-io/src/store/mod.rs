//! Object stores. This is the only asynchronous code: each call waits for its request.

mod connect;
mod listing;
mod message;
mod object;
pub(crate) mod single;
mod upload;
pub(crate) mod web;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use futures_util::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore};
use tokio::runtime::{Handle, Runtime};

use connect::Environment;
pub(crate) use listing::list;
pub(crate) use object::open;
pub(crate) use upload::{check_output, publish};

/// Lies in an output while its parts are being uploaded, and stays if their job is killed.
const UNFINISHED: &str = "_UNFINISHED";
const MOST_THREADS: usize = 16;

/// A client of one bucket.
#[derive(Clone)]
struct Bucket {
    /// Such as `s3://logs`.
    url: Arc<str>,
    /// Tells it from a bucket of that name at another endpoint.
    identity: Arc<str>,
    store: Arc<dyn ObjectStore>,
    runtime: Handle,
    environment: Arc<Environment>,
}

/// What a process has made for reaching stores.
struct Clients {
    process: u32,
    runtime: Runtime,
    buckets: HashMap<String, Bucket>,
    /// For `http:` and `https:`.
    web: [Option<reqwest::Client>; 2],
}

/// Never dropped: a forked child has a copy of its parent's, but none of the threads.
static CLIENTS: Mutex<Option<&'static mut Clients>> = Mutex::new(None);

impl Clients {
    fn new() -> io::Result<Clients> {
        // It fails only if the program has chosen a provider of its own.
        #[allow(deprecated, reason = "it lacks only post-quantum key exchange, and builds quickly")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(threads.min(MOST_THREADS)).enable_all().build()?;
        Ok(Clients {
            process: std::process::id(),
            runtime,
            buckets: HashMap::new(),
            web: [None, None],
        })
    }
}

fn with_clients<T>(use_them: impl FnOnce(&mut Clients) -> io::Result<T>) -> io::Result<T> {
    match &mut *crate::lock(&CLIENTS) {
        Some(clients) if clients.process == std::process::id() => use_them(clients),
        other => use_them(other.insert(Box::leak(Clients::new()?.into()))),
    }
}

/// The scheme, the bucket and the rest of a URL.
fn split(url: &Path) -> io::Result<(&str, &str, &str)> {
    let invalid = |why| io::Error::new(ErrorKind::InvalidInput, why);
    let pieces = url.to_str().and_then(|url| url.split_once("://"));
    let (scheme, rest) = pieces.ok_or_else(|| invalid("a URL must be UTF-8"))?;
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if bucket.is_empty() || !bucket.bytes().all(is_plain) {
        return Err(invalid(
            "a URL starts with a bucket's name alone; credentials come from the environment",
        ));
    }
    Ok((if scheme == "s3a" { "s3" } else { scheme }, bucket, key))
}

/// For `map_err`. Someone may have put credentials where the bucket's name belongs.
fn failed_to(action: &'static str, url: &Path) -> impl Fn(io::Error) -> crate::Error {
    crate::Error::on(action, if split(url).is_ok() { url } else { Path::new("a store") })
}

fn parse_key(key: &str) -> io::Result<Key> {
    Key::parse(key).map_err(|cause| io::Error::new(ErrorKind::InvalidInput, cause))
}

impl Bucket {
    /// The bucket of a URL, and what follows its name.
    fn of(url: &Path) -> io::Result<(Bucket, &str)> {
        let ((scheme, name, key), environment) = (split(url)?, Environment::now());
        with_clients(|clients| {
            let url = format!("{scheme}://{name}");
            if let Some(known) =
                clients.buckets.get(&url).filter(|old| *old.environment == environment)
            {
                return Ok((known.clone(), key));
            }
            let (store, endpoint) = environment.connect(scheme, name)?;
            let bucket = Bucket {
                url: url[..].into(),
                identity: format!("{} {url}", message::without_secrets(&endpoint, &environment))
                    .into(),
                store,
                runtime: clients.runtime.handle().clone(),
                environment: environment.into(),
            };
            clients.buckets.insert(url, bucket.clone());
            Ok((bucket, key))
        })
    }

    /// Waits on a channel, since the caller may be a thread of the user's own runtime.
    fn wait<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let (answer, answered) = mpsc::sync_channel(1);
        self.runtime.spawn(async move { drop(answer.send(request.await)) });
        let answer = answered.recv().map_err(|_| io::Error::other("a request was abandoned"))?;
        answer.map_err(|error| message::of(&error, &self.environment))
    }

    /// Makes a request about one key.
    fn ask<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        key: &Key,
        request: impl FnOnce(Arc<dyn ObjectStore>, Key) -> F,
    ) -> io::Result<T> {
        self.wait(request(self.store.clone(), key.clone()))
    }

    /// Up to `most` of the objects in a folder, at any depth.
    fn list(&self, folder: &Key, most: usize) -> io::Result<Vec<ObjectMeta>> {
        use futures_util::StreamExt;
        self.wait(self.store.list(Some(folder)).take(most).try_collect())
    }
}
