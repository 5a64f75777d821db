//! Plain HTTP requests, for WebHDFS.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Body, Client};

use super::with_clients;
use crate::url::{CONNECT_TIME, Reply, Request, SILENCE};

const UPLOADED_PIECE: u64 = 256 << 10;
/// No more is set aside on the word of a header.
const MOST_RESERVED: u64 = 64 << 20;
const GLANCE: Duration = Duration::from_millis(100);

fn client(is_secure: bool) -> reqwest::Result<Client> {
    // Hadoop's clients know no proxy variables either.
    let builder = Client::builder().no_proxy().connect_timeout(CONNECT_TIME).http1_only();
    let builder = builder.redirect(reqwest::redirect::Policy::none());
    // Loading the system's certificates takes time, and fails where there are none.
    if is_secure { builder } else { builder.tls_certs_only([]) }.build()
}

/// The innermost cause, which says why. The others hold the URL, and so perhaps a token.
fn cause(error: reqwest::Error) -> io::Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&one| one.source());
    io::Error::other(causes.last().map(ToString::to_string).unwrap_or_default())
}

/// Takes as long as it needs, while bytes keep moving. It follows no redirect.
pub(crate) fn send(request: Request, cancelled: &AtomicBool) -> io::Result<Reply> {
    let is_secure = request.url.starts_with("https:");
    let (client, runtime) = with_clients(|clients| {
        let known = match &mut clients.web[usize::from(is_secure)] {
            Some(known) => known,
            unknown => unknown.insert(client(is_secure).map_err(cause)?),
        };
        Ok((known.clone(), clients.runtime.handle().clone()))
    })?;
    let method = request.method.parse().map_err(io::Error::other)?;
    // Any value satisfies a server that guards against forged requests.
    let mut builder = client.request(method, request.url).header("X-XSRF-HEADER", "1");
    let has_moved = Arc::new(AtomicBool::new(false));
    if let Some(path) = request.upload {
        let (file, has_moved) = (File::open(path)?, has_moved.clone());
        builder = builder.header(CONTENT_TYPE, "application/octet-stream");
        builder = builder.header(CONTENT_LENGTH, file.metadata()?.len());
        let pieces = std::iter::from_fn(move || {
            has_moved.store(true, Ordering::Relaxed);
            let mut piece = Vec::with_capacity(UPLOADED_PIECE as usize);
            let read = (&file).take(UPLOADED_PIECE).read_to_end(&mut piece);
            read.map(|length| (length > 0).then_some(piece)).transpose()
        });
        builder = builder.body(Body::wrap_stream(futures_util::stream::iter(pieces)));
    } else if request.method == "PUT" {
        builder = builder.header(CONTENT_LENGTH, 0);
    }
    let moved = has_moved.clone();
    let exchange = async move {
        let mut response = builder.send().await?;
        let location = response.headers().get(LOCATION).filter(|_| response.status() == 307);
        let redirect = location.and_then(|url| url.to_str().ok()).map(String::from);
        let expected = response.content_length().unwrap_or(0).min(MOST_RESERVED);
        let mut body = Vec::with_capacity(expected as usize);
        while let Some(piece) = response.chunk().await? {
            moved.store(true, Ordering::Relaxed);
            body.extend_from_slice(&piece);
        }
        Ok(Reply { status: response.status().as_u16(), redirect, body })
    };
    let (answer, answered) = mpsc::sync_channel(1);
    let task = runtime.spawn(async move { drop(answer.send(exchange.await)) });
    let mut heard = Instant::now();
    let given_up = loop {
        match answered.recv_timeout(GLANCE) {
            Ok(reply) => return reply.map_err(cause),
            Err(RecvTimeoutError::Disconnected) => {
                break io::Error::other("a request was abandoned");
            }
            Err(_) if cancelled.load(Ordering::Relaxed) => break ErrorKind::Interrupted.into(),
            Err(_) if has_moved.swap(false, Ordering::Relaxed) => heard = Instant::now(),
            Err(_) if heard.elapsed() > SILENCE => break io::Error::other("it fell silent"),
            Err(_) => {}
        }
    };
    task.abort();
    Err(given_up)
}
