//! A path on any file system, with the name by which its user knows it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use trimtab_io::{Input, is_url};

use super::files::{self, Files, Status};

#[derive(Clone)]
pub(super) struct Place {
    pub shown: String,
    pub path: String,
}

pub(super) type Found = (Place, Status);

fn join(folder: &str, name: &str) -> String {
    match folder {
        "" | "." => name.into(),
        _ if folder.ends_with('/') => format!("{folder}{name}"),
        _ => format!("{folder}/{name}"),
    }
}

impl Place {
    pub fn resolved(path: &str) -> Place {
        Place { shown: path.into(), path: path.into() }
    }

    /// In Hadoop's words, which clients match.
    pub fn error(&self, kind: ErrorKind) -> io::Error {
        let why = match kind {
            ErrorKind::NotFound => "No such file or directory",
            ErrorKind::AlreadyExists => "File exists",
            ErrorKind::IsADirectory => "Is a directory",
            _ => "Is not a directory",
        };
        self.refusal(why)
    }

    pub fn refusal(&self, why: impl std::fmt::Display) -> io::Error {
        io::Error::other(format!("`{}': {why}", self.shown))
    }

    /// Does something on its file system, and names it in any error.
    pub fn with<T>(&self, act: impl FnOnce(&dyn Files, &str) -> io::Result<T>) -> io::Result<T> {
        act(files::of(&self.path), &self.path).map_err(|cause| self.refusal(cause))
    }

    pub fn name(&self) -> &str {
        self.shown.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }

    pub fn child(&self, name: &str) -> Place {
        Place { shown: join(&self.shown, name), path: join(&self.path, name) }
    }

    pub fn parent(&self) -> Place {
        let up = |path: &str| {
            let path = path.trim_end_matches('/');
            path.rfind('/').map_or(".", |slash| &path[..=slash]).to_owned()
        };
        Place { shown: up(&self.shown), path: up(&self.path) }
    }

    pub fn status(&self) -> io::Result<Option<Status>> {
        self.with(|files, path| files.status(path))
    }

    pub fn existing(&self) -> io::Result<Status> {
        self.status()?.ok_or_else(|| self.error(ErrorKind::NotFound))
    }

    pub fn children(&self) -> io::Result<Vec<Found>> {
        let listed = self.with(|files, path| files.list(path))?;
        Ok(listed.into_iter().map(|(name, status)| (self.child(&name), status)).collect())
    }

    pub fn open(&self, status: &Status) -> io::Result<Input> {
        if status.is_folder {
            return Err(self.error(ErrorKind::IsADirectory));
        }
        self.with(|files, path| files.open(path))
    }

    fn check_free(&self, may_replace: bool) -> io::Result<()> {
        match self.status()? {
            Some(old) if old.is_folder => Err(self.error(ErrorKind::IsADirectory)),
            Some(_) if !may_replace => Err(self.error(ErrorKind::AlreadyExists)),
            _ => Ok(()),
        }
    }

    pub fn write(&self, bytes: &mut dyn Read, may_replace: bool) -> io::Result<()> {
        self.check_free(may_replace)?;
        self.with(|files, path| files.write(path, bytes))
    }

    /// Whether it is the other, or below it.
    pub fn is_within(&self, other: &Place) -> bool {
        let real = |place: &Place| {
            let path = std::path::absolute(&place.path).unwrap_or_default();
            let mut known = path.ancestors().filter_map(|above| {
                Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?))
            });
            known.next().unwrap_or_default()
        };
        is_url(self.path.as_ref()) == is_url(other.path.as_ref())
            && real(self).starts_with(real(other))
    }

    pub fn copy_to(&self, status: &Status, to: &Place, may_replace: bool) -> io::Result<()> {
        if Path::new(&self.path).is_file() {
            File::open(&self.path).map_err(|cause| self.refusal(cause))?;
            to.check_free(may_replace)?;
            return to.with(|files, path| files.put(self.path.as_ref(), path));
        } else if !status.is_folder {
            return to.write(&mut self.open(status)?, may_replace);
        } else if to.is_within(self) {
            return Err(to.refusal(format!("is within `{}'", self.shown)));
        }
        to.with(|files, path| files.make_folder(path))?;
        let copy =
            |(child, status): &Found| child.copy_to(status, &to.child(child.name()), may_replace);
        self.children()?.iter().try_for_each(copy)
    }

    /// What matches the names of a pattern, one level for each, starting here. No wildcard
    /// matches a folder named `passed_over`.
    pub fn matches(self, names: &[&str], passed_over: Option<&str>) -> io::Result<Vec<Found>> {
        let Some(status) = self.status()? else { return Ok(Vec::new()) };
        let mut found = vec![(self, status)];
        for name in names {
            let pattern = glob::Pattern::new(name).map_err(io::Error::other)?;
            let is_match = |(place, status): &Found| match passed_over {
                Some(folder) if status.is_folder && place.name() == folder => *name == folder,
                _ => pattern.matches(place.name()),
            };
            let mut below = Vec::new();
            for (folder, _) in found.iter().filter(|(_, status)| status.is_folder) {
                below.extend(folder.children()?.into_iter().filter(is_match));
            }
            found = below;
        }
        Ok(found)
    }
}
