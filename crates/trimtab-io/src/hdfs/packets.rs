//! What a datanode sends for a read: one Protocol Buffers message, and then packets.
//!
//! A packet is its length, its header's length, the header, a checksum for each chunk, and the
//! chunks. The first and last chunks may reach outside what was asked for. An empty packet ends it.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

/// Hadoop's own bound.
const LARGEST_PACKET: u64 = 16 << 20;
const SUM_BYTES: usize = 4;

fn garbled() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "its answer is not a datanode's")
}

/// Protocol Buffers, as far as these few messages need them.
#[derive(Default)]
pub(super) struct Message(Vec<u8>);

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Message {
    fn varint(mut self, mut value: u64) -> Message {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn number(self, field: u64, value: u64) -> Message {
        self.varint(field << 3).varint(value)
    }

    pub fn bytes(self, field: u64, value: impl AsRef<[u8]>) -> Message {
        let mut message = self.varint(field << 3 | 2);
        message.0.extend(Message(value.as_ref().into()).delimited());
        message
    }

    pub fn delimited(self) -> Vec<u8> {
        [Message::default().varint(self.0.len() as u64).0, self.0].concat()
    }
}

fn array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn varint(from: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = array(from)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(garbled())
}

fn read_into<'a>(from: &mut impl Read, length: u64, to: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    if length > LARGEST_PACKET {
        return Err(garbled());
    }
    to.resize(length as usize, 0);
    from.read_exact(to).map(|()| &to[..])
}

/// A field as a number and as bytes, of which its type gives one. One that is absent is empty.
fn field(mut message: &[u8], wanted: u64) -> io::Result<(u64, &[u8])> {
    while !message.is_empty() {
        let tag = varint(&mut message)?;
        let value = match tag & 7 {
            0 => (varint(&mut message)?, &[][..]),
            1 => (u64::from_le_bytes(array(&mut message)?), &[][..]),
            5 => (u32::from_le_bytes(array(&mut message)?).into(), &[][..]),
            2 => {
                let length = varint(&mut message)? as usize;
                (0, message.split_off(..length).ok_or_else(garbled)?)
            }
            _ => return Err(garbled()),
        };
        if tag >> 3 == wanted {
            return Ok(value);
        }
    }
    Ok((0, &[]))
}

/// Gives exactly the bytes that were asked for, each after its checksum, or an error.
pub(crate) struct Packets<R> {
    pub from: R,
    /// What has yet to be given, from the block's start.
    wanted: Range<u64>,
    /// Where `data` ends.
    received: u64,
    chunk: u64,
    sum_of: Option<fn(&[u8]) -> u32>,
    head: Vec<u8>,
    data: Vec<u8>,
}

impl<R: Read> Packets<R> {
    pub fn new(mut from: R, wanted: Range<u64>) -> io::Result<Packets<R>> {
        let (length, mut head) = (varint(&mut from)?, Vec::new());
        let response = read_into(&mut from, length, &mut head)?;
        if let status @ 1.. = field(response, 1)?.0 {
            let why = String::from_utf8_lossy(field(response, 5)?.1);
            let why = why.lines().next().unwrap_or_default();
            return Err(io::Error::other(format!("it refused with status {status}: {why}")));
        }
        let checking = field(response, 4)?.1;
        let (kind, received) = (field(checking, 1)?.1, field(checking, 2)?.0);
        let chunk = field(kind, 2)?.0;
        let sum_of: Option<fn(&[u8]) -> u32> = match field(kind, 1)?.0 {
            _ if chunk == 0 || received > wanted.start => return Err(garbled()),
            0 => None,
            1 => Some(crc_fast::crc32_iso_hdlc),
            2 => Some(crc_fast::crc32_iscsi),
            _ => return Err(garbled()),
        };
        Ok(Packets { from, wanted, received, chunk, sum_of, head, data: Vec::new() })
    }

    pub fn is_done(&self) -> bool {
        self.wanted.is_empty()
    }

    /// Tells whether it was not the empty one.
    fn receive(&mut self) -> io::Result<bool> {
        let Packets { from, chunk, sum_of, head, .. } = self;
        let payload = u64::from(u32::from_be_bytes(array(from)?));
        let length = u16::from_be_bytes(array(from)?);
        let header = read_into(from, length.into(), head)?;
        let (offset, length) = (field(header, 1)?.0, field(header, 4)?.0.min(LARGEST_PACKET));
        let sum_bytes = sum_of.map_or(0, |_| length.div_ceil(*chunk) * SUM_BYTES as u64);
        // The payload's length counts itself.
        if offset != self.received || payload != 4 + sum_bytes + length {
            return Err(garbled());
        }
        let sums = read_into(from, sum_bytes, head)?.as_chunks::<SUM_BYTES>().0;
        let mut chunks = read_into(from, length, &mut self.data)?.chunks(*chunk as usize).zip(sums);
        if sum_of.is_some_and(|of| chunks.any(|(chunk, sum)| of(chunk).to_be_bytes() != *sum)) {
            return Err(io::Error::new(ErrorKind::InvalidData, "its copy fails its checksum"));
        }
        self.received += length;
        Ok(length > 0)
    }
}

/// It must not be read again after an error.
impl<R: Read> Read for Packets<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_done() {
            return Ok(0);
        }
        while self.received <= self.wanted.start {
            if !self.receive()? {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        let Range { start, end } = self.wanted;
        let rest = &self.data[self.data.len() - (self.received - start) as usize..];
        let length = rest.take(end - start).read(buffer)?;
        self.wanted.start += length as u64;
        if self.is_done() && self.receive()? { Err(garbled()) } else { Ok(length) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bytes 8 to 28 of a block, in chunks of 8, two to a packet.
    fn answer(block: &[u8]) -> Vec<u8> {
        let kind = Message::default().number(1, 2).number(2, 8);
        let checking = Message::default().bytes(1, kind).number(2, 8);
        let mut sent = Message::default().number(1, 0).bytes(4, checking).delimited();
        for bytes in [8..24, 24..28, 28..28] {
            let data = &block[bytes.clone()];
            let header =
                Message::default().number(1, bytes.start as u64).number(4, data.len() as u64);
            let sums = data.chunks(8).flat_map(|chunk| crc_fast::crc32_iscsi(chunk).to_be_bytes());
            let payload = [&Vec::from_iter(sums), data].concat();
            sent.extend((4 + payload.len() as u32).to_be_bytes());
            sent.extend((header.0.len() as u16).to_be_bytes());
            sent.extend(header.0.into_iter().chain(payload));
        }
        sent
    }

    #[test]
    fn an_answer_that_is_cut_or_damaged_anywhere_gives_no_wrong_bytes() {
        let block: Vec<u8> = (100..128).collect();
        let sent = answer(&block);
        let read = |sent: &[u8]| {
            let mut got = Vec::new();
            Packets::new(sent, 11..26)?.read_to_end(&mut got).map(|_| got)
        };
        assert_eq!(read(&sent).unwrap(), block[11..26]);
        for at in 0..sent.len() {
            assert!(read(&sent[..at]).is_err(), "cut at {at}");
            for flipped in 1..=255 {
                let mut damaged = sent.clone();
                damaged[at] ^= flipped;
                assert!(read(&damaged).ok().is_none_or(|got| got == block[11..26]), "byte {at}");
            }
        }
    }
}
