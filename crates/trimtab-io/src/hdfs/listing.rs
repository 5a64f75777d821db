//! Finds the files that a URL stands for, by the rules for local ones.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::Pattern;
use serde::Deserialize;

use super::{Place, Status};
use crate::cache::Version;
use crate::listing::{WILDCARDS, is_asked_for, is_hidden};
use crate::{Error, InputFile, Remote, Result, map_in_parallel};

type Entries = Vec<(Place, Status)>;

pub(crate) fn list(url: &Path) -> Result<Vec<InputFile>> {
    let (place, mut files) = (Place::of(url)?, Vec::new());
    let mut found = place.matches().map_err(place.failed_to("read"))?;
    // `logs/**/*` matches a folder and then each file in it, which must not be read twice.
    found.dedup_by(|(later, _), (folder, _)| Path::new(&later.path).starts_with(&folder.path));
    match found.is_empty() {
        false => add(&found, &mut files).map(|()| files),
        true if place.path.contains(WILDCARDS) => Err(Error::NoMatch(url.into())),
        true => Err(Error::Missing(url.into())),
    }
}

fn add(found: &Entries, files: &mut Vec<InputFile>) -> Result<()> {
    let folders = Vec::from_iter(found.iter().filter(|(_, status)| status.is_folder()));
    let list = |(folder, _): &&(Place, Status)| folder.entries().map_err(folder.failed_to("read"));
    let mut listings = map_in_parallel(&folders, list)?.into_iter();
    for (place, status) in found {
        match status.is_folder().then(|| listings.next()).flatten() {
            Some(mut entries) => {
                entries.retain(|(entry, _)| !is_hidden(entry.path.as_ref()));
                add(&entries, files)?;
            }
            None => files.push(place.input_file(status)?),
        }
    }
    Ok(())
}

impl Status {
    pub(super) fn version(&self) -> Version {
        let tag = format!("{} {}", self.file_id, self.modification_time);
        Version { tag, size: self.length, is_settled: true }
    }
}

impl Place {
    /// What a folder holds, hidden or not, in the order of the names' bytes.
    pub fn entries(&self) -> io::Result<Entries> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            partial_listing: BTreeMap<String, BTreeMap<String, Vec<Status>>>,
            remaining_entries: u64,
        }
        let mut entries = Entries::new();
        loop {
            let after = entries.last().map(|(_, last)| ("startafter", last.path_suffix.clone()));
            let page: Page = self.ask("GET", "LISTSTATUS_BATCH", after.as_slice())?;
            let before = entries.len();
            for status in
                page.partial_listing.into_values().flat_map(|one| one.into_values()).flatten()
            {
                // A file lists itself, without a name.
                if status.path_suffix.is_empty() {
                    return Err(ErrorKind::NotADirectory.into());
                }
                entries.push((self.join(&status.path_suffix), status));
            }
            if page.remaining_entries == 0 {
                // The namenode takes bytes for signed, and so has `ä` before `a`.
                entries.sort_by(|a, b| a.1.path_suffix.cmp(&b.1.path_suffix));
                return Ok(entries);
            } else if entries.len() == before {
                return Err(io::Error::other("the namenode's listing stopped before its end"));
            }
        }
    }

    /// What has this very path, or else all that it matches as a pattern, in order.
    pub fn matches(&self) -> io::Result<Entries> {
        let is_pattern = self.path.contains(WILDCARDS);
        let itself = self.status()?.map(|status| (self.clone(), status));
        if itself.is_some() || !is_pattern {
            return Ok(Vec::from_iter(itself));
        }
        let root = self.url.match_indices('/').nth(2).map_or(0, |(at, _)| at);
        let wild = root + self.url[root..].find(WILDCARDS).unwrap_or(0);
        let (url, pattern) = self.url.split_at(self.url[..wild].rfind('/').unwrap_or(root) + 1);
        let folder =
            Place { url: url.into(), path: super::normalized(&url[root..]), ..self.clone() };
        let pieces: Vec<_> = pattern.split('/').filter(|piece| !piece.is_empty()).collect();
        let mut found = Entries::new();
        if let Some(status) = folder.status()? {
            follow(folder, status, &pieces, &mut found)?;
        }
        found.retain(|(_, status)| status.is_folder() || !pattern.ends_with('/'));
        found.sort_by(|a, b| Path::new(&a.0.path).cmp(b.0.path.as_ref()));
        found.dedup_by(|a, b| a.0.path == b.0.path);
        Ok(found)
    }

    /// The same for every URL of a file, whichever namenode or scheme it names.
    pub(super) fn resolved(&self, status: &Status) -> PathBuf {
        format!("HDFS file {} at {}", status.file_id, self.path).into()
    }

    pub(super) fn input_file(&self, status: &Status) -> Result<InputFile> {
        if status.kind != "FILE" {
            return Err(Error::NotAFile(self.url.clone().into()));
        } else if status.length == 0 {
            // A file's length leaves out the block that is being written.
            self.locate(0..1).map_err(self.failed_to("read"))?;
        }
        // Only a datanode's web server decrypts and decodes.
        let is_direct = self.is_direct && !status.is_encrypted && !status.is_erasure_coded;
        let remote = Remote {
            server: self.cluster.name[..].into(),
            identity: self.identity().into(),
            version: status.version(),
            hdfs: Some(Place { is_direct, ..self.clone() }),
        };
        Ok(InputFile {
            path: self.url.clone().into(),
            name: self.url.clone(),
            size: Some(status.length),
            resolved: Some(self.resolved(status)),
            remote: Some(remote),
        })
    }

    pub(super) fn identity(&self) -> String {
        format!("{} {}", self.cluster.namenodes.join(" "), self.path)
    }
}

/// Lists only the folders that the pattern leads into.
fn follow(place: Place, status: Status, pieces: &[&str], found: &mut Entries) -> io::Result<()> {
    let Some((&piece, rest)) = pieces.split_first() else {
        found.push((place, status));
        return Ok(());
    };
    if !status.is_folder() {
        return Ok(());
    } else if !piece.contains(WILDCARDS) {
        let named = place.join(piece);
        return named.status()?.map_or(Ok(()), |status| follow(named, status, rest, found));
    }
    let Ok(pattern) = Pattern::new(piece) else { return Ok(()) };
    for (entry, status) in place.entries()? {
        let name = &status.path_suffix;
        if pattern.matches(name) && is_asked_for(name.as_ref(), piece.as_ref()) {
            follow(entry, status, if piece == "**" { pieces } else { rest }, found)?;
        }
    }
    if piece == "**" { follow(place, status, rest, found) } else { Ok(()) }
}
