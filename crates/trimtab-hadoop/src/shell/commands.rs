//! What each command of `hadoop fs` does. A path that fails does not stop those after it.

use std::io::{self, BufWriter, ErrorKind, Read, StdoutLock, Write};

use trimtab_io::{Codec, REPORT_FOLDER, hdfs};

use super::files::Status;
use super::place::{Found, Place};
use crate::input::alternatives;
use crate::paths::{Paths, is_root};

pub(super) struct Shell {
    pub name: &'static str,
    pub flags: Vec<String>,
    pub paths: Paths,
    /// Whether the command line itself asks for a trash.
    pub wants_trash: bool,
    pub out: BufWriter<StdoutLock<'static>>,
    pub has_failed: bool,
}

/// Where a path without a scheme is.
#[derive(Clone, Copy)]
enum Side {
    DefaultFs,
    Here,
}

/// Without and with the copies.
fn sizes_of((place, status): &Found) -> io::Result<[u64; 2]> {
    if !status.is_folder {
        return Ok([status.size, status.size * u64::from(status.copies)]);
    }
    let add = |[size, all]: [u64; 2], child| sizes_of(child).map(|[a, b]| [size + a, all + b]);
    place.children()?.iter().try_fold([0, 0], add)
}

impl Shell {
    pub fn complain(&mut self, error: &io::Error) {
        self.has_failed = true;
        let _ = self.out.flush();
        let _ = writeln!(io::stderr(), "{}: {error}", self.name);
    }

    fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }

    fn place(&self, text: &str, side: Side) -> io::Result<Place> {
        let path = match side {
            Side::DefaultFs => self.paths.resolve(text),
            Side::Here => self.paths.resolve_from_here(text),
        };
        Ok(Place { shown: text.into(), path: path.map_err(io::Error::other)? })
    }

    fn matches(&self, pattern: &str, side: Side) -> io::Result<Vec<Found>> {
        // A job's output on Hadoop has no report, so scripts take all that is in it for records.
        let passed_over = matches!(self.name, "cat" | "text" | "getmerge").then_some(REPORT_FOLDER);
        let mut found = Vec::new();
        for pattern in alternatives(pattern) {
            let plain = match pattern.find(['*', '?', '[']) {
                Some(wildcard) => pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1),
                None => pattern.len(),
            };
            let (folder, names) = pattern.split_at(plain);
            let names: Vec<_> = names.split('/').filter(|name| !name.is_empty()).collect();
            let folder = if folder.is_empty() && !names.is_empty() { "." } else { folder };
            found.extend(self.place(folder, side)?.matches(&names, passed_over)?);
        }
        Ok(found)
    }

    /// All that the patterns match. It complains of one that matches nothing.
    fn find(&mut self, patterns: &[String], side: Side) -> Vec<Found> {
        let mut all = Vec::new();
        for pattern in patterns {
            match self.matches(pattern, side) {
                Ok(found) if !found.is_empty() => all.extend(found),
                Ok(_) if self.name == "rm" && self.has("-f") => {}
                Ok(_) => self.complain(&Place::resolved(pattern).error(ErrorKind::NotFound)),
                Err(error) => self.complain(&error),
            }
        }
        all
    }

    fn each<T>(
        &mut self,
        all: impl IntoIterator<Item = T>,
        mut act: impl FnMut(&mut Shell, T) -> io::Result<()>,
    ) -> io::Result<()> {
        for one in all {
            match act(self, one) {
                Err(error) if error.kind() != ErrorKind::BrokenPipe => self.complain(&error),
                other => other?,
            }
        }
        Ok(())
    }

    fn each_match(
        &mut self,
        patterns: &[String],
        act: impl FnMut(&mut Shell, Found) -> io::Result<()>,
    ) -> io::Result<()> {
        let here = [".".to_owned()];
        let found = self.find(if patterns.is_empty() { &here } else { patterns }, Side::DefaultFs);
        self.each(found, act)
    }

    fn size_text(&self, size: u64) -> String {
        match size.checked_ilog(1024).filter(|&power| power > 0 && self.has("-h")) {
            Some(power) => {
                let unit = &"KMGTPE"[power as usize - 1..][..1];
                format!("{:.1} {unit}", size as f64 / 1024f64.powi(power as i32))
            }
            None => size.to_string(),
        }
    }

    pub fn list(&mut self, patterns: &[String]) -> io::Result<()> {
        self.each_match(patterns, |shell, found| match found.1.is_folder && !shell.has("-d") {
            true => shell.list_folder(&found.0),
            false => shell.show(&found),
        })
    }

    fn list_folder(&mut self, folder: &Place) -> io::Result<()> {
        let children = folder.children()?;
        if !self.has("-R") && !self.has("-C") && !children.is_empty() {
            writeln!(self.out, "Found {} items", children.len())?;
        }
        self.each(children, |shell, child| {
            shell.show(&child)?;
            if child.1.is_folder && shell.has("-R") { shell.list_folder(&child.0) } else { Ok(()) }
        })
    }

    fn show(&mut self, (place, status): &Found) -> io::Result<()> {
        let Status { is_folder, size, copies, modified, mode, owner, group } = status;
        if !self.has("-C") {
            let right = |(bit, letter)| if mode & (0o400u32 >> bit) == 0 { '-' } else { letter };
            let rights: String = "rwxrwxrwx".char_indices().map(right).collect();
            let (kind, copies) =
                if *is_folder { ('d', "-".into()) } else { ('-', copies.to_string()) };
            let time = chrono::DateTime::from_timestamp(*modified, 0).unwrap_or_default();
            let (time, size) =
                (time.with_timezone(&chrono::Local).format("%F %R"), self.size_text(*size));
            write!(self.out, "{kind}{rights} {copies:>3} {owner} {group} {size:>10} {time} ")?;
        }
        writeln!(self.out, "{}", place.shown)
    }

    pub fn disk_usage(&mut self, patterns: &[String]) -> io::Result<()> {
        self.each_match(patterns, |shell, found| {
            let is_one = shell.has("-s") || !found.1.is_folder;
            let rows = if is_one { vec![found] } else { found.0.children()? };
            rows.iter().try_for_each(|row| {
                let [size, all] = sizes_of(row)?.map(|size| shell.size_text(size));
                writeln!(shell.out, "{size}  {all}  {}", row.0.shown)
            })
        })
    }

    pub fn cat(&mut self, patterns: &[String]) -> io::Result<()> {
        self.each_match(patterns, |shell, (place, status)| shell.print(&mut place.open(&status)?))
    }

    pub fn text(&mut self, patterns: &[String]) -> io::Result<()> {
        self.each_match(patterns, |shell, (place, status)| {
            let mut file = place.open(&status)?;
            match Codec::of_file(place.name().as_ref(), &file)? {
                Some(codec) => shell.print(&mut codec.decoder(file)?),
                None => shell.print(&mut file),
            }
        })
    }

    fn print(&mut self, bytes: &mut dyn Read) -> io::Result<()> {
        io::copy(&mut io::BufReader::with_capacity(256 << 10, bytes), &mut self.out).map(drop)
    }

    pub fn test(&mut self, patterns: &[String]) -> io::Result<()> {
        let ([flag], [pattern]) = (&self.flags[..], patterns) else {
            return Err(io::Error::other("give one of -e, -d, -f, -s and -z, and one path"));
        };
        let holds = |(_, status): &Found| match &flag[..] {
            "-d" => status.is_folder,
            "-f" => !status.is_folder,
            "-s" => status.size > 0,
            "-z" => status.size == 0,
            _ => true,
        };
        let found = self.matches(pattern, Side::DefaultFs)?;
        self.has_failed = found.is_empty() || !found.iter().all(holds);
        Ok(())
    }

    pub fn make_folders(&mut self, paths: &[String]) -> io::Result<()> {
        self.each(paths, |shell, path| {
            let folder = shell.place(path, Side::DefaultFs)?;
            match folder.status()? {
                Some(_) if !shell.has("-p") => return Err(folder.error(ErrorKind::AlreadyExists)),
                Some(old) if !old.is_folder => return Err(folder.error(ErrorKind::NotADirectory)),
                None if !shell.has("-p") => drop(folder.parent().existing()?),
                _ => {}
            }
            folder.with(|files, path| files.make_folder(path))
        })
    }

    pub fn touch(&mut self, paths: &[String]) -> io::Result<()> {
        self.each(paths, |shell, path| {
            let file = shell.place(path, Side::DefaultFs)?;
            if file.status()?.is_some_and(|old| old.size > 0) {
                return Err(file.refusal("Not a zero-length file"));
            }
            file.write(&mut io::empty(), true)
        })
    }

    pub fn remove(&mut self, patterns: &[String]) -> io::Result<()> {
        self.each_match(patterns, |shell, (place, status)| {
            if status.is_folder && !shell.has("-r") && !shell.has("-R") {
                return Err(place.error(ErrorKind::IsADirectory));
            }
            if matches!(place.name(), "" | "." | "..") || is_root(&place.shown) {
                return Err(place.refusal("the root, `.' and `..' cannot be removed"));
            }
            if !shell.has("-skipTrash")
                && let Some(kept) = place.with(|files, path| files.move_to_trash(path))?
            {
                return writeln!(shell.out, "Moved {} to the trash, as {kept}", place.shown);
            }
            if shell.wants_trash && !shell.has("-skipTrash") && !hdfs::is_url(place.path.as_ref()) {
                return Err(place.refusal("only HDFS has a trash; -skipTrash deletes for good"));
            }
            place.with(|files, path| files.remove(path))?;
            writeln!(shell.out, "Deleted {}", place.shown)
        })
    }

    /// Gives `act` each source with its new name: the last path, or a name in it if it is a folder.
    fn transfer(
        &mut self,
        paths: &[String],
        [from, to]: [Side; 2],
        act: impl Fn(&Found, &Place, bool) -> io::Result<()>,
    ) -> io::Result<()> {
        let (last, sources) = match paths {
            [sources @ .., last] if !sources.is_empty() => (&last[..], sources),
            _ => (".", paths),
        };
        let target = self.place(last, to)?;
        let is_folder = target.status()?.is_some_and(|status| status.is_folder);
        if sources == ["-"] {
            return target.write(&mut io::stdin(), self.has("-f"));
        }
        let sources = self.find(sources, from);
        if !is_folder && (sources.len() > 1 || last.ends_with('/')) {
            return Err(target.error(ErrorKind::NotADirectory));
        }
        self.each(sources, |shell, source| {
            let name = if is_folder { target.child(source.0.name()) } else { target.clone() };
            act(&source, &name, shell.has("-f"))
        })
    }

    fn copy_between(&mut self, paths: &[String], sides: [Side; 2]) -> io::Result<()> {
        self.transfer(paths, sides, |(from, status), to, force| from.copy_to(status, to, force))
    }

    pub fn put(&mut self, paths: &[String]) -> io::Result<()> {
        self.copy_between(paths, [Side::Here, Side::DefaultFs])
    }

    pub fn get(&mut self, paths: &[String]) -> io::Result<()> {
        self.copy_between(paths, [Side::DefaultFs, Side::Here])
    }

    pub fn copy(&mut self, paths: &[String]) -> io::Result<()> {
        self.copy_between(paths, [Side::DefaultFs; 2])
    }

    pub fn rename(&mut self, paths: &[String]) -> io::Result<()> {
        fn server(place: &Place) -> Option<&str> {
            place.path.split_once("://")?.1.split('/').next()
        }
        self.transfer(paths, [Side::DefaultFs; 2], |(from, _), to, _| match to.status()? {
            Some(_) => Err(to.error(ErrorKind::AlreadyExists)),
            None if server(from) != server(to) => Err(to.refusal("is on another file system")),
            None => from.with(|files, path| files.rename(path, &to.path)),
        })
    }

    /// Like Hadoop, it takes a folder's hidden files too, and none of its subfolders.
    pub fn merge(&mut self, paths: &[String]) -> io::Result<()> {
        let (last, sources) = paths.split_last().ok_or(ErrorKind::InvalidInput)?;
        let mut files = Vec::new();
        for found in self.find(sources, Side::DefaultFs) {
            files.extend(if found.1.is_folder { found.0.children()? } else { vec![found] });
        }
        if self.has_failed {
            return Ok(());
        }
        files.retain(|(_, status)| !status.is_folder);
        let end: &[u8] = if self.has("-nl") { b"\n" } else { b"" };
        let files = files.iter().map(|(place, status)| Ok(place.open(status)?.chain(end)));
        self.place(last, Side::Here)?.write(&mut Joined { files, open: None }, true)
    }
}

/// Reads files one after another, with only one of them open.
struct Joined<I, R> {
    files: I,
    open: Option<R>,
}

impl<I: Iterator<Item = io::Result<R>>, R: Read> Read for Joined<I, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.open.as_mut().map_or(Ok(0), |file| file.read(buffer))?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let Some(next) = self.files.next() else { return Ok(0) };
            self.open = Some(next?);
        }
    }
}
