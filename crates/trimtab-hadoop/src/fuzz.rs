//! What the targets in `fuzz/` check. Each takes any bytes, panics if a property does not hold, and
//! tells whether the bytes got past the parser.

use std::ffi::OsString;

use bstr::ByteSlice;
use trimtab::Result;
use trimtab_shuffle::Layout;

use crate::arguments::Arguments;
use crate::flags::Words;
use crate::keys::{Buffers, Keys, Order, Partitioner, boundaries};
use crate::settings::Settings;

/// Arguments that are accepted reach a worker unchanged, and any line can be shuffled by them.
///
/// The input has an argument on each line, then an empty line, and then a mapper's output.
/// No job is started.
pub fn streaming(input: &[u8]) -> bool {
    let (words, output) = input.split_once_str("\n\n").unwrap_or((input, b""));
    let words: Vec<OsString> =
        words.split_str("\n").map(|it| it.to_os_str_lossy().into()).collect();
    let reads_a_file = |word: &OsString| {
        matches!(word.to_string_lossy().trim_start_matches('-'), "conf" | "additionalconfspec")
    };
    !words.iter().any(reads_a_file) && check_job(&mut Words::new(&words), output).unwrap_or(false)
}

fn check_job(words: &mut Words, output: &[u8]) -> Result<bool> {
    let Some(given) = Arguments::parse(words)? else { return Ok(false) };
    let json = serde_json::to_string(&given).unwrap();
    let arguments: Arguments = serde_json::from_str(&json).unwrap();
    assert_eq!(serde_json::to_string(&arguments).unwrap(), json);

    let Settings { map_output, reducers, is_balanced, .. } = Settings::new(&arguments)?;
    let partitioner = Partitioner::new(&arguments, false, || Ok(Vec::new()))?;
    let order = Order::new(&arguments.properties, false)?;
    let keys = Keys { order, partitioner, reducers: reducers.max(1), is_balanced };
    let (mut buffers, mut partitions) = (Buffers::default(), std::collections::HashMap::new());
    for pair in map_output.pairs(output) {
        assert_eq!(keys.pair(keys.sorted(pair, &mut buffers), Layout::Sorted), pair);
        let partition = keys.partition(pair.0);
        assert!(partition < keys.reducers);
        // Balancing moves groups, so Hadoop must not part the keys of one.
        let group = keys.partitioner.group(pair.0, &mut Vec::new()).to_vec();
        assert_eq!(*partitions.entry(group).or_insert(partition), partition);
    }
    Ok(true)
}

/// TotalOrderPartitioner's file gives the first key of each partition, or an error.
///
/// The input is what follows the name of the file's class of keys.
pub fn partition_files(input: &[u8]) -> bool {
    let file = [b"SEQ\x06\x19org.apache.hadoop.io.Text", input].concat();
    (1..6).any(|reducers| {
        let Ok(firsts) = boundaries::read(&file, "file", reducers) else { return false };
        let partitioner = Partitioner::Boundaries(firsts.clone());
        assert!(firsts.iter().map(|key| partitioner.partition(key, reducers)).eq(1..reducers));
        true
    })
}

#[test]
fn the_seeds_get_past_their_parsers() {
    assert!(streaming(include_bytes!("../../../fuzz/seeds/streaming")));
    assert!(partition_files(include_bytes!("../../../fuzz/seeds/partition_files")));
}
