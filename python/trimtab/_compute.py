"""Compute jobs: tasks that call your functions on nodes of your choice, and one reduce."""

import os
import pickle
import threading
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, overload

from . import _native, _session, _shipping, _trying
from ._errors import Cancelled, UsageError
from ._graph import Step
from ._job import TICK, Job
from ._session import StrPath

T = TypeVar("T")


class Node(NamedTuple):
    """A place with `slots` workers."""

    name: str
    slots: int


class TaskContext(NamedTuple):
    """The running task: its place in the split, its node, how many of its attempts failed, and
    the folder of each of its units, by name."""

    id: int
    node: str
    failures: int
    units: dict[str, str]


class TaskResult(NamedTuple):
    """What the task at place `id` of the split returned, and where."""

    id: int
    node: str
    value: Any


_NO_KEY: Any = object()


class Task:
    """A call of `function(*arguments)` in a worker.

    By default it runs on any node. Losing a node never spends a retry.

    Args:
        function: A function, or a name such as `"math:sqrt"` that a worker can import.
        node: The name of the node to run on, or several names of which any will do.
        key: Runs it on the node of this key, which is the same for equal keys. For a table's
            key, give `partition=table.partition_of(key).number` instead.
        partition: Runs it on the node of this partition of any table.
        every_node: Makes one such task for each node.
        priority: Added to its job's. Higher goes first, among the tasks of all jobs.
        retries: How often it is tried again after a failure, in place of its job's number.
        units: Deployed units, each as `NAME` or `NAME:VERSION`, from which it imports first.
    """

    def __init__(
        self,
        function: Callable[..., Any] | str,
        *arguments: Any,
        node: str | Iterable[str] | None = None,
        key: Any = _NO_KEY,
        partition: int | None = None,
        every_node: bool = False,
        priority: int = 0,
        retries: int | None = None,
        units: str | Iterable[str] = (),
    ) -> None:
        if not (callable(function) or isinstance(function, str)):
            raise TypeError(f"a task needs a function or its name, not {type(function).__name__}")
        targets: list[tuple[str, Any]] = []
        if node is not None:
            targets.append(("node", node) if isinstance(node, str) else ("any_of", list(node)))
        if key is not _NO_KEY:
            targets.append(("key", key))
        if partition is not None:
            if not 0 <= partition < 2**32:
                raise ValueError(f"there is no partition {partition}")
            targets.append(("partition", partition))
        if every_node:
            targets.append(("every_node", None))
        if len(targets) > 1:
            raise TypeError("give at most one of node=, key=, partition= and every_node=")
        self._function, self._arguments = function, arguments
        named = (units,) if isinstance(units, str) else tuple(units)
        self._settings = (*(targets or [("anywhere", None)])[0], priority, retries, named)


Split = Iterable[Task] | Callable[[list[Node]], Iterable[Task]]


@overload
def compute(
    split: Split,
    *,
    priority: int = 0,
    retries: int = 0,
    unit_store: StrPath | None = None,
    rerun: int | None = None,
) -> Job[list[Any]]: ...


@overload
def compute(
    split: Split,
    reduce: Callable[[list[TaskResult]], T],
    *,
    priority: int = 0,
    retries: int = 0,
    unit_store: StrPath | None = None,
    rerun: int | None = None,
) -> Job[T]: ...


def compute(
    split: Split,
    reduce: Callable[[list[TaskResult]], Any] | None = None,
    *,
    priority: int = 0,
    retries: int = 0,
    unit_store: StrPath | None = None,
    rerun: int | None = None,
) -> Job[Any]:
    """Starts a compute job, and returns its handle at once.

    If a task fails, the others are cancelled. `split` and `reduce` run in this process, on a thread
    of the job's own.

    >>> import trimtab
    >>> trimtab.compute([trimtab.Task(pow, n, 2) for n in range(4)]).result()
    [0, 1, 4, 9]

    Args:
        split: The tasks, or a function that makes them from the list of nodes.
        reduce: Makes the job's result from those of the tasks, in split order. By default that
            is a list of their values.
        priority: A job with a higher one gets free workers first.
        retries: How often a failed task is tried again. A call may have side effects.
        unit_store: The folder or URL that has the tasks' units. The default is that of
            `trimtab unit`.
        rerun: Runs only the task at this place in the split, and not `reduce`.
    """
    from ._pickling import dump_value, noting_needs

    if rerun is not None and not (isinstance(rerun, int) and rerun >= 0):
        raise UsageError(f"rerun= must be the number of a task, not {rerun!r}")
    turn = _trying.Turn.next()
    rerun = turn.call() if turn.is_rerun else rerun
    session, file = _session.current(), _session.TemporaryFile("functions")
    step = Step("compute", {}, owns=file)
    given = split if callable(split) else list(split)

    def describe(nodes: list[tuple[str, int]]) -> list[tuple[Any, ...]]:
        tasks = list(given([Node(*node) for node in nodes])) if callable(given) else given
        if strays := [task for task in tasks if not isinstance(task, Task)]:
            raise TypeError(f"a split is made of trimtab.Task, not {type(strays[0]).__name__}")
        # Each function is pickled once for the job, and loaded once by a worker.
        functions = {id(task._function): task._function for task in tasks}
        numbers = {identity: number for number, identity in enumerate(functions)}
        with noting_needs() as needs:
            calls = [(numbers[id(task._function)], dump_value(task._arguments)) for task in tasks]
        payload, step.needs = _shipping.dump_functions(list(functions.values()), session, needs)
        with open(file.path, "wb") as out:
            out.write(payload)
        return [
            ((file.path, *call), *task._settings) for call, task in zip(calls, tasks, strict=True)
        ]

    def finish(results: list[tuple[str, Any]]) -> Any:
        if reduce is None:
            return [value for _, value in results]
        return reduce([TaskResult(index, *result) for index, result in enumerate(results)])

    session.ready_workers()
    store = None if unit_store is None else os.fspath(unit_store)
    native = session.engine.compute(
        _abandonable(describe), _abandonable(finish), (priority, retries, store, rerun)
    )
    if rerun is not None:
        return Job(native, session, lambda _: turn.end_rerun(), [step], None)
    return Job(native, session, lambda result: result, [step], turn.advice)


def _abandonable(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """The engine's thread must be out of Python when the interpreter ends, whatever the user's code
    is doing then. So that code gets a daemon thread."""

    def call(argument: Any) -> T:
        ending: list[Any] = []

        def run() -> None:
            try:
                ending.extend([function(argument), None])
            except BaseException as error:
                ending.extend([None, error])

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        while not ending:
            if _session.is_ending.is_set():
                raise Cancelled("the interpreter is ending")
            thread.join(TICK)
        if ending[1] is not None:
            raise ending[1]
        result: T = ending[0]
        return result

    return call


_loaded: tuple[str, Sequence[Any]] = ("", ())
#: A `TaskContext` as it comes from the engine.
_Context = tuple[int, str, int, list[tuple[str, str]]]
_context: _Context | None = None


def run_task(call: tuple[str, int, bytes], context: _Context) -> Any:
    global _loaded
    path, number, arguments = call
    if _loaded[0] != path or _loaded[1] is not _shipping.latest:
        with open(_native.shipped(path), "rb") as file:
            _loaded = (path, _shipping.load_functions(file.read()))
    function = _loaded[1][number]
    if not context[3]:
        return _call(function, arguments, context)
    from ._units import importing_from

    with importing_from(tuple(folder for _, folder in context[3])) as names:
        # It was pickled by its name, and so found in the submitter's copy of the module.
        if isinstance(function, FunctionType) and "<" not in function.__qualname__:
            if function.__module__.partition(".")[0] in names:
                function = f"{function.__module__}:{function.__qualname__}"
        return _call(function, arguments, context)


def _call(function: Any, arguments: bytes, context: _Context) -> Any:
    global _context
    if isinstance(function, str):
        import pkgutil

        function = pkgutil.resolve_name(function)
    _context = context
    try:
        return function(*pickle.loads(arguments))
    finally:
        _context = None


def current_task() -> TaskContext:
    """The task of a compute job that is calling your function."""
    if _context is None:
        raise RuntimeError("no task of a compute job is running here")
    return TaskContext(*_context[:3], dict(_context[3]))
