"""Parts of rows that are written again, because a later row brought another column."""

import pytest

import trimtab


@pytest.mark.parametrize("codec", ["gzip", "zstd", "bzip2", "deflate", "snappy", "lz4"])
def test_a_narrower_part_is_read_back_in_any_codec(codec):
    rows = [{"a": f"{number:0100}"} for number in range(3000)] + [{"a": "last", "b": "new"}]
    trimtab.from_items(rows).write_csv("out", compress=codec)
    assert trimtab.read_csv("out").collect() == [{"b": "", **row} for row in rows]
