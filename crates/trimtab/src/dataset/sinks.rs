//! The steps that end a job.

use std::any::TypeId;
use std::path::PathBuf;

use trimtab_io::Part;

use super::value::append_value;
use crate::error::excerpt;
use crate::job::BuiltJob;
use crate::plan::Destination;
use crate::{Dataset, Error, Plan, Result, Row, Value};

impl<T: ?Sized + 'static> Dataset<T> {
    /// Writes each record as a line of tab-separated fields, to a new folder or, for `-`, to
    /// standard output. A field with a tab or a newline fails the job, since it would not read back.
    pub fn write_tsv(self, output: impl Into<PathBuf>) -> Plan
    where
        T: Row,
    {
        self.write_records(Destination::of_path(output.into()), |record, out| {
            let start = out.len();
            let fields = record.write_fields(out);
            let row = &out[start..];
            if row.iter().filter(|byte| matches!(byte, b'\t' | b'\n')).count() != fields {
                let row = excerpt(&row[..row.len().saturating_sub(1)]);
                return Err(Error::Record(format!("a field of {row} holds a tab or a newline")));
            }
            out.truncate(out.len() - fields.min(1));
            out.push(b'\n');
            Ok(())
        })
    }

    /// Writes each record as it is, with a newline after it, to a new folder or, for `-`, to
    /// standard output.
    pub fn write_lines(self, output: impl Into<PathBuf>) -> Plan
    where
        T: AsRef<[u8]>,
    {
        self.write_lines_to(Destination::of_path(output.into()))
    }

    /// Like [`Dataset::write_lines`], and the parts' names end in `extension`, such as `jsonl`.
    pub fn write_lines_as(self, output: impl Into<PathBuf>, extension: &'static str) -> Plan
    where
        T: AsRef<[u8]>,
    {
        let name = move |files: &[PathBuf], _: &[u8], job: &BuiltJob, _| {
            let part = |file: &PathBuf| {
                Part::of_format(file.clone(), extension, job.spec.options.compress)
            };
            Ok(files.iter().map(part).collect())
        };
        self.write_lines_to(Destination::Arranged(
            Destination::of_path(output.into()).into(),
            Box::new(name),
        ))
    }

    fn write_lines_to(self, destination: Destination) -> Plan
    where
        T: AsRef<[u8]>,
    {
        self.write_records(destination, |record, out| {
            out.extend_from_slice(record.as_ref());
            out.push(b'\n');
            Ok(())
        })
    }

    /// Gives the records to whoever submitted the job: see [`crate::Summary::records`].
    pub fn collect(self) -> Plan
    where
        T: ToOwned<Owned: Value>,
    {
        let destination = Destination::Caller(TypeId::of::<T::Owned>());
        self.write_records(destination, |record, out| append_value(&record.to_owned(), out))
    }

    fn write_records(
        self,
        destination: Destination,
        append: impl Fn(&T, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static,
    ) -> Plan {
        self.finish(destination, move |attempt, produce| {
            let mut part = attempt.create_part()?;
            let mut records = 0;
            produce(attempt, &mut |record| {
                records += 1;
                append(record, part.buffer()?)
            })?;
            attempt.finish_part(part, records)
        })
    }
}
