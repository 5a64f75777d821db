//! Ranged reads of one version of an object.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};

use super::{Bucket, parse_key};
use crate::buffers::Spares;
use crate::cache::{FileChanged, RemoteFile, Version, fill_from_pieces};

struct Object {
    bucket: Bucket,
    key: Key,
    identity: String,
    spares: Spares,
}

pub(crate) fn open(url: &Path) -> io::Result<Box<dyn RemoteFile>> {
    let (bucket, key) = Bucket::of(url)?;
    let key = parse_key(key)?;
    Ok(Box::new(Object {
        identity: identity(&bucket, &key),
        bucket,
        key,
        spares: Spares::default(),
    }))
}

pub(super) fn identity(bucket: &Bucket, key: &Key) -> String {
    format!("{}/{key}", bucket.identity)
}

/// Without an ETag there is only the time, in seconds, which is too coarse for the cache.
pub(super) fn version_of(object: &ObjectMeta) -> Version {
    // A listing and a response may differ in whether they quote it.
    let tag =
        object.e_tag.as_deref().map(|tag| tag.trim_matches('"')).filter(|tag| !tag.is_empty());
    Version {
        tag: tag.map_or_else(|| object.last_modified.timestamp().to_string(), String::from),
        size: object.size,
        is_settled: tag.is_some(),
    }
}

impl RemoteFile for Object {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn version(&self) -> io::Result<Version> {
        let found =
            self.bucket.ask(&self.key, |store, key| async move { store.head(&key).await })?;
        Ok(version_of(&found))
    }

    fn read_at(&self, version: &Version, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        fill_from_pieces(self, version, offset, buffer)
    }

    fn read_pieces(&self, version: &Version, bytes: Range<u64>) -> io::Result<Vec<Bytes>> {
        let options = GetOptions {
            if_match: version.is_settled.then(|| format!("\"{}\"", version.tag)),
            range: Some(bytes.clone().into()),
            ..GetOptions::default()
        };
        let mut buffer = self.spares.take((bytes.end - bytes.start) as usize)?;
        let answer = self.bucket.ask(&self.key, |store, key| async move {
            let response = store.get_opts(&key, options).await?;
            let found = version_of(&response.meta);
            let (mut pieces, mut length) = (response.into_stream(), 0);
            while let Some(piece) = pieces.try_next().await? {
                if let Some(room) = buffer.as_mut().get_mut(length..length + piece.len()) {
                    room.copy_from_slice(&piece);
                }
                length += piece.len();
            }
            Ok((found, buffer, length as u64))
        });
        let changed = || Err(FileChanged("it".into()).into());
        let (found, buffer, length) = match answer {
            Err(error) if error.kind() == ErrorKind::StaleNetworkFileHandle => return changed(),
            answer => answer?,
        };
        // Not every server honours the condition.
        if found.size != version.size
            || (found.is_settled == version.is_settled && found.tag != version.tag)
        {
            return changed();
        }
        if length != bytes.end - bytes.start {
            return Err(io::Error::other(format!("the store sent {length} bytes for {bytes:?}")));
        }
        Ok(vec![Bytes::from_owner(buffer)])
    }
}
