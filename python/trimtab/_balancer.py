"""Partitionings that are made from a sample, before a job runs."""

import os
from typing import Any, Literal

from . import _graph, _native, _session, _shipping
from ._grouped import Grouped
from ._session import StrPath


class Plan:
    """A function from key to partition, such as PySpark's `partitionBy` takes. It can be pickled.

    A key that is chopped goes to its partitions in turn, so its values are no longer together.
    """

    def __init__(self, json: str) -> None:
        """Reads what `to_json` gave, or `save` wrote."""
        self._native = _native.Plan(json)
        self._turn = 0
        #: Each partition's predicted part of the load.
        self.shares: list[float] = self._native.shares()
        self.partitions: int = len(self.shares)
        #: Whether the load factor holds. If not, sampling met its cap first.
        self.is_confident: bool = self._native.is_confident()

    def __call__(self, key: Any) -> int:
        self._turn += 1
        return self._native.partition(key, self._turn)

    def to_json(self) -> str:
        """The plan as versioned JSON."""
        return self._native.to_json()

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Writes the file that a job's `plan=` takes. `overwrite` replaces only an earlier plan."""
        self._native.save(_graph.path(path), overwrite)

    def __repr__(self) -> str:
        return str(self._native)

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.to_json(),)


class Balancer:
    """Makes plans. A job balances itself without one; a plan is for other engines, or fixed parts.

    Args:
        partitions: How many there are.
        chopping: How to cut large keys. By default none is cut.
        max_load_factor: By how much a partition may exceed its planned load. The default is 0.05.
        confidence: The probability that none does. The default is 0.95.
        max_sample: The most of the input to read. The default is 0.01.
        min_splits: The fewest splits to read. The default is 5.
        seed: Chooses the splits.
        cost: The cost model's weights, such as `"power=1,exponent=2"`.
    """

    def __init__(
        self,
        partitions: int,
        *,
        chopping: Literal["hash", "round-robin", "range"] | None = None,
        max_load_factor: float | None = None,
        confidence: float | None = None,
        max_sample: float | None = None,
        min_splits: int | None = None,
        seed: int | None = None,
        cost: str | None = None,
    ) -> None:
        settings = dict(locals(), self=None, partitions=None, reducers=partitions)
        self._flags = _session.flags(settings)
        _native.check_balancer(self._flags)

    def plan(self, groups: Grouped[Any, Any]) -> Plan:
        """Runs the steps before the groups on random splits of their input, in this process."""
        graph = _graph.Graph(groups.reduce(lambda *_: None, chop="concat")._step, "collect")
        token, resources = os.urandom(16), _session.current().resources
        _shipping.local[token] = graph.functions
        try:
            return Plan(_native.sample(self._flags, resources, graph.json, token).to_json())
        finally:
            del _shipping.local[token]
