"""Trying a script without editing it: on a sample, or on the one task that failed it."""

from __future__ import annotations

import itertools
import json
import os
import sys
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from . import _graph
from ._errors import Cancelled, UsageError

if TYPE_CHECKING:
    from ._job import Options

SAMPLE, RERUN = "TRIMTAB_SAMPLE", "TRIMTAB_RERUN"
#: The assignments by which a command gets what `trimtab submit` gave this one.
SUBMITTED_WITH = "TRIMTAB_SUBMITTED_WITH"

_numbers = itertools.count(1)


def sample(options: Options) -> int | None:
    """How many records a job is to read, if not all. `sample=None` overrides the variable."""
    if "sample" in options or not (given := os.environ.get(SAMPLE)):
        return options.get("sample")
    if not given.isdecimal():
        raise UsageError(f"${SAMPLE} must be a number of records, not {given!r}")
    # A variable is easily forgotten, and a sample's result looks like any other.
    _say(f"${SAMPLE} is set, so this job reads only {given} records of each input")
    return int(given)


class Turn(NamedTuple):
    """A job's place among those of this process, by which a rerun finds it again."""

    number: int
    #: The job that `$TRIMTAB_RERUN` names, or else 0, and its task: a file, or the number of a
    #: compute task.
    failed: int = 0
    task: str | None = None

    @staticmethod
    def next() -> Turn:
        if not (given := os.environ.get(RERUN)):
            return Turn(next(_numbers))
        job, script, task = [*given.split(":", 2), "", ""][:3]
        # A variable is easily forgotten, and would skip another script's jobs.
        is_task = task.isdecimal() or os.path.isfile(task)
        if not (job.isdecimal() and script == _script() and is_task):
            raise UsageError(f"${RERUN} names no failed task of this script: {given!r}")
        return Turn(next(_numbers), int(job), task)

    @property
    def is_rerun(self) -> bool:
        return self.number == self.failed

    def call(self) -> int:
        """The task to rerun, if this is a compute job."""
        if not (self.task and self.task.isdecimal()):
            raise UsageError(f"${RERUN} names a task of another job than this compute job")
        return int(self.task)

    def skips(self, output: str | None) -> bool:
        """Whether this job's output is still there from the run that failed later."""
        if output is None or output == "-" or self.number >= self.failed:
            return False
        is_url = not os.path.isabs(output)
        if is_there := is_url or os.path.exists(os.path.join(output, "_SUCCESS")):
            _say(f"skipping the job that wrote {output}")
        return is_there

    def end_rerun(self) -> NoReturn:
        """What follows the job would need its result."""
        message = "the task succeeded this time; a rerun writes and returns nothing"
        if not self.is_rerun:
            raise Cancelled(message)
        _say(message)
        raise SystemExit(0)

    def advice(self, task: str | int, graph: str = "") -> str:
        import shlex

        main = sys.modules.get("__main__")
        if hasattr(sys, "ps1") or not os.path.isfile(getattr(main, "__file__", None) or ""):
            return f"\nTo run only that task again, give the same job rerun={task!r}"
        spec = getattr(main, "__spec__", None)
        program = ["-m", spec.name] if spec else sys.argv[:1]
        words, how = sys.orig_argv, ""
        # Exceptions end up in logs, and an argument that is not a path may be a secret.
        if not all(word in program or _is_path_in(graph, word) for word in words[1:]):
            words, how = [words[0], *program], ", put the same arguments after this"
        setting = shlex.quote(f"{self.number}:{_script()}:{task}")
        line = f"{os.environ.get(SUBMITTED_WITH, '')}{RERUN}={setting} {shlex.join(words)}"
        return f"\nTo run only that task again{how}:\n  {line}"


def _script() -> str:
    import zlib

    return f"{zlib.crc32(os.fsencode(os.path.realpath(sys.argv[0]))):08x}"


def _is_path_in(graph: str, word: str) -> bool:
    return os.path.exists(word) or bool(word) and json.dumps(_graph.pattern(word)) in graph


def _say(text: str) -> None:
    print(f"trimtab: {text}", file=sys.stderr)
