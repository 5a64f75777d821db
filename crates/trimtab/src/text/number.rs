//! Encodes decimal numbers of any size and precision as bytes that compare as the numbers do.
//!
//! A number is 0.DIGITS times ten to an exponent, with no zero at either end of DIGITS. It is
//! written as a sign, the exponent as a [`Key`], and the digits two to a byte, ended by a zero.
//! Going through a float would make different 64-bit identifiers one key.

use trimtab_shuffle::key::invert;

use crate::Key;

const EMPTY: u8 = 0;
const MINUS_INFINITY: u8 = 1;
const NEGATIVE: u8 = 2;
const ZERO: u8 = 3;
const POSITIVE: u8 = 4;
const INFINITY: u8 = 5;
const NOT_A_NUMBER: u8 = 6;

/// Appends the encoding, or returns `None` if `text` is not a number. An empty field comes first.
pub(super) fn encode(text: &[u8], integers_only: bool, out: &mut Vec<u8>) -> Option<()> {
    let (negative, mut rest) = match text.trim_ascii() {
        [] => {
            out.push(EMPTY);
            return Some(());
        }
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    };
    let whole = take_digits(&mut rest);
    let (mut fraction, mut exponent) = (&[][..], 0);
    if !rest.is_empty() {
        // As in a column of rows that is declared `int`.
        if integers_only && (whole.is_empty() || rest != b".0") {
            return None;
        } else if let (Some(tag), []) = (special(rest, negative), whole) {
            out.push(tag);
            return Some(());
        }
        if let [b'.', after @ ..] = rest {
            rest = after;
            fraction = take_digits(&mut rest);
        }
        match rest {
            [] => {}
            [b'e' | b'E', power @ ..] => {
                exponent = str::from_utf8(power).ok()?.parse::<i32>().ok()?
            }
            _ => return None,
        }
    }
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    encode_digits(negative, whole, fraction, exponent, out);
    Some(())
}

fn encode_digits(negative: bool, whole: &[u8], fraction: &[u8], power: i32, out: &mut Vec<u8>) {
    let (mut whole, mut fraction) = (without_leading_zeros(whole), fraction);
    let mut exponent = whole.len() as i64 + i64::from(power);
    if whole.is_empty() {
        let significant = without_leading_zeros(fraction);
        exponent -= (fraction.len() - significant.len()) as i64;
        fraction = significant;
    }
    fraction = without_trailing_zeros(fraction);
    if fraction.is_empty() {
        whole = without_trailing_zeros(whole);
    }
    if whole.is_empty() && fraction.is_empty() {
        return out.push(ZERO);
    }
    out.push(if negative { NEGATIVE } else { POSITIVE });
    let start = out.len();
    exponent.encode(out);
    let mut nibbles = whole.iter().chain(fraction).map(|digit| digit - b'0' + 1);
    let bytes = 0..(whole.len() + fraction.len()) / 2 + 1;
    out.extend(bytes.map(|_| nibbles.next().unwrap_or(0) << 4 | nibbles.next().unwrap_or(0)));
    if negative {
        invert(&mut out[start..]);
    }
}

fn without_leading_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().position(|&digit| digit != b'0').unwrap_or(digits.len())..]
}

fn without_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)]
}

/// Takes a number from the front of `bytes`, and spells it.
pub(super) fn decode(bytes: &mut &[u8]) -> Option<String> {
    let tag = *bytes.split_off_first()?;
    if tag != NEGATIVE && tag != POSITIVE {
        return ["", "-inf", "", "0", "", "inf", "nan"]
            .get(usize::from(tag))
            .map(|&text| text.into());
    }
    let mut upright = bytes.to_vec();
    if tag == NEGATIVE {
        invert(&mut upright);
    }
    let mut rest = &upright[..];
    let exponent = i64::decode(&mut rest)?;
    let nibbles =
        rest.iter().flat_map(|byte| [byte >> 4, byte & 15]).take_while(|&nibble| nibble > 0);
    let digits: String = nibbles.map(|nibble| char::from(b'0' + nibble - 1)).collect();
    *bytes = bytes.get(bytes.len() - rest.len() + digits.len() / 2 + 1..)?;
    let sign = if tag == NEGATIVE { "-" } else { "" };
    Some(match usize::try_from(exponent) {
        Ok(whole @ 1..40) if whole >= digits.len() => format!("{sign}{digits:0<whole$}"),
        Ok(whole @ 1..40) => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
        Ok(0) => format!("{sign}0.{digits}"),
        _ => format!("{sign}0.{digits}e{exponent}"),
    })
}

fn take_digits<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let (digits, rest) =
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    *text = rest;
    digits
}

fn special(word: &[u8], negative: bool) -> Option<u8> {
    if word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"infinity") {
        Some(if negative { MINUS_INFINITY } else { INFINITY })
    } else {
        word.eq_ignore_ascii_case(b"nan").then_some(NOT_A_NUMBER)
    }
}

#[cfg(test)]
mod tests {
    fn encoded(text: &str) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        super::encode(text.as_bytes(), false, &mut out).map(|()| out)
    }

    #[test]
    fn numbers_order_exactly() {
        let ascending = "|-inf|-1e400|-100,-1e2|-99.5|-99|-1|-0.11|-.1|0,-0,0.00,0e9|1e-400|0.001\
            |0.1,.10|0.101|1,01,+1,1., 1 |1.5|9|10|11|9007199254740992|9007199254740993|inf|NaN";
        let mut previous = Vec::new();
        for equal in ascending.split('|') {
            let all: Vec<_> = equal.split(',').map(|text| encoded(text).unwrap()).collect();
            assert!(all.iter().all(|one| *one == all[0]) && previous < all[0], "{equal}");
            assert!(previous.is_empty() || !all[0].starts_with(&previous), "{equal}");
            assert_eq!(encoded(&super::decode(&mut &all[0][..]).unwrap()).unwrap(), all[0]);
            previous = all[0].clone();
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["x", "-", ".", "1,5", "1.2.3", "1e", "e5", "1 2", "0x10", "1inf", "--1"] {
            assert_eq!(encoded(text), None, "{text}");
        }
        assert_eq!(super::encode(b"1.5", true, &mut Vec::new()), None);
    }
}
