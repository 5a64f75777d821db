//! Most keys and values are so short that a call to `memcpy` would cost more than the copy.

#[inline(always)]
pub(crate) fn array<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the range has N bytes")
}

/// Copies `from` to `to[at..]` and returns where it ends.
#[inline(always)]
pub fn put(to: &mut [u8], at: usize, from: &[u8]) -> usize {
    let length = from.len();
    let to = &mut to[at..at + length];
    if length > 16 {
        to.copy_from_slice(from);
    } else if length >= 4 {
        let middle = (length >> 3) << 2;
        for at in [0, middle, length - 4 - middle, length - 4] {
            to[at..at + 4].copy_from_slice(&array::<4>(from, at));
        }
    } else if length > 0 {
        for at in [0, length / 2, length - 1] {
            to[at] = from[at];
        }
    }
    at + length
}

/// Up to 15 bytes as a little-endian number, without a call or a loop.
#[inline(always)]
pub fn short_bytes(bytes: &[u8]) -> u128 {
    // Word lengths are unpredictable, so both cases are computed, each on harmless bytes if it
    // does not apply.
    const ZEROS: &[u8] = &[0; 4];
    let is_tiny = bytes.len() < 4;
    let tiny = std::hint::select_unpredictable(bytes.is_empty() | !is_tiny, &ZEROS[..1], bytes);
    let byte = |at: usize| u64::from(tiny[at]) << (8 * at);
    let tiny = byte(0) | byte(tiny.len() / 2) | byte(tiny.len() - 1);

    let bytes = std::hint::select_unpredictable(is_tiny, ZEROS, bytes);
    let quad = |at: usize| u64::from(u32::from_le_bytes(array(bytes, at)));
    let last = bytes.len() - 4;
    let low = quad(0) | quad(last.min(4)) << (8 * last.min(4));
    // The last eight bytes, of which those past the eighth are wanted.
    let tail = quad(last.saturating_sub(4)) | quad(last) << 32;
    let high = tail.unbounded_shr(8 * (16 - bytes.len()) as u32);
    u128::from(high) << 64 | u128::from(low | tiny)
}

/// Appends `from` to `to`.
#[inline(always)]
pub fn append(to: &mut Vec<u8>, from: &[u8]) {
    if from.len() > 16 {
        return to.extend_from_slice(from);
    }
    let start = to.len();
    to.extend_from_slice(&[0; 16]);
    let end = put(to, start, from);
    to.truncate(end);
}

#[test]
fn short_bytes_are_loaded_and_copied_exactly() {
    let bytes: Vec<u8> = (101..140).collect();
    for length in 0..bytes.len() {
        let mut padded = [0; 40];
        assert_eq!(put(&mut padded, 0, &bytes[..length]), length);
        assert!(padded[..length] == bytes[..length] && padded[length] == 0);
        if length < 16 {
            assert_eq!(short_bytes(&bytes[..length]), u128::from_le_bytes(array(&padded, 0)));
        }
    }
}
