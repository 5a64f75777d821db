//! Reads a block from a datanode's data port. Its web server would copy each byte three more times.
//!
//! This is READ_BLOCK of Hadoop's data transfer protocol, which has been version 28 since Hadoop 2.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;

use serde::Deserialize;

use super::packets::{Message, Packets};
use crate::url::{CONNECT_TIME, SILENCE};

const VERSION_AND_OPERATION: [u8; 3] = [0, 28, 81];
const CHECKSUMS_WERE_RIGHT: u64 = 6;
/// A packet's header and checksums fit, and its data goes past the buffer.
const BUFFERED: usize = 1 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BlockName {
    block_pool_id: String,
    block_id: i64,
    generation_stamp: u64,
    pub num_bytes: u64,
}

/// A range of a block, as it arrives.
pub(super) struct BlockStream(Packets<BufReader<TcpStream>>);

/// `bytes` count from the block's start.
pub(super) fn read_block(
    datanode: (&str, u16),
    block: &BlockName,
    bytes: Range<u64>,
) -> io::Result<BlockStream> {
    let mut connected = Err(io::Error::other("its name has no address"));
    for address in datanode.to_socket_addrs()? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
    }
    let mut stream = connected?;
    stream.set_read_timeout(Some(SILENCE))?;

    let name = Message::default()
        .bytes(1, &block.block_pool_id)
        .number(2, block.block_id as u64)
        .number(3, block.generation_stamp)
        .number(4, block.num_bytes);
    let no_token = (1..=4).fold(Message::default(), |token, field| token.bytes(field, ""));
    let header = Message::default().bytes(1, name).bytes(2, no_token);
    let request = Message::default()
        .bytes(1, Message::default().bytes(1, header).bytes(2, "trimtab"))
        .number(2, bytes.start)
        .number(3, bytes.end - bytes.start);
    stream.write_all(&[&VERSION_AND_OPERATION[..], &request.delimited()].concat())?;

    Packets::new(BufReader::with_capacity(BUFFERED, stream), bytes).map(BlockStream).map_err(plain)
}

fn plain(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => io::Error::other("it hung up"),
        ErrorKind::WouldBlock => ErrorKind::TimedOut.into(),
        _ => error,
    }
}

impl Read for BlockStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer).map_err(plain)?;
        if length > 0 && self.0.is_done() {
            // Without this, the datanode would log an error.
            let thanks = Message::default().number(1, CHECKSUMS_WERE_RIGHT).delimited();
            let _ = self.0.from.get_mut().write_all(&thanks);
        }
        Ok(length)
    }
}
