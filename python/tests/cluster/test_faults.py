"""Things die or freeze at a chosen moment. Programs wait at gates, which the test opens."""

import contextlib
import os
import signal
import time
from collections import Counter

import pytest
from ray_nodes import TUNING, processes

from .conftest import wait_until

GATE = """#!/bin/bash
echo $NODE >> $HERE/reached-$1
until [ -e $HERE/open-$1 ]; do sleep 0.05; done
"""
PHASES = ["map", "reduce", "commit"]


class Gated:
    """Six maps and six reduces, two of each on a node. At `commit` a reducer has written all."""

    def __init__(self, shell, phase, mapper="cat", output="out", retries=0):
        self.shell, self.folder = shell, shell.folder
        shell.write("gate", GATE)
        for other in set(PHASES) - {phase}:
            self.open(other)
        programs = f"--map './gate map; {mapper}' --reduce './gate reduce; cat; ./gate commit'"
        flags = f"--balance chop --retries {retries} --pass-env HERE $ON"
        self.process = shell.start(f"exec trimtab run in -o {output} {programs} {flags}")
        wait_until(lambda: self.process.poll() is not None or len(self.reached(phase)) == 6)
        assert self.process.poll() is None, self.process.stderr.read()

    def reached(self, phase):
        path = self.folder / f"reached-{phase}"
        return path.read_text().split() if path.exists() else []

    def open(self, phase):
        (self.folder / f"open-{phase}").touch()

    def finish(self):
        for phase in PHASES:
            self.open(phase)
        return self.shell.finish(self.process) or self.shell.prints("cat out/part*")

    def finish_as_locally(self):
        assert self.finish() == self.shell.prints("trimtab run in -o - --reduce cat")


def send(number, ids):
    assert ids
    for one in ids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(one, number)


@pytest.mark.parametrize("phase", PHASES)
def test_a_node_is_killed_and_only_its_work_is_redone(shell, nodes, phase):
    job = Gated(shell, phase)
    nodes.kill("n2")
    wait_until(lambda: not processes("n2", b"gate"))
    job.finish_as_locally()
    assert len(job.reached("map")) == 6 + 2
    assert len(job.reached("reduce")) == (4 if phase == "map" else 6 + 2)
    assert [node["name"] for node in shell.report()["nodes"] if node["losses"]] == ["n2"]


def test_a_node_is_killed_while_the_output_is_published(shell, nodes):
    job = Gated(shell, "map", output="-")
    job.open("map")
    first = os.read(job.process.stdout.fileno(), 1).decode()
    nodes.kill("n2")
    assert first + job.finish() == shell.prints("trimtab run in -o - --reduce cat")


def test_random_keys_lose_and_double_no_row(shell, nodes):
    # The reducers of the other nodes have their rows already, which the new maps then contradict.
    job = Gated(shell, "commit", mapper='perl -pe "s/^\\w+/int rand 1e6/e"')
    nodes.kill("n2")
    wait_until(lambda: not processes("n2", b"gate"))
    rows = Counter(line.split("\t")[1] for line in job.finish().splitlines())
    assert rows == Counter(map(str, range(60_000)))
    assert len(job.reached("reduce")) > 6 + 2


def test_a_frozen_node_wakes_up_and_commits_nothing(shell, nodes):
    job = Gated(shell, "commit")
    frozen = processes("n2")
    send(signal.SIGSTOP, frozen)
    wait_until(lambda: job.open("commit") or len(job.reached("map")) > 6 or job.process.poll() == 0)
    send(signal.SIGCONT, frozen)
    job.finish_as_locally()
    assert [node["name"] for node in shell.report()["nodes"] if node["losses"]] == ["n2"]
    nodes.kill("n2")


def test_reducers_may_be_silent_for_longer_than_a_frozen_node(shell):
    job = Gated(shell, "reduce")
    one_check = TUNING["health_check_period_ms"] + TUNING["health_check_timeout_ms"]
    time.sleep(one_check * TUNING["health_check_failure_threshold"] / 1000 + 1)
    job.finish_as_locally()
    assert len(job.reached("reduce")) == 6
    assert not any(node["losses"] for node in shell.report()["nodes"])


def test_a_worker_is_killed(shell):
    job = Gated(shell, "reduce", retries=1)
    send(signal.SIGKILL, processes("n1", b"--trimtab-worker")[:1])
    job.finish_as_locally()
    assert (len(job.reached("map")), len(job.reached("reduce"))) == (6, 7)


def test_an_actor_is_killed_and_its_node_comes_back(shell):
    job = Gated(shell, "reduce")
    send(signal.SIGKILL, processes("n1", b"ray::Relay"))
    wait_until(lambda: job.reached("map")[6:] == ["n1", "n1"])
    job.finish_as_locally()


def test_the_coordinator_is_killed(shell):
    job = Gated(shell, "reduce")
    job.process.kill()
    wait_until(lambda: not processes(having=b"--trimtab-"))
    assert not (shell.folder / "out").exists()
    # As on one machine, the next run clears the coordinator's own folders.
    assert len(list(shell.folder.glob("scratch/*"))) == 1
    shell.prints("trimtab count in -o - --scratch scratch")


@pytest.mark.parametrize("phase", PHASES)
def test_a_job_is_cancelled(shell, phase):
    job = Gated(shell, phase)
    job.process.send_signal(signal.SIGINT)
    assert "interrupted" in job.process.communicate(timeout=60)[1]
    assert not (shell.folder / "out").exists()


def test_a_node_that_joins_and_cannot_see_the_input_is_left_out(shell, nodes):
    job = Gated(shell, "map")
    # The others have checked it already.
    os.utime(shell.folder / "in", (0, 0))
    nodes.kill("n2")
    nodes.add("n3")
    wait_until(lambda: "n3 cannot see the input" in job.process.stderr.readline())
    job.finish_as_locally()
