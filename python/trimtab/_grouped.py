"""Values grouped by key, and the steps that turn groups back into records."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, get_args, overload

from . import _dataset, _job, _session, _types
from ._errors import UsageError
from ._graph import Function, Step
from ._job import Options, Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._dataset import Dataset
    from ._native import Values

K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")
R = TypeVar("R")

Join = Literal["inner", "left", "outer", "anti"]


def _check(name: str, value: object, allowed: Sequence[object]) -> None:
    if value not in allowed:
        raise UsageError(f"{name}= must be one of {', '.join(map(repr, allowed))}, not {value!r}")


class Grouped(Generic[K, V]):
    """Values grouped by key. Unless sorted, keys come in a fixed order that looks random."""

    def __init__(self, step: Step) -> None:
        self._step = step
        #: How the job went that made it, if it is from `persist`.
        self.result: Result | None = None
        parts = step.details.get("source", {}).get("parts", {})
        value = parts.get("value")
        value = value if isinstance(value, dict) else {}
        names = [str(one) for one in value.get("columns", ())] or None
        #: What a frame calls a value that is one column, or the members of one that is several.
        self._columns = str(value["column"]) if "column" in value else names

    def __repr__(self) -> str:
        return "<trimtab.Grouped>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = "; reduce, combine or join them first" if hasattr(_dataset.Dataset, name) else ""
            raise AttributeError(f"groups have no {name!r}{hint}")

    @overload
    def reduce(
        self, function: Callable[[K, Values[V]], R], *, merge: Callable[[R, R], R]
    ) -> Dataset[tuple[K, R]]: ...

    @overload
    def reduce(
        self, function: Callable[[K, Values[V]], Any], *, chop: Literal["concat"] | None = None
    ) -> Dataset[Any]: ...

    @overload
    def reduce(
        self,
        function: Callable[[K, Any], Any],
        *,
        frame: _types.Frame,
        chop: Literal["concat"] | None = None,
        merge: Callable[[Any, Any], Any] | None = None,
    ) -> Dataset[Any]: ...

    def reduce(
        self,
        function: Callable[[K, Any], Any],
        *,
        chop: Literal["concat"] | None = None,
        merge: Callable[[Any, Any], Any] | None = None,
        frame: _types.Frame | None = None,
    ) -> Dataset[Any]:
        """Calls `function(key, values)` for each key.

        It yields records, or returns a list of them, or one, or `None`. `values` has a length, can
        be gone over any number of times, and need not fit in memory unless it is indexed.

        Args:
            chop: `"concat"` lets a heavy key be cut, and the pieces' records follow each other.
                That is right for filters and postings, and wrong for sums, pairs and sessions.
            merge: Lets a heavy key be cut. `function` returns one result for each piece, this
                associative function joins two in order, and the records are `(key, result)`.
            frame: `values` is a frame of this library instead. A frame that is returned or yielded
                gives a dict for each row.
        """
        _check("chop", chop, [None, "concat"])
        _check("frame", frame, [None, *get_args(_types.Frame)])
        if chop and merge:
            raise UsageError("give chop= or merge=, not both")
        reducer = Function(function)
        if frame:
            from ._frames import FrameReducer

            engine = _session.current().engine
            room = (engine.workers, engine.spare_memory)
            reducer = Function(FrameReducer(function, frame, self._columns, room, bool(merge)))
        details = {"function": reducer, "is_concat": bool(chop), "merge": merge and Function(merge)}
        return _dataset.Dataset(Step("reduce", details, self._step))

    def combine(self, function: Callable[[V, V], V]) -> Dataset[tuple[K, V]]:
        """Folds each key's values into one, starting before the shuffle, which is much faster.

        `function` must be associative. It need not be commutative, and it may change and return
        its first argument.
        """
        fold = "add" if function is operator.add else {"function": Function(function)}
        return self._combine(fold)

    def _combine(self, fold: Any) -> Dataset[Any]:
        return _dataset.Dataset(Step("combine", {"fold": fold}, self._step))

    def sum(self) -> Dataset[tuple[K, V]]:
        """Adds each key's values without calling Python. Decimals are exact; text is refused."""
        return self._combine("sum")

    def count(self) -> Dataset[tuple[K, int]]:
        """Each key with the number of its values."""
        return self._combine("count")

    @overload
    def join(
        self, right: Grouped[K, W], how: Literal["inner"] = "inner"
    ) -> Dataset[tuple[K, V, W]]: ...

    @overload
    def join(
        self, right: Grouped[K, W], how: Literal["left"]
    ) -> Dataset[tuple[K, V, W | None]]: ...

    @overload
    def join(
        self, right: Grouped[K, W], how: Literal["outer"]
    ) -> Dataset[tuple[K, V | None, W | None]]: ...

    @overload
    def join(self, right: Grouped[K, W], how: Literal["anti"]) -> Dataset[tuple[K, V]]: ...

    def join(self, right: Grouped[K, W], how: Join = "inner") -> Dataset[Any]:
        """`(key, left, right)` for every pair of values with the same key, `None` included.

        `"left"` and `"outer"` add the values without a partner, with `None` in its place. `"anti"`
        gives `(key, left)` for the left values without one. A hot key is shared among workers.
        """
        _check("how", how, get_args(Join))
        if not isinstance(right, Grouped):
            raise TypeError("both sides of a join must be grouped: call group_by on the right one")
        return _dataset.Dataset(Step("join", {"how": how}, self._step, right._step))

    def persist(self, **options: Unpack[Options]) -> Grouped[K, V]:
        """Shuffles now, and keeps the groups, so that later jobs reduce or join them in place."""
        step, result = _job.persist(self._step, "persisted_groups", options)
        kept: Grouped[K, V] = Grouped(step)
        kept.result, kept._columns = result, self._columns
        return kept
