"""A cluster with S3: `.ci/check-stores .ci/offline python -m pytest` and this file."""

import os
from pathlib import Path


def test_a_job_reads_and_writes_s3_and_no_log_has_the_secret(shell):
    shell.prints("trimtab run in -o s3://bucket/cluster-in --map cat")
    shell.prints("trimtab count s3://bucket/cluster-in -o s3://bucket/cluster-out --key 1 $ON")
    counts = shell.prints("trimtab run s3://bucket/cluster-out -o - --map cat")
    assert counts == shell.prints("trimtab count in -o - --key 1")
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    logs = [one for one in Path(os.environ["RAY_TMPDIR"]).glob("ray/*/logs/*") if one.is_file()]
    assert logs and not any(secret in log.read_bytes() for log in logs)


def test_a_node_that_cannot_reach_the_store_is_named_before_work_starts(shell, nodes, monkeypatch):
    shell.prints("trimtab run in -o s3://bucket/cluster-unreached --map cat")
    monkeypatch.setenv("AWS_PROXY_URL", "http://127.0.0.1:9")
    nodes.add("n3")
    job = "trimtab run s3://bucket/cluster-unreached -o out --map 'touch $HERE/started; cat' $ON"
    said = shell.fails(job)
    assert "the node n3 cannot read s3://bucket/cluster-unreached/part-" in said
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in said
    assert not (shell.folder / "started").exists() and not (shell.folder / "out").exists()
