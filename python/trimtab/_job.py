"""A running job, and what comes of it."""

import functools
import json
import threading
import time
import warnings
from collections.abc import Callable, Generator
from typing import Any, Generic, Literal, NamedTuple, TypedDict, TypeVar

from . import _native, _session, _shipping, _trying
from ._errors import Error, as_keywords, check_keywords, find_cause
from ._graph import Graph, Step
from ._session import StrPath

T = TypeVar("T")

State = Literal["queued", "running", "cancelling", "cancelled", "completed", "failed"]

#: How long a wait is deaf to Ctrl-C.
TICK = 0.05


class Options(TypedDict, total=False):
    """What every job takes. They are the command line's flags: see `trimtab run --help`."""

    sample: int | None
    rerun: StrPath | None
    overwrite: bool
    no_sync: bool
    compress: Literal["gzip", "zstd", "bzip2"]
    retries: int
    speculate: bool
    cost: str
    count_keys: bool
    feedback: StrPath
    plan: StrPath
    check_contract: bool
    balance: Literal["hash", "statistics", "chop", "steal"]
    placement: str
    reads_per_server: int
    remote: StrPath | list[StrPath]
    cache: StrPath
    cache_size: int | str
    block_size: int | str
    group_blocks: int
    affinity: str
    priority: int


class Report:
    """Where a job's time went, and what to change. A notebook shows it as a page."""

    def __init__(self, outcome: _native.Outcome) -> None:
        self._outcome = outcome

    def to_dict(self) -> dict[str, Any]:
        """The contents of `_balancer/report.json`."""
        report: dict[str, Any] = json.loads(self._outcome.report_json())
        return report

    def to_html(self) -> str:
        """A whole page that needs no other file."""
        return self._outcome.report_html()

    def __repr__(self) -> str:
        return self._outcome.report_text()

    def _repr_html_(self) -> str:
        import html

        # In a frame, so that its styles and the notebook's do not meet.
        page, size = html.escape(self.to_html()), "width:100%;height:48em;border:0"
        return f'<iframe sandbox title="Job report" style="{size}" srcdoc="{page}"></iframe>'


class Result:
    """How a job went. Only attempts whose output was used count."""

    def __init__(self, outcome: _native.Outcome, sent: dict[int, Any]) -> None:
        self._outcome, self._sent = outcome, sent
        figures = outcome.figures
        #: From submission until the output was published.
        self.seconds: float = figures[0]
        self.records_read: int = figures[1]
        self.records_written: int = figures[2]
        #: Attempts that failed and were tried again.
        self.retries: int = figures[3]
        #: How often an idle worker took over the tail of a running task.
        self.steals: int = figures[4]
        self.chopped_keys: int = figures[5]
        self.counters: dict[str, int] = outcome.counters
        self.report = Report(outcome)

    def __repr__(self) -> str:
        return self._outcome.summary()

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(repr(self))}</pre>{self.report._repr_html_()}"


class JobState(NamedTuple):
    """A job at one moment. Times are as from `time.time()`."""

    id: int
    state: State
    priority: int
    created: float
    started: float | None
    finished: float | None


class TaskState(NamedTuple):
    """A task at one moment. `node` and `started` are those of its latest attempt."""

    stage: int
    id: int
    state: State
    node: str | None
    attempts: int
    created: float
    started: float | None
    finished: float | None


class Job(Generic[T]):
    """A submitted job. `await job` gives what `job.result()` does."""

    def __init__(
        self,
        native: _native.Job,
        session: _session.Session,
        finish: Callable[[Any], T],
        steps: list[Step],
        advise: Callable[[str | int], str] | None,
    ) -> None:
        self._advise = advise
        self._native, self._session, self._finish, self._steps = native, session, finish, steps
        self._lock = threading.Lock()
        self._ending: tuple[T] | BaseException | None = None
        # Its input files and its engine must last, even if the caller drops the handle.
        _running.difference_update([job for job in list(_running) if job.done()])
        _running.add(self)

    def done(self) -> bool:
        """Whether it has ended, well or not."""
        return self._native.ends_within(0)

    def cancel(self) -> None:
        """Ends it and its workers' tasks. Nothing is published, unless that has begun already."""
        self._native.cancel()

    def state(self) -> JobState:
        """Where it is in its life, and since when."""
        id, state, priority, times = self._native.state()
        return JobState(id, state, priority, *times)

    def tasks(self) -> list[TaskState]:
        """Every task so far, stage by stage. A compute job's are in split order."""
        return [TaskState(*task[:-1], *task[-1]) for task in self._native.tasks()]

    def progress(self) -> float:
        """How much is done, from 0 to 1, with each stage counting alike."""
        stage, stages, done = self._native.progress()
        return 1.0 if self.done() else max(0, stage - 1 + done) / max(1, stages)

    def set_priority(self, priority: int) -> bool:
        """Moves its waiting tasks among those of other jobs. False if that changes nothing."""
        return self._native.set_priority(priority)

    def __repr__(self) -> str:
        state = self.state()
        return f"<trimtab.Job {state.id}: {state.state}>"

    def result(self, timeout: float | None = None) -> T:
        """Waits for the end. Ctrl-C cancels the job; a `TimeoutError` leaves it running."""
        deadline = float("inf") if timeout is None else time.monotonic() + timeout
        try:
            while not self._native.ends_within(max(0, min(TICK, deadline - time.monotonic()))):
                if time.monotonic() >= deadline:
                    break
        except BaseException:
            self.cancel()
            self._native.ends_within(10 * TICK)
            raise
        if not self.done():
            raise TimeoutError(f"the job is still running after {timeout} seconds")
        with self._lock:
            self._ending = self._ending or self._end()
        if isinstance(self._ending, BaseException):
            raise self._ending
        return self._ending[0]

    def _end(self) -> tuple[T] | BaseException:
        _running.discard(self)
        steps, self._steps = self._steps, []
        try:
            result = self._native.take_result()
        except Error as error:
            error.__cause__ = find_cause(error, self._session.folder)
            for old, new in filter(None, (step.label for step in steps)):
                error.args = (str(error).replace(old, new),)
            if self._advise and error._task is not None:
                error.args = (str(error) + self._advise(error._task),)
            return error.with_traceback(None)
        try:
            return (self._finish(result),)
        except (Error, SystemExit) as ending:
            return ending

    def __await__(self) -> Generator[Any, None, T]:
        return self._wait().__await__()

    async def _wait(self) -> T:
        import asyncio

        try:
            pause = 0.0005
            while not self.done():
                await asyncio.sleep(pause := min(2 * pause, TICK / 5))
        except asyncio.CancelledError:
            self.cancel()
            raise
        return self.result()


_running: set[Job[Any]] = set()


def submit(last: Step, sink: Any, finish: Callable[[Result], T], options: Options) -> Job[T]:
    check_keywords(options, Options)
    session, turn = _session.current(), _trying.Turn.next()
    rerun = turn.task if turn.is_rerun else options.get("rerun")
    options = {**options, "sample": _trying.sample(options), "rerun": rerun}
    if isinstance(sink, dict) and turn.skips(next(iter(sink.values())).get("path")):
        last, sink, options = Step("lines", {"paths": []}), "collect", {}
    graph = Graph(last, sink)
    needs = {key: one for step in graph.steps for key, one in step.needs.items()}
    session.ready_workers()
    functions, sent = _shipping.dump_functions(graph.functions, session, needs)
    flags = _session.flags({**options, "priority": None})
    native = session.engine.submit(graph.json, functions, flags, options.get("priority", 0))

    def finish_with_warnings(outcome: _native.Outcome) -> T:
        if rerun:
            turn.end_rerun()
        for warning in outcome.warnings:
            warnings.warn(as_keywords(warning), stacklevel=2)
        return finish(Result(outcome, sent))

    advise = None if rerun else functools.partial(turn.advice, graph=graph.json)
    return Job(native, session, finish_with_warnings, graph.steps, advise)


def persist(last: Step, op: str, options: Options) -> tuple[Step, Result]:
    """Runs a step now, and returns one that reads what was kept."""
    columns = _session.TemporaryFile("columns")
    job = submit(last, {"persist": {"columns": columns.path}}, lambda result: result, options)
    result = job.result()
    details = {"path": str(result._outcome.persisted), "columns": columns.path}
    kept = Step(op, details, owns=(result, columns))
    kept.needs = result._sent
    return kept, result
