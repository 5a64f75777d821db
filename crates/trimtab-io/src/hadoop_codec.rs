//! The compressed formats that only Hadoop writes.
//!
//! Its Snappy and LZ4 files are a series of blocks. A block is its unpacked size, and then chunks
//! that each follow their packed size. Sizes are four bytes, big-endian.

use std::io::{self, BufRead, Cursor, ErrorKind, Read, Write};

use flate2::bufread::ZlibDecoder;

/// Hadoop's readers take a chunk of up to 256 KiB, packed or not.
const WRITTEN_BLOCK: usize = 128 << 10;
/// A larger size is taken for damage, and not for a reason to allocate it.
const LARGEST_CHUNK: usize = 64 << 20;
/// No byte of LZ4 unpacks to more, and Snappy stays far below it.
const BEST_RATIO: usize = 255;

#[derive(Clone, Copy)]
pub(crate) enum Packing {
    Snappy,
    Lz4,
}

pub(crate) struct BlockReader<R> {
    packing: Packing,
    file: R,
    left_in_block: usize,
    packed: Vec<u8>,
    chunk: Cursor<Vec<u8>>,
}

impl<R: BufRead> BlockReader<R> {
    pub fn new(packing: Packing, file: R) -> BlockReader<R> {
        let (left_in_block, packed, chunk) = Default::default();
        BlockReader { packing, file, left_in_block, packed, chunk }
    }

    fn size(&mut self) -> io::Result<usize> {
        let mut size = [0; 4];
        self.file.read_exact(&mut size).map(|()| u32::from_be_bytes(size) as usize)
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let size = self.size()?;
        if size > LARGEST_CHUNK {
            return Err(io::Error::new(ErrorKind::InvalidData, "it lacks Hadoop's framing"));
        }
        self.packed.clear();
        if (&mut self.file).take(size as u64).read_to_end(&mut self.packed)? < size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.chunk.set_position(0);
        let chunk = self.chunk.get_mut();
        chunk.resize(self.left_in_block.min(LARGEST_CHUNK).min(size * BEST_RATIO), 0);
        let size = match self.packing {
            Packing::Snappy => snap::raw::Decoder::new().decompress(&self.packed, chunk)?,
            Packing::Lz4 => {
                lz4_flex::decompress_into(&self.packed, chunk).map_err(io::Error::other)?
            }
        };
        chunk.truncate(size);
        self.left_in_block -= size;
        Ok(())
    }
}

impl<R: BufRead> Read for BlockReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.fill_buf()?.is_empty() {
            if self.left_in_block > 0 {
                self.read_chunk()?;
            } else if self.file.fill_buf()?.is_empty() {
                break;
            } else {
                self.left_in_block = self.size()?;
            }
        }
        self.chunk.read(buffer)
    }
}

pub(crate) fn write_blocks(packing: Packing, mut file: impl Write, bytes: &[u8]) -> io::Result<()> {
    for block in bytes.chunks(WRITTEN_BLOCK) {
        let packed = match packing {
            Packing::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
            Packing::Lz4 => lz4_flex::compress(block),
        };
        let sizes = [block.len(), packed.len()].map(|size| (size as u32).to_be_bytes());
        file.write_all(sizes.as_flattened())?;
        file.write_all(&packed)?;
    }
    Ok(())
}

/// Reads all zlib streams of a file, which `hadoop fs -getmerge` may have joined.
pub(crate) struct DeflateReader<R>(Option<ZlibDecoder<R>>);

impl<R: BufRead> DeflateReader<R> {
    pub fn new(file: R) -> DeflateReader<R> {
        DeflateReader(Some(ZlibDecoder::new(file)))
    }
}

impl<R: BufRead> Read for DeflateReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.0 {
            let read = stream.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let has_more = !stream.get_mut().fill_buf()?.is_empty();
            let ended = self.0.take().filter(|_| has_more);
            self.0 = ended.map(|ended| ZlibDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

#[test]
fn a_chunk_gets_the_room_that_it_can_fill_and_not_what_it_claims() {
    for packing in [Packing::Snappy, Packing::Lz4] {
        let (zeros, mut file, mut unpacked) = (vec![0; WRITTEN_BLOCK], Vec::new(), Vec::new());
        write_blocks(packing, &mut file, &zeros).unwrap();
        file[0] = 0x7f;
        let mut reader = BlockReader::new(packing, &file[..]);
        assert!(reader.read_to_end(&mut unpacked).is_err() && unpacked == zeros);
        assert!(reader.chunk.get_ref().capacity() < 4 << 20);

        file[4] = 3;
        let mut reader = BlockReader::new(packing, &file[..]);
        assert!(reader.read_to_end(&mut unpacked).is_err() && reader.packed.capacity() < 1 << 20);
    }
}
