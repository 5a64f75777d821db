//! Finds the objects that a URL stands for, by the rules for files.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::Path;

use glob::{MatchOptions, Pattern};
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::object::{identity, version_of};
use super::{Bucket, UNFINISHED, failed_to, parse_key};
use crate::listing::{WILDCARDS, is_asked_for};
use crate::output::SUCCESS;
use crate::{Error, InputFile, Remote, Result};

pub(crate) fn list(url: &Path) -> Result<Vec<InputFile>> {
    let unreadable = failed_to("read", url);
    let (bucket, key) = Bucket::of(url).map_err(&unreadable)?;
    let mut found = literally(&bucket, key).map_err(&unreadable)?;
    if found.is_none() && key.contains(WILDCARDS) {
        let matched = matches(&bucket, key).map_err(&unreadable)?;
        found = Some(matched.ok_or_else(|| Error::NoMatch(url.into()))?);
    }
    let Found { mut objects, unfinished } = found.ok_or_else(|| Error::Missing(url.into()))?;
    // Names keep the user's spelling, such as `s3a://`, since they are compared with the inputs.
    let spelled = url.to_string_lossy();
    let top = spelled[..spelled.len() - key.len()].trim_end_matches('/');
    let is_read = |folder: &&Key| objects.iter().any(|one| one.location.prefix_matches(folder));
    if let Some(folder) = unfinished.iter().find(is_read) {
        return Err(Error::Unfinished(format!("{top}/{folder}")));
    }
    objects.sort_by(|a, b| a.location.as_ref().split('/').cmp(b.location.as_ref().split('/')));
    let file = |object: ObjectMeta| {
        let name = format!("{top}/{}", object.location);
        let remote = Some(Remote {
            server: bucket.url.clone(),
            identity: identity(&bucket, &object.location).into(),
            version: version_of(&object),
            hdfs: None,
        });
        InputFile {
            path: name.clone().into(),
            name,
            size: Some(object.size),
            resolved: None,
            remote,
        }
    };
    Ok(objects.into_iter().map(file).collect())
}

struct Found {
    objects: Vec<ObjectMeta>,
    /// The outputs that are still being written, or whose job was killed.
    unfinished: Vec<Key>,
}

impl Found {
    /// Keeps the objects of a listing that are wanted.
    fn among(mut objects: Vec<ObjectMeta>, is_wanted: impl Fn(&str) -> bool) -> Found {
        let folders_with = |name| {
            let marks = objects.iter().filter(move |one| one.location.filename() == Some(name));
            marks.filter_map(|mark| mark.location.parent())
        };
        let finished: HashSet<_> = folders_with(SUCCESS).collect();
        let unfinished = folders_with(UNFINISHED).filter(|one| !finished.contains(one)).collect();
        // Consoles and Hadoop write an empty object for a folder.
        let folders: HashSet<_> = objects.iter().filter_map(|one| one.location.parent()).collect();
        let is_folder = |object: &ObjectMeta| {
            object.size == 0
                && (object.location.extension().is_none() || folders.contains(&object.location))
        };
        objects.retain(|object| !is_folder(object) && is_wanted(object.location.as_ref()));
        Found { objects, unfinished }
    }
}

fn is_visible(below: &str) -> bool {
    !below.split('/').any(|name| name.starts_with(['.', '_']))
}

/// The object of that name, or else the folder.
fn literally(bucket: &Bucket, spelled: &str) -> io::Result<Option<Found>> {
    let key = parse_key(spelled)?;
    let mut object = None;
    if !key.is_root() && !spelled.ends_with('/') {
        object = match bucket.ask(&key, |store, key| async move { store.head(&key).await }) {
            Ok(object) => Some(object),
            // Rights to a folder need not cover its bare name, and a listing says more if it fails.
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => None,
            Err(error) => return Err(error),
        };
    }
    if object.as_ref().is_none_or(|object| object.size == 0) {
        let listed = bucket.list(&key, usize::MAX)?;
        if !listed.is_empty() || key.is_root() {
            let is_wanted = |name: &str| name.get(key.as_ref().len()..).is_some_and(is_visible);
            return Ok(Some(Found::among(listed, is_wanted)));
        }
    }
    Ok(object.map(|object| Found { objects: vec![object], unfinished: Vec::new() }))
}

/// The objects that a pattern matches, and those in the folders that it matches.
fn matches(bucket: &Bucket, spelled: &str) -> io::Result<Option<Found>> {
    let Ok(pattern) = Pattern::new(spelled.trim_end_matches('/')) else { return Ok(None) };
    let plain = spelled.split(WILDCARDS).next().unwrap_or_default();
    let folder = parse_key(plain.rsplit_once('/').map_or("", |(folder, _)| folder))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let is_wanted = |name: &str| {
        let whole = (!spelled.ends_with('/')).then_some(name.len());
        name.match_indices('/').map(|(end, _)| end).chain(whole).any(|end| {
            let (matched, below) = name.split_at(end);
            pattern.matches_with(matched, options)
                && is_asked_for(matched.as_ref(), spelled.as_ref())
                && is_visible(below)
        })
    };
    let found = Found::among(bucket.list(&folder, usize::MAX)?, is_wanted);
    Ok((!found.objects.is_empty()).then_some(found))
}
