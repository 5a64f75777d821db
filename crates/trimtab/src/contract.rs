//! Tries a job's reducer on sample keys, to see whether it keeps the promises that balancing needs.

use trimtab_plan::{KeyRange, Position};

use crate::attempt::Attempt;
use crate::{Error, Result};

/// Of a heavy key, only this many values are tried.
const MOST_VALUES: u64 = 1000;

/// The first values of a sample key.
pub(crate) struct Sample<'a> {
    key: &'a [u8],
    values: u64,
}

impl Sample<'_> {
    fn between(&self, start: u64, end: u64) -> KeyRange {
        let at = |rank| Position { key: self.key.into(), rank };
        KeyRange { start: at(start), end: Some(at(end)) }
    }

    pub fn whole(&self) -> KeyRange {
        self.between(0, self.values)
    }

    pub fn violation(&self, attempt: &Attempt, what: &str) -> Error {
        let place = format!("key {}", attempt.show_key(self.key));
        Error::At(place, Error::Record(format!("the contract check failed: {what}")).into())
    }
}

/// Empty unless this attempt is the one that checks the contract.
pub(crate) fn samples<'a>(attempt: &'a Attempt) -> Result<Vec<Sample<'a>>> {
    let sample = |key: &'a Vec<u8>| {
        let values = trimtab_shuffle::Slice::new(attempt.runs().into(), &KeyRange::of_key(key))?;
        Ok(Sample { key, values: values.records().min(MOST_VALUES) })
    };
    // Under a plan, the pieces of one key have different prefixes.
    let mut shown = std::collections::HashSet::new();
    let keys = attempt.sample_keys().iter().filter(|key| shown.insert(attempt.show_key(key)));
    keys.map(sample).collect()
}

/// Fails unless, for each sample, `join` makes of the results of its pieces the result of the whole.
pub(crate) fn check_cuts<R: PartialEq>(
    attempt: &Attempt,
    reduce: impl Fn(&[KeyRange]) -> Result<R>,
    join: impl Fn(Vec<R>) -> Result<R>,
) -> Result<()> {
    attempt.without_counting(|| {
        for sample in samples(attempt)?.iter().filter(|sample| sample.values > 1) {
            // Uneven pieces, since the mean of the means of equal ones is right by chance.
            let mut cuts = vec![0, 1, sample.values / 3, sample.values];
            cuts.sort_unstable();
            cuts.dedup();
            let pieces = cuts.windows(2).map(|ends| reduce(&[sample.between(ends[0], ends[1])]));
            if join(pieces.collect::<Result<_>>()?)? != reduce(&[sample.whole()])? {
                let what = format!(
                    "its first {} values give one result when reduced whole, and another when cut \
                     (with floats, rounding alone can do that)",
                    sample.values
                );
                return Err(sample.violation(attempt, &what));
            }
        }
        Ok(())
    })
}
