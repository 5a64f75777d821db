use std::num::NonZeroU32;

use trimtab::{Contract, Job, Plan, Result, TextGrouping};

use crate::input::Input;
use crate::keys::Keys;
use crate::output::{Made, Output};

const MOST_REDUCERS: u32 = 100_000;

/// Run your own programs as mapper and reducer
#[derive(clap::Args)]
#[command(
    before_help = "A reducer process gets many keys, and may be started any number of times. So a \
    reducer such as `head` or `wc -l`, which answers once per process, gives a result that depends \
    on how the job was cut. Use --per-key for one answer per key, or --reducers 1 for one overall.",
    after_help = "Commands run in bash, and read and write lines. Any failing member of a pipeline \
    fails the task.

Examples:
  trimtab run books/ -o words --map ./mapper.py --reduce ./reducer.py
  trimtab run sales.tsv -o best --order-by 3:int:desc --per-key --reduce 'head -n 10'"
)]
pub struct Run {
    #[command(flatten)]
    pub input: Input,

    #[command(flatten)]
    pub output: Output,

    #[command(flatten)]
    pub programs: Programs,
}

#[derive(clap::Args)]
pub struct Programs {
    /// Turns input lines into records [default: the lines themselves]
    #[arg(long, value_name = "CMD", value_parser = command)]
    map: Option<String>,

    /// Shortens grouped records before the shuffle, zero or more times
    #[arg(long, value_name = "CMD", value_parser = command, requires = "reduce")]
    combine: Option<String>,

    /// Gets the records with each key's together, unchanged
    #[arg(long, value_name = "CMD", value_parser = command)]
    reduce: Option<String>,

    /// Let a heavy key be cut, and the reducer's outputs for the pieces follow each other. Right for
    /// filters and posting lists; wrong for sums, pairs and sessions
    #[arg(long, value_name = "HOW", value_parser = ["concat"], conflicts_with = "merge")]
    chop: Option<String>,

    /// Let a heavy key be cut, and join the reducer's outputs for the pieces with this program. Both
    /// must begin each line with its key
    #[arg(long, value_name = "CMD", value_parser = command, requires = "reduce")]
    merge: Option<String>,

    /// Start the reducer once for each key, with the key in $TRIMTAB_KEY
    #[arg(long, requires = "reduce", conflicts_with = "reducers")]
    per_key: bool,

    /// Start exactly N reducers, each with its keys in order
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_REDUCERS)))]
    pub reducers: Option<u32>,

    /// The columns that are the key, such as 2 or country,year:int; with --map, of its output
    /// [default: 1]
    #[arg(long, value_name = "COLS")]
    key: Option<Keys>,

    /// Order each key's records by columns, each with an optional type (text, int, float, time) and
    /// direction (asc, desc), such as 2:int:desc [default: input order]
    #[arg(long, value_name = "COLS")]
    order_by: Option<Keys>,

    /// Put the keys in order across all parts
    #[arg(long)]
    sorted: bool,
}

/// An unset shell variable would otherwise give a job that succeeds with no output.
fn command(text: &str) -> std::result::Result<String, &'static str> {
    if text.trim().is_empty() { Err("the command is empty") } else { Ok(text.into()) }
}

impl Programs {
    pub fn plan(self, job: &Job, input: Input, output: Output) -> Result<Plan> {
        let Programs {
            map,
            combine,
            reduce,
            chop,
            merge,
            per_key,
            reducers,
            key,
            order_by,
            sorted,
        } = self;
        let asks_for_groups = key.is_some() || order_by.is_some() || reducers.is_some() || sorted;
        let (key, reducers) =
            (key.unwrap_or_else(|| Keys::first(1)), reducers.and_then(NonZeroU32::new));
        let keys: Vec<_> = order_by.iter().chain([&key]).filter(|_| map.is_none()).collect();
        let is_unchanged = map.is_none() && reduce.is_none();
        let lines = input.lines(job, &keys, is_unchanged && output.keeps_json())?;
        let find = |keys: &Keys| if map.is_some() { keys.in_lines() } else { lines.find(keys) };
        let (key, order_by) = (find(&key)?, order_by.as_ref().map(find).transpose()?);
        let (options, schema) = lines.rows.unzip();
        let made =
            Made { input: options.as_ref(), schema: schema.filter(|_| is_unchanged), is_unchanged };
        if is_unchanged && !asks_for_groups {
            return output.write_records(lines.records, made);
        }
        let mut text = lines.records.into_text();
        if let Some(mapper) = &map {
            text = text.pipe(mapper);
            if reduce.is_none() && !asks_for_groups {
                return output.write(text, made);
            }
        }
        let contract =
            merge.map(Contract::Merge).or(chop.map(|_| Contract::Concat)).unwrap_or_default();
        let groups =
            text.group(TextGrouping { key, order_by, sorted, reducers, combine, contract });
        let reduced = match reduce {
            Some(reducer) if per_key => groups.pipe_per_key(&reducer),
            Some(reducer) => groups.pipe(&reducer),
            None => groups.into_text(),
        };
        output.write(reduced, made)
    }
}
