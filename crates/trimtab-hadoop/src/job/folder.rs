//! The folder that an attempt's programs run in.
//!
//! On a cluster it is private and holds the job's files; in local mode it is the folder that the job
//! was launched from. Ours is private, and links to what is in both.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;

use super::Spec;

/// Every attempt pays for each link, so a fuller launch folder lends only what the job mentions.
const MOST_LINKS: usize = 1000;

pub(super) fn fill(folder: &Path, spec: &Spec) -> io::Result<()> {
    fs::create_dir(folder)?;
    if let Some(shipped) = &spec.shipped {
        for entry in fs::read_dir(trimtab::shipped(shipped).map_err(io::Error::other)?)? {
            let entry = entry?;
            symlink(entry.path(), folder.join(entry.file_name()))?;
        }
    }
    // On a cluster's node, this is what has been brought of the launch folder.
    let launch_folder = std::env::current_dir()?;
    let entries = fs::read_dir(&launch_folder).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name());
    let mut names: Vec<_> = names
        .filter(|name| !name.as_encoded_bytes().starts_with(b".trimtab-"))
        .take(MOST_LINKS + 1)
        .collect();
    if names.len() > MOST_LINKS {
        let arguments = &spec.arguments;
        let commands = [&arguments.mapper, &arguments.combiner, &arguments.reducer];
        let texts =
            commands.into_iter().flatten().chain(arguments.environment.iter().map(|v| &v.1));
        let words =
            texts.flat_map(|text| text.split([' ', '/', '=', ':', ';', '|', '<', '\'', '"']));
        let exists = |word: &&str| launch_folder.join(word).exists();
        names = words.filter(exists).map(Into::into).collect();
    }
    for name in names {
        match symlink(launch_folder.join(&name), folder.join(name)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            linked => linked?,
        }
    }
    Ok(())
}
