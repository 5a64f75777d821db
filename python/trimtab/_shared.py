"""What a job's functions share: sums over the job, and objects that each worker has once."""

import functools
import os
import pickle
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _native, _session, _shipping

T = TypeVar("T")


class Counter:
    """A named sum over a job, shown in `Result.counters`. Failed attempts do not count.

    Outside a job it counts nothing, so a function that uses it can be tried by itself.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def add(self, amount: int = 1) -> None:
        """Adds to the sum. In a job, call it on the thread that called your function."""
        if not _native.count(self.name, amount) and _shipping.folder:
            raise RuntimeError("a counter works only on the thread that runs the job's function")


class PerWorker(Generic[T]):
    """Something that each worker makes once, and keeps across jobs: a model, or a connection.

    >>> import re, trimtab
    >>> word = trimtab.PerWorker(lambda: re.compile(r"\\w+"))
    >>> trimtab.from_items(["a, b"]).flat_map(lambda line: word.get().findall(line)).collect()
    ['a', 'b']
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._token = os.urandom(16).hex()
        _shipping.alive[self._token] = self

    def get(self) -> T:
        """The object, which is made now if this process does not have it yet."""
        try:
            thing: T = _shipping.made[self._token]
        except KeyError:
            thing = _shipping.made[self._token] = self._make()
        return thing

    def __del__(self) -> None:
        # A worker's copies come and go with each job. It hears from the jobs what is still wanted.
        if _shipping and not _shipping.folder:
            _shipping.made.pop(self._token, None)


class SideData(PerWorker[T]):
    """A large value that functions need, such as a look-up table. `get()` gives it.

    It is copied now, and each worker loads it once, however many jobs use it. A small value needs
    none of this: a function takes along whatever it refers to.
    """

    def __init__(self, value: T) -> None:
        from ._pickling import dump_value, noting_needs

        self._file = _session.TemporaryFile("side-data")
        with open(self._file.path, "wb") as file, noting_needs() as needs:
            file.write(dump_value(value))
        self._needs = list(needs.values())
        super().__init__(functools.partial(_load, self._file.path))
        _shipping.made[self._token] = value

    def __getstate__(self) -> dict[str, Any]:
        return {name: one for name, one in vars(self).items() if name != "_file"}


def _load(path: str) -> Any:
    with open(_native.shipped(path), "rb") as file:
        return pickle.load(file)
