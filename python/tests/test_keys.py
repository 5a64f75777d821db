"""Keys group and sort as Python would have them, and values come back as they went in."""

import collections
import dataclasses
import enum
import random
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import numpy
import pandas
import pytest

import trimtab

Point = collections.namedtuple("Point", "x y")
PLUS_ONE = timezone(timedelta(hours=1))


class Colour(enum.IntEnum):
    RED = 1


@dataclasses.dataclass(frozen=True)
class Thing:
    name: str


NUMBERS = [
    *(sign * n for sign in (1, -1) for n in (0, 1, 255, 256, 2**53 + 1, 2**63, 2**127, 2**128)),
    *(sign * n for sign in (1, -1) for n in (10**50, 10**50 + 1, 2**200, 10**400)),
    *(sign * n for sign in (1, -1) for n in (0.0, 0.1, 0.5, 1.0, 1.5, 2.0**53, 2.0**200, 5e-324)),
    *map(Decimal, ["0.1", "0.10", "0.5", "-0.5", "-1.25", "1.00", "1E+50", "-0", "0.3"]),
    *map(Decimal, ["-12345678901234567.25", "-12345678901234567.5", "1E-400", "-1E-400"]),
    *(True, False, float("inf"), float("-inf")),
]
KEYS = [
    *NUMBERS,
    *(None, "", "1", "a\0b", "é", "\udcff", b"", b"1", b"\0\1", (), (1,), (1.0,), ((),), (None,)),
    *(("a", "b"), ("ab",), ("a", ("b",)), Point(1, 2), (True, 2.0), Colour.RED),
    *(date(2027, 1, 4), date.min, datetime(2027, 1, 4), datetime.max, time(1), timedelta(-1, 5)),
    *(datetime(2027, 1, 4, tzinfo=timezone.utc), datetime(2027, 1, 4, 1, tzinfo=PLUS_ONE)),
    *(pandas.Timestamp("2027-01-04"), pandas.Timestamp("2027-01-04 00:00:00.000000001")),
    *(numpy.int32(256), numpy.float32(0.5), numpy.str_("é"), numpy.True_),
]


@pytest.mark.parametrize("seed", range(3))
def test_keys_group_as_in_a_dict_and_keep_their_first_spelling(seed):
    keys = random.Random(seed).sample(KEYS * 2, 2 * len(KEYS))
    expected = {}
    for index, key in enumerate(keys):
        # numpy's own `==` does not know Decimal.
        plain = key.item() if isinstance(key, numpy.generic) else key
        expected.setdefault(plain, (repr(key), []))[1].append(index)
    grouped = trimtab.from_items(enumerate(keys)).group_pairs(lambda pair: (pair[1], [pair[0]]))
    for found in (
        grouped.reduce(lambda key, values: (key, sum(values, []))),
        grouped.reduce(lambda _, values: sum(values, []), merge=lambda a, b: a + b),
        grouped.sum(),
    ):
        shown = [(repr(key), indices) for key, indices in found.collect()]
        assert sorted(shown) == sorted(expected.values())


@pytest.mark.parametrize(
    "items",
    [
        NUMBERS,
        ["", "a", "a\0", "a\1b", "ab", "z", "é", "\U0001f600"],
        [(), (1,), (1, "a"), (1, "a", 0), (1, "b"), (1.5,), (2, "")],
        [date(1, 1, 1), date(1969, 12, 31), date(2027, 1, 4)],
    ],
)
def test_keys_sort_as_python_sorts(items):
    items = random.Random(0).sample(items, len(items))
    for reverse in (False, True):
        found = trimtab.from_items(items).sort(reverse=reverse).collect()
        assert repr(found) == repr(sorted(items, reverse=reverse))
    keys = trimtab.from_items(items).group_by(sorted=True).reduce(lambda key, _: [key]).collect()
    assert keys == sorted(set(items))


def test_none_sorts_last_and_nans_are_one_key():
    assert trimtab.from_items([None, 2, 1]).sort().collect() == [1, 2, None]
    [(_, count)] = trimtab.from_items([float("nan"), -float("nan")]).group_by().count().collect()
    assert count == 2


@pytest.mark.parametrize(
    "key, name",
    [([1], "list"), ((1, {}), "dict"), (frozenset(), "frozenset"), (Thing("a"), "Thing")]
    + [(Fraction(1, 3), "Fraction")],
)
def test_an_unusable_key_is_named_by_its_type(key, name):
    with pytest.raises(trimtab.Error, match=f"item 2: a key cannot be used: .*{name}"):
        trimtab.from_items([0, key]).group_by().count().collect()


def test_any_picklable_value_comes_back():
    cycle = []
    cycle.append(cycle)
    values = [*KEYS, {1: {2}, "a": [b"x"]}, Thing("a"), 1j, cycle, datetime(2027, 1, 1, fold=1)]
    grouped = trimtab.from_items(values).group_by(lambda _: 0)
    assert repr(grouped.reduce(lambda _, values: list(values)).collect()) == repr(values)
    [function] = trimtab.from_items([2]).map(lambda n: lambda: n).collect()
    assert function() == 2
