//! Compression of whole files.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Input;
use crate::hadoop_codec::{BlockReader, DeflateReader, Packing, write_blocks};

/// A compressed file format. None of them can be read from the middle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
    /// `.bz2`
    Bzip2,
    /// `.deflate`, which is zlib
    Deflate,
    /// `.snappy`, in Hadoop's framing
    Snappy,
    /// `.lz4`, in Hadoop's framing
    Lz4,
}

const CODECS: [(Codec, &str, &str); 6] = [
    (Codec::Gzip, "gzip", "gz"),
    (Codec::Zstd, "zstd", "zst"),
    (Codec::Bzip2, "bzip2", "bz2"),
    (Codec::Deflate, "deflate", "deflate"),
    (Codec::Snappy, "snappy", "snappy"),
    (Codec::Lz4, "lz4", "lz4"),
];

impl Codec {
    /// The file extension, without its dot.
    pub fn extension(self) -> &'static str {
        CODECS[self as usize].2
    }

    /// The name decides, so that a `.gz` file with a damaged start is never taken for text.
    /// Standard input and rotated logs have no extension, and go by their first bytes.
    pub fn of_file(name: &Path, file: &Input) -> io::Result<Option<Codec>> {
        if let Some(known) = Codec::of_name(name) {
            return Ok(Some(known));
        }
        let mut start = Vec::with_capacity(10);
        file.from_offset(0).take(10).read_to_end(&mut start)?;
        Ok(Codec::of_bytes(&start))
    }

    /// By the extension alone.
    pub fn of_name(name: &Path) -> Option<Codec> {
        let extension = name.extension()?;
        CODECS.iter().find(|known| extension.eq_ignore_ascii_case(known.2)).map(|known| known.0)
    }

    pub(crate) fn of_bytes(start: &[u8]) -> Option<Codec> {
        match start {
            [0x1f, 0x8b, 8, ..] => Some(Codec::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Codec::Zstd),
            // A skippable frame, which is how `pzstd` begins.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Codec::Zstd),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => Some(Codec::Bzip2),
            // An empty member has only the mark of its end.
            [b'B', b'Z', b'h', _, 0x17, 0x72, 0x45, 0x38, 0x50, 0x90, ..] => Some(Codec::Bzip2),
            _ => None,
        }
    }

    /// Reads all members of a concatenated file.
    pub fn decoder(self, file: Input) -> io::Result<Box<dyn Read>> {
        let file = BufReader::with_capacity(64 << 10, file);
        Ok(match self {
            Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
            Codec::Zstd => Box::new(zstd::Decoder::with_buffer(file)?),
            Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
            Codec::Deflate => Box::new(DeflateReader::new(file)),
            Codec::Snappy => Box::new(BlockReader::new(Packing::Snappy, file)),
            Codec::Lz4 => Box::new(BlockReader::new(Packing::Lz4, file)),
        })
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(CODECS[*self as usize].1)
    }
}

impl FromStr for Codec {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Codec, &'static str> {
        let known = CODECS.iter().find(|known| known.1 == name || known.2 == name);
        known
            .map(|known| known.0)
            .ok_or("expected gzip, zstd or bzip2, or Hadoop's deflate, snappy or lz4")
    }
}

/// Encoders do not try a write again if a signal interrupts it while they finish.
pub(crate) struct WholeWrites(File);

impl Write for WholeWrites {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A file being written, compressed or not.
pub(crate) enum Encoder {
    Plain(File),
    Gzip(Box<flate2::write::GzEncoder<WholeWrites>>),
    Zstd(zstd::Encoder<'static, WholeWrites>),
    Bzip2(bzip2::write::BzEncoder<WholeWrites>),
    Deflate(Box<flate2::write::ZlibEncoder<WholeWrites>>),
    Blocks(Packing, File),
}

impl Encoder {
    pub fn new(codec: Option<Codec>, file: File) -> io::Result<Encoder> {
        let file = WholeWrites(file);
        Ok(match codec {
            None => Encoder::Plain(file.0),
            Some(Codec::Gzip) => {
                Encoder::Gzip(flate2::write::GzEncoder::new(file, Default::default()).into())
            }
            Some(Codec::Zstd) => {
                let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Encoder::Zstd(encoder)
            }
            Some(Codec::Bzip2) => {
                Encoder::Bzip2(bzip2::write::BzEncoder::new(file, Default::default()))
            }
            Some(Codec::Deflate) => {
                Encoder::Deflate(flate2::write::ZlibEncoder::new(file, Default::default()).into())
            }
            Some(Codec::Snappy) => Encoder::Blocks(Packing::Snappy, file.0),
            Some(Codec::Lz4) => Encoder::Blocks(Packing::Lz4, file.0),
        })
    }

    /// Compressed output comes too slowly for the page cache to matter.
    pub fn write_all(&mut self, bytes: &[u8], is_uncached: bool) -> io::Result<()> {
        match self {
            Encoder::Plain(file) => crate::write_behind(file, bytes, is_uncached),
            Encoder::Gzip(encoder) => encoder.write_all(bytes),
            Encoder::Zstd(encoder) => encoder.write_all(bytes),
            Encoder::Bzip2(encoder) => encoder.write_all(bytes),
            Encoder::Deflate(encoder) => encoder.write_all(bytes),
            Encoder::Blocks(packing, file) => write_blocks(*packing, file, bytes),
        }
    }

    pub fn finish(self) -> io::Result<File> {
        let finished = match self {
            Encoder::Plain(file) | Encoder::Blocks(_, file) => return Ok(file),
            Encoder::Deflate(encoder) => encoder.finish(),
            Encoder::Gzip(encoder) => encoder.finish(),
            Encoder::Zstd(encoder) => encoder.finish(),
            Encoder::Bzip2(encoder) => encoder.finish(),
        };
        finished.map(|file| file.0)
    }
}
