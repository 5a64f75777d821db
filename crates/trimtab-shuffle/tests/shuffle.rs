//! The shuffle against a stable sort of all records.

use std::collections::BTreeMap;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use trimtab_plan::{CostModel, Cutting, Histogram, KeyRange, Position};
use trimtab_shuffle::{
    Budget, CombineTable, Groups, HeldMemory, Layout, Merge, Record, Run, ShuffleWriter, Slice,
    Workspace, stable_hash,
};

struct Row {
    key: Vec<u8>,
    order: Vec<u8>,
    value: Vec<u8>,
}

#[derive(Clone, Debug)]
struct Shape {
    seed: u8,
    rows: usize,
    keys: u64,
    shared_prefix: usize,
    orders: u64,
    ascending: bool,
}

/// Bytes of a four-letter alphabet, so that many are prefixes of each other.
fn spell(mut number: u64, prefix: usize) -> Vec<u8> {
    let mut bytes = vec![b'p'; prefix];
    while number > 0 {
        bytes.push([0, 1, b'a', 255][(number - 1) as usize % 4]);
        number = (number - 1) / 4;
    }
    bytes
}

fn rows(shape: &Shape) -> Vec<Row> {
    let mut rng = TestRng::from_seed(RngAlgorithm::XorShift, &[shape.seed | 1; 16]);
    let row = |position: usize| {
        let prefix = if rng.next_u32().is_multiple_of(9000) { 0 } else { shape.shared_prefix };
        let key = spell((rng.next_u64() % shape.keys) >> (rng.next_u32() % 8), prefix);
        let order = spell(rng.next_u64() % shape.orders, 0);
        let repeats = if rng.next_u32().is_multiple_of(500) { 1300 } else { 1 };
        Row { key, order, value: position.to_le_bytes().repeat(repeats) }
    };
    let mut rows: Vec<Row> = (0..shape.rows).map(row).collect();
    if shape.ascending {
        rows.sort_by(|a, b| a.key.cmp(&b.key));
    }
    rows
}

fn shapes() -> impl Strategy<Value = Shape> {
    let counts = || prop::sample::select(&[1, 3, 500, u64::MAX][..]);
    let prefixes = prop::sample::select(&[0, 0, 5, 40, 300][..]);
    (
        any::<u8>(),
        prop_oneof![0..40usize, 0..40_000usize],
        counts(),
        prefixes,
        counts(),
        any::<bool>(),
    )
        .prop_map(|(seed, rows, keys, shared_prefix, orders, ascending)| Shape {
            seed,
            rows,
            keys,
            shared_prefix,
            orders,
            ascending,
        })
}

fn partition(key: &[u8]) -> u32 {
    key.len() as u32 % 3
}

struct Node {
    folder: tempfile::TempDir,
    budget: Budget,
    held: Option<HeldMemory>,
}

impl Node {
    fn new(memory: usize, holds: bool) -> Node {
        let budget = Budget::new(memory, 1).unwrap();
        Node {
            folder: tempfile::tempdir().unwrap(),
            budget,
            held: holds.then(|| HeldMemory::new(budget)),
        }
    }

    fn workspace(&self, name: String) -> Workspace {
        let folder = self.folder.path().join(name);
        Workspace::new(self.budget, self.held.clone(), folder, Default::default())
    }

    fn map(&self, rows: &[Row], layout: Layout, tasks: usize) -> (Vec<Run>, Histogram) {
        let (mut runs, mut histogram) = (Vec::new(), Histogram::default());
        for (task, rows) in rows.chunks(rows.len() / tasks + 1).enumerate() {
            let workspace = self.workspace(format!("map-{task}"));
            let mut writer =
                ShuffleWriter::new(layout, self.budget.sort_memory(), &workspace).unwrap();
            let records: Vec<_> =
                rows.iter().map(|Row { key, order, value }| Record { key, order, value }).collect();
            for batch in records.chunks(100) {
                if layout == Layout::Partitioned {
                    batch
                        .iter()
                        .for_each(|&record| writer.push(partition(record.key), record).unwrap());
                } else {
                    writer.push_batch(batch).unwrap();
                }
            }
            let (more, marks) = writer.finish().unwrap();
            runs.extend(more);
            histogram.add(marks.into_marks());
        }
        (runs, histogram)
    }
}

#[test]
fn too_many_runs_are_merged_in_passes() {
    let shape =
        Shape { seed: 1, rows: 9000, keys: 500, shared_prefix: 0, orders: 1, ascending: false };
    let node = Node::new(64 << 10, false);
    let (runs, _) = node.map(&rows(&shape), Layout::Hashed, 200);
    let first_pass: u64 = 9000 * 8;
    let workspace = node.workspace("reduce".into());
    Slice::new(runs, &KeyRange::default()).unwrap().open(&workspace).unwrap();
    assert!(workspace.spilled_bytes() > 2 * first_pass);
}

#[test]
fn repeated_records_keep_their_number_and_their_order() {
    let mut rng = TestRng::from_seed(RngAlgorithm::XorShift, &[5; 16]);
    let mut row = |_| {
        let key = spell((rng.next_u64() % 90_000) >> (rng.next_u32() % 20), 0);
        let value = match rng.next_u32() % 600 {
            0 => b"too long to be remembered".into(),
            1..4 => spell(rng.next_u64() % 6, 0),
            _ => Vec::new(),
        };
        Row { key, order: Vec::new(), value }
    };
    let mut rows: Vec<Row> = (0..1_500_000).map(&mut row).collect();
    let node = Node::new(40 << 20, true);
    let (runs, histogram) = node.map(&rows, Layout::Sorted, 2);
    assert_eq!(histogram.total().records, rows.len() as u64);
    rows.sort_by(|a, b| a.key.cmp(&b.key));
    let mut merge = Merge::of(runs).unwrap();
    let (mut owed, mut skipped) = (0, 0);
    for Row { key, order, value } in &rows {
        if owed == 0 {
            assert!(merge.advance().unwrap());
            owed = 1 + merge.skip_copies(rng.next_u64() % 40);
            skipped += owed - 1;
        }
        assert!(merge.record() == Record { key, order, value });
        owed -= 1;
    }
    assert!(owed == 0 && !merge.advance().unwrap() && skipped > 10_000);
}

#[test]
fn a_damaged_run_is_an_error() {
    let shape = Shape { seed: 1, rows: 50, keys: 9, shared_prefix: 0, orders: 1, ascending: false };
    let node = Node::new(1 << 20, false);
    let (runs, _) = node.map(&rows(&shape), Layout::Sorted, 1);
    let path = node.folder.path().join("map-0/run-0");
    let intact = std::fs::read(&path).unwrap();
    for at in 0..intact.len() {
        let mut damaged = intact.clone();
        damaged[at] ^= 0x10;
        std::fs::write(&path, damaged).unwrap();
        let read_all = || {
            let mut merge = Merge::of(runs.clone())?;
            while merge.advance()? {}
            trimtab_shuffle::Result::Ok(())
        };
        assert!(read_all().is_err(), "byte {at}");
    }
}

#[test]
fn a_search_that_damage_misleads_is_an_error() {
    let row = |key| Row { key: vec![key], order: Vec::new(), value: vec![0; 150] };
    let node = Node::new(64 << 10, false);
    let (runs, _) = node.map(&Vec::from_iter((0..12).map(row)), Layout::Sorted, 1);
    let (path, workspace) = (node.folder.path().join("map-0/run-0"), node.workspace("r".into()));
    let read = |keys: Range<u8>| {
        let [start, end] = [keys.start, keys.end].map(|key| Position::before([key]));
        // As in a job, the last range has no end, so that each block is read by someone.
        let end = (keys.end < 12).then_some(end);
        let slice = Slice::new(runs.clone(), &KeyRange { start, end })?;
        slice.cut(1..slice.records(), slice.records() / 2, true)?;
        let mut merge = slice.open(&workspace)?;
        (0..slice.records()).try_for_each(|_| merge.advance().map(drop))
    };
    let intact = std::fs::read(&path).unwrap();
    let index = intact.len() - 4 * 32 - 8;
    let first_keys = (0..4).map(|block| block * 3 * 154 + 3);
    for at in first_keys.chain(index..intact.len()) {
        for flip in [1, 2, 4, 8, 0xff] {
            let mut damaged = intact.clone();
            damaged[at] ^= flip;
            std::fs::write(&path, damaged).unwrap();
            let results = [0..3, 3..4, 4..9, 9..12].map(read);
            assert!(results.iter().any(Result::is_err), "byte {at}");
        }
    }
}

/// The tasks beside it may be done, so a task must itself notice the damage that would move its ends.
#[test]
fn damage_outside_a_range_never_moves_its_ends() {
    // Blocks of several records, and records that are blocks of their own.
    for value_size in [1500, 5000] {
        let row = |key| Row { key: vec![key], order: Vec::new(), value: vec![7; value_size] };
        let rows: Vec<_> = (0..12).map(|number| row(2 * number)).collect();
        let node = Node::new(4 << 20, false);
        let (runs, _) = node.map(&rows, Layout::Sorted, 1);
        let path = node.folder.path().join("map-0/run-0");
        let intact = std::fs::read(&path).unwrap();
        let mut refusals = 0;
        for at in (0..intact.len()).filter(|&at| intact[at] != 7) {
            let mut damaged = intact.clone();
            damaged[at] ^= 0x10;
            std::fs::write(&path, damaged).unwrap();
            for end in 1..24u8 {
                let range = KeyRange { end: Some(Position::before([end])), ..KeyRange::default() };
                match Slice::new(runs.clone(), &range) {
                    Ok(slice) => {
                        assert_eq!(slice.records(), u64::from(end.div_ceil(2)), "byte {at}")
                    }
                    Err(_) => refusals += 1,
                }
            }
        }
        assert!(runs.len() == 1 && refusals > 0);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 120,
        max_shrink_iters: 20,
        ..Default::default()
    })]

    #[test]
    fn groups_come_in_order_whatever_the_memory_and_cuts(
        shape in shapes(),
        layout in prop::sample::select(&[Layout::Sorted, Layout::Hashed, Layout::Partitioned][..]),
        memory in prop::sample::select(&[44 << 10, 1 << 20, 24 << 20, 1 << 30][..]),
        holds: bool,
        maps in 1..4usize,
        reducers in 1..6usize,
        may_chop: bool,
        steal_at in 1..100u64,
    ) {
        let mut rows = rows(&shape);
        let node = Node::new(memory, holds);
        let (runs, histogram) = node.map(&rows, layout, maps);
        prop_assert_eq!(histogram.total().records, rows.len() as u64);

        let place = |key: &[u8]| match layout {
            Layout::Sorted => 0,
            Layout::Hashed => (stable_hash(key) >> 32) as u32,
            Layout::Partitioned => partition(key),
        };
        rows.sort_by_cached_key(|row| (place(&row.key), row.key.clone(), row.order.clone()));
        let mut ranges = Vec::new();
        for share in Cutting::new(&histogram, &CostModel::default(), may_chop).in_order(reducers) {
            let KeyRange { start, end } = share.ranges[0].clone();
            let slice = Slice::new(runs.clone(), &share.ranges[0]).unwrap();
            let wanted = slice.records() * steal_at / 100;
            match slice.cut(1..slice.records(), wanted, may_chop).unwrap() {
                Some((before, cut)) => {
                    let head = KeyRange { start, end: Some(cut.clone()) };
                    prop_assert_eq!(Slice::new(runs.clone(), &head).unwrap().records(), before);
                    ranges.extend([head, KeyRange { start: cut, end }]);
                }
                None => {
                    prop_assert!(!may_chop || wanted == 0);
                    ranges.push(KeyRange { start, end });
                }
            }
        }
        let mut expected = rows.iter();
        let mut last_key = None;
        for (task, range) in ranges.iter().enumerate() {
            let workspace = node.workspace(format!("reduce-{task}"));
            let slice = Slice::new(runs.clone(), range).unwrap();
            let mut groups = Groups::new(slice.open(&workspace).unwrap(), layout).unwrap();
            while groups.records_read() < slice.records() {
                prop_assert!(groups.next_key().unwrap());
                let key = groups.key().to_vec();
                let is_chopped = last_key.replace(key.clone()) == Some(key.clone());
                prop_assert!(!is_chopped || (may_chop && groups.records_read() == 0));
                while groups.records_read() < slice.records()
                    && let Some(value) = groups.next_value().unwrap()
                {
                    let row = expected.next().unwrap();
                    prop_assert!(key == row.key && value == row.value);
                }
            }
        }
        prop_assert!(expected.next().is_none());
    }

    #[test]
    fn combining_keeps_each_keys_values_in_order(
        shape in shapes(),
        limit in prop::sample::select(&[1, 100 << 10, 1 << 30][..]),
    ) {
        let (mut expected, mut combined) = (BTreeMap::new(), BTreeMap::new());
        let mut table = CombineTable::<Vec<usize>>::new(limit);
        let mut take = |key: &[u8], more| {
            combined.entry(key.to_vec()).or_insert(Vec::new()).extend(more);
            Ok::<(), ()>(())
        };
        for (position, row) in rows(&shape).into_iter().enumerate() {
            let followed = [&row.key[..], &[position as u8; 16]].concat();
            let is_due = match row.key.len() {
                length @ ..16 if position % 2 == 0 => {
                    table.stage_start_of(followed.first_chunk().unwrap(), length, vec![position], 8)
                }
                _ => table.stage(&row.key, vec![position], 8),
            };
            if is_due && table.absorb(Extend::extend) {
                table.drain(&mut take).unwrap();
            }
            expected.entry(row.key).or_insert(Vec::new()).push(position);
        }
        table.absorb(Extend::extend);
        table.drain(&mut take).unwrap();
        prop_assert!(combined == expected);
    }
}
