//! The folder that an attempt's programs run in.
//!
//! On a cluster it is private and holds the job's files; in local mode it is the folder that the job
//! was launched from. Ours is private, and holds what is in both.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::{Spec, words};

/// Every attempt pays for each name, so a fuller folder lends only what the job mentions.
const MOST_NAMES: usize = 1000;
/// A program would write through a link, to its user's file and to those of other attempts. So
/// files are copied, as far as that is cheap.
const LARGEST_COPY: u64 = 1 << 20;
const MOST_COPIED: u64 = 16 << 20;

pub(super) fn fill(folder: &Path, spec: &Spec) -> io::Result<()> {
    fs::create_dir(folder)?;
    if let Some(shipped) = &spec.shipped {
        for entry in fs::read_dir(trimtab::shipped(shipped).map_err(io::Error::other)?)? {
            let entry = entry?;
            symlink(entry.path(), folder.join(entry.file_name()))?;
        }
    }
    let mentioned = mentioned(spec);
    for unit in &spec.unit_folders {
        lend(&trimtab::shipped(unit).map_err(io::Error::other)?, folder, &mentioned, spec)?;
    }
    // On a cluster's node, this is what has been brought of the launch folder.
    lend(&std::env::current_dir()?, folder, &mentioned, spec)
}

/// The names in the commands and in `-cmdenv`.
fn mentioned(spec: &Spec) -> BTreeSet<OsString> {
    let arguments = &spec.arguments;
    let commands = [&arguments.mapper, &arguments.combiner, &arguments.reducer];
    let texts = commands.into_iter().flatten().chain(arguments.environment.iter().map(|v| &v.1));
    let names = texts.flat_map(|text| {
        let whole = words(text).chain([&text[..]]).flat_map(|word| word.split('/'));
        whole.chain(text.split([' ', '/', '=', ':', ',', ';', '|', '<', '\'', '"']))
    });
    names.map(Into::into).collect()
}

/// Gives `to` those names of `from` that it does not have yet.
fn lend(from: &Path, to: &Path, mentioned: &BTreeSet<OsString>, spec: &Spec) -> io::Result<()> {
    // A job that ships files is written for a cluster, where it would see nothing else.
    let all = spec.shipped.is_none().then(|| {
        let names = fs::read_dir(from).into_iter().flatten().flatten().map(|one| one.file_name());
        let names = names.filter(|name| !name.as_encoded_bytes().starts_with(b".trimtab-"));
        names.take(MOST_NAMES + 1).collect::<BTreeSet<_>>()
    });
    let names = all.as_ref().filter(|all| all.len() <= MOST_NAMES).unwrap_or(mentioned);
    let is_new = |name: &&OsString| to.join(name).symlink_metadata().is_err();
    let found = |name| Some((name, from.join(name).metadata().ok()?));
    let mut found: Vec<(&OsString, _)> = names.iter().filter(is_new).filter_map(found).collect();
    found.sort_by_key(|(_, found)| found.len());
    let mut room = MOST_COPIED;
    for (name, found) in found {
        let (source, target) = (from.join(name), to.join(name));
        // A program follows its link to find the modules and libraries that lie beside it.
        let is_program = mentioned.contains(name)
            && (found.permissions().mode() & 0o111 != 0
                || source.extension().is_some_and(|ending| ending == "py"));
        let is_copied = found.is_file() && !is_program && found.len() <= room.min(LARGEST_COPY);
        match is_copied.then(|| File::open(&source)) {
            Some(Ok(file)) => {
                room -= found.len();
                copy(file, &found, &target)?;
            }
            _ => symlink(source, target)?,
        }
    }
    Ok(())
}

/// With its time, by which Python knows whether a compiled module is still good.
fn copy(mut file: File, found: &Metadata, target: &Path) -> io::Result<()> {
    let mut copy = File::create_new(target)?;
    io::copy(&mut file, &mut copy)?;
    copy.set_permissions(fs::Permissions::from_mode(found.permissions().mode() & 0o777))?;
    copy.set_modified(found.modified()?)
}
