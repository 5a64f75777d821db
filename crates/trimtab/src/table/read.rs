//! A table as a job's input.

use std::any::type_name;
use std::path::Path;

use super::manifest::number_of;
use super::partition::find;
use super::scalar::Scalars;
use super::{FromScalars, Scalar, Table};
use crate::dataset::Sink;
use crate::plan::Partitioning;
use crate::rows::{Column, RecordBatch};
use crate::{Dataset, Error, Grouped, Job, Key, Result, Value, panics};

/// The rows of a table, which tasks read in whole partitions.
#[must_use = "a table's rows do nothing until they are written"]
pub struct TableRows {
    table: Table,
    upstream: crate::dataset::Upstream,
}

impl Job {
    /// The table in a folder. See [`Table::open`].
    pub fn read_table(&self, folder: impl AsRef<Path>) -> Result<TableRows> {
        let folder = folder.as_ref();
        let opened = self.remembered(&format!("table {folder:?}"), || {
            let Table { folder, manifest, .. } = Table::open(folder)?;
            Ok(serde_json::to_vec(&(folder, manifest)).expect("it is plain data"))
        })?;
        let (folder, manifest) = serde_json::from_slice(&opened).expect("it was written above");
        let table = Table::new(folder, manifest)?;
        let files = self.read_text(table.partitions().map(|partition| partition.path()));
        let upstream = files.blocks.into_parts().0.by_partition(Partitioning {
            count: table.count(),
            columns: table.key().iter().map(|column| column.name.clone()).collect(),
            types: table.key().iter().map(|column| column.key_type.to_string()).collect(),
        });
        Ok(TableRows { table, upstream })
    }
}

impl TableRows {
    /// The table that they are of.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// All columns, partition by partition.
    pub fn batches(self) -> Dataset<RecordBatch> {
        let columns = (0..self.table.schema().fields().len()).collect();
        self.decode(columns)
    }

    /// Like [`TableRows::batches`], with only these columns, in this order.
    pub fn read(
        self,
        columns: impl IntoIterator<Item = impl Into<Column>>,
    ) -> Result<Dataset<RecordBatch>> {
        find(self.table.schema(), columns).map(|columns| self.decode(columns))
    }

    /// Groups the columns `values` by the table's key. Reducing or combining them needs no shuffle,
    /// nor does joining them with those of a table that is partitioned alike.
    pub fn group_by_key<K: FromScalars + Key<Owned = K> + 'static, V: FromScalars + Value>(
        self,
        values: impl IntoIterator<Item = impl Into<Column>>,
    ) -> Result<Grouped<K, V>> {
        let key: Vec<String> = self.table.key().iter().map(|column| column.name.clone()).collect();
        let mut columns = find(self.table.schema(), key.iter().map(String::as_str))?;
        columns.extend(find(self.table.schema(), values)?);
        check_width::<K>(key.len())?;
        check_width::<V>(columns.len() - key.len())?;
        let grouped = self.decode(columns).group_pairs(|batch, pairs| {
            let named = batch.columns().iter().zip(batch.schema_ref().fields());
            let columns = named.map(|(array, field)| Scalars::new(array, field.name()));
            let (columns, mut values) = (columns.collect::<Result<Vec<_>>>()?, Vec::new());
            for row in 0..batch.num_rows() {
                values.clear();
                values.extend(columns.iter().map(|column| column.get(row)));
                let (key, value) = values.split_at(K::WIDTH);
                let key = K::from_scalars(key).ok_or_else(|| misfit::<K>(key, row))?;
                pairs.emit(key, V::from_scalars(value).ok_or_else(|| misfit::<V>(value, row))?);
            }
            Ok(())
        });
        Ok(grouped.keyed_by(key))
    }

    fn decode(self, columns: Vec<usize>) -> Dataset<RecordBatch> {
        let TableRows { table, upstream } = self;
        // A sample is the table's first rows, whichever tasks have them.
        let rows_before: Vec<u64> = table
            .partitions()
            .scan(0, |sum, partition| Some(std::mem::replace(sum, *sum + partition.rows())))
            .collect();
        upstream.produce(move |attempt, sink: Sink<RecordBatch>| {
            // Nothing can be stolen, so the claims only show progress.
            let (splits, mut claims) = attempt.open_splits(|_, _| None);
            // A join's task has the files of one partition in both tables.
            let mut numbers: Vec<_> = splits.iter().map(|split| number_of(split.name())).collect();
            numbers.dedup();
            let first = table.partition(numbers[0]).path();
            let others = splits.iter().take_while(|split| split.name() != first.to_string_lossy());
            let mut base: u64 = others.map(|split| split.size()).sum();
            for partition in numbers.into_iter().map(|number| table.partition(number)) {
                let path = partition.path();
                let bytes_per_row = partition.bytes() as f64 / partition.rows().max(1) as f64;
                let (block, mut before) = (attempt.workspace.budget.io_block(), 0);
                let wanted = attempt
                    .records_wanted()
                    .saturating_sub(rows_before[partition.number() as usize]);
                if wanted == 0 {
                    break;
                }
                let own = splits.iter().find(|split| split.name() == path.to_string_lossy());
                let file = partition.checked(own.expect("the task has its file").open()?)?;
                for batch in partition.decode(file, columns.clone(), block)? {
                    claims.covers(base + (before as f64 * bytes_per_row) as u64)?;
                    attempt.workspace.check_cancelled()?;
                    let batch = batch?;
                    let rows = (batch.num_rows() as u64).min(wanted - before);
                    let batch = batch.slice(0, rows as usize);
                    attempt.tally.borrow_mut().lines_read += rows;
                    let place = |row: u64| format!("{}, row {}", path.display(), before + row + 1);
                    panics::catch(|| sink(&batch)).map_err(|error| match error {
                        _ if rows == 1 || matches!(error, Error::InBlock(..)) => error.at(place),
                        _ => {
                            error.at(|_| format!("{} or the {} rows after it", place(0), rows - 1))
                        }
                    })?;
                    before += rows;
                    if before == wanted {
                        break;
                    }
                }
                base += partition.bytes();
            }
            Ok(())
        })
    }
}

fn check_width<T: FromScalars>(columns: usize) -> Result<()> {
    let wrong = || format!("{} takes {} columns, not {columns}", type_name::<T>(), T::WIDTH);
    if T::WIDTH == columns { Ok(()) } else { Err(Error::Usage(wrong())) }
}

#[cold]
fn misfit<T>(values: &[Scalar], row: usize) -> Error {
    Error::Record(format!("{:.200} does not fit {}", format!("{values:?}"), type_name::<T>()))
        .in_row(row)
}
