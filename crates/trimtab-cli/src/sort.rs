use trimtab::{Columns, Contract, Job, Plan, TextGrouping};

use crate::Files;

/// Sort lines by their bytes, or by columns. Ties keep their input order
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab sort big.txt -o sorted --memory 2G
  trimtab sort words -o - --key 2:int:desc,1")]
pub struct Sort {
    #[command(flatten)]
    files: Files,

    /// Tab-separated columns, each with an optional type (text, int, float) and direction (asc,
    /// desc), such as 2:int:desc,1 [default: the whole line]
    #[arg(long, value_name = "COLS")]
    key: Option<Columns>,

    /// Compare columns that have no type as numbers; without --key, the first column
    #[arg(long, short)]
    numeric: bool,

    /// Reverse the order
    #[arg(long, short)]
    reverse: bool,
}

impl Sort {
    pub fn plan(self, job: &Job) -> Plan {
        let key = match self.numeric {
            true => self.key.unwrap_or_else(Columns::first).numeric(),
            false => self.key.unwrap_or_else(Columns::whole_line),
        };
        let key = if self.reverse { key.reversed() } else { key };
        let grouping =
            TextGrouping { key, sorted: true, contract: Contract::Concat, ..Default::default() };
        job.read_text(self.files.inputs).group(grouping).into_text().write(self.files.output)
    }
}
