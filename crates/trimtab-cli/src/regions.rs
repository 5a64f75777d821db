//! `table describe` for HBase.

use std::path::Path;

use trimtab::hbase::{self, Partition, Scan, Table, decode, encode};
use trimtab::rows::ReadOptions;
use trimtab::{Error, Result};

pub fn describe(url: &Path, key: &[String]) -> Result<String> {
    let scan = Scan::of_path(url)?;
    let table = Table::open(&scan)?;
    match key {
        [] => {
            let mut text = format!("partitions  {}\ncolumns\n", table.partitions().len());
            for field in hbase::schema(&scan, &ReadOptions::default())?.fields() {
                text += &format!("  {:?} {}\n", field.name(), field.data_type());
            }
            Ok(format!("{text}\n{}", listing(table.partitions())))
        }
        [key] => {
            let partition = table.partition_of(&decode(key).map_err(Error::Usage)?)?;
            Ok(listing(std::slice::from_ref(partition)))
        }
        _ => Err(Error::Usage("a row of HBase has one key, so give --key once".into())),
    }
}

fn listing(partitions: &[Partition]) -> String {
    let width = partitions.iter().map(|one| one.server.len()).max().unwrap_or(0);
    let mut text = format!("partition  {:width$}  keys\n", "server");
    for Partition { number, scan, server } in partitions {
        let (start, stop) = (encode(&scan.start), encode(&scan.stop));
        text += &format!("{number:>9}  {server:width$}  start={start}&stop={stop}\n");
    }
    text
}
