//! Which host does a name or an address mean? No resolver is asked.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

/// Finds hosts by any of their names. A name that could mean several hosts means none.
#[derive(Clone, Debug, Default)]
pub(super) struct HostNames {
    exact: HashMap<String, Option<u32>>,
    /// By the first label of each full name.
    shortened: HashMap<String, Option<u32>>,
}

impl HostNames {
    pub fn add(&mut self, name: &str, host: u32) {
        let claim = |names: &mut HashMap<String, Option<u32>>, name: &str| {
            names.entry(name.into()).or_insert(Some(host)).take_if(|other| *other != host);
        };
        let name = canonical(name);
        if let Some(label) = first_label(&name) {
            claim(&mut self.shortened, label);
        }
        if !name.is_empty() {
            claim(&mut self.exact, &name);
        }
    }

    pub fn find(&self, name: &str) -> Option<u32> {
        if let Some(&host) = self.exact.get(name) {
            return host;
        }
        let name = canonical(name);
        if let Some(&host) = self.exact.get(&name).or_else(|| self.shortened.get(&name)) {
            return host;
        }
        // A full name means the host with its short name, unless that host has another domain.
        let label = first_label(&name)?;
        let host = (*self.exact.get(label)?)?;
        self.shortened
            .get(label)
            .is_none_or(|other| other.is_some_and(|other| other != host))
            .then_some(host)
    }
}

/// One spelling for each name or address, without a port.
pub(super) fn canonical(name: &str) -> String {
    let name = name.trim();
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    if let Ok(address) = address.or_else(|_| name.parse().map(|socket: SocketAddr| socket.ip())) {
        return address.to_canonical().to_string();
    }
    let name = match name.split_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => name,
    };
    name.trim_end_matches('.').to_ascii_lowercase()
}

/// The short form of a full name. Addresses have none.
fn first_label(name: &str) -> Option<&str> {
    let is_address = name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    name.split_once('.').filter(|_| !is_address).map(|(label, _)| label)
}
