//! Single objects, for a [`crate::Shelf`].

use std::io;
use std::path::Path;
use std::sync::Arc;

use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::{Bucket, failed_to, parse_key};
use crate::Result;

fn ask<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
    url: &Path,
    request: impl FnOnce(Arc<dyn ObjectStore>, Key) -> F,
) -> io::Result<T> {
    let (bucket, key) = Bucket::of(url)?;
    bucket.ask(&parse_key(key)?, request)
}

pub(crate) fn names(url: &Path, of_folders: bool) -> Result<Vec<String>> {
    let listed = ask(url, |store, key| async move { store.list_with_delimiter(Some(&key)).await });
    let listed = listed.map_err(failed_to("read", url))?;
    let keys = match of_folders {
        true => listed.common_prefixes,
        false => listed.objects.into_iter().map(|object| object.location).collect(),
    };
    Ok(keys.iter().filter_map(Key::filename).map(String::from).collect())
}

pub(crate) fn put(url: &Path, bytes: Vec<u8>, overwrite: bool) -> Result<()> {
    let mode = if overwrite { PutMode::Overwrite } else { PutMode::Create };
    ask(url, |store, key| async move { store.put_opts(&key, bytes.into(), mode.into()).await })
        .map(drop)
        .map_err(failed_to("write", url))
}

pub(crate) fn remove(url: &Path) -> Result<()> {
    ask(url, |store, key| async move { store.delete(&key).await }).map_err(failed_to("remove", url))
}
