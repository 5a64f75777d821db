//! Some rows as one value of a shuffle. Both ends know the schema, so only the buffers travel: with
//! many partitions a chunk is a few rows, and the framing of Arrow IPC would outweigh them.

use crate::dataset::take_value;
use crate::rows::arrow_array::{Array, ArrayRef, make_array, new_empty_array};
use crate::rows::arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use crate::rows::{RecordBatch, SchemaRef};
use crate::{BStr, Result, append_value};

/// An array's offset and length, its validity bits and its buffers. Its children follow.
type Level<'a> = (usize, usize, Option<&'a BStr>, Vec<&'a BStr>);

/// The batch should own its buffers: all of them are copied, whatever part it uses.
pub(super) fn write(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    batch.columns().iter().try_for_each(|array| write_array(array, out))
}

fn write_array(array: &dyn Array, out: &mut Vec<u8>) -> Result<()> {
    let data = array.to_data();
    let validity = data.nulls().map(|nulls| nulls.inner().sliced());
    let buffers = data.buffers().iter().map(|buffer| BStr::new(buffer.as_slice())).collect();
    let level: Level = (data.offset(), data.len(), validity.as_deref().map(BStr::new), buffers);
    append_value(&level, out)?;
    data.child_data().iter().try_for_each(|child| write_array(&make_array(child.clone()), out))
}

/// Reads chunks of one schema.
pub(super) struct Reader {
    schema: SchemaRef,
    empty: Vec<ArrayRef>,
}

impl Reader {
    pub fn new(schema: SchemaRef) -> Reader {
        let empty =
            schema.fields().iter().map(|field| new_empty_array(field.data_type())).collect();
        Reader { schema, empty }
    }

    pub fn read(&self, mut bytes: &[u8]) -> Result<RecordBatch> {
        let columns =
            self.empty.iter().map(|like| read_array(like, &mut bytes)).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)
            .map_err(trimtab_formats::Error::from)?)
    }
}

fn read_array(like: &dyn Array, bytes: &mut &[u8]) -> Result<ArrayRef> {
    let (offset, length, validity, buffers): Level = take_value(bytes)?;
    let (like, copy) = (like.to_data(), |bytes: &BStr| Buffer::from_slice_ref(&**bytes));
    let children = like.child_data().iter().cloned().map(make_array);
    let children =
        children.map(|child| Ok(read_array(&child, bytes)?.to_data())).collect::<Result<_>>()?;
    let data = like
        .into_builder()
        .offset(offset)
        .len(length)
        .nulls(validity.map(|bits| NullBuffer::new(BooleanBuffer::new(copy(bits), 0, length))))
        .buffers(buffers.into_iter().map(copy).collect())
        .child_data(children)
        .align_buffers(true);
    Ok(make_array(data.build().map_err(trimtab_formats::Error::from)?))
}
