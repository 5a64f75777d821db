//! TotalOrderPartitioner's file: a SequenceFile whose keys are where the partitions begin.

use trimtab::Result;

use crate::usage;

const SYNC_BYTES: usize = 16;

pub(crate) fn read(mut file: &[u8], name: &str, reducers: u32) -> Result<Vec<Vec<u8>>> {
    let Some(keys) = keys(&mut file) else {
        return usage(format!(
            "the partition file {name} is not a SequenceFile with Text keys, uncompressed or \
             compressed by record"
        ));
    };
    if keys.len() + 1 != reducers as usize {
        let fits = keys.len() + 1;
        return usage(format!("{name} is for {fits} reducers, but the job has {reducers}"));
    } else if !keys.is_sorted_by(|a, b| a < b) {
        return usage(format!("the keys in {name} are not in ascending order"));
    }
    Ok(keys)
}

fn keys(file: &mut &[u8]) -> Option<Vec<Vec<u8>>> {
    *file = file.strip_prefix(b"SEQ\x06")?;
    let (key_class, _value_class) = (text(file)?, text(file)?);
    let (b"org.apache.hadoop.io.Text", &[is_compressed, 0]) = (key_class, file.split_off(..2)?)
    else {
        return None;
    };
    if is_compressed != 0 {
        text(file)?;
    }
    (0..int(file)?).try_for_each(|_metadata| text(file).and(text(file)).map(drop))?;
    file.split_off(..SYNC_BYTES)?;
    let mut keys = Vec::new();
    while !file.is_empty() {
        match usize::try_from(int(file)?) {
            Ok(length) => {
                let _key_length = int(file)?;
                keys.push(text(&mut file.split_off(..length)?)?.into());
            }
            Err(_) => drop(file.split_off(..SYNC_BYTES)?),
        }
    }
    Some(keys)
}

fn int(file: &mut &[u8]) -> Option<i32> {
    file.split_off(..4)?.try_into().ok().map(i32::from_be_bytes)
}

/// Its length is one byte up to 127. Otherwise that byte says how many more hold the length.
fn text<'a>(file: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match file.split_off_first()?.cast_signed() {
        short @ 0.. => short as usize,
        mark @ -116..=-113 => {
            let bytes = file.split_off(..(-112 - mark) as usize)?;
            bytes.iter().fold(0, |length, &byte| length << 8 | usize::from(byte))
        }
        _ => return None,
    };
    file.split_off(..length)
}
