"""Each verb against a naive version of it."""

import operator
import random
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import numpy
import pytest

import trimtab
from conftest import lines


def skewed(count, seed=1):
    rng = random.Random(seed)
    return [(int(rng.paretovariate(0.7)) % 500, index) for index in range(count)]


def groups_of(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def test_steps_without_a_shuffle_keep_the_order():
    numbers = trimtab.from_items(range(5000))
    found = numbers.map(lambda n: n * 3).filter(lambda n: n % 2).flat_map(lambda n: (n, -n))
    assert found.collect() == [m for n in range(5000) if n * 3 % 2 for m in (n * 3, -n * 3)]
    assert found.count() == 5000
    assert trimtab.from_items([]).map(str).collect() == []
    assert trimtab.from_items([]).count() == 0


@pytest.mark.parametrize("workers, memory", [(1, "64M"), (3, "256K")])
def test_every_contract_gives_the_same_records(configure, workers, memory):
    configure(workers=workers, memory=memory)
    pairs = skewed(30_000)
    expected, grouped = groups_of(pairs), trimtab.from_items(pairs).group_pairs(sorted=True)
    in_order = sorted(expected.items())
    assert grouped.reduce(lambda key, values: (key, list(values))).collect() == in_order
    assert grouped.reduce(lambda _, values: list(values), merge=operator.add).collect() == in_order
    each = grouped.reduce(lambda key, values: [(key, value) for value in values], chop="concat")
    assert each.collect() == sorted(pairs)
    lists = trimtab.from_items(pairs).group_pairs(lambda p: (p[0], [p[1]]), sorted=True)
    assert lists.combine(operator.iadd).collect() == in_order
    assert grouped.sum().collect() == [(key, sum(values)) for key, values in in_order]
    assert grouped.count().collect() == [(key, len(values)) for key, values in in_order]


def test_a_reducer_yields_or_returns():
    grouped = trimtab.from_items([("a", 1), ("a", 2)]).group_pairs()
    assert grouped.reduce(lambda key, values: (key, sum(values))).collect() == [("a", 3)]
    assert grouped.reduce(lambda _, values: sorted(values)).collect() == [1, 2]
    assert grouped.reduce(lambda key, _: key * 2).collect() == ["aa"]
    assert grouped.reduce(lambda *_: None).collect() == []
    assert grouped.reduce(lambda key, values: (key, values)).collect() == [("a", [1, 2])]


def test_sums_are_exact_and_refuse_text():
    long = Decimal("1" * 20 + "." + "1" * 18)
    pairs = [("big", 2**62)] * 5 + [("mixed", 1), ("mixed", 0.5), ("long", long), ("long", long)]
    found = dict(trimtab.from_items(pairs).group_pairs().sum().collect())
    assert found == {"big": 5 * 2**62, "mixed": 1.5, "long": Decimal(str(long).replace("1", "2"))}
    for count in (1, 2):
        text = trimtab.from_items([("a", "1")] * count).group_pairs()
        assert text.combine(operator.add).collect() == [("a", "1" * count)]
        with pytest.raises(trimtab.Error, match='key "a": sum.* got a str.*types='):
            text.sum().collect()


def test_groups_that_are_counted_and_reduced_are_the_same_groups():
    groups = trimtab.from_items(range(1000)).group_by(lambda _: random.randrange(2))
    lengths = groups.reduce(lambda key, values: (key, len(values)))
    both = groups.count().group_pairs().join(lengths.group_pairs()).collect()
    assert len(both) == 2 and all(count == length for _, count, length in both)


def test_a_combiner_is_safe_from_a_mapper_that_reuses_its_value():
    def pairs(number):
        shared = [number]
        yield "a", shared
        yield "b", shared
        shared.clear()

    found = trimtab.from_items(range(3)).group_pairs(pairs, sorted=True).combine(operator.iadd)
    assert found.collect() == [("a", [0, 1, 2]), ("b", [0, 1, 2])]


@pytest.mark.parametrize("reverse", [False, True])
def test_orders_are_stable(reverse):
    rows = [{"key": n % 3, "rank": n * 7 % 10, "n": n} for n in range(2000)]
    items, by_rank = trimtab.from_items(rows), operator.itemgetter("rank")
    expected = sorted(rows, key=by_rank, reverse=reverse)
    assert items.sort("rank", reverse=reverse).collect() == expected
    grouped = items.group_by("key", "n", order_by=by_rank, reverse=reverse)
    found = dict(grouped.reduce(lambda key, values: (key, list(values))).collect())
    assert found == groups_of((row["key"], row["n"]) for row in expected)
    assert dict(grouped.combine(lambda first, _: first).collect()) == {
        key: values[0] for key, values in found.items()
    }


@pytest.mark.parametrize("how", ["inner", "left", "outer", "anti"])
def test_joins(how):
    left, right = skewed(400), [(key + 2, value) for key, value in skewed(200, seed=2)]
    lefts, rights = groups_of(left), groups_of(right)
    expected = [(key, a, b) for key, a in left for b in rights.get(key, [])]
    if how in ("left", "outer"):
        expected += [(key, a, None) for key, a in left if key not in rights]
    if how == "outer":
        expected += [(key, None, b) for key, b in right if key not in lefts]
    if how == "anti":
        expected = [(key, a) for key, a in left if key not in rights]
    sides = [trimtab.from_items(side).group_pairs() for side in (left, right)]
    assert sorted(sides[0].join(sides[1], how).collect(), key=repr) == sorted(expected, key=repr)


def test_values_of_any_number_replay_and_nest():
    def twice(key, values):
        first_two = [(a, next(iter(values))) for a, _ in zip(values, range(2), strict=False)]
        return key, len(values), sum(values), sum(values), first_two

    pairs = trimtab.from_items([3, 200_000]).group_pairs(lambda n: ((n, i) for i in range(n)))
    assert sorted(pairs.reduce(twice).collect()) == [
        (n, n, sum(range(n)), sum(range(n)), [(0, 0), (1, 0)]) for n in (3, 200_000)
    ]


def test_a_key_larger_than_memory_streams(configure):
    def size(_, values):
        total = sum(map(len, values))
        peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
        return total, int(peak.split()[1]) * 1024

    configure(workers=2, memory="16M")
    big = trimtab.from_items(range(40)).group_pairs(
        lambda n: ((0, b"%d" % n * 4000) for _ in range(1000))
    )
    [(total, peak)] = big.reduce(size).collect()
    assert total == 280_000_000 and peak < total


def test_a_dataset_used_twice_is_computed_once_and_persist_lasts():
    calls = trimtab.Counter("calls")
    Path("in").write_text("".join(f"{n}\n" for n in range(1000)))
    numbers = trimtab.read_lines("in").map(lambda line: calls.add() or int(line))
    halves = numbers.group_by(lambda n: n // 2)
    twice = halves.join(halves).group_by(0).join(numbers.group_by())
    assert twice.map(repr).write_lines("out").counters == {"calls": 1000}
    assert len(lines("out")) == 2000

    kept, kept_numbers = halves.persist(), numbers.persist()
    assert kept.result.counters == {"calls": 1000}
    Path("in").unlink()
    result = kept.join(kept_numbers.group_by()).map(repr).write_lines("again")
    assert (result.counters, result.records_written) == ({}, 1000)
    assert kept_numbers.collect() == list(range(1000))
    assert sorted(kept.count().collect()) == [(n, 2) for n in range(500)]


def test_a_long_chain_of_rounds_is_one_job():
    pairs = trimtab.from_items([(n, 1) for n in range(10)])
    for _ in range(12):
        both = pairs.group_pairs().join(pairs.group_pairs())
        pairs = both.map(lambda row: (row[0], row[1] + row[2]))
    assert sorted(pairs.collect()) == [(n, 2**12) for n in range(10)]


def test_lines_pass_through_whatever_their_bytes():
    Path("in").write_bytes(b"\xef\xbb\xbfa\r\n\xff\xfe\n\n\xff\xfe\n")
    trimtab.read_lines("in").group_by(sorted=True).reduce(lambda key, _: key).write_lines("out")
    assert Path("out/part-00000").read_bytes() == b"\na\n\xff\xfe\n"


def test_a_contract_check_names_a_key():
    grouped = trimtab.from_items(skewed(3000)).group_pairs()
    assert grouped.reduce(lambda _, v: sum(v), merge=operator.add).collect(check_contract=True)
    with pytest.raises(trimtab.Error, match=r"key \d+: the contract check failed"):
        grouped.reduce(lambda _, v: sum(v), chop="concat").collect(check_contract=True)


def test_a_slow_key_is_shared_under_merge(configure):
    import os
    import time

    def slowly(_, values):
        time.sleep(len(values) / 20_000)
        return {os.getpid()}

    configure(workers=3)
    grouped = trimtab.from_items([0] * 30_000).group_by()
    [(_, workers)] = grouped.reduce(slowly, merge=operator.or_).collect()
    assert len(workers) > 1


def test_a_sample_is_the_first_records_of_each_input(capfd):
    numbers = trimtab.from_items({"k": n % 7, "n": n} for n in range(1000))
    assert [row["n"] for row in numbers.collect(sample=3)] == [0, 1, 2]
    assert numbers.to_arrow(sample=2).to_pydict() == {"k": [0, 1], "n": [0, 1]}
    numbers.write_table("table", "n", 8, types={"k": int, "n": int})
    table = trimtab.read_table("table")
    assert table.collect(sample=300) == table.collect()[:300]
    by_key = table.group_by("n")
    assert len(by_key.join(by_key).collect(sample=300)) == 300
    assert len(numbers.group_by("k").join(table.group_by("k")).collect(sample=1)) <= 1
    numbers.write_parquet("out", sample=2)
    assert capfd.readouterr().out == "k,n\n0,0\n1,1\n" and not Path("out").exists()


def test_lines_can_come_with_their_files():
    Path("a").write_bytes(b"x\ty\n\n\xff")
    Path("b").write_text("z\n")
    a, b = (str(Path(name).absolute()) for name in "ab")
    expected = [(a, "x\ty"), (a, ""), (a, "\udcff"), (b, "z")]
    assert trimtab.read_lines(["a", "b"], with_filename=True).collect() == expected


@pytest.mark.parametrize("count", [3, 40_000])
def test_values_can_be_indexed_however_many(count):
    groups = trimtab.from_items(range(count)).group_by(lambda _: 0)
    picked = groups.reduce(lambda _, values: (values[0], values[-1], values[1:3], sum(values)))
    assert picked.collect() == [(0, count - 1, [1, 2], sum(range(count)))]
    assert groups.reduce(lambda _, values: numpy.median(values)).collect() == [(count - 1) / 2]


def test_a_join_of_text_with_numbers_is_refused_instead_of_empty():
    Path("in.csv").write_text("id,n\n7,1\n")
    text = trimtab.read_csv("in.csv").group_by("id", "n")
    numbers = trimtab.read_csv("in.csv", types={"id": int}).group_by("id", "n")
    Path("in.jsonl").write_text('{"id": 7, "n": "1"}\n')
    objects = trimtab.read_jsonl("in.jsonl").group_by("id", "n")
    for left, right in [(text, numbers), (numbers, text), (text, objects)]:
        with pytest.raises(trimtab.UsageError, match=r"is text.*would not match.*types="):
            left.join(right).collect()
    assert numbers.join(numbers).collect() == [(7, "1", "1")]


def test_a_newcomers_slips_are_answered_with_the_remedy():
    rows = trimtab.from_items([{"k": 1}, {"k": 1}])
    for slip, remedy in [
        (lambda: rows.join, "call group_by"),
        (lambda: rows.head, "sample="),
        (lambda: rows.group_by("k").collect, "reduce, combine or join"),
        (lambda: rows.group_by("k").sum().collect(), "values="),
        (lambda: rows.collect(workers=2), "trimtab.configure"),
        (lambda: rows.write_csv("out", overwite=True), "did you mean 'overwrite'"),
        (lambda: rows.write_csv(), "give an output"),
        (lambda: trimtab.read_csv("in", sep=";"), "did you mean 'delimiter'"),
    ]:
        with pytest.raises((AttributeError, TypeError, trimtab.Error), match=remedy):
            slip()
