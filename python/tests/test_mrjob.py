"""The real mrjob, with `-r hadoop`."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from conftest import ROOT

TRIMTAB = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/trimtab"


@pytest.fixture
def mrjob(tmp_path, monkeypatch):
    """Runs a job with `hadoop` on the path, and checks that it clears up."""
    Path("bin").mkdir()
    Path("bin/hadoop").symlink_to(TRIMTAB)
    for name in [name for name in os.environ if name.startswith("HADOOP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "none"))
    monkeypatch.setenv("TRIMTAB_HDFS_FOLDER", str(tmp_path / "dfs"))

    def run(job, *arguments):
        if isinstance(job, str):
            source = f"from mrjob.job import MRJob\n{textwrap.dedent(job)}\nJob.run()"
            (job := Path("job.py")).write_text(source)
        command = [sys.executable, job, "--no-conf", "-r", "hadoop", *arguments]
        command += ["--hadoop-streaming-jar", "streaming.jar"]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run


def test_two_steps_with_a_combiner_and_counters(mrjob):
    Path("one").write_text("a b c a\nb a d\n")
    Path("two").write_text("a b c\n")
    job = ROOT / "examples/python/mrjob_top_words.py"
    ran = mrjob(job, "one", "two", "-D", "mapreduce.job.reduces=2")
    assert ran.stdout == '"a"\t4\n"b"\t3\n"c"\t2\n', ran.stderr
    assert "\twords\n\t\tdistinct=4\n" in ran.stderr
    assert "STDERR" not in ran.stderr and "unexpected" not in ran.stderr
    assert not [path for path in Path("dfs").rglob("*") if path.is_file()]


def test_sorted_values_raw_input_and_shipped_files(mrjob):
    Path("b.txt").write_text("3 1")
    Path("a.txt").write_text("2")
    Path("lookup").mkdir()
    Path("lookup/name").write_text("numbers")
    job = """
        class Job(MRJob):
            SORT_VALUES = True
            DIRS = ["lookup"]

            def mapper_raw(self, path, uri):
                for word in open(path).read().split():
                    yield open("lookup/name").read(), word

            def reducer(self, key, values):
                yield key, list(values)
    """
    hadoop = f"{TRIMTAB} hadoop --workers 1"
    ran = mrjob(job, "b.txt", "a.txt", "--hadoop-bin", hadoop, "-D", "mapreduce.job.reduces=3")
    assert ran.stdout == '"numbers"\t["1", "2", "3"]\n', ran.stderr


def test_a_failure_is_traced_to_its_exception(mrjob, tmp_path):
    Path("in").write_text("x\n")
    job = """
        class Job(MRJob):
            def mapper(self, _, line):
                raise ValueError("no luck with " + line)
    """
    options = ["--hadoop-tmp-dir", f"file://{tmp_path}/tmp", "-D", "mapreduce.map.maxattempts=1"]
    ran = mrjob(job, "in", *options)
    assert ran.returncode != 0
    assert "ValueError: no luck with x" in ran.stderr.split("Probable cause of failure")[1]
