import datetime
import decimal

import duckdb
import pyarrow
import pyarrow.parquet
import pytest

import trimtab


def table(name, rows, key="id", partitions=4):
    source = trimtab.from_items(rows) if isinstance(rows, list) else trimtab.from_arrow(rows)
    source.write_table(name, key, partitions, no_sync=True, overwrite=True)
    return trimtab.read_table(name)


def run(dataset):
    """The records in one order, and the kinds of the stages that made them."""
    kept = dataset.persist()
    kinds = [stage["kind"] for stage in kept.result.report.to_dict()["stages"]]
    return sorted(kept.collect(), key=repr), kinds


def test_other_readers_find_every_row_of_every_type():
    count = 300
    columns = {
        "id": pyarrow.array([n % 50 or None for n in range(count)], pyarrow.int32()),
        "n": range(count),
        "flag": [n % 3 == 0 if n % 7 else None for n in range(count)],
        "tags": [[f"t{n}"] * (n % 3) if n % 5 else None for n in range(count)],
        "point": [{"x": n / 2, "on": [n % 2 == 0]} if n % 4 else None for n in range(count)],
        "map": pyarrow.array([[("k", n)] for n in range(count)], pyarrow.map_("string", "int64")),
    }
    given = pyarrow.table(columns)
    made = table("t", given, partitions=70)
    assert pyarrow.parquet.read_table("t").sort_by("n").to_pylist() == given.to_pylist()
    counts = (
        "select count(*), sum(n), count(distinct (id, filename)) from read_parquet('t/*.parquet')"
    )
    assert duckdb.sql(counts).fetchall() == [(count, sum(range(count)), 50)]
    assert trimtab.read_parquet("t").count() == made.count() == count
    empty = next(one for one in made.partitions if not one.rows)
    assert empty.read(["n", "id"]).column_names == ["n", "id"]


@pytest.mark.parametrize(
    "keys",
    [
        [-1, 2**40, None],
        ["007", "7", ""],
        [b"\0", b"a"],
        [True, False],
        [0.1, 2.0, float("inf")],
        [decimal.Decimal("1.50"), decimal.Decimal("-2.25")],
        [datetime.date(2027, 1, 31), datetime.date(1900, 1, 1)],
        [datetime.datetime(2027, 1, 31, 8), datetime.datetime(1500, 1, 1)],
        [datetime.datetime(2027, 1, 31, tzinfo=datetime.timezone.utc)],
    ],
)
def test_a_key_is_in_its_partition(keys):
    made = table("t", [{"id": key, "part": "a"} for key in keys], ["id", "part"], 31)
    for key in keys:
        assert key in made.partition_of((key, "a")).read("id")["id"].to_pylist()
    with pytest.raises(trimtab.UsageError, match='"part" is text'):
        made.partition_of((keys[0], 1))


@pytest.mark.parametrize("how", ["inner", "left", "outer", "anti"])
def test_tables_partitioned_alike_join_in_one_stage(how):
    left = table("a", [{"id": n % 40, "n": n} for n in range(200)]).group_by("id", "n")
    users = pyarrow.table({"user": pyarrow.array(range(20, 60), pyarrow.int32())})
    expected, kinds = run(left.join(trimtab.from_arrow(users).group_by("user"), how))
    assert len(expected) >= 100 and kinds == ["map", "map", "join"]
    assert run(left.join(table("b", users, "user").group_by("user"), how)) == (
        expected,
        ["colocated join"],
    )
    assert run(left.join(table("c", users, "user", 5).group_by("user"), how)) == (expected, kinds)


def test_only_the_key_is_grouped_in_place():
    made = table("t", [{"id": n % 4, "n": n % 2} for n in range(40)])
    assert run(made.group_by("id").count()) == ([(n, 10) for n in range(4)], ["colocated reduce"])
    lengths = made.group_by("id", "n").reduce(lambda key, values: (key, sum(values)))
    assert run(lengths) == ([(0, 0), (1, 10), (2, 0), (3, 10)], ["colocated reduce"])
    assert run(made.group_by("n").count()) == ([(0, 20), (1, 20)], ["map", "reduce"])


def test_a_task_reads_its_partition_on_its_node(configure):
    configure(workers=2, local_nodes=["a", "b"])
    made = table("t", [{"id": n, "n": n} for n in range(100)], partitions=6)

    def total(partition):
        return trimtab.current_task().node, sum(partition.read("n")["n"].to_pylist())

    tasks = [trimtab.Task(total, one, partition=one.number) for one in made.partitions]
    nodes, sums = zip(*trimtab.compute(tasks).result(), strict=True)
    assert sum(sums) == sum(range(100))
    assert list(nodes) == [one.node for one in made.partitions]

    table("t", [{"id": 1, "n": 1}], partitions=6)
    with pytest.raises(trimtab.Error, match="checksum"):
        made.partitions[0].read()
