"""Exceptions, and how a user's gets from a worker to the caller."""

import os
import pickle
import re
import sys
from collections.abc import Mapping

from . import _native, _shipping

PACKAGE = os.path.dirname(__file__)


class Error(Exception):
    """A job could not start or finish.

    If your function raised, the message has the file and line or the key, and that traceback, and
    `__cause__` is your exception, if it can be pickled. It ends with how to rerun the task.
    """

    #: What reruns it: a file, or a compute task's number.
    _task: str | int | None = None


class UsageError(Error, ValueError):
    """An argument or an option is wrong."""


class Cancelled(Error):
    """The job was cancelled."""


for _class in (Error, UsageError, Cancelled):
    _class.__module__ = "trimtab"

FLAG = re.compile(r"(?<![\w\"/-])--([a-z]+(?:-[a-z]+)*)(?: <[A-Z]+>)?(?![\w/-]|\.\w)")
KEYWORDS = {"no-quotes": 'quoting="none"', "no-header": "header=False", "null": "nulls="}


def as_keywords(message: str) -> str:
    """The engine names an option by its flag. A user's own words are left alone."""

    def keyword(flag: re.Match[str]) -> str:
        return KEYWORDS.get(flag[1], flag[1].replace("-", "_") + "=")

    ours, marker, theirs = message.partition("\nTraceback (most recent call last)")
    return FLAG.sub(keyword, ours) + marker + theirs


def exception(
    message: str,
    is_usage: bool,
    is_cancelled: bool,
    task: os.PathLike[str] | None,
    call: int | None,
) -> Error:
    kind = Cancelled if is_cancelled else UsageError if is_usage else Error
    error = kind(as_keywords(message))
    error._task = os.fspath(task) if task else call
    return error


#: What pandas calls our keywords.
SYNONYMS = {"sep": "delimiter", "dtype": "types", "usecols": "columns", "na_values": "nulls"}


def check_keywords(given: Mapping[str, object], known: type) -> None:
    """Refuses a keyword that the `TypedDict` lacks, and says what was probably meant."""
    if not (unknown := given.keys() - known.__annotations__.keys()):
        return
    import difflib

    name = min(unknown)
    hint = "".join(
        f"; did you mean {close!r}?"
        for close in difflib.get_close_matches(SYNONYMS.get(name, name), known.__annotations__, 1)
    )
    if name in ("workers", "memory", "scratch", "cluster"):
        hint = "; give it to trimtab.configure"
    raise TypeError(f"unexpected keyword argument {name!r}{hint}")


def describe(error: BaseException) -> str:
    """Formats an exception in a worker, and leaves it where `find_cause` looks."""
    import traceback

    from ._pickling import dump_value

    trace = error.__traceback__
    while trace and trace.tb_next and trace.tb_frame.f_code.co_filename.startswith(PACKAGE):
        trace = trace.tb_next
    text = "".join(traceback.format_exception(type(error), error, trace)).rstrip()
    if trace:
        text = f"your function raised {type(error).__name__}\n{text}"
    text = text.encode(errors="backslashreplace").decode()
    if _shipping.folder:
        try:
            pickled = pickle.dumps((text, dump_value(error)))
            _native.send_home(_shipping.folder, f"error-{os.urandom(8).hex()}", pickled)
        except Exception:
            pass  # The text says all that the object would.
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    return text


def find_cause(error: Error, folder: str) -> BaseException | None:
    """The exception that a job's error describes."""
    for entry in os.scandir(folder):
        if entry.name.startswith("error-"):
            try:
                with open(entry.path, "rb") as file:
                    text, pickled = pickle.load(file)
                if as_keywords(text) in str(error):
                    cause: BaseException = pickle.loads(pickled)
                    return cause
            except Exception:
                continue  # Many exceptions pickle, and then cannot be rebuilt.
    return None
