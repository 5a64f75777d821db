"""Tests against real Hadoop and HBase. `.ci/check-hadoop` fetches the jars and runs them.

A server is started by a fixture beside the tests that need it, with `servers.Server`.
"""

import os

import pytest

from servers import BUILT


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", f"{BUILT}:{os.environ['PATH']}")
