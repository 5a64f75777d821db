//! The usual line of JSON, without a general parser's cost for each key.
//!
//! It checks plain strings, numbers and words itself, and has serde_json check every other value.
//! Where it declines a line, serde_json decides, and words the error.

use serde::de::IgnoredAny;
use trimtab_io::scan::{matches, positions};
use wide::u8x16;

struct Cursor<'a, Stops> {
    line: &'a str,
    at: usize,
    /// The positions of quotes, backslashes and control characters.
    stops: Stops,
}

/// Calls `take` with each key of an object and the JSON of its value. `Some` proves that the whole
/// line is valid, and `None` nothing.
#[inline(always)]
pub(super) fn for_each_member<'a>(
    line: &'a str,
    mut take: impl FnMut(&'a [u8], &'a str) -> Option<()>,
) -> Option<()> {
    let [quote, backslash, control] = [u8x16::splat(b'"'), u8x16::splat(b'\\'), u8x16::splat(0x1f)];
    let is_stop = move |lane: u8x16| {
        lane.simd_eq(quote) | lane.simd_eq(backslash) | lane.min(control).simd_eq(lane)
    };
    let stops = positions(
        line.as_bytes(),
        #[inline(always)]
        move |bytes| matches(bytes, is_stop),
    );
    let mut cursor = Cursor { line, at: 0, stops };
    cursor.expect(b'{')?;
    loop {
        let key = cursor.plain_string()?;
        cursor.expect(b':')?;
        take(&key.as_bytes()[1..key.len() - 1], cursor.value()?)?;
        if cursor.expect(b',').is_none() {
            return cursor.expect(b'}').filter(|()| cursor.at == line.len());
        }
    }
}

impl<'a, Stops: Iterator<Item = usize>> Cursor<'a, Stops> {
    #[inline(always)]
    fn peek(&self) -> Option<u8> {
        self.line.as_bytes().get(self.at).copied()
    }

    #[inline(always)]
    fn skip(&mut self, is_skipped: impl Fn(u8) -> bool) -> usize {
        let start = self.at;
        while self.peek().is_some_and(&is_skipped) {
            self.at += 1;
        }
        self.at - start
    }

    /// Takes this byte, and the spaces after it.
    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| {
            self.at += 1;
            self.skip(|byte| byte == b' ');
        })
    }

    /// Takes a string that has no escapes, with its quotes, or else nothing.
    #[inline(always)]
    fn plain_string(&mut self) -> Option<&'a str> {
        self.peek().filter(|&byte| byte == b'"')?;
        let mut end = self.stops.next()?;
        while end <= self.at {
            end = self.stops.next()?;
        }
        (self.line.as_bytes()[end] == b'"')
            .then(|| &self.line[std::mem::replace(&mut self.at, end + 1)..=end])
    }

    /// Takes a number that has no exponent.
    #[inline(always)]
    fn plain_number(&mut self) -> Option<()> {
        self.at += usize::from(self.peek()? == b'-');
        let (first, digits) = (self.peek()?, self.skip(|byte| byte.is_ascii_digit()));
        let mut is_valid = digits == 1 || (digits > 1 && first != b'0');
        if self.peek()? == b'.' {
            self.at += 1;
            is_valid &= self.skip(|byte| byte.is_ascii_digit()) > 0;
        }
        (is_valid && !matches!(self.peek()?, b'e' | b'E')).then_some(())
    }

    #[inline(always)]
    fn word(&mut self, word: &str) -> Option<()> {
        self.line.as_bytes()[self.at..].starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn value(&mut self) -> Option<&'a str> {
        let start = self.at;
        let taken = match self.peek()? {
            b'"' => self.plain_string().map(drop),
            b'-' | b'0'..=b'9' => self.plain_number(),
            b't' => self.word("true"),
            b'f' => self.word("false"),
            b'n' => self.word("null"),
            b'{' | b'[' => None,
            _ => return None,
        };
        if taken.is_none() {
            self.at = start + length_of_value(&self.line[start..])?;
        }
        Some(&self.line[start..self.at])
    }
}

#[inline(never)]
fn length_of_value(json: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    fn members(line: &str) -> Option<Vec<(String, &str)>> {
        let mut members = Vec::new();
        super::for_each_member(line, |key, json| {
            members.push((String::from_utf8(key.into()).unwrap(), json));
            Some(())
        })?;
        Some(members)
    }

    const VALUE: &str =
        r#"("(a|é|,|\}|\\n|\\")*"|-?(0|12)(\.5)?(e3)?|true|false|null|\[1, "\]"\]|\{"a":\{\}\})"#;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(500))]

        #[test]
        fn it_takes_usual_lines_and_none_that_serde_refuses(
            values in prop::collection::vec(VALUE, 1..5),
            stray in "[\"\\\\,:{} \t\x01e.0x-]?",
        ) {
            let pairs: Vec<_> = values.iter().map(|value| format!("\"k\": {value}")).collect();
            let line = format!("{{{}}}", pairs.join(","));
            prop_assert_eq!(members(&line), Some(crate::read::members_of(&line).unwrap()));
            for (at, old) in line.char_indices() {
                for after in [at, at + old.len_utf8()] {
                    let changed = format!("{}{stray}{}", &line[..at], &line[after..]);
                    if let Some(found) = members(&changed) {
                        prop_assert_eq!(Some(found), crate::read::members_of(&changed).ok(), "{}", changed);
                    }
                }
            }
        }
    }
}
