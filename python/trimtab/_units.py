"""Lets a compute task import from its units, and keeps their modules from all other tasks."""

import contextlib
import pkgutil
import sys
from collections.abc import Iterator
from types import ModuleType

#: How many combinations of units stay imported in one worker.
MOST_KEPT = 16

#: For each combination of folders, the top-level names in them, and the modules imported so far.
_kept: dict[tuple[str, ...], tuple[set[str], dict[str, ModuleType]]] = {}


def _names_in(folders: tuple[str, ...]) -> set[str]:
    """Also of folders without `__init__.py`, unless Python would prefer another module to them."""
    import importlib.util
    import os

    names = {module.name for module in pkgutil.iter_modules(folders)}
    for entry in (entry for folder in folders for entry in os.scandir(folder)):
        if entry.is_dir() and entry.name.isidentifier() and entry.name != "__pycache__":
            other = importlib.util.find_spec(entry.name)
            if other is None or other.origin is None:
                names.add(entry.name)
    # This process cannot do without them.
    return names - {"trimtab", "__main__"}


def _take(names: set[str]) -> dict[str, ModuleType]:
    inside = [name for name in list(sys.modules) if name.partition(".")[0] in names]
    return {name: sys.modules.pop(name) for name in inside}


@contextlib.contextmanager
def importing_from(folders: tuple[str, ...]) -> Iterator[set[str]]:
    """Gives the top-level names that now mean the units' modules."""
    names, modules = _kept.pop(folders) if folders in _kept else (_names_in(folders), {})
    shadowed, path = _take(names), list(sys.path)
    sys.modules.update(modules)
    sys.path[:0] = folders
    try:
        yield names
    finally:
        sys.path[:] = path
        _kept[folders] = (names, _take(names))
        sys.modules.update(shadowed)
        if len(_kept) > MOST_KEPT:
            del _kept[next(iter(_kept))]
