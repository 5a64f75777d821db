//! Makes a table. Rows cross the shuffle in chunks of columns, each for one partition.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trimtab_formats::{Dealer, Target, conform, is_json, to_json, to_text};
use trimtab_io::Part;
use trimtab_shuffle::{Layout, Record, ShuffleWriter};

use super::location::Location;
use super::manifest::{Manifest, Stored};
use super::partition::find;
use super::scalar::Scalars;
use super::{KeyColumn, MOST_PARTITIONS, chunk, key};
use crate::attempt::Attempt;
use crate::dataset::{Sink, append_value, take_value};
use crate::error::excerpt;
use crate::plan::{Destination, Ranging, ShuffleInput, Shuffled};
use crate::rows::arrow_array::ArrayRef;
use crate::rows::arrow_array::cast::AsArray;
use crate::rows::arrow_schema::DataType;
use crate::rows::write::{RowsOutput, resources};
use crate::rows::{Column, ColumnType, Format, RecordBatch, Rows, Schema, SchemaRef, WriteOptions};
use crate::{Dataset, Error, Plan, Result};

impl Rows {
    /// Writes the rows as a table with that many partitions, whole or not at all. Within a partition
    /// they keep their order.
    pub fn write_table(
        self,
        output: impl Into<PathBuf>,
        key: impl IntoIterator<Item = impl Into<Column>>,
        partitions: u32,
    ) -> Result<Plan> {
        let schema = self.schema().clone();
        self.batches().write_table(&schema, output, key, partitions)
    }
}

impl Dataset<RecordBatch> {
    /// Like [`Rows::write_table`]. Every batch is made to fit `schema`.
    pub fn write_table(
        self,
        schema: &Schema,
        output: impl Into<PathBuf>,
        key: impl IntoIterator<Item = impl Into<Column>>,
        partitions: u32,
    ) -> Result<Plan> {
        let output = output.into();
        super::location::refuse_store(&output)?;
        if output == Path::new("-") {
            return Err(Error::Usage(
                "a table is a folder, so it cannot go to standard output".into(),
            ));
        } else if !(1..=MOST_PARTITIONS).contains(&partitions) {
            let why =
                format!("a table has from 1 to {MOST_PARTITIONS} partitions, not {partitions}");
            return Err(Error::Usage(why));
        }
        let shape = Shape::new(schema, find(schema, key)?, partitions)?;
        let columns = shape.key.iter().map(|&index| KeyColumn::of(shape.schema.field(index)));
        let (columns, schema) = (columns.collect::<Result<Vec<_>>>()?, shape.schema.clone());
        let options = WriteOptions { schema: Some(schema.clone()), ..Format::Parquet.into() };
        let rows = RowsOutput::new(&output, options)?;
        let shared = rows.clone();

        let (upstream, produce) = self.into_parts();
        let show = Arc::new(|_: &[u8]| "(a partition's rows)".into());
        let input = ShuffleInput::new(
            Layout::Partitioned,
            Ranging::Partitions(partitions),
            false,
            false,
            show,
        );
        let shuffled = upstream.without_plan().shuffle(input, move |attempt| {
            shuffle_chunks(&shape, attempt, |sink| produce(attempt, sink))
        });
        let chunks = shuffled.produce(move |attempt, sink: Sink<RecordBatch>| {
            let reader = chunk::Reader::new(schema.clone());
            attempt.open_shuffle()?.for_each_key(Layout::Partitioned, |chunks| {
                while let Some(chunk) = chunks.next_value()? {
                    sink(&reader.read(chunk)?)?;
                }
                Ok(())
            })
        });
        let destination = Destination::Arranged(
            Destination::Folder(output).into(),
            Box::new(move |files, notes, job, budget| match job.spec.options.sample {
                Some(_) => shared.arrange(files, job, budget),
                None => arrange(files, notes, columns.clone(), job.must_sync()),
            }),
        );
        Ok(chunks.finish(destination, move |attempt, produce| {
            match attempt.job().spec.options.sample {
                Some(_) => rows.write(attempt, |sink| produce(attempt, sink)),
                None => write_partition(attempt, &rows.written, |sink| produce(attempt, sink)),
            }
        }))
    }
}

/// What is stored, and how it is partitioned.
struct Shape {
    schema: SchemaRef,
    key: Vec<usize>,
    partitions: u32,
}

impl Shape {
    fn new(given: &Schema, key: Vec<usize>, partitions: u32) -> Result<Shape> {
        if key.is_empty() || (1..key.len()).any(|at| key[..at].contains(&key[at])) {
            return Err(Error::Usage("a table's key takes one or more columns, each once".into()));
        }
        let mut fields = given.fields().to_vec();
        for &index in &key {
            if is_json(&fields[index]) || fields[index].data_type() == &DataType::Null {
                fields[index] = ColumnType::Text.field(fields[index].name()).into();
            }
        }
        Ok(Shape { schema: Schema::new(fields).into(), key, partitions })
    }

    /// JSON spells one value in many ways, so in a key it must be a string, and is stored as text.
    fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (mut fields, mut columns) =
            (batch.schema_ref().fields().to_vec(), batch.columns().to_vec());
        for text in self.key.iter().map(|&index| &self.schema.fields()[index]) {
            let found = batch.schema_ref().fields().find(text.name());
            let Some((index, _)) = found.filter(|(_, field)| is_json(field)) else { continue };
            columns[index] = Arc::new(to_json(&columns[index], &fields[index])?);
            let (json, name) = (columns[index].as_string::<i32>(), fields[index].name());
            if let Some(row) =
                json.iter().position(|json| json.is_some_and(|json| !json.starts_with('"')))
            {
                let json = excerpt(json.value(row).as_bytes());
                let why = format!(
                    "the key {name:?} is the JSON {json}, not a string; give it a type such as int with --types"
                );
                return Err(Error::Record(why).in_row(row));
            }
            columns[index] = Arc::new(to_text(&columns[index], &fields[index])?) as ArrayRef;
            fields[index] = ColumnType::Text.field(text.name()).into();
        }
        let batch = RecordBatch::try_new(Schema::new(fields).into(), columns);
        Ok(conform(&batch.map_err(trimtab_formats::Error::from)?, &self.schema)?)
    }
}

/// Writes the rows to a shuffle, as chunks in their partitions.
fn shuffle_chunks(
    shape: &Shape,
    attempt: &Attempt,
    produce: impl FnOnce(Sink<RecordBatch>) -> Result<()>,
) -> Result<Shuffled> {
    let (Shape { schema, key, partitions }, workspace) = (shape, &attempt.workspace);
    let memory = workspace.budget.sort_memory();
    let most_held =
        (memory / 2).min(Dealer::enough_for(*partitions as usize, schema.fields().len()));
    let mut writer = ShuffleWriter::new(Layout::Partitioned, memory - most_held, workspace)?;
    let (mut dealer, mut encoded, mut value) = (Dealer::default(), Vec::new(), Vec::new());
    let mut deal = |dealer: &mut Dealer| -> Result<()> {
        let hands = dealer.deal(*partitions as usize, workspace.budget.io_block());
        for partition in 0..*partitions {
            for rows in hands.chunks(partition) {
                value.clear();
                chunk::write(&rows?, &mut value)?;
                writer.push(partition, Record { key: &[], order: &[], value: &value })?;
            }
        }
        Ok(())
    };
    produce(&mut |batch| {
        let batch = shape.fit(batch)?;
        let key =
            key.iter().map(|&index| Scalars::new(batch.column(index), schema.field(index).name()));
        let key = key.collect::<Result<Vec<_>>>()?;
        let partition =
            |row| key::partition(key.iter().map(|one| one.get(row)), *partitions, &mut encoded);
        dealer.hold(&batch, (0..batch.num_rows()).map(partition))?;
        if dealer.bytes() >= most_held { deal(&mut dealer) } else { Ok(()) }
    })?;
    deal(&mut dealer)?;
    Ok(writer.finish()?)
}

fn write_partition(
    attempt: &Attempt,
    target: &Target,
    produce: impl FnOnce(Sink<RecordBatch>) -> Result<()>,
) -> Result<()> {
    let (path, resources) =
        (attempt.staged_path(), resources(attempt.job(), attempt.workspace.budget));
    let (mut writer, mut rows) = (target.single_writer(&path, resources)?, 0);
    produce(&mut |batch| {
        rows += batch.num_rows() as u64;
        Ok(writer.write(batch)?)
    })?;
    writer.finish()?;
    attempt.tally.borrow_mut().records_written += rows;
    let file = Location::Mounted(path.clone().into()).open()?;
    append_value(&Stored::of_file(&file, &path, rows)?, &mut attempt.tally.borrow_mut().note)
}

/// `files` are those of the partitions' tasks, side by side in the staging folder.
fn arrange(
    files: &[PathBuf],
    mut notes: &[u8],
    key: Vec<KeyColumn>,
    sync: bool,
) -> Result<Vec<Part>> {
    let stored = files.iter().map(|_| take_value(&mut notes)).collect::<Result<_>>()?;
    let staging = files[0].parent().expect("it is in the staging folder");
    Manifest::new(key, stored).write(staging, sync)?;
    let part = |file: &PathBuf| Part::of_format(file.clone(), Format::Parquet.name(), None);
    Ok(files.iter().map(part).collect())
}
