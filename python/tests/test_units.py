"""Units with Python code: submitted, and named by compute tasks."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

import trimtab
from trimtab import Task


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIMTAB_UNIT_STORE", str(tmp_path / "store"))


def command(*arguments):
    ran = subprocess.run([sys.executable, "-m", "trimtab", *arguments], capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    return ran.stdout.decode()


def deploy(unit, *flags, **modules):
    folder = Path(unit.replace(":", "-"))
    for name, source in modules.items():
        file = folder / (name.replace("__", "/") + ".py")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    command("unit", "deploy", unit, folder, *flags)


def rates(version):
    return {
        "rates": "from tables.all import RATE\ndef rate(): return RATE",
        "tables__all": f"RATE = {version}",
    }


def test_a_python_job_runs_with_its_own_modules():
    job = """import sys, trimtab, helper
print(sorted(trimtab.read_lines(sys.argv[1]).map(helper.shout).collect()))"""
    deploy("words:1", job=job, helper="def shout(line): return line.upper()")
    Path("in").write_text("b\na\n")
    assert command("submit", "words", "job", "in") == "['A', 'B']\n"
    mapper = f"{sys.executable} -c 'import helper; print(helper.shout(input()))'"
    Path("in").write_text("c\n")
    assert command("submit", "words", "run", "in", "-o", "-", "--map", mapper) == "C\n"


def test_one_worker_keeps_versions_apart(configure, monkeypatch):
    configure(workers=1)
    deploy("rates:1", **rates(1))
    deploy("rates:2", **rates(2))
    Path("own").mkdir()
    Path("own/rates.py").write_text("def rate(): return 'own'")
    monkeypatch.syspath_prepend("own")
    import rates as own

    try:
        wanted = ["rates:1", (), "rates", ["rates:1"], ()]
        for function in ["rates:rate", own.rate]:
            tasks = [Task(function, units=units) for units in wanted]
            assert trimtab.compute(tasks).result() == [1, "own", 2, 1, "own"]
    finally:
        del sys.modules["rates"]


def test_a_task_sees_its_units_and_returns_their_objects():
    source = "class Price:\n    def __init__(self): self.cents = 5\ndef make(): return Price()"
    deploy("prices:1", "--store", "other", prices=source)

    def read():
        return Path(trimtab.current_task().units["prices"], "prices.py").read_text()

    tasks = [Task(read, units="prices"), Task("prices:make", units="prices")]
    text, price = trimtab.compute(tasks, unit_store=Path("other")).result()
    assert (text, price.cents) == (source, 5)
    with pytest.raises(trimtab.Error, match="no unit named prices"):
        trimtab.compute(tasks).result()
    with pytest.raises(trimtab.Error, match="No module named 'prices'"):
        trimtab.compute([Task("prices:make")]).result()


def test_a_job_keeps_its_latest_through_deploying_and_undeploying(configure):
    configure(workers=1)
    deploy("rates:1", **rates(1))

    def hold():
        Path("entered").touch()
        while not Path("open").exists():
            time.sleep(0.01)

    job = trimtab.compute([Task(hold, priority=1), Task("rates:rate", units="rates")])
    while not Path("entered").exists() and not job.done():
        time.sleep(0.01)
    deploy("rates:2", **rates(2))
    command("unit", "undeploy", "rates:1")
    assert not Path("caches").exists()
    Path("open").touch()
    assert job.result() == [None, 1]
