"""Reducers that take a whole group as a frame, which must fit in memory beside the others.

Workers share the memory through lock files, one for each worker's fair part. A group takes as many
as its size calls for. The system frees a lock however its holder dies.
"""

import contextlib
import fcntl
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from . import _native, _shipping, _types

#: A frame, its copies and a model of it are taken to need this many times the group's size.
GROWTH = 6
ALONE = b"alone"


@contextlib.contextmanager
def _locked(path: str, operation: int = fcntl.LOCK_EX) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, operation)
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def admitted(folder: str, wanted: int, parts: int) -> Iterator[None]:
    """Waits for `wanted` of the memory's parts. Only one worker gathers at a time."""
    import time

    with contextlib.ExitStack() as held:
        with _locked(os.path.join(folder, "memory-turn")):
            free = list(range(parts))
            while len(free) > parts - wanted:
                for part in free:
                    with contextlib.suppress(BlockingIOError):
                        path = os.path.join(folder, f"memory-{part}")
                        held.enter_context(_locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB))
                        free.remove(part)
                        break
                else:
                    time.sleep(0.005)
        yield


def _rows(made: Any) -> Iterator[Any]:
    if hasattr(made, "__arrow_c_stream__") and hasattr(made, "iloc") and made.ndim == 2:
        made = _types.as_arrow(made)
    if hasattr(made, "__arrow_c_stream__") and hasattr(made, "to_pylist"):
        yield from made.to_pylist()
    elif hasattr(made, "__arrow_c_stream__") and hasattr(made, "to_dicts"):
        yield from made.to_dicts()
    else:
        yield made


class FrameReducer:
    """Calls a user's reducer with a frame, once there is room."""

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        kind: _types.Frame,
        columns: str | list[str] | None,
        room: tuple[int, int],
        has_one_result: bool,
    ) -> None:
        self.function, self.kind, self.columns = function, kind, columns
        self.workers, self.memory = room
        self.has_one_result = has_one_result
        self.token = os.urandom(8).hex()

    def _reduce(self, key: Any, values: _native.Values[Any]) -> Any:
        rows = values._rows(_types.names(self.columns) or None, isinstance(self.columns, str))
        made = self.function(key, _types.frame(rows, self.kind))
        if self.has_one_result or made is None:
            return made
        # All of it now: a retry must not repeat records, and later steps are not admitted.
        several = made if isinstance(made, Iterator | list) else [made]
        return [row for one in several for row in _rows(one)]

    def __call__(self, key: Any, values: _native.Values[Any]) -> Any:
        folder = _shipping.folder
        if folder is None:
            return self._reduce(key, values)
        if node := _native.node_resources():
            folder, self.workers, self.memory = node
        shown = repr(key)[:200]
        # It exists while the key is being reduced, so the next attempt finds it after a kill.
        name = f"reducing-{self.token}-{zlib.crc32(shown.encode(errors='replace')):x}"
        with open(os.path.join(folder, name), "a+b", buffering=0) as marker:
            try:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                marker.seek(0)
                history = marker.read()
            except BlockingIOError:
                history = b""  # Another piece of the key, or a speculative twin, is alive.
            try:
                if history.endswith(ALONE):
                    raise MemoryError(
                        f"a worker was killed while it reduced the key {shown} alone, most likely "
                        f"for lack of memory; the key has {len(values)} rows"
                    )
                if not history:
                    marker.write(b".")
                    wanted = 1 + values.nbytes * GROWTH * self.workers // max(1, self.memory)
                    with contextlib.suppress(MemoryError):
                        with admitted(folder, min(wanted, self.workers), self.workers):
                            return self._reduce(key, values)
                _native.count(f"key {shown} was retried alone", 1)
                with admitted(folder, self.workers, self.workers):
                    marker.write(ALONE)
                    return self._reduce(key, values)
            finally:
                if not history.endswith(ALONE):
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(marker.name)
