"""Runs one job under one fault on a disk of its own, and judges what it did."""

import contextlib
import json
import os
import shutil
import signal
import struct
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from injections import Action, Call, Fault, Tally, damage
from jobs import Job, read_part

PATIENCE = 120
"""Seconds, only so that a hang ends."""
OLD_OUTPUT = {"_SUCCESS": b"", "part-00000": b"old\n", "part-00077": b"older\n"}
TALLY = struct.Struct(f"{4 + len(Call)}Q")


class Finding(Exception):
    """The product broke a promise."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Finding(otherwise)


def reap_orphans() -> None:
    """We are the first process of a namespace, so whatever a job leaves becomes our child."""
    deadline = time.monotonic() + PATIENCE
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.002)
        left = [int(path.name) for path in Path("/proc").glob("[0-9]*") if path.name != "1"]
        for child in left:
            os.kill(child, signal.SIGKILL)
        raise Finding(f"{len(left)} processes outlived the job")


@dataclass
class Trial:
    root: Path
    """Holds the shim, the input, and the disk."""
    job: Job
    flags: str
    stderr: str = ""

    @property
    def disk(self) -> Path:
        return self.root / "disk"

    @contextlib.contextmanager
    def on_new_disk(self) -> Iterator[None]:
        self.disk.mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "faults", self.disk], check=True)
        try:
            (self.disk / "scratch").mkdir()
            yield
        finally:
            subprocess.run(["umount", "--lazy", self.disk], check=True)

    def leave_room(self, free_bytes: int | None, free_inodes: int | None) -> None:
        now = os.statvfs(self.disk)
        used = (now.f_blocks - now.f_bfree) * now.f_bsize
        size = 1 << 30 if free_bytes is None else used + free_bytes + 1
        inodes = 1 << 20 if free_inodes is None else now.f_files - now.f_ffree + free_inodes
        options = f"remount,size={size},nr_inodes={inodes}"
        subprocess.run(["mount", "--options-mode=ignore", "-o", options, self.disk], check=True)

    def execute(self, fault: Fault, seed: int = 0) -> tuple[int, Tally]:
        """Returns the exit status, which is negative for a signal."""
        tally = self.root / "tally"
        tally.write_bytes(bytes(TALLY.size))
        variables = {
            "LD_PRELOAD": str(self.root / "shim.so"),
            "FAULT": f"{fault.action:d} {fault.call:d} {fault.nth} {fault.value:d} {seed << 32}",
            "FAULT_PRODUCT": os.path.realpath(self.job.command[0]),
            "FAULT_ROOT": str(self.root),
            "FAULT_TALLY": str(tally),
            "TMPDIR": str(self.disk / "scratch"),
            "XDG_STATE_HOME": str(self.disk / "state"),
            "XDG_CACHE_HOME": str(self.disk / "state"),
        }
        overwrite = ["--overwrite"] if (self.disk / "out").exists() else []
        # A file, since a pipe would be held open by any process that outlives the job.
        with (self.root / "stderr").open("w+", errors="replace") as stderr:
            try:
                status = subprocess.run(
                    [*self.job.command, *self.flags.split(), *overwrite],
                    cwd=self.disk,
                    env=os.environ | variables,
                    input=self.job.stdin,
                    stdout=subprocess.DEVNULL,
                    stderr=stderr,
                    timeout=PATIENCE,
                ).returncode
            except subprocess.TimeoutExpired:
                raise Finding("it hung") from None
            finally:
                reap_orphans()
                stderr.seek(0)
                self.stderr = stderr.read()
        require("panic" not in self.stderr, "it panicked")
        coordinator, fired, highest_file, written, *calls = TALLY.unpack(tally.read_bytes())
        require(coordinator, "the shim was not loaded")
        return status, Tally(fired, highest_file, written, calls)

    def output(self) -> dict[str, bytes] | None:
        out = self.disk / "out"
        if not out.exists():
            return None
        return {path.name: path.read_bytes() for path in out.iterdir() if path.is_file()}

    def require_right_output(self) -> None:
        require((self.disk / "out/_SUCCESS").exists(), "the output has no _SUCCESS")
        parts = sorted(self.disk.glob("out/part-*"))
        records = [record for part in parts for record in read_part(part)]
        counts = f"{len(records)} records for {len(self.job.expected)}"
        require(self.job.gives(records), f"the output is wrong, with {counts}")

    def leftovers(self) -> list[Path]:
        return [*self.disk.glob(".*"), *self.disk.glob("scratch/*")]

    def run_cleanly(self) -> Tally:
        earlier_messages = self.stderr
        status, tally = self.execute(Fault())
        require(status == 0, "a run without faults failed")
        self.require_right_output()
        require(not self.leftovers(), f"a run without faults left {self.leftovers()}")
        self.stderr = earlier_messages
        return tally

    def bytes_from_source(self) -> int:
        report = json.loads((self.disk / "out/_balancer/report.json").read_text())
        return sum(node["source_bytes"] for node in report["reads"])

    def run(self, fault: Fault, seed: int) -> str:
        """Returns "survived", "stopped" or "not fired", or raises a `Finding`."""
        random = Random(seed)
        if self.job.is_cached and (fault.damages_cache or random.random() < 0.3):
            self.run_cleanly()
            shutil.rmtree(self.disk / "out")
        if fault.damages_cache:
            for path in sorted(self.disk.glob("cache/**/*")):
                if path.is_file() and path.stat().st_size:
                    damage(path, random)
        if random.random() < 0.5:
            (self.disk / "out").mkdir()
            for name, content in OLD_OUTPUT.items():
                (self.disk / "out" / name).write_bytes(content)
        before = self.output()
        is_cramped = (fault.free_bytes, fault.free_inodes) != (None, None)
        if is_cramped:
            self.leave_room(fault.free_bytes, fault.free_inodes)

        status, tally = self.execute(fault, seed)
        is_signalled = fault.action == Action.SIGNAL and status == -fault.value
        # Python leaves these signals to their default, and raises Ctrl-C even if the job has ended.
        is_sudden = is_signalled and (self.job.is_python or fault.value == signal.SIGKILL)
        if status == 0 or (is_sudden and self.output() != before):
            self.require_right_output()
        else:
            require(self.output() == before, f"it ended with {status}, but changed the output")
        if status != 0 and not is_signalled:
            failures = (1, 5) if self.job.name == "streaming" else (1,)
            require(status in failures and fault.causes, f"it ended with {status}")
            require("trimtab: " in self.stderr or "ERROR" in self.stderr, "it gave no message")
            require(any(cause in self.stderr for cause in fault.causes), "it hid the cause")
        # Removing a folder takes descriptors, and a disk that still answers.
        may_litter = is_sudden or fault.action in (Action.FAIL_FROM, Action.LIMIT_FILES)
        require(may_litter or not self.leftovers(), f"it left {self.leftovers()}")

        has_fired = self.bytes_from_source() if fault.damages_cache else tally.fired
        if self.leftovers() or self.job.is_cached:
            if is_cramped:
                self.leave_room(None, None)
            self.run_cleanly()
        return "stopped" if status else "survived" if has_fired else "not fired"
