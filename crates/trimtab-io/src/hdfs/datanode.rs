//! Reads a block from a datanode's data port. Its web server would copy each byte three more times.
//!
//! This is READ_BLOCK of Hadoop's data transfer protocol, which has been version 28 since Hadoop 2.

use std::io::{self, BufReader, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;

use bytes::Bytes;
use serde::Deserialize;

use super::packets::{Message, receive};
use crate::buffers::Spares;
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

/// `bytes` count from the block's start. They have passed their checksums.
pub(super) fn read_block(
    datanode: (&str, u16),
    block: &BlockName,
    bytes: Range<u64>,
    spares: &Spares,
) -> io::Result<Bytes> {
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

    let received = receive(&mut BufReader::with_capacity(BUFFERED, &stream), bytes, spares);
    let piece = received.map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => io::Error::other("it hung up"),
        ErrorKind::WouldBlock => ErrorKind::TimedOut.into(),
        _ => error,
    })?;
    // Without this, it would log an error.
    let _ = stream.write_all(&Message::default().number(1, CHECKSUMS_WERE_RIGHT).delimited());
    Ok(piece)
}
