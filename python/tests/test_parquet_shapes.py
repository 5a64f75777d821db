"""Parquet as other programs save it."""

import gzip
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import duckdb
import polars
import pyarrow
import pytest
from pyarrow.parquet import ParquetWriter, write_metadata, write_table

import trimtab

TIMES = [datetime(2027, 1, 31, 8, 0, 0, 25), datetime(9999, 12, 31), datetime(1, 1, 2), None]
ROWS = [
    {"k": f"key{n % 3}", "deep": [{"n": n, "at": time}], "n": n, "x": n / 4, "at": time}
    for n, time in enumerate(TIMES * 10)
]
TABLE = pyarrow.Table.from_pylist(ROWS)
ENCODINGS = {"k": "DELTA_BYTE_ARRAY", "n": "DELTA_BINARY_PACKED", "x": "BYTE_STREAM_SPLIT"}


def count(*arguments):
    command = [sys.executable, "-m", "trimtab", "count", *arguments, "--key", "1", "-o", "-"]
    return subprocess.run(command, capture_output=True, timeout=300).stdout


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ("none", "gzip", "brotli", "zstd", "lz4")),
        {"data_page_version": "2.0", "row_group_size": 7, "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": ENCODINGS},
        {"use_deprecated_int96_timestamps": True},
        {"flavor": "spark", "store_schema": False},
    ],
)
def test_pyarrows_options(options):
    write_table(TABLE, "in.parquet", **options)
    assert trimtab.read("in.parquet").collect() == ROWS


def test_a_folder_from_several_writers_with_sparks_own_files():
    Path("in").mkdir()
    with ParquetWriter("in/a.snappy.parquet", TABLE.schema) as writer:
        for group in (TABLE[:0], TABLE[:9], TABLE[:0]):
            writer.write_table(group)
    ParquetWriter("in/b.parquet", TABLE.schema).close()
    polars.from_arrow(TABLE[9:20]).write_parquet("in/c.PARQUET")
    duckdb.from_arrow(TABLE[20:]).write_parquet("in/d.parquet", compression="lz4_raw")
    write_metadata(TABLE.schema, "in/_metadata")
    for name in ("_SUCCESS", ".a.snappy.parquet.crc"):
        Path("in", name).write_text("other")
    assert trimtab.read("in").collect() == ROWS


def test_the_command_knows_parquet_with_no_extension():
    Path("hive").mkdir()
    Path("hive/_SUCCESS").touch()
    write_table(TABLE, "hive/000000_0")
    for name in ("hive", "hive/*", "hive/000000_0"):
        assert sorted(count(name).splitlines()) == [b"key0\t14", b"key1\t13", b"key2\t13"]
    with pytest.raises(trimtab.Error, match="000000_0 is Parquet"):
        trimtab.read_lines("hive").collect()
    Path("text").write_text("PAR1\n" * 2)
    assert count("text") == b"PAR1\t2\n"


@pytest.mark.parametrize(
    ("harm", "says"),
    [
        (lambda content: content[:-1], "truncated"),
        (lambda content: b"", "truncated"),
        (lambda content: content.replace(b"key1", b"key7", 1), "checksum"),
        (lambda content: b"PARE" + content[4:-4] + b"PARE", "encrypted"),
        (gzip.compress, "whole file is compressed with gzip"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(harm, says):
    write_table(TABLE, "in.parquet", compression="none", write_page_checksum=True)
    Path("in.parquet").write_bytes(harm(Path("in.parquet").read_bytes()))
    with pytest.raises(trimtab.Error, match=f"in.parquet: .*{says}"):
        trimtab.read("in.parquet").collect()


def test_partitions_keep_their_rows_in_order_when_dealt_out_many_times():
    numbers = range(300_000)
    write_table(pyarrow.table({"n": numbers, "k": [n * n % 7 for n in numbers]}), "in.parquet")
    trimtab.read("in.parquet").write("out.parquet", partition_by="k")
    for k in (0, 1, 2, 4):
        parts = sorted(Path(f"out.parquet/k={k}").iterdir())
        found = polars.concat(map(polars.read_parquet, parts))["n"].to_list()
        assert found == [n for n in numbers if n * n % 7 == k]


@pytest.mark.parametrize(
    ("types", "values"),
    [
        ([pyarrow.timestamp("us", "UTC"), pyarrow.timestamp("ms", "Asia/Tokyo")], [7000, 7]),
        ([pyarrow.time64("us"), pyarrow.time32("ms")], [7000, 7]),
    ],
)
def test_the_command_joins_equal_times_of_different_types(types, values):
    for name, kind, value in zip("ab", types, values, strict=True):
        keys = pyarrow.array([value, 2000], kind)
        write_table(pyarrow.table({"k": keys, name: ["same", "other"]}), f"{name}.parquet")
    join = "join a.parquet b.parquet --key k -o out.parquet".split()
    subprocess.run([sys.executable, "-m", "trimtab", *join], check=True, timeout=300)
    rows = trimtab.read("out.parquet").collect()
    assert [(row["a"], row["b"]) for row in rows] == [("same", "same")]
