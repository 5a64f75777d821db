use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::ArgPredicate;
use trimtab::console::{self, Flags};
use trimtab::rows::formats::is_json;
use trimtab::table::{self, MOST_PARTITIONS, Partition};
use trimtab::{Error, Job, Jobs, Plan, Result};

use crate::input::Input;
use crate::keys::Keys;

/// Create or describe a partitioned table
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab table create orders.csv -o orders --key user --partitions 16
  trimtab table describe orders")]
pub struct Table {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Create(Box<Create>),
    Describe(Describe),
}

/// Write rows as Parquet files that are partitioned by the hash of a key
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab table create orders.csv -o orders --key user --types user:int,price:float --partitions 16
  trimtab table create 'visits/*.parquet' -o visits --key site,day --partitions 64 --overwrite")]
struct Create {
    #[command(flatten)]
    input: Input,

    /// The folder to create. With --sample, none is needed
    #[arg(short, long, value_name = "TABLE", required = false, required_unless_present = "sample")]
    #[arg(default_value_if("sample", ArgPredicate::IsPresent, "unwritten"))]
    output: PathBuf,

    /// The columns that decide a row's partition, by name or by position from 1
    #[arg(long, value_name = "COLS")]
    key: Keys,

    /// Tables are joined without a shuffle if they have the same number, and keys of the same types
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_PARTITIONS)))]
    partitions: u32,
}

/// Show a table's columns, key and partitions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab table describe orders
  trimtab table describe hbase://gateway/users
  trimtab table describe visits --key example.org --key 2027-01-31")]
struct Describe {
    /// The table's folder, or hbase://HOST/TABLE
    table: PathBuf,

    /// Show only the partition of this key. Give it once for each of the key's columns; \N is null
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    key: Vec<String>,
}

impl Table {
    pub fn run(self, jobs: Jobs, arguments: Vec<OsString>, flags: Flags) -> ExitCode {
        match self.action {
            Action::Create(_) => console::run(jobs, crate::JOB, arguments, flags),
            Action::Describe(describe) => console::exit_code(describe.show()),
        }
    }

    pub fn plan(self, job: &Job) -> Result<Plan> {
        let Action::Create(create) = self.action else {
            return Err(Error::Usage("this command is not a job".into()));
        };
        let Create { input, output, key, partitions } = *create;
        if !key.is_plain() {
            let why = "a table's key has no order; give its columns their types with --types";
            return Err(Error::Usage(why.into()));
        }
        let options = input.row_options(job, &key)?;
        input.read_rows(job, options)?.write_table(output, key.columns(), partitions)
    }
}

impl Describe {
    fn show(self) -> Result<()> {
        let text = match trimtab::hbase::is_table(&self.table) {
            true => crate::regions::describe(&self.table, &self.key)?,
            false => self.of_folder()?,
        };
        crate::print(text)
    }

    fn of_folder(&self) -> Result<String> {
        let table = table::Table::open(&self.table)?;
        Ok(if self.key.is_empty() {
            format!("{}\n{}", overview(&table), listing(table.partitions()))
        } else {
            let key: Vec<_> =
                self.key.iter().map(|value| (value != "\\N").then_some(&value[..])).collect();
            listing([table.partition_of_text(&key)?])
        })
    }
}

fn overview(table: &table::Table) -> String {
    let key = table.key().iter().map(|column| format!("{:?} ({})", column.name, column.key_type));
    let bytes: u64 = table.partitions().map(|partition| partition.bytes()).sum();
    let mut text = format!(
        "key         {}\npartitions  {}\nrows        {}\nbytes       {bytes}\ncolumns\n",
        key.collect::<Vec<_>>().join(", "),
        table.partitions().len(),
        table.rows(),
    );
    for field in table.schema().fields() {
        let holds = if is_json(field) { "JSON".into() } else { field.data_type().to_string() };
        text += &format!("  {:?} {holds}\n", field.name());
    }
    text
}

fn listing(partitions: impl IntoIterator<Item = Partition>) -> String {
    let mut text = format!("partition {:>12} {:>14}  file\n", "rows", "bytes");
    for partition in partitions {
        let (number, rows, bytes) = (partition.number(), partition.rows(), partition.bytes());
        let path = partition.path();
        text += &format!(
            "{number:>9} {rows:>12} {bytes:>14}  {}\n",
            path.file_name().unwrap_or_default().display()
        );
    }
    text
}
