//! One Parquet file, read or written as batches.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterProperties;
use trimtab_io::{Codec, Input};

use crate::parquet_bytes::ParquetBytes;
use crate::{Error, Result, int96};

const BATCH_ROWS: usize = 8 << 10;
const LARGEST_ROW_GROUP: usize = 64 << 20;
const ROW_GROUP_ROWS: usize = 256 << 10;
/// A larger one falls out of the cache, and is of a column that gains little from it.
const LARGEST_DICTIONARY: usize = 256 << 10;

/// A Parquet file whose footer has been read.
pub struct ParquetReader {
    name: String,
    bytes: ParquetBytes,
    builder: ParquetRecordBatchReaderBuilder<ParquetBytes>,
}

fn unreadable(name: &str, file: &Input, cause: impl std::fmt::Display) -> Error {
    if let Some(cause) = file.failure() {
        return trimtab_io::Error::on("read", name.as_ref())(cause).into();
    }
    let mut start = [0; 4];
    if file.read_exact_at(&mut start, 0).is_ok() && start == *b"PARE" {
        return Error::at(name, "it is encrypted, and trimtab cannot decrypt Parquet");
    }
    // Not by its name, since `.parquet.gzip` often means that the pages are.
    if let Ok(Some(codec)) = Codec::of_file("".as_ref(), file) {
        return Error::at(
            name,
            format!("the whole file is compressed with {codec}; unpack it first"),
        );
    }
    Error::at(name, format!("it is not Parquet, or is truncated or damaged ({cause})"))
}

fn check_codec(name: &str, chunk: &ColumnChunkMetaData) -> Result<()> {
    let why = "it is compressed with LZO, which trimtab lacks; write it again with another codec";
    if chunk.compression() == Compression::LZO { Err(Error::at(name, why)) } else { Ok(()) }
}

/// Whether a local file is Parquet, whatever its name. Nothing is taken out of a pipe.
pub fn begins_as_parquet(path: &Path) -> bool {
    let mut start = [0; 5];
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    file.is_some_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == trimtab_io::PARQUET_START
}

impl ParquetReader {
    /// Opens the file.
    pub fn open(path: &Path) -> Result<ParquetReader> {
        let file = File::open(path).map_err(trimtab_io::Error::on("read", path))?;
        ParquetReader::of_file(file.into(), &path.display().to_string())
    }

    /// Of a file that is open already, and that messages call `name`.
    pub fn of_file(file: Input, name: &str) -> Result<ParquetReader> {
        let bytes =
            ParquetBytes::new(file).map_err(trimtab_io::Error::on("read", name.as_ref()))?;
        let footer = ArrowReaderMetadata::load(&bytes, Default::default())
            .and_then(int96::in_microseconds)
            .map_err(|cause| unreadable(name, &bytes.input, cause))?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), footer);
        Ok(ParquetReader { name: name.into(), bytes, builder })
    }

    /// Of all its columns.
    pub fn schema(&self) -> &SchemaRef {
        self.builder.schema()
    }

    /// How many rows it has.
    pub fn rows(&self) -> u64 {
        self.builder.metadata().row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    /// All its rows.
    pub fn batches(self) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let (columns, rows): (Vec<_>, _) =
            ((0..self.schema().fields().len()).collect(), self.rows());
        self.read(&columns, 0..rows, 1 << 20)
    }

    /// Some rows of the columns with these indices, which come in the file's order, in batches of
    /// about `batch_bytes`. Other columns and row groups are not read.
    pub fn read(
        self,
        columns: &[usize],
        rows: Range<u64>,
        batch_bytes: usize,
    ) -> Result<ParquetBatches> {
        let ParquetReader { name, bytes: file, builder } = self;
        let mask = ProjectionMask::roots(builder.parquet_schema(), columns.iter().copied());
        let (mut groups, mut start, mut skipped, mut row_bytes) = (Vec::new(), 0, 0, 1);
        for (index, group) in builder.metadata().row_groups().iter().enumerate() {
            let end = start + group.num_rows() as u64;
            if start.max(rows.start) < end.min(rows.end) {
                groups.push(index);
                skipped += rows.start.saturating_sub(start);
                let read = group
                    .columns()
                    .iter()
                    .enumerate()
                    .filter(|(leaf, _)| mask.leaf_included(*leaf));
                read.clone().try_for_each(|(_, chunk)| check_codec(&name, chunk))?;
                file.will_read(
                    index,
                    read.clone().map(|(_, chunk)| {
                        let start = chunk.dictionary_page_offset();
                        let start = start.unwrap_or(chunk.data_page_offset()) as u64;
                        start..start.saturating_add(chunk.compressed_size() as u64)
                    }),
                );
                let bytes = read.map(|(_, chunk)| {
                    chunk
                        .uncompressed_size()
                        .max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0))
                });
                row_bytes = row_bytes.max(bytes.fold(0, i64::saturating_add) / group.num_rows());
            }
            start = end;
        }
        let mut builder = builder
            .with_projection(mask)
            .with_row_groups(groups)
            .with_batch_size((batch_bytes / row_bytes as usize).clamp(1, BATCH_ROWS));
        if skipped > 0 {
            builder = builder.with_offset(skipped as usize);
        }
        let reader = builder.build().map_err(|cause| unreadable(&name, &file.input, cause))?;
        let left = rows.end.min(start).saturating_sub(rows.start);
        Ok(ParquetBatches { name, file: file.input, reader, left })
    }
}

/// See [`ParquetReader::read`].
pub struct ParquetBatches {
    name: String,
    file: Input,
    reader: ParquetRecordBatchReader,
    left: u64,
}

impl Iterator for ParquetBatches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        let left = std::mem::take(&mut self.left);
        Some(match (left > 0).then(|| self.reader.next())? {
            Some(Ok(batch)) => {
                let rows = left.min(batch.num_rows() as u64);
                self.left = left - rows;
                Ok(batch.slice(0, rows as usize))
            }
            Some(Err(cause)) => Err(unreadable(&self.name, &self.file, cause)),
            None => {
                Err(unreadable(&self.name, &self.file, "it has fewer rows than its footer says"))
            }
        })
    }
}

/// A Parquet file being written.
pub struct ParquetWriter {
    path: PathBuf,
    writer: ArrowWriter<File>,
    memory: usize,
}

fn unwritable(path: &Path) -> impl Fn(ParquetError) -> Error {
    move |cause| match cause {
        ParquetError::External(cause) => {
            trimtab_io::Error::on("write", path)(std::io::Error::other(cause)).into()
        }
        cause => Error::Batch(format!("these rows cannot be written as Parquet: {cause}")),
    }
}

impl ParquetWriter {
    /// Creates a new file. Its pages are compressed with `codec`, or else with Snappy, and it holds
    /// at most about `memory` bytes of them back.
    pub fn create(
        path: &Path,
        schema: SchemaRef,
        codec: Option<Codec>,
        memory: usize,
    ) -> Result<ParquetWriter> {
        let properties = WriterProperties::builder()
            .set_compression(compression(codec)?)
            .set_dictionary_page_size_limit(LARGEST_DICTIONARY)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        let file = File::create_new(path).map_err(trimtab_io::Error::on("create", path))?;
        let writer = ArrowWriter::try_new(file, schema, Some(properties.build()))
            .map_err(unwritable(path))?;
        Ok(ParquetWriter { path: path.into(), writer, memory: memory.min(LARGEST_ROW_GROUP) })
    }

    /// Appends rows that have the file's schema.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(unwritable(&self.path))?;
        if self.writer.in_progress_size() >= self.memory / 2 {
            self.writer.flush().map_err(unwritable(&self.path))?;
        }
        Ok(())
    }

    /// Completes the file and, with `sync`, waits until it is on the disk.
    pub fn finish(self, sync: bool) -> Result<()> {
        let file = self.writer.into_inner().map_err(unwritable(&self.path))?;
        if sync {
            file.sync_all().map_err(trimtab_io::Error::on("write", &self.path))?;
        }
        Ok(())
    }
}

pub(crate) fn compression(codec: Option<Codec>) -> Result<Compression> {
    match codec {
        None => Ok(Compression::SNAPPY),
        Some(Codec::Gzip) => Ok(Compression::GZIP(Default::default())),
        Some(Codec::Zstd) => Ok(Compression::ZSTD(Default::default())),
        Some(Codec::Snappy) => Ok(Compression::SNAPPY),
        Some(Codec::Lz4) => Ok(Compression::LZ4_RAW),
        Some(codec @ (Codec::Bzip2 | Codec::Deflate)) => {
            Err(Error::Options(format!("Parquet has no {codec}; compress with zstd or gzip")))
        }
    }
}
