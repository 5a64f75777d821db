import asyncio
import os
import time
from pathlib import Path

import pytest

import trimtab
from trimtab import Task


def where():
    return trimtab.current_task().node


def test_results_come_in_split_order():
    job = trimtab.compute(Task(pow, n, 2) for n in range(500))
    assert job.result() == [n * n for n in range(500)]
    assert job.state().state == "completed" and job.state().finished >= job.state().created
    assert [(task.id, task.state) for task in job.tasks()] == [(n, "completed") for n in range(500)]
    assert trimtab.compute([Task("math:sqrt", 9)]).result() == [3]
    assert trimtab.compute([]).result() == []


def test_targets(configure):
    def split(nodes):
        assert [(node.name, node.slots) for node in nodes] == [("a", 1), ("b", 1), ("c", 1)]
        yield Task(where, every_node=True)
        yield Task(where, node="b")
        yield Task(where, node=["c", "gone"])
        yield from (Task(where, key=key) for key in (1, 1.0, True))

    configure(workers=3, local_nodes=["a", "b", "c"])
    results = trimtab.compute(split, list).result()
    assert [one.value for one in results[:5]] == list("abcbc")
    assert len({one.value for one in results[5:]}) == 1
    assert all(one.node == one.value and one.id == at for at, one in enumerate(results))
    with pytest.raises(trimtab.Error, match="gone"):
        trimtab.compute([Task(where, node="gone")]).result()


def test_retries_and_failures():
    def third_time():
        return 1 / (trimtab.current_task().failures // 2)

    assert trimtab.compute([Task(third_time, retries=2)]).result() == [1]
    job = trimtab.compute([Task(third_time), Task(time.sleep, 600)], retries=1)
    with pytest.raises(trimtab.Error, match="in third_time") as raised:
        job.result()
    assert type(raised.value.__cause__) is ZeroDivisionError and job.state().state == "failed"
    for split, reduce in [(lambda _: 1 / 0, list), ([], lambda _: 1 / 0)]:
        with pytest.raises(trimtab.Error, match="ZeroDivisionError"):
            trimtab.compute(split, reduce).result()


def test_priority_can_be_raised(configure):
    def until(path):
        while not os.path.exists(path):
            time.sleep(0.005)

    def wait_for(job, state):
        while [task.state for task in job.tasks()] != [state]:
            time.sleep(0.005)
        return job

    configure(workers=1)
    wait_for(trimtab.compute([Task(until, "go")]), "running")
    first, second = (wait_for(trimtab.compute([Task(time.monotonic_ns)]), "queued") for _ in "12")
    assert second.set_priority(5) and second.state().priority == 5
    Path("go").touch()
    assert second.result() < first.result()


def test_handles_are_awaitable():
    async def main():
        stuck = trimtab.compute([Task(time.sleep, 600)])
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(stuck, 0.05)
        with pytest.raises(trimtab.Cancelled):
            await stuck
        shuffle = trimtab.from_items("ba").sort().submit_collect()
        return await asyncio.gather(trimtab.compute([Task(abs, -1)]), shuffle)

    assert asyncio.run(main()) == [[1], ["a", "b"]]
