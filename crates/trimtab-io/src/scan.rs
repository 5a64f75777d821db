//! Finds bytes in text, 64 at a time.

use wide::u8x16;

/// One bit for each of up to 64 bytes, set where `test` holds. Missing bytes are never set.
#[inline(always)]
pub fn matches(bytes: &[u8], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let lane = |at: usize| {
        let lane: [u8; 16] = bytes[at..at + 16].try_into().expect("the range has 16 bytes");
        u64::from(test(u8x16::from_array(lane)).to_bitmask()) << at
    };
    if bytes.len() >= 64 {
        lane(0) | lane(16) | lane(32) | lane(48)
    } else if let Some(last) = bytes.len().checked_sub(16) {
        // Lanes that would pass the end overlap instead.
        lane(0) | lane(last.min(16)) | lane(last.min(32)) | lane(last)
    } else {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded_matches(padded, bytes.len(), test)
    }
}

/// [`matches()`] for the first `length` bytes of one lane.
#[inline(always)]
pub fn padded_matches(padded: [u8; 16], length: usize, test: impl Fn(u8x16) -> u8x16) -> u64 {
    u64::from(test(u8x16::from_array(padded)).to_bitmask()) & !(u64::MAX << length)
}

/// The positions of the set bits in what `bits` makes of the bytes from each multiple of 64.
#[inline(always)]
pub fn positions(bytes: &[u8], mut bits: impl FnMut(&[u8]) -> u64) -> impl Iterator<Item = usize> {
    let (mut base, mut pending) = (0, bits(bytes));
    std::iter::from_fn(
        #[inline(always)]
        move || {
            while pending == 0 {
                base += 64;
                pending = bits(bytes.get(base..)?);
            }
            let position = base + pending.trailing_zeros() as usize;
            pending &= pending - 1;
            Some(position)
        },
    )
}
