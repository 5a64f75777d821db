"""The kinds of fault, and how each is drawn from a seed."""

import errno
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from random import Random

# These three are repeated in shim.c.
Call = IntEnum(
    "Call",
    "OPEN READ WRITE SYNC RENAME MKDIR STAT LIST REMOVE THREAD SPAWN SPILL IN_WORKER IN_PROGRAM",
    start=0,
)
Action = IntEnum(
    "Action", "NOTHING SIGNAL DIE FAIL_ONCE FAIL_FROM SHORTEN INTERRUPT DAMAGE LIMIT_FILES", start=0
)


@dataclass
class Tally:
    fired: int
    highest_file: int
    written: int
    calls: list[int]


FILE_CALLS = [call for call in Call if call < Call.REMOVE]
ANY_CALL = [call for call in Call if call < Call.SPILL]


@dataclass(frozen=True)
class Fault:
    action: Action = Action.NOTHING
    call: Call = Call.OPEN
    nth: int = 0
    value: int = 0
    """The signal, the error number, the limit, or one in how many calls is struck."""
    causes: tuple[str, ...] = ()
    """A failure must name one of these. If there are none, the job must succeed."""
    free_bytes: int | None = None
    free_inodes: int | None = None
    damages_cache: bool = False


Draw = Callable[[Random, Tally], Fault | None]
"""Takes the tally of a run without faults. Gives `None` if the fault cannot strike that job."""


def at_one_of(calls: list[Call], action: Action, value: int = 0, *causes: str) -> Draw:
    """The kind of call is drawn first, so that the few that publish the output get their turn."""

    def draw(random: Random, clean: Tally) -> Fault | None:
        made = [call for call in calls if clean.calls[call]]
        if not made:
            return None
        call = random.choice(made)
        return Fault(action, call, random.randint(1, clean.calls[call]), value, causes)

    return draw


def failing(calls: list[Call], action: Action, number: int) -> Draw:
    return at_one_of(calls, action, number, os.strerror(number))


def full_disk(random: Random, clean: Tally) -> Fault:
    room = int(clean.written * random.random() ** 2)
    return Fault(free_bytes=room, causes=(os.strerror(errno.ENOSPC),))


def no_inodes(random: Random, clean: Tally) -> Fault:
    room = random.randrange(clean.calls[Call.MKDIR] + 2 * clean.calls[Call.RENAME])
    return Fault(free_inodes=room, causes=(os.strerror(errno.ENOSPC),))


def few_files(random: Random, clean: Tally) -> Fault:
    # With fewer, Python cannot import anything.
    limit = random.randint(5, max(5, clean.highest_file))
    return Fault(Action.LIMIT_FILES, value=limit, causes=(os.strerror(errno.EMFILE),))


KINDS: dict[str, Draw] = {
    "kill -9": at_one_of(ANY_CALL, Action.SIGNAL, signal.SIGKILL),
    "SIGINT": at_one_of(ANY_CALL, Action.SIGNAL, signal.SIGINT),
    "SIGTERM": at_one_of(ANY_CALL, Action.SIGNAL, signal.SIGTERM),
    "SIGHUP": at_one_of(ANY_CALL, Action.SIGNAL, signal.SIGHUP),
    "killed worker": at_one_of([Call.IN_WORKER], Action.DIE),
    "killed program": at_one_of([Call.IN_PROGRAM], Action.DIE),
    "full disk": full_disk,
    "no inodes": no_inodes,
    "short transfers": lambda random, _: Fault(Action.SHORTEN, value=random.choice([1, 2, 9])),
    "EINTR": lambda random, _: Fault(Action.INTERRUPT, value=random.choice([2, 9])),
    "one I/O error": failing(FILE_CALLS, Action.FAIL_ONCE, errno.EIO),
    "lasting I/O errors": failing(FILE_CALLS, Action.FAIL_FROM, errno.EIO),
    "damaged spill": at_one_of([Call.SPILL], Action.DAMAGE, 0, "cannot read the scratch file"),
    "damaged cache": lambda *_: Fault(damages_cache=True),
    "few descriptors": few_files,
    "no processes": failing([Call.THREAD, Call.SPAWN], Action.FAIL_FROM, errno.EAGAIN),
}


def fails_from(call: Call, nth: int, number: int = errno.EIO) -> Draw:
    """A negative `nth` counts from the last call."""

    def draw(_: Random, clean: Tally) -> Fault:
        first = nth if nth > 0 else clean.calls[call] + 1 + nth
        return Fault(Action.FAIL_FROM, call, first, number, (os.strerror(number),))

    return draw


REGRESSIONS: list[tuple[str, str, Draw]] = [
    ("the flush after the rename fails", "streaming", fails_from(Call.SYNC, -1)),
    ("the scratch folder cannot be looked at", "pipe", fails_from(Call.STAT, 1)),
    ("a new scratch folder cannot be looked at", "sort", fails_from(Call.STAT, 2)),
    ("the old output cannot be looked at", "pipe", fails_from(Call.STAT, 5)),
    ("a worker cannot start its threads", "sort", fails_from(Call.IN_WORKER, 1, errno.EAGAIN)),
    ("the end of a gzip file is interrupted", "pipe", lambda *_: Fault(Action.INTERRUPT, value=2)),
    ("a program's stderr is interrupted", "combine", lambda *_: Fault(Action.INTERRUPT, value=2)),
]
"""Faults that once broke a promise, and in which job. Every series begins with them."""


def damage(path: Path, random: Random) -> None:
    content = bytearray(path.read_bytes())
    # The header and the index come first.
    at = random.randrange(min(len(content), random.choice([64, 8192, len(content)])))
    match random.randrange(4):
        case 0:
            del content[at:]
        case 1:
            content[at : at + 50_000] = random.randbytes(50_000)
        case 2:
            content[at : at + 50_000] = content[at + 4096 : at + 54_096]
        case _:
            for place in [at, *random.sample(range(len(content)), 30)]:
                content[place] ^= 1 << random.randrange(8)
    path.write_bytes(content)
