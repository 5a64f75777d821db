//! Partitioned tables, and jobs that need no shuffle because of them.

use std::collections::BTreeMap;
use std::fs;

use trimtab::rows::arrow_array::{cast::AsArray, types::Int64Type};
use trimtab::rows::{ColumnType, ReadOptions};
use trimtab::table::Table;
use trimtab::{Engine, ExecutorKind, Grouped, Job, JobOptions, Jobs, Result, Summary};

use crate::support::*;
use crate::{Story, stories};

pub const STORIES: &[Story] = stories![
    every_row_is_in_the_partition_of_its_key_in_input_order,
    colocated_joins_give_the_records_of_shuffled_ones,
    groups_on_the_key_take_one_stage,
    anything_else_is_shuffled,
    partitions_run_at_home_and_move_when_it_is_lost,
    idle_nodes_take_the_partitions_of_a_busy_one,
    small_partitions_share_a_task_unless_they_are_colocated,
    a_colocated_stage_leaves_no_runs_in_scratch,
    changed_files_fail_the_job,
    a_table_of_version_1_still_opens,
];

type Id = Option<i64>;
type Joined = (Id, Option<i64>, Option<i64>);

fn groups(job: &Job, table: usize) -> Result<Grouped<Id, i64>> {
    job.read_table(path(job, &argument(job, table)))?.group_by_key(["n"])
}

pub fn jobs(jobs: Jobs) -> Jobs {
    jobs.with("table", |job| {
        // The input's number, the table's name, its partitions, and the key's type.
        let input = path(job, &format!("in/{}.txt", argument(job, 0)));
        let options = ReadOptions { format: "csv".parse().ok(), ..ReadOptions::default() };
        let options = options.typed("id", argument(job, 3).parse()?).typed("n", ColumnType::Int);
        let rows = job.read_rows([input], options)?;
        Ok(rows.write_table(path(job, &argument(job, 1)), ["id"], argument(job, 2).parse()?)?)
    })
    .with("join-tables", |job| {
        let (left, right) = (groups(job, 1)?, groups(job, 2)?);
        let joined = match &argument(job, 0)[..] {
            "inner" => left.join(right).map(|&(id, left, right)| (id, Some(left), Some(right))),
            "left" => left.left_join(right).map(|&(id, left, right)| (id, Some(left), right)),
            "anti" => left.anti_join(right).map(|&(id, left)| (id, Some(left), None)),
            "sorted" => left.outer_join(right.sorted()),
            "unkeyed" => left.outer_join(right.keyed_by(["n"])),
            "shared" => left.outer_join(right.shared().read()),
            _ => left.outer_join(right),
        };
        let sandbox = path(job, "");
        let trouble = move |_: &Joined| {
            assert!(fs::remove_file(sandbox.join("fail")).is_err(), "as the test asked");
            if fs::rename(sandbox.join("hold"), sandbox.join("held")).is_ok() {
                wait_until(|| !sandbox.join("held").exists());
            }
            true
        };
        Ok(joined.filter(trouble).collect())
    })
    .with("group-table", |job| {
        let groups = groups(job, 1)?;
        let fold = |total: &mut i64, more| *total = total.wrapping_add(more);
        let sums = match &argument(job, 0)[..] {
            "combine" => groups.combine(fold),
            "merge" => groups.reduce_merge(|_, values| Ok(values.sum::<i64>()), fold),
            "again" => groups
                .combine(fold)
                .group_by(|sum| sum.0)
                .keyed_by(["id"])
                .combine(|_, _| ())
                .map(|sum| sum.1),
            _ => groups.order_by(|n| -n).reduce(|id, values, out| {
                let values: Vec<i64> = values.collect();
                assert!(values.is_sorted_by(|earlier, later| earlier > later));
                out.emit((*id, values.iter().sum()));
                Ok(())
            }),
        };
        Ok(sums.collect())
    })
}

/// Two inputs with null keys, a hot key, and keys that only one has; and one without rows.
fn rows(input: usize) -> Vec<(Id, i64)> {
    let (count, first, step) = [(6000, 0, 1), (900, 300, 3), (0, 0, 1)][input];
    let id =
        |n: i64| (n % 101 > 0).then_some(if n % 40 == 0 { 303 } else { first + n * step % 1500 });
    (0..count).map(|n| (id(n), n)).collect()
}

fn with_tables(executor: ExecutorKind, tables: &[&str]) -> (Sandbox, Engine) {
    let line =
        |(id, n): (Id, i64)| format!("{},{n}\n", id.map_or(String::new(), |id| id.to_string()));
    let csv = |input| format!("id,n\n{}", rows(input).into_iter().map(line).collect::<String>());
    let sandbox = Sandbox::new([0, 1, 2].map(csv));
    // So little that tasks spill.
    let engine = sandbox.engine(executor, 2, 128 * KIB);
    for table in tables {
        sandbox.run_on(&engine, &format!("table {table}")).unwrap();
    }
    (sandbox, engine)
}

fn kinds(summary: &Summary) -> Vec<&str> {
    summary.report.stages.iter().map(|stage| &stage.kind[..]).collect()
}

fn joined(summary: &Summary) -> Vec<Joined> {
    sorted(summary.records().unwrap())
}

fn naive_join(kind: &str) -> Vec<Joined> {
    let mut sides = BTreeMap::<Id, [Vec<Option<i64>>; 2]>::new();
    for side in 0..2 {
        rows(side).into_iter().for_each(|(id, n)| sides.entry(id).or_default()[side].push(Some(n)));
    }
    let mut all = Vec::new();
    for (id, both) in sides {
        let [left, right] = both.map(|side| if side.is_empty() { vec![None] } else { side });
        all.extend(left.iter().flat_map(|&left| right.iter().map(move |&right| (id, left, right))));
    }
    all.retain(|(_, left, right)| match kind {
        "inner" => left.is_some() && right.is_some(),
        "left" => left.is_some(),
        "anti" => right.is_none(),
        _ => true,
    });
    all
}

fn assert_holds(table: &Table, rows: &[(Id, i64)]) {
    let mut expected = vec![Vec::new(); table.partitions().len()];
    rows.iter().for_each(|row| {
        expected[table.partition_of([row.0]).unwrap().number() as usize].push(*row)
    });
    for (partition, expected) in table.partitions().zip(expected) {
        let mut found = Vec::new();
        for batch in partition.read(["n", "id"]).unwrap().map(Result::unwrap) {
            let [n, id] = [0, 1].map(|index| batch.column(index).as_primitive::<Int64Type>());
            found.extend(id.iter().zip(n.values().iter().copied()));
        }
        assert_eq!((partition.rows(), found), (expected.len() as u64, expected));
    }
}

fn every_row_is_in_the_partition_of_its_key_in_input_order(executor: ExecutorKind) {
    let (sandbox, engine) = with_tables(executor, &[]);
    for (input, partitions) in [(0, 1), (0, 7), (1, 300), (2, 3)] {
        sandbox.run_on(&engine, &format!("table {input} t {partitions} int")).unwrap();
        let table = Table::open(sandbox.path("t")).unwrap();
        assert_eq!((table.partitions().len(), table.schema().fields().len()), (partitions, 2));
        assert_holds(&table, &rows(input));
        assert_fails(table.partition_of(["7"]), &["\"id\" is int"]);
        assert_fails(table.partition_of([7, 8]), &["takes 1 values, not 2"]);
    }
    assert_fails(sandbox.run_on(&engine, "table 0 t 0 int"), &["from 1 to 65536 partitions"]);
}

fn colocated_joins_give_the_records_of_shuffled_ones(executor: ExecutorKind) {
    let (sandbox, engine) =
        with_tables(executor, &["0 a 3 int", "1 b 3 int", "1 c 4 int", "2 e 3 int"]);
    let run = |job: &str| sandbox.run_on(&engine, &format!("join-tables {job}")).unwrap();
    for kind in ["inner", "left", "outer", "anti"] {
        fs::write(sandbox.path("fail"), "").unwrap();
        let (colocated, shuffled) = (run(&format!("{kind} a b")), run(&format!("{kind} a c")));
        assert_eq!(
            (kinds(&colocated), kinds(&shuffled)),
            (vec!["colocated join"], vec!["map", "map", "join"])
        );
        assert_eq!((colocated.report.stages[0].tasks.len(), colocated.retries), (3, 1));
        assert!(colocated.report.stages[0].is_fixed && shuffled.report.stages[0].is_fixed);
        assert!(colocated.spilled_bytes > 0 && colocated.input_lines == 6900);
        assert!(joined(&colocated) == joined(&shuffled) && joined(&colocated) == naive_join(kind));
    }
    assert_eq!([joined(&run("inner a e")).len(), joined(&run("anti a e")).len()], [0, 6000]);
    assert!(joined(&run("inner b b")) == joined(&run("inner b c")));
}

fn groups_on_the_key_take_one_stage(executor: ExecutorKind) {
    let (sandbox, engine) = with_tables(executor, &["0 a 3 int"]);
    let mut sums = BTreeMap::<Id, i64>::new();
    rows(0).into_iter().for_each(|(id, n)| *sums.entry(id).or_default() += n);
    for (how, stages) in [("combine", 1), ("merge", 1), ("reduce", 1), ("again", 2)] {
        let summary = sandbox.run_on(&engine, &format!("group-table {how} a")).unwrap();
        assert_eq!(kinds(&summary), ["colocated reduce", "reduce"][..stages]);
        assert!(sorted(summary.records::<(Id, i64)>().unwrap()).into_iter().eq(sums.clone()));
    }
}

fn anything_else_is_shuffled(executor: ExecutorKind) {
    let (sandbox, engine) =
        with_tables(executor, &["0 a 3 int", "1 b 3 int", "1 d 3 decimal(9,0)"]);
    for job in ["sorted a b", "unkeyed a b", "shared a b", "outer a d"] {
        let summary = sandbox.run_on(&engine, &format!("join-tables {job}")).unwrap();
        assert_eq!(kinds(&summary), ["map", "map", "join"], "{job}");
        assert!(joined(&summary) == naive_join("outer"), "{job}");
        assert_eq!(summary.records::<Joined>().unwrap().is_sorted(), job == "sorted a b");
    }
}

fn partitions_run_at_home_and_move_when_it_is_lost(executor: ExecutorKind) {
    let (sandbox, _) = with_tables(executor, &["0 a 12 int", "1 b 12 int"]);
    let (engine, table) =
        (sandbox.cluster(executor, &["x", "y", "z"]), Table::open(sandbox.path("a")).unwrap());
    let homes = || {
        let nodes = engine.nodes().unwrap();
        Vec::from_iter(table.partitions().map(|one| one.node(&nodes).unwrap().name.to_string()))
    };
    let placement = "remote-mapper=1000000".parse().unwrap();
    let (before, options) = (homes(), JobOptions { placement, ..options() });
    let submit = || sandbox.submit(&engine, "join-tables outer a b", options.clone()).unwrap();
    let ran_on = |job: &trimtab::JobHandle| {
        wait_until(|| job.state().finished.is_some());
        Vec::from_iter(job.tasks().iter().map(|task| task.node.as_deref().unwrap().to_string()))
    };
    assert_eq!(ran_on(&submit()), before);

    fs::write(sandbox.path("hold"), "").unwrap();
    let job = submit();
    let unfinished = || {
        let tasks = job.tasks().into_iter().filter(|task| task.finished.is_none());
        Vec::from_iter(tasks.map(|task| task.id.index))
    };
    wait_until(|| {
        sandbox.path("held").exists()
            && unfinished().windows(2).all(|two| before[two[0]] == before[two[1]])
    });
    let stuck = unfinished();
    engine.remove_node(&before[stuck[0]]).unwrap();
    let (ran_on, after) = (ran_on(&job), homes());
    fs::remove_file(sandbox.path("held")).unwrap();
    assert!(
        stuck.iter().all(|&index| ran_on[index] == after[index] && after[index] != before[index])
    );
    let summary = finish(job).unwrap();
    assert!(summary.retries == 0 && joined(&summary) == naive_join("outer"));
}

fn idle_nodes_take_the_partitions_of_a_busy_one(executor: ExecutorKind) {
    let (sandbox, _) = with_tables(executor, &["0 a 24 int", "1 b 24 int"]);
    let engine = sandbox.cluster(executor, &["x", "y"]);
    fs::write(sandbox.path("hold"), "").unwrap();
    let job = sandbox.submit(&engine, "join-tables outer a b", options()).unwrap();
    wait_until(|| job.tasks().iter().filter(|task| task.finished.is_some()).count() == 23);
    fs::remove_file(sandbox.path("held")).unwrap();
    assert!(joined(&finish(job).unwrap()) == naive_join("outer"));
}

fn small_partitions_share_a_task_unless_they_are_colocated(executor: ExecutorKind) {
    let (sandbox, engine) = with_tables(executor, &["0 a 60 int", "1 b 60 int"]);
    for (how, tasks) in [("outer", 60..=60), ("unkeyed", 8..=12)] {
        let summary = sandbox.run_on(&engine, &format!("join-tables {how} a b")).unwrap();
        assert!(tasks.contains(&summary.report.stages[0].tasks.len()), "{how}");
        assert!(summary.input_lines == 6900 && joined(&summary) == naive_join("outer"));
    }
}

fn a_colocated_stage_leaves_no_runs_in_scratch(executor: ExecutorKind) {
    fn has_attempts(folder: &std::path::Path) -> bool {
        fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
            entry.file_name().to_string_lossy().starts_with("attempt-")
                || has_attempts(&entry.path())
        })
    }
    let (sandbox, engine) = with_tables(executor, &["0 a 3 int", "1 b 3 int"]);
    assert!(sandbox.run_on(&engine, "join-tables outer a b").unwrap().spilled_bytes > 0);
    wait_until(|| !has_attempts(&sandbox.path("scratch")));
}

fn changed_files_fail_the_job(executor: ExecutorKind) {
    let (sandbox, engine) = with_tables(executor, &["1 a 2 int"]);
    let fails_with = |name: &str, change: &dyn Fn(Vec<u8>) -> Option<Vec<u8>>, saying: &str| {
        let path = sandbox.path("a").join(name);
        let put = |bytes: Option<Vec<u8>>| {
            bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))
        };
        let before = fs::read(&path).ok();
        put(change(before.clone().unwrap_or_default())).unwrap();
        assert_fails(sandbox.run_on(&engine, "group-table combine a"), &[saying]);
        put(before).unwrap();
    };
    let edit = |old: &'static str, new: &'static str| {
        move |json| Some(String::from_utf8(json).unwrap().replace(old, new).into())
    };
    fails_with("part-00001.parquet", &|_| None, "part-00001.parquet: it is missing");
    fails_with("part-00002.parquet", &Some, "not part of the table");
    fails_with("part-00001.parquet", &|bytes| Some(bytes[1..].into()), "but was written with");
    let flip = |mut bytes: Vec<u8>| {
        bytes[100] ^= 1;
        Some(bytes)
    };
    fails_with("part-00001.parquet", &flip, "checksum");
    fails_with("_table.json", &edit("\"id\"", "\"n\""), "edited");
    fails_with("_table.json", &edit("\"version\": 1", "\"version\": 2"), "upgrade trimtab");
    fails_with("_table.json", &|_| Some("{".into()), "damaged");
    fails_with("_table.json", &|_| None, "is not a table");
    sandbox.run_on(&engine, "group-table combine a").unwrap();
}

fn a_table_of_version_1_still_opens(_: ExecutorKind) {
    let table =
        Table::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/tables/version-1")).unwrap();
    let rows = (-5..=5).map(|id| (Some(id), id * id)).chain([(None, 100)]);
    assert_holds(&table, &Vec::from_iter(rows));
}
