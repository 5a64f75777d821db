use trimtab::{Columns, Job, Plan};

use crate::Files;

/// Count words, or lines by key. Writes: key TAB count
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab count books/ -o words --words
  trimtab count 'logs/*.tsv.gz' -o - --key 1,3")]
pub struct Count {
    #[command(flatten)]
    files: Files,

    /// Count the words between ASCII white space
    #[arg(long, conflicts_with = "key")]
    words: bool,

    /// Count by these tab-separated columns, such as 2 or 1,3 [default: 1]
    #[arg(long, value_name = "COLS", value_parser = plain_columns)]
    key: Option<Columns>,
}

fn plain_columns(text: &str) -> Result<Columns, String> {
    let columns = Some(text.parse::<Columns>()?).filter(Columns::is_plain);
    columns.ok_or("count compares text, so its columns take no type or direction".into())
}

impl Count {
    pub fn plan(self, job: &Job) -> Plan {
        let text = job.read_text(self.files.inputs);
        let ones = match self.words {
            true => text.group_words(),
            false => {
                text.columns(self.key.unwrap_or_else(Columns::first)).group_pairs(|key, pairs| {
                    pairs.emit(key, 1);
                    Ok(())
                })
            }
        };
        // A key of several columns holds tabs, so it is written as it is and not as one field.
        let counts = ones.combine(|total, more| *total += more);
        let lines = counts.format(|(key, count), line| {
            line.extend_from_slice(key);
            line.push(b'\t');
            line.extend_from_slice(itoa::Buffer::new().format(*count).as_bytes());
        });
        lines.write(self.files.output)
    }
}
