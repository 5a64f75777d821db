//! Reduce tasks tile their shuffle, and share its cost.

use proptest::prelude::*;
use trimtab_plan::{CostModel, Cutting, Histogram, KeyRange, Load, Mark, Position, Share};

/// One key for each number of records.
fn cutting(records: &[u64], model: &str, may_chop: bool) -> Cutting {
    let mut histogram = Histogram::default();
    histogram.add((0u32..).zip(records).map(|(key, &records)| {
        let own = Load { keys: 1, records, bytes: 0 };
        Mark { key: key.to_be_bytes().into(), own, after: Load::default() }
    }));
    Cutting::new(&histogram, &model.parse::<CostModel>().unwrap(), may_chop)
}

fn costs(shares: &[Share]) -> Vec<f64> {
    shares.iter().map(|share| share.cost).collect()
}

#[test]
fn an_empty_shuffle_is_one_range_of_everything() {
    let shares = cutting(&[], "record=1", false).in_order(4);
    assert_eq!(shares, [Share { ranges: vec![KeyRange::default()], ..Share::default() }]);
}

#[test]
fn a_heavy_key_stands_alone_and_the_rest_is_shared() {
    let shares = cutting(&[10, 1000, 10, 10, 10, 10], "record=1", false).in_order(4);
    assert_eq!(costs(&shares), [10.0, 1000.0, 20.0, 20.0]);
}

#[test]
fn a_chopped_key_is_shared_evenly() {
    let shares = cutting(&[10, 1000, 10, 10, 10], "record=1", true).in_order(4);
    assert_eq!(costs(&shares), [260.0; 4]);
}

#[test]
fn a_superlinear_model_sees_the_key_that_a_linear_one_misses() {
    let mut records = vec![10; 20_000];
    records[7_000] = 2_000;
    let heaviest = |model| {
        let shares = cutting(&records, model, false).for_stealing(4);
        shares.into_iter().find(|share| share.indivisible > 0.0).map(|share| share.ranges)
    };
    assert_eq!(heaviest("record=1"), None);
    assert_eq!(heaviest("power=1").unwrap()[0].start, Position::before(7_000u32.to_be_bytes()));
}

#[test]
fn neighbouring_heavy_keys_are_packed_apart() {
    let records = [&[400, 400, 300, 300][..], &[1; 200]].concat();
    assert_eq!(costs(&cutting(&records, "record=1", false).packed(2)), [800.0, 800.0]);
}

proptest! {
    #[test]
    fn shares_tile_the_shuffle_within_a_key_of_the_best(
        records in prop::collection::vec(prop_oneof![9 => 1..9u64, 1 => 1..9000u64], 0..200),
        count in 1..40usize,
        may_chop: bool,
    ) {
        let cutting = cutting(&records, "record=1", may_chop);
        let total = records.iter().sum::<u64>() as f64;
        let largest = records.iter().copied().max().unwrap_or(0) as f64;
        let packed = cutting.packed(count);
        prop_assert_eq!(packed.len(), count);
        let fair = total / count as f64;
        let bound = if may_chop { 1.1 * fair + 2.0 } else { fair + largest };
        prop_assert!(costs(&packed).iter().all(|&cost| cost <= bound), "{:?}", costs(&packed));
        for shares in [packed, cutting.in_order(count), cutting.for_stealing(count)] {
            prop_assert!((costs(&shares).iter().sum::<f64>() - total).abs() < 1e-6);
            let mut ranges: Vec<KeyRange> = shares.into_iter().flat_map(|share| share.ranges).collect();
            ranges.sort_by(|a, b| a.start.cmp(&b.start));
            let mut next = Some(Position::default());
            for KeyRange { start, end } in ranges {
                prop_assert!(may_chop || start.rank == 0);
                prop_assert_eq!(Some(start), std::mem::replace(&mut next, end));
            }
            prop_assert_eq!(next, None);
        }
    }
}
