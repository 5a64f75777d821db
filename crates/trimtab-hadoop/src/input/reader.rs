//! Reads the records that start within a split.

use std::io::{self, Read, Seek, SeekFrom};

use bstr::ByteSlice;
use trimtab::Result;
use trimtab_io::{Codec, Error, Split};

use super::Reading;
use crate::records::lines;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub block: usize,
    pub record: usize,
}

/// Whole records with their ends, except that a file's last may lack one.
pub(crate) struct Block<'a> {
    bytes: &'a [u8],
    offset: u64,
    delimiter: Option<&'a [u8]>,
}

impl<'a> Block<'a> {
    pub fn of_lines(bytes: &'a [u8], offset: u64) -> Block<'a> {
        Block { bytes, offset, delimiter: None }
    }

    /// Each with its place in the file.
    pub fn records(&self) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        let Block { bytes, offset, delimiter } = *self;
        let records: Box<dyn Iterator<Item = (usize, &[u8])>> = match delimiter {
            None => Box::new(lines(bytes)),
            Some(delimiter) => {
                let placed = bytes.split_str(delimiter).scan(0, |next, record| {
                    Some((std::mem::replace(next, *next + record.len() + delimiter.len()), record))
                });
                Box::new(placed.filter(|(start, _)| *start < bytes.len()))
            }
        };
        records.map(move |(start, record)| match offset + start as u64 {
            0 => (0, record.strip_prefix(BYTE_ORDER_MARK).unwrap_or(record)),
            place => (place, record),
        })
    }

    /// Its bytes, if they are its records with an LF after each.
    pub fn as_lines(&self) -> Option<&'a [u8]> {
        let is_plain = self.delimiter.is_none()
            && self.bytes.ends_with(b"\n")
            && !self.bytes.starts_with(BYTE_ORDER_MARK)
            && memchr::memchr(b'\r', self.bytes).is_none();
        is_plain.then_some(self.bytes)
    }

    /// How many bytes come before the first record that starts at `place` or later.
    fn before(&self, place: u64) -> usize {
        if place >= self.offset + self.bytes.len() as u64 {
            return self.bytes.len();
        }
        let found = self.records().find(|(start, _)| *start >= place);
        found.map_or(self.bytes.len(), |(start, _)| (start - self.offset) as usize)
    }
}

impl Reading {
    /// How much of the bytes is whole records, whatever follows.
    fn whole(&self, bytes: &[u8]) -> usize {
        match &self.delimiter {
            Some(end) => bytes.find_iter(end).last().map_or(0, |at| at + end.len()),
            None => {
                let settled = bytes.strip_suffix(b"\r").unwrap_or(bytes);
                memchr::memrchr2(b'\n', b'\r', settled).map_or(0, |at| at + 1)
            }
        }
    }

    /// `each` says whether it wants more. Before each read, `going_on` hears how much of the split is done and how many bytes are held.
    pub fn read(
        &self,
        split: &Split,
        limits: Limits,
        going_on: &mut dyn FnMut(u64, usize) -> Result<()>,
        mut each: impl FnMut(Block) -> Result<bool>,
    ) -> Result<()> {
        let (file, range, name) = (split.open()?, split.bytes(), split.name());
        let (codec, delimiter) = (Codec::of_name(name.as_ref()), self.delimiter.as_deref());
        let failed = |cause: io::Error| match codec {
            Some(codec) if file.failure().is_none() && cause.raw_os_error().is_none() => {
                Error::Damaged { place: name.into(), codec, cause }
            }
            _ => Error::on("read", name.as_ref())(cause),
        };
        // A record starts at the split's first byte only if a delimiter comes before it.
        let mut offset = range.start.saturating_sub(delimiter.map_or(1, <[u8]>::len) as u64);
        // The last split reads on, since some files are longer than they claim to be.
        let end = if range.end == split.file_size() { u64::MAX } else { range.end };
        file.will_read(offset..range.end);
        (&file).seek(SeekFrom::Start(offset)).map_err(failed)?;
        let mut stream = match codec {
            Some(codec) if split.size() > 0 => codec.decoder(file.clone()).map_err(failed)?,
            _ => Box::new(file.clone()),
        };
        let (mut held, mut is_over) = (Vec::new(), false);
        while !is_over && offset < end {
            let position = (&file).stream_position().map_err(failed)?;
            going_on(position.saturating_sub(range.start), held.len())?;
            // Doubling keeps the searches within a long record linear.
            let wanted = (end - offset).min(limits.block as u64).max(held.len() as u64).max(64);
            held.reserve(wanted as usize);
            is_over = (&mut stream).take(wanted).read_to_end(&mut held).map_err(failed)? == 0;
            let whole = if is_over { held.len() } else { self.whole(&held) };
            let block = Block { bytes: &held[..whole], offset, delimiter };
            let from = if offset < range.start { block.before(range.start) } else { 0 };
            let bytes = &block.bytes[from..block.before(end).max(from)];
            let block = Block { bytes, offset: offset + from as u64, delimiter };
            let is_too_long = |(_, record): (_, &[u8])| record.len() > limits.record;
            if held.len() > limits.record
                && (held.len() - whole > limits.record || block.records().any(is_too_long))
            {
                let place = format!("{name}, after byte {offset}");
                return Err(Error::LineTooLong { place, limit: limits.record }.into());
            }
            if !bytes.is_empty() && !each(block)? {
                return Ok(());
            }
            held.drain(..whole);
            offset += whole as u64;
        }
        match is_over && codec.is_none() && file.size().map_err(failed)? < split.file_size() {
            true => Err(Error::Shrunk(name.into()).into()),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::Arguments;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]

        #[test]
        fn any_cuts_give_each_record_once(
            text in "\u{feff}?[ab\r\n]{1,300}",
            delimiter in prop::sample::select(&["", "b", "a\r\n"][..]),
            cuts in prop::collection::btree_set(1..300u64, 0..20),
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &text).unwrap();
            let listed = trimtab_io::list_inputs(&[file.path().into()]).unwrap();
            let mut arguments = Arguments::default();
            arguments.properties.set("textinputformat.record.delimiter", delimiter);
            let (reading, size) = (Reading::new(&arguments).unwrap(), text.len() as u64);
            let (mut start, mut read) = (0, Vec::new());
            for end in cuts.into_iter().filter(|&cut| cut < size).chain([size]) {
                let (split, limits) = (Split::of(&listed[0], start..end), Limits { block: 1, record: 999 });
                reading.read(&split, limits, &mut |_, _| Ok(()), |block| {
                    read.extend(block.records().map(|(_, record)| record.to_str_lossy().into_owned()));
                    Ok(true)
                }).unwrap();
                start = end;
            }
            let (text, delimiter) = match delimiter {
                "" => (text.replace("\r\n", "\n").replace('\r', "\n"), "\n"),
                _ => (text, delimiter),
            };
            let records = text.split_terminator(delimiter);
            prop_assert_eq!(read, Vec::from_iter(records.map(|one| one.replace('\u{feff}', ""))));
        }
    }
}
