"""Files and frames, checked against DuckDB, pyarrow, pandas and Polars."""

import collections
import dataclasses
import gzip
import json
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import trimtab
from conftest import lines

RICH = [
    {
        "int": -3,
        "float": 0.5,
        "text": 'é,\n"',
        "bool": True,
        "bytes": b"\0\xff",
        "date": date(1969, 1, 4),
        "naive": datetime(2027, 1, 4, 1, 2, 3, 4),
        "aware": datetime(2027, 1, 4, tzinfo=timezone.utc),
        "time": time(1, 2),
        "span": timedelta(days=-1, seconds=1),
        "decimal": Decimal("-12.50"),
        "list": [1, None],
        "struct": {"a": ["x"]},
    }
]
RICH.append(dict.fromkeys(RICH[0]))


def test_csv_is_text_until_told_and_files_match_by_name():
    Path("a.csv").write_bytes(b'\xef\xbb\xbfid;n\r\n007;1\r\n\r\n"7";2\r\n')
    Path("b.csv.gz").write_bytes(gzip.compress(b"n,id\n4,7\n"))
    rows = trimtab.read_csv("*.csv*", types={"n": int})
    assert rows.collect() == [{"id": "007", "n": 1}, {"id": "7", "n": 2}, {"id": "7", "n": 4}]
    for key, value in [("id", "n"), (0, 1), (lambda row: row["id"], "n")]:
        assert sorted(rows.group_by(key, value).sum().collect()) == [("007", 1), ("7", 6)]
    both = rows.group_by(["id"], ["n", "id"], order_by="n", reverse=True, sorted=True)
    assert both.reduce(lambda key, values: (key, list(values))).collect()[1] == (
        ("7",),
        [(4, "7"), (2, "7")],
    )
    with pytest.raises(trimtab.Error, match='no column "name"'):
        rows.group_by("name").count().collect()


def test_a_malformed_row_fails_the_job_or_is_set_aside():
    Path("in.csv").write_text("a,b\n1,2\nx,3\n4,5\n")
    with pytest.raises(trimtab.Error, match="in.csv, line 3"):
        trimtab.read_csv("in.csv", types={"a": int}).collect()
    rows = trimtab.read_csv("in.csv", types={"a": int}, malformed="bad")
    assert rows.map(lambda row: row["a"]).collect() == [1, 4]
    assert "x,3" in Path("bad").read_text()


def test_json_lines_come_and_go_as_they_are():
    records = [
        {"id": 1, "big": 2**70, "tenth": 0.1, "nested": {"a": [None, '\u2028"é']}},
        {"id": "1", "other": 1e300},
        {"id": 1.0},
    ]
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    read = trimtab.read_jsonl("in.jsonl")
    assert repr(read.collect()) == repr(records)
    assert sorted(read.group_by("id").count().collect(), key=repr) == [("1", 1), (1, 2)]
    assert read.sort(lambda record: len(record)).collect() == records[::-1]
    read.map(dict).write_jsonl("out")
    assert repr(trimtab.read_jsonl("out/*.jsonl").collect()) == repr(records)


def test_parquet_holds_every_type():
    trimtab.from_items(RICH).write_parquet("out")
    assert pyarrow.parquet.read_table("out").to_pylist() == RICH
    assert trimtab.read_parquet("out").collect() == RICH
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RICH), "theirs.parquet")
    assert trimtab.read("theirs.parquet").collect() == RICH
    by_money = trimtab.read("theirs.parquet").group_by("decimal", "int", sorted=True)
    assert by_money.count().collect() == [(Decimal("-12.50"), 1), (None, 1)]


def test_parts_agree_though_early_records_say_less(configure):
    configure(workers=3)
    rows = trimtab.from_items(range(60_000)).map(
        lambda n: {"n": n} if n < 50_000 else {"n": n + 0.5, "late": "x"}
    )
    rows.write_parquet("out")
    found = duckdb.sql("SELECT sum(n), count(late) FROM 'out/*.parquet'").fetchall()
    assert found == [(sum(range(60_000)) + 5000, 10_000)]


def test_partitioned_output_is_read_by_duckdb_and_back():
    rows = [{"day": date(2027, 1, 1 + n % 2), "n": n} for n in range(10)]
    trimtab.from_items(rows).write("out.parquet", partition_by="day")
    query = "SELECT day, sum(n) FROM 'out.parquet/*/*.parquet' GROUP BY day ORDER BY day"
    expected = [(date(2027, 1, 1), 20), (date(2027, 1, 2), 25)]
    assert duckdb.sql(query).fetchall() == expected
    back = trimtab.read_parquet("out.parquet").group_by("day", "n", sorted=True)
    assert back.sum().collect() == expected


def test_what_names_the_columns():
    Pair = collections.namedtuple("Pair", "a b")
    Box = dataclasses.make_dataclass("Box", ["a", "b"])
    for index, record in enumerate([Pair(1, "x,y"), Box(1, "x,y"), {"a": 1, "b": "x,y"}]):
        trimtab.from_items([record]).write_csv(f"named{index}")
        assert lines(f"named{index}") == ["a,b", '1,"x,y"']
    trimtab.from_items([(1.0, None), (True, date(2027, 1, 4))]).write_tsv("bare", header=False)
    assert lines("bare") == ["1.0\t", "true\t2027-01-04"]
    trimtab.from_items([]).write_csv("empty", columns=["a", "b"])
    assert lines("empty") == ["a,b"]
    typed = trimtab.from_items([(1, None)]).to_arrow(types={"a": float, "b": date})
    assert typed.schema.types == [pyarrow.float64(), pyarrow.date32()]


@pytest.mark.parametrize(
    "records, options, says",
    [
        ([{"a": 1}, {"a": "1"}], {}, 'column "a" holds both'),
        ([{"a": 0.5}, {"a": 2**53 + 1}], {}, "exactly|would change"),
        ([{"a": 0.5}], {"types": {"a": int}}, "would change"),
        ([(1, 2)], {"columns": ["a"]}, "does not have the columns"),
        ([{"b": 1}], {"columns": ["a"]}, "does not have the columns"),
        ([{"a": {1}}], {}, "item 1: .*type set"),
    ],
)
def test_a_value_is_never_changed_or_dropped(records, options, says):
    with pytest.raises(trimtab.Error, match=says):
        trimtab.from_items(records).write_parquet("out", **options)
    assert not Path("out").exists()


def test_frames_in_and_out():
    table = pyarrow.table({"k": ["a", "b", "a"], "n": pyarrow.array([2**60 + 1, None, 3])})
    for frame in (table, polars.from_arrow(table), table.to_pandas(types_mapper=pandas.ArrowDtype)):
        rows = trimtab.from_arrow(frame)
        assert rows.collect() == table.to_pylist()
        assert rows.to_polars().to_dicts() == table.to_pylist()
    rows = trimtab.from_arrow(table).map(dict)
    assert rows.to_arrow() == table == pyarrow.table(rows)
    assert rows.to_pandas()["n"].tolist() == [2**60 + 1, pandas.NA, 3]
    assert trimtab.from_items([]).to_arrow().num_rows == 0
    fine = pandas.DataFrame({"at": [pandas.Timestamp(1)], "kind": pandas.Categorical(["x"])})
    assert trimtab.from_arrow(fine).collect() == [{"at": pandas.Timestamp(1), "kind": "x"}]


def test_rows_that_are_only_moved_keep_their_files_types():
    berlin = pyarrow.timestamp("us", "Europe/Berlin")
    table = pyarrow.table(
        {
            "k": pyarrow.array([1, 2], pyarrow.int32()),
            "at": pyarrow.array([0, None], berlin),
            "money": pyarrow.array([Decimal("1.50"), None], pyarrow.decimal128(12, 2)),
            "large": pyarrow.array([2**64 - 1, 1], pyarrow.uint64()),
            "small": pyarrow.array([0.1, 1], pyarrow.float32()),
            "none": pyarrow.array([None, None], pyarrow.string()),
            "map": pyarrow.array([[(1, 2)], []], pyarrow.map_(pyarrow.int32(), pyarrow.int64())),
            "list": [[1], [1, 2]],
        }
    )
    rows = trimtab.from_arrow(table)
    stored = rows.to_arrow()
    assert stored.to_pylist() == table.to_pylist()
    for moved in (rows.sort("k"), rows.filter(bool), rows.persist().sort(0)):
        assert moved.to_arrow() == stored
    assert rows.filter(lambda _: False).to_arrow() == stored.slice(0, 0)
    for groups in (rows.group_by("k").persist(), rows.group_by(lambda row: row["k"])):
        same = groups.reduce(lambda _, frame: frame.schema.types, frame="arrow")
        assert same.collect() == 2 * stored.schema.types
    lists = rows.group_by("k", "list", sorted=True).reduce(lambda _, f: f, frame="arrow")
    assert lists.collect() == [{"list": [1]}, {"list": [1, 2]}]


def test_json_lines_keep_their_values_types_and_their_folders_columns():
    records = [{"d": "x", "v": 1, "w": 2.5}, {"d": "y", "v": 2, "w": 0.5}]
    trimtab.from_items(records).write_jsonl("out", partition_by="d")
    assert trimtab.read_jsonl("out").collect() == records
    assert trimtab.read("out").to_arrow().to_pylist() == records
    Path("in.jsonl").write_text('{"a": 1}\n{"b": 2}\n')
    by_a = trimtab.read_jsonl("in.jsonl").group_by("a", sorted=True)
    assert by_a.reduce(lambda key, values: (key, len(values))).collect() == [(1, 1), (None, 1)]
    objects = [{"a": {"x": 1}}, {"a": {"y": 2}}]
    trimtab.from_items(objects).write_jsonl("typed", types={"a": dict})
    assert trimtab.read_jsonl("typed").collect() == objects


def test_an_empty_result_has_its_columns():
    nothing = trimtab.from_items([1]).filter(lambda _: False)
    nothing.write_parquet("out", columns=["a", "b"])
    assert duckdb.sql("SELECT a, b FROM 'out/*.parquet'").fetchall() == []


def test_the_current_folders_name_is_no_pattern_and_a_row_is_set_aside_once(monkeypatch):
    Path("d[1]").mkdir()
    monkeypatch.chdir("d[1]")
    Path("in.csv").write_text("a\n1\nx\n")
    rows = trimtab.read_csv("*.csv", types={"a": int}, malformed="bad")
    assert rows.group_by("a", "a").join(rows.group_by(0, 0)).collect() == [(1, 1, 1)]
    assert len(Path("bad").read_text().splitlines()) == 1


def test_a_frames_index_is_a_column_unless_it_is_row_numbers():
    frame = pandas.DataFrame({"s": ["a", None]})
    assert trimtab.from_arrow(frame.iloc[[1, 0]]).collect() == [{"s": None}, {"s": "a"}]
    named = trimtab.from_arrow(frame.set_axis(["min", "max"])).collect()
    assert named == [{"index": "min", "s": "a"}, {"index": "max", "s": None}]
    back = trimtab.from_items([0]).group_by().reduce(lambda *_: frame, frame="arrow")
    assert back.collect() == [{"s": "a"}, {"s": None}]
    assert trimtab.from_arrow(polars.DataFrame({"n": [None]})).collect() == [{"n": None}]
    with pytest.raises(trimtab.Error, match="two columns"):
        trimtab.from_arrow(pyarrow.table([[1], [2]], ["a", "a"]))


@pytest.mark.parametrize("keep", [lambda groups: groups, lambda groups: groups.persist()])
def test_keys_that_cannot_be_equal_are_refused(keep):
    Path("in.csv").write_text("n,day,flag\n1,2027-01-31,true\n")

    def join(left, right):
        typed = (trimtab.read_csv("in.csv", types=dict([side])) for side in (left, right))
        sides = [
            rows.group_by(key, key) for rows, (key, _) in zip(typed, (left, right), strict=True)
        ]
        return keep(sides[0]).join(sides[1]).count()

    assert join(("n", "int"), ("n", "float")) == 1
    for left, right, says in [
        (("n", "text"), ("n", "int"), "text and .* a number"),
        (("flag", "bool"), ("flag", "text"), "true or false and .* text"),
        (("day", "date"), ("day", "timestamp"), "a date and .* a time"),
    ]:
        with pytest.raises(trimtab.UsageError, match=says):
            join(left, right)
