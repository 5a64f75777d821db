"""Reducers that take a frame."""

import os
import signal
import time
from pathlib import Path

import pyarrow
import pytest

import trimtab

TABLE = pyarrow.table({"k": [1, 2, 1], "x": pyarrow.array([1, None, 3], pyarrow.int32())})


def test_a_group_arrives_with_its_files_types():
    grouped = trimtab.from_arrow(TABLE).group_by("k", sorted=True)
    for kind, types in [
        ("arrow", lambda frame: str(frame.schema.field("x").type)),
        ("polars", lambda frame: str(frame.schema["x"]).lower()),
        ("pandas", lambda frame: str(frame.dtypes["x"]).lower()),
    ]:
        found = grouped.reduce(
            lambda key, frame, of=types: (key, len(frame), of(frame)), frame=kind
        )
        assert found.collect() == [(1, 2, "int32"), (2, 1, "int32")]
        same = grouped.reduce(lambda _, frame: frame, frame=kind)
        assert [row["k"] for row in same.collect()] == [1, 1, 2]


def test_records_and_large_groups_become_frames():
    rows = trimtab.from_items(range(100_000)).map(lambda n: {"k": n % 100_000 > 2, "x": n, "y": 1})
    grouped = rows.group_by("k", ["x", "y"], sorted=True)
    sums = grouped.reduce(lambda _, frame: frame.sum().to_dict(), frame="pandas")
    assert sums.collect() == [{"x": 3, "y": 3}, {"x": sum(range(3, 100_000)), "y": 99_997}]
    merged = grouped.reduce(lambda _, frame: len(frame), frame="arrow", merge=lambda a, b: a + b)
    assert merged.collect() == [(False, 3), (True, 99_997)]


def test_native_thread_pools_are_capped(configure):
    configure(workers=os.cpu_count())
    threads = trimtab.from_items([0]).map(lambda _: __import__("pyarrow").cpu_count())
    assert threads.collect() == [1]


def test_big_groups_take_turns(configure):
    def interval(*_):
        started = time.monotonic()
        time.sleep(0.1)
        return started, time.monotonic()

    configure(workers=3)
    reduced = trimtab.from_items(range(6)).group_by().reduce(interval, frame="arrow")
    # As if the machine had one byte to spare.
    reduced._step.details["function"].function.memory = 1
    times = sorted(reduced.collect(balance="hash"))
    assert all(one[1] <= later[0] for one, later in zip(times, times[1:], strict=False))


@pytest.mark.parametrize("how", ["raised", "killed"])
@pytest.mark.parametrize("times", [1, 99])
def test_a_key_that_runs_out_of_memory_is_retried_alone_and_named(how, times):
    def greedy(key, _):
        with open("tries", "a") as tries:
            if key == "big" and tries.tell() < times:
                print(end=".", file=tries, flush=True)
                if how == "killed":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise MemoryError
        return key

    job = trimtab.from_items(["big", "small"]).group_by().reduce(greedy, frame="arrow")
    if times == 1:
        result = job.write_lines("out")
        assert (result.records_written, result.counters) == (2, {"key 'big' was retried alone": 1})
    else:
        with pytest.raises(trimtab.Error, match=r'(?s)key "big": .*MemoryError'):
            job.write_lines("out")
        assert not Path("out").exists()
