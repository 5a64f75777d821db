import contextlib
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ray_nodes import Nodes, processes

ROOT = Path(__file__).resolve().parents[3]
BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"{what} never came true"
        time.sleep(0.05)


@pytest.fixture(scope="session")
def cluster():
    nodes = Nodes(cpus=2)
    yield nodes
    nodes.close()


@pytest.fixture
def nodes(cluster):
    for name in ("n1", "n2"):
        if name not in cluster.live:
            cluster.add(name)
    yield cluster
    for name in cluster.live.keys() - {"n0", "n1", "n2"}:
        cluster.kill(name)


class Shell:
    """Runs commands in the test's folder, with the cluster's address in $ON."""

    def __init__(self, folder, address):
        self.folder, self.started = folder, []
        self.variables = os.environ | {
            "PATH": f"{BUILT}:{BUILT / 'examples'}:{Path(sys.executable).parent}:{os.defpath}",
            "ON": f"--cluster {address} --scratch {folder / 'scratch'}",
            "ADDRESS": address,
            "HERE": str(folder),
            "LC_ALL": "C",
        }

    def start(self, command):
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        words = ["bash", "-e", "-o", "pipefail", "-c", command]
        self.started.append(subprocess.Popen(words, env=self.variables, **pipes))
        return self.started[-1]

    def finish(self, process):
        out, said = process.communicate(timeout=180)
        assert process.returncode == 0, said
        return out

    def prints(self, command):
        return self.finish(self.start(command))

    def fails(self, command):
        process = self.start(command)
        said = process.communicate(timeout=180)[1]
        assert process.returncode != 0, said
        return said

    def unseen(self, command):
        """The command, run in a copy of the folder `own` that no node can see."""
        (self.folder / "command").write_text(command)
        (self.folder / "unseen").mkdir(exist_ok=True)
        mount = "mount -t tmpfs own unseen && cp -a own/. unseen && cd unseen"
        return f"unshare --mount bash -c '{mount} && bash -e -o pipefail ../command'"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def report(self, output="out"):
        return json.loads((self.folder / output / "_balancer/report.json").read_text())


@pytest.fixture
def shell(nodes, tmp_path):
    """With skewed pairs in `in`. Afterwards no process or scratch file may be left."""
    chance = random.Random(1)
    keys = ("hot" if chance.random() < 0.4 else chance.randrange(5000) for _ in range(60_000))
    (tmp_path / "in").write_text("".join(f"{key}\t{n}\n" for n, key in enumerate(keys)))
    (tmp_path / "scratch").mkdir()
    (tmp_path / "own").mkdir()
    shell = Shell(tmp_path, nodes.address)
    yield shell
    for process in shell.started:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    ours = (b"--trimtab-", b"ray::Relay", b"gate")
    wait_until(lambda: not any(processes(having=words) for words in ours), "no process")
    wait_until(lambda: not list(tmp_path.glob("**/.trimtab-scratch-*")), "no scratch")
