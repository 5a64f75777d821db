//! What the targets in `fuzz/` check. Each takes any bytes, panics if a property does not hold, and
//! tells whether the bytes got past the parser.

use std::io::{self, Read};

use crate::hadoop_codec::{BlockReader, Packing, write_blocks};
use crate::hbase::{Scan, decode, encode};
use crate::hdfs::packets::Packets;

/// A scan is the same after it has been written as a URL, which is how it reaches a task.
/// Nothing is connected to.
pub fn hbase_urls(input: &[u8]) -> bool {
    assert_eq!(decode(&encode(input)).unwrap(), input);
    let Ok(scan) = String::from_utf8_lossy(input).trim_end().parse::<Scan>() else { return false };
    assert_eq!(scan.to_string().parse::<Scan>().unwrap(), scan);
    true
}

/// Hadoop's blocks give back what was packed, and fail if they are cut short.
///
/// The input is tried both as a packed file and as the content of one.
pub fn hadoop_codecs(input: &[u8]) -> bool {
    let check = |packing| {
        let unpack = |file: &[u8]| {
            let mut bytes = Vec::new();
            BlockReader::new(packing, file).read_to_end(&mut bytes).map(|_| bytes)
        };
        let mut file = Vec::new();
        write_blocks(packing, &mut file, input).unwrap();
        assert_eq!(unpack(&file.repeat(2)).unwrap(), input.repeat(2));
        assert!(file.pop().is_none() || unpack(&file).is_err());
        unpack(input).is_ok()
    };
    [Packing::Snappy, Packing::Lz4].map(check).contains(&true)
}

/// A datanode's answer gives exactly as many bytes as were asked for, or an error.
///
/// The input is the start and the length of a read, and then the answer.
pub fn hdfs_packets(input: &[u8]) -> bool {
    let [start, length, answer @ ..] = input else { return false };
    let (start, length) = (u64::from(*start), u64::from(*length));
    let packets = Packets::new(answer, start..start + length);
    let read = packets.and_then(|mut packets| io::copy(&mut packets, &mut io::sink()));
    read.inspect(|&read| assert_eq!(read, length)).is_ok()
}

#[test]
fn the_seeds_get_past_their_parsers() {
    assert!(hbase_urls(include_bytes!("../../../fuzz/seeds/hbase_urls")));
    assert!(hadoop_codecs(include_bytes!("../../../fuzz/seeds/hadoop_codecs")));
    assert!(hdfs_packets(include_bytes!("../../../fuzz/seeds/hdfs_packets")));
}
