import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))


@pytest.fixture
def configure():
    """`trimtab.configure`, undone after the test."""
    import trimtab

    yield trimtab.configure
    trimtab.configure()


@pytest.fixture
def python():
    """Runs a script with no `__main__` guard, and returns what it printed."""

    def run(source, *arguments):
        Path("script.py").write_text(textwrap.dedent(source))
        command = [sys.executable, "script.py", *arguments]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return run


def lines(folder):
    parts = sorted(Path(folder).glob("part-*"))
    return [line for part in parts for line in part.read_text().splitlines()]
