//! Hadoop's partitioners, bit for bit.

use bstr::ByteSlice;
use trimtab::Result;

use super::fields::Fields;
use crate::arguments::Arguments;
use crate::classes::choose;

pub(crate) enum Partitioner {
    /// `Text.hashCode`
    Bytes,
    /// `LongWritable.hashCode`
    Offsets,
    /// `String.hashCode`
    Utf16,
    Fields(Fields),
    /// The first key of each partition but the first.
    Boundaries(Vec<Vec<u8>>),
}

#[derive(Clone, Copy)]
enum Class {
    Hash,
    KeyFieldBased,
    TotalOrder,
}

#[inline(always)]
fn hash(seed: i32, units: impl Iterator<Item = i32>) -> i32 {
    units.fold(seed, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit))
}

#[inline(always)]
fn signed(bytes: &[u8]) -> impl Iterator<Item = i32> {
    bytes.iter().map(|byte| byte.cast_signed().into())
}

impl Partitioner {
    pub fn new(
        arguments: &Arguments,
        has_offsets: bool,
        boundaries: impl FnOnce() -> Result<Vec<Vec<u8>>>,
    ) -> Result<Partitioner> {
        let properties = &arguments.properties;
        let class = (arguments.partitioner.as_deref())
            .or(properties.get("mapred.partitioner.class"))
            .or(properties.get("mapreduce.job.partitioner.class"));
        let known = [
            ("HashPartitioner", Class::Hash),
            ("KeyFieldBasedPartitioner", Class::KeyFieldBased),
            ("TotalOrderPartitioner", Class::TotalOrder),
        ];
        let options = "mapreduce.partition.keypartitioner.options";
        let fields = match choose("-partitioner", class.unwrap_or(known[0].0), &known)? {
            Class::Hash if has_offsets => return Ok(Partitioner::Offsets),
            Class::Hash => return Ok(Partitioner::Bytes),
            Class::TotalOrder => return boundaries().map(Partitioner::Boundaries),
            Class::KeyFieldBased => {
                match properties.number::<i32>("num.key.fields.for.partition")? {
                    Some(count) => (count > 0).then(|| Fields::first(properties, count as usize)),
                    None => Fields::of_property(properties, options)?,
                }
            }
        };
        Ok(fields.map_or(Partitioner::Utf16, Partitioner::Fields))
    }

    #[inline]
    pub fn partition(&self, key: &[u8], reducers: u32) -> u32 {
        // Java decodes these keys first, which replaces what is not UTF-8.
        let hash = match self {
            _ if reducers == 1 => return 0,
            Partitioner::Bytes => hash(1, signed(key)),
            Partitioner::Offsets => key.to_str_lossy().parse::<u64>().unwrap_or(0) as i32,
            Partitioner::Utf16 => hash(0, key.to_str_lossy().encode_utf16().map(i32::from)),
            Partitioner::Fields(fields) => {
                let key = key.to_str_lossy();
                hash(0, fields.of(key.as_bytes()).filter_map(|(_, bytes)| bytes).flat_map(signed))
            }
            Partitioner::Boundaries(firsts) => {
                return firsts.partition_point(|first| &first[..] <= key) as u32;
            }
        };
        (hash & i32::MAX) as u32 % reducers
    }

    /// The bytes that decide a key's partition. Keys that agree in them must stay together.
    pub fn group<'a>(&self, key: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        let Partitioner::Fields(fields) = self else { return key };
        buffer.clear();
        let key = key.to_str_lossy();
        buffer.extend(fields.of(key.as_bytes()).filter_map(|(_, bytes)| bytes).flatten());
        buffer
    }
}
