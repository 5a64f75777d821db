use super::wire::{Packet, encode, frame, read_frame};

/// A frame is read exactly as it was sent, and a packet that is accepted can be sent on unchanged.
///
/// The input is tried both as a stream and as a packet.
pub fn cluster_frames(input: &[u8]) -> bool {
    if let Ok((peer, bytes)) = read_frame(input) {
        assert!(input.starts_with(&frame(peer, |header| [header, bytes].concat())));
    }
    let again = |bytes: &[u8]| postcard::from_bytes(bytes).map(|it: Packet| encode(&it).unwrap());
    again(input).inspect(|bytes| assert_eq!(again(bytes).unwrap(), *bytes)).is_ok()
}
