//! The bytes of an input file, wherever it is.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::parallel::lock;
use crate::prefetch::Prefetcher;

/// An open input file, on this machine or far away. Clones share one position, as those of a
/// [`File`] do.
#[derive(Clone)]
pub struct Input(Kind);

#[derive(Clone)]
enum Kind {
    Local(Arc<File>),
    Remote(Arc<Mutex<Prefetcher>>),
}

impl From<File> for Input {
    fn from(file: File) -> Input {
        Input(Kind::Local(file.into()))
    }
}

impl Input {
    pub(crate) fn remote(reader: Prefetcher) -> Input {
        Input(Kind::Remote(Arc::new(reader.into())))
    }

    fn prefetcher(&self) -> Option<MutexGuard<'_, Prefetcher>> {
        if let Kind::Remote(reader) = &self.0 { Some(lock(reader)) } else { None }
    }

    /// A local file's present size, or that of the version of a remote one that is being read.
    pub fn size(&self) -> io::Result<u64> {
        match &self.0 {
            Kind::Local(file) => Ok(file.metadata()?.len()),
            Kind::Remote(reader) => Ok(lock(reader).size()),
        }
    }

    /// Whether each read that was not announced costs a round trip.
    pub fn is_remote(&self) -> bool {
        matches!(self.0, Kind::Remote(_))
    }

    /// Announces that these bytes will be read in order. A remote file starts to fetch them.
    pub fn will_read(&self, bytes: Range<u64>) {
        if let Some(mut reader) = self.prefetcher() {
            reader.will_read(bytes);
        }
    }

    /// Like [`Input::will_read`], for one of `streams` ranges that are read side by side, each with
    /// [`Input::read_at`] of its own result.
    pub fn stream(&self, bytes: Range<u64>, streams: usize) -> Input {
        self.prefetcher()
            .map_or_else(|| self.clone(), |reader| Input::remote(reader.fork(bytes, streams)))
    }

    /// Why a remote file could not be read. A decoder's error is then no sign of damage.
    pub fn failure(&self) -> Option<io::Error> {
        self.prefetcher()?.failure()
    }

    /// Reads without moving the position.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match &self.0 {
            Kind::Local(file) => file.read_at(buffer, offset),
            Kind::Remote(reader) => lock(reader).read_at(buffer, offset),
        }
    }

    /// Fills `buffer` without moving the position.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.from_offset(offset).read_exact(buffer)
    }

    /// A reader with a position of its own.
    pub fn from_offset(&self, offset: u64) -> InputCursor {
        InputCursor { input: self.clone(), offset }
    }
}

/// See [`Input::from_offset`].
pub struct InputCursor {
    input: Input,
    offset: u64,
}

impl Read for InputCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read_at(buffer, self.offset).inspect(|&read| self.offset += read as u64)
    }
}

impl Read for &Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &self.0 {
            Kind::Local(file) => (&**file).read(buffer),
            Kind::Remote(reader) => {
                let mut reader = lock(reader);
                let position = reader.position;
                reader.read_at(buffer, position).inspect(|&read| reader.position += read as u64)
            }
        }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Seek for &Input {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut reader = match &self.0 {
            Kind::Local(file) => return (&**file).seek(to),
            Kind::Remote(reader) => lock(reader),
        };
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => reader.size().checked_add_signed(step),
            SeekFrom::Current(step) => reader.position.checked_add_signed(step),
        };
        reader.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(reader.position)
    }
}
