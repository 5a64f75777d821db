//! Rows as your own structs and tuples.

use serde::Serialize;
use serde::de::DeserializeOwned;
use trimtab_formats::records::{BatchBuilder, from_batch};

use super::{ColumnType, RecordBatch, Rows, Schema, SchemaRef};
use crate::dataset::Sink;
use crate::{Dataset, Error, panics};

impl Rows {
    /// Each row as a struct, whose fields are matched to columns by name, or as a tuple of all
    /// columns. Text is parsed as the type asked for, and an empty field is `None` to an `Option`.
    ///
    /// ```
    /// # use trimtab::{Job, Plan, UserResult};
    /// use trimtab::rows::{ColumnType, ReadOptions, WriteOptions};
    ///
    /// fn totals(job: &Job) -> UserResult<Plan> {
    ///     let sales = job.read_rows(["sales.csv"], ReadOptions::default().columns(["shop", "cents"]))?;
    ///     let by_shop = sales.records::<(String, i64)>().group_pairs(|(shop, cents), pairs| {
    ///         pairs.emit(shop.as_str(), *cents);
    ///         Ok(())
    ///     });
    ///     let totals = by_shop.combine(|total, more| *total += more);
    ///     let rows = totals.into_rows([("shop", ColumnType::Text), ("cents", ColumnType::Int)]);
    ///     Ok(rows.write_rows("totals.parquet", WriteOptions::default())?)
    /// }
    /// ```
    pub fn records<T: DeserializeOwned + 'static>(self) -> Dataset<T> {
        self.batches.step(|batch, sink| {
            let mut row = 0;
            let result = panics::catch(|| {
                from_batch(batch)?.try_for_each(|record| sink(&record?).map(|()| row += 1))
            });
            result.map_err(|error| error.in_row(row))
        })
    }
}

impl<T: Serialize + ?Sized + 'static> Dataset<T> {
    /// Each record as a row: a struct, whose fields are matched to columns by name, or a tuple of
    /// all columns. Records pass through JSON, in which a float that is not finite is null.
    pub fn into_rows<'a>(self, columns: impl IntoIterator<Item = (&'a str, ColumnType)>) -> Rows {
        let fields: Vec<_> =
            columns.into_iter().map(|(name, column_type)| column_type.field(name)).collect();
        let (schema, (upstream, produce)) =
            (SchemaRef::new(Schema::new(fields)), self.into_parts());
        let columns = schema.clone();
        let batches = upstream.produce(move |attempt, sink: Sink<RecordBatch>| {
            let (mut builder, size) =
                (BatchBuilder::default(), attempt.workspace.budget.io_block());
            let mut flush = |builder: &mut BatchBuilder| {
                let give =
                    |batch: RecordBatch| if batch.num_rows() > 0 { sink(&batch) } else { Ok(()) };
                // The row at fault was gathered a while ago, so the current record must not get the blame.
                let result = builder.take(&columns).map_err(Error::from).and_then(give);
                result.map_err(|error| error.at(|_| "a row made of a record".into()))
            };
            produce(attempt, &mut |record| {
                if builder.push(record)? < size { Ok(()) } else { flush(&mut builder) }
            })?;
            flush(&mut builder)
        });
        Rows { schema, batches }
    }
}
