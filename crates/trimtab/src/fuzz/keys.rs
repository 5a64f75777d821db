use std::cmp::Reverse;

use serde::de::DeserializeOwned;

use crate::{BString, Key};

/// Encoded keys compare as the keys do, and decode to them. Any bytes can be given to `decode`.
pub fn keys(input: &[u8]) -> bool {
    let checks = [
        check::<(i128, u128, char, bool)>,
        check::<(f64, Reverse<f32>)>,
        check::<(BString, Reverse<String>, i16)>,
        check::<(Vec<Option<BString>>, Reverse<Vec<Reverse<i64>>>)>,
    ];
    checks.map(|check| check(input)).contains(&true)
}

fn encoded(key: &impl Key) -> Vec<u8> {
    key.encode_whole(&mut Vec::new()).into()
}

fn check<K: Key<Owned = K> + PartialOrd + DeserializeOwned>(input: &[u8]) -> bool {
    let Ok((a, b)) = postcard::from_bytes::<(K, K)>(input) else {
        K::decode_whole(input).iter().for_each(round_trip);
        return false;
    };
    let (first, second) = (encoded(&a), encoded(&b));
    // NaN has no order of its own.
    assert!(a.partial_cmp(&b).is_none_or(|order| order == first.cmp(&second)), "{a:?} {b:?}");
    assert!(first == second || !first.starts_with(&second), "{a:?} starts with {b:?}");
    round_trip(&a);
    true
}

fn round_trip<K: Key<Owned = K> + PartialOrd>(key: &K) {
    let bytes = encoded(key);
    let decoded = K::decode_whole(&bytes).unwrap();
    assert!(decoded.partial_cmp(key).is_none_or(|order| order.is_eq()), "{key:?}");
    assert_eq!(encoded(&decoded), bytes);
}
