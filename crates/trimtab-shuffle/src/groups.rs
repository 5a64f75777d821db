//! Reads a merge key by key.

use crate::record::PADDING;
use crate::{Layout, Merge, Result};

#[derive(PartialEq)]
enum Place {
    /// On a record of the current key that has not been given out.
    BeforeValue,
    AfterValue,
    /// On the first record of the next key.
    BeforeKey,
    End,
}

/// Keys, each with a stream of values. Only the current key is kept, so a group may be any size.
pub struct Groups {
    merge: Merge,
    prefix_len: usize,
    /// With its layout's prefix before it, and padding after it.
    key: Vec<u8>,
    place: Place,
    records_read: u64,
}

impl Groups {
    /// Reads a merge of runs that were written with `layout`.
    pub fn new(mut merge: Merge, layout: Layout) -> Result<Groups> {
        let place = if merge.advance()? { Place::BeforeKey } else { Place::End };
        Ok(Groups {
            merge,
            prefix_len: layout.prefix_len(),
            key: Vec::new(),
            place,
            records_read: 0,
        })
    }

    /// Moves to the next key, if there is one, past any values that were not read.
    #[inline]
    pub fn next_key(&mut self) -> Result<bool> {
        while self.next_value()?.is_some() {}
        if self.place == Place::End {
            return Ok(false);
        }
        self.key.clear();
        self.key.extend_from_slice(self.merge.record().key);
        self.key.extend_from_slice(&[0; PADDING]);
        self.place = Place::BeforeValue;
        Ok(true)
    }

    /// The current key, as it was written.
    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.shuffled_key()[self.prefix_len..]
    }

    /// The current key, with its layout's prefix.
    #[inline]
    pub fn shuffled_key(&self) -> &[u8] {
        &self.key[..self.key.len() - PADDING]
    }

    /// The current key's next value.
    #[inline(always)]
    pub fn next_value(&mut self) -> Result<Option<&[u8]>> {
        match self.place {
            Place::BeforeKey | Place::End => return Ok(None),
            Place::BeforeValue => self.place = Place::AfterValue,
            Place::AfterValue => {
                if !self.merge.advance()? {
                    self.place = Place::End;
                    return Ok(None);
                } else if !self.merge.repeats((&self.key, 0, self.key.len() - PADDING)) {
                    self.place = Place::BeforeKey;
                    return Ok(None);
                }
            }
        }
        self.records_read += 1;
        Ok(Some(self.merge.record().value))
    }

    /// How many values have been read or skipped.
    #[inline]
    pub fn records_read(&self) -> u64 {
        self.records_read
    }
}
