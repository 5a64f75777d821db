//! Each row as bytes of its own, so that rows can change places without becoming text.

use arrow_array::RecordBatch;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{Schema, SchemaRef};

use crate::conform::batch_of;
use crate::{Result, conform};

/// Takes batches of one schema apart, and puts their rows together again.
pub struct RowCodec {
    schema: SchemaRef,
    converter: RowConverter,
}

/// The rows of one batch.
pub struct EncodedRows(Rows);

impl EncodedRows {
    /// The bytes of the row with this index. A row without columns has none.
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        if row < self.0.num_rows() { self.0.row(row).data() } else { &[] }
    }
}

impl RowCodec {
    /// For batches that [`conform`] to this schema.
    pub fn new(schema: SchemaRef) -> Result<RowCodec> {
        let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        Ok(RowCodec { converter: RowConverter::new(fields.collect())?, schema })
    }

    /// Takes a batch apart.
    pub fn encode(&self, batch: &RecordBatch) -> Result<EncodedRows> {
        Ok(EncodedRows(self.converter.convert_columns(conform(batch, &self.schema)?.columns())?))
    }

    /// Makes a batch of rows that [`RowCodec::encode`] gave. Other bytes may make it panic.
    pub fn decode<'a>(&self, rows: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<RecordBatch> {
        let (count, parser) = (rows.len(), self.converter.parser());
        let rows: Vec<_> = rows.collect();
        let columns = self.converter.convert_rows(rows.iter().map(|row| parser.parse(row)))?;
        // A dictionary comes back as its values.
        let fields = self.schema.fields().iter().zip(&columns).map(|(field, column)| {
            field.as_ref().clone().with_data_type(column.data_type().clone())
        });
        let found = Schema::new_with_metadata(Vec::from_iter(fields), self.schema.metadata.clone());
        conform(&batch_of(&found.into(), columns, count)?, &self.schema)
    }
}
