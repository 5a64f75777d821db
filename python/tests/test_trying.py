"""Trying a script on a sample, and on the task that failed it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import trimtab

SCRIPT = """
import os, sys, trimtab
trimtab.configure(workers=2)

def check(number):
    with open("seen", "a") as seen:
        print(number, file=seen)
    assert number != 777 or os.environ.get("MENDED"), "unlucky"

trimtab.read_lines("in").write_lines("earlier")
numbers = trimtab.read_lines("earlier").map(int)
{job}.write_jsonl(sys.argv[1], retries=0, balance="chop")
print("the end")
"""


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True, timeout=300)


def fail(job, arguments="out"):
    Path("in").write_text("".join(f"{number:3000}\n" for number in range(1000)))
    Path("job.py").write_text(SCRIPT.format(job=job))
    return shell(f"{sys.executable} job.py {arguments}").stderr


@pytest.mark.parametrize(
    "job",
    [
        "numbers.map(check)",
        "trimtab.from_items(open('in')).map(int).map(check)",
        "numbers.persist().map(check)",
        "numbers.group_by().persist().reduce(lambda number, _: check(number))",
    ],
)
def test_the_exception_has_a_command_that_reruns_only_the_task(job):
    rerun = fail(job).split("only that task again:\n")[1]
    written = Path("earlier/_SUCCESS").stat().st_ino
    Path("seen").unlink()
    mended = shell(f"MENDED=1 {rerun}")
    assert (mended.returncode, mended.stdout) == (0, ""), mended.stderr
    seen = Path("seen").read_text().split()
    assert "777" in seen and len(seen) < 700
    assert Path("earlier/_SUCCESS").stat().st_ino == written and not Path("out").exists()


def test_a_forgotten_variable_skips_no_other_scripts_job():
    rerun = fail("numbers.map(check)").split("only that task again:\n")[1]
    Path("other.py").write_text(Path("job.py").read_text())
    other = shell(rerun.replace(" job.py", " other.py"))
    assert other.returncode == 1 and "no failed task of this script" in other.stderr


def test_arguments_that_may_be_secrets_are_not_repeated():
    said = fail("numbers.map(check)", "out hunter2")
    rerun = said.split("put the same arguments after this:\n")[1].strip()
    assert "hunter2" not in said and rerun.endswith(" job.py")
    assert "AssertionError: unlucky" in shell(f"{rerun} out hunter2").stderr


def test_a_notebook_is_told_the_keyword(monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    numbers, copy = (trimtab.from_items([1, 0]) for _ in range(2))
    with pytest.raises(trimtab.Error) as failure:
        numbers.map(lambda number: 1 / number).collect()
    task = re.search(r"rerun='(.*)'$", str(failure.value))[1]
    with pytest.raises(trimtab.Error, match="ZeroDivisionError"):
        copy.map(lambda number: 1 / number).collect(rerun=task)
    with pytest.raises(trimtab.Cancelled, match="succeeded this time"):
        numbers.map(abs).collect(rerun=task)


COMPUTING = """
import os, trimtab

def check(number):
    with open("seen", "a") as seen:
        print(number, trimtab.current_task().id, file=seen)
    assert number != {unlucky} or os.environ.get("MENDED"), "unlucky"

tasks = [trimtab.Task(check, number) for number in range(trimtab.from_items("abc").count())]
trimtab.compute(tasks, lambda _: print("reduced")).result()
"""


@pytest.mark.parametrize("unlucky", [0, 2])
def test_a_compute_task_is_rerun_alone(unlucky):
    Path("job.py").write_text(COMPUTING.format(unlucky=unlucky))
    said = shell(f"{sys.executable} job.py").stderr
    rerun = said.split("only that task again:\n")[1]
    assert "Some(" not in said
    Path("seen").unlink()
    assert shell(rerun).stderr.endswith("AssertionError: unlucky\n")
    mended = shell(f"MENDED=1 {rerun}")
    assert (mended.returncode, mended.stdout) == (0, ""), mended.stderr
    assert Path("seen").read_text() == f"{unlucky} {unlucky}\n" * 2


def test_a_submitted_scripts_command_has_its_unit(monkeypatch):
    monkeypatch.setenv("TRIMTAB_UNIT_STORE", os.path.abspath("units"))
    Path("job.py").write_text('import os; os.environ["TRIMTAB_SHIP"]' + COMPUTING.format(unlucky=1))
    command = f"{sys.executable} -m trimtab"
    said = shell(f"{command} unit deploy a:1 job.py && {command} submit a job").stderr
    mended = shell("MENDED=1 " + said.split("only that task again:\n")[1])
    assert mended.returncode == 0 and "succeeded this time" in mended.stderr, mended.stderr


def test_a_notebook_is_told_a_compute_tasks_number(monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    tasks = [trimtab.Task(divmod, 1, number) for number in (1, 0)]
    with pytest.raises(trimtab.Error, match="give the same job rerun=1$"):
        trimtab.compute(tasks).result()
    with pytest.raises(trimtab.Cancelled, match="succeeded this time"):
        trimtab.compute(tasks, rerun=0).result()
    for wrong in (2, -1, "task"):
        with pytest.raises(trimtab.UsageError, match="rerun"):
            trimtab.compute(tasks, rerun=wrong).result()


def test_a_variable_samples_every_job_and_says_so(monkeypatch, capfd):
    monkeypatch.setenv("TRIMTAB_SAMPLE", "2")
    rows = trimtab.from_items({"n": number} for number in range(9))
    assert rows.count() == 2 and rows.count(sample=None) == 9 and rows.count(sample=3) == 3
    assert rows.to_arrow().to_pydict() == {"n": [0, 1]}
    rows.write_csv()
    rows.write_table("table", "n", 2)
    printed = capfd.readouterr()
    assert printed.out == "n\n0\n1\n" * 2 and not Path("table").exists()
    assert printed.err.count("$TRIMTAB_SAMPLE is set") == 4
    monkeypatch.setenv("TRIMTAB_SAMPLE", "few")
    with pytest.raises(trimtab.UsageError, match="TRIMTAB_SAMPLE"):
        rows.count()
