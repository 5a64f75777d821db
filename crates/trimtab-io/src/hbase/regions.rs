//! Cuts a scan at its table's regions.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::gateway::Location;
use super::wire::{Connection, Fault};
use super::{Limits, Scan};
use crate::cache::Version;
use crate::{Error, InputFile, Remote, Result};

/// Listing is quick, and its usual failure is a wrong URL, of which the user should hear soon.
const LISTING_RETRIES: u32 = 5;
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);

/// A region as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The part of the scan that lies in it.
    pub scan: Scan,
    /// Its region server's `HOST:PORT`, or nothing if that is unknown.
    pub server: String,
}

/// The regions that hold any of a scan's range, in key order. Together they are exactly that range.
pub fn regions(scan: &Scan) -> Result<Vec<Region>> {
    let (limits, mut listing) = (Limits::default(), Scan::new(&scan.gateway, &scan.table));
    (listing.is_framed, listing.is_compact) = (scan.is_framed, scan.is_compact);
    listing.timeout = scan.timeout.min(LISTING_TIMEOUT);
    listing.retries = scan.retries.min(LISTING_RETRIES);
    let mut failures = 0;
    loop {
        match Connection::open(&listing, limits).and_then(|mut open| open.locate(&scan.table)) {
            Ok(locations) if locations.is_empty() => {
                return Err(Error::Missing(scan.name().into()));
            }
            Ok(locations) => return Ok(cut(scan, locations)),
            Err(fault @ (Fault::Unreachable(_) | Fault::Silent)) => {
                return Err(fault.into_error(&listing, limits));
            }
            Err(fault) => fault.wait_out(failures, &listing, limits)?,
        }
        failures += 1;
    }
}

/// While regions split or merge, the catalogue may have gaps and overlaps. So only the first keys
/// are used, as places to cut.
fn cut(scan: &Scan, locations: Vec<Location>) -> Vec<Region> {
    let mut servers = BTreeMap::from([(Vec::new(), String::new())]);
    let primaries = locations.into_iter().filter(|location| !location.is_spare);
    servers.extend(primaries.map(|location| (location.start, location.server)));
    let stops = servers.keys().skip(1).map(Vec::as_slice).chain([&[][..]]);
    let region = |((start, server), stop): ((&Vec<u8>, &String), _)| {
        let mut scan = scan.clone();
        scan.clip(start, stop);
        (!scan.is_empty()).then(|| Region { scan, server: server.clone() })
    };
    servers.iter().zip(stops).filter_map(region).collect()
}

/// Each region as a remote file of no size, since the gateway gives none.
pub(crate) fn list(url: &Path) -> Result<Vec<InputFile>> {
    let file = |Region { scan, server }| {
        let (name, server) = (scan.to_string(), if scan.is_in_table_order { "" } else { &server });
        let version = Version { tag: String::new(), size: 0, is_settled: false };
        let remote =
            Some(Remote { server: server.into(), identity: name[..].into(), version, hdfs: None });
        InputFile { path: name.clone().into(), name, size: Some(0), resolved: None, remote }
    };
    Ok(regions(&Scan::of_path(url)?)?.into_iter().map(file).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn key() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(&b"\0a%\xff"[..]), 0..3)
    }

    proptest! {
        #[test]
        fn any_catalogue_puts_each_wanted_key_in_one_region(
            catalogue in prop::collection::vec((key(), any::<bool>()), 0..8),
            [start, stop, prefix] in [key(), key(), key()],
            keys in prop::collection::vec(key(), 40),
        ) {
            let mut scan = Scan::new("host", "table");
            scan.clip(&start, &stop);
            scan.clip_to_prefix(&prefix);
            let location = |(start, is_spare)| Location { start, is_spare, server: "a".into() };
            let regions = cut(&scan, catalogue.into_iter().map(location).collect());
            // Tasks get them as URLs.
            let sent = regions.iter().map(|region| region.scan.to_string().parse().unwrap());
            let sent: Vec<Scan> = sent.collect();
            for key in keys {
                let is_wanted =
                    key >= start && (stop.is_empty() || key < stop) && key.starts_with(&prefix);
                let holders = sent.iter().filter(|scan| scan.holds(&key)).count();
                prop_assert_eq!(holders, usize::from(is_wanted));
            }
        }
    }
}
