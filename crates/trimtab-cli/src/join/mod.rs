//! `trimtab join`.

mod matching;

use trimtab::rows::arrow_schema::Field;
use trimtab::rows::formats::{is_json, lines::Fields};
use trimtab::rows::{ColumnType, Rows, Schema};
use trimtab::{BStr, BString, Error, Grouped, Job, Plan, Result, Text};

use crate::input::Input;
use crate::keys::{Keys, plain_keys};
use crate::output::{Made, Output};
use matching::Matching;

/// Join two inputs by key. Writes: the key, the left's other columns, the right's
#[derive(clap::Args)]
#[command(
    after_help = "The first INPUT is the left side and the second the right; quote a pattern.

Examples:
  trimtab join orders.csv customers.parquet -o joined --key customer --right-key id --how left
  trimtab join 'visits/*.tsv' robots.txt -o people --how anti"
)]
pub struct Join {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    output: Output,

    /// The columns that must be equal, such as 2 or shop,day [default: 1]
    #[arg(long, value_name = "COLS", value_parser = plain_keys)]
    key: Option<Keys>,

    /// The right side's, if they are not the same
    #[arg(long, value_name = "COLS", value_parser = plain_keys)]
    right_key: Option<Keys>,

    /// Which rows the result has
    #[arg(long, value_name = "KIND", default_value = "inner")]
    how: Kind,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// Each pair of rows with the same key
    Inner,
    /// Also the left rows without a partner
    Left,
    /// Also the rows of either side without one
    Outer,
    /// Only the left rows without one
    Anti,
}

struct Side {
    rows: Rows,
    key: Vec<usize>,
    rest: Vec<usize>,
}

impl Side {
    fn new(rows: Rows, keys: &Keys) -> Result<Side> {
        let names: Vec<_> = rows.schema().fields().iter().map(|field| field.name()).collect();
        // An input with no columns has no rows either.
        let key = keys.columns().filter(|_| !names.is_empty()).map(|column| column.find(&names));
        let key = key.collect::<std::result::Result<Vec<_>, _>>().map_err(Error::Usage)?;
        let rest = (0..names.len()).filter(|index| !key.contains(index)).collect();
        Ok(Side { rows, key, rest })
    }

    fn fields(&self, indices: &[usize]) -> Vec<Field> {
        let field = |&index: &usize| self.rows.schema().field(index).clone().with_nullable(true);
        indices.iter().map(field).collect()
    }

    /// Keys and values are escaped fields with tabs between them, and a value begins with a tab.
    fn group(self, matchings: Vec<Matching>, carries_key: bool) -> Grouped<BString, BString> {
        let Side { rows, key, rest } = self;
        let carried: Vec<_> = key.iter().copied().filter(|_| carries_key).chain(rest).collect();
        rows.batches().group_pairs(move |batch, pairs| {
            let spell = |(&index, how): (&usize, &Matching)| {
                how.spell(batch.column(index), batch.schema_ref().field(index)).map_err(Error::from)
            };
            let verbatim = || std::iter::repeat(&Matching::Verbatim);
            let key = key.iter().zip(matchings.iter().chain(verbatim())).map(spell);
            let value = carried.iter().zip(verbatim()).map(spell);
            let columns: [Vec<Fields>; 2] =
                [key.collect::<Result<_>>()?, value.collect::<Result<_>>()?];
            let mut parts = [Vec::new(), Vec::new()];
            for row in 0..batch.num_rows() {
                for (part, columns) in parts.iter_mut().zip(&columns) {
                    part.clear();
                    for column in columns {
                        part.push(b'\t');
                        column.write(row, part);
                    }
                }
                pairs.emit_as(BStr::new(&parts[0][1..]), &[], &BStr::new(&parts[1]));
            }
            Ok(())
        })
    }
}

impl Kind {
    /// With `carries_key`, the left's values begin with its own spelling of the key.
    fn lines(self, left: Side, right: Side, matchings: Vec<Matching>, carries_key: bool) -> Text {
        let [no_left, no_right] = [&left, &right].map(|side| b"\t\\N".repeat(side.rest.len()));
        let (left, right) =
            (left.group(matchings.clone(), carries_key), right.group(matchings, false));
        let line = move |line: &mut Vec<u8>, [key, left, right]: [&[u8]; 3]| {
            let parts = if carries_key { [b"", &left[1..], right] } else { [key, left, right] };
            parts.into_iter().for_each(|part| line.extend_from_slice(part));
        };
        match self {
            Kind::Inner => left
                .join(right)
                .format(move |(key, left, right), out| line(out, [key, left, right])),
            Kind::Left => left.left_join(right).format(move |(key, left, right), out| {
                line(out, [key, left, right.as_deref().unwrap_or(&no_right)]);
            }),
            Kind::Outer => left.outer_join(right).format(move |(key, left, right), out| {
                let left = left.as_deref().unwrap_or(&no_left);
                line(out, [key, left, right.as_deref().unwrap_or(&no_right)]);
            }),
            Kind::Anti => {
                left.anti_join(right).format(move |(key, left), out| line(out, [key, left, b""]))
            }
        }
    }
}

impl Join {
    pub fn plan(self, job: &Job) -> Result<Plan> {
        let is_by_default = self.key.is_none() && self.right_key.is_none();
        let left_key = self.key.unwrap_or_else(|| Keys::first(1));
        let keys = [&left_key, self.right_key.as_ref().unwrap_or(&left_key)];
        if keys[0].0.len() != keys[1].0.len() {
            return Err(Error::Usage("--right-key must have as many columns as --key".into()));
        }
        let [left, right] = self.input.sides(job, keys)?;
        let options = left.row_options(job, keys[0])?;
        let left = Side::new(left.read_rows(job, options.clone())?, keys[0])?;
        let right = Side::new(right.read_rows(job, right.row_options(job, keys[1])?)?, keys[1])?;
        let (mut fields, right_key) = (left.fields(&left.key), right.fields(&right.key));
        if let (true, [ours], [theirs]) = (is_by_default, &fields[..], &right_key[..])
            && let [ours, theirs] = [ours.name(), theirs.name()]
            && ours != theirs
        {
            let why =
                format!("the sides begin with the columns {ours:?} and {theirs:?}; give --key");
            return Err(Error::Usage(why));
        }
        let matchings =
            fields.iter().zip(&right_key).map(|(ours, theirs)| Matching::of(ours, theirs));
        let matchings = matchings.collect::<Result<Vec<_>>>()?;
        let is_outer = self.how == Kind::Outer;
        let carries_key = !is_outer && matchings.iter().any(|how| *how != Matching::Verbatim);

        if fields.is_empty() {
            fields.clone_from(&right_key);
        }
        for (ours, theirs) in fields.iter_mut().zip(right_key).filter(|_| is_outer) {
            // The right's own keys must not take the left's type, which would turn 007 into 7.
            if !(is_json(ours) && is_json(&theirs)) && *ours != theirs.with_name(ours.name()) {
                *ours = ColumnType::Text.field(ours.name());
            }
        }
        fields.extend(left.fields(&left.rest));
        for field in right.fields(&right.rest).into_iter().filter(|_| self.how != Kind::Anti) {
            let mut name = field.name().clone();
            while fields.iter().any(|field| *field.name() == name) {
                name += "_right";
            }
            fields.push(field.with_name(name));
        }
        let text = self.how.lines(left, right, matchings, carries_key);
        let schema = Some(Schema::new(fields).into());
        self.output.write(text, Made { input: Some(&options), schema, is_unchanged: true })
    }
}
