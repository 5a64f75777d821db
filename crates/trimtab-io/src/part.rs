//! Writes one file of a job's output.

use std::fs::File;
use std::path::PathBuf;

use crate::codec::Encoder;
use crate::{Codec, Error, Result};

/// A buffered, optionally compressed file.
pub struct PartWriter {
    path: PathBuf,
    encoder: Encoder,
    buffer: Vec<u8>,
    block: usize,
    /// Set it to keep the file out of the page cache.
    pub is_uncached: bool,
}

impl PartWriter {
    /// Creates the file, to be written about `block` bytes at a time.
    pub fn create(path: PathBuf, codec: Option<Codec>, block: usize) -> Result<PartWriter> {
        let encoder = File::create_new(&path).and_then(|file| Encoder::new(codec, file));
        let encoder = encoder.map_err(Error::on("create", &path))?;
        Ok(PartWriter { path, encoder, buffer: Vec::new(), block, is_uncached: false })
    }

    /// Where it is.
    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    /// The buffer to append to, after writing it out if it is full.
    #[inline]
    pub fn buffer(&mut self) -> Result<&mut Vec<u8>> {
        if self.buffer.len() >= self.block {
            self.write_through(&[])?;
        }
        Ok(&mut self.buffer)
    }

    /// Appends bytes. A large slice is not copied.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= self.block / 4 {
            return self.write_through(bytes);
        }
        self.buffer().map(|buffer| buffer.extend_from_slice(bytes))
    }

    fn write_through(&mut self, bytes: &[u8]) -> Result<()> {
        for bytes in [&self.buffer[..], bytes] {
            self.encoder
                .write_all(bytes, self.is_uncached)
                .map_err(Error::on("write", &self.path))?;
        }
        self.buffer.clear();
        self.buffer.shrink_to(4 * self.block);
        Ok(())
    }

    /// Completes the file and, with `sync`, waits until it is on the disk.
    pub fn finish(mut self, sync: bool) -> Result<()> {
        self.write_through(&[])?;
        let file = self.encoder.finish();
        file.and_then(|file| if sync { file.sync_all() } else { Ok(()) })
            .map_err(Error::on("write", &self.path))
    }
}
