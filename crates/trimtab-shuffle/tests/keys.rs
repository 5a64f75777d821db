//! Encoded keys compare as the keys do, and decode to them.

use std::cmp::Reverse;
use std::fmt::Debug;

use bstr::BString;
use proptest::prelude::*;
use trimtab_shuffle::key::Key;

fn encoded(key: impl Key) -> Vec<u8> {
    key.encode_whole(&mut Vec::new()).to_vec()
}

fn check<K: Key<Owned = K> + PartialOrd + Debug>(a: K, b: K) {
    assert_eq!(Some(encoded(&a).cmp(&encoded(&b))), a.partial_cmp(&b), "{a:?} and {b:?}");
    assert_eq!(K::decode_whole(&encoded(&a)), Some(a));
}

fn integer() -> impl Strategy<Value = i128> {
    (any::<i128>(), 0..128u32).prop_map(|(value, shift)| value >> shift)
}

fn awkward_bytes() -> impl Strategy<Value = BString> {
    prop::collection::vec(prop::sample::select(&[0, 1, 2, 254, 255][..]), 0..4).prop_map(Into::into)
}

#[test]
fn equal_numbers_are_one_key() {
    assert_eq!(encoded(7u8), encoded(7i64));
    assert_eq!(encoded(0.0), encoded(-0.0));
    assert_eq!(encoded(f64::NAN), encoded(-f64::NAN));
    assert!(encoded(f64::INFINITY) < encoded(f64::NAN));
    check(u128::MAX, 0);
    check(i128::MIN, -1);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn scalars(ints in [integer(), integer()], floats: [f64; 2], texts: [String; 2], chars: [char; 2]) {
        check(ints[0], ints[1]);
        check(floats[0], floats[1]);
        check(chars[0], chars[1]);
        let [first, second] = texts;
        check((first.clone(), true), (second.clone(), false));
        check(first, second);
    }

    #[test]
    fn nested(
        [a, b] in prop::array::uniform2((
            awkward_bytes().prop_map(Reverse),
            prop::option::of(-2..2i8),
            prop::collection::vec(awkward_bytes(), 0..3),
            integer().prop_map(Reverse),
        )),
    ) {
        check(a, b);
    }
}
