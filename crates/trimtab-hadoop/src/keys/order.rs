//! Hadoop's comparators, as bytes that sort the same way.

use trimtab::{BStr, Key, Result};
use trimtab_shuffle::key::invert;

use super::fields::Fields;
use crate::classes::choose;
use crate::properties::Properties;

pub(crate) enum Order {
    Bytes,
    /// The keys are offsets, which Hadoop holds as numbers.
    Offsets,
    Fields(Fields),
}

impl Order {
    pub fn new(properties: &Properties, has_offsets: bool) -> Result<Order> {
        const CLASS: &str = "mapreduce.job.output.key.comparator.class";
        let known = [("KeyFieldBasedComparator", true), ("Text$Comparator", false)];
        let fields = match properties.get(CLASS) {
            Some(class) if choose(CLASS, class, &known)? => {
                Fields::of_property(properties, "mapreduce.partition.keycomparator.options")?
            }
            _ => None,
        };
        Ok(fields.map_or(if has_offsets { Order::Offsets } else { Order::Bytes }, Order::Fields))
    }

    pub fn encode(&self, key: &[u8], to: &mut Vec<u8>) {
        let fields = match self {
            Order::Bytes => return to.extend_from_slice(key),
            Order::Offsets => return encode_number(key, to),
            Order::Fields(fields) => fields,
        };
        for (span, bytes) in fields.of(key) {
            let start = to.len();
            match bytes {
                None => to.push(0),
                Some(bytes) if span.is_numeric => encode_number(bytes, to),
                Some(bytes) => {
                    to.push(1);
                    BStr::new(bytes).encode(to);
                }
            }
            if span.is_reversed {
                invert(&mut to[start..]);
            }
        }
    }
}

/// Of the number that the text starts with, exactly and at any length. Without one, it is zero.
/// The first byte is never 0, and no encoding is the start of another.
fn encode_number(text: &[u8], to: &mut Vec<u8>) {
    fn digits(text: &[u8]) -> (&[u8], &[u8]) {
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
    }
    let unsigned = text.strip_prefix(b"-");
    let (whole, rest) = digits(unsigned.unwrap_or(text));
    let fraction = digits(rest.strip_prefix(b".").unwrap_or_default()).0;
    let whole = &whole[whole.iter().take_while(|&&digit| digit == b'0').count()..];
    let fraction = &fraction[..fraction.iter().rposition(|&d| d != b'0').map_or(0, |at| at + 1)];
    if whole.is_empty() && fraction.is_empty() {
        return to.push(2);
    }
    to.push(if unsigned.is_some() { 1 } else { 3 });
    let start = to.len();
    to.push(whole.len().min(u8::MAX.into()) as u8);
    if whole.len() >= u8::MAX.into() {
        to.extend(whole.len().to_be_bytes());
    }
    to.extend(whole.iter().chain(fraction).chain(&[0]));
    if unsigned.is_some() {
        invert(&mut to[start..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn encodings_sort_as_the_fields_do(
            keys in [("-?[019]{1,3}(\\.[019]{0,3})?", "[\0ab]{0,3}"), ("-?[019]{1,3}(\\.[019]{0,3})?", "[\0ab]{0,3}")],
        ) {
            let mut properties = Properties::default();
            properties.set("mapred.output.key.comparator.class", "KeyFieldBasedComparator");
            properties.set("mapred.text.key.comparator.options", "-k1,1n -k 2,2 -r");
            let order = Order::new(&properties, false).unwrap();
            let [first, second] = keys.each_ref().map(|(number, text)| {
                let mut encoded = Vec::new();
                order.encode(format!("{number}\t{text}\tmore").as_bytes(), &mut encoded);
                encoded
            });
            let [a, b] = keys.map(|(number, text)| (number.parse::<f64>().unwrap(), std::cmp::Reverse(text)));
            prop_assert_eq!(Some(first.cmp(&second)), a.partial_cmp(&b));
        }
    }
}
