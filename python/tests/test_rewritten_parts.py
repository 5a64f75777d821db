"""Parts of rows that are written again, because a later row brought another column."""

import pytest

import trimtab
from conftest import lines


@pytest.mark.parametrize("codec", ["gzip", "zstd", "bzip2", "deflate", "snappy", "lz4"])
def test_a_narrower_part_is_read_back_in_any_codec(codec):
    rows = [{"a": f"{number:0100}"} for number in range(3000)] + [{"a": "last", "b": "new"}]
    trimtab.from_items(rows).write_csv("out", compress=codec)
    assert trimtab.read_csv("out").collect() == [{"b": "", **row} for row in rows]


def test_a_column_without_a_name_keeps_its_values():
    numbers = [f"{number:0100}" for number in range(3000)]
    trimtab.from_items([*({"": one} for one in numbers), {"b": "new"}]).write_csv(
        "out", header=False
    )
    assert lines("out") == [*(f"{one}," for one in numbers), ",new"]


@pytest.mark.parametrize("first", ["sep=", "\ufeffa"])
def test_a_first_cell_that_looks_like_a_mark_comes_back(first):
    rows = [{"a": first, "b": ""}, {"a": "x", "b": "y"}]
    trimtab.from_items(rows).write_csv("out", header=False)
    assert trimtab.read_csv("out", names=["a", "b"]).map(lambda row: row["a"]).collect() == [
        first,
        "x",
    ]
