use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{Reply, Request, receive, send};

/// A frame that is accepted can be sent on unchanged, and one that is cut short is refused.
///
/// The input is tried both as a stream and as the content of a frame.
pub fn worker_frames(input: &[u8]) -> bool {
    let frame = [&(input.len() as u64).to_le_bytes(), input].concat();
    let checks = [check::<Vec<Request>>, check::<Reply>];
    checks.map(|check| check(input) | check(&frame)).contains(&true)
}

fn check<T: Serialize + DeserializeOwned>(stream: &[u8]) -> bool {
    let sent = |message: T| {
        let mut frame = Vec::new();
        send(&mut frame, &message).unwrap();
        frame
    };
    let Ok(frame) = receive(stream).map(sent) else { return false };
    let mut two = &frame.repeat(2)[..];
    assert_eq!(sent(receive(&mut two).unwrap()), frame);
    assert_eq!(two, frame);
    assert!(receive::<T>(&frame[..frame.len() - 1]).is_err());
    true
}
