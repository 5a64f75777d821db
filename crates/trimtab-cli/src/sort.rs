use trimtab::{Columns, Contract, Job, Plan, Result, TextGrouping};

use crate::input::{Input, Records};
use crate::keys::Keys;
use crate::output::{Made, Output};

/// Sort lines or rows, whole or by columns. Ties keep their input order
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab sort big.txt -o sorted --memory 2G
  trimtab sort words -o - --key 2:int:desc,1
  trimtab sort sales.csv -o sales.parquet --key sold:time --partition-by country")]
pub struct Sort {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    output: Output,

    /// Columns, each with an optional type (text, int, float, time) and direction (asc, desc), such
    /// as 2:int:desc,name [default: the whole line, or all columns]
    #[arg(long, value_name = "COLS")]
    key: Option<Keys>,

    /// Compare columns that have no type as numbers; without --key, the first column
    #[arg(long, short)]
    numeric: bool,

    /// Reverse the order
    #[arg(long, short)]
    reverse: bool,
}

impl Sort {
    pub fn plan(self, job: &Job) -> Result<Plan> {
        let keys = self.key.or(self.numeric.then(|| Keys::first(1)));
        let lines = self.input.lines(job, &Vec::from_iter(&keys), self.output.keeps_json())?;
        let width = lines.rows.as_ref().map_or(0, |(_, schema)| schema.fields().len());
        let keys = keys.or((width > 0).then(|| Keys::first(width)));
        let key = keys.map_or(Ok(Columns::whole_line()), |keys| lines.find(&keys))?;
        let key = if self.numeric { key.numeric() } else { key };
        let key = if self.reverse { key.reversed() } else { key };
        let (input, schema) = lines.rows.unzip();
        let made = Made { input: input.as_ref(), schema, is_unchanged: true };
        let sorted = match lines.records {
            Records::Rows(rows) if self.output.keeps_rows(&made) => Records::Rows(rows.sort(key)?),
            other => {
                let contract = Contract::Concat;
                let grouping = TextGrouping { key, sorted: true, contract, ..Default::default() };
                Records::Text(other.into_text().group(grouping).into_text())
            }
        };
        self.output.write_records(sorted, made)
    }
}
