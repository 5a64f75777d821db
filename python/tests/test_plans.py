"""Sampled plans, in trimtab and in PySpark."""

import operator
import pickle
import random
import sys
from collections import Counter
from pathlib import Path

import pytest

import trimtab
from conftest import lines


@pytest.fixture
def users():
    rng = random.Random(1)
    users = ["hot" if rng.random() < 0.4 else f"u{rng.randrange(3000)}" for _ in range(40_000)]
    Path("in").write_text("".join(f"{user}\n" for user in users))
    return users


def plan(**settings):
    return trimtab.Balancer(4, max_sample=1, **settings).plan(trimtab.read_lines("in").group_by())


def test_a_job_follows_its_plan(users):
    whole = plan()
    whole.save("plan.json")
    trimtab.read_lines("in").group_by().reduce(lambda key, _: key).write_lines(
        "out", plan="plan.json"
    )
    assert sorted(lines("out")) == sorted(set(users))
    copy = pickle.loads(pickle.dumps(whole))
    for number in range(whole.partitions):
        assert set(map(copy, Path(f"out/part-{number:05}").read_text().split())) <= {number}


def test_a_merge_in_a_declared_order_takes_only_a_plan_that_chops_by_range():
    numbers = random.Random(1).sample(range(20_000), 20_000)
    Path("in").write_text("".join(f"{number}\n" for number in numbers))
    groups = trimtab.read_lines("in").group_by(lambda _: "hot", int, order_by=int)
    merged = groups.reduce(lambda _, values: list(values), merge=operator.add)
    for chopping in ["range", "hash"]:
        trimtab.Balancer(4, chopping=chopping, max_sample=1).plan(groups).save(chopping)
    assert merged.collect(plan="range") == [("hot", sorted(numbers))]
    with pytest.raises(trimtab.UsageError, match="declared order"):
        merged.collect(plan="hash")


def test_bad_settings_are_refused_at_once(users):
    with pytest.raises(trimtab.UsageError, match="confidence="):
        trimtab.Balancer(4, confidence=1)
    with pytest.raises(trimtab.UsageError, match="round-robin"):
        plan(chopping="hash")("hot")


@pytest.mark.spark
def test_a_plan_partitions_a_pyspark_job(users, monkeypatch):
    from pyspark import SparkConf, SparkContext

    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    settings = [("spark.ui.enabled", "false"), ("spark.driver.host", "127.0.0.1")]
    chopped = plan(chopping="round-robin")
    with SparkContext("local[2]", "plan", conf=SparkConf().setAll(settings)) as spark:
        pairs = spark.textFile("in").map(lambda user: (user, 1))
        parts = pairs.partitionBy(chopped.partitions, chopped).keys().glom().collect()
    assert Counter(user for part in parts for user in part) == Counter(users)
    assert max(map(len, parts)) < 1.1 * len(users) / 4
