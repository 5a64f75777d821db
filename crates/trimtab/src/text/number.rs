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
    let digits = || whole.iter().chain(fraction);
    let Some(leading) = digits().position(|&digit| digit != b'0') else { return out.push(ZERO) };
    let trailing = digits().rev().take_while(|&&digit| digit == b'0').count();
    out.push(if negative { NEGATIVE } else { POSITIVE });
    let start = out.len();
    (whole.len() as i64 - leading as i64 + i64::from(power)).encode(out);
    let significant = whole.len() + fraction.len() - leading - trailing;
    let mut nibbles = digits().skip(leading).take(significant).map(|digit| digit - b'0' + 1);
    for _ in 0..=significant / 2 {
        out.push(nibbles.next().unwrap_or(0) << 4 | nibbles.next().unwrap_or(0));
    }
    if negative {
        invert(&mut out[start..]);
    }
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
