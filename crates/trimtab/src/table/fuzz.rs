use super::key::partition;
use super::manifest::Manifest;

/// A manifest is accepted only with its own checksum, and then its key's values can be placed.
pub fn table_manifests(input: &[u8]) -> bool {
    let read = |json: &[u8]| Manifest::from_json(json, "table".as_ref()).map(|it| it.to_json());
    let accepted = read(input).ok();
    let Ok(Manifest { key, partitions, .. }) = serde_json::from_slice(input) else {
        assert_eq!(accepted, None);
        return false;
    };
    // No fuzzer finds a checksum, so it is given the right one.
    let sealed = Manifest::new(key, partitions);
    let (json, count) = (sealed.to_json(), sealed.partitions.len() as u32);
    assert!(accepted.as_ref().is_none_or(|accepted| *accepted == json));
    assert_eq!(read(&json).ok(), (count > 0 && !sealed.key.is_empty()).then_some(json));
    for column in sealed.key.iter().filter(|_| count > 0) {
        // Its name serves as a value.
        if let Ok(value) = column.parse(&column.name) {
            column.check(value).unwrap();
            assert!(partition([value], count, &mut Vec::new()) < count);
        }
    }
    accepted.is_some()
}
