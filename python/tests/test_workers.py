"""Getting code to the workers, and failures back from them."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import trimtab


def is_first(marker):
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def test_a_script_needs_no_guard_and_its_classes_travel(python):
    Path("helper.py").write_text("def double(n):\n    return 2 * n\n")
    source = """
        import dataclasses, trimtab, helper
        print("started")
        @dataclasses.dataclass
        class Box:
            n: int
        offset = 10
        boxes = trimtab.from_items([Box(1), Box(2)]).persist()
        moved = boxes.map(lambda box: type(box)(helper.double(box.n) + offset)).sort("n")
        print(moved.collect() == [Box(12), Box(14)], boxes.map(repr).collect())
    """
    assert python(source) == "started\nTrue ['Box(n=1)', 'Box(n=2)']\n"


def test_the_repl():
    typed = (
        "import trimtab\ndef f(n):\n    return n + 1\n\ntrimtab.from_items([1]).map(f).collect()\n"
    )
    ran = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    assert ran.stdout == "[2]\n", ran.stderr


def test_a_notebook_runs_jobs_shows_reports_and_quotes_its_cells():
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel()
    shown = []
    try:
        for cell in [
            "import trimtab\ndef f(n):\n    return str(1 // n)  # the cell's line",
            "trimtab.from_items([1]).map(f).write_lines('out').report",
            "trimtab.from_items([0]).map(f).collect()",
        ]:
            client.execute_interactive(cell, timeout=120, output_hook=shown.append)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    contents = {message["msg_type"]: message["content"] for message in shown}
    assert contents["execute_result"]["data"]["text/html"].startswith("<iframe sandbox")
    assert "# the cell's line" in contents["error"]["evalue"]


def test_workers_are_reused_until_the_environment_changes(configure, monkeypatch):
    configure(workers=1)
    look = trimtab.from_items([0]).map(lambda _: (os.getpid(), os.getcwd(), os.getenv("COLOUR")))
    [(worker, _, _)] = look.collect()
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    assert look.collect() == [(worker, os.getcwd(), None)]
    monkeypatch.setenv("COLOUR", "red")
    [(other, _, colour)] = look.collect()
    assert (other != worker, colour) == (True, "red")


def test_the_scripts_definitions_stay_its_own(python):
    source = """
        import collections, enum, functools, threading, trimtab
        from concurrent.futures import ProcessPoolExecutor
        trimtab.configure(workers=1)
        RATE = 1
        class Index:
            stale = True
            def __init__(self): self.counts = collections.defaultdict(lambda: 0)
            def rate(self): return RATE
        class Unrelated:
            lock = threading.Lock()
        class Kind(enum.Enum):
            A = 1
        def double(n): return 2 * n
        def in_pool(n):
            with ProcessPoolExecutor(1) as pool:
                return pool.submit(double, n).result()
        one, side = trimtab.from_items([3]), trimtab.SideData([Index()])
        assert type(one.map(lambda _: Index()).collect()[0]) is Index
        RATE = 2
        del Index.stale
        look = lambda _: (side.get()[0].rate(), Index().rate(), hasattr(Index, "stale"))
        print(Index().rate(), one.map(look).collect(), one.map(in_pool).collect())
        print(trimtab.from_items([double, Kind.A]).persist().collect() == [double, Kind.A])
        print(trimtab.compute([trimtab.Task(lambda f: f(), functools.partial(double, 4))]).result())
    """
    assert python(source) == "2 [(2, 2, False)] [6]\nTrue\n[8]\n"


def test_a_script_may_end_while_its_split_is_running(python):
    source = """
        import threading, time, trimtab
        started = threading.Event()
        def endless(_):
            while True:
                started.set()
                time.sleep(0.01)
        trimtab.compute(endless)
        print(started.wait())
    """
    assert python(source) == "True\n"


def test_an_edited_module_is_not_run_stale(python):
    source = """
        import importlib, os, pathlib, sys, trimtab
        sys.dont_write_bytecode = True
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        trimtab.configure(workers=1)
        for answer in (1, 2):
            pathlib.Path("helper.py").write_text(f"def answer(_): return {answer}")
            os.utime("helper.py", (answer, answer))
            helper = importlib.reload(importlib.import_module("helper"))
            print(trimtab.from_items([0]).map(helper.answer).collect())
    """
    assert python(source) == "[1]\n[2]\n"


def test_set_up_runs_once_per_worker_and_side_data_arrives(configure):
    def load():
        with open(log, "a") as file:
            file.write("loaded\n")
        return 10

    configure(workers=1)
    log = Path("log").resolve()
    model, table = trimtab.PerWorker(load), trimtab.SideData({n: -n for n in range(100)})
    for _ in range(2):
        found = trimtab.from_items(range(100)).map(lambda n: model.get() * table.get()[n])
        assert found.collect() == [-10 * n for n in range(100)]
    assert log.read_text() == "loaded\n"


def test_all_workers_and_retries_share_a_hash_seed(configure):
    def hashed(_):
        if is_first("crashed"):
            os.kill(os.getpid(), signal.SIGKILL)
        return hash("text")

    found = set()
    for workers in (1, 2):
        configure(workers=workers)
        found |= set(trimtab.from_items(range(10)).map(hashed).collect())
    assert len(found) == 1


def test_an_exception_arrives_with_its_place_and_traceback():
    def parse(line):
        return int(line)

    Path("in.txt").write_text("1\n2\n--three\n")
    with pytest.raises(trimtab.Error) as raised:
        trimtab.read_lines("in.txt").map(parse).map(str).write_lines("out")
    for words in ("in.txt, line 3", "in parse", "return int(line)", "ValueError", "'--three'"):
        assert words in str(raised.value)
    assert type(raised.value.__cause__) is ValueError and not Path("out").exists()

    grouped = trimtab.from_items([(("a", 1), 0), (("a", 1), None)]).group_pairs()
    for failing in (grouped.reduce(lambda _, values: sum(values)), grouped.sum()):
        with pytest.raises(trimtab.Error, match=r'(?s)key \("a", 1\): .*TypeError'):
            failing.collect()
    Path("in.csv").write_text('a,b\n1,"x\ny"\n0,z\n')
    with pytest.raises(trimtab.Error, match=r"(?s)in.csv, line 4: .*ZeroDivisionError"):
        trimtab.read_csv("in.csv").map(lambda row: 1 / int(row["a"])).collect()


@pytest.mark.parametrize("how", ["raise", "exit", "kill", "crash"])
def test_a_failed_attempt_is_retried_and_counts_once(how):
    def flaky(number):
        trimtab.Counter("seen").add()
        if number == 500 and is_first("failed"):
            if how in ("kill", "crash"):
                os.kill(os.getpid(), signal.SIGKILL if how == "kill" else signal.SIGSEGV)
            raise SystemExit(0) if how == "exit" else OSError
        return str(number)

    result = trimtab.from_items(range(1000)).map(flaky).write_lines("out")
    assert (result.retries, result.records_written, result.counters) == (1, 1000, {"seen": 1000})


def test_mistakes_get_messages_that_name_them():
    items, lock = trimtab.from_items(["ab"]), threading.Lock()
    Path("out").mkdir()
    for error, says, mistake in [
        (trimtab.Error, "returned a str", lambda: items.flat_map(str.upper).collect()),
        (trimtab.Error, r"\(key, value\) pairs, but got 'ab'", items.group_pairs().sum().collect),
        (trimtab.Error, "has no column", items.group_by("name").count().collect),
        (trimtab.Error, "str or bytes, not int", lambda: items.map(len).write_lines("new")),
        (trimtab.Error, "replace it with overwrite=", lambda: items.write_lines("out")),
        (trimtab.Error, "does not exist", trimtab.read_lines("missing").collect),
        (trimtab.UsageError, "retries=", lambda: items.collect(retries=-1)),
        (trimtab.UsageError, "memory=", lambda: trimtab.configure(memory="lots")),
        (TypeError, "overwite", lambda: items.collect(overwite=True)),
        (TypeError, "PerWorker", items.map(lambda _: lock).collect),
        (TypeError, "expected a function", lambda: items.map("name")),
        (trimtab.Error, "inside a worker", items.map(lambda _: trimtab.from_items([])).collect),
    ]:
        with pytest.raises(error, match=says):
            mistake()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_or_a_kill_leaves_no_worker_and_no_output(ending):
    source = """if True:
        import os, time, trimtab
        trimtab.configure(scratch="scratch")
        def stuck(_):
            print(os.getpid(), flush=True)
            time.sleep(600)
        trimtab.from_items([0]).map(stuck).write_lines("out")
    """
    with subprocess.Popen(
        [sys.executable, "-c", source], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as script:
        assert int(script.stdout.readline()) != script.pid
        script.send_signal(ending)
        # The worker holds the pipes too, so this waits for its end as well.
        _, stderr = script.communicate(timeout=120)
    assert not Path("out").exists()
    if ending == signal.SIGINT:
        assert stderr.endswith("KeyboardInterrupt\n") and sorted(os.listdir()) == ["scratch"]
        assert not os.listdir("scratch")


def test_a_forked_child_has_its_own_engine(python):
    source = """
        import os, sys, trimtab
        kept = trimtab.from_items([1]).persist()
        if os.fork() == 0:
            del kept
            sys.exit(trimtab.from_items([7]).collect()[0])
        print(os.waitstatus_to_exitcode(os.wait()[1]), kept.collect())
    """
    assert python(source) == "7 [1]\n"


def test_threads_share_the_engine():
    from concurrent.futures import ThreadPoolExecutor

    def total(n):
        return trimtab.from_items(range(n)).group_by(lambda _: n).sum().collect()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(1, 9))) == [[(n, sum(range(n)))] for n in range(1, 9)]


def test_a_job_can_be_watched_timed_out_and_cancelled():
    job = trimtab.from_items([600]).map(time.sleep).submit_collect()
    with pytest.raises(TimeoutError):
        job.result(timeout=0.05)
    assert job.state().state in ("queued", "running") and job.progress() <= 1
    job.cancel()
    with pytest.raises(trimtab.Cancelled):
        job.result()
    assert job.state().state == "cancelled"


def test_the_command_comes_with_the_package():
    Path("in").write_text("b a b\n")
    for executor in ("threads", "processes"):
        command = ["-m", "trimtab", "count", "in", "-o", "-", "--words", "--executor", executor]
        printed = subprocess.check_output([sys.executable, *command], text=True)
        assert sorted(printed.splitlines()) == ["a\t1", "b\t2"]
    assert (
        subprocess.run([sys.executable, "-m", "trimtab", "count", "no", "-o", "x"]).returncode == 1
    )
