//! Regions as a job's input.

use std::path::PathBuf;

use trimtab_io::Split;
use trimtab_io::hbase::{Limits, Scanner};

use super::batches::Decoder;
use super::records::{keep_first, place, write_lines};
use super::{Row, Scan, is_table};
use crate::attempt::Attempt;
use crate::dataset::Sink;
use crate::rows::{ReadOptions, RecordBatch, Rows};
use crate::{Error, Job, Result, panics, remote};

/// Counts the requests that were made again, from after the last whole row.
const RESUMED: &str = "HBase scans resumed";

/// Gives each page of a region to `each`, whose errors may name one of its records. It stops
/// when the attempt has all of a sample.
fn for_each_page(
    attempt: &Attempt,
    split: &Split,
    mut each: impl FnMut(&Scan, &[Row]) -> Result<()>,
) -> Result<()> {
    let (scan, workspace) = (Scan::of_path(split.name())?, &attempt.workspace);
    let limits = Limits {
        page_bytes: Limits::default().page_bytes.min(remote::ahead(workspace.budget) as usize / 2),
        row_bytes: workspace.budget.record_limit(),
        growing: &|held| workspace.make_room_for(held),
        is_cancelled: &|| workspace.check_cancelled().is_err(),
    };
    let (layout, mut pages) = (scan.layout(), Scanner::new(scan.clone(), limits, split.route()));
    let wanted = || attempt.records_wanted().saturating_sub(attempt.tally.borrow().lines_read);
    while wanted() > 0
        && let Some(mut page) = pages.next().transpose()?
    {
        let records = keep_first(wanted(), layout, &mut page);
        attempt.tally.borrow_mut().lines_read += records;
        panics::catch(|| each(&scan, &page)).map_err(|error| match error {
            _ if page.len() == 1 || matches!(error, Error::InBlock(..)) => {
                error.at(|record| place(&scan, layout, &page, record))
            }
            _ => error.at(|_| {
                format!("{} or the {} rows after it", scan.place(&page[0].key), page.len() - 1)
            }),
        })?;
    }
    if pages.resumes() > 0 {
        attempt.tally.borrow_mut().count(RESUMED, pages.resumes() as i64);
    }
    Ok(())
}

/// A region's records as blocks of lines.
pub(crate) fn read_lines(attempt: &Attempt, split: &Split, sink: Sink<[u8]>) -> Result<()> {
    let mut block = Vec::new();
    for_each_page(attempt, split, |scan, page| {
        block.clear();
        write_lines(scan, page, &mut block);
        sink(&block)
    })
}

/// See [`Job::read_rows`]. The URLs alone give the columns.
pub(crate) fn read_rows(job: &Job, inputs: &[PathBuf], options: &ReadOptions) -> Result<Rows> {
    if let Some(file) = inputs.iter().find(|input| !is_table(input)) {
        let file = file.display();
        return Err(Error::Usage(format!("{file} and HBase cannot be one input of rows")));
    }
    let decoder_of = |input| Decoder::new(&Scan::of_path(input)?, options);
    let decoder = decoder_of(&inputs[0])?;
    for input in &inputs[1..] {
        if decoder_of(input)? != decoder {
            let (first, other) = (inputs[0].display(), input.display());
            return Err(Error::Usage(format!("{first} and {other} have different columns")));
        }
    }
    let (schema, (upstream, _)) =
        (decoder.schema.clone(), job.read_text(inputs).blocks.into_parts());
    let batches = upstream.produce(move |attempt, sink: Sink<RecordBatch>| {
        // A region has no size, so there is nowhere to cut it.
        attempt.open_splits(|_, _| None).0.iter().try_for_each(|split| {
            for_each_page(attempt, split, |scan, page| sink(&decoder.decode(scan, page)?))
        })
    });
    Ok(Rows { schema, batches })
}
