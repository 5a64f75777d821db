//! Values cross a shuffle as postcard bytes.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A type that can be shuffled or collected: derive serde's `Serialize` and `Deserialize`.
///
/// The format does not describe itself, so serde's `untagged`, `flatten` and `skip_serializing_if`
/// do not work.
pub trait Value: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Value for T {}

struct Appender<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        trimtab_shuffle::bytes::append(self.0, bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Appends the bytes that a value crosses a shuffle as, which are postcard's.
#[inline(always)]
pub fn append_value<V: Serialize + ?Sized>(value: &V, out: &mut Vec<u8>) -> Result<()> {
    value.serialize(&mut postcard::Serializer { output: Appender(out) }).map_err(unusable::<V>)
}

/// Takes one value from the front of `bytes`.
#[inline(always)]
pub(crate) fn take_value<'a, V: serde::Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<V> {
    // Not `take_from_bytes`, which is never inlined.
    let mut reader = postcard::Deserializer::from_bytes(bytes);
    let value = V::deserialize(&mut reader).map_err(unusable::<V>)?;
    *bytes = reader.finalize().map_err(unusable::<V>)?;
    Ok(value)
}

/// About how much memory a value owns outside itself.
#[inline(always)]
pub(super) fn heap_bytes<V: Value>(value: &V) -> usize {
    if !std::mem::needs_drop::<V>() {
        return 0;
    }
    // Small integers and spare capacity take more room in memory than they do serialized.
    32 + 4 * postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default())
        .unwrap_or(0)
}

#[cold]
fn unusable<V: ?Sized>(cause: postcard::Error) -> Error {
    let name = std::any::type_name::<V>();
    Error::Record(format!("a value of type {name} cannot be stored and read back: {cause}"))
}
