"""Gets a job's functions to its workers, with the surroundings that they were written in."""

import json
import os
import pickle
import sys
import weakref
from collections.abc import Sequence
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from ._session import Session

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

#: On a cluster, where its node has the libraries.
_first_path = list(sys.path)

SOURCES = "sources"


def _pickled(functions: list[Any], needs: dict[int, Any]) -> tuple[bytes, dict[int, Any]]:
    if not functions and not needs:
        # Importing cloudpickle, here and then in the workers, would be much of a small job's time.
        return pickle.dumps(([],)), {}
    from . import _pickling

    try:
        return _pickling.dump_definitions(functions, needs)
    except Exception as error:
        raise TypeError(
            f"a function of the job, or something that it uses, cannot be pickled ({error}); "
            "make such an object in each worker with trimtab.PerWorker"
        ) from error


def dump_functions(
    functions: list[Any], session: "Session", needs: dict[int, Any]
) -> tuple[bytes, dict[int, Any]]:
    """`needs` are the script's classes and functions that the job's records may name."""
    import linecache

    pickled, sent = _pickled(functions, needs)
    # The cells of a notebook, for tracebacks.
    cells = {name: cell for name, cell in list(linecache.cache.items()) if cell[1:2] == (None,)}
    surroundings = (os.getcwd(), list(sys.path), session.code_folders, cells, set(alive))
    return pickle.dumps((session.folder, surroundings, pickled)), sent


def load_functions(payload: bytes) -> Sequence[Any]:
    if payload in local:
        return local[payload]
    import importlib
    import linecache

    global folder, latest
    folder, (directory, path, code_folders, cells, tokens), pickled = pickle.loads(payload)
    if _native.node_resources():
        sys.path[:] = [*map(_native.shipped, code_folders), *_first_path]
    else:
        os.chdir(directory)
        sys.path[:] = path
    linecache.cache.update(cells)
    importlib.invalidate_caches()
    for token in made.keys() - tokens:
        del made[token]
    latest = list(pickle.loads(pickled)[0])
    return latest


class SourceRecorder:
    """In a worker, notes the state of a user's module just before it is imported."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if _native.node_resources():
            return  # The coordinator knows what it shipped.
        spec = PathFinder.find_spec(name, path)
        source = spec and spec.origin
        if folder and source and source.endswith(".py") and "-packages" + os.sep not in source:
            if not source.startswith(os.path.dirname(os.__file__)):
                with open(os.path.join(folder, SOURCES), "a") as file:
                    file.write(json.dumps([source, os.stat(source).st_mtime_ns]) + "\n")


def take_edits(session_folder: str) -> bool:
    """Whether a module that a worker has imported has changed. If so, the notes start afresh."""
    notes = os.path.join(session_folder, SOURCES)
    if not os.path.exists(notes):
        return False
    with open(notes) as file:
        states = [json.loads(line) for line in set(file) if line.endswith("\n")]
    is_edited = any(
        not os.path.exists(source) or os.stat(source).st_mtime_ns != modified
        for source, modified in states
    )
    if is_edited:
        os.unlink(notes)
    return is_edited
