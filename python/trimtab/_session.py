"""The engine that this process's jobs share, and its options."""

import atexit
import importlib.util
import os
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence

from . import _native, _shipping

StrPath = str | os.PathLike[str]

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
)


def flags(options: Mapping[str, object]) -> list[str]:
    """Keyword arguments as the command line would have them."""
    given = {name: value for name, value in options.items() if value is not None}
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, values in given.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not False
    ]


def worker_command() -> list[str]:
    # The path is replaced before any import, or a file of the user's could stand in for a module.
    path = [entry for entry in sys.path if entry not in ("", os.getcwd())]
    path.append(os.path.dirname(os.path.dirname(__file__)))
    start = f"import sys; sys.path[:] = {path!a}; from trimtab._worker import main; main()"
    return [sys.executable, "-c", start]


def name_node_program() -> None:
    """Says what a cluster's nodes need of this installation, since they may have only Ray."""
    pickler = importlib.util.find_spec("cloudpickle")
    packages = [os.path.dirname(file) for file in (__file__, pickler and pickler.origin) if file]
    _native.set_node_program(sys.executable, packages)


class Session:
    """Workers that are started when first needed, and a private folder."""

    def __init__(self, resources: list[str]) -> None:
        self.resources = resources
        name_node_program()
        self.engine = _native.Engine(resources)
        self.folder = str(self.engine.folder)
        #: On a cluster, the folders that the user's own modules are imported from.
        self.code_folders: list[str] | None = None
        _open.add(self)

    def ready_workers(self) -> None:
        """Has the workers replaced if what they imported could differ now."""
        global _surroundings
        threads, stamps = max(1, len(os.sched_getaffinity(0)) // self.engine.workers), {}
        if self.engine.is_on_cluster:
            from . import _local_code

            self.code_folders, files = _local_code.find()
            self.engine.ship(files)
            threads, stamps = 1, {file: file.stat().st_mtime_ns for file in files}
        settings = {name: os.environ.get(name, str(threads)) for name in THREAD_LIMITS}
        seed = os.environ.get("PYTHONHASHSEED", "")
        settings["PYTHONHASHSEED"] = seed if seed.isdigit() else "0"
        now = (dict(os.environ), list(map(os.path.abspath, sys.path)), settings, stamps)
        with _lock:
            if _shipping.take_edits(self.folder) or now != _surroundings:
                _surroundings = now
                _native.set_worker_command(worker_command(), list(settings.items()))

    def new_path(self, kind: str) -> str:
        return os.path.join(self.folder, f"{kind}-{os.urandom(8).hex()}")


class TemporaryFile:
    """A path in a session's folder. The file goes when this object does."""

    def __init__(self, kind: str) -> None:
        self.session = current()
        self.path = self.session.new_path(kind)
        self.owner = os.getpid()

    def __del__(self) -> None:
        try:
            if self.owner == os.getpid():
                os.unlink(self.path)
        except (OSError, AttributeError):
            pass  # It went with the session's folder, or the interpreter is ending.


_lock = threading.Lock()
_current: Session | None = None
_surroundings: object = None
#: Set when the interpreter is about to end.
is_ending = threading.Event()
_open: "weakref.WeakSet[Session]" = weakref.WeakSet()


def configure(
    *,
    workers: int | None = None,
    memory: int | str | None = None,
    scratch: StrPath | None = None,
    local_nodes: Sequence[str] = (),
    cluster: str | None = None,
    ship: Sequence[StrPath] = (),
    pass_env: Sequence[str] = (),
) -> None:
    """Sets the resources of the jobs that start from now on, which get new workers.

    Args:
        workers: Processes to run at once. The default is one per processor.
        memory: The bound on trimtab's own buffers, in bytes or such as `"4G"`. Your objects are
            outside it. The default is half of what is available.
        scratch: Where data that does not fit in memory goes. The default is `$TMPDIR`, or `/tmp`.
        local_nodes: Names of nodes to divide the workers among, to try placement on one machine.
        cluster: The address of a Ray cluster to run on: `"HOST:PORT"` or `"auto"`. `memory` and
            `scratch` then hold for each node. The default is `$TRIMTAB_CLUSTER`.
        ship: Files and folders to copy to its nodes, besides your modules.
        pass_env: The names of environment variables that its workers get.
    """
    global _current
    given: dict[str, object] = {"workers": workers, "memory": memory, "scratch": scratch}
    given |= {"cluster": cluster, "ship": _listed(ship), "pass_env": _listed(pass_env)}
    with _lock:
        _current = Session(flags(given | {"local_nodes": ",".join(local_nodes) or None}))


def _listed(given: Sequence[StrPath]) -> list[StrPath]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def current() -> Session:
    global _current
    if _shipping.folder:
        raise RuntimeError(
            "a job was started inside a worker; if a module of yours runs one when it is imported, "
            "move that into a function, or under `if __name__ == '__main__'`"
        )
    with _lock:
        _current = _current or Session([])
        return _current


@atexit.register
def _close() -> None:
    is_ending.set()
    for session in list(_open):
        session.engine.close()


def _leave_to_parent() -> None:
    """A forked child has none of an engine's threads, and must not remove its files."""
    global _current, _lock
    for session in _open:
        session.engine.forget()
    _open.clear()
    _current, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=_leave_to_parent)
