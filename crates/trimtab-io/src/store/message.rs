//! A store's errors, without anything that could be a credential.
//!
//! A server that refuses a signature echoes the request, with its key and token, and a URL's query
//! may be a signature. So of a response only the code and message are kept.

use std::error::Error;
use std::io::{self, ErrorKind};

use super::Environment;

const SECRET_NAMES: [&str; 4] = ["KEY", "SECRET", "TOKEN", "SAS"];
/// Hiding a shorter value would garble the message, and show where it was.
const SHORTEST_SECRET: usize = 4;

pub(super) fn of(error: &object_store::Error, environment: &Environment) -> io::Error {
    use object_store::Error as Theirs;
    let kind = match error {
        Theirs::NotFound { .. } => ErrorKind::NotFound,
        Theirs::AlreadyExists { .. } => ErrorKind::AlreadyExists,
        Theirs::Precondition { .. } => ErrorKind::StaleNetworkFileHandle,
        Theirs::NotImplemented { .. } => ErrorKind::Unsupported,
        Theirs::PermissionDenied { .. } | Theirs::Unauthenticated { .. } => {
            ErrorKind::PermissionDenied
        }
        _ => ErrorKind::Other,
    };
    let mut text = error.to_string();
    // Only the innermost cause says why a connection failed.
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    if let Some(root) = root.map(ToString::to_string).filter(|root| !text.contains(root)) {
        text += &format!(": {root}");
    }
    io::Error::new(kind, without_secrets(&without_response(&text), environment))
}

fn without_response(text: &str) -> String {
    let Some((before, body)) = text.split_once(['<', '{']) else { return text.into() };
    let element = |name: &str| {
        let (_, rest) = body.split_once(&format!("<{name}>"))?;
        rest.split(['<', '\n']).next()
    };
    let kept: Vec<_> = ["Code", "Message"].into_iter().filter_map(element).collect();
    format!("{before}{}", kept.join(": "))
}

pub(super) fn without_secrets(text: &str, environment: &Environment) -> String {
    let plain_url = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) => {
            let rest = rest.split('?').next().unwrap_or(rest);
            let host = rest.split('/').next().and_then(|host| host.rfind('@'));
            format!("{scheme}://{}", &rest[host.map_or(0, |at| at + 1)..])
        }
        None => word.into(),
    };
    let secrets = environment.0.iter().filter(|(name, value)| {
        value.len() >= SHORTEST_SECRET && SECRET_NAMES.iter().any(|part| name.contains(part))
    });
    let text = secrets.fold(text.to_string(), |text, (_, value)| text.replace(value, "[hidden]"));
    text.split_whitespace().map(plain_url).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echoed_request_is_left_out() {
        let source = "GET https://ann:word@host/a?sig=signed for AKIA1 - 403: <?xml?><Error><Code>\
                      Bad</Code><Message>No.</Message><Request>token:fleeting</Request></Error>";
        let error = object_store::Error::Generic { store: "S3", source: source.into() };
        let environment = Environment([("AWS_ACCESS_KEY_ID".into(), "AKIA1".into())].into());
        assert_eq!(
            of(&error, &environment).to_string(),
            "Generic S3 error: GET https://host/a for [hidden] - 403: Bad: No."
        );
    }
}
