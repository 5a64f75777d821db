"""Gets a job's functions to its workers, together with the surroundings that they were written in.

A worker outlives a job, so each job brings its folder, environment and import path along.
"""

import io
import marshal
import os
import pickle
import sys
import weakref
from collections.abc import Sequence
from importlib.machinery import PathFinder
from types import CodeType
from typing import Any

#: The session's folder, once this worker has loaded a job.
folder: str | None = None
#: The functions whose surroundings this worker is in.
latest: Sequence[Any] = ()
#: What `PerWorker` objects have made in this process, by their token.
made: dict[str, Any] = {}
#: The tokens of those that still exist, in the coordinator.
alive: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
#: Functions that this process runs itself, by what stands in for their pickle.
local: dict[bytes, Sequence[Any]] = {}
#: Variables that a worker was started with, and that a job's environment does not change.
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
)

_sources: dict[str, tuple[str, int]] = {}


def dump_value(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        import cloudpickle

        pickled: bytes = cloudpickle.dumps(value)
        return pickled


def script_classes() -> list[type]:
    """Those that records which are stored now may be instances of."""
    names = vars(sys.modules["__main__"])
    return [one for one in names.values() if isinstance(one, type) and one.__module__ == "__main__"]


def dump_with_classes(value: Any) -> bytes:
    """Pickles by value what a worker cannot import. See `load_with_classes`."""
    import cloudpickle

    classes: list[type] = []

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, CodeType):
                # cloudpickle would drop the file's name, and tracebacks their lines.
                return marshal.loads, (marshal.dumps(obj),)
            if isinstance(obj, type) and id(vars(main).get(obj.__name__)) == id(obj):
                classes.append(obj)
            return super().reducer_override(obj)

    main, file = sys.modules["__main__"], io.BytesIO()
    # The list is pickled last, when it is full.
    Pickler(file).dump((value, _Later(classes)))
    return file.getvalue()


class _Later:
    def __init__(self, items: list[type]) -> None:
        self.items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self.items),)


def load_with_classes(pickled: bytes) -> Any:
    """Puts the script's classes into this `__main__` too, so that an instance pickles by name."""
    value, classes = pickle.loads(pickled)
    for one in classes:
        setattr(sys.modules["__main__"], one.__name__, one)
    return value


def dump_functions(functions: Sequence[Any], session_folder: str, classes: Sequence[Any]) -> bytes:
    """`classes` are those of the values in the job's input, which its functions may never name."""
    import linecache

    try:
        pickled = dump_with_classes((list(functions), classes))
    except Exception as error:
        raise TypeError(
            f"a function of the job, or something that it uses, cannot be pickled ({error}); "
            "make such an object in each worker with trimtab.PerWorker"
        ) from error
    # The cells of a notebook, for tracebacks.
    cells = {name: cell for name, cell in linecache.cache.items() if cell[1:2] == (None,)}
    surroundings = (os.getcwd(), list(sys.path), dict(os.environ), cells, set(alive))
    return pickle.dumps((session_folder, surroundings, pickled))


def load_functions(payload: bytes) -> Sequence[Any]:
    if payload in local:
        return local[payload]
    import linecache

    global folder, latest
    folder, (directory, path, environment, cells, tokens), pickled = pickle.loads(payload)
    os.chdir(directory)
    sys.path[:] = path
    ours = {name: os.environ[name] for name in THREAD_LIMITS if name in os.environ}
    if (wanted := ours | environment) != os.environ:
        os.environ.clear()
        os.environ.update(wanted)
    linecache.cache.update(cells)
    for token in made.keys() - tokens:
        del made[token]
    _forget_edited_modules()
    latest = list(load_with_classes(pickled)[0])
    return latest


class _SourceRecorder:
    """Notes the state of a user's module just before it is imported, wherever that happens."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        spec = PathFinder.find_spec(name, path)
        source = spec and spec.origin
        if source and source.endswith(".py") and "-packages" + os.sep not in source:
            if not source.startswith(os.path.dirname(os.__file__)):
                _sources[name] = (source, os.stat(source).st_mtime_ns)


def watch_imports() -> None:
    sys.meta_path.insert(0, _SourceRecorder)


def _forget_edited_modules() -> None:
    """After an edit to any of the user's modules, all are imported again: they may share names."""
    import importlib

    def is_edited(source: str, modified: int) -> bool:
        return not os.path.exists(source) or os.stat(source).st_mtime_ns != modified

    importlib.invalidate_caches()
    if any(is_edited(*state) for state in _sources.values()):
        for name in _sources:
            if name.partition(".")[0] != "trimtab":
                sys.modules.pop(name, None)
        _sources.clear()
