//! The `-k` options of KeyFieldBasedComparator and KeyFieldBasedPartitioner.

use bstr::ByteSlice;
use trimtab::Result;

use crate::properties::Properties;
use crate::usage;

/// A field and a byte in it, both from 1. In an end, 0 stands for the last.
#[derive(Clone, Copy, Default)]
struct Place {
    field: usize,
    byte: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    start: Place,
    end: Place,
    pub is_numeric: bool,
    pub is_reversed: bool,
}

const WHOLE_KEY: Span = Span {
    start: Place { field: 1, byte: 1 },
    end: Place { field: 0, byte: 0 },
    is_numeric: false,
    is_reversed: false,
};

impl Span {
    /// Reads `F[.C][nr][,F[.C][nr]]`.
    fn parse(text: &str) -> Option<Span> {
        let place = |text: &str, usual_byte| {
            let numbers = text.trim_end_matches(['n', 'r']);
            let (field, byte) = numbers.split_once('.').unwrap_or((numbers, usual_byte));
            let [field, byte] = [field, byte].map(|number| number.parse::<u32>().ok());
            Some(Place { field: field? as usize, byte: byte? as usize })
        };
        let (start, end) = text.split_once(',').unwrap_or((text, "0"));
        Some(Span {
            start: place(start, "1").filter(|start| start.byte > 0)?,
            end: place(end, "0")?,
            is_numeric: text.contains('n'),
            is_reversed: text.contains('r'),
        })
    }
}

pub(crate) struct Fields {
    separator: Vec<u8>,
    pub(super) spans: Vec<Span>,
}

impl Fields {
    fn with(properties: &Properties, spans: Vec<Span>) -> Fields {
        Fields {
            separator: properties.separator("mapreduce.map.output.key.field.separator"),
            spans,
        }
    }

    pub fn first(properties: &Properties, count: usize) -> Fields {
        Fields::with(properties, vec![Span { end: Place { field: count, byte: 0 }, ..WHOLE_KEY }])
    }

    /// `None` if the property is not set.
    pub fn of_property(properties: &Properties, name: &str) -> Result<Option<Fields>> {
        let Some(options) = properties.get(name) else { return Ok(None) };
        let (mut words, mut global, mut spans) =
            (options.split_whitespace(), WHOLE_KEY, Vec::new());
        while let Some(word) = words.next() {
            global.is_numeric |= matches!(word, "-n" | "-nr");
            global.is_reversed |= matches!(word, "-r" | "-nr");
            let text = if word == "-k" { words.next() } else { word.strip_prefix("-k") };
            match text.map(|text| Span::parse(text).ok_or(text)) {
                Some(Err(text)) => {
                    return usage(format!(
                        "{name} has -k{text}, but a key is -kF[.C][nr][,F[.C][nr]]"
                    ));
                }
                span => spans.extend(span.and_then(|span| span.ok())),
            }
        }
        for span in spans.iter_mut().filter(|span| !span.is_numeric && !span.is_reversed) {
            (span.is_numeric, span.is_reversed) = (global.is_numeric, global.is_reversed);
        }
        Ok(Some(Fields::with(properties, if spans.is_empty() { vec![global] } else { spans })))
    }

    /// Where a field starts and ends. Hadoop steps over only one byte of a separator and then adds
    /// all of them, so after a longer one these drift to the right. Placement depends on that.
    #[inline]
    fn field(&self, key: &[u8], number: usize) -> Option<(usize, usize)> {
        let (mut searched, mut start) = (0, 0);
        for _ in 1..number {
            let length = key[searched..].find(&self.separator)?;
            searched += length + 1;
            start += length + self.separator.len();
        }
        Some((start, start + key[searched..].find(&self.separator).unwrap_or(key.len() - searched)))
    }

    /// The bytes of each span, or `None` for one that starts past the key's end.
    #[inline]
    pub(super) fn of<'a>(&self, key: &'a [u8]) -> impl Iterator<Item = (&Span, Option<&'a [u8]>)> {
        let bytes = move |Span { start, end, .. }: &Span| {
            let from = self.field(key, start.field)?.0 + start.byte - 1;
            let to = match (end.field > 0).then(|| self.field(key, end.field)).flatten() {
                Some((_, field_end)) if end.byte == 0 => field_end,
                Some((field_start, _)) => field_start + end.byte,
                None => key.len(),
            };
            (from < key.len()).then(|| &key[from..to.clamp(from, key.len())])
        };
        self.spans.iter().map(move |span| (span, bytes(span)))
    }
}
