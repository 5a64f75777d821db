"""Splits each user's visits into sessions: sessions.py INPUT OUTPUT.

Reads `user TAB time TAB page`, and writes `user TAB sessions TAB longest`.
"""

import sys
from collections.abc import Iterable, Iterator

import trimtab
from sessionize import sessionize


def sessions(user: str, times: Iterable[int]) -> Iterator[tuple[str, int, int]]:
    yield user, *sessionize(times)


source, output = sys.argv[1:]
visits = trimtab.read(source, "tsv", names=["user", "time", "page"], types={"time": int})
visits.group_by("user", values="time").reduce(sessions).write_tsv(output, header=False)
