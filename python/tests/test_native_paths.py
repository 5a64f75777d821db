"""Steps that never enter Python give what Python would."""

import decimal
import random
from decimal import Decimal

import pyarrow
import pytest

import trimtab
from test_rows import RICH


@pytest.mark.parametrize("reverse", [False, True])
def test_a_files_rows_sort_stably_with_every_type(configure, reverse):
    configure(workers=2, memory="1M")
    choose = random.Random(1).choice
    rows = [choose(RICH) | {"n": n, "key": choose([2, 10, -1.5])} for n in range(4000)]
    table = pyarrow.Table.from_pylist(rows)
    table = table.append_column("kind", table["text"].dictionary_encode())
    expected = sorted(table.to_pylist(), key=lambda row: row["key"], reverse=reverse)
    ordered = trimtab.from_arrow(table).sort(["key"], reverse=reverse)
    assert ordered.collect() == ordered.to_arrow().to_pylist() == expected


def test_a_failure_after_a_sort_names_the_key():
    rows = trimtab.from_arrow(pyarrow.table({"n": [7, 5, 3]})).sort("n")
    with pytest.raises(trimtab.Error, match="key 5"):
        rows.map(lambda row: 1 / (row["n"] - 5)).collect(retries=0)


def test_sums_of_decimals_have_pythons_digits():
    texts = ["0", "-0.00", "0.001", "-0.001", "12.50", "-7", "1E+3", "9" * 38, "." + "9" * 37]
    numbers, choose = [*map(Decimal, texts), 3], random.Random(1).choices
    groups = {key: choose(numbers, k=2 + key % 3) for key in range(500)}
    pairs = [(key, number) for key, group in groups.items() for number in group]
    found = trimtab.from_items(pairs).group_pairs().sum().collect()
    with decimal.localcontext() as context:
        context.prec = 200
        expected = {key: sum(group[1:], group[0]) for key, group in groups.items()}
    assert {key: f"{total:f}" for key, total in found} == {
        key: f"{total:f}" for key, total in expected.items()
    }
