//! Memory for responses, used again and again.
//!
//! Holding the HTTP client's own pieces would spare a copy. But the allocator then keeps giving
//! pages back and asking for new ones, which costs more.

use std::io;
use std::sync::{Arc, Mutex};

use memmap2::{Advice, MmapMut};

use crate::parallel::lock;

/// The buffers of one open object that are not in use. There are never more than it once used
/// together.
#[derive(Clone, Default)]
pub(crate) struct Spares(Arc<Mutex<Vec<MmapMut>>>);

/// Becomes a spare when it is dropped.
pub(crate) struct Buffer {
    /// `None` only while it is dropped.
    memory: Option<MmapMut>,
    length: usize,
    spares: Spares,
}

impl Spares {
    /// It holds `length` bytes of no meaning.
    pub fn take(&self, length: usize) -> io::Result<Buffer> {
        let spare = lock(&self.0).pop();
        let memory = match spare.filter(|spare| (length..=2 * length).contains(&spare.len())) {
            Some(spare) => spare,
            // Huge pages are only a hint.
            None => MmapMut::map_anon(length).inspect(|new| drop(new.advise(Advice::HugePage)))?,
        };
        Ok(Buffer { memory: Some(memory), length, spares: self.clone() })
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self.memory.as_ref().map_or(&[], |memory| &memory[..self.length])
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self.memory.as_mut().map_or(&mut [], |memory| &mut memory[..self.length])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        lock(&self.spares.0).extend(self.memory.take());
    }
}
