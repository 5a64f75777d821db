"""The examples, and every snippet of Python in the docs."""

import random
import re
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from conftest import ROOT, lines

VISITS = ROOT / "samples" / "visits.tsv"


def run(name, *inputs):
    subprocess.check_call([sys.executable, ROOT / "examples" / "python" / name, *inputs, "out"])
    return [line.split("\t") for line in lines("out")]


def test_wordcount():
    Path("in").write_text('to be "or\n\nnot to  be\n')
    expected = {"to": "2", "be": "2", '"or': "1", "not": "1"}
    assert dict(run("wordcount.py", "in")) == expected


def test_sessions():
    times = defaultdict(list)
    for user, at, _ in (line.split("\t") for line in VISITS.read_text().splitlines()):
        times[user].append(int(at))
    expected = []
    for user, ats in times.items():
        sessions = []
        for at in sorted(ats):
            if not sessions or at - sessions[-1][-1] > 1800:
                sessions.append([])
            sessions[-1].append(at)
        expected.append([user, str(len(sessions)), str(max(s[-1] - s[0] for s in sessions))])
    assert sorted(run("sessions.py", VISITS)) == sorted(expected)


def test_inverted_index():
    Path("in").write_text("".join(f"d{n}\tThe the w{n % 2}\n" for n in range(5000)))
    expected = [["the", f"d{n}", "2"] for n in range(5000)]
    expected += [[f"w{odd}", f"d{n}", "1"] for odd in (0, 1) for n in range(odd, 5000, 2)]
    assert run("inverted_index.py", "in") == expected


def test_skewed_join():
    Path("orders.csv").write_text("customer,cents\n" + "007,2\n" * 20_000 + "7,5\n8,1\n")
    Path("customers.csv").write_text("country,customer\nNO,007\nSE,7\nFI,9\n")
    rows = [row for [row] in run("skewed_join.py", "orders.csv", "customers.csv")]
    assert [row for row in rows if row != "country,cents"] == ["NO,40000", "SE,5", "unknown,1"]


def test_minhash_with_a_giant_bucket():
    rng = random.Random(1)
    texts = [[f"w{rng.randrange(10**6)}" for _ in range(100)] for _ in range(20)]
    documents = [[f"a{n:02}", " ".join(words)] for n, words in enumerate(texts)]
    copies = [[f"b{n:02}", " ".join(["new", *words[1:]])] for n, words in enumerate(texts)]
    boilerplate = [[f"c{n:04}", "page not found"] for n in range(3000)]
    Path("in").write_text("".join("\t".join(d) + "\n" for d in boilerplate + copies + documents))
    assert run("minhash.py", "in") == documents + boilerplate[:1]


def test_pagerank():
    rng = random.Random(1)
    links = [(f"p{rng.randrange(40)}", f"p{rng.randrange(50) // 2 * 2}") for _ in range(300)]
    Path("in").write_text("".join(f"{a}\t{b}\n" for a, b in links))
    degrees = Counter(source for source, _ in links)
    ranks = {page: 1.0 for link in links for page in link}
    for _ in range(10):
        old, ranks = ranks, dict.fromkeys(ranks, 0.15)
        for source, target in links:
            ranks[target] += 0.85 * old[source] / degrees[source]
    found = {page: float(rank) for page, rank in run("pagerank.py", "in")}
    assert found == pytest.approx(ranks) and list(found.values()) == sorted(found.values())[::-1]


def pages():
    """A snippet that needs a server or a deployment is fenced as `py`, and is not run."""
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        if source := "".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text())):
            marks = [pytest.mark.spark] if "pyspark" in source else []
            yield pytest.param(source, id=page.name, marks=marks)


@pytest.mark.parametrize("source", list(pages()))
def test_a_pages_snippets_run_in_turn(source, python, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    shutil.copytree(ROOT / "samples", "samples")
    printed = python(source).splitlines()
    for shown in re.findall(r"(?m)^print\(.*\)  # (.*)$", source):
        assert shown in printed


def test_the_tutorials_commands_print_what_it_shows():
    shutil.copytree(ROOT / "samples", "samples")
    page = (ROOT / "docs" / "tutorial.md").read_text()
    sessions = re.findall(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page)
    assert len(sessions) >= 3
    start = f'set -e; trimtab() {{ "{sys.executable}" -m trimtab "$@"; }}\n'
    for commands, shown in sessions:
        assert subprocess.check_output(["bash", "-c", start + commands], text=True) == shown
