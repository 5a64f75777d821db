"""The user's code of sessions.py. The benchmark gives the same function to the peers."""

from collections.abc import Iterable

GAP = 30 * 60


def sessionize(timestamps: Iterable[int]) -> tuple[int, int]:
    """From one user's times in any order, the number of sessions and the longest in seconds."""
    timestamps = sorted(timestamps)
    sessions, longest = 1, 0
    start = previous = timestamps[0]
    for ts in timestamps:
        if ts - previous > GAP:
            sessions += 1
            start = ts
        elif ts - start > longest:
            longest = ts - start
        previous = ts
    return sessions, longest
