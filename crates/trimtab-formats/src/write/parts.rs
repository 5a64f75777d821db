//! The files that one task writes. Only one of them is open at a time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};
use trimtab_io::Codec;

use super::file::FileWriter;
use super::{Resources, Target};
use crate::conform::{batch_of, conform_array};
use crate::error::excerpt;
use crate::partition::{LONGEST_NAME, TYPE_KEY, append_folder};
use crate::types::Likely;
use crate::{
    Column, ColumnType, Dealer, Error, Format, Result, conform, is_json, schema_to_bytes, to_text,
};

/// Holding more rows back for their partitions makes files that are large enough already.
const MOST_HELD: usize = 1 << 30;

/// What a task wrote. Its files are named by their index here.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub schemas: Vec<Vec<u8>>,
    /// The folder in the output, and the index of the schema.
    pub files: Vec<(String, usize)>,
}

impl Manifest {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("manifest")
    }

    /// The file may be read back, and only the name tells Hadoop's codecs apart from plain text.
    pub fn file(folder: &Path, index: usize, codec: Option<Codec>) -> PathBuf {
        folder.join(index.to_string()).with_extension(codec.map_or("", Codec::extension))
    }
}

/// Writes batches to files in a folder of its own, for [`Target::arrange`].
///
/// It starts a new file when the schema has to widen. Rows for partitions are held back until the
/// memory is full, and then each partition gets a file.
pub struct PartsWriter<'a> {
    target: &'a Target,
    folder: PathBuf,
    resources: Resources,
    manifest: Manifest,
    /// That of the open file, or of the rows held back.
    schema: Option<SchemaRef>,
    open: Option<FileWriter>,
    dealer: Dealer,
    /// For each folder, its index in `dealt`.
    partitions: BTreeMap<String, u32>,
    dealt: Vec<Vec<RecordBatch>>,
    dealt_bytes: usize,
}

impl<'a> PartsWriter<'a> {
    pub(super) fn create(
        target: &'a Target,
        folder: PathBuf,
        resources: Resources,
    ) -> Result<PartsWriter<'a>> {
        std::fs::create_dir(&folder).map_err(trimtab_io::Error::on("create", &folder))?;
        let (manifest, schema, open, dealer, partitions, dealt, dealt_bytes) = Default::default();
        Ok(PartsWriter {
            target,
            folder,
            resources,
            manifest,
            schema,
            open,
            dealer,
            partitions,
            dealt,
            dealt_bytes,
        })
    }

    /// Appends rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = match &self.target.options.schema {
            Some(schema) => conform(batch, schema)?,
            None => batch.clone(),
        };
        let partition_by = &self.target.options.partition_by;
        let stored = stored(&batch, partition_by, self.target.format)?;
        let stored = self.fit(stored)?;
        if batch.num_rows() == 0 {
            return Ok(());
        } else if partition_by.is_empty() {
            let file = match self.open.take() {
                Some(file) => file,
                None => self.create_file(String::new(), stored.schema_ref())?,
            };
            return self.open.insert(file).write(&stored);
        }
        self.hold(&batch, &stored)?;
        if self.dealer.bytes() + self.dealt_bytes > (self.resources.memory / 2).min(MOST_HELD) {
            self.flush()
        } else if self.dealer.bytes() >= Dealer::enough_for(self.dealt.len(), stored.num_columns())
        {
            self.deal()
        } else {
            Ok(())
        }
    }

    /// Gives the batch the current schema, after widening that if need be.
    fn fit(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let given = batch.schema_ref();
        let schema = match &self.schema {
            Some(schema) if schema == given => return Ok(batch),
            schema => self.target.widen(schema.as_ref().unwrap_or(given), given)?,
        };
        if self.schema.as_ref() != Some(&schema) {
            self.flush()?;
            self.manifest.schemas.push(schema_to_bytes(&schema)?);
        }
        self.target.conform(&batch, self.schema.insert(schema))
    }

    fn hold(&mut self, batch: &RecordBatch, stored: &RecordBatch) -> Result<()> {
        let text = |name| {
            let index = batch.schema_ref().index_of(name)?;
            Ok((name, to_text(batch.column(index), batch.schema_ref().field(index))?))
        };
        let columns = self
            .target
            .options
            .partition_by
            .iter()
            .map(|name| text(name))
            .collect::<Result<Vec<_>>>()?;
        let (mut folder, mut places) = (String::new(), Vec::with_capacity(batch.num_rows()));
        for row in 0..batch.num_rows() {
            folder.clear();
            for (name, values) in &columns {
                let start = folder.len();
                append_folder(name, values.is_valid(row).then(|| values.value(row)), &mut folder);
                if folder.len() - start > LONGEST_NAME {
                    let value = excerpt(values.value(row));
                    return Err(Error::Row(
                        row,
                        format!("column {name:?} is {value}, which is too long to name a folder"),
                    ));
                }
                folder.push('/');
            }
            places.push(self.partitions.get(&folder).copied().unwrap_or_else(|| {
                let partition = self.dealt.len() as u32;
                self.dealt_bytes += folder.len() + 128;
                self.partitions.insert(folder.clone(), partition);
                self.dealt.push(Vec::new());
                partition
            }));
        }
        self.dealer.hold(stored, places)
    }

    fn deal(&mut self) -> Result<()> {
        let hands = self.dealer.deal(self.dealt.len(), self.resources.block);
        for (partition, dealt) in (0..).zip(&mut self.dealt) {
            for chunk in hands.chunks(partition) {
                self.dealt_bytes += dealt.push_mut(chunk?).get_array_memory_size();
            }
        }
        Ok(())
    }

    fn create_file(&mut self, folder: String, schema: &SchemaRef) -> Result<FileWriter> {
        let path = Manifest::file(&self.folder, self.manifest.files.len(), self.resources.codec);
        self.manifest.files.push((folder, self.manifest.schemas.len() - 1));
        FileWriter::create(
            &path,
            self.target,
            schema,
            self.target.parts_have_headers(),
            self.resources,
        )
    }

    fn flush(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |file| file.finish(self.resources.sync))?;
        let Some(schema) = self.schema.clone() else { return Ok(()) };
        // Gathered only as they are written: a chunk for every partition could far outweigh the rows.
        let hands = self.dealer.deal(self.dealt.len(), self.resources.block);
        let mut dealt = std::mem::take(&mut self.dealt);
        self.dealt_bytes = 0;
        for (folder, partition) in std::mem::take(&mut self.partitions) {
            let mut file = self.create_file(folder, &schema)?;
            let earlier = std::mem::take(&mut dealt[partition as usize]);
            for chunk in earlier.into_iter().map(Ok).chain(hands.chunks(partition)) {
                // The row's index would be taken for one in the batch that came last.
                file.write(&chunk?).map_err(|error| match error {
                    Error::Row(_, why) => Error::Batch(why),
                    error => error,
                })?;
            }
            file.finish(self.resources.sync)?;
        }
        Ok(())
    }

    /// Completes its files.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let (path, bytes) = (Manifest::path(&self.folder), serde_json::to_vec(&self.manifest));
        let bytes = bytes.expect("it holds only strings and numbers");
        Ok(std::fs::write(&path, bytes).map_err(trimtab_io::Error::on("write", &path))?)
    }
}

/// Parquet lacks some of Arrow's times, and other readers would take them for integers.
fn parquet_has_instead(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            Some(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        DataType::Time32(TimeUnit::Second) => Some(DataType::Time32(TimeUnit::Millisecond)),
        DataType::Date64 => Some(DataType::Date32),
        _ => None,
    }
}

/// What of a batch goes into files. The types of the columns that name folders go into its metadata.
pub(super) fn stored(
    batch: &RecordBatch,
    partition_by: &[String],
    format: Format,
) -> Result<RecordBatch> {
    let given = batch.schema_ref().fields();
    let names: Vec<_> = given.iter().map(|field| field.name()).collect();
    if let Some(index) = (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
        return Err(Error::Batch(format!("two columns are named {:?}", names[index])));
    }
    let mut metadata = arrow_schema::Metadata::default();
    for name in partition_by {
        let field = &given[Column::from(&name[..]).find(&names).map_err(Error::Batch)?];
        if field.data_type().is_primitive() || field.data_type() == &DataType::Boolean {
            metadata.insert(format!("{TYPE_KEY}{name}"), field.data_type().to_string());
        }
    }
    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (field, array) in
        given.iter().zip(batch.columns()).filter(|(field, _)| !partition_by.contains(field.name()))
    {
        if format == Format::Parquet && is_json(field) && Likely::of(field) == Some(Likely::Strings)
        {
            let is_other = |json: Option<&str>| {
                json.is_some_and(|json| crate::render::json_string(json).is_none())
            };
            if let Some(row) =
                array.as_string_opt::<i32>().and_then(|json| json.iter().position(is_other))
            {
                let (name, json) = (field.name(), excerpt(array.as_string::<i32>().value(row)));
                return Err(Error::Row(
                    row,
                    format!(
                        "column {name:?} began with strings, but now is the JSON {json}; give it the type text or json with --types"
                    ),
                ));
            }
            fields.push(Arc::new(ColumnType::Text.field(field.name())));
            columns.push(Arc::new(to_text(array, field)?));
        } else if let Some(usual) =
            parquet_has_instead(field.data_type()).filter(|_| format == Format::Parquet)
        {
            let usual = field.as_ref().clone().with_data_type(usual);
            columns.push(conform_array(array, field, &usual)?);
            fields.push(usual.into());
        } else {
            fields.push(field.clone());
            columns.push(array.clone());
        }
    }
    if fields.is_empty() && !partition_by.is_empty() {
        return Err(Error::Batch(
            "all columns name folders, which leaves none for the files".into(),
        ));
    }
    batch_of(&Schema::new(fields).with_metadata(metadata).into(), columns, batch.num_rows())
}
