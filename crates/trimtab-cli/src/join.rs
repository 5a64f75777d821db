//! `trimtab join`.

use trimtab::rows::arrow_schema::Field;
use trimtab::rows::formats::lines::Fields;
use trimtab::rows::{ColumnType, Rows, Schema};
use trimtab::{BStr, BString, Error, Grouped, Job, Plan, Result};

use crate::input::Input;
use crate::keys::{Keys, plain_keys};
use crate::output::{Made, Output};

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
    /// Keys and values are escaped fields with tabs between them, and a value begins with a tab.
    groups: Grouped<BString, BString>,
    key: Vec<Field>,
    rest: Vec<Field>,
}

impl Side {
    fn new(rows: Rows, keys: &Keys) -> Result<Side> {
        let schema = rows.schema().clone();
        let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
        // An input with no columns has no rows either.
        let key = keys.columns().filter(|_| !names.is_empty()).map(|column| column.find(&names));
        let key = key.collect::<std::result::Result<Vec<_>, _>>().map_err(Error::Usage)?;
        let rest: Vec<_> = (0..names.len()).filter(|index| !key.contains(index)).collect();
        let fields = |indices: &[usize]| {
            indices.iter().map(|&index| schema.field(index).clone().with_nullable(true)).collect()
        };
        let (key_fields, rest_fields) = (fields(&key), fields(&rest));
        let groups = rows.batches().group_pairs(move |batch, pairs| {
            let (columns, mut parts) =
                (Fields::of_batch(batch).map_err(Error::from)?, [Vec::new(), Vec::new()]);
            for row in 0..batch.num_rows() {
                for (part, indices) in parts.iter_mut().zip([&key, &rest]) {
                    part.clear();
                    for &index in indices {
                        part.push(b'\t');
                        columns[index].write(row, part);
                    }
                }
                pairs.emit_as(BStr::new(&parts[0][1..]), &[], &BStr::new(&parts[1]));
            }
            Ok(())
        });
        Ok(Side { groups, key: key_fields, rest: rest_fields })
    }
}

impl Join {
    pub fn plan(self, job: &Job) -> Result<Plan> {
        let left_key = self.key.unwrap_or_else(|| Keys::first(1));
        let keys = [&left_key, self.right_key.as_ref().unwrap_or(&left_key)];
        if keys[0].0.len() != keys[1].0.len() {
            return Err(Error::Usage("--right-key must have as many columns as --key".into()));
        }
        let [left, right] = self.input.sides(job, keys)?;
        let options = left.row_options(job, keys[0])?;
        let left = Side::new(left.read_rows(job, options.clone())?, keys[0])?;
        let right = Side::new(right.read_rows(job, right.row_options(job, keys[1])?)?, keys[1])?;

        let [no_left, no_right] = [&left, &right].map(|side| b"\t\\N".repeat(side.rest.len()));
        let line = |line: &mut Vec<u8>, parts: [&[u8]; 3]| {
            parts.into_iter().for_each(|part| line.extend_from_slice(part));
        };
        let text = match self.how {
            Kind::Inner => left
                .groups
                .join(right.groups)
                .format(move |(key, left, right), out| line(out, [key, left, right])),
            Kind::Left => {
                left.groups.left_join(right.groups).format(move |(key, left, right), out| {
                    line(out, [key, left, right.as_deref().unwrap_or(&no_right)]);
                })
            }
            Kind::Outer => {
                left.groups.outer_join(right.groups).format(move |(key, left, right), out| {
                    let left = left.as_deref().unwrap_or(&no_left);
                    line(out, [key, left, right.as_deref().unwrap_or(&no_right)]);
                })
            }
            Kind::Anti => left
                .groups
                .anti_join(right.groups)
                .format(move |(key, left), out| line(out, [key, left, b""])),
        };

        let mut fields = if left.key.is_empty() { right.key.clone() } else { left.key };
        for (ours, theirs) in fields.iter_mut().zip(right.key).filter(|_| self.how == Kind::Outer) {
            // The right's own keys must not take the left's type, which would turn 007 into 7.
            if *ours != theirs.with_name(ours.name()) {
                *ours = ColumnType::Text.field(ours.name());
            }
        }
        fields.extend(left.rest);
        for field in right.rest.into_iter().filter(|_| self.how != Kind::Anti) {
            let mut name = field.name().clone();
            while fields.iter().any(|field| *field.name() == name) {
                name += "_right";
            }
            fields.push(field.with_name(name));
        }
        let schema = Some(Schema::new(fields).into());
        self.output.write(text, Made { input: Some(&options), schema, is_unchanged: true })
    }
}
